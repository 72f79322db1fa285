"""Small site directories, written as users' tools would write them."""

import geopandas as gpd
import h5py
import numpy as np
import rasterio
import yaml
from affine import Affine
from support import NORTH, UTM, WEST

from lsmtools import open_site
from lsmtools.sites import Site

SIDE = 40
GRID = Affine(10, 0, WEST, 0, -10, NORTH)
ROWS, COLS = np.mgrid[:SIDE, :SIDE]
HILLS = (500 + 3 * COLS + 20 * np.sin(ROWS / 5)).astype(np.float32)
CELLS = [(5, 7), (12, 30), (25, 18), (33, 3)]


def write_raster(path, values, transform=GRID, crs=UTM, **profile):
    bands = values.reshape(-1, *values.shape[-2:])
    count, height, width = bands.shape
    profile = {"driver": "GTiff", "crs": crs, "transform": transform} | profile
    with rasterio.open(
        path, "w", count=count, height=height, width=width, dtype=values.dtype, **profile
    ) as raster:
        raster.write(bands)
    return path.name


def write_hdf5(path, datasets, attributes=()):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attributes)
    return path


def make_points(cells=CELLS, **columns):
    """Points in the middle of cells of the usual grid."""
    rows, cols = np.transpose(cells)
    points = gpd.points_from_xy(*(GRID * (cols + 0.5, rows + 0.5)))
    return gpd.GeoDataFrame(columns, geometry=points, crs=UTM)


def write_site(directory, **keys):
    """A site file with these keys, and plain files for the DEM and landslides if not named."""
    if "dem" not in keys:
        keys["dem"] = write_raster(directory / "dem.tif", HILLS)
    if "landslides" not in keys:
        make_points().to_file(directory / "slides.gpkg")
        keys["landslides"] = "slides.gpkg"
    text = yaml.safe_dump({"title": "Test", "surveyed": "all"} | keys, sort_keys=False)
    (directory / "site.yml").write_text(text, encoding="utf-8")
    return directory / "site.yml"


def open_test_site(directory, **keys):
    return open_site(write_site(directory, **keys))


def open_unchecked(directory, **keys):
    """A site that skips the plausibility stage, for a DEM far from the usual landslides."""
    return Site(write_site(directory, **keys))


def list_kept_cells(site):
    kept = site.inventory.query("fate == 'kept'")
    return list(zip(kept["row"], kept["col"], strict=True))
