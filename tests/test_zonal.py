from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import stats
from support import NORTH, WEST, layer_of

from lsmtools import InputError
from lsmtools.factors import zonal
from lsmtools.validation.correlation import screen_by_spearman


def make_units(numbers):
    return layer_of(numbers).astype(np.int32)


@pytest.mark.parametrize(
    ("statistic", "reference"),
    [("mean", np.nanmean), ("max", np.nanmax), ("sd", partial(np.nanstd, ddof=1))],
)
def test_zonal_matches_numpy(statistic, reference):
    rng = np.random.default_rng(0)
    numbers = rng.choice([-1, 0, 1, 4, 5], (30, 30))
    values = rng.normal(3000, 1, (30, 30)).astype(np.float32)
    values[(rng.random((30, 30)) < 0.2) | (numbers == 5)] = np.nan
    expected = [*(reference(values[numbers == unit].astype(float)) for unit in (0, 1, 4)), np.nan]
    actual = zonal.zonal(make_units(numbers), layer_of(values), statistic)
    assert actual.index.tolist() == [0, 1, 4, 5]
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_zonal_bearing_and_aspect_variance_are_circular():
    units, aspect = make_units([[0, 0, 1, 1, 1]] * 2), layer_of([[350, 10, 180, 270, np.nan]] * 2)
    assert zonal.zonal(units, aspect, "bearing").tolist() == [0, 225]
    expected = (2 * (1 - np.cos(np.radians(10))) + 3 * (1 - np.cos(np.radians(45)))) / 5
    assert zonal.compute_aspect_variance(units, aspect) == pytest.approx(expected)


def test_rasterize_unit_values_maps_values_and_classes():
    units = make_units([[0, -1, 1, 3]] * 2)
    layer = zonal.rasterize_unit_values(units, pd.Series({3: 7.0, 0: 5.0}))
    np.testing.assert_array_equal(layer[0], [5, np.nan, np.nan, 7])
    classes = zonal.rasterize_unit_values(units, pd.Series({3: "a", 0: "b"}, dtype="category"))
    assert classes[0].to_numpy().tolist() == [1, -1, -1, 0] and classes.classes == ["a", "b"]


def test_zonal_rejects_class_layer():
    with pytest.raises(InputError, match="kind: values"):
        zonal.zonal(make_units([[0, 0]]), layer_of([[0, 1]], classes=["a", "b"]))


def test_count_points_ignores_points_outside_units():
    x, y = WEST + np.array([1, 9, 15, -1, 35, np.nan]), np.full(6, NORTH - 1)
    assert zonal.count_points(make_units([[0, -1, 2]] * 2), x, y).to_dict() == {0: 2, 2: 0}


def test_line_counts_and_centroid_distances():
    squares = gpd.GeoSeries([shapely.box(0, 0, 10, 10), shapely.box(10, 0, 20, 10)], [3, 8])
    lines = gpd.GeoSeries([shapely.LineString([(x, -50), (x, 50)]) for x in (1, 3, 22)])
    assert zonal.count_lines(squares, lines).to_dict() == {3: 2, 8: 0}
    assert zonal.compute_centroid_distance(squares, lines).to_dict() == pytest.approx({3: 2, 8: 7})


def test_screen_by_spearman_matches_scipy():
    rng = np.random.default_rng(0)
    failed = pd.Series(rng.integers(2, size=200))
    factors = pd.DataFrame({"tied": rng.integers(4, size=200) + failed, "noise": rng.random(200)})
    factors.loc[::7, "noise"] = np.nan
    screen = screen_by_spearman(factors.assign(constant=1), failed)
    for name in factors:
        expected = stats.spearmanr(factors[name], failed, nan_policy="omit")
        np.testing.assert_allclose(screen.loc[name, ["rho", "p"]].astype(float), expected)
    assert screen["significant"].tolist() == [True, False, False]
    assert screen["n"].tolist() == [200, 171, 200]
