"""Rows to predict at: the user's own, checked."""

from typing import Any
from warnings import warn

import numpy as np
import pandas as pd

from longpkit.core.gp.model.kernels import Binary, Categorical, levels, spelling
from longpkit.core.gp.model.terms import Model, Term
from longpkit.core.gp.observations import Observations
from longpkit.errors import InputError, listing, unknown
from longpkit.notes import DataWarning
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
