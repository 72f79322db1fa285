"""Which class label means a landslide. Sort order cannot tell: "landslide" precedes "stable"."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lsmtools.errors import InputError, format_choices

_POSITIVE = re.compile(
    r"(land)?(slide|slip)s?|ls|fail(ed|ure)|presen(t|ce)|occurrence|event|pos(itive)?|yes|true"
)
_NEGATIVE = re.compile(r"stable|(pseudo)?absen(t|ce)|background|control|neg(ative)?|no|none|false")
_NEGATION = re.compile(r"(?:non|not|no|un|without)(.+)")
_PER_CLASS_METHODS = ("predict_proba", "predict_log_proba", "decision_function")


def find_positive_index(classes: Sequence[Any] | np.ndarray, positive_class: Any = None) -> int:
    """The index of the landslide label in `classes`, or of `positive_class` if that is given.

    Ambiguous labels raise `InputError`: published tables use 1 and 2 in both orders.

    >>> find_positive_index(["landslide", "stable"]), find_positive_index([-1, 1])
    (0, 1)
    """
    labels = np.asarray(classes).tolist()
    if positive_class is not None:
        if positive_class not in labels:
            hint = format_choices(positive_class, labels)
            raise InputError(f"positive_class={positive_class!r} is not a class. {hint}")
        return labels.index(positive_class)
    scores = [_score_label(label) for label in labels]
    if len(scores) < 2 or max(scores) - sorted(scores)[-2] < 1:
        raise _make_ambiguity_error(labels)
    return scores.index(max(scores))


def encode_labels(y: Any) -> np.ndarray:
    """True for each landslide in `y`, which holds one or two distinct labels.

    >>> encode_labels(["stable", "landslide"]).tolist()
    [False, True]
    """
    y = np.asarray(y)
    if y.dtype.kind in "biuf" and ((y == 0) | (y == 1)).all():
        return y == 1
    if missing_count := pd.isna(y).sum():
        raise InputError(f"{missing_count} of {y.size} labels are missing. Drop those rows.")
    labels = pd.unique(y.ravel()).tolist()
    if len(labels) == 2:
        return y == labels[find_positive_index(labels)]
    if len(labels) == 1 and (score := _score_label(labels[0])):
        return np.full(y.shape, score > 0)
    raise _make_ambiguity_error(labels)


def predict_positive(
    model: Any, X: Any, method: str = "predict_proba", positive_class: Any = None
) -> np.ndarray:
    """One value per row from `model`'s `method`: the landslide class's, if it has one per class."""
    result = np.asarray(getattr(model, method)(X))
    is_label = method == "predict" and (result.dtype.kind in "OSU" or positive_class is not None)
    if not hasattr(model, "classes_") or not (is_label or method in _PER_CLASS_METHODS):
        return result[:, -1] if result.ndim == 2 else result
    index = find_positive_index(model.classes_, positive_class)
    if is_label:
        return result == model.classes_[index]
    if result.ndim == 2:
        return result[:, index]
    # A single column is the score of the second class.
    if index == 1:
        return result
    return -result if method == "decision_function" else 1 - result


def _score_label(label: Any) -> float:
    """Evidence that `label` means a landslide, from -1 to 1. A lead of 1 is decisive."""
    try:
        number = float(label)
    except TypeError, ValueError:
        word = re.sub(r"[\W_]", "", str(label).casefold())
        if _POSITIVE.fullmatch(word):
            return 1
        if _NEGATIVE.fullmatch(word):
            return -1
        if negated := _NEGATION.fullmatch(word):
            return -_score_label(negated[1])
        return {"y": 0.5, "n": -0.5}.get(word, 0)
    if number in (0, 1):
        return 0.5 if number else -1
    return -0.5 if number < 0 else 0


def _make_ambiguity_error(labels: list[Any]) -> InputError:
    return InputError(
        f"The labels {labels[:6]} do not identify the landslide class. "
        "Use 1 for a landslide and 0 for stable ground."
    )
