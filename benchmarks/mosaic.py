"""A site of any size, for benchmarks: a simulated stand-in, mirrored again and again."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import xarray as xr
import yaml
from rasterio.windows import Window

from lsmtools.sites import Site
from lsmtools.sites.grid import CHUNK, NO_CLASS


def mirror_indices(positions: np.ndarray, size: int) -> np.ndarray:
    """0, 1, ... size - 1, and back again."""
    phase = positions % (2 * size)
    return np.minimum(phase, 2 * size - 1 - phase)


def write_mosaic(
    directory: Path, side: int, site: Site, layers: list[xr.DataArray], **format
) -> Path:
    """The site file of a square of `side` cells, with a GeoTIFF for the DEM and for each layer."""
    georeference = {
        "width": side,
        "height": side,
        "crs": site.grid.crs.wkt,
        "transform": site.grid.affine,
    }
    entries = {}
    for layer in [site.dem, *layers]:
        is_class, name = "classes" in layer.attrs, str(layer.name)
        values = (layer - NO_CLASS).astype(np.uint8).values if is_class else layer.values
        band = {"count": 1, "dtype": values.dtype, "nodata": 0 if is_class else np.nan}
        cols = mirror_indices(np.arange(side), values.shape[1])
        with rasterio.open(
            directory / f"{name}.tif", "w", **georeference, **band, **format
        ) as raster:
            for top in range(0, side, CHUNK):
                rows = mirror_indices(np.arange(top, min(top + CHUNK, side)), values.shape[0])
                raster.write(values[rows][:, cols], 1, window=Window(0, top, side, len(rows)))
        entries[name] = {"path": f"{name}.tif", "kind": "classes" if is_class else "values"}

    # Each landslide goes to its own place in one of the copies.
    rng, kept = np.random.default_rng(0), site.inventory.query("fate == 'kept'")
    rows, cols = (
        kept[axis] + 2 * size * rng.integers(max(side // (2 * size), 1), size=len(kept))
        for axis, size in zip(("row", "col"), site.grid.shape, strict=True)
    )
    points = gpd.points_from_xy(*(site.grid.affine * (cols + 0.5, rows + 0.5)))
    gpd.GeoSeries(points, crs=site.grid.crs.proj).to_file(directory / "landslides.gpkg")
    spec = {"title": "Mosaic", "simulated": True, "dem": entries.pop("elevation")["path"]}
    spec |= {"surveyed": "all", "landslides": "landslides.gpkg", "layers": entries}
    (directory / "site.yml").write_text(yaml.safe_dump(spec))
    return directory / "site.yml"
