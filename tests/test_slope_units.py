import geopandas as gpd
import numpy as np
import pytest
import shapely
from scipy import ndimage
from support import NORTH, UTM, WEST, layer_of

from lsmtools import InputError, open_site
from lsmtools.factors.slope_units import (
    METHODS,
    NO_UNIT,
    delineate,
    rasterize_units,
    unit_polygons,
)
from lsmtools.factors.terrain import aspect
from lsmtools.factors.zonal import compute_aspect_variance
from lsmtools.maps.export import write_map


def make_hills(seed, shape=(90, 110)):
    """Whole metres, so with flats and pits, and with lakes of nodata."""
    rng = np.random.default_rng(seed)
    z = np.round(ndimage.gaussian_filter(rng.normal(size=shape), 3 + seed) * 900)
    z[ndimage.gaussian_filter(rng.normal(size=shape), 5) > 0.1] = np.nan
    return z


DEMS = {f"hills {seed}": make_hills(seed) for seed in range(4)} | {
    "flat": np.zeros((90, 110)),
    "plane": np.indices((90, 110))[0] * 3.0,
    "cone": -np.hypot(*(np.indices((90, 110)) - 50.0)),
    "bowl": np.hypot(*(np.indices((90, 110)) - 50.0)),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dem_name", DEMS)
def test_delineate_gives_connected_units_within_area_limits(dem_name, method):
    z = DEMS[dem_name]
    units = delineate(layer_of(z, (10, 20)), method, channel_ha=4, min_ha=1, max_ha=4)
    numbers = units.to_numpy()
    np.testing.assert_array_equal(numbers == NO_UNIT, np.isnan(z))
    islands = ndimage.label(~np.isnan(z))[0]
    for unit in range(numbers.max() + 1):
        cells = numbers == unit
        assert ndimage.label(cells)[1] == 1
        assert min(50, (islands == islands[cells][0]).sum()) <= cells.sum() <= 200
    polygons = unit_polygons(units)
    assert polygons.is_valid.all() and set(polygons.geom_type) == {"Polygon"}
    np.testing.assert_allclose(polygons["area_ha"], np.bincount(numbers[numbers >= 0]) * 0.02)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("turns", range(4))
def test_delineate_splits_at_valleys_and_ridges(method, turns):
    row, col = np.indices((60, 121))
    across = np.abs(col % 40 - 20)
    z, side = (np.rot90(a, turns) for a in (5.0 * across + row, np.sign(col % 40 - 20)))
    hillside = np.rot90((across > 1) & (across < 19), turns)
    numbers = delineate(layer_of(z), method).to_numpy()
    for unit in np.unique(numbers):
        assert abs(side[(numbers == unit) & hillside].mean()) > 0.8


def test_delineate_beats_grass_aspect_variance_at_inje(real_file, tmp_path):
    real_file("inje", "DEM.zip")
    dem = open_site("inje").dem
    units = delineate(dem)
    write_map(unit_polygons(units), tmp_path / "units.gpkg")
    saved = gpd.read_file(tmp_path / "units.gpkg")
    assert len(saved) <= 1600 and saved.is_valid.all()
    assert saved.area.between(1e4, 30e4).all()
    assert saved.area.sum() == pytest.approx(100 * int(dem.count()))
    assert compute_aspect_variance(units, aspect(dem)) < 0.163


def test_rasterize_units_keeps_numbers_and_counts_empty_polygons():
    def make_box(west, east):
        return shapely.box(WEST + west, NORTH - 20, WEST + east, NORTH)

    shapes = [make_box(10, 20), make_box(900, 990), make_box(0, 40), None, make_box(41, 42)]
    polygons = gpd.GeoSeries(shapes, crs=UTM).to_crs(4326)
    units = rasterize_units(polygons, layer_of([[1, 1, 1, 1, 1], [1, 1, 1, np.nan, 1]]))
    assert units.to_numpy().tolist() == [[2, 0, 2, 2, -1], [2, 0, 2, -1, -1]]
    assert units.attrs["without_cells"] == 3
    assert unit_polygons(units)["area_ha"].to_dict() == {0: 0.02, 2: 0.05}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "halfbasins"}, "Did you mean 'half-basins'"),
        ({"min_ha": 20}, "max_ha must be >= 80 .*got 30"),
        ({"min_ha": -1}, "min_ha must be >= 0, got -1"),
        ({"channel_ha": 0}, "channel_ha must be > 0, got 0"),
    ],
)
def test_delineate_rejects_invalid_parameters(settings, message):
    with pytest.raises(InputError, match=message):
        delineate(layer_of(make_hills(0)), **settings)
