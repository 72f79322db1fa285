"""Scores on held-out rows, and their summary for `metrics.csv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lsmtools.models.targets import encode_labels
from lsmtools.sampling.splitters import PredefinedFolds
from lsmtools.validation.evaluation import evaluate_models


def cross_validate(
    model: Any, sample: pd.DataFrame, columns: Sequence[str], fold: Any, buffer: float = 0
) -> pd.DataFrame:
    """Cross-validate one model on folds that are given as labels.

    It calls `evaluate_models`, which also takes several models and splitters. Folds are scored
    separately, since pooling would compare different models' probabilities.

    Parameters
    ----------
    model : estimator
        A scikit-learn classifier. It is cloned for each fold.
    sample : pandas.DataFrame
        A result of `draw_sample`, or any table with a `landslide` column.
    columns : list of str
        The factors.
    fold : array-like
        Each row's fold, as from `spatial_folds`.
    buffer : float
        Rows within this many metres of a test row are left out of training.

    Returns
    -------
    pandas.DataFrame
        A row per `repeat` and `fold`: the `auroc`, and the number of `landslides` tested. The AUROC
        is NaN if the training or the test rows have under five of a class.

    Examples
    --------
    >>> from lsmtools.models import LogisticMLE
    >>> sample = pd.DataFrame({"landslide": [0, 1] * 10, "slope": [10, 30] * 10})
    >>> cross_validate(LogisticMLE(), sample, ["slope"], [0] * 10 + [1] * 10)
       repeat  fold  auroc  landslides
    0       0     0    1.0           5
    1       0     1    1.0           5
    """
    fold, splitters = np.asarray(fold), {"given": PredefinedFolds("fold", buffer)}
    # As integers, since `PredefinedFolds` reads a boolean column as one split.
    table = sample.assign(fold=pd.factorize(fold, sort=True)[0])
    aurocs = evaluate_models({"model": model}, table, splitters, columns).fold_aurocs.sort_index()
    labels = encode_labels(sample["landslide"])
    rows = pd.DataFrame({"repeat": sample.get("repeat", 0), "fold": fold, "landslides": labels})
    scores = rows.groupby(["repeat", "fold"], as_index=False).sum()
    scores.insert(2, "auroc", aurocs["model"].to_numpy())
    return scores


def summarise_scores(scores: pd.DataFrame, metric: str = "auroc") -> pd.DataFrame:
    """Summarise scores over repeats or folds, as rows for `metrics.csv`.

    Parameters
    ----------
    scores : pandas.DataFrame
        The scores. Rows are grouped by whichever of `model`, `trained_on`, `tested_on` and `split`
        they have.
    metric : str
        The column to summarise.

    Returns
    -------
    pandas.DataFrame
        A row per group, with the mean `value` and its `sd`. `scored` of `tried` values were not
        NaN.

    Examples
    --------
    >>> summarise_scores(pd.DataFrame({"model": "a", "auroc": [0.7, 0.9, np.nan]})).round(2)
      model metric  value    sd  scored  tried
    0     a  auroc    0.8  0.14       2      3
    """
    keys = list(scores.filter(["model", "trained_on", "tested_on", "split"]))
    groups = scores.assign(metric=metric).groupby([*keys, "metric"], sort=False)[metric]
    return groups.agg(value="mean", sd="std", scored="count", tried="size").reset_index()
