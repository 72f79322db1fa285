"""A site file's layer, from a raster or from polygons, on the site's grid."""

import math
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from odc.geo.geobox import GeoBox

from lsmtools.errors import InputError, format_choices
from lsmtools.sites.class_codes import MAX_CLASSES, encode_classes
from lsmtools.sites.conditions import select_records
from lsmtools.sites.fill_values import mask_fill_values
from lsmtools.sites.formats import is_raster
from lsmtools.sites.grid import NO_CLASS, as_layer, persist_if_small
from lsmtools.sites.notes import record_note
from lsmtools.sites.rasters import Raster
from lsmtools.sites.spec import Area, Layer
from lsmtools.sites.tables import find_column, read_numbers
from lsmtools.sites.vectors import fill_closed_lines, project_records, rasterize_shapes, read_vector

_BYTE_COUNT = 256


def read_layer(
    path: Path, layer: Layer, grid: GeoBox, name: str, title: str, raster: Raster | None
) -> xr.DataArray:
    """A layer of values or of classes, from `raster` or else from the polygons at `path`.

    An angle has its `period` among the attributes.
    """
    if layer.kind == "classes":
        indices, classes = (
            _read_raster_classes(raster, layer, grid)
            if raster
            else _read_polygon_classes(path, layer, grid)
        )
        return as_layer(indices, grid, name, long_name=title, classes=classes)
    if raster:
        sample = raster.bands[0].scale_values(raster.read_overview(grid)[0])
        period, units = infer_period(sample, layer, name), layer.units or raster.bands[0].unit
        # Halfway from 350 to 10 degrees is not 180.
        values = raster.read(grid, nearest=bool(period)).astype(np.float32)
    else:
        polygons, column = _read_polygon_column(path, layer, grid)
        sample = read_numbers(polygons, column, path).to_numpy()
        sample = mask_fill_values(sample, path, layer, f"column {column!r}")
        period, units = infer_period(sample, layer, name), layer.units
        values = _burn_polygons(polygons.geometry, sample, grid, np.float32(np.nan), path)
    if period and layer.circular is None:
        record_note(path, f"`{name}` is read as an angle. If it is none, add `circular: false`.")
    attrs = {"period": period} if period else {}
    return as_layer(values, grid, name, long_name=title, units=units, **attrs)


def read_area(path: Path, area: Area, grid: GeoBox) -> da.Array:
    """True inside polygons, or in a raster's marked cells."""
    if not is_raster(path, area):
        return rasterize_shapes(_read_polygons(path, area, grid).geometry, 1, grid, False)
    values = Raster(path, area).read(grid, nearest=True)
    return abs(values) > 0 if area.value is None else values == area.value


def read_lines(path: Path, layer: Layer, grid: GeoBox) -> gpd.GeoSeries:
    """The shapes of a `lines` layer. Polygons that stand for their outlines become lines."""
    if is_raster(path, layer):
        patches = Raster(path, layer).trace_patches()
        patches = patches[select_records(patches, layer.where, path)]
        shapes = project_records(patches, grid.crs, path).geometry
    else:
        shapes = read_vector(path, layer, grid.crs).geometry
    extent = grid.extent.geom
    if not shapes.dwithin(extent, extent.length).any():
        raise InputError(f"{path} has nothing near the grid. Check its `crs:`.")
    if (is_missing := ~np.isfinite(shapes.bounds).all(axis=1)).any():
        record_note(path, f"{is_missing.sum():,} records have no position, and are left out.")
    shapes = shapes[~is_missing]
    polygons = shapes[shapes.area > 0]
    share = polygons.intersection(extent).area.sum() / extent.area
    if layer.outline is None and share > 0.5:
        raise InputError(
            f"{path}: its polygons cover {min(share, 1):.0%} of the grid, where the distance to "
            "them is 0. For the distance to their outlines, as to geological contacts, "
            f"{layer.suggest_key('outline', True)}. For the distance to their areas, add "
            "`outline: false`."
        )
    return shapes.mask(shapes.area > 0, polygons.boundary) if layer.outline else shapes


def infer_period(values: np.ndarray, layer: Layer, name: str) -> float | None:
    """The period of angles, which jump by a whole turn more often than by two thirds of one."""
    finite = values[np.isfinite(values)]
    if layer.circular is False or not finite.size:
        return None
    low, high = float(finite.min()), float(finite.max())
    period = 360.0 if max(-low, high) > 2 * math.pi + 0.01 else 2 * math.pi
    is_within_turn = low >= -period / 2 - 0.01 and high <= min(period + 0.01, low + period + 1.1)
    # A strike, an aspect in one byte, and an aspect in gon, known by a full range that wraps.
    for other_period in (180.0, 255.0, 400.0):
        if low >= -1 and 0.98 * other_period < high <= other_period and values.ndim == 2:
            is_full = np.histogram(finite, 12, (0, other_period))[0].min() > 0.01 * finite.size
            if is_full and _has_wraps(values, other_period):
                return other_period
    if layer.circular or ("aspect" in name.lower() and is_within_turn and high > math.pi):
        return period
    if values.ndim < 2 or not is_within_turn or len(np.unique(finite[:100_000])) < 5:
        return None
    # ArcGIS's aspect, even where few slopes face north: -1 for flat ground, and 0 to 360.
    is_aspect = low == -1 and 358 < high <= 360 and finite[finite > -1].min() < 2
    can_wrap = high - low > 0.8 * period
    return period if is_aspect or (can_wrap and _has_wraps(values, period)) else None


def _has_wraps(values: np.ndarray, period: float) -> bool:
    values = np.where(values == -1, np.nan, values)  # flat ground, such as the sea, has no aspect
    turns = np.concatenate([np.abs(np.diff(values, axis=axis)).ravel() for axis in (0, 1)]) / period
    wrap_count, jump_count = (turns > 0.85).sum(), ((turns > 0.6) & (turns <= 0.75)).sum()
    return bool(wrap_count > 1.5 * jump_count + 5)


def _read_raster_classes(raster: Raster, layer: Layer, grid: GeoBox) -> tuple[da.Array, list[str]]:
    path, values = raster.path, raster.read(grid, nearest=True)
    if has_bytes := all(band.holds_bytes for band in raster.bands):
        values = values.map_blocks(_convert_to_byte_codes, meta=np.empty((0, 0), np.int16))
    values = persist_if_small(values)
    list_codes = dask.delayed(_list_byte_codes if has_bytes else _list_codes)
    codes = np.unique(np.concatenate(dask.compute(*map(list_codes, values.to_delayed().ravel()))))
    indices, classes = encode_classes(codes.tolist(), layer, path)
    if not layer.labels:
        _check_interpolated_codes(classes, path)

    def look_up_indices(chunk: np.ndarray) -> np.ndarray:
        if has_bytes:
            table = np.full(_BYTE_COUNT + 1, NO_CLASS, np.int16)  # the last is for nodata
            table[codes.astype(int)] = indices
            return table[chunk]
        run_values, lengths = _encode_runs(chunk)
        return indices[np.searchsorted(codes, run_values)].repeat(lengths).reshape(chunk.shape)

    return values.map_blocks(look_up_indices, meta=np.empty((0, 0), np.int16)), classes


def _check_interpolated_codes(classes: list[str], path: Path) -> None:
    """Refuse whole codes with many fractions between them, which bilinear resampling leaves."""
    decimal_counts = [len(name.partition(".")[2]) for name in classes]
    fractions = [name for name, count in zip(classes, decimal_counts, strict=True) if count > 1]
    if len(fractions) >= decimal_counts.count(0) >= 2:
        raise InputError(
            f"{path} has {len(fractions)} codes such as {fractions[0]} between its whole ones, as "
            "if interpolated. Resample it by nearest neighbour. If it holds measurements, set "
            "`kind: values` in site.yml. If each code is a class, name them in `labels:`."
        )


def _convert_to_byte_codes(chunk: np.ndarray) -> np.ndarray:
    """Codes from 0 to 255 as integers, which can index a table, with -1 for NaN."""
    return np.fmax(chunk, -1, out=np.empty(chunk.shape, np.int16), casting="unsafe")


def _list_byte_codes(chunk: np.ndarray) -> np.ndarray:
    common = np.unique(chunk.ravel()[::499])  # then only the few other cells need sorting
    codes = np.union1d(common, chunk[np.isin(chunk, common, invert=True, kind="sort")])
    return codes[codes >= 0].astype(np.float32)


def _list_codes(chunk: np.ndarray) -> np.ndarray:
    return pd.unique(_encode_runs(chunk)[0])[: 10 * MAX_CLASSES]


def _encode_runs(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the length of each run of equal cells: far fewer to look up than cells."""
    cells = chunk.ravel()
    bits = cells.view(f"i{cells.itemsize}")  # so that NaN equals NaN
    starts = np.append(0, np.flatnonzero(bits[1:] != bits[:-1]) + 1)
    return cells[starts], np.diff(starts, append=cells.size)


def _read_polygon_classes(path: Path, layer: Layer, grid: GeoBox) -> tuple[da.Array, list[str]]:
    polygons, column = _read_polygon_column(path, layer, grid)
    indices, classes = encode_classes(polygons[column], layer, path)
    cells = _burn_polygons(polygons.geometry, indices, grid, np.int16(NO_CLASS), path)
    cells = persist_if_small(cells)
    is_on_grid = polygons.intersects(grid.extent.geom).to_numpy() & (indices != NO_CLASS)
    hidden = np.setdiff1d(indices[is_on_grid], da.unique(cells).compute())
    for index in hidden:
        shapes = polygons.geometry[indices == index].intersection(grid.extent.geom)
        others = polygons.geometry[(indices != index) & (indices != NO_CLASS)]
        covered = others.sindex.query(shapes.representative_point(), "within")
        if covered.size and shapes.area.sum() > 10 * abs(grid.affine.determinant):
            evidence = f"the class {classes[index]!r} is in no cell, since other polygons cover it"
            remedy = "Select one map of the file with `where:`, or remove the overlap"
            layer.raise_unless_accepted("hidden_classes", path, evidence, remedy)
    if len(hidden):
        names = ", ".join(repr(classes[index]) for index in hidden[:12])
        record_note(path, f"{len(hidden)} classes are at no cell's centre: {names}.")
    return cells, classes


def _burn_polygons(
    shapes: gpd.GeoSeries, values: np.ndarray, grid: GeoBox, fill: Any, path: Path
) -> da.Array:
    """Where polygons overlap the smaller wins, so that a unit drawn on a backdrop shows."""
    has_value = ~np.isnan(values) & (values != fill)
    if not has_value.all():
        record_note(path, f"{(~has_value).sum():,} polygons have no value, and are nodata.")
    order = np.flatnonzero(has_value)[np.argsort(-shapes.area.to_numpy()[has_value], kind="stable")]
    geometry, values = np.asarray(shapes)[order], values[order]
    # A lattice of points measures the overlap in far less time than a polygon overlay.
    west, south, east, north = grid.boundingbox
    x, y = (np.linspace(*ends, 402)[1::2] + 1e-3 for ends in ((west, east), (south, north)))
    points = shapely.points(*np.meshgrid(x, y)).ravel()
    polygon_index, point_index = shapely.STRtree(points).query(geometry, "contains")
    value_counts = pd.Series(values[polygon_index]).groupby(point_index).nunique()
    if percent := 100 * (value_counts > 1).sum() / len(points):
        record_note(path, f"Polygons overlap on {percent:.2g}% of the grid. The smaller is used.")
    return rasterize_shapes(geometry, values, grid, fill)


def _read_polygon_column(path: Path, layer: Layer, grid: GeoBox) -> tuple[gpd.GeoDataFrame, str]:
    polygons = _read_polygons(path, layer, grid)
    if layer.column is None:
        columns = format_choices("", polygons.columns.drop("geometry"))
        raise InputError(f"{path}: say which `column:` holds the {layer.kind}. {columns}")
    return polygons, find_column(polygons, layer.column, path)


def _read_polygons(path: Path, source: Area | Layer, grid: GeoBox) -> gpd.GeoDataFrame:
    records = fill_closed_lines(read_vector(path, source, grid.crs), path)
    is_polygon = records.area > 0
    if not is_polygon.any():
        raise InputError(f"{path} holds no polygons, and only polygons or a raster will do here.")
    if not is_polygon.all():
        record_note(path, f"{(~is_polygon).sum():,} records are no polygons, and are left out.")
    return records[is_polygon]
