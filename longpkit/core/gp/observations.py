"""One target's usable rows, standardised."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from longpkit.core.gp.likelihoods import LIKELIHOODS
from longpkit.core.gp.likelihoods.base import Cells, Likelihood, Sites
from longpkit.core.gp.model.kernels import Kernel, Warped, levels
from longpkit.core.gp.model.terms import Model
from longpkit.errors import InputError
from longpkit.study.design import Design, completed
from longpkit.study.study import Study

MIN_VALUES = 6
AS_GIVEN = "as measured"
GAUSSIAN = LIKELIHOODS["gaussian"]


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
        values: The measurements in the likelihood's units, less what was `removed`.
        removed: Each sample's part that a screen's hidden factors explain, if there was a screen.
        noise: Each sample's noise variance over the typical one, if they differ.
        cells: The measurements as the likelihood takes them.
        sites: What stands in for them before the solver, once a model is known.
        rows: The samples' positions in the study.
        state: Responders, lags and steepnesses to assume, by covariate; see `Variation`.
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
    likelihood: Likelihood = GAUSSIAN
    cells: Cells | None = None
    sites: Sites | None = None
    rows: np.ndarray | None = None
    state: dict[str, np.ndarray] | None = None

    @classmethod
    def of(
        cls,
        study: Study,
        target: str,
        kernels: Iterable[Kernel] = (),
        likelihood: Likelihood = GAUSSIAN,
    ) -> Observations:
        """Checked for a fit with these kernels."""
        found = cls.unchecked(study, target, kernels, likelihood)
        found._check(len(study.samples))
        return found

    @classmethod
    def unchecked(
        cls,
        study: Study,
        target: str,
        kernels: Iterable[Kernel] = (),
        likelihood: Likelihood = GAUSSIAN,
    ) -> Observations:
        """However few or flat the values are."""
        name = require_study(study).target(target).name
        whole = cls.of_design(study, kernels, likelihood)
        cells = likelihood.cells(study, study.targets.columns.get_indexer([name])).at(0)
        values = pd.Series(likelihood.shown(cells), study.samples.index, name=name)
        rows = np.flatnonzero(values.notna())
        known = {"samples": whole.samples.iloc[rows], "values": values.iloc[rows], "rows": rows}
        return replace(whole, **known, cells=cells.at(rows), label=str(study.labels.get(name, "")))

    @classmethod
    def of_design(
        cls, study: Study, kernels: Iterable[Kernel] = (), likelihood: Likelihood = GAUSSIAN
    ) -> Observations:
        """Every sample, for what does not depend on a target. The values only number the rows."""
        design = design_under(study, kernels)
        samples = completed(study.samples, design, study.subject, study.time)
        numbers = pd.Series(np.arange(len(samples), dtype=float), samples.index)
        unit = likelihood.unit_in(study) or AS_GIVEN
        return cls(
            samples, numbers, study.subject, study.time, design, unit=unit, likelihood=likelihood
        )

    def with_sites(self, sites: Sites | None) -> Observations:
        changed = replace(self, sites=sites)
        changed.__dict__["subjects"] = self.subjects  # Numbering them again would double the cost.
        return changed

    def gap_is_zero(self, model: Model, name: str) -> bool:
        """Whether a term is zero where this column is empty, as it is without an event, and in
        LonGP throughout. Otherwise the value was not recorded, and the term takes its average."""
        return bool(model.preset) or name == self.subject or self.design[name].gap_is_absence

    def _check(self, total: int) -> None:
        assert self.cells is not None
        name, values = f"The target {self.target!r}", self.cells.exact[self.side == 0]
        if len(values) < MIN_VALUES:
            raise InputError(
                f"{name} has only {len(values)} of {total} values; a fit needs at least "
                f"{MIN_VALUES}. Leave it out."
            )
        if not np.isfinite(values).all():
            raise InputError(f"{name} has infinite values, as the log of 0 gives. Empty them.")
        if np.ptp(values) <= 1e-12 * abs(values).max():
            raise InputError(f"{name} is constant, so there is nothing to explain. Leave it out.")
        if np.ptp(self.subjects[self.side == 0]) == 0:
            raise InputError(f"{name} was measured in only one subject; a fit needs two or more.")

    @property
    def target(self) -> str:
        return str(self.values.name)

    @property
    def measured(self) -> np.ndarray:
        """The values as they were before anything was `removed`."""
        return self.values.to_numpy(float) + (0 if self.removed is None else self.removed)

    @property
    def side(self) -> np.ndarray:
        """By row: -1 if the value is below a limit, 1 if it is above one, and otherwise 0."""
        return np.zeros(len(self.values), int) if self.cells is None else self.cells.side

    @property
    def wild(self) -> np.ndarray:
        """By row, whether the value is set aside."""
        if self.sites is None or not self.likelihood.robust:
            return np.zeros(len(self.values), bool)
        return self.sites.noise > 1

    @cached_property
    def mean(self) -> float:
        return float(self.values.to_numpy(float)[~self.wild].mean())

    @cached_property
    def sd(self) -> float:
        values = self.values.to_numpy(float)
        # A target that is flat but for its wild values must keep a scale.
        spread = max(values[~self.wild].std(ddof=1), 1e-4 * values.std())
        if self.side.any() and (exact := (self.side == 0) & ~self.wild).sum() > 1:
            # A normal that is cut off keeps about this much of its SD.
            spread = max(spread, values[exact].std(ddof=1) / exact.mean() ** 0.4)
        return float(max(spread, self.likelihood.least_sd))

    @cached_property
    def y(self) -> np.ndarray:
        """What the solver sees: the values or their sites, standardised."""
        values = self.values.to_numpy(float)
        if self.sites is not None:
            values = self.sites.z - (0 if self.removed is None else self.removed)
        return (values - self.mean) / self.sd

    @property
    def multipliers(self) -> np.ndarray:
        """By row, what the noise variance is multiplied by."""
        noise = np.ones(len(self.values)) if self.noise is None else self.noise
        return noise if self.sites is None else noise * self.sites.noise

    @property
    def floor(self) -> np.ndarray:
        """By row, a standardised variance that is added to the noise."""
        return np.zeros(len(self.values)) if self.sites is None else self.sites.floor / self.sd**2

    @property
    def known_noise(self) -> float | None:
        """The standardised noise variance, if the likelihood settles it."""
        if self.sites is None or self.likelihood.has_noise:
            return None
        return self.sites.scale / self.sd**2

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
