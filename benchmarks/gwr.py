"""Bandwidth search and fit against mgwr, on a simulated table.

mgwr takes two minutes over 2,000 samples: `--quick` stops at 700. `--large` first measures the
memory of a search and fit of 20,000 samples, which takes as long again.
"""

import resource
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from timing import measure_cpu_seconds, print_comparison

from lsmtools.models.gwr import GWLogisticRegression

SIDE = 20_000.0


def simulate_table(samples: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Eleven factors, two of whose slopes vary over a 20 km square, as does the intercept."""
    rng = np.random.default_rng(0)
    coordinates, factors = rng.uniform(0, SIDE, (samples, 2)), rng.normal(size=(samples, 11))
    east, north = np.sin(2 * np.pi * coordinates.T / SIDE)
    log_odds = factors @ np.linspace(-0.5, 0.5, 11) + east * north
    log_odds += east * factors[:, 0] + north * factors[:, 1]
    names = ["x", "y", *(f"factor_{number}" for number in range(11))]
    table = pd.DataFrame(np.hstack([coordinates, factors]), columns=names)
    return table, (rng.random(samples) < expit(log_odds)).astype(int)


def fit_mgwr(X: pd.DataFrame, y: np.ndarray) -> None:
    from mgwr.gwr import GWR
    from mgwr.sel_bw import Sel_BW
    from spglm.family import Binomial

    data = X.to_numpy()[:, :2], y[:, None], X.to_numpy()[:, 2:]
    settings = {"family": Binomial(), "kernel": "gaussian", "fixed": True, "n_jobs": 1}
    bandwidth = Sel_BW(*data, **settings).search(criterion="AICc")
    fit = GWR(*data, bandwidth, **settings).fit()
    print(f"  mgwr: bandwidth {bandwidth:.0f}, AICc {fit.aicc:.2f}")


def main() -> None:
    model = GWLogisticRegression()
    if "--large" in sys.argv:
        seconds = measure_cpu_seconds(partial(model.fit, *simulate_table(20_000)), runs=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kB on Linux
        print(f"Search and fit, 20,000 samples: {seconds:.3g} s, peak {peak:.2f} GB (target 2)")
    import mgwr.gwr  # noqa: F401  (so that its import is not timed)

    for samples in [700] if "--quick" in sys.argv else [700, 2000]:
        X, y = simulate_table(samples)
        our_seconds = measure_cpu_seconds(partial(model.fit, X, y))
        print(f"  ours: bandwidth {model.bandwidth_:.0f}, AICc {model.aicc_:.2f}")
        peer_seconds = measure_cpu_seconds(partial(fit_mgwr, X, y), runs=1)
        print_comparison(
            f"Search and fit, {samples:,} samples", our_seconds, "mgwr", peer_seconds, target=50
        )

    cells = simulate_table(1_000_000)[0]
    bounds = (0, 0, SIDE, SIDE)
    seconds = measure_cpu_seconds(lambda: model.on_lattice(bounds).predict_proba(cells), runs=1)
    error = model.on_lattice(bounds).error(cells[:5000])
    print(
        f"A million cells through the lattice: {seconds:.3g} s; "
        f"error in probability {error.mean():.2g} on average, {error.max():.2g} at most"
    )


if __name__ == "__main__":
    main()
