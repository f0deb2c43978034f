"""What real sample sheets hold, and would be misread without a word."""

import numpy as np
import pandas as pd
import pytest
from clean_study import SAMPLES, assert_clean, read, says
from hypothesis import given
from hypothesis import strategies as st

import longpkit as lk
from longpkit.io.roles import settle_roles
from longpkit.study.covariates import infer_covariates
from longpkit.study.levels import reference_first
from longpkit.study.tidying.durations import read_durations

pytestmark = pytest.mark.filterwarnings("ignore::longpkit.DataWarning")

RNG = np.random.default_rng(0)
WHO, VISIT = np.repeat(np.arange(12), 4), np.tile(np.arange(4), 12)
ARM = np.where(WHO < 6, "vehicle", "drug")
AGE = (10 * VISIT + RNG.uniform(0, 5, 48)).round(2)
Y = RNG.normal(size=48).round(3)


def table(**columns):
    return pd.DataFrame({"id": WHO, "age": 7 * VISIT, **columns, "y": Y})


@pytest.mark.parametrize(
    "columns",
    [
        {"id": WHO % 6, "arm": ARM},
        {"id": WHO % 6, "ryhmä": np.where(WHO < 6, 1, 2)},
        {"id": WHO % 9, "arm": np.where(WHO < 9, "a", "b")},
        {"id": WHO % 6, "group": ARM, "age": AGE},
        {"id": WHO % 6, "arm": ARM, "age": [f"Week {x}" for x in VISIT]},
        {"id": WHO % 6, "cohort": ARM, "age": VISIT + WHO * 7 % 12 * 10},
    ],
)
@pytest.mark.parametrize("long", [False, True])
def test_ids_that_restart_are_refused_until_settled(columns, long):
    frame, group = table(**columns).assign(z=-Y[::-1]), list(columns)[1]
    frame = frame.melt(list(frame)[:-2], var_name="protein") if long else frame
    with pytest.raises(lk.InputError, match=f"'id' .* each '{group}'.*ids_within"):
        read(frame)
    study = read(frame, preparation={"ids_within": group})
    assert pd.factorize(study.samples["id"])[0].tolist() == WHO.tolist()
    assert study.target("y").tolist() == Y.tolist()
    assert read(frame, preparation={"ids_within": "none"}).samples["id"].nunique() < 12


@pytest.mark.parametrize(
    "columns",
    [
        {"treatment": np.where((VISIT > 1) == WHO % 2, "drug", "placebo")},
        {"treatment": np.where((VISIT + WHO) % 2, "drug", "placebo")},
        {"id": WHO // 2, "period": WHO % 2, "treatment": np.where((WHO + WHO // 2) % 2, "a", "b")},
        {"id": WHO // 2, "tissue": np.where(WHO % 2, "plasma", "CSF")},
        {"cohort": np.where(VISIT > 1, "phase 2", "phase 1")},
        {"batch": RNG.integers(2, size=48)},
    ],
)
def test_a_subject_in_several_groups_can_be_one_person(columns):
    frame = table(**columns)
    assert read(frame).samples["id"].tolist() == frame["id"].tolist()


@pytest.mark.parametrize(
    "levels",
    [
        ["CN", "AD"],
        ["nonIBD", "CD"],
        ["NonIBD", "IBD"],
        ["Healthy donor", "Asthma"],
        ["Placebo arm", "Active arm"],
        ["WT littermate", "APP"],
        ["vehicle_treated", "drug_treated"],
        ["siCtrl", "siBRCA1"],
        ["pre-treatment", "post-treatment"],
        ["Uninfected", "Infected"],
        ["control", "non-responder", "responder"],
        ["normotensive control", "pre-eclampsia"],
        ["+/+", "-/-"],
    ],
)
def test_the_control_is_the_reference(levels):
    assert reference_first(pd.Series(levels[::-1])) == levels


def test_a_contrast_that_words_leave_open_is_named():
    frame = table(site=np.where(WHO < 6, "Oulu", "Turku"))
    assert says(read(frame).notes, "'Turku' minus 'Oulu'", "on = 'Oulu'")
    assert not says(read(frame, covariates={"site": {"on": "Oulu"}}).notes, "minus")


@pytest.mark.parametrize(
    ("labels", "times", "unit"),
    [
        ("Baseline|Week.6|Week.12", [0, 6, 12], "weeks"),
        ("bl|m06|M12", [0, 6, 12], "months"),
        ("9M|2Y|2Y6M|1 year 3 months", [0.75, 2, 2.5, 1.25], "years"),
        ("baseline_arm_1|month_3_arm_1|12_month_follow_up_arm_2", [0, 3, 12], "months"),
        ("Day-7|Day 0|day 1.5|Week 2", [-7, 0, 1.5, 14], "days"),
        ("Day −7|D+7", [-7, 7], "days"),
        ("Visit 1 (Week 0)|Visit 2 (Week 4)", [0, 4], "weeks"),
        ("1st visit|2nd visit", [1, 2], ""),
        ("wk-0|wk-4", [0, 4], "weeks"),
        ("0|30 min|2h", [0, 30, 120], "minutes"),
        ("T0|T1|T10", [0, 1, 10], ""),
        ("Visit 1|Visit 2", [1, 2], ""),
    ],
)
def test_labelled_times(labels, times, unit):
    found = read_durations(pd.Series(labels.split("|")))
    assert (found[0].tolist(), found[1]) == (pytest.approx(times), unit)


@pytest.mark.parametrize(
    "labels",
    [
        "Screening|Week 4",
        "30m|2h",
        "<1Y|2Y",
        "V1|Week 4",
        "2-4 weeks|6 weeks",
        "pre|post",
        "Baseline|Day 0|Day 7",
    ],
)
def test_unclear_times_are_not_guessed(labels):
    assert read_durations(pd.Series(labels.split("|"))) is None


@given(st.lists(st.integers(0, 1200), min_size=1), st.sampled_from(["{}Y{}M", "{} yrs, {} mo"]))
def test_ages_in_years_and_months(months, form):
    years, _ = read_durations(pd.Series([form.format(*divmod(x, 12)) for x in months]))
    np.testing.assert_allclose(12 * years, months)


def test_an_age_with_its_unit_is_a_number_as_a_covariate_too():
    study = read(table(entry_age=[f"{30 + x}Y" for x in WHO % 7]))
    assert study.samples["entry_age"].tolist() == (30 + WHO % 7).tolist()


@pytest.mark.parametrize("covariates", [None, ["age", "arm"]])
def test_copies_of_the_design_and_bookkeeping_are_no_targets(covariates):
    frame = table(
        age=AGE,
        arm=ARM,
        dol=(30.4 * AGE).round(),
        weeks_old=(AGE * 4.3 + 40 * WHO).round(),
        exposure=AGE * (WHO >= 6),
        code=WHO // 6,
        plate_no=RNG.integers(4, size=48),
        BatchNumber=RNG.integers(3, size=48),
        redcap_repeat_instance=np.nan,
        labs_complete=RNG.integers(3, size=48),
        steep=(3 * AGE + Y).round(3),
        T=Y[::-1],
    )
    assert list(read(frame, covariates=covariates).targets) == ["steep", "T", "y"]
    assert set(infer_covariates(read(frame))) >= {"age", "arm", "plate_no", "BatchNumber"}
    assert "labs_complete" not in infer_covariates(read(frame))


@pytest.mark.parametrize("other", [0, np.nan])
@pytest.mark.parametrize("start", [0, 20])
def test_time_times_group_is_no_covariate(other, start):
    product = np.where(WHO < 6, other, AGE - start)
    study = lk.Study(
        table(age=AGE, x=product, arm=ARM), pd.DataFrame({"y": Y}), subject="id", time="age"
    )
    is_event = start and other != 0
    assert ("x" in infer_covariates(study)) == bool(is_event)
    assert is_event or says(study.warnings, "'x'", "'age' times 'arm'")


def test_na_is_a_place_among_places_and_missing_elsewhere(tmp_path):
    frame = table(
        region=np.array(["EU", "NA", "APAC"])[WHO % 3], dx=np.array(["AD", "CN", "NA"])[WHO // 4]
    )
    frame.to_csv(tmp_path / "a.csv")
    for study in (read(frame), read(tmp_path / "a.csv")):
        assert study.samples["region"].tolist() == frame["region"].tolist()
        assert study.samples["dx"].isna().tolist() == (WHO >= 8).tolist()


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y"])
def test_two_digit_birth_years(form):
    born = pd.to_datetime([f"{1922 + 6 * x}-03-25" for x in WHO])
    seen = pd.Timestamp("2012-01-01") + pd.to_timedelta(100 * VISIT, unit="D")
    study = read(table(age=seen, dob=born.strftime(form)), preparation={"time_origin": "dob"})
    assert study.samples["age"].tolist() == (seen - born).days.tolist()


def test_zero_for_every_control_is_no_onset():
    onset = np.where(WHO < 6, np.nan, WHO + 3.0)
    events = {"events": {"since": "onset"}}
    for columns in ({"arm": ARM}, {"age": 7 * VISIT + 60, "onset": np.nan_to_num(onset + 60)}):
        study = read(table(**{"onset": np.nan_to_num(onset), **columns}), preparation=events)
        np.testing.assert_array_equal(study.samples["since"], 7 * VISIT - onset)
    study = read(table(arm=ARM, since=np.nan_to_num(7 * VISIT - onset)))
    np.testing.assert_array_equal(study.samples["since"], 7 * VISIT - onset)
    assert study.design["since"].is_event


def test_zero_among_other_onsets_is_real():
    study = read(table(arm=ARM, onset=7 * (WHO % 4)), preparation={"events": {"since": "onset"}})
    assert study.samples["since"].tolist() == (7 * (VISIT - WHO % 4)).tolist()


def test_an_all_zero_sample_is_left_out_unless_zeros_are_usual():
    amounts = pd.DataFrame(RNG.uniform(1, 2, (24, 8)), SAMPLES.index).add_prefix("P")
    failed = amounts.mul(SAMPLES.index != "S-07", axis=0)
    study = read(SAMPLES, failed)
    assert_clean(study, SAMPLES.drop("S-07"), amounts.drop("S-07"))
    assert says(study.warnings, "zero", "'S-07'")
    for kept in (failed.where(failed > 1.8, 0), amounts - amounts.iloc[0]):
        assert len(read(SAMPLES, kept).samples) == 24


@pytest.mark.parametrize(("mean", "targets"), [(24, 6), (12, 10), (9, 60)])
def test_a_table_of_raw_intensities_is_logged_as_a_whole(mean, targets):
    logs = np.linspace(-3, 3, targets) + RNG.normal(mean, 0.1, (24, targets))
    logs = pd.DataFrame(np.where(RNG.random(logs.shape) < 0.7, np.nan, logs), SAMPLES.index)
    logs = logs.add_prefix("P")
    assert_clean(read(SAMPLES, 2**logs), targets=logs)
    assert_clean(read(SAMPLES, logs), targets=logs)


def test_a_clinical_panel_is_not_logged():
    panel = pd.DataFrame([[5, 80, 250, 1.2, 140, 37, 3400]] * RNG.normal(1, 0.05, (24, 7)))
    assert not read(SAMPLES, panel.add_prefix("lab").set_axis(SAMPLES.index)).unit


def test_roles_are_chosen_by_structure():
    noise = {
        "pulse": RNG.integers(60, 75, 48),
        "treated": WHO % 2,
        "post": VISIT // 2,
        "T": Y,
        "AGE": Y,
    }
    frame = pd.DataFrame({**noise, "koe": WHO + 100, "age": 30 + WHO % 5, "week": VISIT})
    assert settle_roles(frame, None, None, "a") == ("koe", "week")
    with pytest.raises(lk.InputError, match="holds the time"):
        settle_roles(frame.drop(columns="week"), "koe", None, "a")
    with pytest.raises(lk.InputError, match="holds the subject"):
        settle_roles(frame.drop(columns="koe"), None, None, "a")
    with pytest.raises(lk.InputError, match="one of 'koe', 'rack', or"):
        settle_roles(frame.assign(rack=(WHO + VISIT) % 12), None, None, "a")


def test_a_disease_course_refuses_ids_that_restart_in_each_cohort():
    visits = table(id=WHO % 6, age=AGE, cohort=ARM)
    with pytest.raises(lk.InputError, match="'id' seems to start again in each 'cohort'"):
        lk.fit_progression(visits, subject="id", time="age", biomarkers=["y"])


def test_labels_that_are_no_times_are_all_shown():
    with pytest.raises(lk.InputError, match="'Baseline', 'Week 2', 'Week 4', 'End'"):
        read(table(age=["Baseline", "Week 2", "Week 4", "End"] * 12))


def test_a_spreadsheets_day_numbers_are_dates():
    frame = table(visit_date=45_000 + 30 * VISIT, born="2023-03-14").drop(columns="age")
    study = read(frame, time="visit_date", preparation={"time_origin": "born"})
    assert study.samples["visit_date"].tolist() == (1 + 30 * VISIT).tolist()


def test_a_label_of_group_and_visit_is_no_covariate():
    both = [f"{arm}_{visit}" for arm, visit in zip(ARM, VISIT, strict=True)]
    assert list(infer_covariates(read(table(age=AGE, condition=both, arm=ARM)))) == ["age", "arm"]


def test_ids_that_restart_in_two_columns_need_both():
    frame = table(id=WHO % 3, arm=ARM, sex=np.where(WHO // 3 % 2, "F", "M"))
    with pytest.raises(lk.InputError, match=r'ids_within = \["sex", "arm"\]'):
        read(frame, preparation={"ids_within": "sex"})
    study = read(frame, preparation={"ids_within": ["sex", "arm"]})
    assert pd.factorize(study.samples["id"])[0].tolist() == WHO.tolist()


def test_ids_that_restart_are_found_in_any_row_order():
    with pytest.raises(lk.InputError, match="each 'group'"):
        read(table(id=WHO % 6, group=ARM, age=AGE).sort_values(["id", "age"]))
