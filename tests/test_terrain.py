import shutil
import subprocess

import numpy as np
import pytest
import rasterio
import shapely
from scipy.ndimage import gaussian_filter
from site_support import write_raster
from support import NORTH, WEST, layer_of

from lsmtools import open_site
from lsmtools.factors import terrain
from lsmtools.sites.distance import compute_distance, compute_line_distance
from lsmtools.sites.grid import get_geobox

CELL = (10, 4)
NORTHING, EASTING = -4.0 * np.arange(-10, 11)[:, None], 10.0 * np.arange(-10, 11)
ROUGH_DEM = gaussian_filter(np.random.default_rng(0).normal(0, 200, (50, 60)), 2).astype(np.float32)


@pytest.mark.parametrize("bearing", range(0, 360, 45))
def test_slope_and_aspect_of_plane(bearing):
    east, north = np.sin(np.radians(bearing)), np.cos(np.radians(bearing))
    dem = layer_of(-np.tan(np.radians(25)) * (EASTING * east + NORTHING * north), CELL)
    assert float(terrain.slope(dem)[5, 5]) == pytest.approx(25, abs=1e-3)
    assert abs((float(terrain.aspect(dem)[5, 5]) - bearing + 180) % 360 - 180) < 1e-3
    assert int(terrain.aspect_class(dem)[5, 5]) == bearing // 45
    components = [float(layer[5, 5]) for layer in terrain.aspect_components(dem)]
    assert components == pytest.approx([east, north], abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_curvature_of_quadratic_surface(seed):
    generator = np.random.default_rng(seed)
    hessian, tilt = generator.normal(0, 0.005, (2, 2)), generator.normal(0, 0.5, 2)
    hessian += hessian.T
    position = np.stack(np.broadcast_arrays(EASTING, NORTHING), axis=-1)
    dem = layer_of(position @ tilt + np.sum(position @ hessian * position, axis=-1) / 2, CELL)
    down = tilt / np.linalg.norm(tilt)
    along = np.array([-down[1], down[0]])
    expected = [-np.trace(hessian), -along @ hessian @ along, down @ hessian @ down]
    actual = [float(terrain.curvature(dem, kind)[10, 10]) for kind in ("total", "plan", "profile")]
    assert actual == pytest.approx(100 * np.array(expected), abs=1e-4)


def test_curvature_signs_on_dome():
    dome = layer_of(-(EASTING**2 + NORTHING**2) / 400, CELL)
    actual = [float(terrain.curvature(dome, kind)[4, 7]) for kind in ("total", "plan", "profile")]
    assert actual == pytest.approx([1, 0.5, -0.5], abs=1e-4)


def test_terrain_factors_on_flat_ground():
    lake = layer_of(np.full((5, 5), 812.5))
    assert (
        terrain.aspect_class(lake).attrs["classes"][int(terrain.aspect_class(lake)[2, 2])] == "flat"
    )
    layers = [
        terrain.slope(lake),
        terrain.curvature(lake, "plan"),
        *terrain.aspect_components(lake),
    ]
    assert [float(layer[2, 2]) for layer in layers] == [0, 0, 0, 0]


@pytest.mark.skipif(not shutil.which("gdaldem"), reason="needs GDAL's gdaldem")
@pytest.mark.parametrize("factor", ["slope", "aspect"])
def test_slope_and_aspect_match_gdaldem(tmp_path, factor):
    write_raster(tmp_path / "z.tif", ROUGH_DEM)
    subprocess.run(["gdaldem", factor, "-q", "z.tif", "out.tif"], cwd=tmp_path, check=True)
    with rasterio.open(tmp_path / "out.tif") as raster:
        expected = raster.read(1, masked=True).filled(np.nan)
    np.testing.assert_allclose(getattr(terrain, factor)(layer_of(ROUGH_DEM)), expected, atol=0.01)


@pytest.mark.parametrize("factor", [terrain.slope, terrain.aspect_class, terrain.curvature])
def test_terrain_factors_are_independent_of_chunks(factor):
    dem = layer_of(ROUGH_DEM)
    np.testing.assert_array_equal(factor(dem.chunk(7)), factor(dem))


def test_slope_mean_at_balakot(real_file):
    real_file("balakot", "AW3D30.tif")
    assert float(terrain.slope(open_site("balakot").dem).mean()) == pytest.approx(32.894, abs=1e-3)


def test_distances_match_shapely():
    generator, dem = np.random.default_rng(0), layer_of(ROUGH_DEM, CELL)
    cells = shapely.points(*np.meshgrid(dem.x, dem.y))
    lines = shapely.linestrings(generator.uniform(-300, 700, (4, 6, 2)) + np.array([WEST, NORTH]))
    actual = compute_line_distance(lines, get_geobox(dem), "d", "D")
    np.testing.assert_allclose(actual, shapely.distance(cells, shapely.union_all(lines)), atol=1e-3)
    marked = generator.random(ROUGH_DEM.shape) < 0.005
    actual = compute_distance(dem.copy(data=marked), "d", "D")
    np.testing.assert_allclose(
        actual, shapely.distance(cells, shapely.union_all(cells[marked])), atol=1e-3
    )


@pytest.mark.parametrize("vertical_scale", [1e-4, 1, 300])
def test_angles_match_numpy_arctan(vertical_scale):
    heights = ROUGH_DEM * np.float32(vertical_scale)
    east, north = terrain.compute_gradient(
        np.pad(heights, 1, constant_values=np.nan), 10, 10
    ).astype(float)
    slope, bearing = np.degrees([np.arctan(np.hypot(east, north)), np.arctan2(-east, -north)])
    np.testing.assert_allclose(terrain.slope(layer_of(heights)), slope, rtol=1e-6)
    np.testing.assert_allclose(terrain.aspect(layer_of(heights)), bearing % 360, atol=5e-5)


def test_map_windows_with_halo_wider_than_chunks():
    def subtract_corners(z, dx, dy):
        return z[:-18, :-18] - z[18:, 18:]

    actual = terrain.map_windows(layer_of(ROUGH_DEM).chunk(4), subtract_corners, "far", halo=9)
    expected = subtract_corners(np.pad(ROUGH_DEM, 9, constant_values=np.nan), *CELL)
    np.testing.assert_array_equal(actual, expected)
