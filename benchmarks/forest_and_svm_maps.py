"""`predict_map` beside the same fitted pipeline's own method, on two simulated stand-ins.

The peer is handed its table of cells ready made. Ours starts from the layers and ends with a map.
"""

import sys

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import check_agreement, measure_cpu_seconds, print_comparison

from lsmtools import open_site
from lsmtools.factors import stack, terrain
from lsmtools.maps.predict import predict_map
from lsmtools.sampling import draw_sample, read_cells
from lsmtools.sites.grid import get_valid_mask

MODELS = {
    "Random forest": (RandomForestClassifier(100, random_state=0), "predict_proba", 3),
    "SVM": (SVC(), "decision_function", 10),
}


def compare_models(name: str, cell_size: float | None = None) -> None:
    site = open_site(name, cell_size)
    dem, numbers = site.dem, [layer for layer in site.layers() if "classes" not in layer.attrs]
    curvatures = [terrain.curvature(dem, kind) for kind in ("plan", "profile")]
    factors = stack(dem, terrain.slope(dem), *terrain.aspect_components(dem), *curvatures, *numbers)
    sample, cells = draw_sample(site, factors), np.nonzero(get_valid_mask(factors).values)
    table = read_cells(factors, *cells)
    for title, (estimator, method, target) in MODELS.items():
        model = make_pipeline(StandardScaler(), estimator)
        model.fit(sample[list(factors)], sample["landslide"])
        task = f"{title}, {len(sample):,} samples, {len(factors)} factors, {len(table):,} cells"
        actual, expected = time_predictions(task, model, method, target, factors, table)
        check_agreement(actual[cells], expected.reshape(len(table), -1)[:, -1], tolerance=1e-6)


def time_predictions(task, model, method, target, factors, table):
    maps, scores = [], []
    our_seconds = measure_cpu_seconds(
        lambda: maps.append(predict_map(model, factors, method).values), runs=2
    )
    peer_seconds = measure_cpu_seconds(lambda: scores.append(getattr(model, method)(table)), runs=1)
    print_comparison(task, our_seconds, method, peer_seconds, target)
    return maps[0], scores[0]


if __name__ == "__main__":
    compare_models("sim-inje")
    if "--quick" not in sys.argv:
        compare_models("sim-itogon", cell_size=20)
