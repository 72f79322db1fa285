import numpy as np
import pytest
from support import layer_of

from lsmtools.errors import InputError
from lsmtools.factors import flow, multiscale
from lsmtools.factors.multiscale import (
    build_multiscale_factors,
    list_resolved_scales,
    measure_terrain,
)


def compute_measures(heights, cell, metres):
    return {k: v.to_numpy() for k, v in measure_terrain(layer_of(heights, cell), metres).items()}


@pytest.mark.parametrize(("cell", "metres"), [(1, 270), (10, 10), ((10, 15), 90), (90, 90)])
def test_measure_terrain_is_exact_on_plane_with_gaps(cell, metres):
    dx, dy = np.broadcast_to(cell, 2)
    rows, cols = np.indices((70, 90))
    heights = 2000 - np.tan(np.radians(30)) * (0.6 * cols * dx + 0.8 * rows * dy)  # faces SE
    heights[20:40, 30:55] = heights[:9, :14] = np.nan
    actual = compute_measures(heights, cell, metres)
    expected = {"slope": 30, "position": 0, "roughness": 0, "eastness": 0.3, "northness": -0.4}
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value + 0 * heights, atol=0.005, err_msg=name)


@pytest.mark.parametrize("cell", [2, 5, 10, 30])
def test_measure_terrain_matches_dome_formula(cell):
    # For z = -k (x² + y²) and a Gaussian of width s, position and roughness are both 2 k s².
    k, metres, half = 1e-3, 30, 300 // cell
    y, x = cell * (np.indices((2 * half + 1, 2 * half + 1)) - half)
    actual = compute_measures(-k * (x**2 + y**2), cell, metres)
    index = half, half + 90 // cell
    assert actual["position"][index] == pytest.approx(2 * k * metres**2, rel=0.05)
    assert actual["roughness"][index] == pytest.approx(2 * k * metres**2, rel=0.08)
    assert actual["slope"][index] == pytest.approx(np.degrees(np.arctan(2 * k * 90)), rel=0.001)


def test_measure_terrain_matches_weighted_least_squares():
    heights = np.random.default_rng(0).normal(500, 5, (30, 30)).astype(np.float32)
    heights[:, :14] = np.nan
    south, east = 10.0 * (np.indices(heights.shape) - 15)
    in_window = np.isfinite(heights) & (abs(south) <= 60) & (abs(east) <= 60)
    root_weights = np.exp(-(south**2 + east**2) / (4 * 20**2))[in_window]
    design = np.column_stack([np.ones(in_window.sum()), east[in_window], south[in_window]])
    (level, *rise), (squares,), *_ = np.linalg.lstsq(
        design * root_weights[:, None], heights[in_window] * root_weights
    )
    actual = {name: values[15, 15] for name, values in compute_measures(heights, 10, 20).items()}
    assert actual["position"] == pytest.approx(heights[15, 15] - level, abs=0.002)
    assert actual["slope"] == pytest.approx(np.degrees(np.arctan(np.hypot(*rise))), abs=0.002)
    assert actual["roughness"] == pytest.approx(
        np.sqrt(squares / (root_weights @ root_weights)), abs=0.002
    )


@pytest.mark.parametrize("metres", [10, 120])
def test_measure_terrain_is_independent_of_chunks(monkeypatch, metres):
    heights = np.random.default_rng(1).normal(size=(70, 101)).cumsum(0).cumsum(1)
    expected = compute_measures(heights, 10, metres)
    monkeypatch.setattr(multiscale, "CHUNK", 32)
    for name, tiled in compute_measures(heights, 10, metres).items():
        np.testing.assert_allclose(tiled, expected[name], atol=0.0011, err_msg=name)


def test_multiscale_factors_cover_flat_and_isolated_cells():
    heights = np.full((40, 40), 1234.5)
    heights[:, 20:] = np.nan
    heights[5, 35] = heights[30, 20:] = 1234.5
    dem = layer_of(heights, 10)
    for layer in build_multiscale_factors(dem, flow.route(dem)):
        np.testing.assert_array_equal(layer, 0 * heights, err_msg=layer.name)


def test_unresolved_scales_are_omitted_or_rejected():
    actual = {
        cell: list_resolved_scales(layer_of(np.zeros((5, 5)), cell)) for cell in (1, 31, 90, 500)
    }
    assert actual == {1: [10, 30, 90, 270], 31: [30, 90, 270], 90: [90, 270], 500: []}
    with pytest.raises(InputError, match="cell_size"):
        measure_terrain(layer_of(np.zeros((5, 5)), 90), 10)
