"""Rough-set ensembles against scikit-learn's 100-tree forest, on reference table c."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from timing import measure_cpu_seconds, print_comparison

from lsmtools.models.ensembles import BaggedRoughSets

ROWS = 100_000
NOMINAL = ["aspect", "aquifer", "crust", "lithology"]

path = Path(__file__).parents[1] / "tests/reference/roughset/c_train.csv"
X = pd.read_csv(path, dtype=dict.fromkeys(NOMINAL, "category"))
y = X.pop("y")
# Each column is drawn on its own, so no row repeats and none is scored for free.
rng = np.random.default_rng(0)
new = pd.DataFrame({name: X[name].array[rng.integers(0, len(X), ROWS)] for name in X})
assert not new.duplicated().any()


def encode_as_codes(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: table[name].cat.codes for name in NOMINAL})


bagged, forest = BaggedRoughSets(), RandomForestClassifier(100, random_state=0)
our_seconds = measure_cpu_seconds(partial(bagged.fit, X, y))
peer_seconds = measure_cpu_seconds(partial(forest.fit, encode_as_codes(X), y))
print_comparison(
    f"Fit bagged rough sets to {len(X)} rows", our_seconds, "forest", peer_seconds, target=1
)
our_seconds = measure_cpu_seconds(partial(bagged.predict_proba, new))
peer_seconds = measure_cpu_seconds(partial(forest.predict_proba, encode_as_codes(new)))
print_comparison(f"Score {ROWS:,} distinct rows", our_seconds, "forest", peer_seconds, target=0.25)
