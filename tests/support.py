"""Small made-up inputs that several test files need."""

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from lsmtools.sites.grid import as_layer

UTM = "EPSG:32643"
WEST, NORTH = 500_000.0, 3_800_000.0


def layer_of(values, cell=10.0, name="elevation", **attrs):
    """An array as a layer in UTM; `cell` is a size, or a width and a height."""
    dx, dy = np.broadcast_to(cell, 2)
    values = np.asarray(values, np.int16 if "classes" in attrs else np.float32)
    grid = GeoBox(values.shape, Affine(dx, 0, WEST, 0, -dy, NORTH), UTM)
    return as_layer(values, grid, name, **attrs)
