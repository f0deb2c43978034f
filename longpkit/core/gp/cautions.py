"""A fit in words."""

from html import escape
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr

from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import GAUSSIAN, Observations
from longpkit.notes import count

OUTLIER_SDS = 5


class Fitted(Protocol):
    """What is read here of a `Fit`."""

    model: Model
    data: Observations
    method: str
    posterior: xr.Dataset
    diagnostics: xr.Dataset

    @property
    def loo(self) -> xr.DataArray: ...
    @property
    def scv(self) -> xr.DataArray: ...
    @property
    def variance_explained(self) -> pd.Series: ...
    @property
    def convergence(self) -> str: ...


def cautions(fit: Fitted) -> list[str]:
    """What a reader should know before trusting the fit."""
    notes = []
    if fit.convergence in ("doubtful", "not converged"):
        notes.append(
            f"The chains do not agree well (R-hat {float(fit.diagnostics['rhat'].max()):.2f}), so "
            "the estimates are rough. Try a simpler model, tighter priors or a larger `ess`."
        )
    notes += _marked(fit.data)
    # A preview has no LOO densities yet.
    if fit.method == "mcmc" and fit.data.likelihood is GAUSSIAN:
        notes += _outliers(fit)
    noise, samples = fit.posterior["noise_variance"], fit.data.samples
    for term in fit.model.terms:
        if fit.data.subject not in term.covariates or len(term.smooth) != 1:
            continue
        kernel = term.smooth[0]
        column = samples[kernel.covariate]
        position = pd.Series(kernel.positions(column, column)[:, 0]).sort_values()
        spacing = position.groupby(fit.data.subjects[position.index]).diff().median()
        swapped = (fit.posterior[term.lengthscales[0]] < spacing / 2) & (
            fit.posterior[term.variance] > noise
        )
        share = float(fit.posterior["weight"].data[swapped.data].sum())
        if share > 0.1:
            notes.append(
                f"In {share:.0%} of the posterior, {term.name} changes faster than the visits can "
                "follow and takes the place of the noise. Read their two variance shares as one."
            )
    return notes


def _marked(data: Observations) -> list[str]:
    notes = []
    if data.sites and data.wild.any():
        row = data.samples.astype(object).iloc[data.sites.noise.argmax()]
        notes.append(
            f"{count(int(data.wild.sum()), 'wild value')} set aside, most of all subject "
            f"{row[data.subject]} at {data.time} {row[data.time]:.4g}."
        )
    if censored := int(np.count_nonzero(data.side)):
        notes.append(f"{count(censored, 'value')} known only to lie beyond a limit.")
    return notes


def _outliers(fit: Fitted) -> list[str]:
    data, density = fit.data, fit.loo.to_numpy()
    far = np.flatnonzero(density < np.median(density) - OUTLIER_SDS**2 / 2)
    if not len(far):
        return []
    who, when = (data.samples[name].iloc[density.argmin()] for name in (data.subject, data.time))
    return [
        f"{count(len(far), 'sample')} far from what the others predict, most of all subject "
        f"{who} at {data.time} {when:.4g}. Outliers inflate the noise "
        "and can hide effects, above all from stepwise selection. Check them."
    ]


def fit_html(fit: Fitted) -> str:
    """The fit as a notebook shows it."""
    data = fit.data
    name = f"{data.target} ({data.label})" if data.label else data.target
    inference = f"MCMC, {fit.convergence}" if fit.method == "mcmc" else "CCD, a quick approximation"
    facts = (
        f"{len(data.y)} samples from {data.subjects.max() + 1} subjects. {inference}. "
        f"Likelihood: {data.likelihood.name}. "
        f"LOO {float(fit.loo.sum()):.1f}, SCV {float(fit.scv.sum()):.1f} (higher is better)."
    )
    shares = fit.variance_explained.map("{:.1%}".format).rename("variance explained").to_frame().T
    notes = "".join(f"<p><em>{escape(note)}</em></p>" for note in cautions(fit))
    return (
        f"<div><p><strong>{escape(name)}</strong> ~ <code>{escape(str(fit.model))}</code></p>"
        f"<p>{facts}</p>{shares.rename_axis(columns=None).to_html(border=0)}{notes}</div>"
    )
