import numpy as np
import pandas as pd
import pytest
import rasterio
from odc.geo.geobox import GeoBox
from sklearn.neighbors import KNeighborsRegressor
from support import UTM, layer_of

from lsmtools import InputError
from lsmtools.factors import rainfall
from lsmtools.factors.interpolation import interpolate_layer
from lsmtools.factors.terrain import aspect
from lsmtools.factors.zonal import read_point_values
from lsmtools.sites.grid import as_layer, get_geobox


def make_locations(count, seed=0):
    values = np.random.default_rng(seed).random((count, 4)) * [9000, 9000, 2000, 360]
    return pd.DataFrame(values, columns=rainfall.LOCATION_COLUMNS)


def predict_idw(points, values, targets, neighbour_count):
    # The brute-force algorithm loses precision at UTM coordinates.
    model = KNeighborsRegressor(neighbour_count, weights=lambda d: d**-2.0, algorithm="kd_tree")
    return model.fit(points, values).predict(targets)


@pytest.mark.parametrize("neighbours", [12, None])
def test_interpolate_layer_matches_sklearn(neighbours, monkeypatch):
    monkeypatch.setattr("lsmtools.factors.interpolation._PAIRS_PER_BATCH", 100)
    grid = get_geobox(layer_of(np.zeros((4, 5)), (10, 20)))
    rng = np.random.default_rng(0)
    points, values = rng.random((30, 2)) * 80 + grid.affine * (0, 4), rng.random(30)
    values[0] = np.nan
    layer = interpolate_layer(points, values, grid, neighbours=neighbours)
    centres = np.stack(np.meshgrid(layer.x, layer.y), axis=-1).reshape(-1, 2)
    expected = predict_idw(points[1:], values[1:], centres, neighbours or 29)
    np.testing.assert_allclose(np.ravel(layer), expected, rtol=1e-6)


def test_interpolate_layer_is_nan_beyond_radius():
    grid = get_geobox(layer_of(np.zeros((1, 4))))
    layer = interpolate_layer([grid.affine * (0.5, 0.5)], [7], grid, radius=15)
    np.testing.assert_array_equal(layer, [[7, 7, np.nan, np.nan]])


def test_interpolate_layer_rejects_all_nan():
    with pytest.raises(InputError, match="got none in 1 rows"):
        interpolate_layer([[0, 0]], [np.nan], get_geobox(layer_of(np.zeros((2, 2)))))


@pytest.mark.parametrize(("driver", "mean"), [("elevation", "height"), ("aspect", "aspect")])
def test_blend_weights_recover_driver(driver, mean):
    gauges = make_locations(60)
    rain = 2000 + 500 * np.sin(gauges[driver] / gauges[driver].max() * 2 * np.pi)
    assert rainfall.fit_blend_weights(gauges, rain)[mean] == pytest.approx(1, abs=0.1)
    errors = rainfall.compute_held_out_rmse(gauges, rain)
    assert errors["blend"] < errors["distance"] / 4


def test_held_out_rmse_matches_refitting():
    gauges, rain = make_locations(9), pd.Series(np.random.default_rng(1).uniform(1, 2, 9))
    estimates = [
        rainfall.interpolate_rainfall(
            gauges.drop(index), rain.drop(index), gauges.loc[[index]]
        ).item()
        for index in gauges.index
    ]
    expected = np.sqrt(np.mean((estimates - rain) ** 2))
    assert rainfall.compute_held_out_rmse(gauges, rain)["blend"] == pytest.approx(expected)


def test_rainfall_is_invariant_to_aspect_rotation():
    gauges, targets = make_locations(20), make_locations(5, seed=1)
    rain = 1000 + 300 * np.cos(np.radians(gauges["aspect"]))
    rotated = [table.assign(aspect=(table["aspect"] + 170) % 360) for table in (gauges, targets)]
    expected = rainfall.interpolate_rainfall(gauges, rain, targets)
    np.testing.assert_allclose(
        rainfall.interpolate_rainfall(rotated[0], rain, rotated[1]), expected
    )


def test_rainfall_is_finite_with_ties_and_missing_values():
    gauges, rain = make_locations(10).assign(elevation=500.0), pd.Series([np.nan] + [800.0] * 9)
    gauges.loc[:4, "aspect"] = np.nan
    np.testing.assert_allclose(rainfall.interpolate_rainfall(gauges, rain, gauges), 800)


def test_rainfall_uses_distance_alone_with_few_gauges():
    gauges, rain, targets = make_locations(3), pd.Series([1.0, 5, 9]), make_locations(4, seed=1)
    expected = predict_idw(gauges[["x", "y"]], rain, targets[["x", "y"]], 3)
    np.testing.assert_allclose(rainfall.interpolate_rainfall(gauges, rain, targets), expected)


def test_rainfall_blend_beats_inverse_distance_on_swiss_data(real_file):
    gauges = pd.read_csv(real_file("swiss-rain", "gauges.csv"))
    with rasterio.open(real_file("swiss-rain", "dem.tif")) as file:
        dem = as_layer(file.read(1), GeoBox(file.shape, file.transform, UTM))
    gauges["elevation"] = read_point_values(dem, gauges["x"], gauges["y"])
    gauges["aspect"] = read_point_values(aspect(dem), gauges["x"], gauges["y"])
    train, test = gauges[gauges["given"] == 1], gauges[gauges["given"] == 0]
    xy, rain = ["x", "y"], train["rain_mm"]
    estimates = {
        "distance": predict_idw(train[xy], rain, test[xy], len(train)),
        "blend": rainfall.interpolate_rainfall(train, rain, test),
    }
    rmse = (pd.DataFrame(estimates).sub(test["rain_mm"], axis=0) ** 2).mean() ** 0.5
    assert rmse["distance"] == pytest.approx(6.87, abs=0.005)  # computed with other software
    assert rmse["blend"] < rmse["distance"]
