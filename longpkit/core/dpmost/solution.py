"""The model that a strength of prior picks from the search's findings."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from longpkit.core.dpmost.censoring import censored, find_limits
from longpkit.core.dpmost.cohort import Cohort
from longpkit.core.dpmost.forms import BETAS, split_penalty
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import Parameters
from longpkit.core.dpmost.search import Findings
from longpkit.core.dpmost.visits import Scale, Visits
from longpkit.errors import InputError


def beta_value(beta: str | float, subjects: int) -> float:
    """β as a number, from a number or the name of a strength."""
    try:
        value = BETAS[beta] * subjects if isinstance(beta, str) and beta in BETAS else float(beta)
    except TypeError, ValueError:
        value = np.nan
    if not 0 <= value < np.inf:
        raise InputError(
            f"beta must be 'low', 'normal', 'high' or a number from 0 up, not {beta!r}."
        )
    return value


@dataclass(frozen=True)
class Solution:
    """The data, the search's findings and the parameters fitted under one β."""

    visits: Visits
    shifts: bool
    scale: Scale
    findings: Findings
    beta: float
    parameters: Parameters
    trace: list[float]
    converged: bool

    @classmethod
    def at(
        cls, beta: float, visits: Visits, shifts: bool, scale: Scale, findings: Findings
    ) -> Solution:
        """Fit the model that splits every biomarker whose split probability is above one half."""
        start = _start(findings, split_penalty(beta, len(visits.subjects)))
        draft = cls(visits, shifts, scale, findings, beta, start, [], False)
        # Subjects get paces of their own only if the evidence favours that.
        starts = [start, replace(start, paced=False)] if start.paced else [start]
        modes = [climb(draft.likelihood, x, steps=300, tolerance=1e-3) for x in starts]
        mode = max(modes, key=lambda mode: mode.evidence)
        return replace(
            draft, parameters=mode.parameters, trace=mode.trace, converged=mode.converged
        )

    def split_probability_at(self, beta: str | float) -> np.ndarray:
        """The posterior probability that each biomarker splits, under any β."""
        penalty = split_penalty(beta_value(beta, self.cohort.subjects), self.cohort.subjects)
        return expit(self.findings.log_bayes_factor - penalty)

    def standardised(self, visits: Visits) -> Cohort:
        """Any visits as the model sees them."""
        cohort = self.scale.apply(visits.arranged(self.shifts)[0])
        return replace(cohort, importance=self.findings.importance)

    def sides(self, cohort: Cohort) -> np.ndarray:
        """Which of any standardised values count as censored, and on which side."""
        return censored(cohort, self.limits, self.measured) * bool(self.findings.fillings.size)

    @cached_property
    def measured(self) -> Cohort:
        """The fitted data on the standard scale."""
        return self.standardised(self.visits)

    @cached_property
    def limits(self) -> np.ndarray:
        """The floors and ceilings of `measured`."""
        return find_limits(self.measured)

    @cached_property
    def cohort(self) -> Cohort:
        """`measured` without its outliers, and with censored values filled in."""
        values = self.measured.values.copy()
        values[self.sides(self.measured) != 0] = self.findings.fillings
        return replace(self.measured, values=values).without(self.findings.outliers)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood of `cohort`."""
        return Likelihood(self.cohort)

    @cached_property
    def mode(self) -> Mode:
        """The posterior at the fitted parameters."""
        return Mode(self.likelihood, self.likelihood(self.parameters), self.trace, self.converged)


def _start(findings: Findings, penalty: float) -> Parameters:
    """The model with just the splits that outweigh `penalty`."""
    split, groups = findings.log_bayes_factor > penalty, findings.divided.groups
    if not split.any():
        return findings.whole.regrouped([0] * (groups if findings.fixed_number else 1))
    pairs = zip(findings.forms, split, strict=True)
    start = findings.divided.with_forms(x if on else x.following([0] * groups) for x, on in pairs)
    if findings.fixed_number:
        return start
    curves = list(zip(*(form.curves for form in start.forms), strict=True))
    return start.regrouped([k for k in range(groups) if curves[k] not in curves[:k]])
