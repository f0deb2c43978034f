"""What sets groups apart: the course round an event, and the difference over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array

from longpkit.core.gp.effects import compared, level_pairs
from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.model.kernels import Constant, levels
from longpkit.core.gp.model.terms import Term
from longpkit.core.gp.simultaneous import clear_stretches
from longpkit.errors import InputError, unknown
from longpkit.plots.colouring import COLOURS, default_colour
from longpkit.plots.curves import Curve, Request, trace
from longpkit.plots.marks import CLEAR_NOTE, draw_contrast, draw_curves, extent
from longpkit.plots.paths import numbers, rate
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.scene import Scene, add_rule, column_label, title, with_unit
from longpkit.plots.sheet import span
from longpkit.plots.style import Plot

MOST_LEVELS = 10


def events(fit: Fit) -> list[str]:
    """The model's covariates that count the time from an event, and have a term of their own."""
    design, samples = fit.data.design, fit.data.samples
    return [
        name
        for name in fit.model.covariates
        if design[name].is_event and samples[name].notna().any() and _event_terms(fit, name)
    ]


def groups(fit: Fit) -> list[str]:
    """The model's discrete covariates that have a difference to show, the likeliest first."""
    samples, found = fit.data.samples, []
    for term in fit.model.terms:
        for kernel in term.kernels:
            name = kernel.covariate
            if kernel.continuous or isinstance(kernel, Constant):
                continue
            if not 2 <= samples[name].nunique() <= MOST_LEVELS:
                continue
            sides = [samples[name].isin([level]) for level in levels(samples[name])]
            known = samples[term.covariates].notna().all(axis=1)
            if fit.data.subject not in term.covariates and all((known & s).any() for s in sides):
                found.append(name)
    first = default_colour(samples, fit.data.subject, fit.model.covariates)
    return sorted(dict.fromkeys(found), key=lambda name: name != first)


@printable
def plot_event(fit: Fit, covariate: str | None = None, highlight: Any = None) -> Plot:
    """The event's effect over the trajectories, aligned on each subject's own event."""
    data, known = fit.data, events(fit)
    if not known:
        raise InputError(f"{fit.model.name} has no event term. Fit one with the warped kernel.")
    if covariate not in (None, *known):
        raise unknown("event covariate", covariate, known)
    name = covariate or known[0]
    terms, scene = _event_terms(fit, name), Scene(fit, name, False, highlight)
    x, controls, onset = _aligned(fit, name)
    scene.colouring.rgba[:] = to_rgba_array(COLOURS)[np.where(controls, 0, 1)]
    (found,) = trace(fit, [Request(terms, name)])
    names = [term.name for term in terms]
    key = [("●", COLOURS[1], f"cases, with {name}")] * bool(controls.any())
    if controls.any() and onset is not None:
        where = f"at the cases' mean onset ({data.time} {onset:.4g})"
        key.append(("●", COLOURS[0], f"controls, drawn {where} for display only"))
    sheet = new_sheet(title(data, f"aligned on {name}"))
    sheet.key([*key, *scene.subject_key, *scene.mark_key])

    effect = fit.cumulative(names)["mean"].data
    views = {
        "As measured": data.measured,
        "With the other terms subtracted": data.mean + effect + fit.components["residual"].data,
    }
    views = {view: scene.tamed(y) for view, y in views.items()}
    limits = span(*(y[np.isfinite(x)] for y in views.values()), extent(found.curves) + data.mean)
    for place, (axes, view) in enumerate(zip(sheet.panels(2, 2, 290), views, strict=True)):
        sheet.title(axes, view)
        add_rule(axes, x=0, linestyles="dashed")
        scene.draw_samples(axes, views[view], x=x, lines=0.3, size=10)
        dashes = draw_curves(axes, scene, found, data.mean, 1.2)
        sheet.scale(axes, "x", span(x), scene.x_label)
        sheet.scale(axes, "y", limits, None if place else scene.y_label)
    sheet.key(dashes)
    sheet.note(f"The thick curve is mean + {' + '.join(names)}, with its 95% credible band.")
    scene.positions = x
    scene.explain_dots(sheet)
    return sheet.finish()


@printable
def plot_difference(
    fit: Fit,
    covariate: str | None = None,
    levels: Sequence[Any] | None = None,
    include_events: bool = True,
) -> Plot:
    """One group minus another over time, with a 95% band. With more than two groups and no
    `levels`, each is compared with the baseline."""
    if covariate is None:
        if not (known := groups(fit)):
            raise InputError(
                f"{fit.model.name} has no term for 2 to {MOST_LEVELS} groups. Fit a model with "
                "one, or name two levels, as in covariate='site', levels=('A', 'B')."
            )
        covariate = known[0]
    found = [
        fit.difference(covariate, pair, include_events=include_events)
        for pair in ([levels] if levels is not None else _against_baseline(fit, covariate))
    ]
    time, none = found[0]["time"].data, np.empty(0, int)
    curves = [Curve(time, each["mean"].data, each["sd"].data, none, {}) for each in found]
    limits, columns = (
        span(0, extent(curves), pad=0.1),
        2 if len(found) == 4 else min(len(found), 3),
    )
    sheet = new_sheet(title(fit.data, f"difference by {covariate}"))
    label = with_unit(f"difference in {fit.target}", fit.data.unit)
    panels = sheet.panels(len(found), columns, 250 if len(found) < 3 else 170)
    for place, (axes, each, curve) in enumerate(zip(panels, found, curves, strict=True)):
        sides = [sheet.named(side) for side in each.attrs["sides"]]
        whole = compared(sheet.named(covariate), *sides)
        sheet.title(axes, " minus ".join(sides) if found[1:] else whole)
        stretches = clear_stretches(time, curve.mean, each["margin"].data)
        draw_contrast(axes, curve, stretches)
        sheet.scale(axes, "x", span(time), column_label(fit.data, fit.data.time))
        sheet.scale(axes, "y", limits, None if place % columns else label)
    sheet.note(f"Bands are 95% credible intervals at each time, {found[0].attrs['source']}")
    sheet.note(CLEAR_NOTE)
    return sheet.finish()


def _against_baseline(fit: Fit, covariate: str) -> list[tuple[Any, Any] | None]:
    """Pairs of levels to compare. None leaves the choice, or the complaint, to `fit.difference`."""
    column = fit.data.samples.get(covariate)
    if column is None or not 2 < column.nunique() <= MOST_LEVELS:
        return [None]
    return [*level_pairs(fit.model, fit.data, covariate)]


def _event_terms(fit: Fit, name: str) -> list[Term]:
    return [
        term
        for term in fit.model.terms
        if [kernel.covariate for kernel in term.smooth] == [name]
        and fit.data.subject not in term.covariates
    ]


def _aligned(fit: Fit, name: str) -> tuple[np.ndarray, np.ndarray, float | None]:
    """Each sample's time from the event; whether it is a control's; and the cases' mean onset,
    which is None if the covariate does not run with time."""
    data = fit.data
    x, time = numbers(data.samples[name]), numbers(data.samples[data.time])
    known = np.isfinite(x)
    controls = ~np.isin(data.subjects, data.subjects[known])
    slope = rate(data, data.time, name)
    if slope == 0 and np.bincount(data.subjects[known]).max() == 1:
        slope = 1.0
    if not slope:
        return x, controls, None
    onset = float(pd.Series(time - slope * x).groupby(data.subjects).mean().mean())
    return np.where(controls, (time - onset) / slope, x), controls, onset
