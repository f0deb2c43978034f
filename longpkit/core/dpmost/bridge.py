"""From DP-MoSt to LonGP: disease time and sub-population as covariates of a study."""

import pandas as pd

from longpkit.core.dpmost.subjects import Staging
from longpkit.errors import InputError, listing
from longpkit.study.study import Study
from longpkit.study.tidying import names


def add_covariates(course: Staging, duration: float, study: Study) -> Study:
    """Each sample's disease time and sub-population; missing for subjects that were not fitted."""
    visits = course.visits
    if names.plain(study.time) != names.plain(visits.time):
        raise InputError(
            f"The shifts apply to the time column {visits.time!r}, but the study's is "
            f"{study.time!r}. If the two are the same clock, give them the same name."
        )
    fitted = visits.subjects.map(names.tidy)
    subjects = study.samples[study.subject].astype(object).map(names.tidy)
    if not subjects.isin(fitted).any():
        raise InputError(
            f"No subject in the study's column {study.subject!r} was in the progression fit, "
            f"which has {listing(fitted, 3)}. Use the same identifiers in both."
        )
    sampled = study.samples[study.time].groupby(subjects.to_numpy()).mean()
    seen = visits.table[visits.time].groupby(
        visits.table[visits.subject].map(names.tidy).to_numpy()
    )
    apart = (sampled - seen.mean()).abs().median() > duration
    if apart or visits.first_date:
        raise InputError(
            f"{study.time!r} may not be the same clock in the study as in the progression fit. "
            "Give both as numbers with one unit and origin, or fit to the study itself."
        )
    shift, speed = (
        subjects.map(pd.Series(x.values, fitted)) for x in (course.time_shift, course.speed)
    )
    first = subjects.map(seen.min())
    frame = (first + shift + speed * (study.samples[study.time] - first)).to_frame("disease_time")
    if course.assignment.notna().any():
        frame["subpopulation"] = subjects.map(course.assignment.astype(float).set_axis(fitted))
        if course.assignment.max() > 2:  # As numbers, they would be taken to lie along a line.
            frame["subpopulation"] = frame["subpopulation"].map("{:.0f}".format, na_action="ignore")
    # A biomarker may be a clinical score that the study lacks, or a target under its gene name.
    defining = set(map(names.squeezed, visits.biomarkers))
    sources = [
        str(target)
        for target, label in study.labels.items()
        if defining & set(map(names.squeezed, [target, *f"{target};{label}".split(";")]))
    ]
    return study.with_covariates(frame, derived_from=sources)
