"""Marking one answer: correct, a known mistake, or otherwise wrong. Marking never raises."""

import html
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate

import numpy as np

RIGHT, WRONG, BLANK = "Right.", "Not yet.", "Not answered yet."
_COLOURS = {RIGHT: "#2a8a7a", WRONG: "#d55e00", BLANK: "#888888"}


@dataclass(frozen=True)
class Feedback:
    """A verdict and a message, which Jupyter displays as the last value of a cell."""

    verdict: str
    message: str

    def __repr__(self) -> str:
        return f"{self.verdict} {self.message}"

    def _repr_html_(self) -> str:
        style = f"border-left:4px solid {_COLOURS[self.verdict]};padding:0.3em 1em;margin:0.3em 0"
        content = f"<strong>{self.verdict}</strong> {html.escape(self.message)}"
        return f'<p class="tex2jax_ignore mathjax_ignore" style="{style}">{content}</p>'


@dataclass(frozen=True)
class Key:
    """An exercise's expected answer, and the feedback for other answers.

    Parameters
    ----------
    right : float, str or set of str
        The expected answer: a number, a lower-case word or a set of names.
    lesson : str
        The message for a correct answer. `{answer}` in it stands for that answer.
    hint : str
        The message for a blank answer or an unrecognised mistake.
    slips : dict
        For each known mistake, its message and the answer that it gives.
    tolerance : float
        The relative tolerance for a number, so that a rounded answer passes.

    Examples
    --------
    >>> key = Key(30.0, "It is {answer:.0f}°.", "Use arctan.", {"That is in radians.": 0.5236})
    >>> key.mark(29.99), key.mark(0.524), key.mark(...)
    (Right. It is 30°., Not yet. That is in radians., Not answered yet. Hint: Use arctan.)
    """

    right: float | str | set[str]
    lesson: str
    hint: str
    slips: dict[str, Any] = field(default_factory=dict)
    tolerance: float = 0.005

    def mark(self, answer: Any) -> Feedback:
        """Compare `answer` with the expected one. `...` and None count as blank."""
        if answer is ... or answer is None:
            return Feedback(BLANK, f"Hint: {self.hint}")
        try:
            actual = self._parse_answer(answer)
        except TypeError, ValueError:
            type_names: dict[type, str] = {str: "a word in quotes", set: "a list of names"}
            expected_type = type_names.get(type(self.right), "one number")
            message = f"The answer is {expected_type}, not {_describe_type(answer)}. {self.hint}"
            return Feedback(WRONG, message)
        if self._is_equal(actual, self.right):
            return Feedback(RIGHT, self.lesson.format(answer=self.right))
        slips = list(self.slips.items())
        if isinstance(actual, float):  # two mistakes may both be within the tolerance
            slips.sort(key=lambda pair: abs(pair[1] - actual))
        for message, wrong_answer in slips:
            if self._is_equal(actual, wrong_answer):
                return Feedback(WRONG, message)
        return Feedback(WRONG, f"{self._describe_difference(actual)} {self.hint}")

    def _parse_answer(self, answer: Any) -> Any:
        if isinstance(self.right, str):
            return str.strip(answer).casefold()
        if isinstance(self.right, set):
            return {str.strip(name) for name in ([answer] if isinstance(answer, str) else answer)}
        return float(np.asarray(answer).item())

    def _is_equal(self, actual: Any, expected: Any) -> bool:
        if isinstance(actual, float):
            return math.isclose(actual, expected, rel_tol=self.tolerance, abs_tol=1e-12)
        return actual == expected

    def _describe_difference(self, actual: Any) -> str:
        if isinstance(self.right, str):
            return f"{actual!r} is not one of the choices."
        if isinstance(self.right, set):
            missing_count, extra = len(self.right - actual), sorted(actual - self.right)
            return f"Names missing: {missing_count}. Names that do not belong: {extra or 'none'}."
        if math.isnan(actual):
            return "Your answer is NaN: the calculation includes a missing value."
        if self._is_equal(actual, 100 * self.right):
            return "Your answer looks like a percentage. Divide it by 100."
        return f"{actual:.4g} is too {'high' if actual > self.right else 'low'}."


def exercise[**Parameters](
    build_key: Callable[Parameters, Key],
) -> Callable[Concatenate[Any, Parameters], Feedback]:
    """Turn a function from the question's data to its `Key` into `check(answer, *data)`."""

    def check(answer: Any, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Feedback:
        return build_key(*args, **kwargs).mark(answer)

    return wraps(build_key, assigned=("__module__", "__name__", "__doc__"))(check)


def _describe_type(answer: Any) -> str:
    if isinstance(answer, Iterable) and not isinstance(answer, str):
        return f"the values of a {type(answer).__name__}"
    return f"a {type(answer).__name__}"
