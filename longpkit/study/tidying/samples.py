"""The sample sheet, tidied: every row has a subject and a numeric time."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.notes import Notes, count
from longpkit.study.kinds import without_false_zeros
from longpkit.study.levels import meanings
from longpkit.study.preparation import Preparation
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text, merge_spellings, typed_column, whole_if_possible
from longpkit.study.tidying.dates import holds_dates, parse_dates
from longpkit.study.tidying.durations import read_durations
from longpkit.study.tidying.numbers import (
    MISSING,
    as_words,
    is_mostly_numbers,
    parse_numbers,
    require_numbers,
)

_TYPED = ("true", "false", "inf")
_SPANS = (r"(?!.*(group|class|categ|range))(.* )?(age|duration)( .*)?",)
_DAY = pd.Timedelta(days=1)


def with_roles_as_columns(frame: pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
    """Tidy headings, with the wanted ones spelled as asked for, even if they were in the index."""
    frame = names.with_tidy_columns(frame)
    spelled = {names.squeezed(name): name for name in wanted}
    present = set(map(names.squeezed, frame.columns))
    for level in frame.index.names:
        if level is not None and names.squeezed(level) in spelled.keys() - present:
            frame = frame.reset_index(level, drop=False)
    exact = set(frame.columns)
    changes = {}
    for key, name in spelled.items():
        alike = [other for other in exact if names.squeezed(other) == key]
        if name not in exact and len(alike) == 1:
            changes[alike[0]] = name
    return names.with_columns(frame, [changes.get(name, name) for name in frame.columns])


def with_stand_ins(frame: pd.DataFrame, subject: str, time: str) -> pd.DataFrame:
    """With no subject each sample is its own, and with no time all are taken at 0."""
    made = {names.NO_SUBJECT: np.arange(1, len(frame) + 1), names.NO_TIME: 0.0}
    lacking = {name: made[name] for name in (subject, time) if name in made and name not in frame}
    return pd.concat([frame, pd.DataFrame(lacking, frame.index)], axis=1) if lacking else frame


def with_visit_columns(frame: pd.DataFrame, subject: str, time: str) -> pd.DataFrame:
    """The same for a table of targets, if it has both roles: one alone may be a gene, such as T."""
    present = set(map(names.squeezed, [*frame.columns, *frame.index.names]))
    both = {names.squeezed(subject), names.squeezed(time)} - {names.squeezed(names.NO_TIME)}
    return with_roles_as_columns(frame, [subject, time]) if both <= present else frame


def tidy_columns(samples: pd.DataFrame, subject: str, time: str, notes: Notes) -> pd.DataFrame:
    """Plain dtypes, NaN for whatever is missing, and one spelling for each level."""
    columns: dict[str, pd.Series] = {}
    unique = names.unique_names(samples.columns)
    for name, (written, values) in zip(unique, samples.reset_index(drop=True).items(), strict=True):
        values = _tidy(values, written == subject, notes).rename(name)
        spans = name != time and is_text(values) and names.named_like([name], _SPANS)
        if spans and (found := read_durations(values)) and found[1]:
            values = found[0]
            notes.say(f"{name!r} is in {found[1]}.")
        if name != written:
            if values.equals(columns[written]):
                continue
            if written in (subject, time):
                raise InputError(f"Two different columns are called {written!r}. Rename one.")
            notes.warn(f"Two columns are called {written!r}. The later one is now {name!r}.")
        columns[name] = values
    columns[subject] = _one_spelling_per_subject(columns[subject], columns[time], notes)
    return pd.DataFrame(columns).set_axis(samples.index)


def _tidy(values: pd.Series, is_subject: bool, notes: Notes) -> pd.Series:
    if values.dtype.kind in "fiub":
        if not isinstance(values.dtype, np.dtype):
            values = values.astype(float if values.hasnans else values.dtype.numpy_dtype)
        if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
            notes.warn(
                f"{values.name!r} has {count(infinite.sum(), 'infinite value')}, now missing."
            )
            values = values.mask(infinite)
        dated = values.count() and names.named_like([str(values.name)], [r"(.* )?date( .*)?|dob"])
        if dated and values.dropna().between(3_000, 75_000).all():  # A spreadsheet's day numbers.
            return pd.to_datetime(values, unit="D", origin="1899-12-30")
        return values
    if not is_text(values):
        return values
    levels: list[Any] = [x if np.isscalar(x) else str(x) for x in values.dropna().tolist()]
    levels = list(dict.fromkeys(levels))
    clean = all(
        isinstance(x, str) and x == names.tidy(x) and x.casefold() not in MISSING for x in levels
    )
    if isinstance(values.dtype, pd.CategoricalDtype) and (
        clean or values.cat.categories.dtype.kind != "O"
    ):
        return merge_spellings(values.cat.remove_unused_categories(), notes)
    if clean and levels and all(x[0].isalpha() and x.casefold() not in _TYPED for x in levels):
        return (
            values if is_subject or len(levels) == len(values) else merge_spellings(values, notes)
        )
    identifies = is_subject or bool(names.named_like([str(values.name)], names.IDENTIFIER))
    typed = typed_column(as_words(values), identifies=identifies, name=values.name).rename(
        values.name
    )
    # Whoever made "1", "2" and "3" text meant them as labels.
    if clean and typed.dtype.kind == "i" and (identifies or len(levels) <= 10):
        return values
    if not is_text(typed):
        return _tidy(typed, is_subject, notes)
    return typed if is_subject or typed.is_unique else merge_spellings(typed, notes)


def _one_spelling_per_subject(subject: pd.Series, time: pd.Series, notes: Notes) -> pd.Series:
    if not is_text(subject):
        return subject
    tentative = Notes()
    merged = merge_spellings(subject, tentative)

    def repeats(who: pd.Series) -> int:
        return int(pd.DataFrame({"who": who, "when": time}).duplicated().sum())

    # Two spellings that were both seen at the same time are two people.
    if tentative.all and repeats(merged) == repeats(subject):
        notes.warn(tentative.all[0])
        subject = merged
    ids = pd.Series(subject.dropna().unique()).astype(str)
    alike = ids[ids.str.casefold().str.lstrip("0").duplicated(keep=False)]
    if len(alike):
        notes.warn(f"The subjects {listing(alike)} look alike, but are taken as different people.")
    return subject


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


def usable_rows(samples: pd.DataFrame, subject: str, time: str, notes: Notes) -> np.ndarray:
    """Which rows have both a subject and a time."""
    for name in (subject, time):
        lacking = samples[name].isna().to_numpy()
        if lacking.all() or (name == subject and lacking.mean() > 0.4):
            raise InputError(
                f"{name!r} is empty in {lacking.sum()} of {len(lacking)} rows. Fill it in on each."
            )
        if lacking.any():
            rows = listing(np.flatnonzero(lacking) + 1).replace("'", "")
            notes.warn(
                f"Left out {count(lacking.sum(), 'sample')} without {name!r}: data row {rows}."
            )
    return samples[[subject, time]].notna().all(axis=1).to_numpy()


def finished(samples: pd.DataFrame, subject: str, covariates: dict[str, Any]) -> pd.DataFrame:
    """Without saved row numbers, with whole ids, and with each `on` level spelled as stated."""
    counters = [n for n, v in samples.items() if names.is_unnamed(n) and v.dtype.kind == "i"]
    changes = {}
    if samples[subject].dtype.kind == "f":
        changes[subject] = whole_if_possible(samples[subject].to_numpy())
    for name, table in covariates.items():
        if isinstance(on := table.get("on"), str) and name in samples and is_text(samples[name]):
            alike = [
                x for x in samples[name].dropna().unique() if str(x).casefold() == on.casefold()
            ]
            if len(alike) == 1 and alike != [on]:
                changes[name] = samples[name].astype(object).mask(samples[name] == alike[0], on)
    return samples.drop(
        columns=[n for n in counters if n != subject and n not in covariates]
    ).assign(**changes)
