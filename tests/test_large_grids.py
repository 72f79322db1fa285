"""A grid too large to hold is mapped chunk by chunk, or refused before anything is read."""

import dask.array as da
import numpy as np
import pytest
import rasterio
from odc.geo.geobox import GeoBox
from site_support import GRID
from support import UTM

from lsmtools import InputError
from lsmtools.factors import flow, slope_units, stack, stacking, terrain
from lsmtools.maps import export
from lsmtools.maps.classes import classify
from lsmtools.maps.predict import predict_map
from lsmtools.models.logistic import LogisticMLE
from lsmtools.sampling import draw_sample
from lsmtools.simulate import small_site
from lsmtools.sites import Site, grid


def write_class_map(path, output_path):
    site = Site(path)
    factors = stack(terrain.slope(site.dem), terrain.aspect_class(site.dem), site.layer("geology"))
    sample = draw_sample(site, factors)
    model = LogisticMLE().fit(sample[list(factors)], sample["landslide"])
    with rasterio.open(
        export.write_map(classify(predict_map(model, factors)), output_path)
    ) as raster:
        return raster.read(1)


def test_lazy_map_matches_persisted_map(tmp_path, monkeypatch):
    path = small_site("sim-itogon", tmp_path, 0).path
    expected = write_class_map(path, tmp_path / "persisted.tif")
    monkeypatch.setattr(grid, "CHUNK", 48)
    monkeypatch.setattr(grid, "HELD_CELLS", 0)
    monkeypatch.setattr(stacking, "MAX_PERSISTED_BYTES", 0)
    monkeypatch.setattr(export, "_BATCH_CELL_COUNT", 1)
    assert len(np.unique(expected)) == 6
    np.testing.assert_array_equal(write_class_map(path, tmp_path / "lazy.tif"), expected)


@pytest.mark.parametrize("step", [flow.route, slope_units.delineate])
def test_in_memory_steps_reject_oversized_grid_before_reading(step):
    def fail_on_read():
        raise AssertionError("a chunk was read")

    cells = da.map_blocks(fail_on_read, chunks=((2000,) * 10,) * 2, meta=np.empty((0, 0), "f4"))
    with pytest.raises(InputError, match="400,000,000 cells, and the limit"):
        step(grid.as_layer(cells, GeoBox(cells.shape, GRID, UTM), "elevation"))
