import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.proportion import proportion_confint

from lsmtools.errors import InputError
from lsmtools.validation.calibration import build_reliability_table, correct_prior


def test_correct_prior_recovers_true_probabilities():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400_000, 1))
    truth = expit(x[:, 0] - 5)
    y = rng.random(len(x)) < truth
    kept = np.append(np.flatnonzero(y), rng.choice(np.flatnonzero(~y), y.sum(), replace=False))
    raw = LogisticRegression(alpha=1e-6).fit(x[kept], y[kept]).predict_proba(x)[:, 1]
    assert np.median(raw / truth) > 30
    assert np.abs(np.log(correct_prior(raw, 0.5, y.mean()) / truth)).mean() < 0.05


def test_correct_prior_is_invertible():
    p = np.array([0, 0.3, 1])
    np.testing.assert_allclose(correct_prior(correct_prior(p, 0.2, 1e-4), 1e-4, 0.2), p)


def test_reliability_table_matches_libraries():
    rng = np.random.default_rng(1)
    p = rng.uniform(0.1, 0.9, 1000)
    y = rng.random(1000) < p
    table = build_reliability_table(y, p)
    expected = calibration_curve(y, p, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([table.observed, table.predicted], expected)
    interval = proportion_confint(table.landslides, table.rows, method="jeffreys")
    np.testing.assert_allclose([table.low, table.high], interval)


def test_calibration_rejects_invalid_input():
    with pytest.raises(InputError, match="between 0 and 1"):
        correct_prior(0.5, 1, 0.1)
    with pytest.raises(InputError, match="got 1 NaN"):
        build_reliability_table([0, 1], [0.5, np.nan])
