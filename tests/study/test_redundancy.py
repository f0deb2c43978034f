"""Columns that repeat time or a group, and what else a trial's sample sheet brings."""

import numpy as np
import pandas as pd
import pytest

import longpkit as lk
from longpkit.study.covariates import infer_covariates
from longpkit.study.levels import baseline_level, on_level

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

RNG = np.random.default_rng(0)
WHO, VISIT = np.repeat(np.arange(18), 5), np.tile(np.arange(5), 18)
WEEK = np.array([0, 2, 4, 8, 16])[VISIT]
DAY = 7 * WEEK + RNG.integers(-2, 3, 90)
ARM = np.array(["Placebo", "Low dose", "High dose"])[WHO % 3]
Y = DAY / 60 + RNG.normal(0, 0.3, 90)


def trial(y=Y, listed=None, preparation=None, **columns):
    samples = pd.DataFrame({"id": WHO, "day": DAY, "arm": ARM, **columns})
    options = {"covariates": listed, "preparation": preparation}
    return lk.Study(samples, pd.DataFrame({"y": y}), subject="id", time="day", **options)


@pytest.mark.parametrize(
    ("column", "twin"),
    [
        ([f"Week {week}" for week in WEEK], "day"),
        (VISIT + 1, "day"),
        (np.where(np.arange(90) == 7, 3, VISIT), "day"),
        (np.where(VISIT > 1, "post", "pre"), "day"),
        (DAY + RNG.integers(56, 60, 18)[WHO], "day"),
        (np.array([0, 10, 50])[WHO % 3], "arm"),
    ],
)
def test_a_column_that_repeats_another_is_left_out_or_named(column, twin):
    assert list(infer_covariates(trial(extra=column))) == ["day", "arm"]
    for listed in (None, ["day", "arm", "extra"]):
        (warning,) = trial(listed=listed, extra=column).warnings
        assert "'extra' holds" in warning
        assert f"same information as {twin!r}" in warning


@pytest.mark.parametrize(
    "column",
    [
        np.where((VISIT > 1) & (WHO % 2 == 0), "treated", "untreated"),
        np.where(VISIT > 1 + WHO % 2, "after", "before"),
        np.isin(np.arange(90), [4, 11, 22]),
        np.where(WHO % 2, DAY - 30, np.nan),
        DAY + RNG.integers(0, 400, 18)[WHO],
        np.array(list("abc"))[RNG.integers(3, size=90)],
    ],
)
def test_a_column_that_time_does_not_settle_is_kept(column):
    assert "extra" in infer_covariates(trial(extra=column))


def test_a_visit_label_does_not_hide_the_effect_of_time():
    assert lk.p_values(trial(visit=[f"Week {week}" for week in WEEK]), "y")["day"] < 1e-3


def test_a_follow_up_beside_age_and_age_at_entry_is_left_out():
    entry = RNG.integers(0, 900, 18)[WHO]
    found = infer_covariates(trial(day=DAY + entry, entry=entry, follow_up=DAY / 7))
    assert list(found) == ["day", "arm", "entry"]


def test_of_a_schedule_and_its_treatment_only_one_is_kept():
    crossed = np.where((VISIT > 1) == WHO % 2, "drug", "none")
    study = trial(sequence=np.array(["AB", "BA"])[WHO % 2], treatment=crossed)
    assert list(infer_covariates(study)) == ["day", "arm", "treatment"]
    assert "'sequence' holds, with 'day', the same information as 'treatment'" in study.warnings[0]
    started = np.where((VISIT > 0) & (ARM != "Placebo"), "yes", "no")
    assert list(infer_covariates(trial(dosed=started))) == ["day", "arm"]


def test_a_target_that_one_group_lacks_is_named():
    (warning,) = trial(np.where(ARM == "Placebo", np.nan, Y)).warnings
    assert "'arm' is Placebo" in warning
    assert "'y'" in warning
    assert not trial(np.where(WHO < 6, np.nan, Y)).warnings


def test_an_event_that_is_prepared_but_not_listed_is_named():
    events = {"events": {"since": "onset"}}
    onset = np.where(WHO % 2, 3.0 * WHO, np.nan)
    (warning,) = trial(listed=["day"], preparation=events, onset=onset).warnings
    assert "'since' is not among the covariates" in warning
    assert not trial(listed=["day", "since"], preparation=events, onset=onset).warnings


def test_the_baseline_is_a_control_or_else_the_first_level():
    assert baseline_level(pd.Series(ARM)) == "Placebo"
    assert baseline_level(pd.Series(["Week 16", "Week 2", "Week 10"])) == "Week 2"
    assert on_level(pd.Series(["low", "placebo"])) == "low"


@pytest.mark.parametrize("table", ["", "[layout]\n"])
def test_a_setting_in_the_wrong_table_is_told_where_to_go(tmp_path, table):
    text = f'subject = "id"\ntime = "day"\nsamples = "a.csv"\n{table}time_origin = "subject"'
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(lk.InputError, match=r"Move `time_origin` .* \[preparation\]"):
        lk.read_analysis(tmp_path / "a.toml")
