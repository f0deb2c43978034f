"""One target's usable rows, standardised."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from longpkit.core.gp.model.kernels import levels
from longpkit.errors import InputError
from longpkit.study.study import Study

MIN_VALUES = 6


@dataclass(frozen=True, eq=False)
class Observations:
    """The samples in which a target was measured, in the caller's order and with their labels."""

    samples: pd.DataFrame
    values: pd.Series
    subject: str
    time: str
    label: str = ""

    @classmethod
    def of(cls, study: Study, target: str) -> Observations:
        if not isinstance(study, Study):
            raise InputError(
                f"The study must be a Study, not {type(study).__name__}. Make one with "
                "read_study(...) or Study(samples, targets, subject=..., time=...)."
            )
        values = study.target(target)
        measured = values.notna().to_numpy()
        label = str(study.labels.get(values.name, ""))
        found = cls(study.samples[measured], values[measured], study.subject, study.time, label)
        found._check(len(values))
        return found

    def _check(self, total: int) -> None:
        name = f"The target {self.target!r}"
        if len(self.values) < MIN_VALUES:
            raise InputError(
                f"{name} has only {len(self.values)} of {total} values; a fit needs at least "
                f"{MIN_VALUES}. Leave it out."
            )
        if not np.isfinite(self.values).all():
            raise InputError(f"{name} has infinite values, as the log of 0 gives. Empty them.")
        if np.ptp(self.values) <= 1e-12 * self.values.abs().max():
            raise InputError(f"{name} is constant, so there is nothing to explain. Leave it out.")
        if self.subjects.max() == 0:
            raise InputError(f"{name} was measured in only one subject; a fit needs two or more.")

    @property
    def target(self) -> str:
        return str(self.values.name)

    @cached_property
    def mean(self) -> float:
        return float(self.values.mean())

    @cached_property
    def sd(self) -> float:
        return float(self.values.std())

    @cached_property
    def y(self) -> np.ndarray:
        """The values with mean 0 and sample SD 1."""
        return (self.values.to_numpy(float) - self.mean) / self.sd

    @cached_property
    def subjects(self) -> np.ndarray:
        """Each row's subject, numbered from 0."""
        return self.number_subjects(self.samples[self.subject])

    def number_subjects(self, column: pd.Series) -> np.ndarray:
        """The numbers of these subjects; -1 for one that was not measured."""
        known = pd.Index(levels(self.samples[self.subject]), dtype=object)
        return known.get_indexer(column.astype(object))
