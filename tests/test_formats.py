"""Ordinary files in the formats and coordinate systems that GDAL reads."""

import shutil
import zipfile

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from site_support import (
    CELLS,
    COLS,
    GRID,
    HILLS,
    ROWS,
    list_kept_cells,
    make_points,
    open_test_site,
    write_raster,
)
from support import UTM

from lsmtools import InputError
from lsmtools.factors import terrain
from lsmtools.maps.export import write_map


def write_tiles(directory, values, transform=GRID, crs=UTM, skip=()):
    names = []
    for top, left in {(0, 0), (0, 20), (20, 0), (20, 20)} - set(skip):
        placed = transform * Affine.translation(left, top)
        path = directory / f"tile_{top}_{left}.tif"
        names.append(write_raster(path, values[top : top + 20, left : left + 20], placed, crs))
    return names


@pytest.mark.parametrize("as_glob", [False, True])
def test_mosaic_gap_is_nodata(tmp_path, as_glob):
    names = write_tiles(tmp_path, HILLS.astype(np.int16), skip=[(20, 20)])
    site = open_test_site(tmp_path, dem="tile_*.tif" if as_glob else names)
    np.testing.assert_array_equal(site.dem, np.where((ROWS < 20) | (COLS < 20), HILLS // 1, np.nan))
    assert "25.0% of their extent has no height" in site.input_notes[0]
    assert {path.name for path in site.files()} >= set(names)


def test_reprojected_mosaic_has_no_seam(tmp_path):
    lon, lat = make_points([(0, 0)]).to_crs(4326).get_coordinates().iloc[0]
    degrees = Affine(1e-4, 0, lon, 0, -1e-4, lat)
    whole = open_test_site(
        tmp_path, dem=write_raster(tmp_path / "z.tif", HILLS, degrees, "EPSG:4326")
    )
    mosaic = open_test_site(tmp_path, dem=write_tiles(tmp_path, HILLS, degrees, "EPSG:4326"))
    np.testing.assert_allclose(mosaic.dem, whole.dem, atol=1e-3)


def test_overlapping_tiles_fill_each_others_padding(tmp_path):
    names = [
        write_raster(tmp_path / f"{index}.tif", np.where(half, HILLS, 0))
        for index, half in enumerate([COLS < 25, COLS > 15])
    ]
    np.testing.assert_array_equal(
        open_test_site(tmp_path, dem={"path": names, "nodata": 0}).dem, HILLS
    )


@pytest.mark.parametrize(
    ("name", "driver"),
    [("z.txt", "AAIGrid"), ("z.grd", "GS7BG"), ("z.rst", "RST"), ("z.xyz", "XYZ")],
)
def test_raster_format_is_read(tmp_path, name, driver):
    write_raster(tmp_path / "source.tif", HILLS)
    rasterio.shutil.copy(tmp_path / "source.tif", tmp_path / name, driver=driver)
    np.testing.assert_allclose(open_test_site(tmp_path, dem=name, crs=UTM).dem, HILLS)


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    ("name", "driver"),
    [
        ("s.gdb", "OpenFileGDB"),
        ("s.tab", "MapInfo File"),
        ("s.mif", "MapInfo File"),
        ("s.gpx", "GPX"),
        ("s.sqlite", "SQLite"),
    ],
)
def test_vector_format_is_read(tmp_path, name, driver, is_zipped):
    (tmp_path / "data").mkdir()
    make_points(name=list("abcd")).to_crs(4326).to_file(tmp_path / "data" / name, driver=driver)
    if is_zipped:
        shutil.make_archive(tmp_path / "data", "zip", tmp_path, "data")
    assert (
        list_kept_cells(
            open_test_site(tmp_path, landslides="data.zip" if is_zipped else f"data/{name}")
        )
        == CELLS
    )


def test_kml_folders_are_all_read(tmp_path):
    points = make_points().to_crs(4326).get_coordinates().to_numpy()
    marks = [
        f"<Placemark><Point><coordinates>{x},{y}</coordinates></Point></Placemark>"
        for x, y in points
    ]
    groups = {"a": marks[0], "b": "".join(marks[1:])}
    folders = "".join(f"<Folder><name>{k}</name>{v}</Folder>" for k, v in groups.items())
    (tmp_path / "s.kml").write_text(f"<kml><Document>{folders}</Document></kml>")
    assert list_kept_cells(open_test_site(tmp_path, landslides="s.kml")) == CELLS
    assert (
        list_kept_cells(open_test_site(tmp_path, landslides={"path": "s.kml", "layer": "b"}))
        == CELLS[1:]
    )


def test_inventory_files_are_concatenated(tmp_path):
    make_points(CELLS[:1]).to_file(tmp_path / "a.gpkg")
    make_points(CELLS[1:]).to_crs(4326).to_file(tmp_path / "b.geojson")
    assert list_kept_cells(open_test_site(tmp_path, landslides=["a.gpkg", "b.geojson"])) == CELLS


def test_geopackage_holds_raster_and_vector(tmp_path):
    write_raster(tmp_path / "all.gpkg", HILLS, driver="GPKG", RASTER_TABLE="heights")
    make_points().to_file(tmp_path / "all.gpkg", layer="slides")
    for dem in "all.gpkg", {"path": "all.gpkg", "layer": "heights"}:
        site = open_test_site(tmp_path, dem=dem, landslides="all.gpkg")
        np.testing.assert_array_equal(site.dem, HILLS)
        assert list_kept_cells(site) == CELLS


@pytest.mark.parametrize("offset", range(40, 640, 60))
def test_damaged_archive_is_named(tmp_path, offset):
    write_raster(tmp_path / "z.tif", HILLS)
    with zipfile.ZipFile(tmp_path / "z.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "z.tif", "z.tif")
    data = bytearray((tmp_path / "z.zip").read_bytes())
    data[offset : offset + 8] = b"\xff" * 8
    (tmp_path / "z.zip").write_bytes(data)
    with pytest.raises(InputError, match=r"z\.zip cannot be read"):
        open_test_site(tmp_path, dem="z.zip")


def test_event_selects_band(tmp_path):
    write_raster(tmp_path / "rain.tif", np.stack([HILLS + 100, HILLS + 200]))
    with rasterio.open(tmp_path / "rain.tif", "r+") as raster:
        raster.descriptions = "rain_2019", "rain_2022"
    make_points(year=[2019, 2019, 2022, 2022]).to_file(tmp_path / "s.gpkg")
    events = {year: {"path": "s.gpkg", "where": "year = {event}"} for year in (2019, 2022)}
    for band in "rain_{event}", {2019: 1, 2022: 2}:
        layers = {"rain": {"path": "rain.tif", "kind": "values", "band": band}}
        site = open_test_site(tmp_path, landslides=events, layers=layers)
        np.testing.assert_array_equal(site.layer("rain", "2019"), HILLS + 100)
        np.testing.assert_array_equal(site.layer("rain", "2022"), HILLS + 200)


def test_site_crs_applies_only_where_none_is_stated(tmp_path):
    make_points().to_crs(4326).to_file(tmp_path / "s.gpkg")
    dem = write_raster(tmp_path / "z.tif", HILLS, crs=None)
    assert list_kept_cells(open_test_site(tmp_path, crs=UTM, dem=dem, landslides="s.gpkg")) == CELLS


@pytest.mark.parametrize("crs", ['LOCAL_CS["Mine",UNIT["metre",1]]', None])
def test_local_crs_is_read_and_written(tmp_path, crs):
    dem = write_raster(tmp_path / "z.tif", HILLS, crs=crs)
    write_raster(tmp_path / "v.tif", HILLS, GRID * Affine.translation(-0.5, 0), crs=crs)
    make_points().set_crs(crs, allow_override=True).to_file(tmp_path / "s.shp")
    road = shapely.LineString([GRID * (0, 0), GRID * (40, 0)])
    gpd.GeoDataFrame(geometry=[road], crs=crs).to_file(tmp_path / "road.gpkg")
    layers = {
        "v": {"path": "v.tif", "kind": "values"},
        "road": {"path": "road.gpkg", "kind": "lines"},
    }
    site = open_test_site(
        tmp_path, dem=dem, landslides="s.shp", layers=layers, crs=None if crs else "local"
    )
    assert list_kept_cells(site) == CELLS
    np.testing.assert_allclose(site.layer("v")[:, :-1], HILLS[:, :-1] + 1.5, atol=1e-3)
    np.testing.assert_allclose(site.layer("road"), 10 * ROWS + 5)
    with rasterio.open(write_map(terrain.slope(site.dem), tmp_path / "slope.tif")) as raster:
        assert raster.transform == GRID and pyproj.CRS(raster.crs).is_engineering


@pytest.mark.parametrize(
    ("crs", "lon", "lat"), [(2048, 19.2, -33.9), (2065, 15.5, 49.8), (3413, 20, 70)]
)
def test_aspect_is_true_whatever_the_axes(tmp_path, crs, lon, lat):
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    x, y = to_degrees.transform(lon, lat, direction="INVERSE")
    transform = Affine(10, 0, x - 200, 0, -10, y + 200)
    latitudes = to_degrees.transform(*(transform * (COLS + 0.5, ROWS + 0.5)))[1]
    heights = (500 + 40_000 * (latitudes - lat)).astype(np.float32)  # rising to the north
    gpd.GeoDataFrame(geometry=[shapely.Point(lon, lat)], crs=4326).to_file(tmp_path / "s.gpkg")
    dem = write_raster(tmp_path / "z.tif", heights, transform, f"EPSG:{crs}")
    site = open_test_site(tmp_path, dem=dem, landslides="s.gpkg")
    assert np.nanmedian(terrain.aspect(site.dem).values) == pytest.approx(180, abs=3)
