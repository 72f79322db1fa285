"""The binomial LASSO along glmnet's grid of penalties, by proximal Newton steps.

Each step is solved exactly on the active terms. Coordinate descent converges slowly: a column
for every class makes the Hessian singular, and a class with no landslide makes it nearly so.

The kernels use loops, since numba takes several times as long to compile array expressions.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from lsmtools.models.cholesky import solve_cholesky
from lsmtools.models.exponential import compute_negative_exp
from lsmtools.models.reducts import find_distinct_rows

# glmnet's defaults: the grid's length, and when the path ends early.
GRID_SIZE, MIN_PATH_LENGTH, MIN_GAIN, MAX_EXPLAINED = 100, 5, 1e-5, 0.999
# A fit ends with a step that moves no coefficient by this much; its error is about a tenth of it.
STEP_TOLERANCE = 1e-4
MAX_STEPS = 200
LOSS_ROUNDING = 1e-14
# Keeps the Hessian invertible. It shortens steps, and does not move the solution.
DAMPING = 1e-10

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class Design(NamedTuple):
    """Terms in two blocks: numbers (the first is all ones), then indicators.

    Rows with equal indicators share a *pattern*, so most work on indicators is not done per row.
    """

    numbers: np.ndarray  # (terms, rows)
    patterns: np.ndarray  # of each row
    starts: np.ndarray  # pattern k is 1 in the terms indicators[starts[k] : starts[k + 1]]
    indicators: np.ndarray
    term_count: int

    def select_rows(self, rows: np.ndarray) -> Design:
        """The design of some of the rows."""
        return self._replace(numbers=self.numbers.take(rows, axis=1), patterns=self.patterns[rows])


def build_design(numbers: np.ndarray, indicators: np.ndarray) -> Design:
    """The design of two (terms, rows) arrays, one of floats and one of booleans."""
    first, patterns = find_distinct_rows(np.packbits(indicators.T, axis=1))
    pattern_indices, terms = np.nonzero(indicators.T[first])
    starts = pattern_indices.searchsorted(np.arange(len(first) + 1))
    # Unsigned indices need no check for a negative value.
    patterns, starts, terms = (
        a.astype(np.uint32) for a in (patterns, starts, len(numbers) + terms)
    )
    return Design(numbers, patterns, starts, terms, len(numbers) + len(indicators))


def fit_lasso_path(
    design: Design, y: np.ndarray, ratio: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The penalties, a row of coefficients for each, and whether every fit converged.

    A term's penalty is scaled by its standard deviation, which is the same as standardising it.
    """
    shares = _compute_term_means(design, design.numbers[0])
    scale = np.sqrt(np.abs(shares * (1 - shares)))
    # The shift makes a constant's exactly 0.
    scale[: len(design.numbers)] = (design.numbers - design.numbers[:, :1]).std(axis=1)
    path = np.zeros((GRID_SIZE, design.term_count))
    share = min(max(y.mean(), 0.5 / len(y)), 1 - 0.5 / len(y))
    path[0, 0] = np.log(share / (1 - share))
    gradient, varies = _compute_term_means(design, share - y), scale > 0
    max_lambda = np.abs(gradient[varies] / scale[varies]).max(initial=0)
    if max_lambda < 1e-12 or y.min() == y.max():
        return np.zeros(1), path[:1], True
    lambdas = max_lambda * ratio ** (np.arange(GRID_SIZE) / (GRID_SIZE - 1))
    length, converged = _fill_path(design, y, scale, np.outer(lambdas, scale), path)
    # Classes with equal counts have equal coefficients. Rounding errors would rank them instead.
    return lambdas[:length], path[:length].round(10), converged


@_kernel
def compute_log_odds(design: Design, coef: np.ndarray, log_odds: np.ndarray) -> None:
    """Fill `log_odds`. Rows that are equal get equal values, to the last bit."""
    numbers, patterns, starts, indicators, _ = design
    pattern_values = np.empty(len(starts) - 1)
    for pattern in range(len(pattern_values)):
        value = coef[0]
        for index in range(np.uint64(starts[pattern]), np.uint64(starts[pattern + 1])):
            value += coef[indicators[index]]
        pattern_values[pattern] = value
    for row in range(len(log_odds)):
        log_odds[row] = pattern_values[patterns[row]]
    for term in range(1, len(numbers)):
        slope = coef[term]
        if slope != 0:
            for row in range(len(log_odds)):
                log_odds[row] += slope * numbers[term, row]


@_kernel
def _sum_by_pattern(design: Design, values: np.ndarray) -> np.ndarray:
    sums, patterns = np.zeros(len(design.starts) - 1), design.patterns
    if len(design.indicators):
        for row in range(len(values)):
            sums[patterns[row]] += values[row]
    return sums


@_kernel
def _compute_term_means(design: Design, values: np.ndarray) -> np.ndarray:
    """The mean over rows of each term times `values`."""
    numbers, _, starts, indicators, term_count = design
    means, sums = np.zeros(term_count), _sum_by_pattern(design, values)
    for term in range(len(numbers)):
        means[term] = _dot(values, numbers[term])
    for pattern in range(len(sums)):
        value = sums[pattern]
        for index in range(np.uint64(starts[pattern]), np.uint64(starts[pattern + 1])):
            means[indicators[index]] += value
    for term in range(term_count):
        means[term] /= len(values)
    return means


@_kernel
def _compute_loss(
    design: Design, y: np.ndarray, coef: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean negative log-likelihood and its gradient. Fills `weights` with p(1 - p)."""
    eta, loss = np.empty(len(y)), 0.0
    compute_log_odds(design, coef, eta)
    for row in range(len(y)):
        weights[row] = compute_negative_exp(abs(eta[row]))
    # One logarithm serves a block of rows: 512 factors between 1 and 2 cannot overflow.
    for start in range(0, len(y), 512):
        product = 1.0
        for row in range(np.uint64(start), np.uint64(min(start + 512, len(y)))):
            product *= 1 + weights[row]
        loss += np.log(product)
    for row in range(len(y)):
        max_probability, is_positive = 1 / (1 + weights[row]), eta[row] > 0
        min_probability = weights[row] * max_probability
        loss += (is_positive - y[row]) * eta[row]
        eta[row] = (max_probability if is_positive else min_probability) - y[row]
        weights[row] = max_probability * min_probability
    return loss / len(y), _compute_term_means(design, eta)


@_kernel
def _compute_hessian(design: Design, weights: np.ndarray, scale: np.ndarray) -> np.ndarray:
    numbers, _, starts, indicators, term_count = design
    hessian, weighted = np.zeros((term_count, term_count)), np.empty(len(weights))
    for term in range(len(numbers)):
        for row in range(len(weights)):
            weighted[row] = weights[row] * numbers[term, row]
        means = _compute_term_means(design, weighted)
        for other in range(term_count):
            hessian[term, other] = means[other]
    sums = _sum_by_pattern(design, weights)
    for pattern in range(len(sums)):
        weight, stop = sums[pattern] / len(weights), np.uint64(starts[pattern + 1])
        for first in range(np.uint64(starts[pattern]), stop):
            for second in range(first, stop):
                hessian[indicators[first], indicators[second]] += weight
    for term in range(term_count):
        for earlier in range(term):
            hessian[term, earlier] = hessian[earlier, term]
        hessian[term, term] += DAMPING * (scale[term] * scale[term] if term else 1.0)
    return hessian


@_kernel
def _minimise_quadratic(
    start: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    penalty: np.ndarray,
    factor: np.ndarray,
    factored: np.ndarray,
) -> np.ndarray:
    """The minimum of the penalised quadratic model, letting terms in and out one at a time."""
    coef, gradient, sign = start.copy(), gradient.copy(), np.empty(len(start))
    terms, step = np.empty(len(start), np.intp), np.empty(len(start))
    for term in range(len(coef)):
        sign[term] = np.sign(coef[term]) if term else 1.0
    for _ in range(10 * len(coef)):
        count = 0
        for term in range(len(coef)):
            if sign[term]:
                terms[count], step[count] = term, -gradient[term] - penalty[term] * sign[term]
                count += 1
        solve_cholesky(hessian, terms[:count], factor, factored, step)
        share, leaving = 1.0, 0
        for i in range(1, count):
            if (coef[terms[i]] + share * step[i]) * sign[terms[i]] < 0:
                share, leaving = -coef[terms[i]] / step[i], terms[i]
        for i in range(count):
            term, move = terms[i], share * step[i]
            coef[term] += move
            for other in range(len(coef)):
                gradient[other] += move * hessian[term, other]
        if leaving:
            coef[leaving] = sign[leaving] = 0
            continue
        # The margin gives a tie, as between the two classes of one factor, to the earlier term.
        violation, entering = 1.0, 0
        for term in range(len(coef)):
            if not sign[term] and abs(gradient[term]) > (violation + 1e-7) * penalty[term] > 0:
                violation, entering = abs(gradient[term]) / penalty[term], term
        if not entering:
            break
        sign[entering] = -np.sign(gradient[entering])
    return coef


@_kernel
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_kernel
def _compute_penalty(penalty: np.ndarray, coef: np.ndarray) -> float:
    total = 0.0
    for term in range(len(coef)):
        total += penalty[term] * abs(coef[term])
    return total


@_kernel
def _extrapolate_path(path: np.ndarray, k: int) -> None:
    """Fill `path[k]` with a first guess, from the three fits before it."""
    for term in range(path.shape[1]):
        guess = last = path[k - 1, term]
        if k >= 3:
            guess = 3 * (last - path[k - 2, term]) + path[k - 3, term]
        path[k, term] = guess if guess * last > 0 or term == 0 else 0.0


@_kernel
def _fill_path(
    design: Design, y: np.ndarray, scale: np.ndarray, penalties: np.ndarray, path: np.ndarray
) -> tuple[int, bool]:
    """Fit each row of `path` after the first. Return how many are used, and if all converged."""
    size, weights = len(scale), np.empty(len(y))
    null_loss = _compute_loss(design, y, path[0], weights)[0]
    hessian = _compute_hessian(design, weights, scale)
    factor, factored = np.empty((size, size)), np.empty(size + 1, np.intp)
    step, factored[0] = np.empty(size), -1
    explained, converged = 0.0, True
    for k in range(1, GRID_SIZE):
        _extrapolate_path(path, k)
        penalty, coef, previous_size = penalties[k], path[k], np.inf
        loss, gradient = _compute_loss(design, y, coef, weights)
        for _ in range(MAX_STEPS):
            start, objective = coef.copy(), loss + _compute_penalty(penalty, coef)
            minimum = _minimise_quadratic(coef, gradient, hessian, penalty, factor, factored)
            step_size = 0.0
            for term in range(size):
                step[term], coef[term] = minimum[term] - start[term], minimum[term]
                step_size = max(step_size, abs(step[term]))
            loss += _dot(gradient, step)
            decrease = objective - loss - _compute_penalty(penalty, coef)
            if step_size < STEP_TOLERANCE or decrease < 1e-14:
                break
            share = 1.0
            for _ in range(40):
                loss, gradient = _compute_loss(design, y, coef, weights)
                if loss + _compute_penalty(penalty, coef) <= objective + LOSS_ROUNDING:
                    break
                share /= 2
                for term in range(size):
                    coef[term] = start[term] + share * step[term]
            # Reuse the Hessian for as long as the steps shrink quickly.
            if share < 1 or step_size > min(0.1 * previous_size, 0.01):
                hessian, factored[0] = _compute_hessian(design, weights, scale), -1
            previous_size = step_size
        else:
            converged = False
        gain, explained = 1 - loss / null_loss - explained, 1 - loss / null_loss
        if k + 1 >= MIN_PATH_LENGTH and (gain < MIN_GAIN or explained > MAX_EXPLAINED):
            break
    return k + 1, converged
