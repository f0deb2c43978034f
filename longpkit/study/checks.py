"""Checks that speak up before anything is fitted."""

import numpy as np
import pandas as pd

from longpkit.errors import listing
from longpkit.notes import Notes, count
from longpkit.study.covariates import unusable_columns
from longpkit.study.design import Variable
from longpkit.study.levels import meanings
from longpkit.study.sample_sheet import SampleSheet
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text
from longpkit.study.tidying.keys import sample_names

_MISSING_CODES = [-99, -999, -9999, 999, 9999]
_MOST_GROUPS = 12
_HARMLESS = ("identifies", "holds dates", "only serves")


def check_study(
    study: SampleSheet, targets: pd.DataFrame, gaps_are_mute: bool, notes: Notes
) -> None:
    """Note what is wrong with the visits, the covariates and the targets."""
    _check_visits(study, notes)
    reasons = unusable_columns(study)
    for name, values in study.samples.items():
        listed = study.covariates is not None and name in study.covariates
        if name in (study.subject, names.NO_TIME) or not (listed or study.covariates is None):
            continue
        if name not in reasons:
            variable = study.design[name]
            _check_covariate(values, study.samples[study.subject], variable, notes)
            if "on" not in (study.covariates or {}).get(name, {}):
                _name_contrast(name, variable, notes)
            if variable.kind == "levels" and variable.steady:
                _check_undetected(values, study.samples[study.subject], targets, notes)
        elif listed:
            notes.warn(f"The covariate {name!r} {reasons[name]}. Leave it out.")
        elif not names.is_unnamed(name):
            tell = notes.say if reasons[name].startswith(_HARMLESS) else notes.warn
            tell(f"{name!r} {reasons[name]}, so it is not taken as a covariate.")
    for name in study.preparation.events:
        if study.covariates is not None and name not in study.covariates:
            notes.warn(
                f"{name!r} is not among the covariates, so it is not analysed. To use it, list it "
                'there with the kernel "warped".'
            )
    _check_targets(study, targets, notes)


def _check_visits(study: SampleSheet, notes: Notes) -> None:
    if not study.has_subjects:
        named = names.named_like(study.samples.columns, names.SUBJECT)
        for name in (name for name in named if study.samples[name].dropna().duplicated().any()):
            notes.warn(
                f"No subject is named, so the samples count as independent, but {name!r} repeats. "
                "If it tells whose sample it is, name it as the subject."
            )
        return
    visits = study.samples[[study.subject, study.time]]
    again = visits[visits.duplicated()]
    if len(again) and study.has_time:
        who, when = again.iloc[0, 0], again.iloc[0, 1]
        notes.warn(
            f"{count(len(again), 'repeated visit')}, such as subject {str(who)!r} at {study.time} "
            f"{when:g}. They count as separate samples; remove any that was entered twice."
        )
    subjects = visits[study.subject].nunique()
    if subjects == len(visits):
        notes.warn(
            f"No subject has a second visit. Check that {study.subject!r} names the subjects, or "
            "leave the subject out."
        )
    elif subjects == 1:
        notes.warn(f"There is only one subject. Check that {study.subject!r} names the subjects.")


def _check_covariate(
    values: pd.Series, subject: pd.Series, variable: Variable, notes: Notes
) -> None:
    name, who = values.name, pd.factorize(subject)[0]
    seen = values.notna().to_numpy()
    if variable.kind == "levels":
        codes, levels = pd.factorize(values)
        pairs = np.unique(codes[seen] * len(who) + who[seen])
        lonely = levels[np.bincount(pairs // len(who)) == 1]
        if len(lonely):
            notes.warn(
                f"In {name!r}, only one subject has {listing(lonely)}. An effect of that level "
                "cannot be told from that subject's own."
            )
    elif not is_text(values) and (code := _missing_code(values.to_numpy(float)[seen])):
        notes.warn(
            f"{name!r} has {code} far from its other values. If that means missing, erase it."
        )
    once = seen.sum() == len(set(who[seen])) > 0.8 * (who.max() + 1)
    if once and not seen.all() and not subject.is_unique:
        notes.warn(
            f"{name!r} is filled in on one row of each subject and counts as missing on the "
            "others. Repeat it on every row if it holds throughout."
        )


def _name_contrast(name: str, variable: Variable, notes: Notes) -> None:
    compared = len(variable.levels) == 2 and not names.named_like([name], names.BATCH)
    if compared and len(set(meanings(variable.levels))) == 1:
        off, on = variable.levels
        notes.say(
            f"The words do not tell which level of {name!r} is the control, so its effect is "
            f"{on!r} minus {off!r}. To turn that round, give it `on = {off!r}`."
        )


def _check_undetected(
    values: pd.Series, subject: pd.Series, targets: pd.DataFrame, notes: Notes
) -> None:
    """A target that a whole group lacks may be the strongest effect of all, and no fit sees it."""
    by_level = subject.groupby(values.to_numpy()).nunique()
    if len(by_level) > _MOST_GROUPS:
        return
    matrix = targets.to_numpy()
    for level in by_level.index[by_level >= 3]:
        inside = values.isin([level]).to_numpy()
        highest = np.fmax.reduce(matrix, axis=0, where=inside[:, None], initial=np.nan)
        absent = np.flatnonzero(np.isnan(highest))
        absent = absent[np.isfinite(matrix[:, absent]).sum(axis=0) > 0.75 * (~inside).sum()]
        if len(absent):
            notes.warn(
                f"Never measured where {values.name!r} is {level}, though mostly measured "
                f"elsewhere: {listing(targets.columns[absent])}. That may itself be an effect, "
                'which `likelihood = "censored"` can test.'
            )


def _missing_code(values: np.ndarray) -> int | None:
    coded = np.isin(values, _MISSING_CODES)
    if coded.any() and not coded.all():
        code = values[coded][0]
        rest = values[~coded & ~np.isnan(values)]
        if len(rest) and np.abs(rest - code).min() > 2 * np.ptp(rest):
            return int(code)
    return None


def _check_targets(study: SampleSheet, targets: pd.DataFrame, notes: Notes) -> None:
    values = targets.to_numpy()
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    if (flat := ~(high > low)).any():
        notes.warn(f"Constant or empty, and so not fit to model: {listing(targets.columns[flat])}.")
    suspects = np.flatnonzero(np.isin(low, _MISSING_CODES) | np.isin(high, _MISSING_CODES))
    if coded := {at: code for at in suspects if (code := _missing_code(values[:, at]))}:
        notes.warn(
            f"{next(iter(coded.values()))} stands far from the other values of "
            f"{listing(targets.columns[list(coded)])}. If it means missing, erase it."
        )
    if values.shape[1] > 5 and (empty := np.isnan(np.fmax.reduce(values, axis=1))).any():
        which = listing(sample_names(study.samples, study.subject, study.time)[empty])
        notes.say(f"{count(int(empty.sum()), 'sample')} without any measurement: {which}.")
