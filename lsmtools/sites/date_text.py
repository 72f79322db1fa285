"""Dates as people write them, converted to ISO text of the precision that they have."""

import re
import unicodedata
from calendar import monthrange
from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta
from functools import cache

from babel import Locale

ORDERS = ("dmy", "mdy", "ymd")
_LOCALES = "en es pt fr it de nl ca ro pl cs sk sl hr hu tr el ru uk bg sv da nb fi id ms fil sq"
_FILLER_WORDS = {"de", "del", "of", "st", "nd", "rd", "th", "er", "г", "r", *"년월일年月日号"}  # noqa: RUF001
_TIME = re.compile(
    r"[\st,]+(?:at )?(?P<before>오전|오후|午前|午後|上午|下午)?\s*"
    r"(?P<hour>\d\d?)[:h](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"\s*(?P<after>[ap]\.? ?m\.?)?\s*(?P<zone>[a-z]{0,4} ?(?:[-+]\d\d?(?::?\d\d)?)?)$"
)
_WORD = r"[^\W\d_]+"
_MIN_NAME_LENGTH = 3  # of an abbreviated month or weekday
_EXCEL_EPOCH, _UNIX_EPOCH = datetime(1899, 12, 30), datetime(1970, 1, 1)


def parse_date_texts(texts: Collection[str], serials: bool = False) -> dict[str, list[str | None]]:
    """For each of `ORDERS`, each text as ISO text, or None if it is no date in that order.

    With `serials`, Excel's day numbers and Unix times are dates too.

    >>> parse_date_texts(["2019년 10월 1일", "15-ene-2017", "03/04/2019 2:00 PM", "2019"])["dmy"]
    ['2019-10-01', '2017-01-15', '2019-04-03 14:00', '2019']
    """
    parts = [_split_time(_normalize_text(text)) for text in texts]
    words = {word for day, _ in parts for word in re.findall(_WORD, day)} - _FILLER_WORDS
    months = _find_month_numbers(words)

    def parse_in_each_order(day: str, time: str) -> list[str | None]:
        if serials and (serial := _parse_serial(day)):
            return [serial] * len(ORDERS)
        if day.isdigit():  # one number reads alike in every order
            return [_parse_date(day, time, ORDERS[0], months)] * len(ORDERS)
        return [_parse_date(day, time, order, months) for order in ORDERS]

    readings = [parse_in_each_order(day, time) for day, time in parts]
    return {order: [dates[index] for dates in readings] for index, order in enumerate(ORDERS)}


def may_be_date(text: str) -> bool:
    """False if `text` is no date in any language. This test loads no month names.

    >>> may_be_date("15-ene-2017"), may_be_date("spot_2014_l3a"), may_be_date("unknown")
    (True, False, False)
    """
    day = _split_time(_normalize_text(text))[0]
    words = set(re.findall(_WORD, day)) - _FILLER_WORDS
    return bool(re.search(r"\d", day)) and all(len(word) >= _MIN_NAME_LENGTH for word in words)


def get_time_zone(text: str) -> str:
    """The zone after a time of day, in one spelling; empty if there is none.

    >>> get_time_zone("2019-10-01T14:00+09:00"), get_time_zone("2019-10-01 14:00Z")
    ('+09', '+00')
    """
    match = _TIME.search(_normalize_text(text))
    zone = re.sub(r"^(z|utc|gmt)$", "+00", match["zone"] if match else "")
    return re.sub(r"(?<=\d\d):?00$", "", zone)


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _split_time(text: str) -> tuple[str, str]:
    """The date part, and the time of day as ISO text with a leading space."""
    if compact := re.fullmatch(r"(\d{8})[t_ ]?(\d\d)(\d\d)(\d\d)z?", text):
        return compact[1], " {}:{}:{}".format(*compact.groups()[1:])
    if not (match := _TIME.search(text)):
        return text, ""
    hour = int(match["hour"])
    if half := match["before"] or match["after"]:
        hour = hour % 12 + 12 * half.startswith(("p", "오후", "午後", "下午"))
    seconds = f":{match['second']}" if match["second"] else ""
    return text[: match.start()], f" {hour:02}:{match['minute']}{seconds}"


@cache
def _load_calendar_names(language: str) -> list[tuple[str, int]]:
    """Month names with their numbers, and weekday names with 0."""
    locale = Locale(language)
    return [
        (_normalize_text(name).rstrip("."), number * is_month)
        for is_month, names in ((True, locale.months), (False, locale.days))
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, name in names[context][width].items()
    ]


def _match_names(words: Iterable[str], language: str) -> dict[str, int]:
    matches = {}
    for word in words:
        names = _load_calendar_names(language)
        numbers = {
            n for name, n in names if len(word) >= _MIN_NAME_LENGTH and name.startswith(word)
        }
        if len(numbers - {0} or numbers) == 1:  # "mar" is March before it is Tuesday
            matches[word] = max(numbers)
    return matches


def _find_month_numbers(words: set[str]) -> dict[str, int]:
    """The month of each word, in the languages that know most of them, where those agree."""
    if len(words) > 100:  # free text
        return {}
    if len(english := _match_names(words, "en")) == len(words):
        return english
    candidates = [_match_names(words, language) for language in _LOCALES.split()]
    best = [found for found in candidates if len(found) == max(map(len, candidates))]
    agreed = {w: n for w, n in best[0].items() if all(found.get(w, n) == n for found in best)}
    return english | agreed


def _parse_serial(text: str) -> str | None:
    if re.fullmatch(r"[1-5]\d{4}(\.\d+)?", text) and not re.match(r"(19|20)\d{3}", text):
        moment = _EXCEL_EPOCH + timedelta(seconds=round(float(text) * 86400))
    elif re.fullmatch(r"[1-9]\d{8}(\d{3})?|1[0-8]\d{8}(\d{3})?", text):
        moment = _UNIX_EPOCH + timedelta(seconds=int(text[:-3] if len(text) > 10 else text))
    else:
        return None
    return str(moment)


def _parse_date(text: str, time: str, order: str, months: dict[str, int]) -> str | None:
    words = [word for word in re.findall(_WORD, text) if word not in _FILLER_WORDS]
    if any(word not in months for word in words) or re.search(r"^-|[^\w\s,./()'-]", text):
        return None
    numbers = re.findall(r"\d+", text)
    if len(numbers) == 1 and len(numbers[0]) in (6, 8):
        numbers = list(filter(None, [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]))
        if not "1800" <= numbers[0] <= "2100":
            return None
    if not numbers or re.fullmatch(r"\d+\.\d", text):  # 2019.1 may have been 2019.10
        return None
    is_year_first = len(numbers[0]) == 4 or bool(re.search("[년年]", text))
    if named := [months[word] for word in words if months[word]]:
        if len(numbers) == 1 and not is_year_first:
            return None
        year = numbers.pop(0 if is_year_first else -1)
        fields = [year, str(named[-1]), *numbers]
    elif is_year_first:
        fields = numbers
    elif len(numbers) == 2 and len(numbers[1]) == 4 and "." not in text:
        fields = numbers[::-1]
    elif len(numbers) == 3:
        fields = [numbers[order.index(field)] for field in "ymd"]
    else:
        return None
    return _format_fields(fields, time)


def _format_fields(fields: list[str], time: str) -> str | None:
    if len(fields) > 3 or len(fields[0]) not in (2, 4) or any(len(f) > 2 for f in fields[1:]):
        return None
    year, month, day = [*map(int, fields), 1, 1][:3]
    if len(fields[0]) == 2:
        year += 1900 if year >= 50 else 2000
        if year > date.today().year:  # this often tells a two-digit year from a day
            return None
    if not (1000 <= year <= 2200 and 1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1]):
        return None
    return f"{year}-{month:02}-{day:02}"[: 1 + 3 * len(fields)] + (time if len(fields) == 3 else "")
