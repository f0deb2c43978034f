"""Guessing which columns hold the subject and the time."""

from typing import NamedTuple

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from longpkit.study.tidying import names


class Roles(NamedTuple):
    """The likely subject and time columns; None where no column qualifies."""

    subject: str | None
    time: str | None


def guess_roles(frame: pd.DataFrame, subject: str | None = None) -> Roles:
    """Guess from the columns' names, and failing that from their contents.

    A subject comes back several times, and time changes within a subject.
    """
    columns = [name for name in frame.columns[:200] if isinstance(name, str)]
    frame = frame.loc[:, ~frame.columns.duplicated()]
    subject = names.find(subject, frame.columns) if subject else _subject(frame, columns)
    varying = [
        name
        for name in columns
        if name != subject
        and (frame.groupby(subject)[name].nunique().max() if subject else frame[name].nunique()) > 1
    ]
    dates = [name for name in varying if is_datetime64_any_dtype(frame[name])]
    named = names.named_like(varying, names.TIME)
    named.sort(key=lambda name: not (is_numeric_dtype(frame[name]) or name in dates))
    rising = (name for name in varying if subject and _rises(frame[name], frame[subject]))
    return Roles(subject, next(iter(named + dates), None) or next(rising, None))


def _subject(frame: pd.DataFrame, columns: list[str]) -> str | None:
    levels = {name: frame[name].nunique() for name in columns}
    repeating = [name for name in columns if 1 < levels[name] < frame[name].count()]
    if named := names.named_like(repeating, names.SUBJECT):
        return named[0]
    other_roles = names.named_like(repeating, names.TIME + names.TARGET + names.LABEL)
    possible = [
        name
        for name in repeating
        if name not in other_roles
        and 2 < levels[name] <= len(frame) / 1.5
        and not is_datetime64_any_dtype(frame[name])
        and (not is_numeric_dtype(frame[name]) or (frame[name] % 1 == 0).all())
    ]
    return max(possible, key=levels.__getitem__, default=None)


def _rises(values: pd.Series, subject: pd.Series) -> bool:
    if not is_numeric_dtype(values) or values.isna().any() or names.is_unnamed(values.name):
        return False
    return not (values.astype(float).groupby(subject.to_numpy()).diff() < 0).any()
