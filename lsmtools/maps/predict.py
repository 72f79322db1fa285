"""A fitted model applied to every cell, chunk by chunk."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from lsmtools.errors import InputError
from lsmtools.factors.nodata import decode_factors
from lsmtools.maps.linear import make_linear_scorer
from lsmtools.models.acceleration import accelerate_model
from lsmtools.models.agreement import agrees_with_library
from lsmtools.models.saving import SavedLogit
from lsmtools.models.targets import find_positive_index, predict_positive
from lsmtools.parallel import limit_threads
from lsmtools.sampling.drawing import as_table, read_lattice_cells
from lsmtools.sites.event_layers import get_map_event, select_event
from lsmtools.sites.grid import NO_CLASS, get_dask_array, persist_if_small
from lsmtools.sites.row_layers import as_layer_like, get_rows, is_row_layer
from lsmtools.validation.screening import VIFSelector

_BATCH_SIZE = 65_536  # a model's working arrays then stay small, whatever it expands them to
_STRIP_SIZE, _MAX_SPLIT_SIZE = 2 * _BATCH_SIZE, 4_000_000
_CANDIDATE_COUNT = 8192  # cells of a summed chunk from which the check takes its sample

Scorer = Callable[[pd.DataFrame], Any]


def predict_map(
    model: Any,
    factors: xr.Dataset,
    method: str = "predict_proba",
    name: str = "susceptibility",
    positive_class: Any = None,
) -> xr.DataArray:
    """Predict the probability of a landslide, or another method's result, in every cell.

    A cell that lacks one of the model's factors is NaN, never 0. A factor that a leading
    `VIFSelector` dropped is not read, and need not be present.

    Logistic regressions, random forests and RBF support vector machines have fast paths, also
    within a pipeline or a search. A chunk takes one only if it matches the model on a sample of its
    cells.

    Parameters
    ----------
    model : estimator
        Any scikit-learn estimator, pipeline or `GridSearchCV` that was fitted on a DataFrame of
        these factors, with or without `x` and `y`.
    factors : xarray.Dataset
        A result of `stack`.
    method : str
        The model's method to call, such as "decision_function".
    name : str
        The name of the layer.
    positive_class : object, optional
        The landslide's label. Labels such as 1, True, "yes" and "landslide" are recognised.
        Ambiguous ones, such as 1 and 2, need it.

    Returns
    -------
    xarray.DataArray
        The map, in float32. A large one is lazy.

    Examples
    --------
    >>> from odc.geo.geobox import GeoBox
    >>> from odc.geo.xr import xr_zeros
    >>> from lsmtools.models import LogisticMLE
    >>> X = pd.DataFrame({"slope": [10] * 4 + [30] * 4})
    >>> model = LogisticMLE().fit(X, [1, 0, 0, 0, 1, 1, 1, 0])
    >>> grid = GeoBox.from_bbox((0, 0, 40, 10), "EPSG:32643", resolution=10)
    >>> factors = xr.Dataset({"slope": xr_zeros(grid) + [10, 20, 30, np.nan]})
    >>> predict_map(model, factors).values.round(2)
    array([[0.25, 0.5 , 0.75,  nan]], dtype=float32)
    """
    model, columns = _unwrap_model(model, list(factors))
    layers = _select_layers(factors, columns)
    if isinstance(model, SavedLogit):
        model = model.validate_area(read_lattice_cells(layers)[columns])
    if hasattr(model, "classes_") and method in ("predict_proba", "decision_function"):
        try:  # now, since a large map is lazy
            find_positive_index(model.classes_, positive_class)
        except InputError as error:
            raise InputError(f"{error} Or pass its label as positive_class.") from None
    predict = partial(predict_positive, method=method, positive_class=positive_class)
    score = partial(predict, model)
    fast_score = None if (fast := accelerate_model(model)) is model else partial(predict, fast)
    is_summable = set(layers) <= set(columns) and not is_row_layer(layers)
    sum_terms = (
        make_linear_scorer(model, method, layers, columns, positive_class) if is_summable else None
    )
    return _map_chunks(_ChunkScorer(score, layers, columns, fast_score, sum_terms), layers, name)


def map_cells(
    score: Scorer, factors: xr.Dataset, columns: Sequence[str], name: str
) -> xr.DataArray:
    """Apply a function of a table to every cell that has all of the table's factors."""
    layers = _select_layers(factors, columns)
    return _map_chunks(_ChunkScorer(score, layers, columns), layers, name)


def _unwrap_model(model: Any, columns: list[Any]) -> tuple[Any, list[Any]]:
    """The model inside searches and after a leading `VIFSelector`, and the columns that it takes.

    The selector's input may include columns that no map has, such as `landslide`. Types are
    compared exactly, since a subclass may override a prediction method.
    """
    if type(model) in (GridSearchCV, RandomizedSearchCV):
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise InputError(f"A search must be fitted with refit=True, got refit={model.refit}.")
        return _unwrap_model(model.best_estimator_, columns)
    if type(model) is Pipeline:
        if len(model) == 1:
            return _unwrap_model(model[0], columns)
        if type(model[0]) is VIFSelector and hasattr(model[0], "feature_names_in_"):
            return _unwrap_model(model[1:], list(model[0].get_feature_names_out()))
    return model, list(getattr(model, "feature_names_in_", columns))


class _ChunkScorer:
    """Scores one chunk of each of `names`. The fast paths are checked in the worker that runs them.

    Every chunk has its own check, so the sample covers the whole map without a second read.
    """

    def __init__(
        self,
        score: Scorer,
        layers: xr.Dataset,
        columns: Sequence[str],
        fast_score: Scorer | None = None,
        sum_terms: Callable[..., np.ndarray] | None = None,
    ) -> None:
        self.score, self.fast_score, self.sum_terms = score, fast_score, sum_terms
        self.columns, self.names = columns, list(dict.fromkeys([*columns, *layers]))
        # The classes, without the cells.
        self.legend = {key: xr.DataArray(0, name=key, attrs=v.attrs) for key, v in layers.items()}

    @limit_threads()
    def __call__(self, *chunks: np.ndarray) -> np.ndarray:
        grids = dict(zip(self.names, np.broadcast_arrays(*chunks), strict=True))
        mask = np.ones(grids[self.names[0]].shape, bool)
        for key, layer in self.legend.items():
            mask &= grids[key] != NO_CLASS if "classes" in layer.attrs else ~np.isnan(grids[key])
        if not mask.any():
            return np.full(mask.shape, np.nan, np.float32)
        if self.sum_terms and self._is_correct(result := self.sum_terms(*chunks), grids, mask):
            return result
        table, score = self._read_table(grids, mask), self.score
        if self.fast_score and agrees_with_library(self.fast_score, score, table):
            score = self.fast_score
        starts = range(0, len(table), _BATCH_SIZE)
        result = np.full(mask.shape, np.nan, np.float32)
        result[mask] = np.concatenate([score(table[i : i + _BATCH_SIZE]) for i in starts])
        return result

    def _is_correct(self, result: np.ndarray, grids: dict[Any, Any], mask: np.ndarray) -> bool:
        if (np.isnan(result) == mask).any():
            return False
        indices = np.flatnonzero(mask)
        if indices.size > _CANDIDATE_COUNT:
            indices = np.random.default_rng(0).choice(indices, _CANDIDATE_COUNT)
        table = self._read_table(grids, np.unravel_index(indices, result.shape))
        return agrees_with_library(lambda rows: result.flat[indices[rows.index]], self.score, table)

    def _read_table(self, grids: dict[Any, np.ndarray], cells: Any) -> pd.DataFrame:
        return as_table({column: grids[column][cells] for column in self.columns}, self.legend)


def _select_layers(factors: xr.Dataset, columns: Sequence[Any]) -> xr.Dataset:
    """The layers that say which cells are complete: the model's, or all if it uses only x and y."""
    coordinates = get_rows(factors).filter(["x", "y"]) if is_row_layer(factors) else ()
    if missing := [name for name in columns if name not in factors and name not in coordinates]:
        raise InputError(f"The model needs factors that this site lacks: {', '.join(missing)}.")
    names = [column for column in columns if column in factors.data_vars] or list(factors)
    # Without the earlier events' arrays, which a cluster would receive with the legend.
    return decode_factors(select_event(factors[names], get_map_event(factors[names])))


def _map_chunks(scorer: _ChunkScorer, layers: xr.Dataset, name: str) -> xr.DataArray:
    grids = {key: get_dask_array(layer) for key, layer in layers.items()}
    first = next(iter(grids.values()))
    # In its own chunks, a small grid would keep only one core busy.
    is_split = first.size < _MAX_SPLIT_SIZE and not scorer.sum_terms
    strip_height = math.ceil(_STRIP_SIZE / first.shape[1])
    row_chunks, col_chunks = (first.rechunk((strip_height, -1)) if is_split else first).chunks
    grids = {key: values.rechunk((row_chunks, col_chunks)) for key, values in grids.items()}
    if is_row_layer(layers):
        for axis, values in get_rows(layers).filter(["x", "y"]).items():
            grids[axis] = da.from_array(values.to_numpy()[:, None], chunks=(row_chunks, 1))
    else:
        grids["x"] = da.from_array(layers["x"].values[None], chunks=(1, col_chunks))
        grids["y"] = da.from_array(layers["y"].values[:, None], chunks=(row_chunks, 1))
    mapped = da.map_blocks(
        scorer,
        *(grids[column] for column in scorer.names),
        chunks=(row_chunks, col_chunks),
        meta=np.empty((0, 0), np.float32),
        name=f"predict-{uuid4().hex}",  # or dask would pickle the model twice, to name the map
    ).rechunk(first.chunks)
    title = name.replace("_", " ").capitalize()
    with limit_threads():
        return persist_if_small(as_layer_like(mapped, layers, name, long_name=title))
