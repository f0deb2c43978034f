"""Which sample columns are covariates, and the kernel that suits each."""

import re
from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from longpkit.errors import InputError, unknown
from longpkit.study.limits import check_limit
from longpkit.study.redundancy import fingerprints, follows_time, is_sum_of, schedules
from longpkit.study.tidying import names
from longpkit.study.tidying.dates import holds_dates
from longpkit.study.tidying.numbers import is_mostly_numbers, require_numbers

if TYPE_CHECKING:
    from longpkit.study.study import Study

LABEL_KERNELS = ("binary", "categorical", "zerosum")
_ON = re.compile(
    r"1|true|t|yes|y|on|cases?|pos|positive|\+|treated|treatment|active|drug|exposed|patients?"
    r"|diseased?|affected|sick|present|ko|mutant|post|after|high|male|m"
)
_OFF = re.compile(
    r"0|false|no|n|off|(healthy )?(controls?|ctrl|ctl)|healthy|hc|neg|negative|-|placebo|vehicle"
    r"|sham|none|normal|absent|wt|wild.?type|baseline|reference|pre|before|never"
    r"|(non|not|no)[ _-].*|non.{4,}|un(treated|exposed|affected|infected|vaccinated)"
)
_CODED = (
    r"(.* )?(group|batch|plate|site|cent(er|re)|cohort|arm|location|loc|region|country|clinic"
    r"|type|class|cluster|category|race|ethnicity|genotype|treatment|diagnosis|family|id)",
)
_PERSONAL = (r"sex|gender",)
_EVENT = (r"(.* )?(since|onset|event|sero\w*|dise\w*|diagnosis)( .*)?",)


def on_level(values: pd.Series) -> Any:
    """The level of a two-level column that has the effect; the other is the baseline.

    Words such as `case`, `yes` and `treated` are on, and `control`, `no` and `placebo` are off.
    Otherwise the larger number, or the later level of a categorical or of the alphabet, is on.
    """
    return reference_first(values)[-1]


def baseline_level(values: pd.Series) -> Any:
    """The level that the others are compared with: a control if there is one, or else the first."""
    return reference_first(values)[0]


def reference_first(values: pd.Series) -> list[Any]:
    """A column's levels, from the one that others are compared with to the one that is "on"."""
    levels = values.dropna().drop_duplicates().tolist()
    if not levels:
        raise InputError(f"The column {values.name!r} is empty. Leave it out of the covariates.")
    if is_numeric_dtype(values):
        return sorted(levels)
    order = list(values.cat.categories) if isinstance(values.dtype, pd.CategoricalDtype) else []

    def rank(level: Any) -> tuple[int, int, list[str | int], str]:
        word = str(level).strip().casefold()
        meaning = -2 if _OFF.fullmatch(word) else 1 if _ON.fullmatch(word) else -(word == "low")
        return meaning, order.index(level) if order else 0, names.natural(word), str(level)

    return sorted(levels, key=rank)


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


def infer_covariates(study: Study) -> dict[str, dict[str, Any]]:
    """A kernel for each sample column that can be a covariate. The subject column is implied.

    Where the study was read with a covariate's kernel or settings, those are kept.
    """
    skipped = unusable_columns(study).keys() - (study.covariates or {}).keys()
    found = _with_kernels(study, [name for name in study.samples.columns if name not in skipped])
    check_limit("covariates", len(found))
    return found


def offered_covariates(study: Study) -> dict[str, dict[str, Any]]:
    """The covariates that the study was read with, or all inferred ones if none were listed."""
    if study.covariates is None:
        return infer_covariates(study)
    return _with_kernels(study, list(study.covariates))


def _with_kernels(study: Study, columns: list[str]) -> dict[str, dict[str, Any]]:
    listed = study.covariates or {}
    return {
        name: {"kernel": _kernel(study, name), **listed.get(name, {})}
        for name in columns
        if name != study.subject
    }


def check_listed(study: Study) -> None:
    """Refuse a listed covariate that is absent, or is text where numbers are needed."""
    for name, table in (study.covariates or {}).items():
        values = study.samples[names.find(name, study.samples.columns)]
        if values.name != name:
            raise unknown("column", name, study.samples.columns)
        if is_numeric_dtype(values) or table.get("kernel") in LABEL_KERNELS:
            continue
        if name != study.subject and is_mostly_numbers(values):
            require_numbers(values, f"The covariate {name!r}")


def looks_like_covariate(values: pd.Series, subject: pd.Series, time: pd.Series) -> bool:
    """Whether a column describes the design, as a group or a time does, and is no measurement."""
    if not is_numeric_dtype(values) or names.named_like([str(values.name)], names.TIME):
        return True
    values = values.astype(float)
    if values.count() <= subject.nunique() or values.nunique() == 1:
        # Too sparse or too flat to tell from the values.
        return bool(names.named_like([str(values.name)], _CODED + _EVENT + _PERSONAL))
    if is_discrete(values) and (values.dropna() % 1 == 0).all():
        return True
    by_subject = values.groupby(subject.to_numpy())
    if by_subject.nunique().max() <= 1 < by_subject.count().max():
        return True
    return is_numeric_dtype(time) and is_time_since_event(values, subject, time)


def unusable_columns(study: Study) -> dict[str, str]:
    """The sample columns that are not inferred as covariates, each with the reason."""
    samples = study.samples
    reasons: dict[str, str] = {}
    seen: dict[bytes, str] = {}
    for name in dict.fromkeys([study.time, *samples.columns]):
        if name == study.subject:
            continue
        if reason := _unusable(study, name) or _repeats(study, name, seen):
            reasons[name] = reason
    return reasons | _scheduled(study, list(dict.fromkeys(seen.values())))


def _scheduled(study: Study, usable: list[str]) -> dict[str, str]:
    """A group's product with time can copy a treatment that the group gets on a fixed schedule."""
    samples, reasons = study.samples, {}
    subject, time = samples[study.subject], samples[study.time]
    labels = [name for name in usable if name != study.time and is_discrete(samples[name])]
    steady = samples[labels].groupby(subject.to_numpy()).nunique().max() <= 1
    for plan, given in product(steady.index[steady], steady.index[~steady]):
        if changes := schedules(samples[plan], samples[given], subject, time):
            # In a crossover the treatment is what counts; where some never change, the arm is.
            extra, kept = (plan, given) if all(changes) else (given, plan)
            reasons[extra] = f"holds, with {study.time!r}, the same information as {kept!r}"
    return reasons


def _repeats(study: Study, name: str, seen: dict[bytes, str]) -> str:
    """How a column repeats an earlier one. If it does not, it joins those that were `seen`."""
    values, subject, time = (study.samples[key] for key in (name, study.subject, study.time))
    discrete = name != study.time and is_discrete(values)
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


def _unusable(study: Study, name: str) -> str:
    values = study.samples[name]
    levels, observed = values.nunique(), values.count()
    if levels <= 1:
        return "is constant" if levels else "is empty"
    if name == study.time:
        return ""
    if name in study.preparation.source_columns:
        return "only serves to compute a time"
    if holds_dates(values) or values.dtype.kind == "m":
        return "holds dates"
    if not is_numeric_dtype(values) and not _is_named_id(name) and is_mostly_numbers(values):
        try:
            require_numbers(values, "it")
        except InputError as error:
            return f"mixes numbers with text ({error})"
    if names.is_unnamed(name) or (levels == observed and _is_identifier(values)):
        return "identifies samples"
    if is_discrete(values):
        pairs = study.samples[[study.subject, name]].dropna().drop_duplicates()
        if len(pairs) == levels == study.samples[study.subject].nunique():
            return "is unique to each subject"
        if levels > max(20, observed / 2):
            return f"is text with {levels:,} different values"
    return ""


def _is_named_id(name: str) -> bool:
    return bool(names.named_like([name], names.IDENTIFIER))


def _is_identifier(values: pd.Series) -> bool:
    if not is_numeric_dtype(values):
        return True
    return bool(names.named_like([str(values.name)], names.SAMPLE)) or is_discrete(values)


def is_discrete(values: pd.Series) -> bool:
    """Labels, two levels, or whole numbers under a name such as `batch`."""
    if not is_numeric_dtype(values) or is_bool_dtype(values) or values.nunique() == 2:
        return True
    coded = names.named_like([str(values.name)], _CODED + names.SUBJECT)
    return bool(coded) and bool((values.dropna() % 1 == 0).all())


def _kernel(study: Study, name: str) -> str:
    variable = study.design[name]
    if variable.kind == "levels":
        return "binary" if len(variable.levels) == 2 else "categorical"
    return "warped" if variable.is_event else "se"


def _in_step(values: pd.Series, subject: pd.Series, time: pd.Series) -> bool:
    """Whether a column runs like a clock within each subject, in whatever unit."""
    rows = np.column_stack([values.to_numpy(float), time.to_numpy(float)])
    who = pd.factorize(subject)[0]
    seen = np.isfinite(rows).all(axis=1) & (who >= 0)
    rows, who = rows[seen], who[seen]
    if len(rows) - len(set(who)) < 3:
        return False
    x, t = (column - np.bincount(who, column)[who] / np.bincount(who)[who] for column in rows.T)
    moves = np.abs(x).max() > 1e-9 * np.abs(rows[:, 0]).max()
    return bool(moves and x @ t > 0.9995 * np.sqrt((x @ x) * (t @ t)))


def is_time_since_event(values: pd.Series, subject: pd.Series, time: pd.Series) -> bool:
    """Whether a column runs in step with time and has an event at its zero."""
    if not _in_step(values, subject, time):
        return False
    # Age beside time on study also runs in step, but it never passes through zero.
    some_lack_it = values.isna().groupby(subject.to_numpy()).all().any()
    named = names.named_like([str(values.name)], _EVENT)
    return bool(values.min() < 0 < values.max() or (some_lack_it and named))
