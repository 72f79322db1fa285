"""A site of realistic relief, with landslides on its steep cells, for the plausibility tests."""

import re
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
import yaml
from affine import Affine
from scipy.ndimage import gaussian_filter
from site_support import open_test_site, write_raster
from support import NORTH, UTM, WEST

from lsmtools import InputError

SIDE = 120
ROWS, COLS = np.mgrid[:SIDE, :SIDE]
RADIUS = np.hypot(ROWS - SIDE / 2, COLS - SIDE / 2)


def make_field(seed, smoothness=6):
    """A smooth random surface with mean 0 and standard deviation 1."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), smoothness)
    return ((field - field.mean()) / field.std()).astype(np.float32)


@dataclass
class Terrain:
    directory: Path
    seed: int = 1
    cell_size: float = 25
    landslide_count: int = 120

    def __post_init__(self):
        self.transform = Affine(self.cell_size, 0, WEST, 0, -self.cell_size, NORTH)
        self.relief = 3.2 * self.cell_size * make_field(self.seed)
        self.heights = 1100 + self.relief
        self.slope = np.degrees(np.arctan(np.hypot(*np.gradient(self.relief, self.cell_size))))
        weights = (np.exp(0.15 * self.slope) * (RADIUS < 50)).ravel().astype(float)
        self.generator = np.random.default_rng(self.seed)
        cells = self.generator.choice(SIDE**2, self.landslide_count, False, weights / weights.sum())
        self.rows, self.cols = np.divmod(cells, SIDE)
        self.points = self.make_points(self.rows, self.cols)

    def make_points(self, rows, cols):
        return shapely.points(*(self.transform * (cols + 0.5, rows + 0.5)))

    def make_random_points(self, count):
        return self.make_points(*self.generator.integers(10, SIDE - 10, (2, count)))

    def make_box(self, top, left, bottom, right):
        return shapely.box(*(self.transform * (left, bottom)), *(self.transform * (right, top)))

    def write_raster(self, name, values, transform=None, **profile):
        return write_raster(self.directory / name, values, transform or self.transform, **profile)

    def write_shapes(self, name, shapes, /, crs=UTM, **columns):
        gpd.GeoDataFrame(columns, geometry=list(shapes), crs=crs).to_file(self.directory / name)
        return name

    def open(self, **keys):
        if "dem" not in keys:
            keys["dem"] = self.write_raster("dem.tif", self.heights)
        if "landslides" not in keys:
            keys["landslides"] = self.write_shapes("slides.gpkg", self.points)
        return open_test_site(self.directory, **keys)

    def open_layer(self, values, kind="values", transform=None, **keys):
        entry = {"path": self.write_raster("layer.tif", values, transform), "kind": kind, **keys}
        return self.open(layers={"factor": entry})


def get_suggestions(function, *arguments, **keywords):
    """The `key: value` settings that the call's InputError offers, in order."""
    with pytest.raises(InputError) as error:
        function(*arguments, **keywords)
    settings = re.findall(r"(?:add|set) `(\w+: [^`]+)`", str(error.value))
    return [yaml.safe_load(setting) for setting in settings]
