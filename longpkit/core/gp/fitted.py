"""A fitted model of one target."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.gp.cautions import cautions, fit_html
from longpkit.core.gp.effects import (
    COLUMNS,
    Contrast,
    between_levels,
    contrasts,
    furthest,
    side_by_side,
    summarise,
)
from longpkit.core.gp.evidence.rotation import lone_tests
from longpkit.core.gp.individuals import onsets, responders, timing
from longpkit.core.gp.inference.ccd import ccd_design
from longpkit.core.gp.inference.hyperparameters import Inference, random_stream
from longpkit.core.gp.inference.mcmc import verdict
from longpkit.core.gp.inference.weights import balanced, thin
from longpkit.core.gp.model.terms import INTERCEPT, NOISE, Model, Term
from longpkit.core.gp.new_rows import checked_rows, checked_times
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.packing import pack_fit, unpack_fit
from longpkit.core.gp.simultaneous import half_widths
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.gp.solver.latent import Latent
from longpkit.core.storage import Groups, save_groups
from longpkit.errors import InputError, unknown

POINTS = 100


@dataclass(eq=False, repr=False)
class Fit:
    """An additive Gaussian process fitted to one target. Samples without a value are left out.

    Attributes:
        posterior: Hyperparameters over (chain, draw), on the standardised scale. The `weight`
            coordinate is even for MCMC; CCD gives one chain of weighted points.
        diagnostics: `rhat` and bulk `ess` by parameter; NaN for CCD and for fixed values.
        screened: The target's rows of the screen that it was fitted with, if any.
        states: Responders, lags and steepnesses by (draw of `posterior`, kernel, entry), if any.
    """

    model: Model
    data: Observations
    method: str
    seed: int
    posterior: xr.Dataset
    diagnostics: xr.Dataset
    _densities: Sequence[Array] | Callable[[], Array] = ()
    screened: pd.DataFrame | None = None
    states: Array | None = None

    @cached_property
    def loo(self) -> xr.DataArray:
        """Each sample's log predictive density, on the standardised scale, with it left out."""
        return self._left_out(0, "loo")

    @cached_property
    def scv(self) -> xr.DataArray:
        """Like `loo`, with the sample's whole subject left out."""
        return self._left_out(1, "scv")

    @property
    def target(self) -> str:
        """The target's id."""
        return self.data.target

    @property
    def likelihood(self) -> str:
        """The likelihood's name."""
        return self.data.likelihood.name

    @property
    def dispersion(self) -> float:
        """Of a negative binomial or beta-binomial likelihood; otherwise NaN."""
        dispersed = getattr(self.data.likelihood, "dispersed", False)
        return self.data.sites.shape if dispersed and self.data.sites else np.nan

    @property
    def set_aside(self) -> pd.DataFrame:
        """The wild values, wildest first: subject, time, `value` and the `weight` that is left."""
        data = self.data
        weight = np.ones(len(data.y)) if data.sites is None else 1 / data.sites.noise
        own = pd.DataFrame({"value": data.measured, "weight": weight}, data.samples.index)
        rows = pd.concat([data.samples[[data.subject, data.time]], own], axis=1)
        return rows.iloc[np.argsort(weight, kind="stable")[: data.wild.sum()]]

    @property
    def responders(self) -> pd.DataFrame:
        """By subject, the `probability` of responding to a heterogeneous `covariate`."""
        return responders(self.model, self.data, self.states)

    @property
    def onsets(self) -> pd.DataFrame:
        """By subject, on the study's time axis: the `recorded` event, and the `mean`, `lower` and
        `upper` (95%) of the time at which its effect is half way."""
        return onsets(self.model, self.data, self.states)

    @property
    def timing(self) -> pd.DataFrame:
        """By event, the `mean`, `lower` and `upper` of what was learned of it: its `steepness`;
        and how long before the record, on average, the effect is half way (`lead`) and has come a
        tenth of the way (`start`)."""
        return timing(self.model, self.data, self.states)

    @property
    def convergence(self) -> str:
        """One of "converged", "doubtful", "not converged" and, for CCD, "not sampled"."""
        rhat = self.diagnostics["rhat"].fillna(1).max()
        return verdict(float(rhat)) if self.method == "mcmc" else "not sampled"

    @property
    def notes(self) -> list[str]:
        """Cautions about this fit, in plain sentences."""
        return cautions(self)

    @cached_property
    def components(self) -> xr.Dataset:
        """Each term's `mean` and `sd` over (term, sample), in the target's units and about its
        mean, with the intercept last; the `covariance` between terms; and the `observed` values
        and their `residual`."""
        return self._observed_components(*self._moments(None, self._enough))

    @cached_property
    def variance_explained(self) -> pd.Series:
        """The variance of each term's mean and of the residual, as shares that sum to 1."""
        terms = self.components["mean"].data[: len(self.model.terms)].var(1)
        parts = np.r_[terms, self.components["residual"].data[self._trusted].var()]
        return pd.Series(parts / parts.sum(), self._shares_index, name="variance_explained")

    @cached_property
    def relevance(self) -> pd.DataFrame:
        """Each term's share of the variance as lgpr defines it, from 200 posterior draws of the
        functions: the `mean`, and the `lower` and `upper` ends of a 95% credible interval."""
        thetas, weights = self._points(200)
        rng, latent = random_stream(self.seed, "relevance"), Latent(self.model, self.data)
        shares, y = [], (self.data.values.to_numpy(float) - self.data.mean) / self.data.sd
        with one_thread():
            for index in rng.choice(len(thetas), 200, p=weights):
                drawn = latent.draw(thetas[index], rng)
                signal, noise = drawn.sum(0).var(), np.mean((y - drawn.sum(0))[self._trusted] ** 2)
                terms = drawn.var(1)[: len(self.model.terms)] / max(drawn.var(1).sum(), 1e-300)
                shares.append(np.r_[signal * terms, noise] / (signal + noise))
        lower, upper = np.quantile(shares, [0.025, 0.975], axis=0)
        table = {"mean": np.mean(shares, 0), "lower": lower, "upper": upper}
        return pd.DataFrame(table, self._shares_index)

    def decompose(self, new_rows: pd.DataFrame, points: int = POINTS) -> xr.Dataset:
        """Like `components`, at new rows. Fewer posterior `points` are quicker and rougher."""
        if not isinstance(points, int | np.integer) or points < 1:
            raise InputError(f"points must be a whole number from 1 up, not {points!r}.")
        rows = checked_rows(self.model, self.data, new_rows, self.model.terms)
        return self._components(*self._moments(rows, points), rows.index)

    def cumulative(self, terms: str | Iterable[str] | None = None) -> xr.Dataset:
        """`mean` and `sd` of the intercept plus some terms (by default all), about the mean."""
        return add_terms(self.components, [term.name for term in self._terms(terms)])

    def predict(
        self, new_rows: pd.DataFrame | None = None, terms: str | Iterable[str] | None = None
    ) -> xr.Dataset:
        """The target at new times or subjects, in its own units: `mean`, the `sd` of that mean,
        and the `predictive_sd` of a new measurement. A subject that is unknown or not given is a
        new one. `terms` restricts the sum; the intercept is always included. For counts and
        successes these are in log2 or log odds, and `expected` is the rate or the probability."""
        chosen, parts = self._terms(terms), self.components
        if new_rows is not None:
            rows = checked_rows(self.model, self.data, new_rows, chosen)
            parts = self._components(*self._moments(rows, self._enough), rows.index)
        total = add_terms(parts, [term.name for term in chosen])
        noise = float((self.posterior["noise_variance"] * self.posterior["weight"]).sum())
        mean = total["mean"] + self.data.mean
        return total.assign(
            mean=mean,
            expected=("sample", self.data.likelihood.expected(mean.data, total["sd"].data)),
            predictive_sd=np.sqrt(total["sd"] ** 2 + noise * self.data.sd**2),
        )

    def difference(
        self,
        covariate: str,
        levels: Sequence[Any] | None = None,
        times: Sequence[float] | Array | None = None,
        include_events: bool = True,
    ) -> xr.Dataset:
        """One level minus another (by default "on" minus "off") over `time`: `mean`, `sd` and a
        95% band from `lower` to `upper`; `mean` ± `margin` holds at all the times at once. Subject
        terms are left out. Terms that only one group has, such as time since onset, count unless
        `include_events` is off. `attrs` has a `note` that says so, and the two `sides`."""
        times = checked_times(self.data, times)
        wanted = between_levels(self.model, self.data, covariate, levels, times, include_events)
        ((mean, covariance),) = self._posterior_of([wanted])
        sd = np.sqrt(covariance.diagonal().clip(0))
        source = f"from {', '.join(term.name for term in wanted.terms)}."
        if wanted.one_sided:
            names = ", ".join(term.name for term in wanted.one_sided)
            verb = "Includes" if include_events else "Leaves out"
            source += f" {verb} {names}, which only one group has."
        note = f"{covariate} {' minus '.join(wanted.sides)}{wanted.among}, {source}"
        band = {"mean": mean, "sd": sd, "lower": mean - 1.96 * sd, "upper": mean + 1.96 * sd}
        band["margin"] = half_widths(covariance.diagonal(), covariance.diagonal(1))
        about = {"note": note, "sides": wanted.sides, "source": source}
        return xr.Dataset({k: ("time", v) for k, v in band.items()}, {"time": times}, about)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row per covariate: its `contrast`, `size` with a 95% interval, `peak`, `direction` and
        `p`. After a screen these are the screen's rows, so that each effect has one answer."""
        rows = self.described
        untested = rows["covariate"][rows["p"].isna() & ~rows["covariate"].isin(self._screened)]
        if len(untested):
            tests = lone_tests(self.model, self.data, untested, self.seed, sizes=False)
            rows = rows.fillna(rows[["covariate"]].merge(tests, how="left"))
        return rows[COLUMNS]

    @cached_property
    def described(self) -> pd.DataFrame:
        """`effects` with each one's `curve`, and without the tests that the screen did not make."""
        parts = [] if self.screened is None else [self.screened]
        if set(self.model.effect_covariates) - set(self._screened) or not parts:
            parts.append(self._sizes[~self._sizes["covariate"].isin(self._screened)])
        rows = pd.concat(parts, ignore_index=True).assign(target=self.target, unit=self.data.unit)
        return rows.reindex(columns=list(dict.fromkeys([*COLUMNS, *rows.columns])))

    @property
    def _screened(self) -> list[str]:
        return [] if self.screened is None else list(self.screened["covariate"])

    @cached_property
    def _sizes(self) -> pd.DataFrame:
        """Each covariate's effect in this posterior, with its `curve` and without a test."""
        names = self.model.effect_covariates
        found = {name: contrasts(self.model, self.data, name) for name in names}
        moments = iter(self._posterior_of([c for each in found.values() for c in each]))
        rows, side = [], self.data.side[None]
        for each in filter(None, found.values()):
            summaries = [
                summarise(contrast, np.eye(len(mean)), mean[None], covariance[None], 1.0, side)
                for contrast, (mean, covariance) in zip(each, moments, strict=False)
            ]
            rows.append(furthest(summaries))
        return pd.concat(rows or [pd.DataFrame(columns=["covariate"])])

    @cached_property
    def shares(self) -> dict[str, float]:
        """`variance_explained` by covariate. A product counts for its subject or its levels."""
        shares = dict.fromkeys([*self.model.covariates, NOISE], 0.0)
        for term in self.model.terms:
            shares[self.model.owner(term)] += float(self.variance_explained[term.name])
        return shares | {NOISE: shares[NOISE] + float(self.variance_explained[NOISE])}

    def plot(self, kind: str = "components", **options: Any) -> Any:
        """A matplotlib figure; `longpkit.plots.catalogue` lists the kinds and their options."""
        from longpkit.plots.catalogue import plot_fit

        return plot_fit(self, kind, **options)

    def save(self, path: str | Path, columns: str | Iterable[str] = ()) -> None:
        """Write the fit to a NetCDF file that `longpkit.load` opens. Of the sample sheet it holds
        the subject, the time, the model's covariates and the other `columns` that you name."""
        save_groups(path, "fit", pack_fit(self, columns))

    @classmethod
    def from_groups(cls, groups: Groups) -> Fit:
        """The fit from the datasets that `save` wrote."""
        stored = unpack_fit(groups)
        fit = cls.from_arrays(*stored.arguments)
        fit.components = fit._observed_components(*stored.moments)
        fit.screened, fit.states = stored.screened, stored.states
        return fit

    @classmethod
    def from_arrays(
        cls, model: Model, data: Observations, method: str, seed: int, *arrays: Array
    ) -> Fit:
        """Label θ by (parameter, chain, draw), its weights, [R-hat, ESS], LOO and SCV."""
        draws, weight, (rhat, ess), *densities = arrays
        dims, (chains, length) = ("chain", "draw"), weight.shape
        posterior = xr.Dataset(
            {name: (dims, values) for name, values in zip(model.parameters, draws, strict=True)},
            {"chain": np.arange(chains), "draw": np.arange(length), "weight": (dims, weight)},
        )
        diagnostics = xr.Dataset(
            {"rhat": ("parameter", rhat), "ess": ("parameter", ess)},
            {"parameter": model.parameters},
        )
        return cls(model, data, method, seed, posterior, diagnostics, densities)

    @classmethod
    def by_ccd(cls, inference: Inference) -> Fit:
        """Finish a model's inference with a design round its modes."""
        z, weights = ccd_design(inference.landscape)
        thetas = inference.landscape.scores.values(z).T[:, None]
        arrays = thetas, weights[None], np.full((2, len(thetas)), np.nan)
        fit = cls.from_arrays(inference.model, inference.data, "ccd", int(inference.seed), *arrays)
        fit._densities = inference.densities
        return fit

    def __repr__(self) -> str:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in self.variance_explained.items())
        head = f"Fit of {self.target} ({self.method.upper()}, {self.convergence}): {self.model}"
        head += f"\nLikelihood: {self.likelihood} ({self.data.likelihood.summary})"
        return "\n".join([head, f"Variance explained: {shares}", *self.notes])

    def _repr_html_(self) -> str:
        return fit_html(self)

    @property
    def _enough(self) -> int:
        """Posterior points for every summary, so that they agree. A preview needs fewer."""
        return POINTS if self.method == "mcmc" else POINTS // 2

    @property
    def _trusted(self) -> Array:
        """The rows whose residuals are noise."""
        return (self.data.side == 0) & ~self.data.wild

    @property
    def _shares_index(self) -> pd.Index:
        return pd.Index([*(term.name for term in self.model.terms), NOISE], name="term")

    def _posterior_of(self, wanted: list[Contrast]) -> list[tuple[Array, Array]]:
        """Each contrast's mean and covariance, in the target's units."""
        if not wanted:
            return []
        rows, mixes = side_by_side(self.model, self.data, wanted)
        with one_thread():
            pairs = [(mix, each.terms) for mix, each in zip(mixes, wanted, strict=True)]
            found = Latent(self.model, self.data, rows).contrasts(
                *self._points(self._enough), pairs
            )
        return [(mean * self.data.sd, spread * self.data.sd**2) for mean, spread in found]

    def _left_out(self, place: int, name: str) -> xr.DataArray:
        # They would be a third of a fit's time, and many fits are never asked for them.
        if callable(self._densities):
            with one_thread():
                self._densities = list(self._densities())
        samples = _sample_coordinate(self.data.samples.index)
        return xr.DataArray(self._densities[place], samples, "sample", name)

    def _terms(self, names: str | Iterable[str] | None) -> list[Term]:
        known = {term.name: term for term in self.model.parts}
        names = [names] if isinstance(names, str) else list(known if names is None else names)
        for name in set(names) - known.keys():
            raise unknown("term", name, known)
        if not names:
            raise InputError("Choose at least one term.")
        return [known[name] for name in dict.fromkeys(names)]

    def _points(self, count: int) -> tuple[Array, Array]:
        """Some of the posterior, evenly spread over the noise variance and so over its modes."""
        thetas = np.column_stack(
            [self.posterior[name].data.ravel() for name in self.model.parameters]
        )
        weights = self.posterior["weight"].data.ravel()
        means = weights @ np.log(thetas)
        kept, weights = thin(weights, count, thetas[:, -1])
        if len(kept) > 4 * len(means):
            weights = balanced(weights, np.log(thetas[kept]), means)
        if self.states is None:
            return thetas[kept], weights
        return np.hstack([thetas[kept], self.states[kept].reshape(len(kept), -1)]), weights

    def _moments(self, rows: pd.DataFrame | None, points: int) -> tuple[Array, Array]:
        with one_thread():
            mean, covariance = Latent(self.model, self.data, rows).moments(*self._points(points))
        return mean * self.data.sd, covariance * self.data.sd**2

    def _components(self, mean: Array, covariance: Array, index: pd.Index) -> xr.Dataset:
        names = [term.name for term in self.model.parts]
        variables = {
            "mean": (("term", "sample"), mean),
            "sd": (("term", "sample"), np.sqrt(np.maximum(covariance.diagonal().T, 0))),
            "covariance": (("term", "other", "sample"), covariance),
        }
        return xr.Dataset(variables, {"term": names, "other": names, **_sample_coordinate(index)})

    def _observed_components(self, mean: Array, covariance: Array) -> xr.Dataset:
        observed = self.data.values.to_numpy(float)
        return self._components(mean, covariance, self.data.samples.index).assign(
            observed=("sample", observed),
            residual=("sample", observed - self.data.mean - mean.sum(0)),
        )


def add_terms(components: xr.Dataset, terms: list[str], level: bool = True) -> xr.Dataset:
    """`mean` and `sd` of a sum of components, with the intercept unless `level` is off. Terms are
    anticorrelated, so variances do not add."""
    places = np.flatnonzero(components.indexes["term"].isin(terms + [INTERCEPT.name] * level))
    variance = components["covariance"].data[np.ix_(places, places)].sum((0, 1))
    total = {"mean": components["mean"].data[places].sum(0), "sd": np.sqrt(variance.clip(0))}
    return xr.Dataset({k: ("sample", v) for k, v in total.items()}, components["sample"].coords)


def _sample_coordinate(index: pd.Index) -> dict[str, Any]:
    return {"sample": index.to_flat_index().rename("sample")}
