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
_BOOKKEEPING = (
    r"redcap (repeat .*|survey .*|data access group)|.+ (complete|timestamp)",
    r"(run|injection|acquisition|sample) (order|index)|well( id| position)?|row( no| number)?",
    r"(.* )?(rep|replicate|fraction identifier)( no| nr| number| id)?",
)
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


def looks_like_covariate(values: pd.Series, subject: pd.Series, time: pd.Series) -> bool:
    """Whether a column describes the design, as a group or a time does, and is no measurement."""
    if not is_numeric_dtype(values) or names.named_like([str(values.name)], names.TIME):
        return True
    values = values.astype(float)
    if values.count() <= subject.nunique() < len(values) or values.nunique() == 1:
        # Too sparse or too flat to tell from the values.
        return bool(names.named_like([str(values.name)], CODED + _EVENT + _PERSONAL))
    if is_discrete(values) and (values.dropna() % 1 == 0).all():
        return True
    by_subject = values.groupby(subject.to_numpy())
    if by_subject.nunique().max() <= 1 < by_subject.count().max():
        return True
    return is_numeric_dtype(time) and is_time_since_event(values, subject, time)
