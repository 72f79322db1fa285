import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from lsmtools.errors import InputError
from lsmtools.models.cholesky import solve_cholesky
from lsmtools.models.exponential import compute_negative_exp
from lsmtools.models.gwr import GWLogisticRegression
from lsmtools.models.local_newton import Samples, compute_derivatives, pad_columns
from lsmtools.models.logistic import LogisticMLE

SIDE = 10_000
KERNELS = [("gaussian", False, 3000), ("bisquare", False, 8000)]
KERNELS += [("gaussian", True, 60), ("bisquare", True, 150)]


def make_table(seed, samples=250):
    """A table in UTM-sized metres, and outcomes on which the effect of slope falls eastward."""
    rng = np.random.default_rng(seed)
    east, north = rng.random((2, samples))
    slope, height = rng.normal(size=(2, samples))
    effect = 0.8 + 1.5 * np.cos(np.pi * east)
    y = (rng.random(samples) < expit(effect * slope - 0.5 * height)).astype(int)
    X = {"x": 5e5 + SIDE * east, "y": 4e6 + SIDE * north, "slope": 30 + 8 * slope}
    return pd.DataFrame({**X, "height": 900 + 200 * height}), y


def compute_weights(row, X, kernel, adaptive, bandwidth):
    distance = cdist([row[["x", "y"]]], X[["x", "y"]])[0]
    scaled = distance / (np.sort(distance)[bandwidth - 1] if adaptive else bandwidth)
    return np.exp(-(scaled**2) / 2) if kernel == "gaussian" else (1 - scaled.clip(0, 1) ** 2) ** 2


def fit_weighted_glm(design, y, weights, **options):
    return sm.GLM(y, design, sm.families.Binomial(), var_weights=weights, **options).fit(tol=1e-12)


@pytest.mark.parametrize("varying", ["all", "intercept"])
def test_gwr_passes_estimator_checks(varying):
    check_estimator(GWLogisticRegression(varying=varying), on_skip=None)


@pytest.mark.parametrize("run", ["GS_F", "BS_F", "GS_NN", "BS_NN"])
def test_gwr_matches_gwr4_on_clearwater(run, real_file):
    data = pd.read_csv(real_file("clearwater", "landslides.csv"))
    listing = real_file("clearwater", f"clearwater_{run}_listwise.csv")
    expected = pd.read_csv(listing, skipinitialspace=True)
    report = real_file("clearwater", f"clearwater_{run}_summary.txt").read_text()
    bandwidth = float(re.search(r"Bandwidth size:\s+(\S+)", report)[1])
    kernel, adaptive = "gaussian" if "GS" in run else "bisquare", "NN" in run
    X, y = data.drop(columns=["UserID", "Landslid"]), data.Landslid
    model = GWLogisticRegression(("X", "Y"), kernel, adaptive)
    searched = model.fit(X, y).aicc_
    model.set_params(bandwidth=int(bandwidth) if adaptive else bandwidth).fit(X, y)
    for actual, columns in [
        (model.local_coef_, "^est_"),
        (model.local_se_, "^se_"),
        (model.fitted_[:, None], "yhat"),
        (model.local_deviance_explained_[:, None], "localpdev"),
    ]:
        np.testing.assert_allclose(actual, expected.filter(regex=columns), atol=1e-5, rtol=0)
    for row, line in [("aicc", "AICc"), ("bic", "BIC/MDL"), ("deviance", "Deviance")]:
        reported = [float(each) for each in re.findall(rf"\n{line}:\s+(\S+)", report)]
        np.testing.assert_allclose(model.summary().loc[row], reported, atol=1e-3, rtol=0)
    # An adaptive criterion is jagged from one count to the next, so two searches may differ.
    assert searched < model.aicc_ + (0.5 if adaptive else 0.01)


@pytest.mark.parametrize("settings", KERNELS)
def test_local_fits_match_weighted_glm(settings):
    X, y = make_table(0)
    new = make_table(1, samples=4)[0]
    model = GWLogisticRegression(("x", "y"), *settings).fit(X, y)
    design = sm.add_constant(X[["slope", "height"]]).to_numpy()
    for row in range(4):
        weights = compute_weights(X.iloc[row], X, *settings)
        coef = fit_weighted_glm(design, y, weights).params
        variance = expit(design @ coef) * expit(-design @ coef)
        bread = np.linalg.inv(design.T * weights * variance @ design)
        sandwich = bread @ (design.T * weights**2 * variance @ design) @ bread
        np.testing.assert_allclose(model.local_coef_[row], coef, rtol=1e-5)
        np.testing.assert_allclose(model.local_se_[row], np.sqrt(np.diag(sandwich)), rtol=1e-5)
        local_fit = fit_weighted_glm(design, y, compute_weights(new.iloc[row], X, *settings))
        expected = local_fit.predict([1, new.slope[row], new.height[row]])
        assert model.predict_proba(new)[row, 1] == pytest.approx(expected[0], abs=1e-6)


def test_local_intercept_matches_offset_glm():
    X, y = make_table(0)
    model = GWLogisticRegression(bandwidth=2000, varying="intercept").fit(X, y)
    global_model = sm.Logit(y, sm.add_constant(X[["slope", "height"]])).fit(disp=False)
    weights = compute_weights(X.iloc[7], X, "gaussian", False, 2000)
    shift = fit_weighted_glm(np.ones(len(y)), y, weights, offset=global_model.fittedvalues).params[
        0
    ]
    np.testing.assert_allclose(
        model.local_coef_[7], global_model.params + np.eye(3)[0] * shift, 1e-5
    )


def test_cv_criterion_matches_leave_one_out_refits():
    X, y = make_table(2, samples=100)
    model = GWLogisticRegression(criterion="cv").fit(X, y)
    design, deviance = sm.add_constant(X[["slope", "height"]]).to_numpy(), 0
    for row in range(len(y)):
        weights = compute_weights(X.iloc[row], X, "gaussian", False, model.bandwidth_)
        weights[row] = 0
        probability = expit(design[row] @ fit_weighted_glm(design, y, weights).params)
        deviance -= 2 * np.log(probability if y[row] else 1 - probability)
    assert model.search_.min() == pytest.approx(deviance, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_bandwidth_search_minimises_aicc(seed):
    X, y = make_table(seed)
    grid = [GWLogisticRegression(bandwidth=h).fit(X, y).aicc_ for h in np.geomspace(800, 14e3, 25)]
    assert GWLogisticRegression().fit(X, y).aicc_ < min(grid) + 0.02


def test_gwr_beats_global_model_on_varying_effect():
    gains = 0
    for seed in range(20):
        X, y = make_table(seed, 1000)
        local = GWLogisticRegression().fit(X[:500], y[:500])
        global_model = LogisticMLE().fit(X.iloc[:500, 2:], y[:500])
        scores = local.decision_function(X[500:]), global_model.decision_function(X.iloc[500:, 2:])
        gains += roc_auc_score(y[500:], scores[0]) > roc_auc_score(y[500:], scores[1]) + 0.01
    assert gains >= 16


def test_critical_t_limits_false_positives():
    corrected = baseline = 0
    for seed in range(20):
        X, y = make_table(seed, 400)
        X["noise"] = np.random.default_rng([seed, 1]).normal(size=len(y))
        model = GWLogisticRegression(bandwidth=1500).fit(X, y)
        corrected += np.abs(model.local_t_[:, -1]).max() > model.critical_t()
        baseline += np.abs(model.local_t_[:, -1]).max() > 1.96
    assert corrected <= 3 < baseline


@pytest.mark.parametrize("settings", KERNELS)
def test_lattice_approximates_exact_fits(settings):
    model = GWLogisticRegression(("x", "y"), *settings).fit(*make_table(0))
    lattice = model.on_lattice((5e5, 4e6, 5e5 + 0.9 * SIDE, 4e6 + SIDE))
    error = lattice.error(make_table(1, 1000)[0])
    assert 0 < error.mean() < 0.003
    assert error.max() < 0.04


def test_gwr_equals_global_model_far_from_samples():
    X, y = make_table(0)
    far = GWLogisticRegression(bandwidth=1500).fit(X, y).predict_proba(X.assign(x=X.x + 1e6))
    global_model = LogisticMLE().fit(X.iloc[:, 2:], y).predict_proba(X.iloc[:, 2:])
    np.testing.assert_allclose(far, global_model, atol=1e-8)


@pytest.mark.parametrize("kernel", ["gaussian", "bisquare"])
def test_gwr_reports_confined_and_separated_terms(kernel):
    X, y = make_table(3, 400)
    east, north = (X.x - 5e5) / SIDE, (X.y - 4e6) / SIDE
    X["rock"] = pd.Categorical(np.where((east < 0.25) & (north < 0.25), "chalk", "shale"))
    y[(east > 0.55) & (north > 0.55)] = 1
    width = {"gaussian": 1000, "bisquare": 2500}[kernel]
    model = GWLogisticRegression(kernel=kernel, bandwidth=width).fit(X, y)
    assert model.local_terms_ == ["intercept", "slope", "height", "rock: chalk"]
    assert "rock: chalk" in model.confined_
    mixed = X.assign(rock=pd.Categorical(np.arange(len(X)) % 2))
    assert GWLogisticRegression(bandwidth=2000).fit(mixed, y).confined_ == []
    assert np.isfinite([model.local_coef_, model.local_se_]).all()
    assert np.abs(model.local_coef_[:, 3]).max() < 10
    assert model.separated_[(east > 0.85) & (north > 0.85)].all()
    assert model.separated_.mean() < 0.5
    for rock in ("chalk", "gneiss"):
        probability = model.predict_proba(X.assign(rock=pd.Categorical([rock] * len(X))))
        assert ((probability > 0) & (probability < 1)).all()


def test_gwr_drops_redundant_factors():
    X, y = make_table(0)
    baseline = GWLogisticRegression().fit(X, y)
    padded = GWLogisticRegression().fit(X.assign(flat=0.1, feet=X.height * 3.28), y)
    assert padded.dropped_ == ["flat", "feet"]
    np.testing.assert_allclose(padded.fitted_, baseline.fitted_, atol=1e-6)


def test_gwr_memory_is_subquadratic():
    X, y = make_table(0, 4000)
    tracemalloc.start()
    GWLogisticRegression(bandwidth=3000).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "gausian"}, "Did you mean 'gaussian'"),
        ({"coords": ("x", "north")}, "no coordinate column 'north'"),
        ({"bandwidth": -1}, "positive number"),
        ({"adaptive": True, "bandwidth": 3000}, "counts samples"),
    ],
)
def test_gwr_rejects_invalid_parameters(settings, message):
    with pytest.raises(InputError, match=message):
        GWLogisticRegression(**settings).fit(*make_table(0))


def test_gwr_rejects_too_many_rows():
    with pytest.raises(InputError, match="smaller sample"):
        GWLogisticRegression().fit(*make_table(0, 50_001))


@pytest.mark.parametrize("size", [1, 2, 3, 31])
def test_newton_step_matches_numpy(size):
    rng = np.random.default_rng(0)
    design, departure = rng.normal(size=(1100, size)), rng.normal(size=size)
    offset, weights, draws = rng.random((3, len(design)))
    samples, information = (
        Samples(pad_columns(design), offset, draws.round()),
        np.empty((size,) * 2),
    )
    score = compute_derivatives(samples, weights, departure, 0.5, information)
    fitted = expit(offset + design @ departure)
    expected = design.T * weights * fitted * (1 - fitted) @ design + 0.5 * np.eye(size)
    np.testing.assert_allclose(information, expected)
    np.testing.assert_allclose(score, weights * (samples.target - fitted) @ design - departure / 2)
    step = score.copy()
    solve_cholesky(
        information, np.arange(size), np.empty((size, size)), np.full(size + 1, -1), step
    )
    np.testing.assert_allclose(step, np.linalg.solve(expected, score))


def test_negative_exp_matches_numpy():
    exponents = np.append(np.linspace(0, 50, 2001), np.inf)
    actual = [*map(compute_negative_exp, exponents)]
    np.testing.assert_allclose(actual, np.exp(-exponents), atol=1e-13, rtol=0)
    np.testing.assert_allclose(actual, np.exp(-exponents.clip(0, 45)), rtol=1e-6)
