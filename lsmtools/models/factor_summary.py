"""The cell size, units and ranges of a table of factors, and how two such tables conflict."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

# Nominal 30 m DEMs have cells of 23 to 31 m in UTM. Slope and curvature change little over that.
MAX_CELL_SIZE_RATIO = 1.35
# Without units, ranges are the only evidence. Two climates can differ tenfold in rainfall.
MAX_SCALE_RATIO = 20
# Feet are 3.28 times metres. This limit applies if only the model has units.
MAX_UNSTATED_SCALE_RATIO = 2.5
MAX_ELEVATION_METRES = 9000
_MEDIAN_ROW_COUNT = 5000
_UNIT_PATTERNS = {
    "°": r"º|deg|(decimal |arc ?)?degrees?",
    "%": r"pct|per ?cent(age)?( rise)?",
    "rad": r"radians?",
    "m": r"met(re|er)s?",
    "mm": r"millimet(re|er)s?",
    "cm": r"centimet(re|er)s?",
    "km": r"kilomet(re|er)s?",
    "ft": r"(us[ _-]?(survey[ _])?)?(feet|foot|ft)",
    "in": r"inch(es)?",
    "yr": r"a|y|years?",
}


class FactorSummary(NamedTuple):
    """A numeric factor. `units` is empty if they are unknown."""

    units: str
    minimum: float
    median: float
    maximum: float

    def __str__(self) -> str:
        return f"{self.minimum:.4g} to {self.maximum:.4g}, median {self.median:.4g}"


class TableSummary(NamedTuple):
    """The numeric factors of a table, and its cell size in metres if that is known."""

    cell_size: float | None
    factors: dict[str, FactorSummary]


def summarise_table(table: pd.DataFrame) -> TableSummary:
    """The ranges of the numeric columns, with the units and cell size in `table.attrs`."""
    units, factors = table.attrs.get("units", {}), {}
    for name, column in table.items():
        if column.dtype.kind in "iuf":
            values = column.to_numpy(na_value=np.nan) if column.hasnans else column.to_numpy()
            if (values := values[np.isfinite(values)]).size:
                median = np.median(values[:: values.size // _MEDIAN_ROW_COUNT + 1])
                statistics = map(float, (values.min(), median, values.max()))
                factors[str(name)] = FactorSummary(units.get(name, ""), *statistics)
    return TableSummary(table.attrs.get("cell_size"), factors)


def units_conflict(first: str, second: str) -> bool:
    """Whether both units are known, and differ in more than spelling.

    >>> units_conflict("Degrees", "°"), units_conflict("feet", "m"), units_conflict("", "m")
    (False, True, False)
    """
    return bool(first and second) and _parse_units(first).isdisjoint(_parse_units(second))


def find_mismatches(
    expected: TableSummary, observed: TableSummary, covers_area: bool
) -> Iterator[tuple[str, str]]:
    """Each conflict with the training table: "cell_size" or the factor's name, and a message.

    Small values are evidence only if `observed` `covers_area`: a few rows may all be flat.
    """
    if expected.cell_size and observed.cell_size:
        smaller, larger = sorted([expected.cell_size, observed.cell_size])
        if larger / smaller > MAX_CELL_SIZE_RATIO:
            message = (
                f"The cell size is {observed.cell_size:.4g} m, and was {expected.cell_size:.4g} m "
                "in training. Slope, curvature and the probability per cell depend on it. Set "
                f"`cell_size: {larger:.4g}` in the site file of the finer site"
            )
            yield "cell_size", message + (", and refit." if expected.cell_size < larger else ".")
    for name, training in expected.factors.items():
        factor = observed.factors.get(name)
        if factor and (cause := _find_unit_mismatch(name, training, factor, covers_area)):
            message = (
                f"`{name}` {cause}: its values are {factor}, and were {training}. Convert it to "
                f"{training.units or 'the training units'}, and state `units:` for the layer in "
                "site.yml, or with `layer.assign_attrs(units=...)`."
            )
            yield name, message


def _find_unit_mismatch(
    name: str, training: FactorSummary, factor: FactorSummary, covers_area: bool
) -> str:
    if units_conflict(training.units, factor.units):
        return f"is in {factor.units}, and was in {training.units} in training"
    # These limits apply whatever the units say, since arithmetic on a layer keeps its attributes.
    if name == "slope":
        for degrees, other in [(training, factor), (factor, training)]:
            is_degrees = "°" in _parse_units(degrees.units) or not (degrees.units or other.units)
            if is_degrees and degrees.maximum <= 90 < other.maximum:
                return "exceeds 90 at one site only, so is probably in per cent against degrees"
    if name == "elevation" and training.maximum <= MAX_ELEVATION_METRES < factor.maximum:
        return f"exceeds {MAX_ELEVATION_METRES:,}, so is not in metres"
    if training.units and factor.units:
        return ""
    limit = MAX_UNSTATED_SCALE_RATIO if training.units else MAX_SCALE_RATIO
    if _exceeds_scale(factor, training, limit):
        return f"is over {limit:g} times as large as in training, and its units are unknown"
    limit = MAX_UNSTATED_SCALE_RATIO if factor.units else MAX_SCALE_RATIO
    if covers_area and _exceeds_scale(training, factor, limit):
        return f"is under 1/{limit:g} of its size in training, and its units are unknown"
    return ""


def _exceeds_scale(larger: FactorSummary, smaller: FactorSummary, ratio: float) -> bool:
    """A change of units multiplies the median and the spread; a higher area only shifts them."""
    spread, other_spread = (summary.maximum - summary.minimum for summary in (larger, smaller))
    # A median near zero, as of curvature, is noise.
    is_centred = smaller.minimum < 0 < smaller.maximum
    has_larger_median = is_centred or abs(larger.median) >= ratio * abs(smaller.median)
    return has_larger_median and spread > ratio * other_spread > 0


def _parse_units(text: str) -> set[str]:
    """The canonical spelling of each alternative in `text`, such as "rad or m/m"."""

    def normalize_word(word: str) -> str:
        matches = (unit for unit, pattern in _UNIT_PATTERNS.items() if re.fullmatch(pattern, word))
        return next(matches, word)

    text = text.casefold().replace("²", "2").replace("^", "")
    return {
        "/".join(normalize_word(word.strip()) for word in re.split(r"/| per (?!cent\b)", units))
        for units in text.split(" or ")
    }
