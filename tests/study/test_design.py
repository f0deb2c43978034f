"""The record of each column, and studies without a subject or a time."""

import numpy as np
import pandas as pd
import pytest
from clean_study import LONG, PROTEINS, SAMPLES, TARGETS, WIDE, assert_clean, says

import longpkit as lk
from longpkit.study.covariates import infer_covariates, unusable_columns

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

TISSUES = np.tile(["liver", "lung", "skin", "gut"], 6)
DAYS = np.repeat([0, 3, 7, 14], 6)


def design(samples=SAMPLES, time="age", **options):
    return lk.Study(samples, TARGETS, subject="id", time=time, **options).design


def test_a_stated_on_level_turns_the_levels_round():
    assert design()["group"].levels == ("control", "case")
    assert design(covariates={"group": {"on": "Control"}})["group"].levels == ("case", "Control")
    coded = SAMPLES.assign(group=np.repeat([0, 1], 12))
    assert design(coded, covariates={"group": {"on": 0}})["group"].levels == (1, 0)


def test_units_come_from_dates_labels_and_headings():
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(SAMPLES["age"], unit="D")
    found = design(SAMPLES.assign(age=dates, t0=dates.min()), preparation={"events": {"e": "t0"}})
    assert found["age"].unit == found["e"].unit == "days"
    assert design(SAMPLES.assign(age=["W0", "W1", "W2", "W4"] * 6))["age"].unit == "weeks"
    renamed = SAMPLES.rename(columns={"age": "Age (months)"})
    assert design(renamed, "Age (months)")["Age (months)"].unit == "months"
    assert (
        design()["age"].unit == design(SAMPLES.assign(vitamin_d=range(24)))["vitamin_d"].unit == ""
    )


def shapes_of(samples):
    wide = samples.join(TARGETS).reset_index(drop=True)
    return [
        (wide,),
        (samples, TARGETS.T),
        (samples.join(TARGETS).reset_index().melt(["sample", *samples], var_name="protein"),),
    ]


@pytest.mark.parametrize("tables", shapes_of(pd.DataFrame({"day": DAYS}, SAMPLES.index)))
def test_destructive_sampling_has_no_subject(tables):
    study = lk.read_study(*tables, time="day")
    assert_clean(study, pd.DataFrame({"day": DAYS}))
    assert study.samples[study.subject].is_unique and not study.has_subjects
    assert list(infer_covariates(study)) == ["day"]
    assert not study.warnings and study.subject not in repr(study)


PAIRED = SAMPLES[["id", "group"]].assign(tissue=TISSUES)


@pytest.mark.parametrize(
    "tables",
    [
        *shapes_of(PAIRED),
        (LONG.drop(columns=["age", "site"]).assign(tissue=np.tile(TISSUES, 3)),),
        (WIDE[["id", "group"]].drop_duplicates(), WIDE[["id", *PROTEINS]].assign(tissue=TISSUES)),
    ],
)
def test_a_paired_design_has_no_time(tables):
    study = lk.read_study(*tables, subject="id")
    assert_clean(study, PAIRED)
    assert (study.samples[study.time] == 0.0).all() and not study.has_time
    assert set(infer_covariates(study)) == {"group", "tissue"}
    assert not study.warnings and study.time not in repr(study)
    assert study.time not in unusable_columns(study)


def test_a_study_is_made_again_from_its_own_parts():
    first = lk.Study(SAMPLES[["group"]], TARGETS)
    again = lk.Study(first.samples, first.targets, subject=first.subject, time=first.time)
    assert_clean(again, first.samples)
    assert repr(again) == repr(first) and not again.warnings


def test_a_forgotten_subject_is_named():
    assert says(lk.read_study(WIDE, time="age").warnings, "'id' repeats")
