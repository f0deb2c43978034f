"""The result of DP-MoSt."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from longpkit.core.dpmost.bands import describe_biomarkers
from longpkit.core.dpmost.bridge import add_covariates
from longpkit.core.dpmost.conclusions import conclusion, notes, orders
from longpkit.core.dpmost.forecasting import forecast
from longpkit.core.dpmost.forms import BETAS
from longpkit.core.dpmost.intake import read_new_visits, read_rows
from longpkit.core.dpmost.solution import Solution, beta_value
from longpkit.core.dpmost.staging import Anchor, anchor, stage
from longpkit.core.dpmost.stored import from_groups, to_groups
from longpkit.core.dpmost.subjects import Staging
from longpkit.core.dpmost.visits import Visits
from longpkit.core.storage import Groups, save_groups
from longpkit.errors import unknown
from longpkit.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Progression(Staging):
    """A fitted disease course: what `fit_progression` returns.

    Sub-populations are numbered from the one that is furthest along on average over the biomarkers.
    A single biomarker may have them in another order, which `biomarker_table` gives.
    """

    solution: Solution
    _zero: float
    _by_beta: dict[float, Progression] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, solution: Solution) -> Progression:
        """Work out everything that is reported about a solution."""
        fixed = anchor(solution)
        staged = stage(solution, fixed)
        curves = describe_biomarkers(solution, fixed, staged["disease_time"].to_numpy())
        dataset = _labelled(staged.merge(curves), solution.visits)
        return cls(solution.visits, dataset, solution, fixed.zero)

    @property
    def n_subpopulations(self) -> int:
        """The number of sub-populations that were found: 1 if nothing splits."""
        return len(set(zip(*(form.curves for form in self.solution.parameters.forms), strict=True)))

    @property
    def evidence(self) -> pd.DataFrame:
        """A row for each number of sub-populations that was tried.

        The log Bayes factor and log prior odds are against one population, under the normal β.
        `continuum` marks a number whose closest two groups are only halves of one.
        """
        number, evidence, prior, continuum = self.solution.findings.numbers.T
        columns = {
            "log_bayes_factor": evidence,
            "log_prior_odds": prior,
            "probability": softmax(evidence + prior),
            "continuum": continuum > 0,
        }
        return pd.DataFrame(columns, pd.Index(number.astype(int), name="subpopulations"))

    @property
    def split_probability(self) -> xr.DataArray:
        """By biomarker, the probability that it has sub-trajectories. Above 0.5, it has."""
        return self.dataset["split_probability"]

    @property
    def splits(self) -> list[str]:
        """The biomarkers that split."""
        pairs = zip(self.visits.biomarkers, self.solution.parameters.split, strict=True)
        return [name for name, split in pairs if split]

    @property
    def xi(self) -> xr.DataArray:
        """The paper's ξ by biomarker: the share of subjects that the common curve explains."""
        return self.dataset["xi"]

    @property
    def noise_sd(self) -> xr.DataArray:
        """By biomarker, the SD of its noise from visit to visit, in its own units."""
        return self.dataset["noise_sd"]

    @property
    def direction(self) -> xr.DataArray:
        """By biomarker, "rising" or "falling"."""
        return self.dataset["direction"]

    @property
    def trajectories(self) -> xr.Dataset:
        """Mean, SD and 95% band by (biomarker, curve, time); curves are "common", "1", "2", ...."""
        return self.dataset[["mean", "sd", "lower", "upper"]]

    @property
    def curves(self) -> xr.Dataset:
        """The terms of baseline + height / (1 + exp(-rate (t - midpoint)))."""
        return self.dataset[["baseline", "height", "midpoint", "rate"]]

    @property
    def beta(self) -> float:
        """The strength of the prior against splits, as a number."""
        return self.solution.beta

    @property
    def converged(self) -> bool:
        """Whether the final fit reached its optimum."""
        return self.solution.converged

    @property
    def conclusion(self) -> str:
        """What was found, in a sentence or two."""
        return conclusion(self, self.solution)

    @property
    def notes(self) -> list[str]:
        """How the data were understood, and anything that deserves a second look."""
        return notes(self.solution, self.dataset)

    def biomarker_table(self) -> pd.DataFrame:
        """A row per biomarker: direction, split probability, evidence, ξ, noise and skew.

        `order` has the sub-populations from the furthest along in that biomarker: "2 > 1 = 3".
        """
        columns = ["direction", "split_probability", "log_bayes_factor", "xi", "noise_sd"]
        table = self.dataset[[*columns, "subject_sd", "skew"]].to_dataframe()
        return table.assign(order=orders(self.solution, self.dataset))

    def covariate_table(self) -> pd.DataFrame:
        """How each covariate moves each biomarker's curves, against the average subject's.

        It is for a level, or for one unit of a number. `baseline` and `midpoint` are added, in the
        user's units, and `rate` and `height` are factors.
        """
        contrasts, scale = self.visits.covariates, self.solution.scale
        effects = self.solution.parameters.effects / np.array([x.scale for x in contrasts])[:, None]
        effects[..., 0] *= scale.unit[:, None]
        effects[..., 1] *= scale.duration
        effects[..., 2:] = np.exp(effects[..., 2:].clip(-50, 50))
        levels = [self.visits.biomarkers, [x.name for x in contrasts]]
        index = pd.MultiIndex.from_product(levels, names=["biomarker", "covariate"])
        return pd.DataFrame(
            effects.reshape(-1, 4), index, ["baseline", "midpoint", "rate", "height"]
        )

    def with_beta(self, beta: str | float) -> Progression:
        """The result under another prior. It reuses the search, so it is quick."""
        old, value = self.solution, beta_value(beta, len(self.visits.subjects))
        if value == self.beta:
            return self
        if value not in self._by_beta:
            solution = Solution.at(value, old.visits, old.shifts, old.scale, old.findings)
            self._by_beta[value] = self.of(solution)
        return self._by_beta[value]

    def compare_priors(self, labels: Any = None) -> pd.DataFrame:
        """Split probabilities under the low, normal and high β; or, with `labels`, `crosstab`."""
        if labels is None:
            columns = {name: self.solution.split_probability_at(name) for name in BETAS}
            index = pd.Index(self.visits.biomarkers, name="biomarker")
            return pd.DataFrame(columns, index=index).rename_axis(columns="beta")
        tables = {name: self.with_beta(name).crosstab(labels) for name in BETAS}
        return pd.concat(tables, axis=1, names=["beta"])

    def stage(self, visits: Any, labels: Iterable[str] = ()) -> Staging:
        """Place and assign new subjects without refitting. Absent biomarkers count as missing."""
        new = read_new_visits(visits, self.visits, labels)
        return Staging(new, _labelled(stage(self.solution, self._anchor, new), new))

    def forecast(self, past: Any, rows: Any) -> xr.Dataset:
        """What will be measured at `rows`, a table of subjects and times.

        `past` has visits, as for `stage`. Subjects that it lacks, or all if it is None, are judged
        by their visits in the fit. The result has the `mean` and the 95% interval, `lower` and
        `upper`, by (row, biomarker). The interval is for a new measurement, so it includes noise.
        """
        known = None if past is None else read_new_visits(past, self.visits, ())
        return forecast(self.solution, known, read_rows(rows, self.visits))

    def add_to(self, study: Study) -> Study:
        """`study` with the covariates `disease_time` and, if anything splits, `subpopulation`.

        They are marked as derived from the biomarkers, which so cannot be found to follow them.
        """
        return add_covariates(self, self.solution.scale.duration, study)

    def plot(self, kind: str = "trajectories", **options: Any) -> Figure:
        """Draw "trajectories", "splits", "memberships", "shifts", "forecast", "convergence" or
        "priors".

        "trajectories", "forecast" and "priors" take `biomarkers`. "trajectories" also takes
        `truth`, the simulated cohort that was fitted, and "forecast" a `subject`, its `past` if it
        is new, and the `horizon` after its last visit.
        """
        from longpkit.plots.progression import PLOTS

        if kind not in PLOTS:
            raise unknown("plot", kind, PLOTS)
        return PLOTS[kind](self, **options)

    def save(self, path: str | Path, columns: Iterable[str] = ()) -> None:
        """Write the model to a NetCDF file, for `longpkit.load`.

        It holds the columns that were named in the fit, and these further `columns` as labels.
        """
        solution = replace(self.solution, visits=self.visits.keeping(columns))
        save_groups(path, "progression", to_groups(solution, self.dataset, self._zero))

    @classmethod
    def from_groups(cls, groups: Groups) -> Progression:
        """The result that `save` wrote."""
        solution, results, zero = from_groups(groups)
        return cls(solution.visits, _labelled(results, solution.visits), solution, zero)

    @cached_property
    def _anchor(self) -> Anchor:
        return anchor(self.solution, self._zero)

    def __repr__(self) -> str:
        table = self.biomarker_table().to_string(float_format="{:.3g}".format, max_rows=30)
        return "\n".join([self.conclusion, table, *self.notes])

    def _repr_html_(self) -> str:
        table = self.biomarker_table().to_html(float_format="{:.3g}".format, max_rows=30)
        items = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.conclusion)}</b></p>'
            f"{table}<ul>{items}</ul></div>"
        )


def _labelled(dataset: xr.Dataset, visits: Visits) -> xr.Dataset:
    return dataset.assign_coords(subject=visits.subjects, biomarker=visits.biomarkers)
