"""Mistakes beside the ordinary inputs that resemble them."""

import gzip

import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from scipy import ndimage
from support import NORTH, WEST
from terrain_support import COLS, RADIUS, ROWS, SIDE, Terrain, get_suggestions, make_field

from lsmtools import InputError, open_site
from lsmtools.simulate import read_recipe, simulate
from lsmtools.sites.class_codes import format_code
from lsmtools.sites.insar import has_motion_columns

UNITS = np.digitize(make_field(7), [-1, -0.3, 0.3, 1])


@pytest.fixture
def terrain(tmp_path):
    return Terrain(tmp_path)


def sample_points(terrain, weights, count):
    cells = terrain.generator.choice(SIDE**2, count, False, (weights / weights.sum()).ravel())
    return terrain.make_points(*np.divmod(cells, SIDE))


def test_interpolated_padding_is_refused_until_its_edge_is_masked(terrain):
    padded = ndimage.uniform_filter(np.where(RADIUS < 55, terrain.heights, 0), 2)
    dem = {"path": terrain.write_raster("dem.tif", padded.round())}
    for key in "nodata", "valid_range":
        dem[key] = get_suggestions(terrain.open, dem=dem)[0][key]
    assert terrain.open(dem=dem).dem.min() > terrain.heights.min() - 30


def test_one_cell_of_zero_in_dem_is_refused(terrain):
    terrain.heights -= 500
    terrain.heights[60, 60] = 0
    assert get_suggestions(terrain.open)[0] == {"nodata": 0}


def test_valid_range_is_not_suggested_if_it_masks_nothing(terrain):
    terrain.heights[:, 60:] += 1500
    assert get_suggestions(terrain.open) == [{"accept": "height_steps"}]


def test_rock_face_on_small_site_passes(tmp_path):
    terrain = Terrain(tmp_path, cell_size=1)
    terrain.heights += 2.5 * np.clip(COLS - 50, 0, 22)
    terrain.open()


def test_unlisted_negative_fill_value_is_refused(terrain):
    ndvi = np.where(ROWS + COLS < 30, -3000, 5500 + 1400 * make_field(3, 3))
    assert get_suggestions(terrain.open_layer, ndvi)[0] == {"nodata": -3000}


@pytest.mark.parametrize("values", [[0, 5, 12, 25, 200], [1e-7, 1e-6, 1e-5, 1e-4, 1e-2]])
def test_value_per_map_unit_passes(terrain, values):
    terrain.open_layer(np.float32(values)[UNITS])


@pytest.mark.parametrize(
    "transform_counts", [lambda a: ndimage.uniform_filter(a, 9), lambda a: np.roll(a, 1, 0)]
)
def test_focal_count_or_shifted_inventory_is_refused(terrain, transform_counts):
    counts = np.zeros((SIDE, SIDE), np.float32)
    counts[terrain.rows, terrain.cols] = 1
    with pytest.raises(InputError, match="made from the landslides"):
        terrain.open_layer(transform_counts(counts))


@pytest.mark.parametrize("count", [150, 1500])
def test_rain_that_locates_the_landslides_passes(terrain, count):
    rain = np.exp(-(RADIUS**2) / 700)
    terrain.points = sample_points(terrain, rain, count)
    terrain.open_layer(np.float32(100 + 400 * rain))


@pytest.mark.parametrize("period", [180, 255, 400])
def test_angle_with_another_period_is_not_interpolated(terrain, period):
    angles = np.arctan2(*np.gradient(terrain.relief)) / (2 * np.pi) % 1 * period
    shifted = Affine(25, 0, WEST + 12, 0, -25, NORTH - 12)
    assert terrain.open_layer(angles, transform=shifted).layer("factor").attrs["period"] == period


def test_aspect_with_much_flat_ground_is_an_angle(terrain):
    angles = np.degrees(np.arctan2(*np.gradient(terrain.relief))) % 360
    site = terrain.open_layer(np.where(make_field(4, 2) > 0, -1, angles))
    assert site.layer("factor").attrs["period"] == 360


def test_interpolated_classes_are_refused(terrain):
    with pytest.raises(InputError, match="nearest neighbour"):
        terrain.open_layer(ndimage.uniform_filter(np.float32(UNITS + 1), 2), "classes")


def test_small_codes_stay_distinct():
    assert len({format_code(np.float32(code)) for code in (0, 1e-7, 1e-6)}) == 3


def test_spellings_of_one_number_are_reported(terrain):
    halves = terrain.make_box(0, 0, SIDE, 60), terrain.make_box(0, 60, SIDE, SIDE)
    path = terrain.write_shapes("rock.gpkg", halves, code=["01", "1"])
    site = terrain.open(layers={"rock": {"path": path, "kind": "classes", "column": "code"}})
    assert any("'01' and '1'" in note for note in site.input_notes)


def test_gzipped_raster_is_read(terrain):
    path = terrain.directory / terrain.write_raster("dem.tif", terrain.heights)
    path.with_name("dem.tif.gz").write_bytes(gzip.compress(path.read_bytes()))
    np.testing.assert_array_equal(terrain.open(dem="dem.tif.gz").dem, terrain.heights)


@pytest.mark.parametrize(
    ("types", "stable"), [([1], None), ([1, 2, 3], 0), (["flow", "fall"], "none")]
)
def test_stable_rows_beside_types_or_as_blanks_are_refused(terrain, types, stable):
    shapes = [*terrain.points, *terrain.make_random_points(120)]
    kinds = [*np.resize(types, 120).tolist(), *[stable] * 120]
    entry = {"path": terrain.write_shapes("all.gpkg", shapes, kind=kinds)}
    entry |= get_suggestions(terrain.open, landslides=entry)[0]
    assert len(terrain.open(landslides=entry).inventory) == 120


def test_file_of_stable_points_is_refused(terrain):
    path = terrain.write_shapes("stable.gpkg", terrain.points, landslide=[0] * 120)
    assert get_suggestions(terrain.open, landslides=path) == [{"accept": "label_column"}]


def test_polygons_that_tile_the_grid_are_refused(terrain):
    starts = range(0, SIDE, 30)
    districts = [terrain.make_box(r, c, r + 30, c + 30) for r in starts for c in starts]
    with pytest.raises(InputError, match="cover 100% of the grid"):
        terrain.open(landslides=terrain.write_shapes("districts.gpkg", districts))


def test_source_and_deposit_are_one_landslide(terrain):
    deposits = terrain.make_points(terrain.rows + 5, terrain.cols)
    shapes = shapely.union(shapely.buffer(terrain.points, 20), shapely.buffer(deposits, 30))
    assert len(terrain.open(landslides=terrain.write_shapes("s.gpkg", shapes)).inventory) == 120


def test_bare_uncertainty_column_is_read_as_metres(terrain):
    path = terrain.write_shapes("s.gpkg", terrain.points, uncertainty=[10, 900] * 60)
    assert get_suggestions(terrain.open, landslides=path)[0] == {"where": "uncertainty <= 10"}


@pytest.mark.parametrize("names", [("pre_quake", "post_quake"), ("March 2019", "oct2019")])
def test_event_order_by_words(terrain, names):
    paths = [terrain.write_shapes(f"{n}.gpkg", terrain.points[i::2]) for i, n in enumerate("ab")]
    terrain.open(landslides=dict(zip(names, paths, strict=True)))
    with pytest.raises(InputError, match="oldest first"):
        terrain.open(landslides=dict(zip(names[::-1], paths, strict=True)))


def test_partly_remapped_event_is_refused(terrain):
    later = [*terrain.points[:50], *terrain.make_random_points(70)]
    events = {
        name: terrain.write_shapes(f"{name}.gpkg", shapely.buffer(points, 15))
        for name, points in {"a": terrain.points, "b": later}.items()
    }
    assert get_suggestions(terrain.open, landslides=events)[0] == {"remapped": "drop"}


def test_radar_points_are_known_by_coherence_and_not_by_cohesion():
    assert has_motion_columns(pd.DataFrame({"velocidad": [-3, -2, -1], "coherencia": [0.8] * 3}))
    assert not has_motion_columns(pd.DataFrame({"velocity": [3, 2, 1], "cohesion": [12] * 3}))


def write_point_table(terrain, headers, values):
    rows = [f"{point.x},{point.y},{values}" for point in terrain.points[:30]]
    (terrain.directory / "points.csv").write_text("\n".join([f"x,y,{headers}", *rows, ""]))
    return {"path": "points.csv", "crs": terrain.open().grid.crs.proj.to_string()}


@pytest.mark.parametrize(
    "headers", [",20200101,20200601,20210101", "20200101,20200601,20210101,NaN"]
)
def test_blank_heading_beside_insar_dates_is_reported(terrain, headers):
    site = terrain.open(insar=write_point_table(terrain, headers, "0,-1,-2,-3"))
    assert any("is not read as a date" in note for note in site.input_notes)


def test_negative_gauge_value_is_no_conflict_with_itself(terrain):
    entry = write_point_table(terrain, "all", "-99") | {"not_nodata": -99}
    assert len(terrain.open(gauges=entry).gauges[0]) == 30


def test_few_patches_with_one_empty_are_no_copy_of_the_inventory(tmp_path):
    """By chance, 11 of the 12 patches of weakest rock hold a landslide."""
    site = open_site(simulate(read_recipe("sim-siaolin").changed(seed=12), tmp_path))
    assert "rock_strength" in site.spec.layers
