"""What a prior says before the data, and what the data made of it."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from scipy.special import ndtri

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.model.kernels import Smooth, SquaredExponential, levels
from longpkit.core.gp.model.prior_families import Fixed, Prior, log_quantiles
from longpkit.core.gp.model.terms import Model, Term
from longpkit.errors import unknown
from longpkit.plots.colouring import RAMP, spell
from longpkit.plots.paths import numbers
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.rows import Rows
from longpkit.plots.scene import add_lines, add_rule, title
from longpkit.plots.sheet import MARGIN, Sheet, span
from longpkit.plots.style import GREY, PALETTE, Plot
from longpkit.study.study import Study

Density = tuple[np.ndarray, np.ndarray]  # base-10 logarithms, and heights up to 1
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_MAX_PANELS = 9


@printable
def plot_prior(study: Study, model: Model | str, parameter: str, seed: int = 0) -> Plot:
    """A prior's density, and functions drawn at five of its quantiles.

    `parameter` is one of `model.parameters`, or a role, which stands for its first parameter.
    """
    model = (Model(model) if isinstance(model, str) else model).checked_against(study)
    named = [name for name, role in model.roles.items() if parameter in (name, role)]
    if not named:
        raise unknown("parameter of this model called", parameter, model.parameters)
    name = named[0]
    prior, (unit, label) = model.priors[name], _unit(model, study.samples, name)
    values = np.exp(log_quantiles(prior)(ndtri(QUANTILES)))
    colours = RAMP(np.linspace(0, 1, len(values)))
    sheet = new_sheet(f"Prior for {name}: {prior}")
    if not isinstance(prior, Fixed):
        entries = zip(colours, QUANTILES, values * unit, strict=True)
        sheet.key(
            [("", None, "Quantiles:"), *(("●", c, f"{q:.0%}: {_brief(v)}") for c, q, v in entries)]
        )
    density, drawn = sheet.panels(2, 2, 220, gap=80, left=MARGIN + 30)
    sheet.title(density, "Fixed value" if isinstance(prior, Fixed) else "Density on a log scale")
    marks = np.log10(values * unit)
    x, y = _prior_density(prior, unit)
    _fill(density, [(x, y)], GREY, "prior")
    heights = np.interp(marks, x[1:-1], y[1:-1])
    stems = [[(mark, 0), (mark, height)] for mark, height in zip(marks, heights, strict=True)]
    add_lines(density, stems, colors=colours, linewidths=2, gid="quantiles")
    _log_scale(sheet, density, _bulk(prior, unit), label)
    _hide_y(sheet, density)

    medians = {key: float(np.exp(log_quantiles(p)(0.0))) for key, p in model.priors.items()}
    thetas = [medians | {name: value} for value in values]
    _draw_functions(sheet, drawn, study, _owner(model, name), thetas, colours, seed)
    return sheet.finish()


@printable
def plot_posterior(fit: Fit, parameters: str | Iterable[str] | None = None) -> Plot:
    """Each hyperparameter's posterior density over its prior's."""
    known = fit.model.parameters
    names = [parameters] if isinstance(parameters, str) else list(parameters or known)
    for name in set(names) - set(known):
        raise unknown("parameter", name, known)
    sheet = new_sheet(title(fit.data, "posterior over prior"))
    rough = " (CCD: a rough sketch)" * (fit.method == "ccd")
    sheet.key([("■", GREY, "prior"), ("■", PALETTE[0], f"posterior{rough}")])
    if len(names) <= _MAX_PANELS:
        _posterior_panels(sheet, fit, names)
    else:
        _posterior_rows(sheet, fit, names)
    sheet.note("Densities of the logarithm, each scaled to its own peak.")
    return sheet.finish()


def _posterior_panels(sheet: Sheet, fit: Fit, names: list[str]) -> None:
    columns = ceil(len(names) / ceil(len(names) / 4))
    panels = sheet.panels(len(names), columns, 170 if len(names) <= 2 else 80, 26, MARGIN + 10)
    for axes, name in zip(panels, names, strict=True):
        prior, (unit, label) = fit.model.priors[name], _unit(fit.model, fit.data.samples, name)
        sheet.title(axes, name, "fixed" * isinstance(prior, Fixed))
        x, y = _posterior_density(fit, name, unit)
        _fill(axes, [_prior_density(prior, unit)], GREY, "prior")
        _fill(axes, [(x, y)], PALETTE[0], "posterior")
        _log_scale(sheet, axes, span(x[y > 0.01], _bulk(prior, unit)), label)
        _hide_y(sheet, axes)


def _posterior_rows(sheet: Sheet, fit: Fit, names: list[str]) -> None:
    """Many parameters share one axis, and so the standardised scale."""
    rows, priors = Rows(sheet, names, 14, 28), [fit.model.priors[name] for name in names]
    posteriors = [_posterior_density(fit, name, 1) for name in names]
    layers = {"prior": [_prior_density(prior, 1) for prior in priors], "posterior": posteriors}
    for (gid, densities), colour in zip(layers.items(), (GREY, PALETTE[0]), strict=True):
        placed = [(x, row + 0.45 - 0.85 * y) for row, (x, y) in enumerate(densities)]
        _fill(rows.axes, placed, colour, gid)
    limits = span(*(x[y > 0.01] for x, y in posteriors), [_bulk(prior, 1) for prior in priors])
    _log_scale(sheet, rows.axes, limits, "value, with covariates and target scaled to SD 1")


def _owner(model: Model, name: str) -> Term | None:
    return next((t for t in model.terms if name in (t.variance, *t.lengthscales)), None)


def _unit(model: Model, samples: pd.DataFrame, name: str) -> tuple[float, str]:
    """What a parameter is multiplied by for display, and the label of that scale."""
    term = _owner(model, name)
    if term is None or name == term.variance:
        return 1.0, "variance (target's = 1)"
    kernel = term.smooth[term.lengthscales.index(name)]
    spread = samples[kernel.covariate].astype(float).std()
    if isinstance(kernel, SquaredExponential) and spread > 0:
        return float(spread), f"in units of {kernel.covariate}"
    return 1.0, f"on the {kernel.name} scale"


def _prior_density(prior: Prior, unit: float) -> Density:
    if isinstance(prior, Fixed):
        return _spike(np.log10(prior.value * unit))
    values, density = prior.density_of_log()
    # Where a parameter is clipped to the range of floats, its density is a spike of no meaning.
    free = np.convolve((values > values[0]) & (values < values[-1]), np.ones(3), "same") == 3
    if not free.any():
        return _spike(np.log10(values[0] * unit))
    x, y = np.log10(values[free] * unit), density[free] / density[free].max()
    return np.r_[x[0], x, x[-1]], np.r_[0, y, 0]


def _posterior_density(fit: Fit, name: str, unit: float) -> Density:
    """A kernel density with the draws' own mean and variance. CCD's few need wide kernels."""
    weight = fit.posterior["weight"].data.ravel()
    kept = slice(None, None, ceil(len(weight) / 8000) if fit.method == "mcmc" else 1)
    logs = np.log10(fit.posterior[name].data.ravel()[kept] * unit)
    if np.ptp(logs) < 1e-9:
        return _spike(logs[0])
    weight = weight[kept] / weight[kept].sum()
    mean = weight @ logs
    share = 0.25 if fit.method == "mcmc" else 0.75
    width = share * np.sqrt(weight @ (logs - mean) ** 2)
    centers = mean + (logs - mean) * np.sqrt(1 - share**2)
    mass, edges = np.histogram(centers, 200, weights=weight)
    x = np.linspace(edges[0] - 3 * width, edges[-1] + 3 * width, 160)
    y = np.exp(-0.5 * ((x[:, None] - (edges[1:] + edges[:-1]) / 2) / width) ** 2) @ mass
    return np.r_[x[0], x, x[-1]], np.r_[0, y / y.max(), 0]


def _spike(x: float) -> Density:
    return np.full(3, x), np.array([0.0, 1.0, 0.0])


def _bulk(prior: Prior, unit: float) -> tuple[float, float]:
    low, high = log_quantiles(prior)([-2.5, 2.5]) / np.log(10) + np.log10(unit)
    return span([low, high]) if high - low > 1e-6 else (low - 1, high + 1)


def _fill(axes: Axes, densities: list[Density], colour: str, gid: str) -> None:
    outlines = [np.column_stack(density) for density in densities]
    style: dict[str, Any] = {
        "facecolors": to_rgba(colour, 0.3),
        "edgecolors": colour,
        "linewidths": 1.2,
    }
    axes.add_collection(PolyCollection(outlines, closed=False, gid=gid, **style), autolim=False)


def _hide_y(sheet: Sheet, axes: Axes) -> None:
    sheet.scale(axes, "y", (0, 1.08), None)
    axes.spines["left"].set_visible(False)


def _log_scale(sheet: Sheet, axes: Axes, limits: tuple[float, float], label: str) -> None:
    """An x axis that holds base-10 logarithms and reads as the values themselves."""
    low, high = limits
    most = int(np.clip(sheet.box(axes)[2] / 50, 3, 7))
    powers = np.arange(np.floor(low), np.ceil(high) + 1)
    places = powers[(powers > low) & (powers < high)]
    if len(places) < 2:
        places = (powers[:, None] + np.log10([1, 2, 5])).ravel()
        places = places[(places > low) & (places < high)]
    if len(places) < 2:
        places = np.linspace(low, high, 5)[[1, 3]]
    places = places[:: ceil(len(places) / most)]
    axes.set_xlim(limits)
    sheet.ticks(axes, "x", list(places), [_brief(10**place) for place in places])
    sheet.label(axes, "x", label)


def _brief(value: float) -> str:
    text = f"{float(f'{value:.3g}'):g}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("-", "−")


def _draw_functions(
    sheet: Sheet,
    axes: Axes,
    study: Study,
    term: Term | None,
    thetas: list[dict[str, float]],
    colours: np.ndarray,
    seed: int,
) -> None:
    """One draw of the term, or of the noise, at each θ."""
    rng = random_stream(seed, "prior")
    if term and term.smooth:
        varied = [n for n, key in enumerate(term.lengthscales) if thetas[0][key] != thetas[-1][key]]
        place = varied[0] if varied else 0
        kernel, column = term.smooth[place], study.samples[term.smooth[place].covariate]
        x = np.linspace(column.min(), min(column.max(), _reach(kernel, column)), 200)
        at = kernel.positions(pd.Series(x), column)
        distance = ((at[:, None] - at) ** 2).sum(2)
        draws = []
        for theta in thetas:
            shape = np.exp(-distance / (2 * theta[term.lengthscales[place]] ** 2))
            root = np.linalg.cholesky(shape + 1e-8 * np.eye(len(x)))
            draws.append(np.sqrt(theta[term.variance]) * root @ rng.standard_normal(len(x)))
        add_lines(axes, [np.c_[x, y] for y in draws], colors=colours, linewidths=1.6, gid="draws")
        sheet.scale(axes, "x", span(x), kernel.covariate)
    else:
        if term:
            column = study.samples[term.covariates[0]]
            shown = levels(column)[:8]
            features = term.kernels[0].features(pd.Series(shown), column)
            x = np.arange(len(shown)) + np.linspace(-0.25, 0.25, len(thetas))[:, None]
            sheet.levels(axes, [spell(level) for level in shown], term.covariates[0])
        else:
            time = numbers(study.samples[study.time])
            features, x = np.eye(30), rng.choice(time, (len(thetas), 30))
            sheet.scale(axes, "x", span(time), study.time)
        sds = np.sqrt([theta[term.variance if term else "noise_variance"] for theta in thetas])
        draws = [sd * features @ rng.standard_normal(features.shape[1]) for sd in sds]
        axes.scatter(x, draws, 20, colours.repeat(len(features), 0), linewidths=0, gid="draws")
    add_rule(axes)
    reach = 1.08 * max(float(np.abs(draws).max()), 1e-9)
    sheet.scale(axes, "y", (-reach, reach), "effect, in SDs of the target")
    sheet.title(axes, f"Draws of {term.name if term else 'the noise'}")


def _reach(kernel: Smooth, column: pd.Series) -> float:
    """Where to stop, so that a periodic function shows two cycles and not a blur."""
    return float(column.min() + 2 * getattr(kernel, "period", np.inf))
