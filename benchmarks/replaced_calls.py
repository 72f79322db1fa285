"""Small functions that replace a library's call, beside that call. Each must gain threefold."""

import numpy as np
import pandas as pd
import rasterio.warp
import shapely
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling
from scipy import ndimage
from statsmodels.stats.multitest import multipletests
from timing import measure_cpu_seconds, print_comparison

from lsmtools.sites.plausibility.padding import _dilate_mask
from lsmtools.sites.vectors import _convert_to_geojson
from lsmtools.sites.warping import warp_array
from lsmtools.validation.comparisons import _adjust_by_holm

if __name__ == "__main__":
    generator = np.random.default_rng(0)
    grid, target = (GeoBox.from_bbox((0, 0, 3e4, 3e4), 32652, resolution=size) for size in (30, 29))
    values, p_values = generator.random(grid.shape, np.float32), pd.Series(generator.random(6))
    mask, warped = values < 0.02, np.empty(target.shape, np.float32)
    polygons = shapely.buffer(shapely.points(generator.random((2000, 2))), 0.01)
    georeference = {"src_transform": grid.affine, "dst_transform": target.affine}
    georeference |= {"src_crs": grid.crs.wkt, "dst_crs": grid.crs.wkt}
    cases = {
        ("Dilating a mask", "SciPy"): (
            lambda: _dilate_mask(mask, 2),
            lambda: ndimage.maximum_filter(mask, 5),
        ),
        ("Polygons as GeoJSON", "Shapely"): (
            lambda: _convert_to_geojson(polygons),
            lambda: list(map(shapely.geometry.mapping, polygons)),
        ),
        ("Nearest cells of a parallel grid", "GDAL"): (
            lambda: warp_array(values, grid, target, Resampling.nearest),
            lambda: rasterio.warp.reproject(values, warped, **georeference),
        ),
        ("Holm's correction", "statsmodels"): (
            lambda: _adjust_by_holm(p_values),
            lambda: multipletests(p_values, method="holm"),
        ),
    }
    for (task, peer), functions in cases.items():
        our_seconds, peer_seconds = map(measure_cpu_seconds, functions)
        print_comparison(task, our_seconds, peer, peer_seconds, 3)
