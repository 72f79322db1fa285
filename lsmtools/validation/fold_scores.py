"""The held-out scores of a cross-validation, and the AUROCs and intervals that they give."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lsmtools.errors import InputError
from lsmtools.models.targets import encode_labels
from lsmtools.validation.intervals import (
    DRAWS,
    SetDraws,
    average_test_sets,
    draw_blocks,
    resample_test_set,
    summarise_draws,
)
from lsmtools.validation.roc import auroc

# With fewer landslides or absences than this, a fold is neither trained on nor scored.
MIN_PER_CLASS = 5
FOLD_LEVELS = ["split", "repeat", "fold"]


type _TestSet = tuple[np.ndarray, np.ndarray]  # positions in `samples`, and a column per model


class FoldFit(NamedTuple):
    """A model and the rows that it did not see. `model` is None if too few were left to fit."""

    model: Any
    test: pd.DataFrame


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate_models`: each model's scores for the test rows of each fold.

    Attributes
    ----------
    samples : pandas.DataFrame
        The rows that were evaluated.
    predictions : pandas.DataFrame
        A column per model. The index is `split`, `repeat`, `fold` and `row`, the position in
        `samples`. A fold with too few training rows has NaN.

    Examples
    --------
    >>> from lsmtools.sampling import RandomKFold
    >>> from lsmtools.validation import evaluate_models
    >>> samples = pd.DataFrame({"landslide": [0, 1] * 10, "slope": [10.0, 30.0] * 10})
    >>> evaluation = evaluate_models({"raw": "slope"}, samples, {"random": RandomKFold(2)})
    >>> evaluation.fold_aurocs["raw"].tolist()
    [1.0, 1.0]
    """

    samples: pd.DataFrame
    predictions: pd.DataFrame
    _models: dict[tuple[tuple[str, int, int], str], Any]

    @property
    def fold_aurocs(self) -> pd.DataFrame:
        """The AUROC of each model (column) in each split, repeat and fold (row)."""
        return self.compute_aurocs()

    def compute_aurocs(self, test_mask: Any = None) -> pd.DataFrame:
        """`fold_aurocs` on some of the test rows, such as one event's or the steep ones.

        Folds are scored separately, since pooling would compare different models' probabilities.
        A fold with under five landslides or five absences has NaN.

        Parameters
        ----------
        test_mask : array-like of bool, optional
            One value per row of `samples`. By default every row is scored.
        """
        labels, aurocs = encode_labels(self.samples["landslide"]), {}
        for first, (rows, scores) in self._group_scores(self._number_folds(), test_mask).items():
            key = self.predictions.index[first][: len(FOLD_LEVELS)]
            is_scorable = has_min_class_count(labels[rows])
            aurocs[key] = [auroc(labels[rows], s) if is_scorable else np.nan for s in scores.T]
        index = pd.MultiIndex.from_tuples(aurocs, names=FOLD_LEVELS)
        return pd.DataFrame(list(aurocs.values()), index, self.predictions.columns)

    def resample_aurocs(
        self, test_mask: Any = None, *, reference: pd.DataFrame | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """Draw each mean AUROC by a paired spatial block bootstrap, for `summarise_draws`.

        Random and spatial validation differ both in what a model is trained on and in the area
        that it is scored over. To change one at a time, there are up to three metrics:

        - `auroc`, the mean over a split's own folds;
        - `auroc_within_folds`, for the split "random" if there is also a split "spatial": its
          predictions, scored within the spatial folds;
        - `auroc_pooled`, for the split "spatial": its predictions, scored over the whole area.

        The area is cut into 25 blocks by k-means on the landslides, and whole blocks are drawn,
        the same ones for every model, metric, split and repeat. The fitted models are taken as
        given. A fold that any model has no score for is left out for all.

        Parameters
        ----------
        test_mask : array-like of bool, optional
            One value per row of `samples`. By default every row is scored.
        reference : pandas.DataFrame, optional
            The rows whose landslides define the blocks. By default, `samples`. Give one table to
            pair two evaluations whose landslides differ.
        seed : int
            The seed of the blocks and of the draws.

        Returns
        -------
        pandas.DataFrame
            A column per model. The index is `split`, `metric` and `draw`, of which 0 is the
            estimate itself.
        """
        draws = {}
        for key, test_sets in self._resample_test_sets(test_mask, reference, seed).items():
            scored = [test_set for test_set in test_sets if not np.isnan(test_set.aurocs[0]).any()]
            values = average_test_sets(scored) if scored else np.nan
            draws[key] = pd.DataFrame(values, DRAWS, self.predictions.columns)
        return pd.concat(draws, names=["split", "metric"])

    def summarise_aurocs(self, test_mask: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """Each metric of `resample_aurocs` with its spread and interval, for `metrics.csv`.

        Each model is scored on all the folds that it has a score for.

        Parameters
        ----------
        test_mask : array-like of bool, optional
            One value per row of `samples`. By default every row is scored.
        seed : int
            The seed of the bootstrap.

        Returns
        -------
        pandas.DataFrame
            `split`, `metric` and `model`; the mean `value` and its `sd` over the `scored` folds
            and repeats; and the mean's 95% interval, `ci_low` to `ci_high`.
        """
        aurocs, draws = {}, {}
        for key, test_sets in self._resample_test_sets(test_mask, None, seed).items():
            for index, model in enumerate(self.predictions):
                scored = [each for each in test_sets if not np.isnan(each.aurocs[0, index])]
                aurocs[*key, model] = pd.Series([s.aurocs[0, index] for s in scored], dtype=float)
                draws[*key, model] = average_test_sets(scored, [index])[:, 0] if scored else np.nan
        table = pd.DataFrame(aurocs).agg(["mean", "std", "count"]).T
        table.columns = ["value", "sd", "scored"]
        intervals = summarise_draws(pd.DataFrame(draws, DRAWS))[["ci_low", "ci_high"]]
        return table.join(intervals).reset_index(names=["split", "metric", "model"])

    def get_predictions(self, split: str) -> pd.DataFrame:
        """Each model's out-of-fold score for each row of `samples`; NaN for a row never tested.

        Parameters
        ----------
        split : str
            A key of `splitters`. A row that several of its folds test gets their mean.
        """
        scores = self.predictions.xs(split, level="split").groupby("row").mean()
        return scores.reindex(range(len(self.samples))).set_axis(self.samples.index)

    def get_fits(self, model: str, split: str, repeat: int = 0) -> list[FoldFit]:
        """Each fold's fitted model, with its test rows. It needs `keep_models=True`.

        Parameters
        ----------
        model, split : str
            Keys of `models` and of `splitters`.
        repeat : int
            The repeat of the samples.
        """
        if not self._models:
            raise InputError("get_fits needs evaluate_models(..., keep_models=True).")
        index = self.predictions.xs((split, repeat), level=["split", "repeat"]).index.to_frame()
        return [
            FoldFit(self._models[(split, repeat, fold), model], self.samples.iloc[rows])
            for fold, rows in index["row"].groupby(level="fold")
        ]

    def _number_folds(self) -> np.ndarray:
        """A number for each prediction's split, repeat and fold."""
        index: Any = self.predictions.index
        return np.ravel_multi_index(index.codes[:-1], index.levshape[:-1])

    def _group_scores(self, groups: np.ndarray, test_mask: Any) -> dict[int, _TestSet]:
        """The rows and scores within `test_mask` of each group >= 0, by its first position."""
        rows, scores = self.predictions.index.get_level_values("row"), self.predictions.to_numpy()
        positions = np.flatnonzero(groups >= 0)
        # As a small integer type, so that NumPy sorts by radix.
        keys = groups[positions].astype(np.min_scalar_type(groups.max(initial=0)))
        parts = np.split(positions[keys.argsort(kind="stable")], np.bincount(keys).cumsum())
        selections = {part[0]: part for part in parts if len(part)}
        if test_mask is not None:
            is_scored = np.asarray(test_mask, bool)[rows]
            selections = {first: part[is_scored[part]] for first, part in selections.items()}
        return {k: (rows.to_numpy()[part], scores[part]) for k, part in sorted(selections.items())}

    def _resample_test_sets(
        self, test_mask: Any, reference: pd.DataFrame | None, seed: int
    ) -> dict[tuple[str, str], list[SetDraws]]:
        labels = encode_labels(self.samples["landslide"])
        blocks = draw_blocks(self.samples, reference, seed)
        return {
            key: [resample_test_set(*test_set, labels, blocks) for test_set in test_sets]
            for key, test_sets in self._list_test_sets(test_mask).items()
        }

    def _list_test_sets(self, test_mask: Any) -> dict[tuple[str, str], list[_TestSet]]:
        """The test sets that hold enough of both classes, by split and metric."""
        index: Any = self.predictions.index
        split_codes, repeats, folds, rows = index.codes
        splits = {index.levels[0][code]: split_codes == code for code in pd.unique(split_codes)}
        groupings = dict.fromkeys(((split, "auroc") for split in splits), self._number_folds())
        if "spatial" in splits:
            groupings["spatial", "auroc_pooled"] = repeats
        if "spatial" in splits and "random" in splits:
            row_folds = np.full(len(self.samples), -1)
            # Of several spatial folds that test a row, the first is assigned last.
            row_folds[rows[splits["spatial"]][::-1]] = folds[splits["spatial"]][::-1]
            within = row_folds[rows] + np.intp(index.levshape[2]) * repeats
            groupings["random", "auroc_within_folds"] = np.where(row_folds[rows] < 0, -1, within)
        labels, test_sets = encode_labels(self.samples["landslide"]), {}
        for (split, metric), groups in groupings.items():
            sets = self._group_scores(np.where(splits[split], groups, -1), test_mask).values()
            test_sets[split, metric] = [s for s in sets if has_min_class_count(labels[s[0]])]
        return dict(sorted(test_sets.items()))  # pandas selects faster from a sorted index


def has_min_class_count(landslide: Any) -> bool:
    """Whether there are enough landslides and absences to train on or to score: five of each.

    Parameters
    ----------
    landslide : array-like
        Labels.

    Examples
    --------
    >>> has_min_class_count([1] * 4 + [0] * 100)
    False
    """
    return bool(np.bincount(encode_labels(landslide), minlength=2).min() >= MIN_PER_CLASS)
