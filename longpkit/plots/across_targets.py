"""Figures over all the targets of a study."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection

from longpkit.notes import count
from longpkit.plots.sheet import MARGIN, NORMAL, SMALL, WIDTH, Sheet, shorten, text_width
from longpkit.plots.style import GREY, INK, PALETTE, Plot

MOST_NAMED = 60
MOST_COLUMNS = 600
MOST_CURVES = 150


def plot_shares(shares: pd.DataFrame, covariates: Sequence[str]) -> Plot:
    """A heat map of variance shares by (target, source). Targets are grouped by the covariate
    that explains most of them."""
    sheet = Sheet(f"Share of variance in {count(len(shares), 'fitted target')}")
    if shares.empty:
        return sheet.finish()
    sheet.note(
        "Targets run left to right, grouped by the covariate that explains most of them. A share "
        "describes the fit; it is not evidence."
    )
    explained = shares[list(covariates)].to_numpy()
    explained = np.column_stack([explained, np.full(len(shares), 1e-9)])  # last: no covariate
    shares = shares.iloc[np.lexsort([shares.iloc[:, -1], -explained.max(1), explained.argmax(1)])]
    rows = [shorten(str(source), 150, NORMAL) for source in shares.columns]
    left, height = MARGIN + 14 + max(text_width(row, NORMAL) for row in rows), 30 * len(rows)
    axes = sheet.axes(left, sheet.top + 10, WIDTH - left - 90, height)
    # Neighbours are averaged where there are more targets than pixels.
    bins = np.arange(len(shares)) * min(len(shares), MOST_COLUMNS) // len(shares)
    cells = 100 * shares.groupby(bins).mean().T
    image = axes.imshow(cells, "Blues", vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    axes.set(xlim=(-0.5, bins[-1] + 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.hlines(np.arange(len(rows) - 1) + 0.5, *axes.get_xlim(), color="white", linewidth=2)
    sheet.ticks(axes, "y", range(len(rows)), rows)
    bar = sheet.axes(WIDTH - 72, sheet.top + 10, 12, height)
    sheet.figure.colorbar(image, bar, format="%d%%", ticks=[0, 50, 100]).outline.set_visible(False)
    named = len(shares) <= MOST_NAMED
    names = [shorten(str(name), 90, SMALL) for name in shares.index] if named else []
    sheet.ticks(axes, "x", range(len(names)), names)
    axes.tick_params("x", labelrotation=90)
    sheet.top += height + 26 + max((text_width(name, SMALL) for name in names), default=0)
    return sheet.finish()


def plot_shapes(groups: Mapping[str, pd.DataFrame], title: str, over: str) -> Plot:
    """A panel for each shape, from curves by (target, value of `over`) in SDs of their target."""
    sheet = Sheet(title)
    sheet.note(
        "Thin lines are targets, each in its own standard deviations; the thick line is their mean."
    )
    reach = 1.08 * max(float(np.quantile(np.abs(curves), 0.999)) for curves in groups.values())
    reach, columns = max(reach, 0.1), 3 if len(groups) in (5, 6) else 4
    for number, (axes, (shape, curves)) in enumerate(
        zip(sheet.panels(len(groups), columns, 130), groups.items(), strict=True)
    ):
        x, some = curves.columns.to_numpy(float), curves.to_numpy()[:MOST_CURVES]
        lines = [np.column_stack([x, y]) for y in some]
        alpha = float(np.clip(3 / np.sqrt(len(some)), 0, 1) * 0.6)
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.add_collection(LineCollection(lines, color=PALETTE[0], linewidth=0.9, alpha=alpha))
        axes.plot(x, curves.mean(), color=INK, linewidth=2)
        sheet.title(axes, shape.capitalize(), f"{len(curves):,}")
        sheet.scale(axes, "x", (x[0], x[-1]) if x[-1] > x[0] else (x[0] - 1, x[0] + 1), over)
        sheet.scale(axes, "y", (-reach, reach), None if number % columns else "SDs of the target")
    return sheet.finish()
