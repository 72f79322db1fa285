"""A fitted `Recommended` as numbers and labels.

The kernels and XGBoost trust a tree's indices. So the trees are stored as plain arrays, and are
used only after they have been validated.
"""

from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from lsmtools.models.additive import SPLINE_DEGREE, AdditiveLogit
from lsmtools.models.boosting import BoostedTrees
from lsmtools.models.recommended import Recommended
from lsmtools.models.saving import FileModel, Label
from lsmtools.models.tree_kernels import LEAF

_MAX_NODE_COUNT = 255
_Float32 = Annotated[float, Field(ge=-3.4e38, le=3.4e38)]


class _Factor(FileModel):
    name: str
    classes: list[Label] | None = Field(default=None, min_length=1)


class _Term(FileModel):
    """A line, a spline (with `knots`) or a weight per class, of the factor with this index."""

    factor: NonNegativeInt
    kind: Literal["line", "curve", "class"]
    weights: list[float]
    limits: tuple[float, float] | None = None
    centre: float | None = None
    scale: PositiveFloat | None = None
    knots: list[float] | None = None

    def is_valid_for(self, factor: _Factor) -> bool:
        if self.kind == "class" or factor.classes:
            return self.kind == "class" and len(self.weights) == len(factor.classes or ()) > 0
        if not self.limits or self.limits[0] > self.limits[1]:
            return False
        if self.kind == "line":
            return len(self.weights) == 1 and None not in (self.centre, self.scale)
        knots = self.knots or []
        return (
            len(knots) - SPLINE_DEGREE - 1 == len(self.weights) > SPLINE_DEGREE
            and knots == sorted(knots)
            and knots[SPLINE_DEGREE] < knots[-SPLINE_DEGREE - 1]
        )


class _Additive(FileModel):
    intercept: float
    terms: list[_Term]


class _Tree(FileModel):
    """The arrays of `Nodes`, for one tree."""

    left: list[int] = Field(min_length=1, max_length=_MAX_NODE_COUNT)
    column: list[NonNegativeInt]
    value: list[_Float32]
    cover: list[Annotated[_Float32, Field(ge=0)]]

    @model_validator(mode="after")
    def _check_structure(self) -> Self:
        if {len(self.column), len(self.value), len(self.cover)} != {len(self.left)}:
            raise ValueError("left, column, value and cover must have one length")
        splits = {node: left for node, left in enumerate(self.left) if left != LEAF}
        children = sorted(left + side for left in splits.values() for side in (0, 1))
        if children != [*range(1, len(self.left))] or any(n >= left for n, left in splits.items()):
            raise ValueError("every node but the first must be the child of one earlier node")
        return self


class _Boosting(FileModel):
    """Its columns are the numeric factors, standardised, and then a 0/1 column per class."""

    centres: list[float]
    scales: list[PositiveFloat]
    base_probability: float = Field(gt=0, lt=1)
    trees: list[_Tree] = Field(min_length=1)


class RecommendedFile(FileModel):
    kind: Literal["lsmtools recommended model"]
    outcomes: tuple[Label, Label]
    factors: list[_Factor] = Field(min_length=1)
    lines: _Additive
    curves: _Additive
    boosting: _Boosting

    @property
    def column_count(self) -> int:
        return sum(len(factor.classes) if factor.classes else 1 for factor in self.factors)

    @model_validator(mode="after")
    def _check_indices(self) -> Self:
        for factor in self.factors:
            if factor.classes and len(set(factor.classes)) < len(factor.classes):
                raise ValueError(f"{factor.name!r} lists a class twice")
        for term in [*self.lines.terms, *self.curves.terms]:
            if term.factor >= len(self.factors) or not term.is_valid_for(self.factors[term.factor]):
                raise ValueError(f"the {term.kind} term does not match factor {term.factor}")
        numeric_count = sum(not factor.classes for factor in self.factors)
        if {len(self.boosting.centres), len(self.boosting.scales)} != {numeric_count}:
            raise ValueError(f"boosting needs {numeric_count} centres and scales")
        if max(max(tree.column) for tree in self.boosting.trees) >= self.column_count:
            raise ValueError(f"a tree's column must be < {self.column_count}")
        return self


def describe_recommended(model: Recommended) -> RecommendedFile:
    """A fitted model's numbers, to full precision."""
    lines, curves, trees = model.members_
    factors = [
        _Factor(name=name, classes=model.levels_[i].tolist() if i in model.levels_ else None)
        for i, name in enumerate(model._get_factor_names())
    ]
    return RecommendedFile(
        kind="lsmtools recommended model",
        outcomes=tuple(model.classes_.tolist()),
        factors=factors,
        lines=_describe_additive(lines),
        curves=_describe_additive(curves),
        boosting=_describe_boosting(trees),
    )


def restore_recommended(content: RecommendedFile) -> Recommended:
    """The model that `content` describes. It predicts the same values, to the last bit."""
    model, factors = Recommended(), content.factors
    model.levels_ = {i: pd.Index(entry.classes) for i, entry in enumerate(factors) if entry.classes}
    model.feature_names_in_ = np.array([entry.name for entry in factors], object)
    model.n_features_in_, model.classes_ = len(factors), np.array(content.outcomes)
    members = [
        _restore_additive(model._share_columns(AdditiveLogit(knots=0)), content.lines),
        _restore_additive(model._share_columns(AdditiveLogit()), content.curves),
        _restore_boosting(model._share_columns(model.make_boosted_trees()), content.boosting),
    ]
    model._set_members(members)
    return model


def _describe_additive(model: AdditiveLogit) -> _Additive:
    terms = []
    for (index, kind), weights in model._weights.items():
        term = {"factor": index, "kind": kind, "weights": weights.tolist()}
        if kind != "class":
            term["limits"] = tuple(model._limits[:, index].tolist())
        if kind == "line":
            term |= {"centre": float(model._centre[index]), "scale": float(model._scale[index])}
        elif kind == "curve":
            term["knots"] = model._knots[index].tolist()
        if term.get("scale") != np.inf:  # a constant factor, which adds nothing
            terms.append(_Term(**term))
    return _Additive(intercept=float(model._intercept), terms=terms)


def _restore_additive(model: AdditiveLogit, content: _Additive) -> AdditiveLogit:
    model._limits = np.zeros((2, model.n_features_in_))
    model._centre, model._scale = np.ones((2, model.n_features_in_))
    model._intercept, model._weights, model._knots = content.intercept, {}, {}
    for term in content.terms:
        model._weights[term.factor, term.kind] = np.array(term.weights)
        if term.kind != "class":
            model._limits[:, term.factor] = term.limits
        if term.kind == "line":
            model._centre[term.factor], model._scale[term.factor] = term.centre, term.scale
        elif term.kind == "curve":
            model._knots[term.factor] = np.array(term.knots)
    return model


def _describe_boosting(model: BoostedTrees) -> _Boosting:
    def list_numbers(values: np.ndarray) -> Any:
        """With float32's shortest digits."""
        return (values.astype(str).astype(float) if values.dtype == np.float32 else values).tolist()

    *_, centres, scales = model._encoding
    return _Boosting(
        centres=centres.tolist(),
        scales=scales.tolist(),
        base_probability=list_numbers(np.array(model._base_probability)),
        trees=[
            _Tree(**{key: list_numbers(values) for key, values in tree._asdict().items()})
            for tree in model.iterate_trees()
        ],
    )


def _restore_boosting(model: BoostedTrees, content: _Boosting) -> BoostedTrees:
    model._set_encoding(content.centres, content.scales)
    model._set_trees(content.trees, content.base_probability)
    return model
