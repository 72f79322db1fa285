"""Rasters as users bring them."""

import zipfile

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from site_support import COLS, GRID, HILLS, ROWS, open_test_site, open_unchecked, write_raster
from support import NORTH, UTM, WEST

from lsmtools import InputError
from lsmtools.factors import terrain
from lsmtools.sites import grid as grids

TAN_30 = np.tan(np.radians(30))
FOOT = 1200 / 3937


def plane_in(crs, transform, facing):
    """Heights of a 30° plane, from distances measured on the ellipsoid."""
    rows, cols = np.mgrid[:60, :60] + 0.5
    to_degrees = pyproj.Transformer.from_crs(pyproj.CRS(crs).to_2d(), 4326, always_xy=True)
    lon, lat = to_degrees.transform(*(transform * (cols, rows)))
    middle = np.full_like(lon, lon[30, 30]), np.full_like(lat, lat[30, 30])
    bearing, _, metres = pyproj.Geod(ellps="WGS84").inv(*middle, lon, lat)
    return (2000 - TAN_30 * metres * np.cos(np.radians(bearing - facing))).astype(np.float32)


@pytest.mark.parametrize("facing", [0, 90])
@pytest.mark.parametrize(
    ("crs", "transform", "unit"),
    [
        ("EPSG:4326", Affine(1 / 3600, 0, 75, 0, -1 / 3600, 10), 1),
        ("EPSG:4326", Affine(1 / 3600, 0, 15, 0, -1 / 3600, 60), 1),
        ("EPSG:3857", Affine(30, 0, 1_670_000, 0, -30, 8_400_000), 1),
        ("EPSG:2229+6360", Affine(30, 0, 6_800_000, 0, -30, 1_900_000), FOOT),
        (UTM, Affine(10, 0, WEST, 0, -25, NORTH), 1),
        (UTM, Affine(10, 0, WEST, 0, 10, NORTH), 1),
        (UTM, GRID * Affine.rotation(20), 1),
        (f"{UTM}+5773", GRID, 1),
    ],
    ids=["degrees", "60N", "mercator", "feet", "oblong", "south-up", "rotated", "compound"],
)
def test_reprojection_preserves_slope_and_aspect(tmp_path, crs, transform, unit, facing):
    heights = plane_in(crs, transform, facing) / np.float32(unit)
    dem = open_unchecked(
        tmp_path, dem=write_raster(tmp_path / "z.tif", heights, transform, crs)
    ).dem
    slope, aspect = terrain.slope(dem).values, terrain.aspect(dem).values
    assert np.isfinite(slope).mean() > 0.4
    assert np.nanmax(np.abs(slope - 30)) < 0.1  # everywhere, so no cliff along the edge
    assert np.nanmax(np.abs((aspect - facing + 180) % 360 - 180)) < 0.5


def test_dem_in_feet_requires_units(tmp_path):
    transform = Affine(30, 0, 6_800_000, 0, -30, 1_900_000)
    heights = plane_in("EPSG:2229", transform, 90) / np.float32(0.3048)
    name = write_raster(tmp_path / "z.tif", heights, transform, "EPSG:2229")
    with pytest.raises(InputError, match="`units: ft`"):
        _ = open_unchecked(tmp_path, dem=name).dem
    dem = open_unchecked(tmp_path, dem={"path": name, "units": "ft"}).dem
    assert float(terrain.slope(dem).mean()) == pytest.approx(30, abs=0.05)


def test_raster_requires_crs(tmp_path):
    name = write_raster(tmp_path / "z.asc", HILLS, crs=None, driver="AAIGrid")
    with pytest.raises(InputError, match=r"z\.asc.*`crs:`"):
        open_test_site(tmp_path, dem=name)
    np.testing.assert_allclose(open_test_site(tmp_path, dem={"path": name, "crs": UTM}).dem, HILLS)


@pytest.mark.parametrize(
    ("fill", "tag", "dtype"),
    [
        (np.nan, None, "float32"),
        (-9999, -9999, "float32"),
        (-3.4028235e38, -3.4e38, "float32"),
        (-32768, -32768, "int16"),
        (0, "mask", "uint16"),
    ],
)
def test_dem_masks_nodata(tmp_path, fill, tag, dtype):
    heights, hole = (100 + 5 * COLS).astype(dtype), (ROWS < 10) & (COLS < 10)
    heights[hole] = fill
    write_raster(tmp_path / "z.tif", heights, nodata=None if tag == "mask" else tag)
    if tag == "mask":
        with rasterio.open(tmp_path / "z.tif", "r+") as raster:
            raster.write_mask(~hole)
    dem = open_test_site(tmp_path, dem="z.tif").dem
    np.testing.assert_array_equal(dem.isnull(), hole)
    assert float(terrain.slope(dem).max()) == pytest.approx(np.degrees(np.arctan(0.5)))


@pytest.mark.parametrize("fill", [-9999, -32768, 65535])
def test_dem_rejects_untagged_nodata(tmp_path, fill):
    name = write_raster(tmp_path / "z.tif", np.where(ROWS < 2, np.float32(fill), HILLS))
    with pytest.raises(InputError, match=f"`nodata: {fill}`"):
        _ = open_test_site(tmp_path, dem=name).dem
    assert (
        int(open_test_site(tmp_path, dem={"path": name, "nodata": fill}).dem.isnull().sum()) == 80
    )


def test_layers_on_other_grids_are_aligned(tmp_path):
    coarse = Affine(20.00000000000001, 0, WEST - 33, 0, -20, NORTH + 47)
    east = (coarse * (COLS + 0.5, ROWS + 0.5))[0] - WEST
    write_raster(tmp_path / "east.tif", east, coarse)
    write_raster(tmp_path / "rock.tif", np.where(east < 200, 1, 8.9999999), coarse)
    layers = {"east": {"path": "east.tif", "kind": "values"}}
    layers["rock"] = {"path": "rock.tif", "kind": "classes", "labels": {9: "Shale"}}
    east, rock = open_test_site(tmp_path, layers=layers).layers()
    np.testing.assert_allclose(east, 10 * COLS + 5, atol=1e-3)
    assert rock.attrs["classes"] == ["1", "Shale"]  # nothing in between
    np.testing.assert_array_equal(rock, COLS >= 21)


def test_finer_layer_is_averaged(tmp_path):
    checks = (np.indices((160, 160)).sum(axis=0) % 2).astype(np.float32)
    name = write_raster(tmp_path / "v.tif", checks, GRID * Affine.scale(0.25))
    site = open_test_site(tmp_path, layers={"v": {"path": name, "kind": "values"}})
    np.testing.assert_allclose(site.layer("v"), 0.5)


def test_reprojection_has_no_seams_between_chunks(tmp_path, monkeypatch):
    name = write_raster(tmp_path / "z.tif", HILLS, Affine(3e-4, 0, 15, 0, -3e-4, 60), "EPSG:4326")
    whole = open_unchecked(tmp_path, dem=name).dem
    monkeypatch.setattr(grids, "CHUNK", 16)
    tiled = open_unchecked(tmp_path, dem=name).dem
    assert tiled.data.npartitions > 4
    np.testing.assert_allclose(tiled, whole, atol=0.01)


def test_class_labels_merge_by_case_and_whitespace(tmp_path):
    strips = [shapely.box(WEST + x, NORTH - 400, WEST + x + 100, NORTH) for x in range(0, 400, 100)]
    rocks = {"Rock": ["Mica schist", " mica  SCHIST", "Tuff", None]}
    gpd.GeoDataFrame(rocks, geometry=strips, crs=UTM).to_crs(4326).to_file(tmp_path / "r.gpkg")
    layer = {"path": "r.gpkg", "kind": "classes", "column": "rock"}
    rock = open_test_site(tmp_path, layers={"rock": layer}).layer("rock")
    assert rock.attrs["classes"] == ["Mica schist", "Tuff"]
    assert rock.values[0, ::10].tolist() == [0, 0, 1, -1]
    with pytest.raises(InputError, match="Did you mean 'Rock'"):
        open_test_site(tmp_path, layers={"rock": layer | {"column": "rok"}}).layers()


def test_bands_and_zipped_rasters(tmp_path):
    write_raster(tmp_path / "z.tif", np.stack([HILLS * 0, HILLS]))
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.write(tmp_path / "z.tif", "folder/z.tif")
    with pytest.raises(InputError, match="`band:`"):
        open_test_site(tmp_path, dem="z.zip")
    np.testing.assert_array_equal(
        open_test_site(tmp_path, dem={"path": "z.zip", "band": 2}).dem, HILLS
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"Rar!\x1a\x07\x00", "RAR archive"),
        (b"", "empty"),
        (slice(3000), "truncated"),
        (slice(50), "truncated"),
    ],
)
def test_invalid_file_reports_type(tmp_path, content, message):
    path = tmp_path / write_raster(tmp_path / "z.tif", HILLS)
    path.write_bytes(path.read_bytes()[content] if isinstance(content, slice) else content)
    with pytest.raises(InputError, match=rf"z\.tif.*{message}"):
        _ = open_test_site(tmp_path, dem="z.tif").dem


def test_grid_rejects_excess_cells(tmp_path):
    with pytest.raises(InputError, match=r"160,000,000,000 cells.*`cell_size:`"):
        open_test_site(tmp_path, cell_size=0.001)


def test_clip_and_a_site_without_a_dem(tmp_path):
    name = write_raster(tmp_path / "rock.tif", (COLS // 10).astype(np.uint8))
    layers = {"rock": {"path": name, "kind": "classes"}}
    site = open_test_site(tmp_path, dem=None, layers=layers, clip={"west": WEST + 100})
    assert site.layer("rock").attrs["classes"] == ["1", "2", "3"]
    assert site.accounting().loc["all"].to_dict() == {"mapped": 4, "off the grid": 2, "kept": 2}
    with pytest.raises(InputError, match="has no `dem:`"):
        _ = site.dem


def test_real_awkward_rasters(tmp_path, real_file):
    asc = next(real_file("awkward", "geographic-dem").glob("*.asc"))
    with pytest.raises(InputError, match="`crs:`"):
        open_unchecked(tmp_path, dem=str(asc))
    site = open_unchecked(tmp_path, dem={"path": str(asc), "crs": "EPSG:4326"})
    assert site.grid.crs.epsg == 32645
    assert 20 < float(terrain.slope(site.dem).mean()) < 40  # the Himalaya, not 90°
    points = real_file("awkward", "medellin-4326/MenM_VdeA_dem.gpkg")
    with pytest.raises(InputError, match="a raster is needed"):
        open_unchecked(tmp_path, dem=str(points))
