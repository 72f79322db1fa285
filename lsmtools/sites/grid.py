"""The one metric grid of a site, and how a layer on it is held.

A layer is a `DataArray` with dimensions `(y, x)`, north row first, in metres. Values are float32
with NaN for nodata. Classes are int16 positions in `attrs["classes"]`, with -1 for nodata.
"""

import math
import operator
import os
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import pyproj
import rioxarray  # noqa: F401  (registers .rio)
import xarray as xr
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox, GeoboxTiles
from odc.geo.xr import xr_coords

from lsmtools.cluster import get_client
from lsmtools.errors import InputError
from lsmtools.sites.scratch import ScratchArray, find_scratch_array, read_valid_mask, spill_arrays

CHUNK = 1024
MAX_CELLS = 1_000_000_000
# Larger grids are routed by tiles, and their layers are kept on disk.
HELD_CELLS = int(os.environ.get("LSM_MEMORY_CELLS") or 40_000_000)
NO_CLASS = -1
# A projection whose metres are off by more than this would bias slopes and areas.
SCALE_TOLERANCE = 0.005
AZIMUTH_TOLERANCE = 15  # degrees between the grid's north and true north, which aspect ignores


def as_layer(values: Any, grid: GeoBox, name: str | None = None, **attrs: Any) -> xr.DataArray:
    """Place an array on a grid, so that it can be stacked, sampled and mapped as a factor.

    Parameters
    ----------
    values : numpy.ndarray or dask.array.Array
        North row first. Floats with NaN for nodata, or int16 indices of `classes` with -1.
    grid : odc.geo.geobox.GeoBox
        Usually `site.grid`.
    name : str, optional
        The factor's column name.
    **attrs
        `long_name` for legends, and either `units` or `classes`, a list of labels.

    Examples
    --------
    >>> from odc.geo.geobox import GeoBox
    >>> grid = GeoBox.from_bbox((0, 0, 30, 20), "EPSG:32652", resolution=10)
    >>> as_layer(np.zeros((2, 3)), grid, "rain", units="mm")["x"].values.tolist()
    [5.0, 15.0, 25.0]
    """
    coords = build_coordinates(grid)
    layer = xr.DataArray(values, coords=coords, dims=("y", "x"), name=name, attrs=attrs)
    layer.encoding["grid_mapping"] = "spatial_ref"
    return layer


def build_coordinates(grid: GeoBox) -> dict[Any, xr.DataArray]:
    """The `y` and `x` of the cells' centres, and the CRS as `spatial_ref`."""
    if grid.crs is None or not grid.crs.proj.is_engineering:
        crs = grid.crs and _parse_crs(str(grid.crs))
        return xr_coords(GeoBox(grid.shape, grid.affine, crs), dims=("y", "x"))
    # odc-geo names the axes of geographic and projected systems only.
    coords = xr_coords(GeoBox(grid.shape, grid.affine, None), dims=("y", "x"))
    attrs = {"spatial_ref": grid.crs.wkt, "crs_wkt": grid.crs.wkt}
    return coords | {"spatial_ref": xr.DataArray(0, attrs=attrs)}


@cache
def _parse_crs(text: str) -> CRS:
    """One object for each CRS: each searches for its EPSG code once, which can take 0.15 s."""
    return CRS(text)


def get_geobox(layer: xr.DataArray | xr.Dataset) -> GeoBox:
    """The grid that a layer lies on: its shape, affine transform and CRS.

    Parameters
    ----------
    layer : xarray.DataArray or xarray.Dataset
        A layer, or a result of `stack`.

    Examples
    --------
    >>> from odc.geo.geobox import GeoBox
    >>> grid = GeoBox.from_bbox((0, 0, 30, 20), "EPSG:32652", resolution=10)
    >>> get_geobox(as_layer(np.zeros((2, 3)), grid)) == grid
    True
    """
    return layer.odc.geobox


def cell_size(layer: xr.DataArray | xr.Dataset) -> tuple[float, float]:
    """A cell's width and height in metres, both positive.

    Parameters
    ----------
    layer : xarray.DataArray or xarray.Dataset
        A layer, or a result of `stack`.

    Examples
    --------
    >>> from odc.geo.geobox import GeoBox
    >>> grid = GeoBox.from_bbox((0, 0, 30, 20), "EPSG:32652", resolution=10)
    >>> cell_size(as_layer(np.zeros((2, 3)), grid))
    (10.0, 10.0)
    """
    resolution = get_geobox(layer).resolution
    return abs(resolution.x), abs(resolution.y)


def get_dask_array(layer: xr.DataArray) -> da.Array:
    """A layer's values as a dask array, in its own chunks if it has any."""
    return layer.data if layer.chunks else da.from_array(layer.data, chunks=CHUNK, name=False)


def get_valid_mask(layer: xr.DataArray | xr.Dataset) -> xr.DataArray:
    """True where a layer, or every layer of a dataset, has a value.

    `notnull` alone would miss the nodata of a class layer, which is -1.

    Parameters
    ----------
    layer : xarray.DataArray or xarray.Dataset
        A layer, or a result of `stack`.

    Examples
    --------
    >>> rock = xr.DataArray([0, -1], attrs={"classes": ["Shale"]})
    >>> get_valid_mask(rock).values.tolist()
    [True, False]
    """
    layers = list(layer.data_vars.values()) if isinstance(layer, xr.Dataset) else [layer]
    masks, spilled = [], []
    for factor in layers:
        array, has_classes = find_scratch_array(factor.data), "classes" in factor.attrs
        if array and not array.halo and array.dtype.kind == ("i" if has_classes else "f"):
            spilled.append((factor, array))
        else:
            masks.append(factor != NO_CLASS if has_classes else factor.notnull())
    if spilled:
        values = read_valid_mask([array for _, array in spilled])
        masks.append(spilled[0][0].copy(data=values).drop_attrs(deep=False))
    return reduce(operator.and_, masks)


def map_tiles(grid: GeoBox, make: Callable[[GeoBox], np.ndarray], dtype: Any) -> da.Array:
    """A lazy array whose every chunk is `make(the chunk's own grid)`."""
    tiles = GeoboxTiles(grid, (CHUNK, CHUNK))

    def compute_tile(block_id: Sequence[int]) -> np.ndarray:
        return make(tiles[int(block_id[0]), int(block_id[1])]).astype(dtype, copy=False)

    name = f"tile-{uuid4().hex}"  # for a name of its own, dask would pickle `make` and its data
    return da.map_blocks(compute_tile, chunks=tiles.chunks, meta=np.empty((0, 0), dtype), name=name)


def mark_cells(chunks: Any, cells: Any) -> da.Array:
    """A lazy mask that is True in `cells`, which are pairs of a row and a column."""
    cells = np.asarray(cells)

    def mark_chunk(block_info: Any) -> np.ndarray:
        start, stop = np.transpose(block_info[None]["array-location"])
        mask = np.zeros(stop - start, bool)
        mask[*(cells[((cells >= start) & (cells < stop)).all(axis=1)] - start).T] = True
        return mask

    options: dict[str, Any] = {"meta": np.empty((0, 0), bool), "name": f"marks-{uuid4().hex}"}
    return da.map_blocks(mark_chunk, chunks=chunks, **options)


def persist_and_wait[Data: (xr.DataArray, xr.Dataset, da.Array)](data: Data) -> Data:
    """`data.persist()`, which on a cluster would return before its scratch files were read."""
    persisted = data.persist()
    if get_client():
        from distributed import wait

        wait(persisted)  # until then, `data` keeps those files from being deleted
    return persisted


def persist_if_small[Data: (xr.DataArray, da.Array)](layer: Data) -> Data:
    """The layer computed and kept in its chunks, unless the grid is too large for that."""
    return persist_and_wait(layer) if fits_in_memory(layer) else layer


def fits_in_memory(layer: xr.DataArray | da.Array) -> bool:
    """Whether a layer's grid is small enough to be held whole."""
    return layer.size <= HELD_CELLS


def persist_layer(layer: xr.DataArray) -> xr.DataArray:
    """Compute a lazy layer once, and keep it: in memory, or on disk if it is large.

    A layer of over 40 million cells goes to the directory `LSM_SCRATCH`, by default in the cache.
    Its files are deleted when nothing refers to it any more.

    Parameters
    ----------
    layer : xarray.DataArray
        A layer that is costly to compute and will be read more than once.

    Examples
    --------
    >>> persist_layer(xr.DataArray([[1, 2]]).chunk() * 2).values.tolist()
    [[2, 4]]
    """
    return persist_and_wait(layer) if fits_in_memory(layer) else spill_layers([layer])[0]


def spill_layers(layers: Sequence[xr.DataArray]) -> list[xr.DataArray]:
    """Layers of one grid, computed in one pass and kept in the scratch directory."""
    arrays = spill_arrays([get_dask_array(layer) for layer in layers], CHUNK)
    return [layer.copy(data=array) for layer, array in zip(layers, arrays, strict=True)]


def spill_layer(layer: xr.DataArray) -> ScratchArray:
    """A layer's values in the scratch directory, for tasks that read windows of them."""
    array = find_scratch_array(spilled := spill_layers([layer])[0].data)
    assert array, spilled.name
    return array


def read_cell_values(layers: Sequence[xr.DataArray], rows: Any, cols: Any) -> list[np.ndarray]:
    """Each layer's values in the given cells, reading only the chunks that hold one.

    Parameters
    ----------
    layers : list of xarray.DataArray
        Layers of one grid.
    rows, cols : array-like of int
        The indices of the cells.

    Examples
    --------
    >>> read_cell_values([xr.DataArray([[1, 2], [3, 4]])], rows=[1, 0], cols=[0, 1])
    [array([3, 2])]
    """
    rows, cols = np.asarray(rows, np.intp), np.asarray(cols, np.intp)
    if not len(rows):
        return [np.empty(0, layer.dtype) for layer in layers]
    return list(dask.compute(*(_select_cells(layer, rows, cols) for layer in layers)))


def _select_cells(layer: xr.DataArray, rows: np.ndarray, cols: np.ndarray) -> Any:
    if scratch_array := find_scratch_array(layer.data):
        return dask.delayed(scratch_array.read_cells, traverse=False)(rows, cols)
    array = get_dask_array(layer)
    # `vindex` sorts the cells by chunk, which takes 20 times as long as reading them.
    is_one_chunk = array.npartitions == 1
    return array.to_delayed()[0, 0][rows, cols] if is_one_chunk else array.vindex[rows, cols]


def slice_layer(layer: xr.DataArray, rows: slice, cols: slice) -> xr.DataArray:
    """Part of a layer. Of one on disk, a small part is read at once, without the other cells."""
    part = layer.isel(y=rows, x=cols)
    if not find_scratch_array(layer.data) or part.size > layer.size / 64:
        return part
    row_grid, col_grid = np.meshgrid(
        np.arange(layer.shape[0])[rows], np.arange(layer.shape[1])[cols], indexing="ij"
    )
    (values,) = read_cell_values([layer], row_grid.ravel(), col_grid.ravel())
    return part.copy(data=da.from_array(values.reshape(part.shape), CHUNK, name=False))


def find_cells(grid: GeoBox, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each point; -1 off the grid."""
    cols, rows = np.floor(~grid.affine * (np.asarray(x), np.asarray(y)))
    is_inside = (rows >= 0) & (rows < grid.height) & (cols >= 0) & (cols < grid.width)
    return np.where(is_inside, rows, -1).astype(int), np.where(is_inside, cols, -1).astype(int)


def check_cell_count(cells: int, limit: int, work: str) -> None:
    """Stop before allocating for a grid that is too large."""
    if cells > limit:
        raise InputError(
            f"The grid has {cells:,} cells, and the limit for {work} is {limit:,}. "
            "Set a larger `cell_size:` or a smaller `clip:` in site.yml."
        )


def build_metric_grid(native: GeoBox, size: float | None = None) -> GeoBox:
    """A north-up grid in true metres over a raster: its own if that will do, else one in UTM."""
    crs = pyproj.CRS(native.crs.to_wkt()).to_2d()
    native = GeoBox(native.shape, native.affine, crs)
    if _is_true_to_ground(native, crs):
        a, b, _, d, e, _ = native.affine[:6]
        if size is None and a > 0 > e and b == d == 0:
            return native
        footprint = native.extent
    else:
        centre = native.extent.centroid.to_crs(4326)
        lon, lat = centre.coords[0]
        zone = (32600 if lat >= 0 else 32700) + int((lon + 180) % 360 // 6) + 1
        footprint = native.extent.to_crs(zone, resolution="auto")
    size = size or float(f"{math.sqrt(footprint.area / math.prod(native.shape)):.3g}")
    return GeoBox.from_bbox(footprint.boundingbox, resolution=size, tight=True)


def _is_true_to_ground(grid: GeoBox, crs: pyproj.CRS) -> bool:
    """Whether x runs east and y north, in metres."""
    if crs.is_geographic or crs.axis_info[0].unit_conversion_factor != 1:
        return False
    if crs.is_engineering:
        return True
    # Measured on the ellipsoid, since Web Mercator's own formulas assume a sphere.
    x, y = grid.extent.centroid.coords[0]
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    lon, lat = np.array(to_degrees.transform([x, x, x + 100, x], [y, y, y, y + 100]))
    azimuths, _, lengths = pyproj.Geod(ellps="WGS84").inv(lon[:2], lat[:2], lon[2:], lat[2:])
    is_aligned = np.abs(azimuths - [90, 0]) < AZIMUTH_TOLERANCE
    return bool(np.all(is_aligned & (np.abs(lengths / 100 - 1) < SCALE_TOLERANCE)))
