"""What a disease course says, in sentences."""

import numpy as np
import xarray as xr

from longpkit.core.dpmost.solution import Solution
from longpkit.core.dpmost.subjects import Staging
from longpkit.errors import listing
from longpkit.notes import count

# A log Bayes factor above this counts as evidence.
SOME_EVIDENCE = 1.0


def conclusion(course: Staging, solution: Solution) -> str:
    """Whether anything splits and, if so, how the subjects divide."""
    subjects = count(len(course.visits.subjects), "subject")
    splits = np.array(course.visits.biomarkers)[solution.parameters.split]
    if len(splits):
        groups = course.membership["subpopulation"].values
        *sizes, last = (f"sub-population {k} ({(course.assignment == k).sum():,})" for k in groups)
        verb = "splits" if len(splits) == 1 else "split"
        found = f"{listing(splits)} {verb} the {subjects} into {', '.join(sizes)} and {last}."
        return f"{found} {_outweighed(solution)}".strip()
    if len(solution.findings.numbers) == 1:
        return f"No biomarker splits: one population was asked for, of all {subjects}."
    if outweighed := _outweighed(solution):
        return f"No biomarker splits under this prior. {outweighed}"
    if solution.findings.numbers[1, -1]:
        return f"No biomarker splits: these {subjects} differ by degrees, with no clear gap."
    return f"No biomarker splits: there is no evidence of sub-populations in these {subjects}."


def orders(solution: Solution, data: xr.Dataset) -> list[str]:
    """By biomarker, the sub-populations from the furthest along, averaged over the course."""
    levels = data["mean"].mean("time").to_numpy()[:, 1:] * np.sign(solution.scale.unit)[:, None]
    found = []
    for form, level in zip(solution.parameters.forms, levels, strict=True):
        curves = dict.fromkeys(form.curves[k] for k in np.argsort(-level))
        sharing = (np.flatnonzero(np.equal(form.curves, curve)) + 1 for curve in curves)
        found.append(" > ".join(" = ".join(map(str, x)) for x in sharing) * form.split)
    return found


def _outweighed(solution: Solution) -> str:
    """The splits that the data favour and the prior overrules."""
    evidence = solution.findings.log_bayes_factor
    if not (lost := ~solution.parameters.split & (evidence > SOME_EVIDENCE)).any():
        return ""
    return (
        f"The data favour a split of {listing(np.array(solution.visits.biomarkers)[lost])} (log "
        f"Bayes factor {'up to ' * int(lost.sum() > 1)}{evidence[lost].max():.1f}), but the prior "
        f"(β = {solution.beta:g}) outweighs that."
    )


def notes(solution: Solution, data: xr.Dataset) -> list[str]:
    """Sentences on the data and the fit."""
    said = list(solution.visits.notes)
    markers = np.array(solution.visits.biomarkers)
    if not solution.converged:
        said.append("The fit stopped before it converged. Try another seed, or fewer biomarkers.")
    if (outliers := data["outlier"].to_numpy()).any():
        many = (outliers.sum(axis=0) > 2 + 0.02 * len(outliers)).any()
        advice = " So many suggest errors in the data, or mixed units." if many else ""
        said.append(
            f"Set aside as too far from the curves: {count(int(outliers.sum()), 'value')} of "
            f"{listing(markers[outliers.any(axis=0)])}.{advice}"
        )
    if (skewed := data["skew"].to_numpy() != 0).any():
        said.append(f"Skewed, and so fitted on a logarithmic scale: {listing(markers[skewed])}.")
    if (piled := solution.sides(solution.measured).any(axis=0)).any():
        said.append(f"Values pile up at a limit, and may lie beyond it: {listing(markers[piled])}.")
    if (shared := solution.findings.importance < 1).any():
        said.append(f"These share their noise, and so count for less: {listing(markers[shared])}.")
    change = np.ptp(data["mean"].to_numpy(), axis=2).max(axis=1)
    if (flat := change < data["noise_sd"].to_numpy()).any():
        said.append(
            f"Changing by less than the noise over the whole course: {listing(markers[flat])}. "
            "Check any direction that you set."
        )
    if (close := np.abs(data["split_probability"].to_numpy() - 0.5) < 0.25).any():
        said.append(f"A close call between a split and none: {listing(markers[close])}.")
    spans = solution.cohort.spans
    if solution.shifts and np.quantile(spans[spans > 0], 0.75) < 0.06:
        said.append(
            "Subjects change little while they are followed, so the length of the disease axis, "
            "and even its direction, is poorly known."
        )
    return said
