"""Estimates with their intervals, for the sentences of a chapter."""

from string.templatelib import Template

import pandas as pd

from lsmtools.compendium.markup import format_scalar


def format_estimate(row: pd.Series, format_spec: str = ".3f") -> str:
    """Format an estimate with its interval in brackets.

    Parameters
    ----------
    row
        `value`, `ci_low` and `ci_high`, as in a row of `validation.summarise_draws`.
    format_spec
        The format of each number, such as "+.3f" for a difference.

    Examples
    --------
    >>> row = pd.Series({"value": 0.02, "ci_low": -0.0001, "ci_high": 0.05})
    >>> format_estimate(row, "+.3f")
    '+0.020 (+0.000 to +0.050)'
    >>> format_estimate(row.mask(row.index != "value"))
    '0.020 (no interval)'
    """
    if pd.isna(row["value"]):
        return "an amount that too few landslides leave unknown"
    value, low, high = _format_numbers(row, format_spec)
    return f"{value} ({low} to {high})" if pd.notna(row["ci_low"]) else f"{value} (no interval)"


def describe_gain(gain: pd.Series, baseline: str, format_spec: str = "+.3f") -> Template:
    """Say how a model compares with a baseline, by the interval of their difference alone.

    Parameters
    ----------
    gain
        The model's score minus the baseline's, as a row of `validation.summarise_draws`.
    baseline
        The baseline's name in the sentence.
    format_spec
        The format of each number.

    Examples
    --------
    >>> from lsmtools.compendium import Chapter
    >>> gain = pd.Series({"value": -0.03, "ci_low": -0.05, "ci_high": -0.01})
    >>> Chapter().say(t"It is " + describe_gain(gain, "slope alone"))
    {...'It is worse than slope alone (−0.030; 95% interval −0.050 to −0.010)'}
    """
    if gain.isna().any():
        return t"not comparable with {baseline} (too few landslides for an interval)"
    if gain["ci_low"] > 0:
        verdict = "better than"
    elif gain["ci_high"] < 0:
        verdict = "worse than"
    else:
        verdict = "not clearly different from"
    value, low, high = _format_numbers(gain, format_spec)
    return t"**{verdict}** {baseline} ({value}; 95% interval {low} to {high})"


def _format_numbers(row: pd.Series, format_spec: str) -> list[str]:
    return [format_scalar(row[key], format_spec) for key in ("value", "ci_low", "ci_high")]
