"""Logistic regression on every cell of a simulated grid of Boun's size, against statsmodels.

statsmodels is handed its matrix of indicators ready made, and needs about 4 GB for it.
`--quick` uses a tenth of the cells.
"""

import resource
import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from timing import measure_cpu_seconds, print_comparison

from lsmtools.models.logistic import LogisticMLE

CELLS, LANDSLIDES = 2_729_160, 483
CLASSES = (9, 6, 6, 5, 5, 4, 7, 4, 4, 6, 5)


def simulate_table(cells: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Two numbers and eleven class maps. Every class has landslides, or statsmodels would fail."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(cells, 2)), columns=["slope", "curvature"], dtype="float32")
    odds = np.exp(0.7 * X["slope"] - 0.3 * X["curvature"])
    for number, size in enumerate(CLASSES):
        codes = rng.integers(0, size, cells)
        X[f"map_{number}"] = pd.Categorical.from_codes(codes, range(size))
        odds *= np.exp(rng.normal(0, 0.4, size))[codes]
    return X, (rng.random(cells) < expit(np.log(odds * LANDSLIDES / odds.sum()))).to_numpy()


def main() -> None:
    X, y = simulate_table(CELLS // 10 if "--quick" in sys.argv else CELLS)
    model = LogisticMLE().fit(X[:50_000], np.arange(50_000) % 2)  # so that numba is not timed
    our_seconds = measure_cpu_seconds(lambda: model.fit(X, y), runs=2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kB on Linux
    print(f"{len(X):,} cells, {y.sum()} landslides: peak {peak:.2f} GB (target 2)")

    from statsmodels.discrete.discrete_model import Logit

    design = pd.get_dummies(X, drop_first=True).assign(intercept=1).to_numpy(float)
    fits = []
    peer_seconds = measure_cpu_seconds(
        lambda: fits.append(Logit(y, design, check_rank=False).fit(disp=0)), runs=1
    )
    print(f"  -2LL {model.summary()['minus_2ll']:.4f}, statsmodels {-2 * fits[0].llf:.4f}")
    print_comparison(
        f"Logistic regression, {design.shape[1]} terms",
        our_seconds,
        "statsmodels",
        peer_seconds,
        target=5,
    )


if __name__ == "__main__":
    main()
