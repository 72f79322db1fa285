"""Unusual files are read correctly or refused, and never give a wrong result silently."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio.shutil
import shapely
from affine import Affine
from site_support import (
    CELLS,
    COLS,
    GRID,
    HILLS,
    list_kept_cells,
    make_points,
    open_test_site,
    open_unchecked,
    write_raster,
)
from support import NORTH, UTM, WEST

from lsmtools.errors import InputError


def layer_of(directory, path, kind, name="it", **keys):
    return open_test_site(directory, layers={name: {"path": path, "kind": kind, **keys}}).layer(
        name
    )


def write_strips(directory, values, **options):
    edges = np.linspace(WEST, WEST + 400, len(values) + 1)
    strips = shapely.box(edges[:-1], NORTH - 400, edges[1:], NORTH)
    gpd.GeoDataFrame({"v": values}, geometry=strips, crs=UTM).to_file(
        directory / "a.shp", **options
    )
    return "a.shp"


@pytest.mark.parametrize("west", [179.98, -180.02, 287.98, -72.02])
def test_longitudes_past_180_read_like_any_other(tmp_path, west):
    def heights(west):
        placed = Affine(0.001, 0, west, 0, -0.001, -16.8)
        dem = write_raster(tmp_path / f"{west}.tif", HILLS, placed, "EPSG:4326")
        return open_unchecked(tmp_path, dem=dem).dem.to_numpy()

    # A whole number of UTM zones away, the grid is the same.
    elsewhere = heights(west % 6 + 60)
    assert np.isfinite(elsewhere).mean() > 0.8
    np.testing.assert_allclose(heights(west), elsewhere, atol=0.01)


def test_netcdf_file_of_several_variables(tmp_path):
    write_raster(tmp_path / "both.tif", np.stack([0 * HILLS, HILLS]))
    rasterio.shutil.copy(tmp_path / "both.tif", tmp_path / "dem.nc", driver="netCDF")
    with pytest.raises(InputError, match=r"`layer:`.*Band1, Band2"):
        open_test_site(tmp_path, dem="dem.nc")
    site = open_test_site(tmp_path, dem={"path": "dem.nc", "layer": "Band2"})
    np.testing.assert_array_equal(site.dem, HILLS)


def test_implausible_grid_raises(tmp_path):
    dem = write_raster(tmp_path / "d.tif", HILLS, Affine(3e-4, 0, 127, 0, -3e-4, 37), None)
    with pytest.raises(InputError, match="look like degrees"):
        open_test_site(tmp_path, dem={"path": dem, "crs": "EPSG:32652"})
    with pytest.raises(InputError, match="cell_size"):
        open_test_site(tmp_path, cell_size=5000)


def test_line_presence_uses_highest_cell(tmp_path):
    lines = [
        shapely.LineString([GRID * (c + 0.5, 5.5) for c in ends]) for ends in [(3, 20), (9, 1)]
    ]
    gpd.GeoDataFrame(geometry=lines, crs=UTM).to_file(tmp_path / "tracks.shp")
    assert list_kept_cells(open_test_site(tmp_path, landslides="tracks.shp")) == [(5, 20), (5, 9)]


@pytest.mark.parametrize(("stable", "slide", "beyond"), [(1, 2, 1), (0, 1, 255)])
def test_multivalue_raster_inventory_requires_where(tmp_path, stable, slide, beyond):
    cells = np.where(COLS < 35, stable, beyond).astype(np.uint8)
    cells[tuple(np.transpose(CELLS))] = slide
    path = write_raster(tmp_path / "slides.tif", cells)
    with pytest.raises(InputError, match="several values"):
        open_test_site(tmp_path, landslides=path).accounting()
    site = open_test_site(tmp_path, landslides={"path": path, "where": f"value = {slide}"})
    assert sorted(list_kept_cells(site)) == CELLS
    assert site.footprint().sum() == len(CELLS)


def test_surveyed_raster_with_255_requires_key(tmp_path):
    path = write_raster(tmp_path / "area.tif", np.where(COLS < 10, 1, 255).astype(np.uint8))
    with pytest.raises(InputError, match="value: 255"):
        open_test_site(tmp_path, surveyed=path).surveyed()
    with pytest.raises(InputError, match="`where:` does not apply"):
        open_test_site(tmp_path, surveyed={"path": path, "where": "value = 1"}).surveyed()
    assert open_test_site(tmp_path, surveyed={"path": path, "nodata": 255}).surveyed().sum() == 400
    assert open_test_site(tmp_path, surveyed={"path": path, "value": 255}).surveyed().sum() == 1200


@pytest.mark.parametrize(("fill", "dtype"), [(-999, "f4"), (65535, "u2"), (-(2**31), "i4")])
def test_layer_rejects_untagged_nodata(tmp_path, fill, dtype):
    path = write_raster(tmp_path / "rain.tif", np.where(COLS < 5, fill, 7).astype(dtype))
    with pytest.raises(InputError, match=f"`nodata: {fill}`"):
        layer_of(tmp_path, path, "values")
    assert layer_of(tmp_path, path, "values", nodata=fill).mean() == 7


def test_nodata_in_polygons(tmp_path):
    with pytest.raises(InputError, match="`nodata: -9999`"):
        layer_of(tmp_path, write_strips(tmp_path, [-9999, 2]), "values", column="v")
    path = write_strips(tmp_path, ["0", "2"])
    assert layer_of(tmp_path, path, "values", column="v", nodata=0).mean() == 2
    path = write_strips(tmp_path, ["0", "NA", "None", "²"])
    assert layer_of(tmp_path, path, "classes", column="v", nodata=0).classes == ["NA", "None", "²"]


def test_aspect_layer_uses_nearest_resampling(tmp_path):
    north = np.where(COLS % 2, 350, 10).astype(np.float32)
    path = write_raster(tmp_path / "a.tif", north, GRID * Affine.translation(0.4, 0))
    assert np.unique(layer_of(tmp_path, path, "values", "Aspect_deg")).tolist() == [10, 350]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp949", ["편마암", "화강암"]),
        ("utf-8", ["Granito máfico", "화강암"]),
        ("cp1252", ["Forêt", "Gneiß"]),
        ("cp1252", ["Andesíta", "Granito máfico"]),
    ],
)
def test_shapefile_without_a_code_page(tmp_path, encoding, labels):
    path = write_strips(tmp_path, labels, encoding=encoding)
    (tmp_path / "a.cpg").unlink()
    entry = {"path": path, "kind": "classes", "column": "v"}
    site = open_test_site(tmp_path, layers={"rock": entry})
    assert "Text is read as ISO-8859-1" in site.input_notes[0]
    assert repr(labels[0].encode(encoding).decode("latin-1")) in site.input_notes[0]
    assert layer_of(tmp_path, **entry, encoding=encoding).classes == labels


def test_non_ascii_header_suggests_encoding(tmp_path):
    (tmp_path / "s.csv").write_bytes("동쪽,북쪽\n1,2\n".encode("cp949"))
    with pytest.raises(InputError, match="`encoding:`"):
        open_test_site(tmp_path, landslides="s.csv").accounting()


def test_events_may_not_share_a_landslide(tmp_path):
    make_points(year=[2018, 2019, 2019, 2020]).to_file(tmp_path / "s.gpkg")
    events = {"a": "year <= 2019", "b": "year >= 2019"}
    events = {name: {"path": "s.gpkg", "where": where} for name, where in events.items()}
    with pytest.raises(InputError, match="2 landslides of 'b' are in an earlier event"):
        open_test_site(tmp_path, landslides=events).accounting()


@pytest.mark.parametrize(
    ("values", "where", "expected"),
    [
        (["NA", "None", "NA", "EU"], "v = 'NA'", [0, 2]),
        (["NA", "3", "12", "None"], "v > 5", [2]),
        (["Debris flow", "debris  flow", "Fall", "DEBRIS FLOW"], "v = 'Debris flow'", [0, 1, 3]),
        (["unknown", "unknown", "2018-03-01", "2020-03-01"], "v >= '2019-01-01'", [3]),
    ],
)
def test_conditions_on_untidy_columns(tmp_path, values, where, expected):
    points = make_points(v=values).to_crs(4326)
    rows = [f"{v},{point.x},{point.y}" for v, point in zip(values, points.geometry, strict=True)]
    (tmp_path / "s.csv").write_text("\n".join(["v,lon,lat", *rows]))
    site = open_test_site(tmp_path, landslides={"path": "s.csv", "where": where})
    assert list_kept_cells(site) == [CELLS[at] for at in expected]


@pytest.mark.parametrize("name", ["test", "fold"])
def test_layer_rejects_reserved_names(tmp_path, name):
    with pytest.raises(InputError, match="rename that layer"):
        layer_of(tmp_path, "dem.tif", "values", name)


def test_global_layer_crosses_antimeridian(tmp_path):
    dem = write_raster(
        tmp_path / "d.tif", HILLS, Affine(1e-3, 0, 179.98, 0, -1e-3, -16.8), "EPSG:4326"
    )
    halves = np.tile(np.repeat(np.float32([1, 2]), 180), (180, 1))
    world = write_raster(tmp_path / "world.tif", halves, Affine(1, 0, -180, 0, -1, 90), "EPSG:4326")
    site = open_unchecked(tmp_path, dem=dem, layers={"half": {"path": world, "kind": "classes"}})
    assert site.layer("half").min() == 0
    assert site.layer("half")[20, [0, -1]].values.tolist() == [1, 0]
