"""The result of DP-MoSt."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from longpkit.core.dpmost.bands import describe_biomarkers
from longpkit.core.dpmost.bridge import add_covariates
from longpkit.core.dpmost.conclusions import conclusion, notes
from longpkit.core.dpmost.intake import read_new_visits
from longpkit.core.dpmost.search import BETAS
from longpkit.core.dpmost.solution import Solution, beta_value
from longpkit.core.dpmost.staging import Anchor, anchor, stage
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

    Sub-population 1 is the one that is further along, over the biomarkers that split.
    """

    solution: Solution
    _by_beta: dict[float, Progression] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, solution: Solution) -> Progression:
        """Work out everything that is reported about a solution."""
        fixed = anchor(solution)
        staged = stage(solution, fixed)
        curves = describe_biomarkers(solution, fixed, staged["disease_time"].to_numpy())
        dataset = _labelled(staged.merge(curves), solution.visits)
        return cls(solution.visits, dataset, solution)

    @property
    def split_probability(self) -> xr.DataArray:
        """By biomarker, the probability that it has two sub-trajectories. Above 0.5, it has."""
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
        """Mean, SD and 95% band by (biomarker, curve, time); curves are "common", "1" and "2"."""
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
        return conclusion(self, self.splits)

    @property
    def notes(self) -> list[str]:
        """How the data were understood, and anything that deserves a second look."""
        return notes(self.solution, self.dataset)

    def biomarker_table(self) -> pd.DataFrame:
        """A row per biomarker: direction, split probability, evidence, ξ and noise."""
        columns = [
            "direction",
            "split_probability",
            "log_bayes_factor",
            "xi",
            "noise_sd",
            "subject_sd",
        ]
        return self.dataset[columns].to_dataframe()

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

    def add_to(self, study: Study) -> Study:
        """`study` with the covariates `disease_time` and, if anything splits, `subpopulation`.

        They are marked as derived from the biomarkers, which so cannot be found to follow them.
        """
        return add_covariates(self, self.solution.scale.duration, study)

    def plot(self, kind: str = "trajectories", **options: Any) -> Figure:
        """Draw "trajectories", "splits", "memberships", "shifts", "convergence" or "priors".

        "trajectories" and "priors" take `biomarkers`; "trajectories" also takes `truth`, the
        simulated cohort that was fitted.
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
        results = self.dataset.drop_vars(["subject", "biomarker"])
        save_groups(path, "progression", {"results": results, **solution.to_groups()})

    @classmethod
    def from_groups(cls, groups: Groups) -> Progression:
        """The result that `save` wrote."""
        solution = Solution.from_groups(groups)
        return cls(solution.visits, _labelled(groups["results"], solution.visits), solution)

    @cached_property
    def _anchor(self) -> Anchor:
        return anchor(self.solution)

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
