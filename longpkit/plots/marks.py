"""Curves, bands and intervals on a panel."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from longpkit.core.gp.simultaneous import Stretch
from longpkit.plots.curves import Curve, Curves
from longpkit.plots.fonts import SMALL, text_width
from longpkit.plots.scene import Scene, add_lines, add_rule
from longpkit.plots.sheet import Key, Sheet
from longpkit.plots.style import INK, MUTED, PALETTE

Z95 = 1.96
CLEAR_NOTE = "Black bars mark where a simultaneous 95% band is clear of zero."
_DASH: dict[str, Any] = {"marker": "_", "zorder": 3}
_DASHES = {"solid": "━━", "dashed": "╸╸╸", "dotted": "····", "dashdot": "━·━"}


def extent(curves: Iterable[Curve]) -> np.ndarray:
    """Every edge of the curves' bands."""
    return np.concatenate([[], *(c.mean + side * Z95 * c.sd for c in curves for side in (-1, 1))])


def draw_curves(
    axes: Axes, scene: Scene, found: Curves, offset: float = 0.0, weight: float = 1.0
) -> Key:
    """Draw curves with their 95% bands. Returns a key to what the colouring does not explain."""
    curves = [curve._replace(mean=curve.mean + offset) for curve in found.curves]
    if found.kind == "samples":
        x, mean, sd, members, _ = curves[0]
        chosen = scene.data.subjects[members] == scene.highlight
        draw_intervals(axes, x, mean, sd, scene.colouring.rgba[members], chosen)
        return []
    colours: list[Any] = [scene.colouring.shared_by(curve.members) for curve in curves]
    if found.kind != "groups":
        _draw_subjects(axes, scene, curves, [colour or MUTED for colour in colours], weight)
        return []
    rest = [{k: v for k, v in c.levels.items() if k != scene.colouring.name} for c in curves]
    names = [", ".join(levels.values()) for levels in rest]
    distinct, dashes = list(dict.fromkeys(names)), ["solid"] * len(curves)
    key: Key = []
    if all(colours) and len(set(colours)) == len(curves):
        distinct = []
    if len(distinct) > len(_DASHES):
        key = [("", None, f"a curve per {' and '.join(rest[0])}")]
    elif len(distinct) > 1:
        spare = [INK if any(colours) else scene.colouring.spare(n) for n in range(len(distinct))]
        dashes = [list(_DASHES)[distinct.index(name)] for name in names]
        colours = [c or spare[distinct.index(n)] for c, n in zip(colours, names, strict=True)]
        key = [("", None, f"{', '.join(rest[0])}:")]
        key += zip(_DASHES.values(), spare, distinct, strict=False)
    colours = [colour or INK for colour in colours]
    draw_bands(axes, curves, colours, 0.17)
    width = weight * (1.9 if len(curves) <= 8 else 0.9)
    _draw_lines(axes, curves, colours, linewidths=width, linestyles=dashes, gid="curves", zorder=4)
    return key


def draw_bands(axes: Axes, curves: list[Curve], colours: list[Any], alpha: float) -> None:
    """One patch per colour, so that overlapping bands do not darken into a blot."""
    outlines = defaultdict(list)
    for (x, mean, sd, *_), colour in zip(curves, colours, strict=True):
        edge = np.r_[mean - Z95 * sd, (mean + Z95 * sd)[::-1], 0]
        outline = Path(np.column_stack([np.r_[x, x[::-1], x[0]], edge]), closed=True)
        outlines[to_rgba(colour, alpha / (1 if len(set(colours)) <= 4 else 2))].append(outline)
    for colour, parts in outlines.items():
        band = PathPatch(Path.make_compound_path(*parts), fc=colour, lw=0, gid="band", zorder=1)
        axes.add_artist(band)


def draw_contrast(axes: Axes, curve: Curve, stretches: list[Stretch]) -> None:
    """A contrast with its band and a zero line, over bars where it is clear."""
    add_rule(axes, linestyles="dashed", colors=INK)
    draw_bands(axes, [curve], [PALETTE[1]], 0.2)
    add_lines(axes, [np.c_[curve.x, curve.mean]], colors=PALETTE[1], linewidths=2.2, gid="curves")
    mark_clear(axes, stretches)


def mark_clear(axes: Axes, stretches: list[Stretch]) -> None:
    """Bars along the foot of a panel."""
    bars = [[(start, 0.025), (end, 0.025)] for start, end, _ in stretches]
    style: dict[str, Any] = {"colors": INK, "linewidths": 3, "capstyle": "projecting"}
    add_lines(axes, bars, transform=axes.get_xaxis_transform(), gid="clear", **style)


def draw_intervals(
    axes: Axes, x: Any, mean: Any, sd: Any, colours: Any, highlighted: np.ndarray
) -> None:
    """Estimates as dashes, which cannot be taken for measurements, with 95% intervals."""
    crowd = min(1.0, (8 / max(len(x), 1)) ** 0.35)
    colours = to_rgba_array(colours)
    ends = _bars(x, mean, sd)
    if len(x) <= 1000:
        add_lines(
            axes,
            ends,
            colors=colours,
            linewidths=2 * crowd,
            alpha=max(0.6 * crowd, 0.35),
            gid="intervals",
        )
    size, width = 20 + 160 * crowd**4, 1 + 1.5 * crowd
    axes.scatter(x, mean, size, colours, linewidths=width, gid="estimates", **_DASH)
    if highlighted.any():
        add_lines(axes, ends[highlighted], colors=INK, linewidths=1.2, zorder=5)
        axes.scatter(x[highlighted], mean[highlighted], 90, INK, gid="highlighted", **_DASH)


def write_key(sheet: Sheet, axes: Axes, key: Key) -> float:
    """A key at the top of a panel: what tells its curves apart, then their levels. Returns its
    height in pixels."""
    left, top, width, _ = sheet.box(axes)
    x, y = 5.0, 6.0
    for symbol, colour, label in key:
        label = sheet.named(label)
        if x > 5 and x + text_width(symbol + label, SMALL) + 3 > width:
            x, y = 5, y + 13
        if symbol:
            x += sheet.write(left + x, top + y, symbol, SMALL, color=colour) + 3
        x += sheet.write(left + x, top + y, label, SMALL, width - x) + 8
    return y + 8 if key else 0


def _draw_subjects(
    axes: Axes, scene: Scene, curves: list[Curve], colours: list[Any], weight: float
) -> None:
    subjects = [scene.data.subjects[curve.members[0]] for curve in curves]
    if scene.highlight in subjects:
        place = subjects.index(scene.highlight)
        curve, colour = [curves[place]], [colours[place]]
        draw_bands(axes, curve, colour, 0.25)
        _draw_lines(axes, curve, colour, linewidths=2.6, gid="highlighted", zorder=5)
    else:
        draw_bands(axes, curves, colours, 0.11)
    alpha = 0.3 if scene.highlight in subjects else 0.85
    _draw_lines(axes, curves, colours, linewidths=weight, alpha=alpha, gid="curves", zorder=3)


def _draw_lines(axes: Axes, curves: list[Curve], colours: list[Any], **style: Any) -> None:
    add_lines(axes, [np.column_stack([c.x, c.mean]) for c in curves], colors=colours, **style)
    # A subject with one visit has a curve of no length.
    if lone := [n for n, curve in enumerate(curves) if curve.x[0] == curve.x[-1]]:
        x, y, sd = np.array([[part[0] for part in curves[n][:3]] for n in lone]).T
        shades = to_rgba_array([colours[n] for n in lone])
        add_lines(axes, _bars(x, y, sd), colors=shades, linewidths=1, alpha=0.3)
        axes.scatter(x, y, 25, shades, linewidths=1.2, alpha=style.get("alpha"), **_DASH)


def _bars(x: Any, mean: Any, sd: Any) -> np.ndarray:
    return np.stack([np.c_[x, mean - Z95 * sd], np.c_[x, mean + Z95 * sd]], axis=1)
