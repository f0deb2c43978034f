"""Finding the columns that hold the subject and the time."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from longpkit.errors import InputError, listing
from longpkit.study.kinds import CODED, is_bookkeeping
from longpkit.study.tidying import names
from longpkit.study.tidying.dates import holds_dates
from longpkit.study.tidying.durations import read_durations, unit_in_name
from longpkit.study.tidying.times import rough_times


class Roles(NamedTuple):
    """The subject and time columns; None where no one column stands out."""

    subject: str | None
    time: str | None


def guess_roles(frame: pd.DataFrame, subject: str | None = None) -> Roles:
    """The columns that leave no doubt."""
    subjects, times = candidates(frame, subject, None)
    return Roles(*(found[0] if len(found) == 1 else None for found in (subjects, times)))


def settle_roles(frame: pd.DataFrame, subject: str | None, time: str | None, name: str) -> Roles:
    """The same, but doubt is an error. "" says that the study has no such column."""
    subjects, times = candidates(frame, subject, time)
    for role, given, found in (("subject", subject, subjects), ("time", time, times)):
        if len(found) > 1 or (not found and given != ""):
            raise InputError(
                f"Cannot tell which column of {name} holds the {role}. Name the {role} column: "
                f'one of {listing(found or frame.columns)}, or "none" if the study has none.'
            )
    return Roles(next(iter(subjects), None), next(iter(times), None))


def candidates(
    frame: pd.DataFrame, subject: str | None, time: str | None
) -> tuple[list[str], list[str]]:
    """The columns that could be the subject, and the time. A subject comes back, and time moves
    within it. Names only choose among the columns that behave so."""
    frame = frame.loc[:, ~frame.columns.duplicated()]
    subject, time = (name and names.find(name, frame.columns) for name in (subject, time))
    columns = [n for n in frame.columns[:200] if isinstance(n, str) and not names.is_unnamed(n)]
    clocks = [time] if time else [n for n in columns if n != subject and _is_clock(frame[n])]
    if subject is None:
        subjects = _subjects(frame[[n for n in columns if n != time]], frame, clocks)
    else:
        subjects = [subject] if subject else []
    if time is not None:
        return subjects, [time] if time else []
    who = frame[subjects[0]] if subjects else pd.Series(0, frame.index)
    moving = [name for name in clocks if name not in subjects and _moves(frame[name], who)]
    # Rows mostly follow time, and a protein called AGE or the hours of fasting do not.
    times = {name: rough_times(frame[name]).astype(float) for name in moving}
    falls = {name: (x.groupby(who.to_numpy()).diff() < 0).mean() for name, x in times.items()}
    moving = [name for name in moving if falls[name] < min(falls.values()) + 0.1]
    moving = [name for name in moving if name not in names.PROTEINS or falls[name] < 0.2]
    if moving:  # They are one clock in several forms, or else as good as one another.
        return subjects, [min(moving, key=lambda name: _rank(frame[name], who))]
    others = [n for n in columns if subjects and n not in subjects and not is_bookkeeping(n)]
    return subjects, [name for name in others if _rises(frame[name], who)]


def _subjects(table: pd.DataFrame, frame: pd.DataFrame, clocks: list[str]) -> list[str]:
    repeating = [name for name, values in table.items() if 1 < values.nunique() < values.count()]
    named = names.named_like(repeating, names.SUBJECT)
    if named and not table[named[0]].isna().mean() > 0.4:
        return named[:1]
    if not named and names.named_like(table.columns, names.SUBJECT[:2]):
        return []  # The column of subjects is there, and none comes back.
    taken = [*clocks, *names.named_like(repeating, names.TARGET + names.LABEL + CODED[:1])]
    rest = [name for name in table.columns if name not in taken]
    possible = [
        name
        for name in repeating
        if name not in taken and _could_be_ids(table[name]) and not is_bookkeeping(name)
        if _is_orderly(table[name], table)
        if any(_moves(frame[clock], table[name], 0.8) for clock in clocks)
        or (not clocks and any(_rises(table[n], table[name]) for n in rest if n != name))
    ]
    if ids := names.named_like(possible, [r".*ids?"]):
        possible = ids
    # Groups hold whole subjects, so a column that a finer one settles is no candidate.
    possible.sort(key=lambda name: -table[name].nunique())
    finest = [n for n in possible[1:] if table.groupby(possible[0])[n].nunique().max() > 1]
    return possible[:1] + finest


def _could_be_ids(values: pd.Series) -> bool:
    sizes = values.value_counts()
    whole = not is_numeric_dtype(values) or bool((values.dropna() % 1 == 0).all())
    return whole and len(sizes) > 2 and sizes.median() > 1 and values.notna().mean() > 0.9


def _is_orderly(ids: pd.Series, table: pd.DataFrame) -> bool:
    """Whether ids come in runs, equally often, or with traits of their own. A pulse does not."""
    if (ids != ids.shift()).sum() <= len(ids) / 2 or ids.value_counts().nunique() == 1:
        return True
    within = table.drop(columns=ids.name).groupby(ids.to_numpy())
    steady = (within.nunique().max() == 1) & (within.count().max() > 1)
    return bool((steady & (table.nunique() > 1)).any())


def _is_clock(values: pd.Series) -> bool:
    """Dates, labels with units of time, or numbers under a name that says so."""
    name = str(values.name)
    if values.count() < len(values) / 2 or is_bookkeeping(name):
        return False
    if holds_dates(values) or values.dtype.kind == "m":
        return True
    named = bool(names.named_like([name], names.TIME) or unit_in_name(name))
    if is_numeric_dtype(values):
        return named
    found = read_durations(values) if values.nunique() <= 1000 else None
    # Mice M1 and M2 are no months.
    spelled = values.astype(str).str.contains(r"(?i)hour|day|week|month|year").any()
    return bool(found and (named or (found[1] and spelled)))


def _moves(clock: pd.Series, who: pd.Series, least: float = 0.5) -> bool:
    """Whether the clock has several values for most of those who come back."""
    within = clock.groupby(who.to_numpy())
    return bool((within.nunique()[within.size() > 1] > 1).mean() >= least)


def _rises(values: pd.Series, who: pd.Series) -> bool:
    if not is_numeric_dtype(values) or values.hasnans or not _moves(values, who, 0.8):
        return False
    steps = values.astype(float).groupby(who.to_numpy()).diff()
    # A row number rises too, and so does a measurement over a few rows.
    counts_rows = (np.diff(values.to_numpy(float)) == 1).all()
    long_enough = steps.count() >= 6 and values.nunique() > 2  # Two values are a dummy variable.
    return not (steps < 0).any() and long_enough and not counts_rows


def _rank(clock: pd.Series, who: pd.Series) -> tuple[int, bool, bool, int]:
    """The clock that tells most visits apart; then a measured time, then the plainest name."""
    name = str(clock.name)
    visits = clock.groupby(who.to_numpy()).nunique().sum() if who.nunique() > 1 else 0
    fits = [bool(names.named_like([name], [form])) for form in names.TIME] + [True]
    return -visits, fits[-2], not is_numeric_dtype(clock), fits.index(True)
