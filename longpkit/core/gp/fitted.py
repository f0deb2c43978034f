"""A fitted model of one target."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.gp.cautions import cautions, fit_html
from longpkit.core.gp.inference.ccd import ccd_design
from longpkit.core.gp.inference.hyperparameters import Inference, random_stream
from longpkit.core.gp.inference.mcmc import verdict
from longpkit.core.gp.inference.weights import balanced, thin
from longpkit.core.gp.model.overall_level import model_with_baseline, model_with_unlabelled_apart
from longpkit.core.gp.model.terms import NOISE, Model, Term
from longpkit.core.gp.new_rows import checked_rows, checked_times, compare_levels
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.gp.solver.latent import Latent
from longpkit.core.storage import Groups, pack_frame, save_groups, to_json, unpack_frame
from longpkit.errors import InputError, unknown

POINTS = 100


@dataclass(eq=False, repr=False)
class Fit:
    """An additive Gaussian process fitted to one target. Samples without a value are left out.

    Attributes:
        posterior: Hyperparameters over (chain, draw), on the standardised scale. The `weight`
            coordinate is even for MCMC; CCD gives one chain of weighted points.
        diagnostics: `rhat` and bulk `ess` by parameter; NaN for CCD and for fixed values.
    """

    model: Model
    data: Observations
    method: str
    seed: int
    posterior: xr.Dataset
    diagnostics: xr.Dataset
    _densities: Sequence[Array] = ()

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
        mean; the `covariance` between terms; and the `observed` values and their `residual`."""
        points = POINTS if self.method == "mcmc" else POINTS // 2
        return self._observed_components(*self._moments(None, points))

    @cached_property
    def variance_explained(self) -> pd.Series:
        """The variance of each term's mean and of the residual, as shares that sum to 1."""
        parts = np.vstack([self.components["mean"], self.components["residual"]]).var(1)
        return pd.Series(parts / parts.sum(), self._shares_index, name="variance_explained")

    @cached_property
    def relevance(self) -> pd.DataFrame:
        """Each term's share of the variance as lgpr defines it, from 200 posterior draws of the
        functions: the `mean`, and the `lower` and `upper` ends of a 95% credible interval."""
        thetas, weights = self._points(200)
        rng, latent = random_stream(self.seed, "relevance"), Latent(self.model, self.data)
        shares = []
        with one_thread():
            for index in rng.choice(len(thetas), 200, p=weights):
                drawn = latent.draw(thetas[index], rng)
                signal, noise = drawn.sum(0).var(), np.mean((self.data.y - drawn.sum(0)) ** 2)
                terms = drawn.var(1) / max(drawn.var(1).sum(), 1e-300)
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
        """`mean` and `sd` of a sum of terms (by default all) at each sample, about the mean."""
        return add_terms(self.components, [term.name for term in self._terms(terms)])

    def predict(
        self, new_rows: pd.DataFrame | None = None, terms: str | Iterable[str] | None = None
    ) -> xr.Dataset:
        """The target at new times or subjects, in its own units: `mean`, the `sd` of that mean,
        and the `predictive_sd` of a new measurement. A subject that is unknown or not given is a
        new one. `terms` restricts the sum; the target's overall mean is always included."""
        chosen, parts = self._terms(terms), self.components
        if new_rows is not None:
            rows = checked_rows(self.model, self.data, new_rows, chosen)
            parts = self._components(*self._moments(rows, POINTS), rows.index)
        total = add_terms(parts, [term.name for term in chosen])
        noise = float((self.posterior["noise_variance"] * self.posterior["weight"]).sum())
        return total.assign(
            mean=total["mean"] + self.data.mean,
            predictive_sd=np.sqrt(total["sd"] ** 2 + noise * self.data.sd**2),
        )

    def difference(
        self,
        covariate: str,
        levels: Sequence[Any] | None = None,
        times: Sequence[float] | Array | None = None,
        include_events: bool = False,
    ) -> xr.Dataset:
        """One level minus another (by default "on" minus "off") over `time`: `mean`, `sd` and a
        95% band from `lower` to `upper`. Subject terms are left out. Terms that only one group
        has, such as time since onset, count only with `include_events`; `attrs["note"]` says so."""
        times, fit = checked_times(self.data, times), self.with_baseline
        setup = compare_levels(fit.model, self.data, covariate, levels, times, include_events)
        with one_thread():
            latent = Latent(fit.model, self.data, setup.rows)
            found = latent.contrast(*fit._points(POINTS), setup.mix, setup.terms)
        mean, sd = (xr.DataArray(x * self.data.sd, {"time": times}) for x in found)
        note = f"{covariate} {setup.names[0]} minus {setup.names[1]}, from "
        note += f"{', '.join(term.name for term in setup.terms)}."
        if setup.one_sided:
            names = ", ".join(term.name for term in setup.one_sided)
            verb = "Includes" if include_events else "Leaves out"
            note += f" {verb} {names}, which only one group has."
        band = {"mean": mean, "sd": sd, "lower": mean - 1.96 * sd, "upper": mean + 1.96 * sd}
        return xr.Dataset(band, attrs={"note": note})

    def plot(self, kind: str = "components", **options: Any) -> Any:
        """A matplotlib figure; `longpkit.plots.catalogue` lists the kinds and their options."""
        from longpkit.plots.catalogue import plot_fit

        return plot_fit(self, kind, **options)

    def save(self, path: str | Path) -> None:
        """Write the whole fit, with its data, to a NetCDF file that `longpkit.load` opens."""
        save_groups(path, "fit", self.to_groups())

    def to_groups(self) -> Groups:
        """The datasets that `save` writes."""
        data = self.data
        settings = {
            "formula": str(self.model),
            "priors": {key: prior.as_table() for key, prior in self.model.given_priors.items()},
            "data": [data.target, data.subject, data.time, data.label],
            "inference": [self.method, self.seed],
        }
        arrays = {
            "draws": (("parameter", "chain", "draw"), self.posterior.to_dataarray().data),
            "weight": (("chain", "draw"), self.posterior["weight"].data),
            "diagnostics": (("statistic", "parameter"), self.diagnostics.to_dataarray().data),
            "rows": (("column", "sample"), np.array([data.values, self.loo, self.scv])),
            "mean": (("term", "sample"), self.components["mean"].data),
            "covariance": (("term", "other", "sample"), self.components["covariance"].data),
        }
        fit = xr.Dataset(arrays, attrs={"settings": to_json(settings)})
        return {"fit": fit, "samples": pack_frame(data.samples)}

    @classmethod
    def from_groups(cls, groups: Groups) -> Fit:
        """The fit from the datasets that `save` wrote."""
        stored, samples = groups["fit"], unpack_frame(groups["samples"])
        settings = json.loads(stored.attrs["settings"])
        target, *roles = settings["data"]
        values, loo, scv = stored["rows"].data
        data = Observations(samples, pd.Series(values, samples.index, name=target), *roles)
        model = Model(settings["formula"], settings["priors"])
        draws = stored["draws"].data, stored["weight"].data, stored["diagnostics"].data
        fit = cls.from_arrays(model, data, *settings["inference"], *draws, loo, scv)
        fit.components = fit._observed_components(stored["mean"].data, stored["covariance"].data)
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
        return cls.from_arrays(inference.model, inference.data, "ccd", int(inference.seed), *arrays)

    def __repr__(self) -> str:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in self.variance_explained.items())
        head = f"Fit of {self.target} ({self.method.upper()}, {self.convergence}): {self.model}"
        return "\n".join([head, f"Variance explained: {shares}", *self.notes])

    def _repr_html_(self) -> str:
        return fit_html(self)

    @property
    def _shares_index(self) -> pd.Index:
        return pd.Index([*(term.name for term in self.model.terms), NOISE], name="term")

    @cached_property
    def with_baseline(self) -> Fit:
        """This fit, or a CCD fit with the constants that a group difference needs. It comes out too
        small without a term for the overall level, or if unlabelled rows count as controls."""
        model = model_with_unlabelled_apart(model_with_baseline(self.model, self.data), self.data)
        with one_thread():
            same = model is self.model
            return self if same else Fit.by_ccd(Inference(model, self.data, self.seed))

    def _left_out(self, place: int, name: str) -> xr.DataArray:
        # They would be half the time of a CCD preview, which seldom needs them.
        if not self._densities:
            with one_thread():
                inference = Inference(self.model, self.data, self.seed)
                design, score = ccd_design(inference.landscape), inference.validation.score
                found = score("loo", *design, sampled=False), score("scv", *design, sampled=False)
            self._densities = [scores.density for scores in found]
        samples = _sample_coordinate(self.data.samples.index)
        return xr.DataArray(self._densities[place], samples, "sample", name)

    def _terms(self, names: str | Iterable[str] | None) -> list[Term]:
        known = {term.name: term for term in self.model.terms}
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
        return thetas[kept], weights

    def _moments(self, rows: pd.DataFrame | None, points: int) -> tuple[Array, Array]:
        with one_thread():
            mean, covariance = Latent(self.model, self.data, rows).moments(*self._points(points))
        return mean * self.data.sd, covariance * self.data.sd**2

    def _components(self, mean: Array, covariance: Array, index: pd.Index) -> xr.Dataset:
        names = [term.name for term in self.model.terms]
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


def add_terms(components: xr.Dataset, terms: list[str]) -> xr.Dataset:
    """`mean` and `sd` of a sum of components. Terms are anticorrelated, so variances do not add."""
    places = [components.indexes["term"].get_loc(term) for term in terms]
    variance = components["covariance"].data[np.ix_(places, places)].sum((0, 1))
    total = {"mean": components["mean"].data[places].sum(0), "sd": np.sqrt(variance.clip(0))}
    return xr.Dataset({k: ("sample", v) for k, v in total.items()}, components["sample"].coords)


def _sample_coordinate(index: pd.Index) -> dict[str, Any]:
    return {"sample": index.to_flat_index().rename("sample")}
