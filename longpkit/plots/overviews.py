"""One covariate over a whole screen: its volcano, heat map, patterns and power."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from longpkit.core.gp.effects import HIT
from longpkit.core.screen.follow_up import FollowUp
from longpkit.notes import count as counted
from longpkit.plots.colouring import COLOURS
from longpkit.plots.fonts import SMALL, shorten, text_width
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.scene import add_lines, add_rule, with_unit
from longpkit.plots.sheet import LEFT, MARGIN, Sheet, span
from longpkit.plots.style import GREY, INK, PALETTE, Plot

DIRECTIONS = {"up": PALETTE[1], "down": PALETTE[0], "mixed": PALETTE[2]}
MOST_NAMED, MOST_ROWS, MOST_CURVES = 30, 300, 150


def names_of(found: FollowUp, targets: Any) -> list[str]:
    """Gene names, or ids where there are none."""
    return [label or target for target, label in found.recorded.labels[list(targets)].items()]


def along_label(found: FollowUp, rows: pd.DataFrame) -> str:
    """The column that these effects' curves run along, with its unit."""
    over = rows["over"].iloc[0]
    return with_unit(over, found.recorded.facts["units"][over])


def contrast_label(sheet: Sheet, rows: pd.DataFrame) -> str:
    """What these effects' curves compare."""
    name, pairs = rows["covariate"].iloc[0], rows[["first", "second"]].drop_duplicates()
    if rows["over"].iloc[0] == name:
        return f"effect of {sheet.named(name)}"
    firsts = [sheet.named(side) for side in pairs["first"].unique()]
    first = firsts[0] if len(firsts) == 1 else "the furthest level"
    return f"{sheet.named(name)}: {first} − {sheet.named(pairs['second'].iloc[0])}"


def leading_sizes(rows: pd.DataFrame) -> pd.Series:
    """Each effect's size, or its peak where it changes sign and the size would hide it."""
    return rows["size"].where(rows["direction"] != "mixed", rows["peak"])


@printable
def plot_volcano(found: FollowUp, covariate: str, q: float = HIT, named: int = 10) -> Plot:
    """Each target's effect against its p-value. Up to `named` findings get their names."""
    rows, sheet = found.rows(covariate).dropna(subset="p"), new_sheet(f"Effects of {covariate}")
    if rows.empty:
        return nothing(sheet, f"{covariate} was not tested.")
    x, y = leading_sizes(rows).to_numpy(), -np.log10(rows["p"].to_numpy().clip(1e-300))
    hit = rows["target"].isin(found.rows(covariate, q)["target"]).to_numpy()
    ways = rows["direction"][hit].value_counts()
    key = [("●", colour, f"{w} ({ways[w]:,})") for w, colour in DIRECTIONS.items() if w in ways]
    sheet.key([*key, ("●", GREY, f"q > {q:g}")])
    (axes,) = sheet.panels(1, 1, 340)
    add_rule(axes, x=0)
    axes.scatter(x[~hit], y[~hit], 8, GREY, alpha=0.45, lw=0, gid="others")
    colours = list(rows["direction"][hit].map(DIRECTIONS))
    axes.scatter(x[hit], y[hit], 16, colours or None, alpha=0.85, lw=0, gid="findings")
    limits = span(x, -x, pad=0.08), span(0, y, pad=0.06)
    kind = "size" if rows["over"].iloc[0] == covariate else contrast_label(sheet, rows)
    sheet.scale(axes, "x", limits[0], with_unit(kind, rows["unit"].iloc[0]))
    sheet.scale(axes, "y", limits[1], "−log10 p")
    left, top, width, height = sheet.box(axes)
    across = left + width * (x - limits[0][0]) / np.ptp(limits[0])
    down, taken = top + height * (limits[1][1] - y) / np.ptp(limits[1]), list[tuple[float, ...]]()
    for place, name in enumerate(names_of(found, rows["target"][hit].iloc[:named])):
        long = text_width(name := shorten(name, 110, SMALL), SMALL)
        start = across[place] + (5 if across[place] + long + 5 < left + width else -5 - long)
        if all(abs(down[place] - c) > 13 or start > b or start + long < a for a, b, c in taken):
            taken.append((start - 8, start + long + 8, down[place]))
            sheet.write(start, down[place], name, SMALL)
    if (rows["direction"] == "mixed").any():
        sheet.note("An effect that changes sign is placed at its peak.")
    return sheet.finish()


@printable
def plot_heatmap(found: FollowUp, covariate: str, q: float = HIT) -> Plot:
    """The findings' effects, a row each, in the order of their patterns."""
    rows, patterns = found.rows(covariate, q), found.patterns(covariate, q=q)
    sheet = new_sheet(f"{counted(len(rows), 'finding')} for {covariate}")
    if rows.empty:
        return nothing(sheet, "There is nothing to draw.")
    curves = patterns.members.div(patterns.members.abs().max(axis=1), axis=0)
    order = np.lexsort([curves.abs().to_numpy().argmax(1), patterns.labels])
    curves, labels, total = curves.iloc[order], patterns.labels.iloc[order], len(order)
    ends = np.cumsum(labels.value_counts(sort=False))
    if total <= MOST_NAMED:
        places, names = np.arange(total) + 0.5, names_of(found, curves.index)
    else:
        middles = (ends - np.diff(ends, prepend=0) / 2)[np.diff(ends, prepend=0) > total / 22]
        places, names = middles.to_numpy(), [f"pattern {number}" for number in middles.index]
    names = [shorten(name, 130, SMALL) for name in names]
    sheet.colour_key(f"{contrast_label(sheet, rows)}, over its peak", (-1, 1), colormaps["RdBu_r"])
    left = MARGIN + 10 + max((text_width(name, SMALL) for name in names), default=0)
    height = sheet.tall(np.clip(14 * total, 120, 320 if total > MOST_NAMED else None), left + 200)
    axes = sheet.axes(left, sheet.top + 8, sheet.width - left - MARGIN, height)
    sheet.top += height + 52
    # Neighbours are averaged where there are more findings than pixels.
    cells = curves.groupby(np.arange(total) * min(total, MOST_ROWS) // total).mean()
    limits = span(curves.columns, pad=0)
    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest", "gid": "effects"}
    axes.imshow(cells, "RdBu_r", vmin=-1, vmax=1, extent=(*limits, total, 0), **style)
    for end in ends[:-1]:
        add_rule(axes, y=end, colors=INK, linewidths=0.9)
    sheet.scale(axes, "x", limits, along_label(found, rows))
    axes.set_ylim(total, 0)
    spaced = slice(None, None, int(11 * len(names) / height) + 1)
    sheet.ticks(axes, "y", list(places[spaced]), names[spaced])
    sheet.note("Black lines separate the patterns." * (len(ends) > 1))
    return sheet.finish()


@printable
def plot_patterns(
    found: FollowUp, covariate: str, count: int | None = None, q: float = HIT
) -> Plot:
    """A panel for each pattern: its findings' curves, scaled to one size, and their mean."""
    rows, patterns = found.rows(covariate, q), found.patterns(covariate, count, q)
    sheet = new_sheet(f"Patterns of {covariate}")
    if rows.empty:
        return nothing(sheet, "There are no findings to group.")
    total, x = len(patterns.curves), patterns.curves.columns.to_numpy(float)
    columns = 3 if total in (5, 6) else min(total, 4)
    reach = 1.08 * float(np.quantile(patterns.members.abs(), 0.999))
    for place, axes in enumerate(sheet.panels(total, columns, 130)):
        own = patterns.members[patterns.labels == place + 1].to_numpy()
        lines = [np.c_[x, y] for y in own[:MOST_CURVES]]
        alpha = min(1.8 / np.sqrt(len(lines)), 0.6)
        add_rule(axes)
        add_lines(axes, lines, colors=PALETTE[0], linewidths=0.9, alpha=alpha, gid="members")
        add_lines(axes, [np.c_[x, own.mean(0)]], colors=INK, linewidths=2, gid="curves")
        sheet.title(axes, f"Pattern {place + 1}", f"{len(own):,}")
        sheet.scale(axes, "x", span(x), along_label(found, rows))
        sheet.scale(axes, "y", (-reach, reach), None if place % columns else "scaled effect")
    sheet.note(
        f"Thin lines are findings ({contrast_label(sheet, rows)}), each over its root mean square. "
        "The thick line is their mean."
    )
    return sheet.finish()


@printable
def plot_power(found: FollowUp, covariate: str, table: pd.DataFrame) -> Plot:
    """What `Screen.power` gave: a line over the subjects for each number of visits and size."""
    sheet, unit = new_sheet(f"Power for {covariate}"), found.recorded.facts["unit"]
    lines = table.sort_values("subjects").groupby(["size", "visits"])
    colours = [COLOURS[place % len(COLOURS)] for place in range(lines.ngroups)]
    labels = [f"{with_unit(f'size {s:g}', unit)}, {counted(n, 'visit')}" for (s, n), _ in lines]
    sheet.key(("●", colour, label) for colour, label in zip(colours, labels, strict=True))
    (axes,) = sheet.panels(1, 1, 280, left=LEFT)
    add_rule(axes, y=0.8, linestyles="dashed")
    for colour, (_, own) in zip(colours, lines, strict=True):
        axes.plot(own["subjects"], own["power"], "o-", color=colour, ms=5, lw=1.8, gid="power")
    sheet.scale(axes, "x", span(table["subjects"]), "subjects in all")
    sheet.scale(axes, "y", (-0.02, 1.03), "share of effects found")
    return sheet.finish()


def nothing(sheet: Sheet, why: str) -> Plot:
    """A figure that says why it is empty."""
    sheet.note(why)
    return sheet.finish()
