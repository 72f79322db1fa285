"""Random fields on a grid. Sizes are in cells, and memory is a few float32 copies of the grid."""

import zlib

import numpy as np
from numba import njit
from scipy import sparse


def make_rng(seed: int, *purpose: str) -> np.random.Generator:
    """An independent generator per purpose, so that a change to a recipe has only local effects."""
    return np.random.default_rng([seed, *(zlib.crc32(word.encode()) for word in purpose)])


def standardise_values(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Values with mean 0 and standard deviation 1, NaN aside, and the original deviation."""
    is_finite = np.isfinite(values)
    centred = values.astype(np.float32) - np.float32(values.mean(where=is_finite, dtype=float))
    sd = float(np.sqrt(np.square(centred).mean(where=is_finite, dtype=float))) or 1.0
    centred /= sd
    return centred, sd


def make_smooth_field(
    shape: tuple[int, ...], size: float, rng: np.random.Generator, octaves: int = 1
) -> np.ndarray:
    """Standardised noise of wavelength about `size`; each further octave is half as large."""
    field = np.zeros(shape, np.float32)
    for octave in range(octaves):
        spacing = max(size / 2 ** (octave + 1), 1)
        row_basis, col_basis = (_build_spline_basis(n, spacing, rng) for n in shape)
        knot_shape = col_basis.shape[1], row_basis.shape[1]
        knots = rng.standard_normal(knot_shape, np.float32) / 2**octave
        field += row_basis @ (col_basis @ knots).T
    return standardise_values(field)[0]


def make_patch_field(shape: tuple[int, ...], size: float, rng: np.random.Generator) -> np.ndarray:
    """Standardised noise that is nearly constant within irregular patches about `size` wide."""
    size = max(size, 3)
    lattice = (int(shape[0] / size) + 5, int(shape[1] / size) + 5)
    row_warp, col_warp = (make_smooth_field(shape, size, rng, octaves=4) for _ in range(2))
    centres, levels = rng.random((*lattice, 2)), rng.standard_normal(lattice)
    return standardise_values(_assign_nearest_level(row_warp, col_warp, size, centres, levels))[0]


def _build_spline_basis(cells: int, spacing: float, rng: np.random.Generator) -> sparse.csr_array:
    """The weights that a cubic B-spline gives its knots at each cell."""
    knot, t = np.divmod(np.arange(cells) / spacing + rng.random(), 1)
    u = 1 - t
    weights = np.column_stack([u**3, 4 - 3 * t**2 * (1 + u), 4 - 3 * u**2 * (1 + t), t**3]) / 6
    knots = knot.astype(int)[:, None] + np.arange(4)
    starts = np.arange(cells + 1) * 4
    return sparse.csr_array((weights.ravel().astype(np.float32), knots.ravel(), starts))


@njit(cache=True, nogil=True)
def _assign_nearest_level(
    row_warp: np.ndarray, col_warp: np.ndarray, size: float, centres: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """The level of the nearest centre, of which each square of a lattice has one."""
    field = np.empty_like(row_warp)
    for row in range(field.shape[0]):
        for col in range(field.shape[1]):
            y = row / size + 2 + min(max(0.15 * row_warp[row, col], -1), 1)
            x = col / size + 2 + min(max(0.15 * col_warp[row, col], -1), 1)
            nearest, level = np.inf, 0.0
            for i in range(int(y) - 1, int(y) + 2):
                for j in range(int(x) - 1, int(x) + 2):
                    distance = (i + centres[i, j, 0] - y) ** 2 + (j + centres[i, j, 1] - x) ** 2
                    if distance < nearest:
                        nearest, level = distance, levels[i, j]
            # The slight tilt breaks ties, so that a patch can be cut to give a class its share.
            field[row, col] = level + 0.02 * row_warp[row, col]
    return field
