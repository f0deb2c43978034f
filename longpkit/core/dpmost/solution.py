"""The model that a strength of prior picks from the search's findings, and its stored form."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from longpkit.core.dpmost.cohort import Cohort, Grid
from longpkit.core.dpmost.likelihood import Likelihood
from longpkit.core.dpmost.optimise import Mode, climb
from longpkit.core.dpmost.parameters import Parameters
from longpkit.core.dpmost.search import BETAS, Findings, split_penalty
from longpkit.core.dpmost.visits import Scale, Visits
from longpkit.core.storage import Groups, pack_frame, to_json, unpack_frame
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
        split = findings.log_bayes_factor > split_penalty(beta, len(visits.subjects))
        start = findings.divided.splitting(split) if split.any() else findings.whole
        draft = cls(visits, shifts, scale, findings, beta, start, [], False)
        mode = climb(draft.likelihood, start, steps=300, tolerance=1e-4)
        return replace(
            draft, parameters=mode.parameters, trace=mode.trace, converged=mode.converged
        )

    def split_probability_at(self, beta: str | float) -> np.ndarray:
        """The posterior probability that each biomarker splits, under any β."""
        penalty = split_penalty(beta_value(beta, self.cohort.subjects), self.cohort.subjects)
        return expit(self.findings.log_bayes_factor - penalty)

    @cached_property
    def cohort(self) -> Cohort:
        """The data on the standard scale, without outliers."""
        cohort = self.scale.apply(self.visits.arranged(self.shifts)[0])
        return cohort.without(self.findings.outliers)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood of `cohort` on the grid of the final fit."""
        step = min(self.findings.step, 1 / 60)
        return Likelihood(self.cohort, Grid.covering(self.parameters, self.cohort, step))

    @cached_property
    def mode(self) -> Mode:
        """The posterior at the fitted parameters."""
        return Mode(self.likelihood, self.likelihood(self.parameters), self.trace, self.converged)

    def to_groups(self) -> Groups:
        """The datasets from which `from_groups` rebuilds this."""
        bare = replace(
            self,
            visits=replace(self.visits, table=pd.DataFrame()),
            findings=replace(self.findings, outliers=np.argwhere(self.findings.outliers)),
        )
        state = asdict(bare, dict_factory=_plain)
        return {
            "visits": pack_frame(self.visits.table),
            "solution": xr.Dataset(attrs={"state": to_json(state)}),
        }

    @classmethod
    def from_groups(cls, groups: Groups) -> Solution:
        """The solution that `to_groups` was called on."""
        state = json.loads(groups["solution"].attrs["state"])
        visits = Visits(**state["visits"] | {"table": unpack_frame(groups["visits"])})
        scale, found = state["scale"], state["findings"]
        outliers = np.zeros((len(visits.table), len(visits.biomarkers)), bool)
        outliers[*np.array(found["outliers"], int).reshape(-1, 2).T] = True
        found |= {
            "log_bayes_factor": np.array(found["log_bayes_factor"]),
            "divided": _parameters(found["divided"]),
            "whole": _parameters(found["whole"]),
            "outliers": outliers,
        }
        state |= {
            "visits": visits,
            "scale": Scale(**scale | {name: np.array(scale[name]) for name in ("centre", "unit")}),
            "findings": Findings(**found),
            "parameters": _parameters(state["parameters"]),
        }
        return cls(**state)


def _plain(fields: list[tuple[str, object]]) -> dict[str, object]:
    kept = [(name, x) for name, x in fields if name not in ("table", "unused")]
    return {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in kept}


def _parameters(fields: dict[str, list]) -> Parameters:
    return Parameters(**{name: np.array(values) for name, values in fields.items()})
