"""The recommended model's boosted trees: fitted by XGBoost, and held as arrays of nodes."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state

from lsmtools.models import tree_kernels
from lsmtools.models.base import OddsClassifier, get_columns
from lsmtools.models.tree_kernels import LEAF

if TYPE_CHECKING:
    from xgboost import Booster

_TREE_COUNT = 150
_SETTINGS: dict[str, Any] = {
    "objective": "binary:logistic",
    "max_depth": 5,
    "max_bin": 32,
    "min_child_weight": 3,
    "learning_rate": 0.05,
    "reg_lambda": 10,
    "subsample": 0.6,
    "colsample_bynode": 0.5,
    "nthread": 1,
}
# The fields of `Nodes` in XGBoost's JSON schema.
_FIELDS = "left_children", "split_indices", "split_conditions", "sum_hessian"
_NO_PARENT = 2**31 - 1
_BLOCK_ROWS = 4096  # the bins and the nodes then stay in the processor's cache


class Nodes(NamedTuple):
    """An entry per node. A row goes to `left` if its `column` is below `value`, else to `left + 1`.

    At a leaf, `left` is `LEAF` and `value` is the log-odds. `cover` is the node's training weight.
    """

    left: np.ndarray
    column: np.ndarray
    value: np.ndarray
    cover: np.ndarray


class BoostedTrees(OddsClassifier):
    """150 small trees that learn slowly, fitted by XGBoost.

    The trees' columns are the numeric factors, standardised, and then a 0/1 column per class.

    Parameters
    ----------
    random_state : int or None
        The seed of each tree's rows and of each node's columns.
    """

    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit_encoded(*self._fit_table(X, y))

    def _fit_encoded(self, table: np.ndarray, target: np.ndarray) -> Self:
        from xgboost import Booster, QuantileDMatrix

        numbers = np.delete(table, list(self.levels_), axis=1)
        scaler = StandardScaler().fit(numbers) if numbers.size else None
        self._set_encoding(*((scaler.mean_, scaler.scale_) if scaler else ([], [])))
        rows = QuantileDMatrix(self.expand(table), target, max_bin=_SETTINGS["max_bin"], nthread=1)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        booster = Booster(_SETTINGS | {"seed": seed}, [rows])
        for index in range(_TREE_COUNT):  # `xgboost.train` would then serialise and reload it
            booster.update(rows, index)
        learner = json.loads(booster.save_raw("json"))["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        (base_probability,) = json.loads(learner["learner_model_param"]["base_score"])
        self._set_trees([Nodes(*map(tree.get, _FIELDS)) for tree in trees], base_probability)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        table = self._encode_table(X)
        return self._landslide_sign * self._sum_terms(table).astype(float)

    def expand(self, table: np.ndarray) -> np.ndarray:
        """The trees' columns, for a result of `_encode_table`."""
        factors, codes, centres, scales = self._encoding
        values, count = table[:, factors], len(centres)
        parts = (values[:, :count] - centres) / scales, values[:, count:] == codes[count:]
        return np.hstack(parts, dtype=np.float32)

    def iterate_trees(self) -> Iterator[Nodes]:
        """Each tree's nodes."""
        for start, stop in pairwise(self._tree_starts):
            yield Nodes(*(array[start:stop] for array in self._nodes))

    def build_booster(self) -> Booster:
        """The same trees in XGBoost, for the columns of `expand`."""
        from xgboost import Booster

        column_count, tree_count = len(self._factors), len(self._tree_starts) - 1
        forest = {
            "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(tree_count)},
            "iteration_indptr": [*range(tree_count + 1)],
            "tree_info": [0] * tree_count,
            "trees": [
                _format_tree(tree, column_count) | {"id": index}
                for index, tree in enumerate(self.iterate_trees())
            ],
        }
        learner = {
            "attributes": {},
            "gradient_booster": {"name": "gbtree", "model": forest},
            "learner_model_param": {
                "base_score": f"[{self._base_probability}]",
                "num_class": "0",
                "num_feature": str(column_count),
                "num_target": "1",
            },
            "objective": {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}},
        }
        document = json.dumps({"learner": learner, "version": [3, 4, 1]})  # the layout written here
        return Booster({"nthread": 1}, model_file=bytearray(document, "ascii"))

    def _set_encoding(self, centres: Any, scales: Any) -> None:
        columns = [(i, 0) for i in range(self.n_features_in_) if i not in self.levels_]
        columns += [(i, code) for i, labels in self.levels_.items() for code in range(len(labels))]
        self._factors, codes = np.array(columns).T.copy()
        self._encoding = self._factors, codes, np.array(centres, float), np.array(scales, float)

    def _set_trees(self, trees: Sequence[Any], base_probability: Any) -> None:
        """Rank each threshold among those of its column, so that a split compares two bytes.

        Each of `trees` has the fields of `Nodes`, as lists.
        """
        sizes, dtypes = [len(tree.left) for tree in trees], [np.int64] * 2 + [np.float32] * 2
        fields = ([getattr(tree, name) for tree in trees] for name in Nodes._fields)
        nodes = Nodes(
            *(np.concatenate(f, dtype=dtype) for f, dtype in zip(fields, dtypes, strict=True))
        )
        self._nodes, self._base_probability = nodes, np.float32(base_probability)
        self._tree_starts, is_split = np.cumsum([0, *sizes]), nodes.left != LEAF
        # Complex numbers sort by their real part, and then by their imaginary part.
        pairs = (nodes.column + 1j * nodes.value.astype(float))[is_split]
        cuts, positions = np.unique(pairs, return_inverse=True)
        cut_starts = np.searchsorted(cuts.real, np.arange(len(self._factors) + 1))
        self._cuts = cut_starts, cuts.imag.astype(np.float32)
        self._splits = np.array([nodes.left, nodes.column, np.zeros_like(nodes.left)])
        self._splits[2, is_split] = positions - cut_starts[nodes.column[is_split]]
        self._node_type = np.min_scalar_type(-1 - max(*sizes, np.diff(cut_starts).max()))

    def _sum_terms(self, table: np.ndarray) -> np.ndarray:
        start = _compute_margin(self._base_probability)
        return self._sum_leaves(table, self._nodes.value[:, None].copy(), start)[:, 0]

    def _sum_leaves(self, table: np.ndarray, values: np.ndarray, start: Any) -> np.ndarray:
        """`start` plus, for each tree, the row of `values` of each table row's leaf."""
        sums = np.full((len(table), values.shape[1]), start, np.float32)
        encoding, nodes = (*self._encoding, *self._cuts), np.empty(_BLOCK_ROWS, self._node_type)
        tree_kernels.add_leaf_values(
            sums, get_columns(table), encoding, self._tree_starts, self._splits, values, nodes
        )
        return sums

    def _compute_shapley_terms(self, table: np.ndarray) -> np.ndarray:
        """A column per factor, then the intercept: XGBoost's Shapley values."""
        from xgboost import DMatrix

        rows = DMatrix(self.expand(table), nthread=1)
        terms = np.zeros((self.n_features_in_ + 1, len(table)))
        column_terms = self.build_booster().predict(rows, pred_contribs=True).T
        np.add.at(terms, np.append(self._factors, -1), column_terms)
        return terms.T

    def _compute_path_terms(self, table: np.ndarray) -> np.ndarray:
        """A column per factor, then the intercept: each split is credited with its change of mean.

        A node's mean is that of its leaves, weighted by their cover.
        """
        left, column, value, cover = self._nodes
        roots, means = self._tree_starts[:-1], value.astype(float)
        left = np.where(left == LEAF, LEAF, left + np.repeat(roots, np.diff(self._tree_starts)))
        levels, nodes, totals = [], roots, np.where(cover > 0, cover, 1)
        while (parents := nodes[left[nodes] != LEAF]).size:
            levels.append((parents, children := left[parents] + [[0], [1]]))
            nodes = children.ravel()
        for parents, children in reversed(levels):
            means[parents] = (means[children] * cover[children]).sum(axis=0) / totals[parents]
        # Whole vectors of eight are added faster.
        terms = np.zeros((len(left), self.n_features_in_ // 8 * 8 + 8), np.float32)
        for parents, children in levels:
            terms[children] = terms[parents]
            terms[children, self._factors[column[parents]]] += means[children] - means[parents]
        sums = self._sum_leaves(table, terms, 0)[:, : self.n_features_in_ + 1]
        sums[:, -1] = _compute_margin(self._base_probability) + means[roots].sum()
        return sums


def _compute_margin(probability: np.float32) -> np.float32:
    """The log-odds, rounded as in XGBoost."""
    return np.float32(-np.log(float(1 / probability - 1)))


def _format_tree(tree: Nodes, column_count: int) -> dict[str, Any]:
    """A tree in XGBoost's JSON schema."""
    node_count, is_split = len(tree.left), tree.left != LEAF
    parents = np.full(node_count, _NO_PARENT)
    parents[tree.left[is_split] + [[0], [1]]] = np.flatnonzero(is_split)
    sizes = {"num_nodes": node_count, "num_feature": column_count, "size_leaf_vector": 1}
    return {
        "tree_param": {key: str(size) for key, size in sizes.items()} | {"num_deleted": "0"},
        "left_children": tree.left.tolist(),
        "right_children": (tree.left + is_split).tolist(),
        "parents": parents.tolist(),
        "split_indices": tree.column.tolist(),
        "split_conditions": tree.value.tolist(),
        "sum_hessian": tree.cover.tolist(),
        **{key: [0] * node_count for key in ("default_left", "split_type")},
        **{key: [0.0] * node_count for key in ("base_weights", "loss_changes")},
        **{f"categories{suffix}": [] for suffix in ("", "_nodes", "_segments", "_sizes")},
    }
