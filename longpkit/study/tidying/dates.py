"""Dates as people write them."""

import re
from datetime import date

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from longpkit.errors import InputError
from longpkit.study.tidying import names
from longpkit.study.tidying.numbers import NOT_A_NUMBER

_CLOCK = r"([ T,]+\d\d?:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(\d{4}|\d\d)"
_NUMERIC = re.compile(rf"(\d\d?)([/.-])(\d\d?)\2{_YEAR}{_CLOCK}")
_CLEAR = re.compile(
    rf"(\d{{4}}[/.-]\d\d?[/.-]\d\d?|\d\d?[ .-]*{_MONTH}[ ,-]*{_YEAR}"
    rf"|{_MONTH} \d\d?,? \d{{4}}){_CLOCK}",
    re.IGNORECASE,
)


def is_date(value: object) -> bool:
    """Whether one value is a date, or is written like one."""
    if isinstance(value, str):
        return bool(_CLEAR.fullmatch(value) or _NUMERIC.fullmatch(value))
    return isinstance(value, date)


def holds_dates(values: pd.Series) -> bool:
    """Whether a column is mostly dates, parsed or not."""
    if is_datetime64_any_dtype(values):
        return True
    if is_numeric_dtype(values):
        return False
    first = values.dropna().head(50).tolist()
    return sum(map(is_date, first)) > len(first) / 2


def parse_dates(values: pd.Series, day_first: bool | None = None) -> pd.Series:
    """A column as dates without a time zone. An order of day and month is never guessed."""
    if is_datetime64_any_dtype(values):
        return pd.to_datetime(values, utc=True).dt.tz_localize(None)
    words = values.astype(object).map(names.tidy)
    distinct = [word for word in words.unique() if word.casefold() not in NOT_A_NUMBER]
    numeric = {word: match for word in distinct if (match := _NUMERIC.fullmatch(word))}
    if day_first is None and numeric:
        day_first = _day_comes_first(list(numeric.values()), values.name)
    found = {}
    for word in distinct:
        try:
            if not is_date(word):
                raise ValueError
            text = _year_first(numeric[word], bool(day_first)) if word in numeric else word
            stamp = pd.Timestamp(text)
        except ValueError:
            raise InputError(
                f"The column {values.name!r} has {word!r} among its dates. "
                "Write it as year-month-day, as in 2024-01-31."
            ) from None
        found[word] = stamp.tz_convert(None) if stamp.tz else stamp
    return pd.to_datetime(words.map(found))


def _day_comes_first(dates: list[re.Match[str]], column: object) -> bool:
    if any(int(match[1]) > 12 for match in dates):
        return True
    if any(int(match[3]) > 12 for match in dates):
        return False
    doubtful = [m[0] for m in dates if m[2] != "." and int(m[1]) != int(m[3])]
    if doubtful:
        raise InputError(
            f"In the column {column!r}, {doubtful[0]!r} could have the day or the month first. "
            "Set `day_first` to true or false in the preparation, or write dates as 2024-01-31."
        )
    return True


def _year_first(match: re.Match[str], day_first: bool) -> str:
    first, _, second, year, clock = match.groups("")
    day, month = (first, second) if day_first else (second, first)
    if len(year) == 2:
        year = ("19" if int(year) > date.today().year % 100 + 10 else "20") + year
    return date(int(year), int(month), int(day)).isoformat() + clock.replace(",", "")
