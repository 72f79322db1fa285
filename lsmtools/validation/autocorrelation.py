"""Whether a model's errors cluster in space."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.neighbors import kneighbors_graph

from lsmtools.errors import InputError


def compute_morans_i(
    values: ArrayLike,
    coordinates: ArrayLike,
    neighbours: int = 8,
    permutations: int = 999,
    seed: int = 0,
) -> pd.Series:
    """Compute Moran's I among nearest neighbours, with a one-sided permutation test.

    Residuals are not quite exchangeable: a model that fits locally lowers their I whether or not it
    is right. PySAL's esda gives the same I, but its test takes no seed.

    Parameters
    ----------
    values : array-like
        One value per location, such as a residual.
    coordinates : array-like
        The x and y of each location, as two columns.
    neighbours : int
        The number of nearest neighbours, which have equal weights.
    permutations : int
        The number of permutations of the values.
    seed : int
        The seed of the permutations.

    Returns
    -------
    pandas.Series
        `morans_i`, its `expected` value without autocorrelation, and `p_value`, the probability of
        an I this high under random permutation.

    Examples
    --------
    >>> line = np.column_stack([np.arange(40), np.zeros(40)])
    >>> compute_morans_i(np.arange(40) < 20, line, neighbours=2).round(3).to_dict()
    {'morans_i': 0.95, 'expected': -0.026, 'p_value': 0.001}
    """
    values, coordinates = np.asarray(values, float), np.asarray(coordinates, float)
    if coordinates.shape != (len(values), 2):
        raise InputError(f"coordinates must have shape {len(values), 2}, got {coordinates.shape}.")
    if not 0 < neighbours < len(values):
        raise InputError(f"neighbours must be from 1 to {len(values) - 1}, got {neighbours}.")
    if missing_count := (~np.isfinite(values)).sum():
        raise InputError(f"values must be finite, got {missing_count} that are not.")
    if not np.ptp(values):
        raise InputError(f"values must vary, got only {values[0]}.")
    weights = kneighbors_graph(coordinates, neighbours) / neighbours
    centred = values - values.mean()
    unit_vector, rng = centred / np.linalg.norm(centred), np.random.default_rng(seed)
    observed = unit_vector @ (weights @ unit_vector)
    permuted = (rng.permutation(unit_vector) for _ in range(permutations))
    tail_count = sum(vector @ (weights @ vector) >= observed for vector in permuted)
    test = {"expected": -1 / (len(values) - 1), "p_value": (tail_count + 1) / (permutations + 1)}
    return pd.Series({"morans_i": observed, **test})
