"""The area under the ROC curve."""

from typing import Any

import numpy as np

from lsmtools.models.targets import encode_labels


def auroc(landslide: Any, score: Any) -> float:
    """Compute the area under the ROC curve: the probability that a landslide outscores an absence.

    Ties count as half. It equals scikit-learn's `roc_auc_score`, whose checks take ten times as
    long as this sum.

    Parameters
    ----------
    landslide : array-like
        The labels, such as 1 and 0, or "landslide" and "stable".
    score : array-like
        Each row's score. A higher one means a likelier landslide.

    Returns
    -------
    float
        The area, or NaN if a class is absent or a score is NaN.

    Examples
    --------
    >>> auroc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    is_landslide, score = encode_labels(landslide), np.asarray(score, float)
    if is_landslide.all() or not is_landslide.any() or np.isnan(score).any():
        return np.nan
    negatives, positives = np.sort(score[~is_landslide]), np.sort(score[is_landslide])
    lower_counts = np.searchsorted(negatives, positives, "left") + np.searchsorted(
        negatives, positives, "right"
    )
    return float(lower_counts.sum() / (2 * len(negatives) * len(positives)))
