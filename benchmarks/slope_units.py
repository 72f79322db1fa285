"""Slope units beside GRASS GIS's `r.watershed` (Debian's grass-core): time, memory and quality.

    python benchmarks/slope_units.py

The large DEM is the Inje DEM mirrored to ten million cells. GRASS is timed on `r.watershed`
alone, with single flow directions, its fastest setting; it leaves slivers and enforces no cap.
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rioxarray
from odc.geo.geobox import GeoBox
from timing import measure_cpu_seconds, print_comparison

from lsmtools import open_site
from lsmtools.factors.slope_units import METHODS, NO_UNIT, delineate, unit_polygons
from lsmtools.factors.terrain import aspect
from lsmtools.factors.zonal import compute_aspect_variance
from lsmtools.sites.grid import as_layer, get_geobox

SIDE = 3163


def delineate_with_grass(dem, *flags):
    """The half-basins as a layer, and the CPU seconds of `r.watershed` less GRASS's start-up."""
    with TemporaryDirectory() as name:
        directory = Path(name)

        def run_grass(*arguments):
            subprocess.run(["grass", *map(str, arguments)], check=True, capture_output=True)

        def run_module(*arguments):
            run_grass(directory / "place" / "PERMANENT", "--exec", *arguments)

        dem.rio.to_raster(directory / "dem.tif")
        run_grass("-c", directory / "dem.tif", "-e", directory / "place")
        run_module("r.in.gdal", f"input={directory / 'dem.tif'}", "output=dem")
        start_up = measure_cpu_seconds(lambda: run_module("g.region", "raster=dem"), runs=1)
        watershed = ["r.watershed", *flags, "elevation=dem", "threshold=500", "half_basin=halves"]
        seconds = measure_cpu_seconds(lambda: run_module(*watershed), runs=1) - start_up
        run_module("r.out.gdal", "-c", "input=halves", f"output={directory / 'halves.tif'}")
        with rioxarray.open_rasterio(directory / "halves.tif", masked=True) as halves:
            numbers = halves[0].fillna(NO_UNIT).to_numpy().astype(np.int32)
    return as_layer(numbers, get_geobox(dem)), seconds


def print_statistics(name, units, dem):
    areas = unit_polygons(units)["area_ha"]
    print(
        f"Inje, {name}: {len(areas)} units of {areas.min():.2f} to {areas.max():.1f} ha, "
        f"circular variance of aspect {compute_aspect_variance(units, aspect(dem)):.3f}"
    )


def main():
    inje = open_site("inje").dem.compute()
    for method in METHODS:
        print_statistics(method, delineate(inje, method), inje)
    print_statistics(
        "half-basins from 3.5 ha", delineate(inje, "half-basins", channel_ha=3.5), inje
    )
    print_statistics("r.watershed", delineate_with_grass(inje)[0], inje)
    print_statistics("r.watershed -s", delineate_with_grass(inje, "-s")[0], inje)

    heights = inje.dropna("y", how="all").dropna("x", how="all").to_numpy()
    heights = np.pad(heights, [(0, SIDE - size) for size in heights.shape], mode="symmetric")
    large = as_layer(heights, GeoBox(heights.shape, get_geobox(inje).affine, get_geobox(inje).crs))
    peer_seconds = delineate_with_grass(large, "-s")[1]
    for method in METHODS:
        our_seconds = measure_cpu_seconds(lambda method=method: delineate(large, method), runs=1)
        print_comparison(
            f"{method}, {large.size:,} cells", our_seconds, "r.watershed -s", peer_seconds, target=2
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(f"Peak memory of this process: {gigabytes:.2f} GB (target: under 2)")


if __name__ == "__main__":
    main()
