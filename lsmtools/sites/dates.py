"""Which of a table's columns hold dates, and each record's date."""

import re
from dataclasses import dataclass

import pandas as pd

from lsmtools.normalisation import normalise_label
from lsmtools.sites.date_text import may_be_date, parse_date_texts

# Three fields, as in a date of any calendar or language.
DATE_SHAPE = r"\d+\W*[^\W\d]+\W*\d+|\d+[-/. ]+\d+[-/. ]+\d+|[^\W\d]{3,}\W+\d\d?\W+\d{4}"
_DATE_NAME = (
    r"(?<![a-z])(data|dt|day|time|yr|yyyy\w*|an[no]?o|año|ann[ée]e|jahr|rok|y[iı]l|n[aă]m|when)"  # noqa: RUF001
    r"(?![a-z])|date|year|datum|fecha|tarih|tanggal|tahun|ngày|timestamp|дата|год"
    r"|일자|일시|날짜|[연년]도|발생일|日期|日付|年|時間|时间"
)
# Dates of the record or of its imagery, not of the landslide.
_METADATA_NAME = r"creat|edit|updat|modif|submit|entry|entered|digiti|upload|publi|export|import"


@dataclass(frozen=True)
class DateColumn:
    """A column as ISO text, for each order of day, month and year that fits it."""

    text: pd.Series  # as written
    readings: dict[str, pd.Series]

    def get_dates(self, length: int | None = None) -> pd.Series | None:
        """The first `length` characters of each date; None if the readings differ in them."""
        first, *others = (reading.str[:length] for reading in self.readings.values())
        return first if all(first.equals(other) for other in others) else None


def convert_to_text(column: pd.Series) -> pd.Series:
    """Values as stripped text, whole numbers without ".0", and blanks as missing."""
    text = column.astype("str").where(column.notna()).str.strip()
    return text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True).mask(text == "")


def is_majority(text: pd.Series, is_match: pd.Series) -> bool:
    """Whether most values match, or most distinct ones: many may be "unknown"."""
    return is_match.sum() > text.count() / 2 or text[is_match].nunique() > text.nunique() / 2


def has_date_name(column: pd.Series) -> bool:
    """Whether a column's name says that it holds dates or years."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", str(column.name))
    return bool(re.search(_DATE_NAME, normalise_label(words)))


def parse_date_column(column: pd.Series) -> DateColumn | None:
    """A column's dates or years; None if most of its values are something else."""
    is_named, is_numeric = has_date_name(column), pd.api.types.is_numeric_dtype(column)
    if column.dtype.kind in "bc" or (is_numeric and not is_named and (column % 1 > 0).any()):
        return None
    text = convert_to_text(column)
    values = pd.Index(text.dropna().unique())
    sample = values[:: len(values) // 200 + 1]  # spares long columns that hold no date
    candidates = [*filter(may_be_date, sample), *values.difference(sample)]
    if not is_majority(text, text.isin(candidates)):
        return None
    if _is_measurement(text, is_strict=is_numeric and not is_named):
        return None
    if not any(map(any, parse_date_texts(sample, is_named).values())):
        return None
    parsed = pd.DataFrame(parse_date_texts(values, is_named), values, dtype="str")
    is_date = parsed.notna().any(axis="columns")
    if not is_majority(text, text.isin(values[is_date])):
        return None
    # If no order reads every date, the column mixes orders, and all stay as rival readings.
    orders = parsed.columns[parsed.count() == is_date.sum()]
    readings = {}
    for order in orders if len(orders) else parsed.columns:
        dates = parsed[order]
        if not dates.str.contains(r" (?!00:00(?::00)?$)").any():
            dates = dates.str[:10]
        readings[order] = text.map(dates).astype("str")
    return DateColumn(text, readings)


def _is_measurement(text: pd.Series, is_strict: bool) -> bool:
    """Whether numbers that could be years are spread as heights or rainfall are."""
    numbers = pd.to_numeric(text, errors="coerce")
    if not numbers.count() > text.count() / 2 or numbers.median() > 9999:
        return False
    is_year = numbers.between(1800, pd.Timestamp.now().year + 1)
    if is_strict:
        return is_year.sum() < numbers.count()
    return (numbers.between(100, 9998) & ~is_year).sum() > is_year.sum() / 10


def find_date_columns(records: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns that clearly hold dates or years, as ISO text without the time of day.

    >>> find_date_columns(pd.DataFrame({"id": [2001], "d": ["31/01/2005"]}))["d"].tolist()
    ['2005-01-31']
    """
    found = {}
    for name, column in records.drop(columns="geometry", errors="ignore").items():
        if not (parsed := parse_date_column(column)) or (dates := parsed.get_dates(10)) is None:
            continue
        if has_date_name(column) or dates.str.len().max() > 7 or _has_event_years(column, dates):
            found[str(name)] = dates
    return found


def find_record_dates(records: pd.DataFrame, where: str | None = None) -> pd.Series | None:
    """Each record's date as ISO text, such as "2019" or "2019-10-01"; missing where it has none.

    The column is the one of dates that `where` names, or else the only one that dates the
    landslides. The result is None if there is no such column, or several that disagree.
    """
    columns = find_date_columns(records)
    condition = normalise_label(re.sub(r"'[^']*'", "", where or ""))
    patterns = {name: rf"(?<!\w){re.escape(normalise_label(name))}(?![\w(])" for name in columns}
    names = [name for name, pattern in patterns.items() if re.search(pattern, condition)]
    names = names or [n for n in columns if not re.search(_METADATA_NAME, normalise_label(n))]
    if not names:
        return None
    finest = max((columns[name] for name in names), key=lambda dates: dates.str.len().sum())
    for name in names:  # a year column beside a date column is no rival
        pairs = pd.concat([finest, columns[name]], axis="columns").dropna().to_numpy()
        if not all(fine.startswith(coarse) or coarse.startswith(fine) for fine, coarse in pairs):
            return None
        finest = finest.fillna(columns[name])
    return finest


def _has_event_years(column: pd.Series, dates: pd.Series) -> bool:
    """Whether a column of another name holds years: recent ones, as text or for an event."""
    is_label = not pd.api.types.is_numeric_dtype(column) or "event" in normalise_label(column.name)
    return is_label and bool(dates.dropna().between("1900", str(pd.Timestamp.now())).all())
