"""Fits against the simulator's truth, and what must not change them."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

import longpkit as lk

MARKERS = ["marker1", "marker2", "marker3", "marker4"]


def fit(visits, **options):
    return lk.fit_progression(visits, **{"subject": "subject", "time": "time"} | options)


def test_recovers_the_truth(cohort, course):
    assert course.splits == ["marker3", "marker4"]
    assert (course.split_probability > 0.5).values.tolist() == cohort.split.tolist()
    assert (course.xi < 0.5).values.tolist() == cohort.split.tolist()
    assert course.direction.values.tolist() == ["falling", "rising", "rising", "rising"]
    assert (course.assignment == cohort.subjects["subpopulation"]).mean() > 0.9
    assert np.corrcoef(course.time_shift, cohort.subjects["time_shift"])[0, 1] > 0.93
    assert course.noise_sd.mean() == pytest.approx(0.5, rel=0.1)
    assert course.membership.dims == ("subject", "subpopulation")
    assert course.converged


def test_intervals_cover_the_truth(cohort, course):
    truth = cohort.subjects["time_shift"].to_numpy()
    origin = np.mean(truth - course.time_shift.values)
    lower, upper = course.time_shift_interval.values.T + origin
    assert np.mean((lower < truth) & (truth < upper)) > 0.85
    assert np.mean(upper - lower) < 2 * truth.std()
    bands = course.trajectories.sel(curve=["1", "2"])
    times = bands["time"].values + origin
    curves = np.array([[cohort.trajectory(name, k, times) for k in (1, 2)] for name in MARKERS])
    assert ((bands["lower"] < curves) & (curves < bands["upper"])).mean() > 0.8
    assert bands["sd"].mean() < 0.2


def test_reported_terms_rebuild_the_curves(course):
    terms, mean = course.curves, course.trajectories["mean"]
    rebuilt = terms.baseline + terms.height / (
        1 + np.exp(-terms.rate * (mean.time - terms.midpoint))
    )
    np.testing.assert_allclose(rebuilt, mean, atol=1e-9)


def test_units_clocks_names_and_row_order_change_nothing(visits, course):
    other = visits.sample(frac=1, random_state=0).drop(columns="subtype")
    other["time"] = 365.25 * other["time"] + 1000 * other["subject"]
    other["marker2"] = 1e6 * other["marker2"] + 3e7
    other["marker3"] *= -1e-5
    other["subject"] = "id " + (100 - other["subject"]).astype(str)
    refit = fit(other)
    assert refit.visit_table().index.equals(other.index)
    assert list(refit.membership["subject"]) == list(other["subject"].unique())
    same = refit.dataset.sel(subject=[f"id {100 - number}" for number in range(1, 41)])
    np.testing.assert_allclose(same["split_probability"], course.split_probability, atol=0.01)
    np.testing.assert_allclose(same["membership"], course.membership, atol=0.01)
    np.testing.assert_allclose(same["noise_sd"], course.noise_sd * [1, 1e6, 1e-5, 1], rtol=0.002)
    times = refit.visit_table()["disease_time"].sort_index() / 365.25
    np.testing.assert_allclose(times, course.visit_table()["disease_time"], atol=0.03)


def test_one_population_is_left_whole_despite_lasting_differences(undivided):
    assert undivided.splits == []
    assert undivided.n_subpopulations == 1
    assert undivided.membership.shape == (40, 1) and (undivided.membership == 1).all()
    assert list(undivided.trajectories["curve"]) == ["common", "1"]
    assert undivided.assignment.isna().all()
    assert undivided.conclusion.startswith("No biomarker splits")
    assert undivided.dataset["subject_sd"].mean() == pytest.approx(0.6, rel=0.25)
    assert list(undivided.crosstab(dict.fromkeys(range(1, 41), "a"))) == ["subjects"]


def test_a_larger_beta_lowers_split_probabilities(course):
    table = course.compare_priors()
    assert (table["low"] >= table["normal"]).all() and (table["normal"] >= table["high"]).all()
    assert (table["low"] > table["high"]).any()
    assert course.with_beta("low").beta == pytest.approx(0.4)
    overruled = course.with_beta(1e5)
    assert overruled.n_subpopulations == 1 and "no evidence" not in overruled.conclusion
    assert "The data favour a split of 'marker3', 'marker4'" in overruled.conclusion
    assert course.with_beta("low").assignment.equals(course.assignment)


def test_outliers_single_visits_and_dates(cohort, visits):
    messy = visits[(visits["subject"] > 8) | (visits["time"] == 0)].drop(columns="subtype")
    messy.loc[100, "marker2"] = 25.0
    messy.loc[messy["subject"] == 9, MARKERS] = np.nan
    messy["time"] = pd.Timestamp("2001-02-03") + pd.to_timedelta(messy["time"] * 100, "D")
    result = fit(messy)
    assert result.splits == ["marker3", "marker4"]
    assert result.outliers()[["biomarker", "value"]].values.tolist() == [["marker2", 25.0]]
    assert np.isfinite(result.subject_table().astype(float)).all(axis=None)
    assert result.noise_sd.sel(biomarker="marker2") == pytest.approx(0.5, rel=0.15)
    spread = result.dataset["time_shift_sd"].values
    assert spread[8] == spread.max() and spread[:8].mean() > spread[9:].mean()
    assert 1400 < result.visit_table()["disease_time"].max() < 2600


def test_known_disease_time_and_a_given_direction(cohort):
    known = cohort.visits.copy()
    known["time"] += known["subject"].map(cohort.subjects["time_shift"]) + 50
    result = fit(known, shifts=False, directions={"marker2": "falling"})
    assert (result.time_shift == 0).all()
    assert result.visit_table()["disease_time"].equals(known["time"])
    assert (result.curves["height"].sel(biomarker=["marker1", "marker2"]) < 0).all()
    assert any("marker2" in note and "direction" in note for note in result.notes)
    midpoint = result.curves["midpoint"].sel(biomarker="marker1", curve="common")
    assert midpoint == pytest.approx(cohort.curves.loc["marker1", 1]["midpoint"] + 50, abs=1)


def test_a_yes_or_no_score_keeps_its_noise(cohort):
    table = cohort.visits[["subject", "time", "marker1"]].assign(
        yes=1 * (cohort.visits["marker2"] > 1)
    )
    result = fit(table[table["subject"] <= 20])
    assert result.outliers().empty
    assert result.noise_sd.sel(biomarker="yes") > 0.25


def test_escapes_the_local_optimum_of_the_hardest_reference_cohort(shared_data):
    visits, truth = (
        pd.read_csv(shared_data / "progression" / name).query("cohort == 4").drop(columns="cohort")
        for name in ("visits.csv", "true-subjects.csv")
    )
    result = fit(visits, subject="subj_id")
    first, score = truth["subpopulation"].to_numpy() == 1, result.membership.values[:, 0]
    assert result.splits == ["marker3", "marker4"]
    assert mannwhitneyu(score[first], score[~first]).statistic / 25**2 > 0.9


@pytest.mark.parametrize(
    ("spoil", "options", "words"),
    [
        (lambda v: v.assign(marker2=3.0), {}, "'marker2' is constant"),
        (lambda v: v.assign(marker2=np.nan), {}, "'marker2' has fewer"),
        (lambda v: v.assign(site="Oslo"), {}, "'site' has 'Oslo'.*labels"),
        (lambda v: v.assign(age=v["time"] / 12 + v["subject"]), {}, "'age' only keeps time"),
        (lambda v: v.assign(sex=v["subject"] % 2), {}, "'sex' never changes"),
        (lambda v: v.assign(time=v["time"].mask(v.index == 7, 9999)), {}, "subject '2' in column"),
        (lambda v: v.assign(subject=1), {}, "'subject' holds only one"),
        (lambda v: v.assign(time=np.nan), {}, "'time' is empty"),
        (lambda v: v.assign(time=2.0), {}, "'time' has the same"),
        (lambda v: v.assign(time="soon"), {}, "'time' has 'soon'"),
        (lambda v: v.assign(time=v["subject"]), {}, "two different times in column 'time'"),
        (lambda v: v.rename(columns={"marker1": "marker2"}), {}, "'marker2' is there twice"),
        (lambda v: v[["subject", "time"]], {}, "no biomarker"),
        (lambda v: v, {"time": "tme"}, "Did you mean 'time'"),
        (lambda v: v, {"seed": "one"}, "seed must be a whole number"),
        (lambda v: v, {"seed": 1.5}, "seed must be a whole number"),
        (lambda v: v, {"seed": None}, "seed must be a whole number"),
        (lambda v: v, {"subpopulations": 0}, "whole number from 1 to 10"),
        (lambda v: v, {"subpopulations": 2.5}, "must be 'auto' or"),
        (lambda v: v, {"preset": "dp-most"}, "Did you mean 'dpmost'"),
        (lambda v: v.assign(site=v.index % 2), {"covariates": "site"}, "'site' changes within"),
        (lambda v: v.assign(site="Oslo"), {"covariates": ["site"]}, "same for everyone"),
        (lambda v: v, {"biomarkers": MARKERS, "covariates": ["marker1"]}, "two roles"),
        (lambda v: v, {"beta": -1}, "beta must be"),
        (lambda v: v, {"directions": {"marker1": "up"}}, "'marker1'.*'up'.*rising"),
        (lambda v: v.join(pd.DataFrame(np.eye(200, 500))), {}, "limits are 500"),
    ],
)
def test_bad_input_names_its_cause(cohort, spoil, options, words):
    with pytest.raises(lk.InputError, match=words):
        fit(spoil(cohort.visits), **options)


@pytest.mark.parametrize("follow_up", ["long", "short"])
def test_simulator_follows_its_design(follow_up):
    cohort = lk.simulate_progression(300, follow_up=follow_up, share=0.3, gap=1, seed=5)
    table, times = cohort.visits.join(cohort.subjects, on="subject"), np.linspace(0, 20, 400)
    assert (cohort.subjects["subpopulation"] == 1).sum() == 90
    assert (table["time"] + table["time_shift"]).between(0, 20).all()
    assert (table["time"].max() == 4) == (follow_up == "short")
    for name, split in cohort.split.items():
        gap = np.mean((cohort.trajectory(name, 1, times) - cohort.trajectory(name, 2, times)) ** 2)
        assert gap == pytest.approx(float(split), abs=0.12)
        second = table[table["subpopulation"] == 2]
        noise = second[name] - cohort.trajectory(name, 2, second["time"] + second["time_shift"])
        assert np.sqrt(np.mean(noise**2)) == pytest.approx(0.5, rel=0.08)
