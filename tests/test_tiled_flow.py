"""Routing by tiles gives what routing the whole grid gives."""

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt, gaussian_filter
from support import layer_of

from lsmtools import open_site
from lsmtools.factors import flow, terrain, tiled_flow
from lsmtools.factors.tiled_flow import TiledDrainage
from lsmtools.factors.wetness import compute_wetness_index
from lsmtools.sites import grid
from lsmtools.sites.distance import compute_distance


def make_dem(kind, shape):
    generator = np.random.default_rng(shape)
    noise = generator.normal(size=shape)
    rows, cols = np.indices(shape)
    hills = 200 * gaussian_filter(noise, 3) + noise
    spiral = np.sin(np.hypot(rows - 20, cols - 25) - np.arctan2(rows - 20, cols - 25))
    heights = {
        "hills": hills,
        "terraces": np.round(hills / 15),
        "lake": hills + 5 * np.hypot(rows - shape[0] / 2, cols - shape[1] / 2),
        "sea": np.maximum(hills, 0),
        "plane": -1.0 * rows - 0.1 * cols,
        "spiral": np.where(spiral > 0, 50, noise),
        "gaps": np.where(gaussian_filter(noise[::-1], 1) > 0.3, np.nan, np.round(hills)),
        "island": np.where((rows > 0.6 * shape[0]) & (cols > 0.6 * shape[1]), hills, np.nan),
    }[kind]
    return layer_of(heights.astype(np.float32), (10, 14))


@pytest.mark.parametrize(("shape", "tile_size"), [((41, 50), 20), ((32, 48), 16), ((9, 3), 64)])
@pytest.mark.parametrize(
    "kind", ["hills", "terraces", "lake", "sea", "plane", "spiral", "gaps", "island"]
)
def test_tiled_routing_matches_whole_grid(kind, shape, tile_size, monkeypatch):
    monkeypatch.setattr(grid, "CHUNK", tile_size)
    monkeypatch.setattr(tiled_flow, "_FLAT_MARGIN", 3)
    check_routing(make_dem(kind, shape))


@pytest.mark.slow
def test_tiled_routing_matches_whole_grid_on_real_dem(real_file, monkeypatch):
    real_file("balakot", "")
    monkeypatch.setattr(grid, "CHUNK", 200)
    # Whole tens of metres make wide flats, and the DEM has nodata around its catchment.
    check_routing(open_site("balakot").dem.round(-1).compute())


def check_routing(dem):
    whole, tiled = flow.route(dem), TiledDrainage(dem)
    np.testing.assert_array_equal(tiled.filled.to_dask(), whole.filled)
    np.testing.assert_array_equal(tiled.compute_upstream_area(), whole.compute_upstream_area())
    actual, expected = (
        flow.height_above_channel(drainage, flow.channels(drainage, 0.02))
        for drainage in (tiled, whole)
    )
    np.testing.assert_array_equal(actual, expected)
    actual, expected = (
        compute_wetness_index(drainage, terrain.slope(dem)) for drainage in (tiled, whole)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("mark_count", [1, 3, 300])
@pytest.mark.parametrize("cell_size", [(10, 10), (3, 17), (17, 3)])
@pytest.mark.parametrize(("held_cells", "chunk_count"), [(0, 15), (10**6, 1)])
def test_distance_matches_scipy(mark_count, cell_size, held_cells, chunk_count, monkeypatch):
    monkeypatch.setattr(grid, "CHUNK", 16)
    monkeypatch.setattr(grid, "HELD_CELLS", held_cells)
    marked = np.zeros((65, 40), bool)
    marked.flat[np.random.default_rng(mark_count).choice(marked.size, mark_count)] = True
    actual = compute_distance(layer_of(marked, cell_size), "distance", "Distance")
    assert actual.chunk().data.npartitions == chunk_count
    np.testing.assert_allclose(actual, distance_transform_edt(~marked, cell_size[::-1]), rtol=1e-6)
