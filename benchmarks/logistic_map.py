"""A logistic map from ten GeoTIFFs to a Cloud-Optimised one, beside a windowed scikit-learn loop.

Both read the same files and write the same map. Ours is timed from opening the site.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
from mosaic import write_mosaic
from rasterio.windows import Window, subdivide
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import check_agreement, measure_cpu_seconds, print_comparison

from lsmtools import open_site
from lsmtools.factors import stack, terrain
from lsmtools.maps.export import COG, write_map
from lsmtools.maps.predict import predict_map
from lsmtools.sampling import draw_sample

WINDOW = 512


def read_factors(path):
    site = open_site(path)
    return stack(site.dem, *site.layers())


def map_with_lsmtools(model, path):
    write_map(predict_map(model, read_factors(path)), path.with_name("ours.tif"))


def map_with_sklearn(model, directory):
    rasters = {name: rasterio.open(directory / f"{name}.tif") for name in model.feature_names_in_}
    profile = rasters["elevation"].profile | {"compress": None}
    with rasterio.open(directory / "tiles.tif", "w", **profile) as output:
        for window in subdivide(Window(0, 0, output.width, output.height), WINDOW, WINDOW):
            bands = {
                key: raster.read(1, window=window, masked=True) for key, raster in rasters.items()
            }
            valid = ~np.any([np.ma.getmaskarray(band) for band in bands.values()], axis=0)
            table = pd.DataFrame({name: band.data[valid] for name, band in bands.items()})
            result = np.full(valid.shape, np.nan, np.float32)
            result[valid] = model.predict_proba(table)[:, 1]
            output.write(result, 1, window=window)
    rasterio.shutil.copy(
        directory / "tiles.tif", directory / "theirs.tif", resampling="average", **COG
    )
    for raster in rasters.values():
        raster.close()


def compare_in_memory(by_label, by_code, factors, classes):
    """The prediction alone, which is all that the fast path changes."""
    top = factors.isel(y=slice(1000)).persist()
    cells = pd.DataFrame({name: layer.values.ravel() for name, layer in top.items()}).dropna()
    for name in classes:
        cells[name] = np.array(factors[name].attrs["classes"], np.uint8)[cells[name]]
    our_seconds = measure_cpu_seconds(lambda: predict_map(by_label, top))
    peer_seconds = measure_cpu_seconds(lambda: by_code.predict_proba(cells))
    print(
        f"Prediction alone of {top['elevation'].size:,} cells in memory: {our_seconds:.3g} s, "
        f"predict_proba {peer_seconds:.3g} s, ratio {peer_seconds / our_seconds:.3g}"
    )


def compare_from_files(directory, side, compress):
    site = open_site("sim-boun")
    dem, maps = site.dem, [layer for layer in site.layers() if "classes" in layer.attrs][:4]
    numbers = [terrain.slope(dem), *terrain.aspect_components(dem)]
    numbers += [terrain.curvature(dem, kind) for kind in ("plan", "profile")]
    path = write_mosaic(directory, side, site, numbers + maps, tiled=True, compress=compress)
    factors, classes = read_factors(path), [layer.name for layer in maps]
    sample = draw_sample(open_site(path), factors)

    def fit_pipeline(X):
        one_hot = OneHotEncoder(handle_unknown="ignore"), classes
        columns = make_column_transformer(one_hot, remainder=StandardScaler())
        return make_pipeline(columns, LogisticRegression(tol=1e-8)).fit(X, sample["landslide"])

    # The peer keeps the files' own codes, which it encodes faster than it would labels.
    table = sample[list(factors)]
    by_label = fit_pipeline(table)
    by_code = fit_pipeline(table.astype(dict.fromkeys(classes, np.uint8)))
    if compress is None:
        compare_in_memory(by_label, by_code, factors, classes)
    del factors
    our_seconds = measure_cpu_seconds(partial(map_with_lsmtools, by_label, path), runs=2)
    peer_seconds = measure_cpu_seconds(partial(map_with_sklearn, by_code, directory), runs=2)
    task = f"Logistic map of {side**2:,} cells, from {compress or 'plain'} files"
    print_comparison(task, our_seconds, "scikit-learn", peer_seconds, target=4)
    with rasterio.open(directory / "ours.tif") as a, rasterio.open(directory / "theirs.tif") as b:
        check_agreement(a.read(1), b.read(1), tolerance=1e-4)


if __name__ == "__main__":
    cases = [(1000, None)] + [(4000, None), (4000, "deflate")] * ("--quick" not in sys.argv)
    for case in cases:
        with TemporaryDirectory() as temporary_directory:
            compare_from_files(Path(temporary_directory), *case)
