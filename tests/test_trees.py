"""Boosting must not depend on the last bit of `exp`, which differs between processors."""

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from lsmtools.models.trees import RoundedWeightTree


def predict_boosted(tree, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(900, 12))
    y = X[:, 0] + rng.normal(size=900) > 0
    model = AdaBoostClassifier(tree(min_samples_leaf=5), n_estimators=10, learning_rate=0.1)
    return model.set_params(random_state=0).fit(X[:600], y[:600]).decision_function(X[600:])


def test_rounded_tree_ignores_last_bit_of_exp(monkeypatch):
    def compute_scores():
        trees = DecisionTreeClassifier, RoundedWeightTree
        return np.array([[predict_boosted(tree, seed) for seed in range(3)] for tree in trees])

    before, exp = compute_scores(), np.exp
    monkeypatch.setattr(np, "exp", lambda x: np.nextafter(exp(x), np.inf))
    plain, rounded = np.abs(compute_scores() - before).max(axis=(1, 2))
    assert plain > 0.01 and rounded < 1e-9


def test_rounded_tree_matches_sklearn_for_integer_weights():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(200, 4)), rng.integers(2, size=200), rng.integers(1, 9, 200)
    actual, expected = (
        tree(max_depth=4, random_state=0).fit(X, y, weights).predict_proba(X)
        for tree in (RoundedWeightTree, DecisionTreeClassifier)
    )
    np.testing.assert_array_equal(actual, expected)
