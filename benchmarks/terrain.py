"""Slope, aspect and curvature beside xarray-spatial in memory, and gdaldem from file to file.

The target is for the three together. xarray-spatial has total curvature only, and gdaldem none.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import xrspatial
from mosaic import write_mosaic
from timing import check_agreement, measure_cpu_seconds, print_comparison

from lsmtools import open_site
from lsmtools.factors import terrain

TARGET = 2


def compare_in_memory(dem) -> None:
    whole, times = dem.compute(), []
    for name in ("slope", "aspect", "curvature"):
        factor, peer_function = getattr(terrain, name), getattr(xrspatial, name)
        our_seconds = measure_cpu_seconds(lambda factor=factor: factor(dem).values)
        times.append((our_seconds, measure_cpu_seconds(partial(peer_function, whole))))
        print(f"  {name}: {our_seconds:.3g} s, xarray-spatial {times[-1][1]:.3g} s")
        assert_same(name, factor(dem).values, peer_function(whole).values)
    our_seconds, peer_seconds = np.sum(times, axis=0)
    print_comparison(
        f"All three, {dem.size:,} cells in memory",
        our_seconds,
        "xarray-spatial",
        peer_seconds,
        TARGET,
    )


def assert_same(name: str, actual: np.ndarray, expected: np.ndarray) -> None:
    """Where we give a value: xarray-spatial gives some beside gaps too, and -1 on flat ground."""
    difference = (actual - expected)[~np.isnan(actual)]
    check_agreement(
        (difference + 180) % 360 - 180 if name == "aspect" else difference, 0, tolerance=0.01
    )


def compare_from_files(path: Path) -> None:
    def run_lsmtools() -> None:
        dem = open_site(path).dem
        for name in ("slope", "aspect"):
            layer = getattr(terrain, name)(dem).compute()
            layer.rio.to_raster(path.with_name(f"our_{name}.tif"))

    def run_gdaldem() -> None:
        for name in ("slope", "aspect"):
            command = ["gdaldem", name, "-q", "elevation.tif", f"{name}.tif"]
            subprocess.run(command, cwd=path.parent, check=True)

    our_seconds, peer_seconds = (
        measure_cpu_seconds(run_lsmtools, runs=2),
        measure_cpu_seconds(run_gdaldem, runs=2),
    )
    print_comparison("Slope and aspect, file to file", our_seconds, "gdaldem", peer_seconds, TARGET)
    with (
        rasterio.open(path.with_name("our_slope.tif")) as a,
        rasterio.open(path.with_name("slope.tif")) as b,
    ):
        check_agreement(a.read(1), b.read(1, masked=True).filled(np.nan), tolerance=0.01)


if __name__ == "__main__":
    for side in [1000] if "--quick" in sys.argv else [1000, 5000]:
        with TemporaryDirectory() as temporary_directory:
            path = write_mosaic(
                Path(temporary_directory), side, open_site("sim-abuan"), [], tiled=True
            )
            compare_in_memory(open_site(path).dem)
            compare_from_files(path)
