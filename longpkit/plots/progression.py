"""Figures of a disease course. A sub-population has the same colour in all of them."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from longpkit.core.dpmost.course import Progression
from longpkit.plots.fonts import SMALL, shorten
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.progression_curves import (
    group_colour,
    group_key,
    priors,
    subject_colours,
    trajectories,
)
from longpkit.plots.progression_forecast import forecast
from longpkit.plots.sheet import MARGIN, Sheet, span
from longpkit.plots.style import GREY, INK, PALETTE, Plot

MOST_BARS = 30
MOST_NAMED_SUBJECTS = 60
SPLIT_COLOUR = PALETTE[2]


@printable
def splits(course: Progression) -> Plot:
    """Each biomarker's split probability, with marks for the weaker and the stronger prior."""
    probability = course.split_probability.to_series()
    evidence = course.dataset["log_bayes_factor"].to_series()
    shown = probability.index[evidence.rank(ascending=False, method="first") <= MOST_BARS]
    sheet = new_sheet("Which biomarkers split")
    marks = {"low": ("▷", ">"), "high": ("◁", "<")}
    sheet.key(
        [
            ("■", SPLIT_COLOUR, "splits"),
            ("■", GREY, "stays whole"),
            *((symbol, INK, f"with the {name} β") for name, (symbol, _) in marks.items()),
        ]
    )
    height, left = max(sheet.tall(22 * len(shown), 400), 13 * len(shown)), 170
    axes = sheet.axes(left, sheet.top + 8, sheet.width - left - 60, height)
    sheet.top += height + 50
    rows, values = np.arange(len(shown)), probability[shown].to_numpy()
    axes.barh(rows, values, 0.6, color=np.where(values > 0.5, SPLIT_COLOUR, GREY), alpha=0.8)
    others = course.compare_priors().loc[shown]
    for name, (_, marker) in marks.items():
        axes.plot(others[name], rows, marker, ms=5, mfc="white", mec=INK, mew=0.8, clip_on=False)
    for row, value in enumerate(values):
        axes.text(1.02, row, f"{value:.2f}", size=SMALL, color=INK, va="center")
    axes.axvline(0.5, color=INK, linewidth=0.8, linestyle=":")
    axes.set_ylim(len(shown) - 0.5, -0.5)
    sheet.ticks(axes, "y", rows.tolist(), [shorten(x, left - MARGIN - 8, SMALL) for x in shown])
    sheet.scale(axes, "x", (0, 1), f"split probability, with β = {course.beta:g}")
    if len(shown) < len(probability):
        sheet.note(f"The {len(shown)} of {len(probability)} biomarkers with the most evidence.")
    return sheet.finish()


@printable
def memberships(course: Progression) -> Plot:
    """Each subject's probabilities of the sub-populations."""
    sheet = new_sheet("Which sub-population each subject belongs to")
    if not course.splits:
        sheet.note(course.conclusion)
        return sheet.finish()
    sheet.key(group_key(course))
    chances = course.membership.to_numpy()
    order = np.lexsort([-chances.max(axis=1), chances.argmax(axis=1)])
    (axes,) = sheet.panels(1, 1, 200)
    edges, tops = np.arange(len(order) + 1) - 0.5, chances[order].cumsum(axis=1)
    for group, (top, own) in enumerate(zip(tops.T, chances[order].T, strict=True), 1):
        axes.stairs(top, edges, baseline=top - own, fill=True, color=group_colour(group), lw=0)
    if len(order) <= 2 * MOST_NAMED_SUBJECTS:
        axes.vlines(edges, 0, 1, color="white", linewidth=0.8)
    sheet.scale(axes, "y", (0, 1), "probability")
    _name_subjects(sheet, axes, list(course.visits.subjects[order]))
    unsure = (chances.max(axis=1) < 0.8).sum()
    sheet.note(f"Below 0.8 in every one, and so hard to assign: {unsure:,} of {len(order):,}.")
    return sheet.finish()


@printable
def shifts(course: Progression) -> Plot:
    """Where each subject's follow-up lies on the disease axis, with its 95% interval."""
    sheet = new_sheet("Where each subject is in the disease")
    sheet.key(group_key(course))
    sheet.note("Dot and thick line: the first visit, with its 95% interval. Thin: the follow-up.")
    visits = course.visits
    times = visits.table[visits.time].groupby(visits.table[visits.subject].to_numpy(), sort=False)
    first = times.min().to_numpy()
    last = first + course.speed.to_numpy() * (times.max().to_numpy() - first)
    shift = course.time_shift.to_numpy()
    order = np.argsort(first + shift, kind="stable")
    interval = (first[:, None] + course.time_shift_interval.to_numpy())[order]
    follow_up = np.column_stack([first + shift, last + shift])[order]
    colours, places = subject_colours(course)[order], np.arange(len(order))
    (axes,) = sheet.panels(1, 1, 260)
    width = float(np.clip(200 / len(order), 0.6, 3))
    for ends, weight, alpha in [(follow_up, width / 3, 0.45), (interval, width, 0.75)]:
        lines = np.stack([places[:, None].repeat(2, axis=1), ends], axis=2)
        axes.add_collection(LineCollection(list(lines), colors=colours, lw=weight, alpha=alpha))
    axes.scatter(places, follow_up[:, 0], 2 + 6 * width, colours, linewidths=0, zorder=3)
    sheet.scale(axes, "y", span(interval, follow_up), "disease time")
    _name_subjects(sheet, axes, list(visits.subjects[order]))
    return sheet.finish()


@printable
def convergence(course: Progression) -> Plot:
    """The climb from each start of the search, and the last steps of the final fit."""
    solution = course.solution
    sheet = new_sheet("The fit converged" if course.converged else "The fit did not converge")
    search, final = sheet.panels(2, 2, 200, gap=90)
    climbs = solution.findings.climbs
    for trace in climbs:
        search.plot(trace, color=PALETTE[0], linewidth=1, alpha=0.6)
    top = max([0, *(trace[-1] for trace in climbs)])
    search.axhline(0, color=INK, linewidth=0.8, linestyle=":")
    sheet.title(search, f"{len(climbs)} starts, with every biomarker split")
    sheet.scale(search, "y", span([-0.5 * top - 5, top + 1]), "gain over one group fewer")
    gains = np.subtract(solution.trace, solution.trace[0])
    final.plot(gains, ".-", color=PALETTE[0], linewidth=1.2)
    sheet.title(final, "The final fit")
    sheet.scale(final, "y", span(gains), "gain in log posterior")
    for axes, steps in [(search, max(map(len, climbs), default=1)), (final, len(gains))]:
        axes.set_xlim(-0.3, steps - 0.7)
        places = range(0, steps, steps // 7 + 1)
        sheet.ticks(axes, "x", places, map(str, places))
        sheet.label(axes, "x", "step")
    sheet.note(
        "Starts that level off together have found the same answer. Extra curves always gain a "
        "little, so a gain alone does not mean a split."
    )
    return sheet.finish()


def _name_subjects(sheet: Sheet, axes: Axes, subjects: Sequence[object]) -> None:
    """Subjects along the x axis: named if there are few, and counted otherwise."""
    limits = (-0.6, len(subjects) - 0.4)
    if len(subjects) > MOST_NAMED_SUBJECTS:
        sheet.scale(axes, "x", limits, "subjects, in order")
        return
    axes.set_xlim(limits)
    sheet.ticks(axes, "x", [], [])
    left, top, width, height = sheet.box(axes)
    longest = 0.0
    for place, subject in enumerate(subjects):
        x = left + width * (place - limits[0]) / (limits[1] - limits[0])
        style = {"rotation": 90, "ha": "right", "rotation_mode": "anchor"}
        longest = max(longest, sheet.write(x, top + height + 4, str(subject), 7, 70, **style))
    sheet.top += longest - 30


PLOTS: dict[str, Callable[..., Plot]] = {
    plot.__name__: plot
    for plot in (trajectories, splits, memberships, shifts, forecast, priors, convergence)
}
