"""Rows to predict at: the user's own, checked, and those that compare two groups over time."""

from typing import Any, NamedTuple
from warnings import warn

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array, kron

from longpkit.core.gp.model.kernels import Binary, Categorical, Constant, levels, spelling
from longpkit.core.gp.model.terms import Model, Term
from longpkit.core.gp.observations import Observations
from longpkit.errors import InputError, listing, unknown
from longpkit.notes import DataWarning
from longpkit.study.levels import on_level
from longpkit.study.tidying.dates import holds_dates


def checked_rows(
    model: Model, data: Observations, rows: pd.DataFrame, terms: list[Term]
) -> pd.DataFrame:
    """The model's columns for these rows. Without a subject column, the subjects are new."""
    if not isinstance(rows, pd.DataFrame) or rows.empty:
        raise InputError(f"Give the new rows as a DataFrame with {listing(model.covariates)}.")
    needed = {name for term in terms for name in term.covariates} - {data.subject}
    if absent := sorted(needed - set(rows.columns)):
        raise InputError(
            f"The new rows lack {listing(absent)}. Add what is missing, with NaN where it does "
            "not apply, or choose other terms."
        )
    rows = rows.reindex(columns=list(dict.fromkeys([data.subject, *model.covariates])))
    for name in {data.subject, *(k.covariate for k in model.kernels if not k.continuous)}:
        known = {spelling(level): level for level in levels(data.samples[name])}
        if len(known) == data.samples[name].nunique():
            same = {level: known.get(spelling(level), level) for level in levels(rows[name])}
            rows[name] = rows[name].astype(object).map(same)
    for kernel in model.kernels:
        column, fitted = rows[kernel.covariate], levels(data.samples[kernel.covariate])
        if kernel.continuous and holds_dates(column):
            raise InputError(
                f"{kernel.covariate!r} holds dates. Give numbers, as in the study's samples, where "
                f"it runs from {fitted[0]:g} to {fitted[-1]:g}. The study's notes say from when."
            )
        if kernel.continuous:
            kernel.check(
                column.dropna().infer_objects() if column.notna().any() else pd.Series([0])
            )
        elif isinstance(kernel, Binary) and len(fitted) > 1:
            for level in set(levels(column)) - set(fitted):
                raise unknown(f"level of {kernel.covariate!r} called", level, fitted)
        elif (
            isinstance(kernel, Categorical)
            and kernel.covariate != data.subject
            and (new := set(levels(column)) - set(fitted))
        ):
            said = f"{kernel.covariate!r} was fitted with {listing(fitted)}, not {listing(new)}."
            warn(f"{said} A new level gets an average effect.", DataWarning, stacklevel=3)
    return rows


def checked_times(data: Observations, times: Any) -> np.ndarray:
    """The times as an array; by default a grid over the observed ones."""
    if times is None:
        return np.linspace(data.samples[data.time].min(), data.samples[data.time].max(), 60)
    numbers = np.asarray(pd.to_numeric(np.ravel(times), errors="coerce"), float)
    if not len(numbers) or not np.isfinite(numbers).all():
        raise InputError(f"times must be one or more numbers, in the unit of {data.time!r}.")
    return numbers


class Comparison(NamedTuple):
    """`mix` times the model at `rows` is the difference between two levels at each time."""

    rows: pd.DataFrame
    mix: csr_array
    names: list[Any]
    terms: list[Term]
    one_sided: list[Term]


def compare_levels(
    model: Model, data: Observations, covariate: str, pair: Any, times: np.ndarray, events: bool
) -> Comparison:
    """Set every subject to one level and then to the other, at each time, and average."""
    samples = data.samples
    if covariate not in samples:
        raise unknown("column", covariate, samples.columns)
    pair, on = _two_levels(model, samples[covariate], pair), lone_level(model, samples[covariate])
    if on is not None and on not in pair:
        raise InputError(
            f"The binary kernel of {covariate!r} only tells {on!r} from the other levels. Use the "
            f"categorical kernel to compare {listing(pair)}."
        )
    names = [level if on in (None, level) else "the other levels" for level in pair]
    members = [samples[samples[covariate] == level] for level in pair]
    events_of_one = {
        name
        for name in model.covariates
        if members[0][name].isna().all() != members[1][name].isna().all()
    }
    across = [term for term in model.terms if data.subject not in term.covariates]
    one_sided = [term for term in across if events_of_one & set(term.covariates)]
    across = [term for term in across if Constant(covariate) not in term.kernels]
    terms = [t for t in across if (events if t in one_sided else covariate in t.covariates)]
    if not terms:
        raise InputError(
            f"No term of the model tells the levels of {covariate!r} apart. Fit a model with it."
        )
    sides = []
    for level, own, sign in zip(pair, members, (1, -1), strict=True):
        everyone = samples.drop_duplicates(data.subject).assign(**{covariate: level})
        everyone[list(events_of_one)] = np.nan
        sides.append((everyone, sign))
        if events and events_of_one:
            # What the event adds, averaged over those who have it, each at their own onset.
            own = own.drop_duplicates(data.subject)
            sides += [(own, sign), (own.assign(**dict.fromkeys(events_of_one, np.nan)), -sign)]
    profiles = pd.concat([side for side, _ in sides], ignore_index=True)
    shares = np.concatenate([np.full(len(side), sign / len(side)) for side, sign in sides])
    rows = profiles.iloc[np.tile(np.arange(len(profiles)), len(times))].reset_index(drop=True)
    now = np.repeat(times, len(profiles))
    for kernel in model.kernels:
        if kernel.continuous and kernel.covariate in events_of_one:
            rows[kernel.covariate] = (
                np.tile(profiles[kernel.covariate] - profiles[data.time], len(times)) + now
            )
    rows[data.time], rows[data.subject] = now, np.nan
    distinct = rows.groupby(model.covariates, dropna=False, sort=False, observed=True).ngroup()
    merge = csr_array((np.ones(len(rows)), (np.arange(len(rows)), distinct)))
    mix = csr_array(kron(eye_array(len(times)), shares[None]) @ merge)
    return Comparison(
        rows.loc[distinct.drop_duplicates().sort_values().index], mix, names, terms, one_sided
    )


def lone_level(model: Model, column: pd.Series) -> Any:
    """The one level among three or more that the model sets apart, or None if it has them all."""
    kernels = {k for k in model.kernels if k.covariate == column.name} - {
        Constant(str(column.name))
    }
    found, kernel = levels(column), kernels.pop() if len(kernels) == 1 else None
    if len(found) < 3 or not isinstance(kernel, Binary):
        return None
    return next((level for level in found if spelling(level) == spelling(kernel.on_value)), None)


def _two_levels(model: Model, column: pd.Series, pair: Any) -> tuple[Any, Any]:
    found = levels(column)
    if pair is not None:
        if np.shape(pair) != (2,) or pair[0] == pair[1]:
            raise InputError(f"levels must be two different values among {listing(found)}.")
        for level in set(pair) - set(found):
            raise unknown(f"level of {column.name!r} called", level, found)
        return pair[0], pair[1]
    if (lone := lone_level(model, column)) is not None:
        return lone, next(level for level in found if level != lone)
    if len(found) != 2:
        raise InputError(f"{column.name!r} has {listing(found)}. Name two with levels=(a, b).")
    binary = [k for k in model.kernels if isinstance(k, Binary) and k.covariate == column.name]
    on = spelling(binary[0].on_value if binary else on_level(column))
    return (found[0], found[1]) if spelling(found[0]) == on else (found[1], found[0])
