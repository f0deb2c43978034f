"""From the table that a user brings to checked visits."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.dpmost.adjustment import by_subject, contrasts
from longpkit.core.dpmost.visits import Visits
from longpkit.errors import InputError, listing, unknown
from longpkit.io.cells.tables import read_table
from longpkit.io.sources import Source
from longpkit.notes import Notes, count
from longpkit.study.preparation import Preparation
from longpkit.study.study import Study
from longpkit.study.tidying import names, samples
from longpkit.study.tidying.dates import holds_dates, parse_dates
from longpkit.study.tidying.numbers import require_numbers
from longpkit.study.tidying.restarting_ids import refuse_restarting_ids
from longpkit.study.tidying.times import with_times

SIGNS = {"auto": 0.0, "rising": 1.0, "falling": -1.0}


def as_table(source: Any) -> pd.DataFrame:
    """A DataFrame with tidy headings, from a DataFrame, a file or a `Study`."""
    if isinstance(source, Study):
        own = source.samples.drop(columns=source.targets.columns, errors="ignore")
        return pd.concat([own, source.targets], axis=1)
    if isinstance(source, str | Path | Source):
        return read_table(source)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"The visits must be a DataFrame, a file or a Study, not {type(source).__name__}."
        )
    if source.empty:
        raise InputError("The table of visits is empty. Check that it is the right one.")
    return names.with_tidy_columns(source)


def read_visits(
    source: Any,
    subject: str | None,
    time: str | None,
    biomarkers: Iterable[str] | None = None,
    labels: Iterable[str] = (),
    covariates: Iterable[str] = (),
    fitted: Visits | None = None,
) -> Visits:
    """The named columns as numbers. Dates and covariates are counted as in `fitted`, if given."""
    if isinstance(source, Study):
        subject, time = subject or source.subject, time or source.time
        biomarkers = [
            name if name in source.samples else str(source.target(name).name)
            for name in _listed(source.targets.columns if biomarkers is None else biomarkers)
        ]
    if subject is None or time is None:
        raise InputError('Name the subject and time columns, as in subject="id", time="age".')
    frame = samples.with_roles_as_columns(as_table(source), [subject, time])
    subject, time, *labels = (
        names.find(x, frame.columns) for x in [subject, time, *_listed(labels)]
    )
    covariates = list(dict.fromkeys(names.find(x, frame.columns) for x in _listed(covariates)))
    labels += [name for name in covariates if name not in labels]
    if biomarkers is None:
        others = [name for name in frame if name not in (subject, time, *labels)]
        biomarkers = [name for name in others if not names.is_unnamed(name)]
    markers = [names.find(name, frame.columns, "biomarker") for name in _listed(biomarkers)]
    if not markers:
        raise InputError(
            f"There is no biomarker beside {subject!r} and {time!r}. Add or choose one."
        )
    used = frame[[subject, time, *labels, *markers]].columns
    if used.has_duplicates:
        raise InputError(
            f"The column {listing(used[used.duplicated()].unique())} is there twice, or has two "
            "roles. Give each column one name and one role."
        )

    notes = Notes()
    sheet = samples.tidy_columns(frame[[subject, time, *labels]], subject, time, notes)
    first_date = fitted.first_date if fitted else None
    sheet, first_date = _with_numeric_times(sheet, subject, time, first_date, notes)
    whole = frame.loc[:, ~frame.columns.duplicated()].assign(**dict(sheet.items()))
    refuse_restarting_ids(whole, subject, time, "Give each subject an id of its own.")
    values = pd.DataFrame({name: _numbers(frame[name], notes) for name in markers}, sheet.index)
    usable = samples.usable_rows(sheet, subject, time, notes)
    table = samples.finished(pd.concat([sheet, values], axis=1)[usable], subject, {})
    # Rows that were entered twice would count as evidence twice.
    if (again := table.duplicated() & table[markers].notna().any(axis=1)).any():
        notes.warn(
            f"{count(int(again.sum()), 'row')} repeat an earlier row exactly, and count again."
        )
    for name in covariates:
        table[name] = by_subject(table, subject, name)
    coding = fitted.covariates if fitted else contrasts(table.drop_duplicates(subject)[covariates])
    notes.speak_up()
    unused = frame.loc[np.asarray(usable), ~frame.columns.duplicated()].drop(columns=used)
    return Visits(table, subject, time, markers, notes.all, first_date, coding, unused)


def read_new_visits(source: Any, fitted: Visits, labels: Iterable[str]) -> Visits:
    """Visits with the columns of `fitted`, in which absent biomarkers are missing."""
    frame = as_table(source)
    present = set(map(names.squeezed, frame.columns))
    absent = [name for name in fitted.biomarkers if names.squeezed(name) not in present]
    if absent == fitted.biomarkers:
        raise InputError(f"The new visits have none of the biomarkers {listing(absent)}. Add them.")
    frame = samples.with_roles_as_columns(frame, fitted.biomarkers)
    frame = frame.assign(**dict.fromkeys(absent, np.nan))
    covariates = [contrast.column for contrast in fitted.covariates]
    new = read_visits(
        frame, fitted.subject, fitted.time, fitted.biomarkers, labels, covariates, fitted
    )
    _check_clock(new.first_date, fitted)
    if absent:
        warning = Notes()
        warning.warn(f"The new visits lack {listing(absent)}, and are staged by the rest.")
        warning.speak_up()
    return new


def read_rows(source: Any, fitted: Visits) -> pd.DataFrame:
    """The subject and the time of each row, on the clock of `fitted`."""
    frame = samples.with_roles_as_columns(as_table(source), [fitted.subject, fitted.time])
    subject, time = (names.find(name, frame.columns) for name in (fitted.subject, fitted.time))
    sheet = samples.tidy_columns(frame[[subject, time]], subject, time, Notes())
    sheet, first_date = _with_numeric_times(sheet, subject, time, fitted.first_date, Notes())
    if (
        blank := (sheet[subject].isna() | ~np.isfinite(sheet[time].astype(float))).to_numpy()
    ).any():
        raise InputError(
            f"Row {blank.argmax() + 1} of the rows to forecast lacks a subject or a time. Fill it "
            "in, or remove the row."
        )
    _check_clock(first_date, fitted)
    return sheet[[subject, time]]


def given_signs(directions: Mapping[str, str] | None, biomarkers: list[str]) -> np.ndarray:
    """1 for a rising biomarker, -1 for a falling one, and 0 where the data are to decide."""
    signs = pd.Series(0.0, index=biomarkers)
    for name, direction in (directions or {}).items():
        if name not in biomarkers:
            raise unknown("biomarker", name, biomarkers)
        if direction not in SIGNS:
            raise unknown(f"direction for {name!r} called", direction, SIGNS)
        signs[name] = SIGNS[direction]
    return signs.to_numpy()


def _check_clock(first_date: str | None, fitted: Visits) -> None:
    if (first_date is None) != (fitted.first_date is None):
        form = "numbers in the same unit" if fitted.first_date is None else "dates"
        raise InputError(f"Give the times in column {fitted.time!r} as in the fit: as {form}.")


def _listed(columns: Iterable[str]) -> list[str]:
    return [names.tidy(name) for name in ([columns] if isinstance(columns, str) else columns)]


def _with_numeric_times(
    sheet: pd.DataFrame, subject: str, time: str, first_date: str | None, notes: Notes
) -> tuple[pd.DataFrame, str | None]:
    if sheet[time].isna().all() or not holds_dates(sheet[time]):
        return with_times(sheet, subject, time, Preparation(), notes), None
    dates = parse_dates(sheet[time])
    first_date = first_date or str(dates.min())
    notes.say(f"{time!r} counts days from {first_date[:10]}, so disease time is in days.")
    days = (dates - pd.Timestamp(first_date)) / pd.Timedelta(days=1)
    return sheet.assign(**{time: days}), first_date


def _numbers(column: pd.Series, notes: Notes) -> np.ndarray:
    try:
        values = require_numbers(column, f"The biomarker {column.name!r}")
    except InputError as error:
        raise InputError(
            f"{error} If the column is no biomarker, name it under `labels`, or name the "
            "biomarkers under `biomarkers`."
        ) from None
    if (infinite := np.isinf(values)).any():
        notes.warn(f"{column.name!r} has {count(infinite.sum(), 'infinite value')}, now missing.")
    return np.where(infinite, np.nan, values)
