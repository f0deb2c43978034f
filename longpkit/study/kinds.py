"""Telling from a column's name and values what it is. The design records the answers."""

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from longpkit.study.tidying import names

CODED = (
    r"(.* )?(group|grp|batch|plate|site|cent(er|re)|cohort|arm|location|loc|region|country|clinic"
    r"|type|class|cluster|category|race|ethnicity|genotype|treatment|diagnosis|family|cage|litter"
    r"|lot|lane|chip|slide|plex|box|operator)( ?(id|no|nr|num|number|code|index))?",
    r"(.* )?id",
)
RECORDS = (r"redcap (repeat|survey) .*|.+ (complete|timestamp)",)
_BOOKKEEPING = (
    *RECORDS,
    r"redcap data access group|well( id| position)?|row( no| number)?",
    r"(run|injection|acquisition|sample) (order|index)",
    r"(.* )?(rep|replicate|fraction identifier)( no| nr| number| id)?",
)
_TIMELY = (r"(.* )?(age|time|visit|(hour|day|week|month|year)s?|wks?|yrs?|elapsed)( .*)?",)
_PERSONAL = (r"sex|gender",)
_EVENT = (r"(.* )?(since|onset|event|sero\w*|dise\w*|diagnosis)( .*)?",)


def is_bookkeeping(name: str) -> bool:
    """Whether a heading is that of a lab's or a database's own records, such as REDCap's."""
    return bool(names.named_like([name], _BOOKKEEPING))


def is_discrete(values: pd.Series) -> bool:
    """Labels, two levels, or whole numbers under a name such as `batch`."""
    if not is_numeric_dtype(values) or is_bool_dtype(values) or values.nunique() == 2:
        return True
    coded = names.named_like([str(values.name)], CODED + names.SUBJECT)
    return bool(coded) and bool((values.dropna() % 1 == 0).all())


def _centred(values: pd.Series, time: pd.Series, blocks: pd.Series) -> tuple[np.ndarray, ...]:
    """The values and the times less their block's means, and the rows that have both."""
    rows = np.column_stack([values.to_numpy(float), time.to_numpy(float)])
    seen = np.isfinite(rows).all(axis=1) & blocks.notna().to_numpy()
    who = pd.factorize(blocks[seen])[0]
    x, t = (one - np.bincount(who, one)[who] / np.bincount(who)[who] for one in rows[seen].T)
    if len(who) - len(set(who)) < 3 or np.abs(x).max() <= 1e-9 * np.abs(rows[seen, 0]).max():
        x = np.zeros(len(who))
    return x, t, seen


def _in_step(values: pd.Series, subject: pd.Series, time: pd.Series, least: float = 0.9995) -> bool:
    """Whether a column runs like a clock within each subject, in whatever unit."""
    x, t, _ = _centred(values, time, subject)
    return bool(x @ t > least * np.sqrt((x @ x) * (t @ t)))


def is_multiple_of_time(
    values: pd.Series, time: pd.Series, groups: pd.Series, blocks: pd.Series
) -> bool:
    """Whether a column is, but for rounding, time times a number for each group plus one for each
    block. No measurement is, however steeply it rises."""
    x, t, seen = _centred(values, time, blocks)
    group = pd.factorize(groups[seen], use_na_sentinel=False)[0]
    if not x.any() or len(x) - blocks[seen].nunique() - group.max() < 4:
        return False
    slope = (np.bincount(group, x * t) / np.maximum(np.bincount(group, t * t), 1e-300))[group]
    left = x - slope * t
    if left @ left > 1e-3 * (x @ x):
        return False
    # A time that was measured is rounded too, and one that was scheduled is exact.
    slack = _last_digit(time) * (time.nunique() > len(time) / 3)
    return bool((np.abs(left) <= _last_digit(values) + np.abs(slope) * slack).all())


def _last_digit(values: pd.Series) -> float:
    x = values.dropna().to_numpy(float)
    return next((0.1**n for n in range(6) if np.allclose(x, x.round(n), 0, 1e-9)), 1e-6)


def is_time_since_event(values: pd.Series, subject: pd.Series, time: pd.Series) -> bool:
    """Whether a column runs in step with time and has an event at its zero."""
    if not _in_step(values, subject, time):
        return False
    # Age beside time on study also runs in step, but it never passes through zero.
    some_lack_it = values.isna().groupby(subject.to_numpy()).all().any()
    named = names.named_like([str(values.name)], _EVENT)
    return bool(values.min() < 0 < values.max() or (some_lack_it and named))


def plainly_measured(table: pd.DataFrame, subject: pd.Series, time: pd.Series) -> np.ndarray:
    """Which columns of numbers have fractions and go up and down within a subject, as no part of a
    design does. This spares most of them a closer look."""
    who = pd.factorize(subject)[0]
    order = np.lexsort((time.to_numpy(float), who))
    values, who = table.to_numpy(float, na_value=np.nan)[order], who[order]
    with np.errstate(invalid="ignore"):
        steps = np.diff(values, axis=0)
        turns = (steps[1:] * steps[:-1] < 0)[who[2:] == who[:-2]].any(axis=0)
        fractions = (values % 1 > 0).any(axis=0)
    return turns & fractions & ~table.columns.isin(names.named_like(table, names.TIME + _TIMELY))


def looks_like_covariate(values: pd.Series, subject: pd.Series, time: pd.Series) -> bool:
    """Whether a column describes the design, as a group or a time does, and is no measurement."""
    name = str(values.name)
    if not is_numeric_dtype(values):
        return True
    values = values.astype(float)
    by_subject = values.groupby(subject.to_numpy())
    if names.named_like([name], names.TIME):
        # T and AGE are also proteins, which unlike a clock go down as well as up.
        order = np.argsort(time.to_numpy(), kind="stable") if time.dtype.kind in "fiuM" else ...
        who = subject.to_numpy()[order]
        falls = (pd.Series(values.to_numpy()[order]).groupby(who).diff() < 0).any()
        return name not in names.PROTEINS or not (falls or (subject.is_unique and name == "T"))
    if values.count() <= subject.nunique() < len(values) or values.nunique() == 1:
        # Too sparse or too flat to tell from the values, unless it was recorded once for each.
        once = (by_subject.count() == 1).mean() > 0.8 and len(values) >= 2 * subject.nunique()
        return bool(once or names.named_like([name], CODED + _EVENT + _PERSONAL))
    if is_discrete(values) and (values.dropna() % 1 == 0).all():
        return True
    if by_subject.nunique().max() <= 1 < by_subject.count().max():
        return True
    return is_numeric_dtype(time) and is_time_since_event(values, subject, time)


def repeats_design(
    values: pd.Series, subject: pd.Series, time: pd.Series, design: list[pd.Series]
) -> bool:
    """Whether numbers are bookkeeping, or only say again what time and the `design` say."""
    name, values = str(values.name), values.astype(float)
    few = values.nunique() <= len(values) / 2
    whole = (values.dropna() % 1 == 0).all()
    if whole and (is_bookkeeping(name) or (few and names.named_like([name], CODED))):
        return True
    everyone = pd.Series(0, subject.index)
    blocks = everyone if subject.is_unique else subject
    if names.named_like([name], _TIMELY) and _in_step(values, blocks, time, 0.95):
        return True
    groups = [column for column in design if 1 < column.nunique() <= min(12, len(values) / 4)]
    codes = pd.factorize(values)[0]
    if few and any(np.array_equal(codes, pd.factorize(column)[0]) for column in groups):
        return True
    return any(
        is_multiple_of_time(values, time, group, group if subject.is_unique else subject)
        for group in [everyone, *groups]
    )


def without_false_zeros(values: pd.Series, subject: pd.Series, time: pd.Series) -> pd.Series:
    """A time since an event, missing for the subjects who have 0 at every visit."""
    if values.dtype.kind not in "fi" or (values == 0).sum() < 2:
        return values
    who = subject.to_numpy()
    stands = (values == 0).groupby(who).transform("all") & subject.duplicated(keep=False)
    rest = values.mask(stands)
    if not stands.any() or not is_time_since_event(rest, subject, time):
        return values
    # With one onset for all and no name to say so, it is more likely time times group.
    shared = is_multiple_of_time(rest, time, stands, stands)
    return values if shared and not names.named_like([str(values.name)], _EVENT) else rest
