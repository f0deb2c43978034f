"""`fit_progression`: from a table of visits to a disease course."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from threadpoolctl import threadpool_limits

from longpkit.core.dpmost.course import Progression
from longpkit.core.dpmost.intake import given_signs, read_visits
from longpkit.core.dpmost.requirements import check_fittable
from longpkit.core.dpmost.search import most_groups, search
from longpkit.core.dpmost.solution import Solution, beta_value
from longpkit.core.dpmost.start import fit_whole, rescaled
from longpkit.core.dpmost.visits import Scale
from longpkit.core.progress import Progress, silent
from longpkit.errors import InputError, unknown


def fit_progression(
    visits: Any,
    *,
    subject: str | None = None,
    time: str | None = None,
    biomarkers: Iterable[str] | None = None,
    labels: Iterable[str] = (),
    covariates: Iterable[str] = (),
    directions: Mapping[str, str] | None = None,
    subpopulations: int | str | None = None,
    preset: str | None = None,
    beta: str | float = "normal",
    shifts: bool = True,
    seed: int = 0,
    progress: Progress = silent,
) -> Progression:
    """Place subjects on one disease time axis, and find the biomarkers that split them (DP-MoSt).

    Args:
        visits: A DataFrame or file with a row per visit, or a `Study`.
        subject: The column that says whose visit it is. A `Study` knows it.
        time: The column with each visit's time: in any unit, from any origin, or dates.
        biomarkers: The columns to model. By default, all others that are not `labels`.
        labels: Columns such as a clinical subtype, kept for `crosstab` and not used in the fit.
        covariates: Columns such as site or sex, with one value per subject. They move the curves,
            so that they are not taken for sub-populations.
        subpopulations: Their number, or "auto" to choose it from the data, which is the default.
        preset: "dpmost" for the published model: two sub-populations, and no pace, lags, skew,
            limits, shared noise or test against a continuum.
        directions: "rising" or "falling" by biomarker. Those left out are detected.
        beta: How strongly the prior opposes splits: "low", "normal", "high" (0.01, 0.1 and 1
            times the number of subjects) or a number.
        shifts: False if `time` already is disease time.
        seed: Seeds the random starts of the search.
        progress: Called with the stage and its share done. Raise from it to cancel.
    """
    table = read_visits(visits, subject, time, biomarkers, labels, covariates)
    check_fittable(table, shifts)
    signs = given_signs(directions, table.biomarkers)
    strength = beta_value(beta, len(table.subjects))
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    if preset not in (None, "dpmost"):
        raise unknown("preset", preset, ["dpmost"])
    extended = preset is None
    if subpopulations is None:
        subpopulations = "auto" if extended else 2
    wanted = _wanted_number(subpopulations, len(table.subjects))

    raw = table.arranged(bool(shifts))[0]
    scale = Scale.of(raw)
    cohort = scale.apply(raw)
    # The matrices are small: more threads would only spin.
    with threadpool_limits(1):
        start = fit_whole(cohort, signs, extended)
        cohort = rescaled(cohort, start.signs, start.duration)
        findings = search(cohort, start.mode, wanted, extended, seed, progress)
        scale = replace(
            scale, unit=scale.unit * start.signs, duration=scale.duration * start.duration
        )
        return Progression.of(Solution.at(strength, table, bool(shifts), scale, findings))


def _wanted_number(subpopulations: Any, subjects: int) -> int | None:
    """The number of sub-populations, or None if the data are to choose it."""
    if (word := str(subpopulations)) == "auto":
        return None
    if not (word.isdecimal() and 1 <= int(word) <= most_groups(subjects)):
        raise InputError(
            f"subpopulations must be 'auto' or, for {subjects:,} subjects, a whole number from 1 "
            f"to {most_groups(subjects)}, not {subpopulations!r}."
        )
    return int(word)
