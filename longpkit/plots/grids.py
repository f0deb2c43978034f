"""Several targets of a screen side by side, a panel each."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from longpkit.core.gp.effects import HIT, POINTS, clear_times
from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.fitting import fit
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.simultaneous import Stretch
from longpkit.core.screen.screened import Screen
from longpkit.errors import InputError, unknown
from longpkit.notes import show_q
from longpkit.plots.curves import Curve, Request, trace
from longpkit.plots.fonts import NORMAL, text_width
from longpkit.plots.marks import CLEAR_NOTE, Z95, draw_contrast, draw_curves, extent, mark_clear
from longpkit.plots.overviews import along_label, contrast_label, names_of
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.scene import Colour, Scene, with_unit
from longpkit.plots.sheet import Key, Sheet, span
from longpkit.plots.style import Plot
from longpkit.study.study import Study

type Targets = str | Iterable[str] | None
USUAL, MOST = 6, 60


@printable
def plot_effects(
    found: Screen, covariate: str, targets: Targets = None, columns: int | None = None
) -> Plot:
    """The screen's curves with their simultaneous bands; by default of the surest findings."""
    rows, sheet = _chosen(found, covariate, targets), new_sheet(f"Effects of {covariate}")
    panels, columns = _grid(sheet, found, rows, columns)
    label = with_unit("effect", rows["unit"].iloc[0])
    for place, (axes, row) in enumerate(zip(panels, rows.itertuples(), strict=True)):
        x = np.linspace(row.start, row.end, POINTS)
        curve = Curve(x, np.asarray(row.curve), np.asarray(row.band) / Z95, np.empty(0, int), {})
        draw_contrast(axes, curve, _stretches(row, found.points(rows)))
        sheet.scale(axes, "x", span(x), along_label(found, rows))
        sheet.scale(axes, "y", span(0, extent([curve]), pad=0.1), "" if place % columns else label)
    sheet.note(
        f"Curves show {contrast_label(sheet, rows)}, with simultaneous 95% bands. For findings, "
        "black bars mark where the band is clear of zero."
    )
    return sheet.finish()


def plot_targets(
    found: Screen, covariate: str, study: Study, targets: Targets = None, **options: Any
) -> Plot:
    """Measurements under the course of each level, from a quick fit of time and this covariate.
    It takes `columns`, `color` and `measured`."""
    rows, facts = _chosen(found, covariate, targets), found.recorded.facts
    whole = Model(facts["formula"], preset=facts["preset"], subject=facts["subject"])
    wanted = {covariate, facts["subject"], facts["time"]}
    model = whole.with_terms([t.kernels for t in whole.terms if wanted.issuperset(t.covariates)])
    settings: dict[str, Any] = {"method": "ccd", "screen": found, "preset": facts["preset"]}
    fits = [fit(study, target, str(model), **settings) for target in rows["target"]]
    return _plot_fits(found, rows, fits, **options)


@printable
def _plot_fits(
    found: Screen,
    rows: pd.DataFrame,
    fits: list[Fit],
    columns: int | None = None,
    color: Colour = None,
    measured: bool = False,
) -> Plot:
    name, over = rows["covariate"].iloc[0], rows["over"].iloc[0]
    color = name if color is None and over != name else color
    scenes = [Scene(each, over, color, None, measured) for each in fits]
    fullest = max(scenes, key=lambda scene: len(scene.colouring.levels))
    for scene in scenes:
        # A target that lacks a level must not shift the others' colours.
        scene.colouring.follow(fullest.colouring, scene.data.samples)
    sheet, key = new_sheet(f"Targets by {name}"), Key()
    fullest.colouring.explain(sheet)
    panels, columns = _grid(sheet, found, rows, columns)
    unit = rows["unit"].iloc[0]
    for place, (axes, row) in enumerate(zip(panels, rows.itertuples(), strict=True)):
        scene, data = scenes[place], fits[place].data
        shared = [t for t in fits[place].model.terms if data.subject not in t.covariates]
        terms = [t for t in shared if over != name or name in t.covariates]
        (curves,) = trace(fits[place], [Request(terms, over)])
        key = draw_curves(axes, scene, curves, data.mean)
        scene.draw_samples(axes, scene.values, lines=0.14, size=7)
        mark_clear(axes, _stretches(row, found.points(rows)))
        limits = span(scene.values, extent(curves.curves) + data.mean, pad=0.07)
        sheet.scale(axes, "x", span(scene.positions), scene.x_label)
        sheet.scale(axes, "y", limits, "" if place % columns else with_unit("level", unit))
    sheet.key(key)
    sheet.note(f"Bands are 95% credible intervals; {scenes[0].dots}.")
    sheet.note(CLEAR_NOTE.replace("a simultaneous", "the effect's simultaneous"))
    return sheet.finish()


def _stretches(row: Any, points: np.ndarray) -> list[Stretch]:
    """The band assumes that there is an effect, so it settles nothing unless there is a finding."""
    return clear_times(row._asdict(), points) if row.q <= HIT else []


def _grid(
    sheet: Sheet, found: Screen, rows: pd.DataFrame, columns: int | None
) -> tuple[list[Axes], int]:
    if columns is None:
        columns = min(ceil(np.sqrt(len(rows))), 4) if len(rows) > 3 else len(rows)
    if not isinstance(columns, int) or not 1 <= columns <= 6:
        raise InputError(f"columns must be a whole number from 1 to 6, not {columns!r}.")
    panels = sheet.panels(len(rows), columns, 170 if len(rows) > 1 else 300, gap=48)
    for axes, name, q in zip(panels, names_of(found, rows["target"]), rows["q"], strict=True):
        name, aside = sheet.named(name), f"q = {show_q(q)}"
        fits = text_width(f"{name} ({aside})", NORMAL) <= sheet.box(axes)[2]
        sheet.title(axes, name, aside if fits and not np.isnan(q) else "")
    return panels, columns


def _chosen(found: Screen, covariate: str, targets: Targets) -> pd.DataFrame:
    """The targets' details, by id or gene name; by default the surest findings, or the best."""
    rows = found.rows(covariate)
    if targets is None:
        chosen = (rows[rows["q"] <= HIT] if (rows["q"] <= HIT).any() else rows).head(USUAL)
    else:
        known = dict(zip(names_of(found, rows["target"][::-1]), rows.index[::-1], strict=True))
        known |= dict(zip(rows["target"], rows.index, strict=True))
        wanted = [targets] if isinstance(targets, str) else list(targets)
        for name in set(wanted) - known.keys():
            raise unknown(f"target with an effect of {covariate} called", name, known)
        chosen = rows.loc[[known[name] for name in wanted]]
    if not 1 <= len(chosen) <= MOST:
        raise InputError(f"A grid takes 1 to {MOST} targets, not {len(chosen)}. Name some.")
    return chosen
