"""The time column as numbers, and the times since events."""

from contextlib import suppress

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.notes import Notes, count
from longpkit.study.kinds import without_false_zeros
from longpkit.study.levels import meanings
from longpkit.study.preparation import Preparation
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text
from longpkit.study.tidying.dates import holds_dates, parse_dates
from longpkit.study.tidying.durations import read_durations
from longpkit.study.tidying.numbers import (
    as_words,
    is_mostly_numbers,
    parse_numbers,
    require_numbers,
)

_DAY = pd.Timedelta(days=1)


def with_times(
    samples: pd.DataFrame, subject: str, time: str, settings: Preparation, notes: Notes
) -> pd.DataFrame:
    """The time column as numbers, and the time since each event as a new column."""
    if time == names.NO_TIME and (settings.events or settings.time_origin != "study"):
        raise InputError("`events` and `time_origin` need a time. Name the time column.")
    dated = holds_dates(samples[time])
    when = parse_dates(samples[time], settings.day_first) if dated else _times(samples[time], notes)

    def since(column: str) -> pd.Series:
        moments = samples[names.find(column, samples.columns)]
        if moments.notna().any() and holds_dates(moments) != dated:
            raise InputError(
                f"Of {time!r} and {column!r}, only one holds dates. Give both as dates, or both "
                "as ages in the same unit."
            )
        moments = parse_dates(moments, settings.day_first) if dated else _times(moments, notes)
        moments = _per_subject(moments, samples[subject])
        if dated:
            moments = _in_their_century(moments, when, notes)
        elif column in settings.events.values():
            moments = _without_placeholder(moments, when, samples.drop(columns=subject), notes)
        elapsed = when - moments
        return elapsed / _DAY if dated else elapsed

    added = {}
    for name, column in settings.events.items():
        if name in samples.columns:
            raise InputError(
                f"There already is a column {name!r}. Name the event's time otherwise."
            )
        added[name] = since(column)
        without = added[name].isna().groupby(samples[subject].to_numpy()).all().sum()
        notes.say(
            f"{name!r} is the time{' in days' * dated} since {column!r}, and is missing for "
            f"{count(int(without), 'subject')} without the event."
        )
    origin = settings.time_origin
    if origin == "subject":
        elapsed = when - when.groupby(samples[subject].to_numpy()).transform("min")
        added[time], start = elapsed / _DAY if dated else elapsed, "each subject's first visit"
    elif origin != "study":
        added[time], start = since(origin), repr(origin)
    elif dated:
        added[time], start = (when - when.min()) / _DAY, f"the first date, {str(when.min())[:10]}"
        _check_shared_calendar(added[time], samples[subject], notes)
    else:
        return samples.assign(**added, **{time: when})
    notes.say(f"{time!r} counts {'days ' * dated}from {start}.")
    return samples.assign(**added)


def _times(values: pd.Series, notes: Notes) -> pd.Series:
    if values.dtype.kind in "fiu":
        return values
    if values.dtype.kind == "m":
        notes.say(f"{values.name!r} is in days.")
        return values / _DAY
    if found := read_durations(values):
        pairs = dict(sorted(zip(found[0].dropna(), values[found[0].notna()], strict=True)))
        notes.say(
            f"In {values.name!r}, {listing(pairs.values(), 4)} are the times "
            f"{', '.join(f'{x:.4g}' for x in list(pairs)[:4])}{f' {found[1]}'.rstrip()}."
        )
        return found[0]
    if parse_numbers(as_words(values))[1].any() and not is_mostly_numbers(values):
        raise InputError(
            f"The time column {values.name!r} has {listing(values.dropna().unique())}, which "
            "cannot be put on one scale. Write each as a number, with or without a unit. A study "
            "with no clock, such as one of before and after, needs no time column."
        )
    numbers = require_numbers(values, f"The time column {values.name!r}")
    return pd.Series(numbers, values.index, name=values.name)


def rough_times(values: pd.Series) -> pd.Series:
    """Any time column as numbers for a first look: failing all else, by order of appearance."""
    with suppress(InputError):
        if not holds_dates(values):
            return _times(values, Notes())
        dates = parse_dates(values)
        return (dates - dates.min()) / _DAY
    return pd.Series(pd.factorize(values)[0], values.index).where(values.notna())


def time_unit(values: pd.Series) -> str:
    """The unit that `with_times` gives this column, if its values tell."""
    if holds_dates(values) or values.dtype.kind == "m":
        return "days"
    found = read_durations(values) if is_text(values) else None
    return found[1] if found else ""


def _per_subject(moments: pd.Series, subject: pd.Series) -> pd.Series:
    """An event is often written on only one of a subject's rows."""
    grouped = moments.groupby(subject.to_numpy())
    if len(torn := (sizes := grouped.nunique())[sizes > 1]):
        raise InputError(
            f"{moments.name!r} has more than one value for subject {listing(torn.index)}. "
            "It must hold when the event happened: one age or date for each subject."
        )
    return grouped.transform("first")


def _in_their_century(moments: pd.Series, when: pd.Series, notes: Notes) -> pd.Series:
    """A year of two digits, such as a birth in '30, can land a century after the visits."""
    born = names.named_like([str(moments.name)], [r".*(birth|born|geburt).*|dob|bday"])
    late = moments > (when + 366 * _DAY if born else when.max() + 3660 * _DAY)
    if late.any():
        notes.warn(
            f"{moments.name!r} has dates long after the visits, such as "
            f"{str(moments[late].iloc[0])[:10]}. They were taken to be a century earlier."
        )
    return moments.mask(late, moments - pd.DateOffset(years=100))


def _without_placeholder(
    moments: pd.Series, when: pd.Series, samples: pd.DataFrame, notes: Notes
) -> pd.Series:
    """An onset such as 0 that all controls have, or that no visit is near, stands for none."""
    for code in (0, -1, -9, -99, -999, 99, 999, 9999):
        if not (coded := (moments == code).to_numpy()).any() or coded.all():
            continue
        others = (values for name, values in samples.items() if name != moments.name)
        controls = any(_marks_controls(coded, values) for values in others)
        seen = pd.concat([when, moments[~coded]])
        if controls or max(seen.min() - code, code - seen.max()) > (seen.max() - seen.min()) / 2:
            notes.warn(f"In {moments.name!r}, {code} was taken to mean that there was no event.")
            moments = moments.mask(coded)
        elif code == 0 and coded.mean() > 0.25 and not moments.hasnans:
            notes.warn(f"{moments.name!r} is often 0. If that means no event, erase it.")
    return moments


def _marks_controls(rows: np.ndarray, values: pd.Series) -> bool:
    inside, outside = values[rows].dropna().unique(), values[~rows].dropna().unique()
    apart = len(inside) == 1 and 0 < len(outside) < 6 and inside[0] not in list(outside)
    return apart and meanings([*inside, *outside])[0] < -1


def _check_shared_calendar(days: pd.Series, subject: pd.Series, notes: Notes) -> None:
    visits = days.groupby(subject.to_numpy())
    if visits.min().max() > (visits.max() - visits.min()).median() / 2:
        notes.warn(
            "Subjects start on very different dates, and time is the calendar. For time on study, "
            'set the preparation\'s `time_origin` to "subject"; for age, to the column of birth '
            "dates."
        )


def with_true_gaps(samples: pd.DataFrame, subject: str, time: str, notes: Notes) -> pd.DataFrame:
    """Times since an event that are missing, not 0, for the subjects without the event."""
    changes = {}
    for name, values in samples.drop(columns=[subject, time]).items():
        if (kept := without_false_zeros(values, samples[subject], samples[time])) is not values:
            changes[name] = kept
            notes.warn(f"In {name!r}, 0 at every visit was taken to mean that there was no event.")
    return samples.assign(**changes)
