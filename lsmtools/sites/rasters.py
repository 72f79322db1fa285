"""Rasters in any CRS and cell size, whole or in tiles, read chunk by chunk onto a site's grid."""

import math
from collections.abc import Iterable
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling
from rasterio.features import shapes
from rasterio.windows import Window

from lsmtools.errors import InputError
from lsmtools.sites.bands import Band
from lsmtools.sites.source import Source
from lsmtools.sites.spec import Dem
from lsmtools.sites.warping import compute_cell_ratio, transform_lattice, warp_array

if TYPE_CHECKING:
    import dask.array as da

_MAX_MARKS = 65_000
_CELLS_PER_READ = 16_000_000
_OVERVIEW_CELLS = 2_000_000
_MAX_MASK_CELLS = 500_000_000


class Raster:
    """The band that an entry selects, in one file or in the tiles of a mosaic.

    A mosaic lies on the lattice of its finest tile. Its gaps are nodata, and where tiles overlap
    the first that has a value is used.
    """

    def __init__(self, path: Path, source: Source) -> None:
        self.path, self.source = path, source
        self.bands = [Band(file, source) for file in source.resolved_paths or [path]]
        self.dtype = np.result_type(*(band.dtype for band in self.bands))
        self.grid = self.bands[0].grid if len(self.bands) == 1 else self._build_mosaic_grid()

    def read(self, grid: GeoBox, nearest: bool = False) -> da.Array:
        """The band on `grid`, with NaN for nodata: interpolated, or averaged if much finer.

        With `nearest`, each cell takes the value at its centre, as class codes must.
        """
        from lsmtools.sites.grid import map_tiles  # `lsm init` needs no dask or xarray

        method = Resampling.average if self.compute_cell_ratio(grid) >= 2 else Resampling.bilinear
        read_chunk = partial(self._resample, None, Resampling.nearest if nearest else method)
        return map_tiles(grid, read_chunk, self.dtype if nearest else np.float32)

    def read_nearest(self, grid: GeoBox) -> np.ndarray:
        """`read(grid, nearest=True)` at once, for a grid of about one chunk."""
        return self._resample(None, Resampling.nearest, grid).astype(self.dtype, copy=False)

    @lru_cache(maxsize=1)  # noqa: B019  (the fill check and then the reader ask for the same one)
    def read_overview(self, grid: GeoBox) -> tuple[np.ndarray, GeoBox]:
        """The stored values that overlap `grid`, decimated to `_OVERVIEW_CELLS`, and their grid."""
        extent = self.crop_grid(grid)
        step = math.ceil(math.sqrt(math.prod(extent.shape) / _OVERVIEW_CELLS))
        overview = extent.zoom_to([max(side // step, 1) for side in extent.shape])
        parts = []
        for band in self.bands:
            if window := _find_window(band.grid, grid):
                shape = max(window.height // step, 1), max(window.width // step, 1)
                part = band.read_stored(window, shape), band.grid[window.toslices()].zoom_to(shape)
                if len(self.bands) == 1:
                    return part
                parts.append(warp_array(*part, overview, Resampling.nearest))
        return _merge_arrays(parts, overview), overview

    def crop_grid(self, grid: GeoBox) -> GeoBox:
        """The raster's own cells that overlap `grid`."""
        self.compute_cell_ratio(grid)
        if not (window := _find_window(self.grid, grid)):
            raise InputError(f"{self.path} has no data on the grid. Check its `crs:`.")
        return self.grid[window.toslices()]

    def compute_cell_ratio(self, grid: GeoBox) -> float:
        """How many of the raster's cells lie along one side of a cell of `grid`."""
        try:
            return compute_cell_ratio(grid, self.grid)
        except pyproj.exceptions.ProjError as error:
            cause = "its CRS does not fit the grid's"
            raise InputError(f"{self.path}: {cause}. State `crs:`.") from error

    def trace_patches(self) -> gpd.GeoDataFrame:
        """Each connected patch of one `value`, other than 0 or nodata, as a polygon."""
        import dask

        from lsmtools.sites.grid import check_cell_count, persist_if_small

        work = f"tracing the patches of {self.path.name}"
        check_cell_count(math.prod(self.grid.shape), _MAX_MASK_CELLS, work)
        cells = persist_if_small(self.read(self.grid, nearest=True))  # it is read twice
        list_marks = dask.delayed(lambda chunk: np.unique(chunk[abs(chunk) > 0]))
        marks = np.unique(np.hstack(dask.compute(*map(list_marks, cells.to_delayed().ravel()))))
        if len(marks) > _MAX_MARKS or (len(marks) > 1 and (marks != marks.round()).any()):
            raise InputError(f"{self.path} holds measurements, and a raster of 0 and 1 is needed.")
        dtype = np.min_scalar_type(len(marks))

        def number_marks(chunk: np.ndarray) -> np.ndarray:
            numbers, is_marked = np.zeros(chunk.shape, dtype), abs(chunk) > 0
            numbers[is_marked] = np.searchsorted(marks, chunk[is_marked]) + 1
            return numbers

        marked = cells.map_blocks(number_marks, meta=np.empty((0, 0), dtype)).compute()
        patches = list(shapes(marked, marked > 0, connectivity=8, transform=self.grid.affine))
        outlines = [shapely.geometry.shape(outline) for outline, _ in patches]
        values = marks[[int(number) - 1 for _, number in patches]]
        return gpd.GeoDataFrame({"value": values}, geometry=outlines, crs=self.grid.crs.proj)

    def _build_mosaic_grid(self) -> GeoBox:
        first = self.bands[0].grid
        try:
            finest = max(self.bands, key=lambda b: round(compute_cell_ratio(first, b.grid), 3)).grid
            indices = np.hstack([transform_lattice(band.grid, finest)[1] for band in self.bands])
        except pyproj.exceptions.ProjError:
            indices = np.array(np.nan)
        if not np.isfinite(indices).all():
            raise InputError(f"{self.path}: the CRSs of its tiles do not match. State `crs:`.")
        start, end = np.floor(indices.min(axis=1) + 1e-3), np.ceil(indices.max(axis=1) - 1e-3)
        shape = (end - start).astype(int).tolist()[::-1]
        return GeoBox(shape, finest.affine * Affine.translation(*start), finest.crs)

    def _resample(self, band: Band | None, method: Resampling, target: GeoBox) -> np.ndarray:
        """One tile, or for None the whole raster, on `target`."""
        native = self.grid if band is None else band.grid
        target_indices, indices = transform_lattice(target, native)
        if not np.isfinite(indices).all():
            return np.full(target.shape, np.nan)
        shift = np.round(indices[:, :1])
        if np.abs(indices - shift - target_indices).max() < 1e-3:
            window = Window(*shift[:, 0].astype(int), *target.shape[::-1])
            return self._read_window(band, method, window)[0]

        limit = np.array([native.width, native.height])
        start = np.clip(np.floor(indices.min(axis=1)) - 2, -2, limit).astype(int)
        size = np.clip(np.ceil(indices.max(axis=1)) + 2, 0, limit + 2).astype(int) - start
        if size.prod() > _CELLS_PER_READ and target.height > 1:
            halves = target[: target.height // 2, :], target[target.height // 2 :, :]
            return np.vstack([self._resample(band, method, half) for half in halves])
        values, grid = self._read_window(band, method, Window(*start, *size))
        warped = warp_array(values, grid, target, method)
        if isinstance(self.source, Dem) and band is None:
            # A height interpolated from one side only would make a terrace along the edge.
            support = warp_array(np.isfinite(values).astype(np.float32), grid, target, method)
            warped[~(support > 0.999)] = np.nan
        return warped

    def _read_window(
        self, band: Band | None, method: Resampling, window: Window
    ) -> tuple[np.ndarray, GeoBox]:
        """The cells in a window of one tile or of the whole raster, and their grid."""
        band = self.bands[0] if len(self.bands) == 1 else band
        native = self.grid if band is None else band.grid
        affine = native.affine * Affine.translation(window.col_off, window.row_off)
        grid = GeoBox((int(window.height), int(window.width)), affine, native.crs)
        if band is not None:
            return band.read(window), grid
        # Tiles are joined before they are warped, so that interpolation crosses their seams.
        tiles = (tile for tile in self.bands if _find_window(tile.grid, grid))
        return _merge_arrays((self._resample(tile, method, grid) for tile in tiles), grid), grid


def _find_window(native: GeoBox, grid: GeoBox) -> Window | None:
    """The cells of `native` that overlap `grid`, if any."""
    indices, limit = transform_lattice(grid, native)[1], [native.width, native.height]
    if not (indices := indices[:, np.isfinite(indices).all(axis=0)]).size:
        return None
    start = np.clip(np.floor(indices.min(axis=1) + 1e-3), 0, limit).astype(int)
    size = np.clip(np.ceil(indices.max(axis=1) - 1e-3), 0, limit).astype(int) - start
    return Window(*start.tolist(), *size.tolist()) if size.min() > 0 else None


def _merge_arrays(arrays: Iterable[np.ndarray], grid: GeoBox) -> np.ndarray:
    """The first value that is not NaN in each cell."""
    empty = np.full(grid.shape, np.nan, np.float32)
    return reduce(lambda merged, array: np.where(np.isnan(merged), array, merged), arrays, empty)
