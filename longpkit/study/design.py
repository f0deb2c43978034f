"""What each column of the sample sheet is. It is decided once, and everything else asks here."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from longpkit.study.kinds import is_discrete, is_time_since_event
from longpkit.study.levels import reference_first
from longpkit.study.tidying.durations import unit_in_name

type Kind = Literal["subject", "time", "event", "continuous", "levels"]


@dataclass(frozen=True)
class Variable:
    """One column.

    Attributes:
        levels: For labels, from the reference to the level that is "on".
        unit: "" where it is not known.
        steady: Whether it never changes within a subject.
        gap_is_absence: Whether an empty cell says that there was no event. Otherwise it says only
            that the value was not recorded.
    """

    kind: Kind
    levels: tuple[Any, ...] = ()
    unit: str = ""
    steady: bool = False
    gap_is_absence: bool = False

    @property
    def is_event(self) -> bool:
        return self.kind == "event"

    def as_event(self) -> Variable:
        """The column, read as the time since an event. The study's own clock stays what it is."""
        return self if self.kind == "time" else replace(self, kind="event", gap_is_absence=True)

    def with_on(self, on: Any) -> Variable:
        """The column with this level as the one that has the effect, if it is one of its levels."""
        return replace(self, levels=tuple(sorted(self.levels, key=lambda level: level == on)))


type Design = dict[str, Variable]


def describe_columns(
    samples: pd.DataFrame, subject: str, time: str, events: Collection[str] = ()
) -> Design:
    """A record for each column. `events` are the columns that are known to count from one."""
    design: Design = {}
    who = samples[subject].to_numpy()
    for name, values in samples.items():
        steady, unit = bool(values.groupby(who).nunique().max() <= 1), unit_in_name(str(name))
        if name in (subject, time):
            found = Variable("subject" if name == subject else "time", (), unit, steady)
        elif values.isna().all() or is_discrete(values):
            levels = reference_first(values) if values.notna().any() else []
            found = Variable("levels", tuple(levels), steady=steady)
        else:
            found = Variable("continuous", (), unit, steady)
            if is_time_since_event(values, samples[subject], samples[time]):
                found = found.as_event()
        design[str(name)] = found.as_event() if name in events else found
    return design


def completed(samples: pd.DataFrame, design: Design, subject: str, time: str) -> pd.DataFrame:
    """The samples, with each empty cell filled in that the subject's other rows settle."""
    who, clock, filled = samples[subject].to_numpy(), samples[time], {}
    for name, variable in design.items():
        if not (values := samples[name]).hasnans:
            continue
        if variable.steady and values.groupby(who).count().max() > 1:
            filled[name] = values.fillna(values.groupby(who).transform("first"))
        elif variable.is_event:
            onset = (clock - values).groupby(who)
            if np.nanmax(onset.max() - onset.min(), initial=0) <= 0.01 * np.ptp(clock):
                filled[name] = values.fillna(clock - onset.transform("median"))
    return samples.assign(**filled)
