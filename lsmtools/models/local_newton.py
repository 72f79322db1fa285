"""Newton's method for one weighted logistic fit, as loops that the compiler vectorises.

`columns` has a row per term of the design, padded with zero rows by `pad_columns`, and a column
per sample. Indices are unsigned, since a check for a negative index prevents vectorisation.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from lsmtools.models.cholesky import solve_cholesky
from lsmtools.models.exponential import compute_negative_exp

# Departures, in log-odds per class or per standard deviation, between which the prior fades in.
# Fading keeps the fits continuous in space and in the bandwidth.
FADE_START, FADE_END = 4.0, 6.0
# Regularises directions in which the local sample has no information.
MIN_PRECISION = 1e-8
MAX_STEPS = 200
CHUNK_SIZE = 512  # samples processed at once, so that their terms stay in the CPU cache

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class Samples(NamedTuple):
    """The training sample, in the layout of the kernels."""

    columns: np.ndarray
    offset: np.ndarray
    target: np.ndarray


def pad_columns(design: np.ndarray) -> np.ndarray:
    """The transposed design with 1 to 3 zero rows appended, to make a multiple of 3."""
    return np.ascontiguousarray(np.pad(design.T, [(0, 3 - design.shape[1] % 3), (0, 0)]))


@_kernel
def fit_locations(
    samples: Samples, weights: np.ndarray, starts: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of `weights`: the departure, its information, and the precision of its prior."""
    count, size = starts.shape
    departures, priors = np.empty((count, size)), np.empty(count)
    informations = np.empty((count, size, size))
    for row in range(count):
        departure, information = departures[row], informations[row]
        arrays = weights[row], starts[row], departure, information
        _run_newton(samples, *arrays, 0.0, FADE_END, tolerance)
        excess = (_get_max_magnitude(departure) - FADE_START) / (FADE_END - FADE_START)
        total_weight = 0.0
        for sample in range(weights.shape[1]):
            total_weight += weights[row, sample]
        priors[row] = min(max(excess, 1 - total_weight / size, 0.0), 1.0)
        if priors[row] > 0:
            _run_newton(samples, *arrays, priors[row], np.inf, tolerance)
    return departures, informations, priors


@_kernel
def compute_derivatives(
    samples: Samples,
    weights: np.ndarray,
    departure: np.ndarray,
    prior: float,
    information: np.ndarray,
) -> np.ndarray:
    """Return the penalised score at `departure`, and fill `information`."""
    columns, size = samples.columns, len(departure)
    coef, sums = np.zeros(len(columns)), np.zeros((len(columns), len(columns)))
    for term in range(size):
        coef[term] = departure[term]
    # A row per term times the weighted variance. Row `size` has the weighted residuals.
    weighted = np.empty((len(columns), CHUNK_SIZE))
    log_odds, variances = np.empty(CHUNK_SIZE), np.empty(CHUNK_SIZE)
    for first in range(0, len(weights), CHUNK_SIZE):
        start, count = np.uintp(first), np.uintp(min(CHUNK_SIZE, len(weights) - first))
        for k in range(count):
            log_odds[k] = samples.offset[start + k]
        for term in range(0, size, 3):
            c0, c1, c2 = coef[term], coef[term + 1], coef[term + 2]
            for k in range(count):
                log_odds[k] += (
                    c0 * columns[term, start + k]
                    + c1 * columns[term + 1, start + k]
                    + c2 * columns[term + 2, start + k]
                )
        for k in range(count):
            variances[k] = compute_negative_exp(abs(log_odds[k]))
        for k in range(count):
            high = 1 / (1 + variances[k])
            low = variances[k] * high
            residual = samples.target[start + k] - (high if log_odds[k] > 0 else low)
            weighted[size, k] = weights[start + k] * residual
            variances[k] = weights[start + k] * low * high
        for term in range(len(columns)):
            if term != size:
                for k in range(count):
                    weighted[term, k] = variances[k] * columns[term, start + k]
        _add_products(weighted, columns, start, count, sums)
    score = np.empty(size)
    for i in range(size):
        score[i] = sums[size, i] - (prior + MIN_PRECISION) * departure[i]
        for j in range(i):
            information[i, j] = information[j, i] = sums[i, j]
        information[i, i] = sums[i, i] + prior + MIN_PRECISION
    return score


@_kernel
def _add_products(
    left: np.ndarray, right: np.ndarray, start: np.uintp, count: np.uintp, sums: np.ndarray
) -> None:
    """Add the lower triangle of `left[:, :count] @ right[:, start : start + count].T` to `sums`.

    A tile of 3 x 3 sums stays in registers, which BLAS does not achieve for so few rows.
    """
    for i in range(0, len(sums), 3):
        for j in range(0, i + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for k in range(count):
                a0, a1, a2 = left[i, k], left[i + 1, k], left[i + 2, k]
                b0, b1, b2 = right[j, start + k], right[j + 1, start + k], right[j + 2, start + k]
                s00, s01, s02 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2
                s10, s11, s12 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2
                s20, s21, s22 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2
            tile = s00, s01, s02, s10, s11, s12, s20, s21, s22
            for index in range(9):
                sums[i + index // 3, j + index % 3] += tile[index]


@_kernel
def _run_newton(
    samples: Samples,
    weights: np.ndarray,
    start: np.ndarray,
    departure: np.ndarray,
    information: np.ndarray,
    prior: float,
    limit: float,
    tolerance: float,
) -> None:
    """Fill `departure` and `information`. Stop at a step under `tolerance`, or beyond `limit`."""
    size = len(start)
    last_step, slope, terms = np.zeros(size), 0.0, np.arange(size)
    factor, factored = np.empty((size, size)), np.empty(size + 1, np.intp)
    for term in range(len(start)):
        departure[term] = start[term]
    for _ in range(MAX_STEPS):
        score = compute_derivatives(samples, weights, departure, prior, information)
        step, factored[0] = score.copy(), -1
        solve_cholesky(information, terms, factor, factored, step)
        step_size, magnitude = _get_max_magnitude(step), _get_max_magnitude(departure)
        end_slope = 0.0
        for term in range(len(start)):
            end_slope += score[term] * last_step[term]
        # A step that ends on as steep a slope as it began on has overshot: halve it.
        if end_slope < -0.9 * slope and step_size > tolerance:
            slope /= 2
            for term in range(len(start)):
                last_step[term] /= 2
                departure[term] -= last_step[term]
            continue
        slope = 0.0
        for term in range(len(start)):
            last_step[term] = step[term] / max(step_size / 2, 1.0)
            departure[term] += last_step[term]
            slope += score[term] * last_step[term]
        if not step_size > tolerance or min(magnitude, _get_max_magnitude(departure)) >= limit:
            break


@_kernel
def _get_max_magnitude(values: np.ndarray) -> float:
    magnitude = 0.0
    for index in range(len(values)):
        magnitude = max(magnitude, abs(values[index]))
    return magnitude
