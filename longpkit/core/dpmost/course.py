"""The result of DP-MoSt."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from longpkit.core.dpmost import listings as tables
from longpkit.core.dpmost.bands import describe_biomarkers
from longpkit.core.dpmost.bridge import add_covariates
from longpkit.core.dpmost.conclusions import conclusion, notes
from longpkit.core.dpmost.intake import read_new_visits
from longpkit.core.dpmost.solution import Solution, beta_value
from longpkit.core.dpmost.staging import Anchor, anchor, stage
from longpkit.core.dpmost.visits import Visits
from longpkit.core.storage import Groups, save_groups
from longpkit.errors import unknown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from longpkit.study.study import Study


@dataclass(frozen=True, repr=False, eq=False)
class Staging:
    """Subjects placed on the disease axis. `dataset` holds every array, in the user's units."""

    visits: Visits
    dataset: xr.Dataset

    @property
    def time_shift(self) -> xr.DataArray:
        """By subject, what to add to its times to get disease time."""
        return self.dataset["time_shift"]

    @property
    def time_shift_interval(self) -> xr.DataArray:
        """The 95% interval of each shift, by (subject, bound)."""
        bounds = [self.dataset["time_shift_lower"], self.dataset["time_shift_upper"]]
        index = pd.Index(["lower", "upper"], name="bound")
        return xr.concat(bounds, index).rename("time_shift_interval").T

    @property
    def membership(self) -> xr.DataArray:
        """Probabilities by (subject, subpopulation); 0.5 each when nothing splits."""
        return self.dataset["membership"]

    @property
    def assignment(self) -> pd.Series:
        """Each subject's likelier sub-population, 1 or 2; missing when nothing splits."""
        first, second = self.membership.to_numpy().T
        likelier = pd.Series(1 + (second > first), self.visits.subjects, "Int64", "subpopulation")
        return likelier.mask(first == second)

    def subject_table(self) -> pd.DataFrame:
        """A row per subject: its shift with the interval, its memberships and its assignment."""
        return tables.subject_table(self)

    def visit_table(self) -> pd.DataFrame:
        """The visits in the caller's order, with their disease time and sub-population."""
        return tables.visit_table(self)

    def outliers(self) -> pd.DataFrame:
        """The values that were set aside, for lying too far from the curves."""
        return tables.outlier_table(self)

    def crosstab(self, labels: Any = None, counts: bool = False) -> pd.DataFrame:
        """For each label, the share (or count) of its subjects in each sub-population.

        `labels` names a column that was kept with `labels=`, or is a Series, mapping or DataFrame
        by subject. By default, all kept columns.
        """
        return tables.crosstab(self, labels, counts)

    def __repr__(self) -> str:
        return repr(self.subject_table())

    def _repr_html_(self) -> str:
        return self.subject_table().to_html(float_format="{:.3g}".format, max_rows=20)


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
        return conclusion(self)

    @property
    def notes(self) -> list[str]:
        """How the data were understood, and anything that deserves a second look."""
        return notes(self)

    def biomarker_table(self) -> pd.DataFrame:
        """A row per biomarker: direction, split probability, evidence, ξ and noise."""
        return tables.biomarker_table(self)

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
        return tables.compare_priors(self, labels)

    def stage(self, visits: Any, labels: Iterable[str] = ()) -> Staging:
        """Place and assign new subjects without refitting. Absent biomarkers count as missing."""
        new = read_new_visits(visits, self.visits, labels)
        return Staging(new, _labelled(stage(self.solution, self._anchor, new), new))

    def add_to(self, study: Study) -> Study:
        """`study` with the covariates `disease_time` and, if anything splits, `subpopulation`.

        They are marked as derived from the biomarkers, which so cannot be found to follow them.
        """
        return add_covariates(self, study)

    def plot(self, kind: str = "trajectories", **options: Any) -> Figure:
        """Draw "trajectories", "splits", "memberships", "shifts", "convergence" or "priors".

        "trajectories" and "priors" take `biomarkers`; "trajectories" also takes `truth`, the
        simulated cohort that was fitted.
        """
        from longpkit.plots.progression import PLOTS

        if kind not in PLOTS:
            raise unknown("plot", kind, PLOTS)
        return PLOTS[kind](self, **options)

    def save(self, path: str | Path) -> None:
        """Write the model and its data to a NetCDF file, for `longpkit.load`."""
        results = self.dataset.drop_vars(["subject", "biomarker"])
        save_groups(path, "progression", {"results": results, **self.solution.to_groups()})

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
