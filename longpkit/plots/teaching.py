"""Figures that explain the method, for the workshop."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.comparison import UNITS, bootstrapped, score_gains, winning_share
from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.model.kernels import Smooth, SquaredExponential, Warped
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.scene import add_lines, add_rule, title
from longpkit.plots.sheet import span
from longpkit.plots.style import GREY, INK, PALETTE, Plot

AGES = pd.Series(np.linspace(0, 60, 181))
_WORSE, _BETTER = PALETTE[1], PALETTE[0]


@printable
def plot_kernel(kernel: Smooth, x: pd.Series, lengthscale: float, variance: float = 1) -> Plot:
    """A kernel's correlations over `x`, and four curves drawn from it. The random numbers are
    always the same, so the curves bend smoothly as a setting changes."""
    alike = _correlation(kernel, x, x, lengthscale)
    power, directions = np.linalg.eigh(alike)
    root = directions * np.sqrt(variance * power.clip(0)) @ directions.T
    curves = np.random.default_rng(3).standard_normal((4, len(x))) @ root
    sheet = new_sheet(f"{kernel}: {kernel.summary}")
    count = 3 if isinstance(kernel, Warped) else 2
    *warp, matrix, drawn = panels = sheet.panels(count, count, 230, gap=76)
    limits = (x.min(), x.max())
    for axes in warp:
        axes.plot(x, kernel.warp(x.to_numpy(), x.to_numpy()), color=INK)
        sheet.title(axes, "The warp")
        sheet.scale(axes, "y", (-0.04, 1.04), "warped time")
    matrix.imshow(alike, "Blues", vmin=0, vmax=1, origin="lower", aspect="auto", extent=limits * 2)
    sheet.title(matrix, "Correlation", "dark is 1")
    sheet.scale(matrix, "y", limits, kernel.covariate)
    add_rule(drawn)
    add_lines(drawn, [np.c_[x, y] for y in curves], colors=PALETTE[:4], linewidths=1.6, gid="draws")
    sheet.title(drawn, "Four curves that it allows")
    sheet.scale(drawn, "y", span(curves, [-3.5, 3.5]), "effect")
    for axes in panels:
        sheet.scale(axes, "x", limits, kernel.covariate)
    return sheet.finish()


@printable
def plot_learning(samples: int, lengthscale: float, noise_sd: float) -> Plot:
    """What a Gaussian process makes of the first few noisy samples of a known curve."""
    kernel, truth = SquaredExponential("age"), np.sin(AGES / 7) + AGES / 60 - 0.5
    rng = np.random.default_rng(1)
    seen = rng.permutation(len(AGES))[:samples]
    y = (truth + rng.normal(0, 0.3, len(AGES)))[seen]
    cross = _correlation(kernel, AGES, AGES[seen], lengthscale)
    weights = np.linalg.solve(cross[seen] + noise_sd**2 * np.eye(samples), cross.T).T
    mean, sd = weights @ y, np.sqrt((1 - (weights * cross).sum(1)).clip(0))
    sheet = new_sheet("From samples to a curve")
    sheet.key([("●", INK, "samples"), ("━", _BETTER, "estimate, 95% band"), ("╌", GREY, "truth")])
    (axes,) = sheet.panels(1, 1, 240)
    axes.fill_between(AGES, mean - 1.96 * sd, mean + 1.96 * sd, color=_BETTER, alpha=0.2, lw=0)
    axes.plot(AGES, truth, "--", color=GREY, gid="truth")
    axes.plot(AGES, mean, color=_BETTER, linewidth=2, gid="mean")
    axes.scatter(AGES[seen], y, 18, INK, zorder=3, gid="samples")
    sheet.scale(axes, "x", span(AGES, pad=0.01), "age")
    sheet.scale(axes, "y", (-3, 3), "protein level")
    return sheet.finish()


@printable
def plot_bootstrap(old: Fit, new: Fit, scheme: str = "loo") -> Plot:
    """Where `new` predicts better than `old`, by "loo" or "scv", and the bootstrap's verdict."""
    gains = score_gains(old, new, scheme)
    means, unit = bootstrapped(gains), UNITS[scheme]
    sheet = new_sheet(title(new.data, f"does {new.model.name} predict better?"))
    sheet.note(f"Compared with {old.model.name}.")
    sheet.key([("■", _BETTER, "predicts better"), ("■", _WORSE, "predicts worse")])
    each, drawn = sheet.panels(2, 2, 200, gap=76)
    ranked = np.sort(gains)
    each.bar(np.arange(len(gains)) + 1, ranked, 0.9, color=np.where(ranked > 0, _BETTER, _WORSE))
    sheet.title(each, f"{scheme.upper()}: each {unit} left out in turn")
    sheet.scale(each, "x", (0, len(gains) + 1), f"{unit}s, sorted")
    sheet.scale(each, "y", span(gains, 0), "gain in log density")
    limits = span(means, 0)
    step = (limits[1] - limits[0]) / 40
    bins, counts = np.unique(np.floor(means / step) + 0.5, return_counts=True)
    drawn.bar(bins * step, counts, step, color=np.where(bins > 0, _BETTER, _WORSE))
    add_rule(drawn, x=0)
    sheet.title(drawn, f"Better in {winning_share(means):.0%} of bootstrap draws")
    sheet.scale(drawn, "x", span(limits), f"mean gain per {unit}")
    sheet.scale(drawn, "y", (0, 1.05 * counts.max()), "draws")
    return sheet.finish()


@printable
def plot_p_values(sets: Mapping[str, Any]) -> Plot:
    """A histogram for each named set of p-values, over the level that chance would give."""
    sheet = new_sheet("p-values over a study")
    sheet.key([("╌", INK, "expected if nothing has an effect")])
    counts = [np.histogram(pd.Series(p).dropna(), 10, (0, 1))[0] for p in sets.values()]
    panels = sheet.panels(len(sets), min(len(sets), 3), 180, gap=76)
    for axes, name, heights in zip(panels, sets, counts, strict=True):
        axes.bar(np.arange(10) / 10, heights, 0.095, align="edge", color=_BETTER)
        add_rule(axes, y=heights.mean(), colors=INK, linestyles="--", linewidths=1.2)
        sheet.title(axes, name)
        sheet.scale(axes, "x", (0, 1), "p-value")
        sheet.scale(axes, "y", (0, max(int(np.max(counts)) + 1, 21)), "targets")
    return sheet.finish()


def _correlation(kernel: Smooth, x: pd.Series, other: pd.Series, lengthscale: float) -> np.ndarray:
    apart = kernel.positions(x, x)[:, None] - kernel.positions(other, x)
    return np.exp(-(apart**2).sum(2) / (2 * lengthscale**2))
