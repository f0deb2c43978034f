"""The components of a fit and their cumulative effects."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.model.kernels import Constant, Periodic
from longpkit.core.gp.model.terms import Term
from longpkit.errors import InputError
from longpkit.plots.colouring import level_codes, spell
from longpkit.plots.curves import Curve, Curves, Request, trace
from longpkit.plots.marks import draw_curves, draw_intervals, extent, write_key
from longpkit.plots.printing import printable
from longpkit.plots.scene import Colour, Scene, add_rule, chosen_terms, column_label
from longpkit.plots.sheet import Key, Sheet, span
from longpkit.plots.style import INK, Plot

Terms = str | Iterable[str] | None
_MAX_STEPS = 6
_BANDS = "Bands and bars are 95% credible intervals"


@printable
def plot_terms(
    fit: Fit, terms: Terms = None, x: str | None = None, color: Colour = None, highlight: Any = None
) -> Plot:
    """Each term along its own covariate. A term that has several uses `x`, if it is among them."""
    scene, chosen = Scene(fit, x, color, highlight), _some_terms(fit, terms)
    traced = trace(fit, _alone(scene, chosen), scene.highlight)
    sheet = scene.sheet("components, with their shares of the variance")
    _draw_terms(sheet, scene, fit, chosen, traced)
    _footnote(sheet, fit, traced, _BANDS + ".")
    return sheet.finish()


@printable
def plot_components(
    fit: Fit,
    terms: Terms = None,
    x: str | None = None,
    color: Colour = None,
    highlight: Any = None,
    measured: bool = False,
) -> Plot:
    """Each term along its own covariate; below, their running sum along `x`, ending on the data."""
    scene, chosen = Scene(fit, x, color, highlight, measured), _some_terms(fit, terms)
    count = len(chosen)
    columns, height = _arrangement(count)
    steps = count if count <= _MAX_STEPS else columns
    ends = np.linspace(0, count, steps + 1).round().astype(int)[1:]
    sums = [Request(chosen[:end], scene.x) for end in ends]
    traced = trace(fit, [*sums, *_alone(scene, chosen)], scene.highlight)

    sheet = scene.sheet("components and cumulative effects")
    sheet.heading("Components, with their shares of the variance")
    _draw_terms(sheet, scene, fit, chosen, traced[steps:])

    sheet.heading("Cumulative effects, ending over the data")
    panels, keys = sheet.panels(len(sums), columns, height), []
    for axes, start, end, found in zip(panels, [0, *ends], ends, traced, strict=False):
        sheet.title(axes, "+ " * bool(start) + " + ".join(t.name for t in chosen[start:end]))
        keys.append(draw_curves(axes, scene, found, fit.data.mean, 0.85))
        sheet.scale(axes, "x", span(scene.positions), scene.x_label)
    scene.draw_samples(panels[-1], scene.values, lines=0, size=9 if count > 2 else 13)
    _share_y(sheet, panels, columns, _limits(scene, traced[: len(sums)]), scene.y_label, keys)
    _footnote(sheet, fit, traced, f"{_BANDS}; {scene.dots}.")
    scene.explain_dots(sheet)
    return sheet.finish()


@printable
def plot_cumulative(
    fit: Fit,
    terms: Terms = None,
    x: str | None = None,
    color: Colour = None,
    highlight: Any = None,
    measured: bool = False,
) -> Plot:
    """The target's mean plus the chosen terms (by default all), over the data."""
    scene, chosen = Scene(fit, x, color, highlight, measured), chosen_terms(fit, terms)
    # The whole model sets the y axis, so that it holds still while terms are switched.
    sums = [chosen or fit.model.terms, fit.model.terms]
    traced = trace(fit, [Request(terms, scene.x) for terms in sums], scene.highlight, ahead=True)
    sheet = scene.sheet("cumulative effect" if chosen else "measurements")
    (axes,), key = sheet.panels(1, 1, 340), []
    if chosen:
        sheet.title(axes, " + ".join(["mean", *(term.name for term in chosen)]))
        key = draw_curves(axes, scene, traced[0], fit.data.mean, 1.25)
    scene.draw_samples(axes, scene.values, lines=0.16 if chosen else 0.4)
    sheet.scale(axes, "x", span(scene.positions), scene.x_label)
    sheet.scale(axes, "y", _limits(scene, traced), scene.y_label)
    sheet.key(key)
    if chosen:
        _footnote(sheet, fit, traced[:1], f"{_BANDS}; {scene.dots}.")
    scene.explain_dots(sheet)
    return sheet.finish()


def percent(share: float) -> str:
    """A share in whole percent. A tiny one does not read as zero."""
    return "<1%" if share < 0.005 else f"{share:.0%}"


def _some_terms(fit: Fit, names: Terms) -> list[Term]:
    if chosen := chosen_terms(fit, names):
        return chosen
    raise InputError("Choose at least one term.")


def _arrangement(count: int) -> tuple[int, int]:
    """Panels per row, and their height."""
    return ceil(count / ceil(count / 5)), 190 if count <= 5 else 150


def _alone(scene: Scene, terms: list[Term]) -> list[Request]:
    return [Request([term], _own_axis(scene, term), alone=True) for term in terms if term.smooth]


def _draw_terms(
    sheet: Sheet, scene: Scene, fit: Fit, terms: list[Term], traced: Sequence[Curves]
) -> None:
    """A panel per term. `traced` holds the curves of the smooth ones."""
    (columns, height), smooth = _arrangement(len(terms)), iter(traced)
    panels, keys, drawn = sheet.panels(len(terms), columns, height), [], []
    for axes, term in zip(panels, terms, strict=True):
        add_rule(axes)
        sheet.title(axes, term.name, percent(fit.variance_explained[term.name]))
        if term.smooth:
            found, label = next(smooth), _axis_label(scene, term, _own_axis(scene, term))
            keys.append(draw_curves(axes, scene, found))
            sheet.scale(axes, "x", span([], *(curve.x for curve in found.curves)), label)
            drawn += found.curves
        else:
            keys.append([])
            drawn.append(_draw_levels(sheet, axes, scene, fit, term))
    _share_y(sheet, panels, columns, span(0, extent(drawn)), f"effect on {scene.y_label}", keys)


def _own_axis(scene: Scene, term: Term) -> str:
    names = [kernel.covariate for kernel in term.smooth]
    return next(name for name in (scene.x, scene.data.time, *names) if name in names)


def _axis_label(scene: Scene, term: Term, name: str) -> str:
    periods = [k.period for k in term.smooth if isinstance(k, Periodic) and k.covariate == name]
    return f"{name} (period {periods[0]:g})" if periods else column_label(scene.data, name)


def _draw_levels(sheet: Sheet, axes: Axes, scene: Scene, fit: Fit, term: Term) -> Curve:
    """A term without a continuous covariate has one value for each level."""
    columns = [fit.data.samples[kernel.covariate] for kernel in term.kernels]
    columns = [
        pd.Series("known", column.index).where(column.notna().to_numpy())
        if isinstance(kernel, Constant)
        else column
        for kernel, column in zip(term.kernels, columns, strict=True)
    ]
    _, firsts, level = np.unique([level_codes(column) for column in columns], True, True, axis=1)
    part = fit.components.sel(term=term.name)
    mean, sd = part["mean"].data[firsts], part["sd"].data[firsts]
    by_subject = fit.data.subject in term.covariates
    order = np.argsort(mean) if by_subject or len(firsts) > 12 else np.arange(len(firsts))
    members = np.split(np.argsort(level.ravel()), np.bincount(level.ravel()).cumsum()[:-1])
    colours = [scene.colouring.shared_by(members[n]) or INK for n in order]
    chosen = by_subject & (fit.data.subjects[firsts[order]] == scene.highlight)
    curve = Curve(np.arange(len(order)), mean[order], sd[order], firsts[order], {})
    draw_intervals(axes, curve.x, curve.mean, curve.sd, colours, chosen)
    names = zip(*(map(spell, column.iloc[curve.members]) for column in columns), strict=True)
    label = ", ".join(term.covariates)
    sheet.levels(axes, [", ".join(parts) for parts in names], label, footnote=not by_subject)
    return curve


def _limits(scene: Scene, traced: Sequence[Curves]) -> tuple[float, float]:
    bands = extent(curve for found in traced for curve in found.curves) + scene.data.mean
    return span(bands, scene.values[np.isfinite(scene.positions)])


def _share_y(
    sheet: Sheet,
    panels: list[Axes],
    columns: int,
    limits: tuple[float, float],
    label: str,
    keys: list[Key],
) -> None:
    """One scale for all the panels, with headroom for their keys."""
    (low, high), height = limits, sheet.box(panels[0])[3]
    headroom = max(write_key(sheet, axes, key) for axes, key in zip(panels, keys, strict=True))
    high = low + (high - low) * height / (height - headroom)
    for place, axes in enumerate(panels):
        sheet.scale(axes, "y", (low, high), None if place % columns else label)


def _footnote(sheet: Sheet, fit: Fit, traced: Sequence[Curves], opening: str) -> None:
    notes = [opening]
    for kind, curves, total in traced:
        if len(curves) < total:
            unit = "groups" if kind == "groups" else "subjects"
            notes.append(f"Curves are drawn for {len(curves)} of {total:,} {unit}.")
        if kind == "visits":
            notes.append("Straight lines join visits where a term is unknown between them.")
        if kind == "samples":
            notes.append("Dashes are fitted values of single samples.")
    if fit.method == "ccd":
        notes.append("CCD: a quick approximation.")
    sheet.note(" ".join(dict.fromkeys(notes)))
