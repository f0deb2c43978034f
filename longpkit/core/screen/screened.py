"""The outcome of a screen, and what it teaches the fit of one target."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.gp.effects import ARRAYS, COLUMNS, HIT
from longpkit.core.gp.lesson import Lesson
from longpkit.core.gp.likelihoods import LIKELIHOODS
from longpkit.core.gp.model.kernels import Kernel
from longpkit.core.gp.observations import Observations, require_study
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.screen.annotated import annotated, matrices
from longpkit.core.screen.correcting import response_steps, without_factors
from longpkit.core.screen.follow_up import FollowUp
from longpkit.core.screen.record import Record
from longpkit.core.selection.candidates import Covariate
from longpkit.core.storage import Groups, pack_frame, save_groups, to_json, unpack_frame
from longpkit.errors import InputError, unknown
from longpkit.notes import count
from longpkit.study.study import Study

# A sample with less weight than this is pointed out.
NOISY = 0.5
_SETTINGS = ("covariates", "pooled", "rates", "likelihood", "likelihood_reason")


@dataclass(eq=False, repr=False)
class Screen(FollowUp):
    """Every covariate's effect on every target, and what the targets have in common.

    Attributes:
        covariates: What was tested, with every kernel and flag spelled out.
        pooled: False if each target was tested alone. Then there are no factors.
        factors: Each sample's score on each hidden factor, in noise SDs of a typical target.
        factor_table: Each factor's `share` of the variance that the design leaves, the column
            that it `follows` with that `r2`, and any covariate that it is `driven_by`.
        sample_weights: Each sample's precision; 1 is typical.
        details: `effects`, with each effect's `probability` and its `curve`.
    """

    covariates: dict[str, dict[str, Any]]
    pooled: bool
    factors: pd.DataFrame
    factor_table: pd.DataFrame
    sample_weights: pd.Series
    details: pd.DataFrame
    design: Array  # by sample: the terms that factors were kept apart from
    visits: Array  # by sample: the visit's number as a random effect
    rates: dict[str, float] = field(default_factory=dict)  # of effects, by covariate
    likelihood: str = "gaussian"
    likelihood_reason: str = ""
    chances: pd.DataFrame = field(default_factory=pd.DataFrame)  # see `responders`

    @classmethod
    def alone(
        cls, samples: pd.Index, covariates: dict[str, dict[str, Any]], *likelihood: str
    ) -> Screen:
        """A screen that has learned nothing, and has no results yet."""
        none, table = pd.DataFrame(index=samples), pd.DataFrame(columns=["share", "follows"])
        empty = np.empty((len(samples), 0))
        return cls(
            covariates,
            False,
            none,
            table,
            pd.Series(1.0, samples),
            none,
            empty,
            empty,
            {},
            *likelihood,
        )

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row per target and covariate: the `contrast`, its `size` with a 95% interval, `peak`,
        `direction`, `at_least`, `p`, `q`, and for levels `p_shape` and `q_shape`."""
        return self.details[COLUMNS]

    @property
    def noisy_samples(self) -> pd.Series:
        """The weights of samples with over twice the typical noise variance, worst first."""
        return self.sample_weights[self.sample_weights < NOISY].sort_values()

    def findings(self, covariate: str | None = None, q: float = HIT) -> pd.DataFrame:
        """The rows of `effects` with at most this q-value, the surest first."""
        rows = self.effects
        if covariate is not None and covariate not in set(rows["covariate"]):
            raise unknown("covariate", covariate, rows["covariate"].unique())
        rows = rows if covariate is None else rows[rows["covariate"] == covariate]
        return rows[rows["q"] <= q].sort_values(["q", "p"], kind="stable")

    def responders(self, covariate: str, q: float = HIT) -> pd.DataFrame:
        """For the findings of an event, or of a heterogeneous group, up to q = 0.1: each exposed
        subject's probability of responding, by (target, subject). Those who respond most often
        come first. Empty if responders were not looked for."""
        targets = self.findings(covariate, q)["target"]
        rows = self.chances[self.chances.index.isin([(covariate, t) for t in targets])]
        rows = rows.droplevel(0) if len(rows) else pd.DataFrame()
        rows = rows.dropna(axis=1).reindex([t for t in targets if t in rows.index])
        return rows[rows.mean().sort_values(ascending=False, kind="stable").index]

    def only(self, target: str) -> Screen:
        """The screen without the other targets' rows: all that a fit of this one needs."""
        return replace(
            self,
            details=self.details.iloc[self._rows.get(target, [])],
            record=None,
            chances=pd.DataFrame(),
        )

    def teach(self, study: Study, data: Observations, kernels: list[Kernel]) -> Lesson:
        """What a fit of this target with these kernels takes from the screen."""
        if not study.samples.index.equals(self.sample_weights.index):
            raise InputError("The screen is of other samples. Screen this study, or leave it out.")
        tested = {n: Covariate.read(n, table).kernel for n, table in self.covariates.items()}
        same = [name for name, kernel in tested.items() if kernel in kernels]
        rows = self.only(data.target).details
        same *= data.likelihood.name == self.likelihood
        rows = rows[rows["covariate"].isin(same)].reset_index(drop=True)
        if not self.pooled:
            return Lesson(data, rows, {})
        partial = {*rows["covariate"][rows["in_responders"]]}
        steps = [
            response_steps(kernel, data)
            for kernel in kernels
            if kernel.covariate in partial or kernel.has_responders
        ]
        return Lesson(self._adjusted(data, steps), rows, self.rates)

    def to_anndata(self, study: Study) -> Any:
        """AnnData of samples by targets. `X` has the values less the hidden factors, and
        `layers["measured"]` those with them. `var` has each covariate's effects and patterns,
        `varm` its curves, `obs` the covariates and weights, and `obsm["factors"]` the scores."""
        same = require_study(study).samples.index.equals(self.sample_weights.index)
        if not same or not study.targets.columns.equals(self.recorded.labels.index):
            raise InputError("The screen is of other samples or targets. Give the study it is of.")
        adjust = self._adjusted if self.pooled else None
        return annotated(self, self.factors, *matrices(study, LIKELIHOODS[self.likelihood], adjust))

    def save(self, path: str | Path) -> None:
        """Write the screen to a NetCDF file that `longpkit.load` opens. It holds no measurements,
        and of the sample sheet only the subject, the time and the covariates."""
        arrays = {
            **{name: (("effect", f"{name} point"), self._stacked(name)) for name in ARRAYS},
            "scores": (("sample", "factor"), self.factors.to_numpy(float)),
            "design": (("sample", "term"), self.design),
            "visits": (("sample", "visit"), self.visits),
        }
        about = {"settings": to_json({name: getattr(self, name) for name in _SETTINGS})}
        tables = {
            "details": self.details.drop(columns=list(ARRAYS)),
            "factor_table": self.factor_table,
            "weights": self.sample_weights.to_frame("weight"),
            "chances": self.chances,
        }
        groups = {name: pack_frame(table) for name, table in tables.items()}
        groups |= self.record.to_groups() if self.record else {}
        save_groups(path, "screen", groups | {"screen": xr.Dataset(arrays, attrs=about)})

    @classmethod
    def from_groups(cls, groups: Groups) -> Screen:
        """The screen from the datasets that `save` wrote."""
        stored, table = groups["screen"], unpack_frame(groups["factor_table"])
        details = unpack_frame(groups["details"])
        weights = unpack_frame(groups["weights"])["weight"].rename(None)
        return cls(
            **json.loads(stored.attrs["settings"]),
            factors=pd.DataFrame(stored["scores"].data, weights.index, list(table.index)),
            factor_table=table,
            sample_weights=weights,
            chances=unpack_frame(groups["chances"]) if "chances" in groups else pd.DataFrame(),
            details=details.assign(
                in_responders=details.get("in_responders", False),
                **{name: list(stored[name].data) for name in ARRAYS},
            ),
            record=Record.from_groups(groups) if "record" in groups else None,
            design=stored["design"].data,
            visits=stored["visits"].data,
        )

    def __repr__(self) -> str:
        targets, factors = len(self._rows), self.factors.shape[1]
        learned = f"with {count(factors, 'hidden factor')}" if self.pooled else "each tested alone"
        lines = [f"Screen of {count(targets, 'target')}, {learned}."]
        if self.likelihood_reason:
            lines.append(f"The likelihood is {self.likelihood}, because {self.likelihood_reason}.")
        for name, q in self.details.groupby("covariate", sort=False)["q"]:
            found = f"{count(int((q <= HIT).sum()), 'finding')} at q <= {HIT}"
            lines.append(f"{name}: {found if q.count() else 'not tested'}.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        first = (
            self.findings().head(10).to_html(index=False, border=0, float_format="{:.3g}".format)
        )
        lines = "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())
        return f'<div class="tex2jax_ignore mathjax_ignore">{lines}{first}</div>'

    def _stacked(self, name: str) -> Array:
        gap = np.full(ARRAYS[name], np.nan)
        rows = [values if np.ndim(values) else gap for values in self.details[name]]
        return np.array(rows, np.float32).reshape(-1, len(gap))

    @cached_property
    def _rows(self) -> Mapping[str, Array]:
        return self.details.groupby("target", sort=False).indices

    def _adjusted(self, data: Observations, spared: Sequence[Array] = ()) -> Observations:
        """The target less its hidden factors, with noisy samples weighted down. Its loadings
        are kept apart from the design, and from the `spared` columns."""
        measured = data.rows
        hidden = np.hstack([self.factors.to_numpy(), self.visits])[measured]
        design = np.hstack([self.design[measured], *spared])
        return without_factors(data, hidden, design, self.sample_weights.to_numpy()[measured])
