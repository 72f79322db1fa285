"""Distances in metres from every cell's centre."""

from functools import partial
from typing import Any

import numpy as np
import shapely
import xarray as xr
from numba import njit
from odc.geo.geobox import GeoBox

from lsmtools.errors import InputError
from lsmtools.sites.grid import (
    as_layer,
    cell_size,
    fits_in_memory,
    get_geobox,
    map_tiles,
    persist_layer,
    spill_layer,
)
from lsmtools.sites.scratch import ScratchArray, map_with_dask
from lsmtools.sites.vectors import rasterize_shapes

_NO_ROW = 2**30  # further off than any row of a grid


def compute_distance(marked: xr.DataArray, name: str, title: str) -> xr.DataArray:
    """The distance in metres from each cell to the nearest marked cell, centre to centre.

    A grid of over 40 million cells is computed by bands of rows, and its result is kept on disk.

    Parameters
    ----------
    marked : xarray.DataArray of bool
        Such as a result of `channels`.
    name, title : str
        The factor's column name, and its label in tables and figures.

    Examples
    --------
    >>> from odc.geo.geobox import GeoBox
    >>> grid = GeoBox.from_bbox((0, 0, 30, 20), "EPSG:32652", resolution=10)
    >>> marked = as_layer(np.array([[True, False, False]] * 2), grid)
    >>> compute_distance(marked, "river", "Distance to rivers").values[0].tolist()
    [0.0, 10.0, 20.0]
    """
    marked = marked.astype(bool, copy=False)
    marked = marked.compute() if fits_in_memory(marked) else persist_layer(marked)
    if not marked.any():
        raise InputError(f"{title} cannot be measured: no cell is marked. Lower its threshold.")
    dx, dy = cell_size(marked)
    if fits_in_memory(marked):
        no_rows = np.full(marked.shape[1], _NO_ROW)
        metres = _transform_band(np.ascontiguousarray(marked.data), -no_rows, no_rows, dx, dy)
    else:
        metres = _transform_bands(spill_layer(marked), dx, dy).to_dask()
    return as_layer(metres, get_geobox(marked), name, long_name=title, units="m")


def _transform_bands(marked: ScratchArray, dx: float, dy: float) -> ScratchArray:
    """Of the other bands, a band of tiles needs only each column's nearest mark on each side."""
    bands, result = range(marked.tiles[-1][0] + 1), marked.make_similar(np.float32)
    firsts, lasts = zip(*map_with_dask(partial(_find_marked_rows, marked), bands), strict=True)
    no_rows = np.full(marked.shape[1], _NO_ROW)
    above = np.maximum.accumulate([-no_rows, *lasts[:-1]])
    below = np.minimum.accumulate([no_rows, *firsts[:0:-1]])[::-1]
    map_with_dask(partial(_write_band, marked, result, dx, dy), bands, above, below)
    return result


def _read_band(marked: ScratchArray, band: int) -> tuple[np.ndarray, int]:
    rows = marked.get_window((band, 0))[0]
    return marked.read_window((rows, slice(0, marked.shape[1])), False), rows.start


def _find_marked_rows(marked: ScratchArray, band: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last marked row in each column of a band."""
    cells, top = _read_band(marked, band)
    first, last = np.full(cells.shape[1], _NO_ROW), np.full(cells.shape[1], -_NO_ROW)
    for row, is_marked in enumerate(cells, top):
        last[is_marked] = row
        np.minimum(first, row, out=first, where=is_marked)
    return first, last


def _write_band(
    marked: ScratchArray,
    result: ScratchArray,
    dx: float,
    dy: float,
    band: int,
    above: np.ndarray,
    below: np.ndarray,
) -> None:
    cells, top = _read_band(marked, band)
    metres = _transform_band(cells, above - top, below - top, dx, dy)
    for tile in result.tiles:
        if tile[0] == band:
            result.write_tile(tile, metres[:, result.get_window(tile)[1]])


@njit(cache=True, nogil=True)
def _transform_band(
    marked: np.ndarray, above: np.ndarray, below: np.ndarray, dx: float, dy: float
) -> np.ndarray:
    """Exact distances: within each column, and then the lower envelope of a row's parabolas."""
    height, width = marked.shape
    metres = np.empty(marked.shape, np.float32)
    gaps = metres.view(np.int32)  # rows to the nearest mark below, until the row is finished
    for row in range(height - 1, -1, -1):
        for col in range(width):
            below[col] = row if marked[row, col] else below[col]
            gaps[row, col] = below[col] - row
    # The envelope's parabolas: the column, its squared distance, and where it starts to be lowest.
    columns, squares, starts = np.empty(width), np.empty(width), np.empty(width)
    for row in range(height):
        count = 0
        for col in range(width):
            above[col] = row if marked[row, col] else above[col]
            gap = min(gaps[row, col], row - above[col])
            if gap > _NO_ROW // 2:
                continue
            square, start = (gap * dy / dx) ** 2, -np.inf
            while count:
                other = columns[count - 1]
                start = ((square - squares[count - 1]) / (col - other) + col + other) / 2
                if start > starts[count - 1]:
                    break
                count -= 1
            columns[count], squares[count], starts[count] = col, square, start
            count += 1
        index = 0
        for col in range(width):
            while index + 1 < count and starts[index + 1] < col:
                index += 1
            metres[row, col] = dx * np.sqrt((col - columns[index]) ** 2 + squares[index])
    return metres


def compute_line_distance(lines: Any, grid: GeoBox, name: str, title: str) -> xr.DataArray:
    """The exact distance to the nearest line, point or polygon, chunk by chunk: 0 in a polygon.

    Burning the lines into the grid first would lose those that run just outside it.
    """
    segments, shapes = extract_segments(lines), np.asarray(lines)

    def compute_tile(tile: GeoBox) -> np.ndarray:
        x = tile.affine.c + tile.affine.a * (np.arange(tile.width) + 0.5)
        y = tile.affine.f + tile.affine.e * (np.arange(tile.height) + 0.5)
        return _compute_nearest_distances(x, y, segments)

    distances = map_tiles(grid, compute_tile, np.float32)
    if len(polygons := shapes[shapely.area(shapes) > 0]):
        distances = distances * ~rasterize_shapes(polygons, 1, grid, False)
    return as_layer(distances, grid, name, long_name=title, units="m")


def extract_segments(lines: Any) -> np.ndarray:
    """Rows of x0, y0, x1, y1. A point is a segment of no length."""
    parts = shapely.get_parts(shapely.get_parts(np.asarray(lines)))
    dimensions = shapely.get_dimensions(parts)
    paths = np.concatenate([parts[dimensions == 1], shapely.get_rings(parts[dimensions == 2])])
    xy, path = shapely.get_coordinates(paths, return_index=True)
    points = shapely.get_coordinates(parts[dimensions == 0])
    joined = np.hstack([xy[:-1], xy[1:]])[path[:-1] == path[1:]]
    segments = np.vstack([joined, np.hstack([points, points])])
    return segments[np.isfinite(segments).all(axis=1)]


@njit(cache=True, nogil=True)
def _measure_segment_distance(x: float, y: float, segments: np.ndarray, index: int) -> float:
    east, north = x - segments[index, 0], y - segments[index, 1]
    dx, dy = segments[index, 2] - segments[index, 0], segments[index, 3] - segments[index, 1]
    along = min(max((east * dx + north * dy) / max(dx * dx + dy * dy, 1e-12), 0.0), 1.0)
    return np.sqrt((east - along * dx) ** 2 + (north - along * dy) ** 2)


@njit(cache=True, nogil=True)
def _compute_nearest_distances(x: np.ndarray, y: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Halve the block again and again, keeping the segments that could be nearest within it."""
    distances = np.empty((len(y), len(x)), np.float32)
    blocks = [(0, len(y), 0, len(x), np.arange(len(segments)))]
    while blocks:
        top, bottom, left, right, near = blocks.pop()
        if (bottom - top) * (right - left) <= 16:
            for row in range(top, bottom):
                for col in range(left, right):
                    minimum = np.inf
                    for index in near:
                        distance = _measure_segment_distance(x[col], y[row], segments, index)
                        minimum = min(minimum, distance)
                    distances[row, col] = minimum
            continue
        x0, x1, y0, y1 = x[left], x[right - 1], y[top], y[bottom - 1]
        away = np.empty(len(near))
        for order, index in enumerate(near):
            away[order] = _measure_segment_distance((x0 + x1) / 2, (y0 + y1) / 2, segments, index)
        near = near[away <= away.min() + np.hypot(x1 - x0, y1 - y0)]
        if bottom - top > right - left:
            blocks.append((top, (top + bottom) // 2, left, right, near))
            blocks.append(((top + bottom) // 2, bottom, left, right, near))
        else:
            blocks.append((top, bottom, left, (left + right) // 2, near))
            blocks.append((top, bottom, (left + right) // 2, right, near))
    return distances
