"""How many sub-populations are found: the real ones, and none that other causes could mimic."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import longpkit as lk

MARKERS = ["marker1", "marker2", "marker3", "marker4"]


def fit(visits, **options):
    return lk.fit_progression(visits, subject="subject", time="time", **options)


def one_population(**settings):
    return lk.simulate_progression(40, 4, splits=0, **{"noise": 0.2, "seed": 21} | settings)


def test_finds_three_groups_their_curves_and_each_speed(subtypes, three):
    truth = subtypes.subjects.loc[:60]
    assert three.n_subpopulations == three.evidence["probability"].idxmax() == 3
    assert list(three.evidence.index) == [1, 2, 3, 4]
    matched = pd.crosstab(truth["subpopulation"], three.assignment)
    assert matched.max(axis=1).sum() >= 56
    assert three.splits == MARKERS
    for group, early in [(2, "marker1"), (3, "marker3")]:
        own = matched.loc[group].idxmax()
        first, second = sorted({1, 2, 3} - {own})
        assert three.biomarker_table().loc[early, "order"] == f"{own} > {first} = {second}"
        midpoints = three.curves["midpoint"].sel(biomarker=early, curve=[str(first), str(own)])
        assert midpoints[0] - midpoints[1] == pytest.approx(4, abs=0.7)
    assert np.corrcoef(np.log([three.speed, truth["speed"]]))[0, 1] > 0.8
    rows = three.visit_table().join(truth[["time_shift", "speed"]], on="subject")
    assert (rows["disease_time"] - rows["time_shift"] - rows["speed"] * rows["time"]).std() < 0.4


def test_three_groups_reach_longp_as_levels_on_each_subjects_own_clock(three):
    table = three.visit_table()
    study = lk.Study(table[["subject", "time"]], table[["marker6"]], subject="subject", time="time")
    samples = three.add_to(study).samples
    np.testing.assert_allclose(samples["disease_time"], table["disease_time"], atol=1e-9)
    assert sorted(samples["subpopulation"].unique()) == ["1", "2", "3"]


def paced():
    return one_population(pace_sd=0.3).visits


def skewed():
    visits = one_population(noise=0.4, subject_sd=0.3).visits
    return visits.assign(**np.exp(visits[MARKERS] / visits[MARKERS].std() / 2))


def copied():
    visits = one_population(subject_sd=0.4).visits
    return visits.assign(marker2=visits["marker1"] + np.random.default_rng(0).normal(0, 0.05, 200))


def floored():
    visits = one_population(subject_sd=0.2).visits
    return visits.assign(**visits[MARKERS].clip(visits[MARKERS].quantile(0.3), axis=1))


def graded():
    """One biomarker's timing varies widely between subjects, with no gap."""
    cohort = lk.simulate_progression(80, 4, splits=0, noise=0.15, seed=22)
    rows = cohort.visits.join(cohort.subjects, on="subject")
    lag = np.random.default_rng(0).normal(0, 2.5, 80).repeat(5)
    rise = 2 * expit(0.7 * (rows["time"] + rows["time_shift"] - 10 - lag))
    return cohort.visits.assign(marker4=rise + np.random.default_rng(1).normal(0, 0.15, 400))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (paced, "no evidence"),
        (skewed, "Skewed"),
        (copied, "share their noise"),
        (floored, "pile up"),
        (graded, "differ by degrees"),
    ],
)
def test_what_splits_the_published_model_invents_no_groups(make, words):
    assert fit(make(), preset="dpmost").n_subpopulations == 2
    course = fit(make())
    assert course.n_subpopulations == 1
    assert words in repr(course)


def test_real_groups_are_found_through_skew_and_a_copy(cohort):
    visits = cohort.visits.assign(marker4=np.exp(0.6 * cohort.visits["marker4"]))
    course = fit(
        visits.assign(twin=visits["marker2"] + np.random.default_rng(0).normal(0, 0.05, 200))
    )
    assert course.splits == ["marker3", "marker4"]
    assert (course.assignment == cohort.subjects["subpopulation"]).mean() > 0.9
    assert course.dataset["skew"].sel(biomarker="marker4") > 0.2
    terms, mean = course.curves, course.trajectories["mean"]
    rebuilt = terms.baseline + terms.height * expit(terms.rate * (mean.time - terms.midpoint))
    assert (np.abs((rebuilt - mean) / terms.height) < 0.02).all()


def test_a_known_site_is_no_subpopulation(tmp_path):
    visits = one_population().visits
    site = np.array(["Bern", "Oslo", "Rome"])[visits["subject"] % 3]
    visits = visits.assign(marker1=visits["marker1"] + 2 * (site == "Oslo"), site=site)
    visits["marker2"] *= 1 + (site == "Oslo")
    assert fit(visits, labels=["site"]).n_subpopulations > 1
    fit(visits, covariates=["site"]).save(tmp_path / "course.nc")
    course = lk.load(tmp_path / "course.nc")
    assert course.n_subpopulations == 1
    effects = course.covariate_table()
    oslo, bern = (effects.xs(f"site: {x}", level="covariate") for x in ("Oslo", "Bern"))
    assert (oslo - bern).loc["marker1", "baseline"] == pytest.approx(2, abs=0.25)
    assert (oslo / bern).loc["marker2", "height"] == pytest.approx(2, rel=0.15)
    alone = visits.query("subject == 4")
    pd.testing.assert_frame_equal(
        course.stage(alone).subject_table(), course.subject_table().loc[[4]]
    )
    with pytest.raises(lk.InputError, match="'Lima', and the fit knows only"):
        course.stage(alone.assign(site="Lima"))
    with pytest.raises(lk.InputError, match="'site' is missing for subject '4'"):
        course.stage(alone.assign(site=None))


def test_a_given_number_is_kept(cohort, undivided):
    two = fit(undivided.visits.table, subpopulations=2)
    assert two.membership.shape == (40, 2) and (two.membership == 0.5).all()
    assert two.n_subpopulations == 1 and two.assignment.isna().all()
    one = fit(cohort.visits, subpopulations=1)
    assert one.splits == [] and "asked for" in one.conclusion
    assert one.plot("convergence").axes and one.with_beta("low").splits == []
    more = fit(cohort.visits, subpopulations=3)
    assert more.n_subpopulations == 3 and more.evidence["probability"].idxmax() == 2


def test_leaspys_one_population_is_left_whole_and_forecast(shared_data):
    table = pd.read_csv(shared_data / "leaspy" / "alzheimer.csv")
    fitted = table.groupby("ID", sort=False).ngroup() < 150
    course = lk.fit_progression(table[fitted], subject="ID", time="TIME")
    assert course.n_subpopulations == 1
    new = table[~fitted].groupby("ID").filter(lambda visits: len(visits) > 1)
    last = new.groupby("ID").tail(1)
    found = course.forecast(new.drop(last.index), last)
    assert np.abs(found["mean"] - last.iloc[:, 2:].to_numpy()).mean() < 0.062
    assert found.sel(biomarker="FAQ")["lower"].min() == 0
