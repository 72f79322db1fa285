"""The check that every fast path must pass before it replaces the library's prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

_RANDOM_ROW_COUNT = 256
_TOLERANCE = 1e-5  # relative to the largest prediction; float32 rounding stays below it


def agrees_with_library(
    predict_fast: Callable[[Any], Any],
    predict_library: Callable[[Any], Any],
    table: pd.DataFrame | np.ndarray,
) -> bool:
    """Whether both functions give the same values for a sample of the rows of `table`.

    The sample has random rows, each column's minimum and maximum, and a row of every class.
    An error in the fast path is a disagreement. An error in the library is raised.
    """
    rows = table.take(_select_rows(pd.DataFrame(table, copy=False)), axis=0)
    expected = np.asarray(predict_library(rows), float)
    try:
        actual = np.asarray(predict_fast(rows), float)
    except Exception:
        return False
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return actual.shape == expected.shape and np.allclose(actual, expected, 0, _TOLERANCE * scale)


def _select_rows(table: pd.DataFrame) -> np.ndarray:
    random_count = min(len(table), _RANDOM_ROW_COUNT)
    indices = [np.random.default_rng(0).choice(len(table), random_count, replace=False)]
    for _, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            indices.append(np.flatnonzero(~column.duplicated()))
        else:
            values = column.to_numpy()
            indices.append(np.array([values.argmin(), values.argmax()]))
    return np.unique(np.concatenate(indices))
