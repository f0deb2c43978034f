"""Trajectories over the shifted data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from longpkit.core.dpmost.course import Progression
from longpkit.core.dpmost.forms import BETAS
from longpkit.datasets.cohorts import SimulatedCohort
from longpkit.errors import InputError
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.sheet import Key, Sheet, span
from longpkit.plots.style import GREY, INK, PALETTE, Plot
from longpkit.study.tidying import names

# Black is the common curve's.
GROUP_COLOURS = [colour for colour in PALETTE if colour != "#000000"]
TRUTH_COLOUR = "#B9BEC6"
# How many biomarkers are drawn unless they are named, and the most visits in a panel.
MOST_PANELS, MOST_COMPARED, MOST_POINTS = 12, 4, 800


@printable
def trajectories(
    course: Progression,
    biomarkers: Iterable[str] | None = None,
    truth: SimulatedCohort | None = None,
) -> Plot:
    """Fitted curves with 95% bands over the shifted visits, and over the true curves if given."""
    shown = chosen(course, biomarkers, MOST_PANELS)
    sheet = new_sheet("Trajectories along disease time")
    key = [*group_key(course), ("━", INK, "common curve")]
    sheet.key([*key, ("▬", TRUTH_COLOUR, "true curves")] if truth else key)
    panels = sheet.panels(len(shown), 2 if len(shown) == 4 else min(len(shown), 3), 170, 52, 62)
    for axes, name in zip(panels, shown, strict=True):
        _draw(sheet, axes, course, name, truth)
    _say_what_is_left_out(sheet, course, shown)
    return sheet.finish()


@printable
def priors(course: Progression, biomarkers: Iterable[str] | None = None) -> Plot:
    """The fit under the low, normal and high β, a row each."""
    shown = chosen(course, biomarkers, MOST_COMPARED)
    others = {strength: course.with_beta(strength) for strength in BETAS}
    sheet = new_sheet("How much the prior matters")
    sheet.key(
        [
            *_named_groups(max(x.n_subpopulations for x in others.values())),
            ("━", INK, "common curve"),
        ]
    )
    for strength, other in others.items():
        sizes = " + ".join(f"{size:,}" for size in _sizes(other))
        outcome = f"{len(other.splits)} split; {sizes} subjects" if other.splits else "no split"
        sheet.heading(f"{strength.capitalize()} prior (β = {other.beta:g}): {outcome}")
        for axes, name in zip(
            sheet.panels(len(shown), len(shown), 110, 48, 62), shown, strict=True
        ):
            _draw(sheet, axes, other, name)
    _say_what_is_left_out(sheet, course, shown)
    return sheet.finish()


def subject_colours(course: Progression) -> np.ndarray:
    """An RGBA row per subject: its sub-population's colour, or grey if there are none."""
    return to_rgba_array([group_colour(k) if k else GREY for k in course.assignment.fillna(0)])


def group_colour(group: int) -> str:
    """The colour of a sub-population, numbered from 1."""
    return GROUP_COLOURS[(group - 1) % len(GROUP_COLOURS)]


def group_key(course: Progression) -> Key:
    """Legend entries for `subject_colours`."""
    if not course.splits:
        return [("●", GREY, "all subjects: nothing splits")]
    pairs = zip(_named_groups(len(_sizes(course))), _sizes(course), strict=True)
    return [(symbol, colour, f"{label} ({size:,})") for (symbol, colour, label), size in pairs]


def _sizes(course: Progression) -> list[int]:
    return [(course.assignment == k).sum() for k in course.membership["subpopulation"].values]


def _named_groups(count: int) -> Key:
    return [("●", group_colour(k), f"sub-population {k}") for k in range(1, count + 1) if count > 1]


def chosen(course: Progression, wanted: Iterable[str] | None, most: int) -> list[str]:
    """The named biomarkers, or those with the most evidence for a split, in the table's order."""
    known = course.visits.biomarkers
    if wanted is None:
        strongest = np.argsort(-course.dataset["log_bayes_factor"].to_numpy())[:most]
        return [known[at] for at in np.sort(strongest)]
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    if not wanted:
        raise InputError("Name at least one biomarker to draw.")
    return [names.find(name, known, "biomarker") for name in wanted]


def _say_what_is_left_out(sheet: Sheet, course: Progression, shown: list[str]) -> None:
    markers, visits = len(course.visits.biomarkers), len(course.visits.table)
    words = ["Bands are 95% intervals, and the split probability is in brackets."]
    if len(shown) < markers:
        words.append(f"{len(shown)} of {markers} biomarkers are shown.")
    if visits > MOST_POINTS:
        words.append(f"One visit in {_stride(visits)} is drawn.")
    if course.dataset["outlier"].sel(biomarker=shown).any():
        words.append("Crosses are outliers, kept within the frame.")
    sheet.note(" ".join(words))


def _stride(visits: int) -> int:
    return -(-visits // MOST_POINTS)


def _draw(
    sheet: Sheet,
    axes: Axes,
    course: Progression,
    name: str,
    truth: SimulatedCohort | None = None,
) -> None:
    visits, data = course.visits, course.dataset.sel(biomarker=name)
    times, values = data["disease_time"].to_numpy(), visits.table[name].to_numpy()
    outlier, grid = data["outlier"].to_numpy(), data["time"].to_numpy()
    mean, lower, upper = (data[part].to_numpy() for part in ("mean", "lower", "upper"))
    subject = visits.subjects.get_indexer(np.asarray(visits.table[visits.subject]))
    drawn = np.flatnonzero(~outlier)
    drawn = np.random.default_rng(0).permutation(drawn)[:: _stride(len(times))]
    colours, size = subject_colours(course)[subject[drawn]], 11 if len(drawn) < 500 else 4
    axes.scatter(times[drawn], values[drawn], size, colours, alpha=0.5, linewidths=0, gid="visits")

    if truth is not None:
        origin = np.mean(truth.subjects["time_shift"] - course.time_shift.to_series())
        for group in truth.curves.index.unique("subpopulation"):
            true = truth.trajectory(name, group, grid + origin)
            axes.plot(grid, true, color=TRUTH_COLOUR, linewidth=6, zorder=0.5, gid="truth")
    split, tie = name in course.splits, 1e-6 * np.ptp(mean)
    for curve in range(1, len(mean)) if split else [0]:
        colour = group_colour(curve) if curve else INK
        # Sub-populations that share a curve take turns along it.
        sharing = [
            k for k in range(1, len(mean)) if split and np.allclose(mean[k], mean[curve], 0, tie)
        ]
        turn = sharing.index(curve) if split else 0
        dashes: Any = (-3 * turn, (3, 3 * len(sharing) - 3)) if len(sharing) > 1 else "solid"
        if turn == 0:
            shade = colour if dashes == "solid" else GREY
            axes.fill_between(grid, lower[curve], upper[curve], color=shade, alpha=0.18, lw=0)
        axes.plot(grid, mean[curve], color=colour, lw=1.8, ls=dashes, gid=f"curve {curve}")
    if split and len(mean) == 3:
        axes.plot(grid, mean[0], color=INK, linewidth=0.8, linestyle="--", gid="curve 0")

    limits = span(values[~outlier], mean)
    if outlier.any():
        inside = values[outlier].clip(*span(values[~outlier], mean, pad=0))
        axes.plot(times[outlier], inside, "x", color=INK, markersize=5, gid="outliers")
    sheet.title(axes, name, f"{data['split_probability'].item():.2f}")
    sheet.scale(axes, "x", span(grid), "disease time")
    sheet.scale(axes, "y", limits)
