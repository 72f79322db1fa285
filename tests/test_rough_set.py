import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from lsmtools.errors import InputError
from lsmtools.models.ensembles import BaggedRoughSets, BoostedRoughSets
from lsmtools.models.one_r import one_r_merit
from lsmtools.models.reducts import find_distinct_rows
from lsmtools.models.rough_set import RoughSetClassifier, format_cuts

REFERENCE = Path(__file__).parent / "reference" / "roughset"
MODELS = [RoughSetClassifier, BaggedRoughSets, BoostedRoughSets]
for_each_table = pytest.mark.parametrize("name", "abcd")


def read_reference(stem, **options):
    (path,) = REFERENCE.glob(f"{stem}.*")
    if path.suffix == ".json":
        return json.loads(path.read_text())
    return pd.read_csv(path, **options)


def read_table(name, part="train"):
    attributes = read_reference(f"{name}_schema")["attributes"]
    kinds = {
        attribute["name"]: "category" for attribute in attributes if attribute["type"] == "nominal"
    }
    X = read_reference(f"{name}_{part}", dtype=kinds)
    return X, X.pop("y")


def assert_probabilities(model, name, prefix):
    X, _ = read_table(name, "test")
    expected = read_reference(f"{name}_expected_test")[[f"{prefix}_p0", f"{prefix}_p1"]].to_numpy(
        copy=True
    )
    is_unmatched = ~expected.any(axis=1)
    expected[is_unmatched] = read_table(name)[1].value_counts(normalize=True).sort_index()
    assert np.array_equal(model.unmatched(X), is_unmatched)
    np.testing.assert_allclose(model.predict_proba(X), expected, rtol=0, atol=1e-12)


@for_each_table
def test_cuts_and_votes_match_rseslib(name):
    model = RoughSetClassifier().fit(*read_table(name))
    assert {k: v.tolist() for k, v in model.cuts_.items()} == read_reference(f"{name}_model")[
        "cuts"
    ]
    for part in ("train", "test"):
        expected = read_reference(f"{name}_expected_{part}")[["votes0", "votes1"]]
        assert np.array_equal(model.votes(read_table(name, part)[0]), expected)
    assert_probabilities(model, name, "rs")


@for_each_table
def test_rules_match_rseslib(name):
    cuts = {k: format_cuts(v) for k, v in read_reference(f"{name}_model")["cuts"].items()}

    def format_condition(factor, code):
        if factor not in cuts:
            return f"{factor} {code}"
        low, high = [None, *cuts[factor], None][int(code) : int(code) + 2]
        if low is None:
            return f"{factor} < {high}"
        return f"{factor} ≥ {low}" if high is None else f"{factor} {low} to {high}"

    expected = []
    for rule in read_reference(f"{name}_rules", dtype=str).to_dict("records"):
        support = int(rule.pop("n1")), int(rule.pop("n0"))
        phrases = [
            format_condition(*condition) for condition in rule.items() if condition[1] != "*"
        ]
        expected.append((" and ".join(phrases), len(phrases), *support))
    rules = RoughSetClassifier().fit(*read_table(name)).rules_
    assert sorted(rules.itertuples(index=False, name=None)) == sorted(expected)
    assert (rules.landslides + rules.stable).is_monotonic_decreasing


@pytest.mark.parametrize("width", [1, 2, 4, 6, 7, 8])
def test_rules_match_definition_with_contradictions(width):
    rng = np.random.default_rng(width)
    codes = rng.integers(0, 2 + (width < 4), (30, width))[rng.integers(0, 30, 70)]
    y = rng.integers(0, 2, 70)
    subsets = [set(s) for k in range(width + 1) for s in combinations(range(width), k)]
    expected = {}
    for row, label in zip(codes, y, strict=True):
        differing = [set(np.flatnonzero(other != row)) for other in codes[y != label]]
        discerning = [s for s in subsets if all(s & d for d in differing if d)]
        for reduct in (sorted(s) for s in discerning if s and not any(t < s for t in discerning)):
            is_matched = (codes[:, reduct] == row[reduct]).all(axis=1)
            expected[" and ".join(f"x{f} {row[f]}" for f in reduct)] = y[is_matched].sum()
    rules = RoughSetClassifier().fit(pd.DataFrame(codes).astype("category"), y).rules_
    assert sorted(zip(rules.rule, rules.landslides, strict=True)) == sorted(expected.items())


@for_each_table
def test_bagging_matches_weka(name):
    samples = read_reference(f"{name}_ensembles")["bagging_samples"]
    assert_probabilities(BaggedRoughSets().fit(*read_table(name), samples=samples), name, "bag")


@for_each_table
def test_boosting_matches_weka(name):
    expected = read_reference(f"{name}_ensembles")["adaboost"]
    samples = iter(expected["samples"])
    model = BoostedRoughSets().fit(*read_table(name), samples=samples)
    assert next(samples, None) is None
    np.testing.assert_allclose(model.betas_, expected["betas"], rtol=0, atol=1e-12)
    assert_probabilities(model, name, "ada")


def test_boosting_resamples_misclassified_rows():
    X, y = read_table("c")
    first, second = BoostedRoughSets(2).fit(X, y).members_
    coded = RoughSetClassifier().fit(X, y)._encode_table(X)
    missed = first.count_votes(coded).argmax(axis=1) != y
    # An even bootstrap would leave out 37% of them, and get most of those wrong again.
    assert np.mean(second.count_votes(coded).argmax(axis=1)[missed] == y[missed]) > 0.9


@for_each_table
def test_one_r_merit_matches_weka(name):
    merit = one_r_merit(*read_table(name), read_reference(f"{name}_expected_train").weka_fold_seed1)
    expected = read_reference(f"{name}_oner", index_col=0).merit_default_cv
    np.testing.assert_allclose(merit[expected.index], expected, rtol=0, atol=1e-12)


def test_one_r_merit_ranks_true_factor_first():
    X = pd.DataFrame(np.random.default_rng(0).random((400, 3)), columns=["a", "b", "c"])
    merit = one_r_merit(X, X.b > 0.5, seed=1)
    assert merit.index[0] == "b" and merit.b > 98 and merit.iloc[1] < 60
    assert merit.equals(one_r_merit(X, X.b > 0.5, seed=1))
    assert not merit.equals(one_r_merit(X, X.b > 0.5, seed=2))


@pytest.mark.parametrize("model", MODELS)
def test_rough_sets_predict_prior_when_unmatched(model):
    X = pd.DataFrame({"rock": pd.Categorical(["shale"] * 10 + ["granite"] * 30)})
    fitted = model().fit(X, X.rock == "shale")
    new = pd.DataFrame({"rock": pd.Categorical(["till", "shale"], ["till", "shale"])})
    assert fitted.unmatched(new).tolist() == [True, False]
    assert fitted.predict_proba(new)[:, 1].tolist() == [0.25, 1]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("shape", "limit"), [((9, 21), "20 factors"), ((10_001, 1), "10,000")])
def test_rough_sets_reject_large_tables(model, shape, limit):
    with pytest.raises(InputError, match=limit):
        model().fit(np.zeros(shape), np.arange(shape[0]) % 2)


def test_rough_set_rejects_too_many_rules():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 3, (2000, 18)))
    with pytest.raises(InputError, match="limit is 1,000,000"):
        RoughSetClassifier().fit(X.astype("category"), rng.integers(0, 2, 2000))
    assert len(RoughSetClassifier().fit(X, X[0] > 0).rules_) == 2


def test_bagging_rejects_too_few_samples():
    with pytest.raises(InputError, match="got too few"):
        BaggedRoughSets().fit(*read_table("d"), samples=[range(24)])


@pytest.mark.parametrize("model", MODELS)
def test_rough_sets_pass_estimator_checks(model):
    check_estimator(model(), on_skip=None)


def test_find_distinct_rows_matches_numpy():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 50, (300, 30))[rng.integers(0, 300, 900)]
    _, *expected = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    for actual_indices, expected_indices in zip(find_distinct_rows(rows), expected, strict=True):
        assert np.array_equal(actual_indices, expected_indices)
