"""scikit-learn estimators over tables. `category` columns are classes."""

from importlib import import_module
from typing import Any

_HOMES = {
    "AdditiveLogit": "additive",
    "BaggedRoughSets": "ensembles",
    "BoostedRoughSets": "ensembles",
    "FrequencyRatio": "bivariate",
    "GWLogisticRegression": "gwr",
    "LassoLogisticCV": "lasso",
    "LogisticMLE": "logistic",
    "Recommended": "recommended",
    "RoughSetClassifier": "rough_set",
    "RoundedWeightTree": "trees",
    "SupportVectorMachine": "svm",
    "WeightsOfEvidence": "bivariate",
    "WithClasses": "adapter",
    "load_model": "saving",
    "save_model": "saving",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # On demand, so that one model does not wait for the libraries of all the others.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
