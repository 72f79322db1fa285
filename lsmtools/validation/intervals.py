"""The spatial block bootstrap, and the intervals and verdicts that follow from its draws.

Draws are tables whose index has a level `draw`, in which 0 is the estimate itself. Tables that
resample the same landslides with one seed use the same blocks in each draw, so that a difference
between them is paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from numba import njit
from scipy import special
from scipy.spatial import KDTree

from lsmtools.models.targets import encode_labels
from lsmtools.parallel import limit_threads

BLOCK_COUNT, MIN_BLOCK_COUNT, DRAW_COUNT = 25, 5, 1000
DRAWS = pd.RangeIndex(DRAW_COUNT + 1, name="draw")
_BOUNDS = np.array([0.025, 0.975])
_BOOTSTRAP_STREAM = 3


@dataclass(frozen=True)
class Blocks:
    """Each row's block, and how often each draw (row of `weights`) takes each block (column)."""

    labels: np.ndarray
    weights: np.ndarray

    def count_rows(self, rows: np.ndarray) -> np.ndarray:
        """The number of `rows` in each block."""
        return np.bincount(self.labels[rows], minlength=self.weights.shape[1])


class SetDraws(NamedTuple):
    """Draws (rows) of each model's AUROC on a test set, and each block's share of its landslides.

    A model that lacks a score has NaN.
    """

    aurocs: np.ndarray
    shares: np.ndarray


def draw_blocks(rows: pd.DataFrame, reference: pd.DataFrame | None, seed: int) -> Blocks:
    """Cut the area into blocks around k-means centres of the landslides of `reference`.

    The absences play no part, so that every repeat of a sample has the same blocks. A table
    without coordinates has its groups as blocks, or else its rows.
    """
    reference = rows if reference is None else reference
    generator = np.random.default_rng([seed, 0, _BOOTSTRAP_STREAM])
    if {"x", "y"} <= set(rows):
        is_landslide = encode_labels(reference["landslide"])
        points = np.unique(reference.loc[is_landslide, ["x", "y"]].to_numpy(float), axis=0)
        count = int(np.clip(len(points) // 2, 1, BLOCK_COUNT))
        centres = _find_centres(points, count, seed) if count > 1 else [[0, 0]]
        labels = KDTree(centres).query(rows[["x", "y"]], workers=joblib.cpu_count())[1]
    else:
        key = next((name for name in ("fold_group", "row") if name in rows), None)
        units = (rows[key], reference[key]) if key else (rows.index, reference.index)
        names = pd.Index(units[1]).unique().sort_values()
        count = min(len(names), 4 * BLOCK_COUNT)
        labels = (generator.permutation(len(names)) % count)[names.get_indexer(units[0])]
    weights = generator.multinomial(count, np.full(count, 1 / count), DRAW_COUNT)
    return Blocks(labels, np.vstack([np.ones(count), weights]))


def resample_test_set(
    rows: np.ndarray, scores: np.ndarray, labels: np.ndarray, blocks: Blocks
) -> SetDraws:
    """Draws of the AUROC of each column of `scores`, which are those of `rows`."""
    is_landslide, row_blocks = labels[rows], blocks.labels[rows]
    counts = [blocks.count_rows(rows[mask]) for mask in (is_landslide, ~is_landslide)]
    pair_counts = np.prod([blocks.weights @ count for count in counts], axis=0)
    pair_counts[pair_counts == 0] = np.nan
    absences = np.flatnonzero(~is_landslide)
    absences = absences[np.argsort(row_blocks[absences].astype(np.uint16), kind="stable")]
    negatives, starts = scores.T.take(absences, axis=1).astype(float), np.cumsum([0, *counts[1]])
    for start, stop in pairwise(starts):
        negatives[:, start:stop].sort()
    positives, positive_blocks = scores[is_landslide].T.astype(float), row_blocks[is_landslide]
    aurocs = np.full((len(blocks.weights), scores.shape[1]), np.nan)
    # Pairs are counted once for each pair of blocks, so that a draw costs nothing per row.
    for model in np.flatnonzero(~np.isnan(scores).any(axis=0)):
        order = np.argsort(positives[model])
        wins = _count_wins(
            positives[model, order], positive_blocks[order], negatives[model], starts
        )
        aurocs[:, model] = np.vecdot(blocks.weights @ wins, blocks.weights) / pair_counts
    return SetDraws(aurocs, counts[0] / counts[0].sum())


def average_test_sets(test_sets: Sequence[SetDraws], models: Any = slice(None)) -> np.ndarray:
    """Draws (rows) of the mean AUROC over test sets, for the columns `models`."""
    draws = np.ma.masked_invalid([test_set.aurocs[:, models] for test_set in test_sets])
    shares = np.sum([test_set.shares for test_set in test_sets], axis=0)
    return _widen_draws(draws.mean(axis=0).filled(np.nan), shares).clip(0, 1)


def resample_means(
    values: pd.DataFrame, rows: pd.DataFrame, reference: pd.DataFrame | None = None, seed: int = 0
) -> pd.DataFrame:
    """Draw the mean of each column by a spatial block bootstrap, for `summarise_draws`.

    Resampling single rows treats each as independent, and gives too narrow an interval where
    neighbours are alike. For AUROC, which is no mean over rows, use `Evaluation.resample_aurocs`.

    Parameters
    ----------
    values : pandas.DataFrame
        Numbers or booleans, such as whether each prediction is correct, in the order of `rows`.
    rows : pandas.DataFrame
        `landslide`, `x` and `y`.
    reference : pandas.DataFrame, optional
        The rows whose landslides define the blocks. By default, `rows`.
    seed : int
        The seed of the blocks and of the draws.

    Returns
    -------
    pandas.DataFrame
        A row per `draw`, of which 0 is the estimate itself, and the columns of `values`.

    Examples
    --------
    >>> rows = pd.DataFrame({"x": range(100), "y": 0, "landslide": 1})
    >>> draws = resample_means(pd.DataFrame({"east": rows["x"] >= 60}), rows)
    >>> draws.shape, float(draws.loc[0, "east"])
    ((1001, 1), 0.4)
    """
    blocks = draw_blocks(rows, reference, seed)
    counts = blocks.count_rows(np.arange(len(rows)))
    sums = values.astype(float).groupby(blocks.labels).sum(skipna=False)
    with np.errstate(invalid="ignore"):  # a draw may hold no row
        means = blocks.weights[:, sums.index] @ sums.to_numpy() / (blocks.weights @ counts)[:, None]
    return pd.DataFrame(_widen_draws(means, counts), DRAWS, values.columns)


def summarise_draws(draws: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Compute each estimate and its 95% interval from bootstrap draws.

    Subtract draws first for the paired interval of a difference. It is often far narrower than
    the intervals of its two terms, which rise and fall together.

    Parameters
    ----------
    draws : pandas.DataFrame or pandas.Series
        A result of `Evaluation.resample_aurocs` or `resample_means`, or arithmetic on such.

    Returns
    -------
    pandas.DataFrame
        `value`, its standard error `se`, and the percentiles `ci_low` and `ci_high`. The index is
        that of `draws` without `draw`, followed by its columns if it is a DataFrame. With too few
        blocks or landslides there is no interval: it is NaN.

    Examples
    --------
    >>> draws = pd.Series([0.5, *np.linspace(0, 1, 1000)], DRAWS, name="gain")
    >>> summarise_draws(draws).round(3)
          value     se  ci_low  ci_high
    gain    0.5  0.289   0.025    0.975
    """
    if draws.index.nlevels == 1:
        wide = pd.DataFrame(draws)
    else:
        if isinstance(draws, pd.DataFrame):
            draws = draws.stack(list(range(draws.columns.nlevels)))
        keys = draws.index.droplevel("draw").unique()
        wide = draws.unstack("draw").reindex(keys).T
    resampled = wide.drop(index=0)
    low, high = (resampled.quantile(bound) for bound in _BOUNDS)
    columns = {"value": wide.loc[0], "se": resampled.std(), "ci_low": low, "ci_high": high}
    return pd.DataFrame(columns)


def judge_effect(effect: pd.Series, margin: float = 0.01) -> str:
    """Judge a claim that an effect is positive, from the effect's interval alone.

    An interval that includes zero does not refute a claim, unless it also excludes every effect
    that is large enough to matter.

    Parameters
    ----------
    effect : pandas.Series
        `ci_low` and `ci_high`, as in a row of `summarise_draws`.
    margin : float
        The smallest effect that matters. The default is for a difference in AUROC.

    Returns
    -------
    str
        "supported" if the interval is above zero. Otherwise "not supported" if it is below
        `margin`, and "inconclusive" if it is not or is NaN.

    Examples
    --------
    >>> intervals = pd.DataFrame({"ci_low": [0.002, -0.003, -0.02], "ci_high": [0.05, 0.004, 0.03]})
    >>> intervals.apply(judge_effect, axis="columns").tolist()
    ['supported', 'not supported', 'inconclusive']
    """
    if effect["ci_low"] > 0:
        return "supported"
    return "not supported" if effect["ci_high"] < margin else "inconclusive"


def _find_centres(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    with limit_threads():  # k-means adds in an order that depends on its threads
        return KMeans(count, random_state=seed).fit(points).cluster_centers_


@njit(cache=True, nogil=True)
def _count_wins(
    positives: np.ndarray, positive_blocks: np.ndarray, negatives: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """By each side's block, the pairs in which a landslide outscores an absence, with ties as half.

    `positives` are sorted, and so are the `negatives` of each block, which begin at `starts`.
    """
    wins = np.zeros((len(starts) - 1, len(starts) - 1))
    for block in range(len(wins)):
        start, stop = starts[block], starts[block + 1]
        below = not_above = start
        for index in range(len(positives) if start < stop else 0):
            while below < stop and negatives[below] < positives[index]:
                below += 1
            not_above = max(not_above, below)
            while not_above < stop and negatives[not_above] == positives[index]:
                not_above += 1
            wins[positive_blocks[index], block] += (below + not_above) / 2 - start
    return wins


def _widen_draws(draws: np.ndarray, block_sizes: np.ndarray) -> np.ndarray:
    """Centre the draws on the estimate, and widen them as Student's t does for a small sample.

    The sample is the blocks, of which a few large ones may carry most of the weight, so its
    size is their effective number. Without this, a 95% interval covers well under 95%.
    """
    if np.count_nonzero(block_sizes) < MIN_BLOCK_COUNT:
        return np.vstack([draws[0], np.full_like(draws[1:], np.nan)])
    count = max(block_sizes.sum() ** 2 / np.square(block_sizes).sum(), 2)
    factor = special.stdtrit(count - 1, _BOUNDS[1]) / special.ndtri(_BOUNDS[1])
    deviations = draws[1:] - np.ma.masked_invalid(draws[1:]).mean(axis=0).filled(np.nan)
    return np.vstack([draws[0], draws[0] + factor * np.sqrt(count / (count - 1)) * deviations])
