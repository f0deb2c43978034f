"""The sample sheet, tidied: every row has a subject and a numeric time."""

from typing import Any

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.notes import Notes, count
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text, merge_spellings, typed_column, whole_if_possible
from longpkit.study.tidying.durations import read_durations
from longpkit.study.tidying.numbers import (
    MISSING,
    as_words,
)

_TYPED = ("true", "false", "inf")
_SPANS = (r"(?!.*(group|class|categ|range))(.* )?(age|duration)( .*)?",)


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
    return frame.rename(columns=changes)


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
