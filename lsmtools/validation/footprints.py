"""The spatial overlap of events' landslides."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

_BIN_COUNT, _SHUFFLE_COUNT = 48, 20


def compute_footprint_overlap(landslides: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Compute the overlap of the landslide densities of each pair of events.

    Densities are smoothed over a sixteenth of the inventory's longer side. Small inventories never
    overlap fully, so compare the overlap with that of shuffled event labels.

    Parameters
    ----------
    landslides : pandas.DataFrame
        The columns `event`, `x` and `y`.
    seed : int
        The seed of the shuffles.

    Returns
    -------
    pandas.DataFrame
        `event`, `other_event`, their `overlap` from 0 (disjoint) to 1, and `if_shuffled`, the mean
        overlap when the same landslides are assigned to the two events at random.

    Examples
    --------
    >>> landslides = pd.DataFrame({"event": ["a", "b", "c"], "x": [0, 0, 900], "y": 0})
    >>> compute_footprint_overlap(landslides)["overlap"].round(2).tolist()
    [1.0, 0.0, 0.0]
    """
    xy = landslides[["x", "y"]].to_numpy()
    xy = (xy - xy.min(axis=0)) / max(np.ptp(xy, axis=0).max(), 1)
    events, generator = landslides["event"].to_numpy(), np.random.default_rng(seed)

    def estimate_density(points: np.ndarray) -> np.ndarray:
        counts = np.histogramdd(points, bins=_BIN_COUNT, range=[(0, 1), (0, 1)])[0]
        return gaussian_filter(counts / len(points), _BIN_COUNT / 16)

    def compute_overlap(points: np.ndarray, is_first: np.ndarray) -> float:
        densities = estimate_density(points[is_first]), estimate_density(points[~is_first])
        return float(np.minimum(*densities).sum())

    rows = []
    for first, second in combinations(pd.unique(events), 2):
        is_in_pair = np.isin(events, [first, second])
        points, is_first = xy[is_in_pair], events[is_in_pair] == first
        shuffled = [
            compute_overlap(points, generator.permutation(is_first)) for _ in range(_SHUFFLE_COUNT)
        ]
        rows.append((first, second, compute_overlap(points, is_first), np.mean(shuffled)))
    return pd.DataFrame(rows, columns=["event", "other_event", "overlap", "if_shuffled"])
