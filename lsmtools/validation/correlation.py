"""Rank correlation of each factor with failure."""

import numpy as np
import pandas as pd
from scipy import stats

from lsmtools.models.targets import encode_labels


def screen_by_spearman(
    factors: pd.DataFrame, outcome: pd.Series, level: float = 0.99
) -> pd.DataFrame:
    """Test each factor's rank correlation with the outcome.

    Spearman's rho is the correlation of mid-ranks. The short formula with squared rank differences
    holds only without ties, and a 0/1 outcome consists of ties.

    Parameters
    ----------
    factors : pandas.DataFrame
        One row per location: the same unit in several years is not several independent rows. Rows
        that lack a factor are left out of that factor's test.
    outcome : pandas.Series
        Labels or numbers, with the same index.
    level : float
        The confidence level.

    Returns
    -------
    pandas.DataFrame
        By factor: `rho`, the row count `n`, the two-sided `p`, and whether it is `significant`. A
        constant factor has no `rho`.

    Examples
    --------
    >>> factors = pd.DataFrame({"slope": [1, 2, 3, 4]})
    >>> screen_by_spearman(factors, pd.Series([1, 3, 2, 4])).round(2).reset_index()
      factor  rho  n    p  significant
    0  slope  0.8  4  0.2        False
    """
    if not pd.api.types.is_numeric_dtype(outcome):
        outcome = pd.Series(encode_labels(outcome), outcome.index)
    records = []
    for _, column in factors.items():
        # Ranks, since SciPy would sort an ordered category by its labels.
        pairs = pd.DataFrame({"factor": column.rank(), "outcome": outcome}).dropna()
        rho, p = stats.spearmanr(pairs) if pairs.nunique().min() > 1 else (np.nan, np.nan)
        records.append((rho, len(pairs), p))
    table = pd.DataFrame(records, factors.columns.rename("factor"), ["rho", "n", "p"])
    return table.assign(significant=table["p"] < 1 - level)
