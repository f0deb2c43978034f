"""What a disease course says, in sentences."""

import numpy as np
import xarray as xr

from longpkit.core.dpmost.solution import Solution
from longpkit.core.dpmost.subjects import Staging
from longpkit.errors import listing
from longpkit.notes import count


def conclusion(course: Staging, splits: list[str]) -> str:
    """Whether anything splits and, if so, how the subjects divide."""
    subjects = count(len(course.visits.subjects), "subject")
    if not splits:
        return f"No biomarker splits: there is no evidence of sub-populations in these {subjects}."
    first, second = ((course.assignment == group).sum() for group in (1, 2))
    verb = "splits" if len(splits) == 1 else "split"
    return (
        f"{listing(splits)} {verb} the {subjects} into sub-population 1 ({first:,}) and "
        f"sub-population 2 ({second:,})."
    )


def notes(solution: Solution, data: xr.Dataset) -> list[str]:
    """Sentences on the data and the fit."""
    said = list(solution.visits.notes)
    markers = np.array(solution.visits.biomarkers)
    if not solution.converged:
        said.append("The fit stopped before it converged. Try another seed, or fewer biomarkers.")
    if (outliers := data["outlier"].to_numpy()).any():
        many = (outliers.sum(axis=0) > 2 + 0.02 * len(outliers)).any()
        advice = " So many suggest a skewed biomarker: take logarithms first." if many else ""
        said.append(
            f"Set aside as too far from the curves: {count(int(outliers.sum()), 'value')} of "
            f"{listing(markers[outliers.any(axis=0)])}.{advice}"
        )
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
