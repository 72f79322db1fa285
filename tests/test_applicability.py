import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

from lsmtools.errors import InputError
from lsmtools.validation.applicability import AreaOfApplicability


@pytest.mark.parametrize("factor_count", [3, 24])  # a tree, and a matrix product
def test_dissimilarity_matches_definition(factor_count):
    rng = np.random.default_rng(factor_count)
    train, new = (pd.DataFrame(rng.normal(900, 50, (n, factor_count))) for n in (300, 1000))
    weights, folds = pd.Series(rng.random(factor_count)), rng.integers(0, 4, 300)
    area = AreaOfApplicability(weights).fit(train, folds)
    a, b = (table / train.std() * weights for table in (train, new))
    between_folds = (
        np.where(folds[:, None] == folds, np.inf, cdist(a, a)).min(axis=1) / pdist(a).mean()
    )
    q1, q3 = np.percentile(between_folds, [25, 75])
    np.testing.assert_allclose(area.dissimilarity(new), cdist(b, a).min(axis=1) / pdist(a).mean())
    assert area.limit_ == pytest.approx(q3 + 1.5 * (q3 - q1))
    assert not area.dissimilarity(train).any()


def test_inside_excludes_new_combination():
    rng = np.random.default_rng(0)
    train = pd.DataFrame(rng.uniform(0, 1, (300, 1)) + rng.normal(0, 0.03, (300, 2)))
    area = AreaOfApplicability().fit(train, np.arange(300) % 5)
    assert area.inside(pd.DataFrame([[0.5, 0.5], [0.2, 0.8]])).tolist() == [True, False]


def test_dissimilarity_matches_classes_by_label():
    rock = pd.Categorical(["shale", "shale", "chalk", "chalk"], ["chalk", "gneiss", "shale"])
    area = AreaOfApplicability().fit(pd.DataFrame({"rock": rock, "flat": 1.0}), [0, 1, 0, 1])
    new = pd.DataFrame({"rock": pd.Categorical(["Shale ", "gneiss", "tuff"]), "flat": 1.0})
    # Four of the six training pairs differ, so the mean distance is 2/3 of that between classes.
    np.testing.assert_allclose(area.dissimilarity(new), [0, 1.5, 1.5], atol=1e-7)
    assert area.inside(new).tolist() == [True, False, False]
    assert area.ignored_ == ["flat"]


@pytest.mark.parametrize(
    ("importance", "slope", "folds", "message"),
    [
        (None, [1, 2, 3], [0, 0, 0], "at least 2 labels"),
        ({"slop": 1}, [1, 2, 3], [0, 1, 0], "no importance"),
        ({"slope": -0.1}, [1, 2, 3], [0, 1, 0], "importance above 0"),
        (None, [1, 2, np.nan], [0, 1, 0], "missing values"),
    ],
)
def test_fit_rejects_invalid_input(importance, slope, folds, message):
    with pytest.raises(InputError, match=message):
        AreaOfApplicability(importance).fit(pd.DataFrame({"slope": slope}), folds)
