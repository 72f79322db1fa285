"""Natural breaks of a whole map, against mapclassify's FisherJenks on a thousandth of it."""

import numpy as np
from mapclassify import FisherJenks
from odc.geo.geobox import GeoBox
from timing import measure_cpu_seconds, print_comparison

from lsmtools.maps.classes import classify
from lsmtools.sites.grid import as_layer

values = np.random.default_rng(0).random((5000, 6000), np.float32) ** 3
grid = GeoBox.from_bbox((0, 0, 60_000, 50_000), "EPSG:32648", resolution=10)
susceptibility = as_layer(values, grid)

FisherJenks(values[0, :100], 5)  # compiles it
our_seconds = measure_cpu_seconds(lambda: classify(susceptibility).compute(), runs=2)
peer_seconds = measure_cpu_seconds(lambda: FisherJenks(values[:5].ravel(), 5), runs=1)
print_comparison(
    "Classify 30,000,000 cells", our_seconds, "FisherJenks on 30,000", peer_seconds, target=1
)
