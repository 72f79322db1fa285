"""Small positive definite systems, for which LAPACK is several times slower."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def solve_cholesky(
    hessian: np.ndarray, terms: np.ndarray, factor: np.ndarray, factored: np.ndarray, b: np.ndarray
) -> None:
    """Overwrite `b` with the solution for the rows and columns `terms` of `hessian`.

    `factored` lists the terms whose rows `factor` already holds, and then -1. Those rows are kept.
    """
    for i in range(len(terms)):
        term = terms[i]
        if factored[i] != term:
            factored[i], factored[i + 1] = term, -1
            for j in range(i + 1):
                remainder = hessian[term, terms[j]]
                for k in range(j):
                    remainder -= factor[i, k] * factor[j, k]
                # The diagonal holds reciprocals.
                factor[i, j] = (
                    remainder * factor[j, j] if j < i else 1 / np.sqrt(max(remainder, 1e-18))
                )
        remainder = b[i]
        for k in range(i):
            remainder -= factor[i, k] * b[k]
        b[i] = remainder * factor[i, i]
    for i in range(len(terms) - 1, -1, -1):
        b[i] = solved = b[i] * factor[i, i]
        for k in range(i):
            b[k] -= factor[i, k] * solved
