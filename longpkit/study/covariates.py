"""Which sample columns are covariates, and the kernel that suits each."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from pandas.api.types import is_numeric_dtype

from longpkit.errors import InputError, unknown
from longpkit.study.kinds import RECORDS, is_multiple_of_time
from longpkit.study.limits import check_limit
from longpkit.study.redundancy import (
    fingerprints,
    follows_time,
    is_sum_of,
    names_group_and_time,
    schedules,
)
from longpkit.study.sample_sheet import SampleSheet
from longpkit.study.tidying import names
from longpkit.study.tidying.dates import holds_dates
from longpkit.study.tidying.numbers import is_mostly_numbers, require_numbers

LABEL_KERNELS = ("binary", "categorical", "zerosum")


def as_tables(covariates: Any) -> dict[str, dict[str, Any]] | None:
    """Covariates as a table each, from their names, their kernels' names or tables."""
    if covariates is None:
        return None
    if not isinstance(covariates, Mapping):
        covariates = {n: {} for n in ([covariates] if isinstance(covariates, str) else covariates)}
    check_limit("covariates", len(covariates))
    return {
        str(name): dict(given) if isinstance(given, Mapping) else {"kernel": given}
        for name, given in covariates.items()
    }


def infer_covariates(study: SampleSheet) -> dict[str, dict[str, Any]]:
    """A kernel for each sample column that can be a covariate. The subject column is implied.

    Where the study was read with a covariate's kernel or settings, those are kept.
    """
    skipped = unusable_columns(study).keys() - (study.covariates or {}).keys()
    found = _with_kernels(study, [name for name in study.samples.columns if name not in skipped])
    check_limit("covariates", len(found))
    return found


def offered_covariates(study: SampleSheet) -> dict[str, dict[str, Any]]:
    """The covariates that the study was read with, or all inferred ones if none were listed."""
    if study.covariates is None:
        return infer_covariates(study)
    return _with_kernels(study, list(study.covariates))


def _with_kernels(study: SampleSheet, columns: list[str]) -> dict[str, dict[str, Any]]:
    listed = study.covariates or {}
    return {
        name: {"kernel": _kernel(study, name), **listed.get(name, {})}
        for name in columns
        if name != study.subject and name not in names.STAND_INS
    }


def check_listed(study: SampleSheet) -> None:
    """Refuse a listed covariate that is absent, or is text where numbers are needed."""
    for name, table in (study.covariates or {}).items():
        values = study.samples[names.find(name, study.samples.columns)]
        if values.name != name:
            raise unknown("column", name, study.samples.columns)
        if is_numeric_dtype(values) or table.get("kernel") in LABEL_KERNELS:
            continue
        if name != study.subject and is_mostly_numbers(values):
            require_numbers(values, f"The covariate {name!r}")


def unusable_columns(study: SampleSheet) -> dict[str, str]:
    """The sample columns that are not inferred as covariates, each with the reason."""
    samples = study.samples
    reasons: dict[str, str] = {}
    seen: dict[bytes, str] = {}
    for name in dict.fromkeys([study.time, *samples.columns]):
        if name == study.subject or name in names.STAND_INS:
            continue
        if reason := _unusable(study, name) or _repeats(study, name, seen):
            reasons[name] = reason
    usable = list(dict.fromkeys(seen.values()))
    reasons |= _products(study, usable)
    return reasons | _scheduled(study, [name for name in usable if name not in reasons])


def _products(study: SampleSheet, usable: list[str]) -> dict[str, str]:
    """A column of time times group would take the group's own product with time away from it."""
    samples, design = study.samples, study.design
    reasons: dict[str, str] = {}
    groups = [name for name in usable if design[name].steady and samples[name].nunique() <= 12]
    groups = [name for name in groups if name != study.time]
    for name, group in product(usable, groups):
        values, labels, time = samples[name], samples[group], samples[study.time]
        if name not in (group, *reasons) and (
            is_multiple_of_time(values.fillna(0), time, labels, labels)
            if design[name].kind == "continuous"
            else design[name].kind == "levels" and names_group_and_time(values, labels, time)
        ):
            reasons[name] = f"holds the same information as {study.time!r} times {group!r}"
    return reasons


def _scheduled(study: SampleSheet, usable: list[str]) -> dict[str, str]:
    """A group's product with time can copy a treatment that the group gets on a fixed schedule."""
    samples, reasons = study.samples, {}
    subject, time = samples[study.subject], samples[study.time]
    labels = [name for name in usable if study.design[name].kind == "levels"]
    steady = [name for name in labels if study.design[name].steady]
    for plan, given in product(steady, [name for name in labels if name not in steady]):
        if changes := schedules(samples[plan], samples[given], subject, time):
            # In a crossover the treatment is what counts; where some never change, the arm is.
            extra, kept = (plan, given) if all(changes) else (given, plan)
            reasons[extra] = f"holds, with {study.time!r}, the same information as {kept!r}"
    return reasons


def _repeats(study: SampleSheet, name: str, seen: dict[bytes, str]) -> str:
    """How a column repeats an earlier one. If it does not, it joins those that were `seen`."""
    values, subject, time = (study.samples[key] for key in (name, study.subject, study.time))
    discrete = study.design[name].kind == "levels"
    marks = fingerprints(values, discrete, subject.nunique())
    for mark in marks:
        if mark in seen:
            return f"holds the same information as {seen[mark]!r}"
    asked_for = name == study.time or name in study.preparation.events
    if not asked_for and follows_time(values, discrete, subject, time):
        return f"holds nearly the same information as {study.time!r}"
    earlier = study.samples[list(dict.fromkeys(seen.values()))].select_dtypes("number")
    if not (asked_for or discrete) and is_sum_of(values, earlier.dropna(axis=1)):
        return "can be computed from other covariates"
    seen |= dict.fromkeys(marks, name)
    return ""


def _unusable(study: SampleSheet, name: str) -> str:
    values = study.samples[name]
    levels, observed = values.nunique(), values.count()
    if name != study.time and names.named_like([name], RECORDS):
        return "only serves the database"
    if levels <= 1:
        return "is constant" if levels else "is empty"
    if name == study.time:
        return ""
    if name in study.preparation.source_columns:
        return "only serves to compute a time or a rate"
    if holds_dates(values) or values.dtype.kind == "m":
        return "holds dates"
    if not is_numeric_dtype(values) and not _is_named_id(name) and is_mostly_numbers(values):
        try:
            require_numbers(values, "it")
        except InputError as error:
            return f"mixes numbers with text ({error})"
    discrete = study.design[name].kind == "levels"
    if names.is_unnamed(name) or (
        levels == observed and (discrete or names.named_like([name], names.SAMPLE))
    ):
        return "identifies samples"
    if discrete:
        pairs = study.samples[[study.subject, name]].dropna().drop_duplicates()
        if len(pairs) == levels == study.samples[study.subject].nunique():
            return "is unique to each subject"
        if levels > max(20, observed / 2):
            return f"is text with {levels:,} different values"
    return ""


def _is_named_id(name: str) -> bool:
    return bool(names.named_like([name], names.IDENTIFIER))


def _kernel(study: SampleSheet, name: str) -> str:
    variable = study.design[name]
    if variable.kind == "levels":
        return "binary" if len(variable.levels) == 2 else "categorical"
    return "warped" if variable.is_event else "se"
