"""A DataFrame as a CSV file that a spreadsheet opens safely, and as an HTML table."""

import math
import re
import zlib
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lsmtools.compendium.markup import escape_html
from lsmtools.coordinate_names import find_coordinate_columns

MAX_ROWS = 200
_MEAN_AND_SD = "mean ± SD"
_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"[+-]?\d*\.?\d+")
_IDENTIFIER_COLUMN = re.compile(r"(\b|_)(year|seed|event|id|code)$", re.IGNORECASE)
_P_VALUE_COLUMN = re.compile(r"(.+_)?p(_holm|(,| of) .+)?|[pP][ _-]?value")
# A factor in metres has a tiny effect per unit, which these columns must not round to no effect.
_EFFECT_COLUMN = re.compile(r"coefficient|se|odds[ _](ratio|multiplier).*|(2|97)\.5%", re.I)
_MIN_P_VALUE = 0.001
_MAX_LEADING_ZEROS = 4


def has_coordinates(columns: Iterable[object]) -> bool:
    """Whether a table with these columns gives the location of its rows."""
    names = {level.lower() for column in columns for level in _get_levels(column)}
    return "geometry" in names or {"row", "col"} <= names or bool(find_coordinate_columns(names))


def flatten_table(frame: pd.DataFrame | pd.Series) -> tuple[pd.DataFrame, int]:
    """The table without geometry and with its index as columns, and the number of those."""
    table = pd.DataFrame(frame)
    table = table.loc[:, [str(dtype) != "geometry" for dtype in table.dtypes]]
    names = table.index.names
    if names == [None] and pd.api.types.is_integer_dtype(table.index):
        return table, 0
    names = ["" if name is None else name for name in names]
    return table.reset_index(names=names, allow_duplicates=True), len(names)


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula.

    >>> escape_formula("=1+1"), escape_formula("-0.5"), escape_formula("+")
    ("'=1+1", '-0.5', '+')
    """
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a flat table, with one header row."""
    path.write_text(format_csv(table), encoding="utf-8", newline="")


def format_csv(table: pd.DataFrame) -> str:
    """The text that `write_csv` writes."""
    escaped = table.copy()
    for index, dtype in enumerate(table.dtypes):
        if pd.api.types.is_numeric_dtype(dtype):
            continue
        column = table.iloc[:, index]
        # Few columns of text have a formula, and their distinct values are few.
        texts = column.unique() if dtype == "str" or dtype == "category" else column
        if any(escape_formula(text) is not text for text in texts):
            escaped.isetitem(index, column.astype(object).map(escape_formula))
    header = [escape_formula(" ".join(_get_levels(column)).strip()) for column in table.columns]
    return escaped.to_csv(index=False, header=header, lineterminator="\n")


def render_table(
    table: pd.DataFrame,
    index_count: int,
    caption: str,
    labels: Mapping[Any, str],
    digits: int,
    signed: bool,
    min_width: int = 13,
) -> str:
    """HTML of a flat table whose first `index_count` columns name the rows. `caption` is HTML."""
    if len(table) > MAX_ROWS:
        caption += f" The first {MAX_ROWS} of {len(table):,} rows."
    headings: list[list[str]] = []
    texts: list[list[str]] = []
    styles: list[Any] = []
    columns = [column for _, column in table.head(MAX_ROWS).items()]
    for index, column in enumerate(columns):
        *parents, name = _get_levels(column.name)
        mean_name = {"std": "mean", "sd": "value"}.get(name)
        if index > index_count and headings[-1] == [*parents, mean_name]:
            headings[-1][-1] = _MEAN_AND_SD
            texts[-1] = _join_mean_and_sd(columns[index - 1], column, digits, signed)
            continue
        if name == "ci_high" and headings and headings[-1] == [*parents, "ci_low"]:
            headings[-1][-1] = "95% interval"
            texts[-1] = join_bounds(columns[index - 1], column, digits, signed)
            continue
        headings.append([*parents, name])
        texts.append(_format_column(column, labels, digits, index >= index_count, signed))
        if index < index_count or not all(map(_is_number, column.dropna())):
            # Without a minimum width, a phone shows long text as one word a line.
            length = max(map(len, texts[-1]), default=0)
            width = min_width if length > 30 else min(min_width, 9) if length > 15 else 0
            properties = f"text-align: left; white-space: normal; min-width: {width}em"
            styles.append({"selector": f".col{len(texts) - 1}", "props": properties})
    if table.columns.nlevels > 1 and all(levels[-1] in ("", _MEAN_AND_SD) for levels in headings):
        headings = [levels[:-1] for levels in headings]
    labelled = [tuple(escape_html(labels.get(name, name)) for name in row) for row in headings]
    is_nested = bool(labelled) and len(labelled[0]) > 1
    header = pd.MultiIndex.from_tuples(labelled) if is_nested else [row[0] for row in labelled]
    shown = pd.DataFrame(list(zip(*texts, strict=True)), columns=header)
    styles.append({"selector": "th[colspan]", "props": "text-align: center"})
    styler = shown.style.format(escape_html).hide().set_table_styles(styles)
    styler.cell_ids = False
    table_id = f"{zlib.crc32(repr((labelled, texts)).encode()):x}"  # the default is random
    markup = re.sub(r"\n\s*", "\n", styler.set_uuid(table_id).to_html())
    return (
        f'<div class="lsm-table"><p class="lsm-caption">{caption}</p>'
        f'<div class="lsm-scroll" style="overflow-x:auto" tabindex="0">{markup}</div></div>'
    )


def _get_levels(column: Any) -> list[str]:
    return [str(level) for level in (column if isinstance(column, tuple) else (column,))]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _join_mean_and_sd(means: pd.Series, sds: pd.Series, digits: int, signed: bool) -> list[str]:
    pairs = zip(format_numbers(means, digits, signed), format_numbers(sds, digits), strict=True)
    return [" ± ".join(filter(None, pair)) for pair in pairs]


def join_bounds(lows: pd.Series, highs: pd.Series, digits: int, signed: bool) -> list[str]:
    """A bound that rounds to zero keeps its sign, on which a verdict may depend."""
    bounds = (format_numbers(column, digits, signed, zero="") for column in (lows, highs))
    return [" to ".join(filter(None, pair)) for pair in zip(*bounds, strict=True)]


def format_numbers(
    column: pd.Series, digits: int, signed: bool = False, zero: str = "z"
) -> list[str]:
    """Each value as text, with a blank for NaN. `zero` is the format option for −0."""

    def format_number(value: Any) -> str:
        if not _is_number(value) or pd.isna(value):
            return "" if pd.isna(value) else str(value)
        return f"{value:{'+' * signed}{zero},.{digits}f}".replace("-", "−")

    return [format_number(value) for value in column]


def _format_column(
    column: pd.Series, labels: Mapping[Any, str], digits: int, is_data: bool, signed: bool
) -> list[str]:
    magnitudes = [abs(float(v)) for v in column.dropna() if _is_number(v) and math.isfinite(v)]
    name = _get_levels(column.name)[-1]
    is_quantity = is_data and not _IDENTIFIER_COLUMN.search(name)
    is_p_value = is_data and _P_VALUE_COLUMN.fullmatch(name) and max(magnitudes, default=0) <= 1
    separator = "," if is_quantity else ""
    if is_p_value:
        float_format = f".{max(digits, 3)}f"
    elif all(magnitude.is_integer() for magnitude in magnitudes):  # a NaN makes counts floats
        float_format = f"z{separator}.0f"
    elif max(magnitudes) < 10 ** -max(digits, _MAX_LEADING_ZEROS):
        float_format = "z.1e"
    else:
        if max(magnitudes) < 10**-digits:  # two significant digits, in place of a column of zeros
            digits = 1 - math.floor(math.log10(max(magnitudes)))
        float_format = f"{'+' * (signed and is_data)}z{separator}.{digits}f"

    def format_value(value: Any) -> str:
        if not pd.api.types.is_scalar(value):
            return str(value)
        if pd.isna(value):
            return ""
        if column.dtype.kind == "O" and value in labels:
            return labels[value]
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if is_p_value and isinstance(value, Real) and 0 <= float(value) < _MIN_P_VALUE:
            return f"< {_MIN_P_VALUE}"
        if isinstance(value, Real):
            format_spec = separator if isinstance(value, Integral) else float_format
            text = format(value, format_spec)
            if is_data and _EFFECT_COLUMN.fullmatch(name):
                text = _add_significant_digits(text, float(value))
            return text.replace("-", "−")
        return str(value).removesuffix(" 00:00:00")

    return [format_value(value) for value in column]


def _add_significant_digits(text: str, value: float) -> str:
    """If `text` rounds `value` to 0 or 1, show two significant digits of the difference.

    >>> [_add_significant_digits(f"{x:.3f}", x) for x in (0.99967, -0.000331, 2e-9, 1.0, 0.5)]
    ['0.99967', '-0.00033', '2.0e-09', '1.000', '0.500']
    """
    rounded = float(text.replace(",", ""))
    if rounded not in (0, 1) or math.isclose(value, rounded):
        return text
    digits = 1 - math.floor(math.log10(abs(value - rounded)))
    is_tiny = rounded == 0 and digits > _MAX_LEADING_ZEROS + 2
    return f"{value:.1e}" if is_tiny else f"{value:.{digits}f}"
