"""One target's usable rows, standardised."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from longpkit.core.gp.model.kernels import Kernel, Warped, levels
from longpkit.core.gp.model.terms import Model
from longpkit.errors import InputError
from longpkit.study.design import Design, completed
from longpkit.study.study import Study

MIN_VALUES = 6
AS_GIVEN = "as measured"


def design_under(study: Study, kernels: Iterable[Kernel]) -> Design:
    """The study's design. A warped kernel is the user's word that a column counts from an event."""
    warped = {kernel.covariate for kernel in kernels if isinstance(kernel, Warped)}
    return {
        name: v.as_event() if name in warped else v
        for name, v in study.design.items()
        if name in study.samples
    }


@dataclass(frozen=True, eq=False)
class Observations:
    """The samples in which a target was measured, in the caller's order and with their labels.

    Attributes:
        values: What is modelled: the measurements, less what was `removed`.
        removed: Each sample's part that a screen's hidden factors explain, if there was a screen.
        noise: Each sample's noise variance over the typical one, if they differ.
    """

    samples: pd.DataFrame
    values: pd.Series
    subject: str
    time: str
    design: Design
    label: str = ""
    unit: str = AS_GIVEN
    removed: np.ndarray | None = None
    noise: np.ndarray | None = None

    @classmethod
    def of(cls, study: Study, target: str, kernels: Iterable[Kernel] = ()) -> Observations:
        """Checked for a fit with these kernels."""
        found = cls.unchecked(study, target, kernels)
        found._check(len(study.samples))
        return found

    @classmethod
    def unchecked(cls, study: Study, target: str, kernels: Iterable[Kernel] = ()) -> Observations:
        """However few or flat the values are."""
        values, whole = require_study(study).target(target), cls.of_design(study, kernels)
        measured, label = values.notna().to_numpy(), str(study.labels.get(values.name, ""))
        return replace(whole, samples=whole.samples[measured], values=values[measured], label=label)

    @classmethod
    def of_design(cls, study: Study, kernels: Iterable[Kernel] = ()) -> Observations:
        """Every sample, for what does not depend on a target. The values only number the rows."""
        design = design_under(study, kernels)
        samples = completed(study.samples, design, study.subject, study.time)
        numbers = pd.Series(np.arange(len(samples), dtype=float), samples.index)
        return cls(samples, numbers, study.subject, study.time, design, unit=study.unit or AS_GIVEN)

    def gap_is_zero(self, model: Model, name: str) -> bool:
        """Whether a term is zero where this column is empty, as it is without an event, and in
        LonGP throughout. Otherwise the value was not recorded, and the term takes its average."""
        return bool(model.preset) or name == self.subject or self.design[name].gap_is_absence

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

    @property
    def measured(self) -> np.ndarray:
        """The values as they were before anything was `removed`."""
        return self.values.to_numpy(float) + (0 if self.removed is None else self.removed)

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


def fittable(values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """For each of many targets by (target, row), whether `Observations.of` would take it."""
    seen = np.isfinite(values)
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    several = (seen & (subjects != subjects[seen.argmax(1), None])).any(1)
    varies = high - low > 1e-12 * np.maximum(abs(low), abs(high))
    return (seen.sum(1) >= MIN_VALUES) & varies & several & ~np.isinf(values).any(1)


def require_study(study: object) -> Study:
    """The study, if it is one."""
    if not isinstance(study, Study):
        raise InputError(
            f"The study must be a Study, not {type(study).__name__}. Make one with "
            "read_study(...) or Study(samples, targets, subject=..., time=...)."
        )
    return study
