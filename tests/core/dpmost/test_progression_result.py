"""What can be done with a fitted course."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import longpkit as lk
from longpkit.plots.progression import PLOTS
from longpkit.plots.style import PALETTE, render
from longpkit.reports.progression_html import TABLES


def test_a_loaded_model_is_the_same_and_stages_its_own_subjects_alike(course, visits, tmp_path):
    course.save(tmp_path / "é course.nc")
    loaded = lk.load(tmp_path / "é course.nc")
    assert loaded.dataset.identical(course.dataset)
    pd.testing.assert_frame_equal(loaded.visit_table(), course.visit_table())
    pd.testing.assert_frame_equal(
        loaded.compare_priors("subtype"), course.compare_priors("subtype")
    )
    alone = loaded.stage(visits[visits["subject"] == 7]).subject_table()
    pd.testing.assert_frame_equal(alone, course.subject_table().loc[[7]])


def test_a_saved_model_holds_only_the_columns_that_were_named(visits, tmp_path):
    table = visits[visits["subject"] <= 12].assign(patient="Ada Lovelace", ward="East")
    table.loc[3, "time"] = np.nan
    with pytest.warns(lk.DataWarning):
        course = lk.fit_progression(table, subject="subject", time="time", biomarkers=["marker1"])
    course.save(tmp_path / "bare.nc")
    course.save(tmp_path / "more.nc", columns=["subtype"])
    for name, extra in {"bare.nc": [], "more.nc": ["subtype"]}.items():
        stored = lk.load(tmp_path / name).visits.table
        assert list(stored) == ["subject", "time", "marker1", *extra]
        assert b"Lovelace" not in (tmp_path / name).read_bytes()
    assert stored["subtype"].tolist() == table["subtype"].drop(3).tolist()
    with pytest.raises(lk.InputError, match="Did you mean 'ward'"):
        course.save(tmp_path / "no.nc", columns=["wart"])


def test_a_file_of_format_1_opens_whole_plots_and_stages_as_it_did(tmp_path):
    """The numbers are those of the version that wrote it."""
    old = lk.load(Path(__file__).with_name("progression-format-1.nc"))
    old.save(tmp_path / "again.nc")
    for course in (old, lk.load(tmp_path / "again.nc")):
        expected = [0.003164, 0.050049, 0.002531, 1.0, 1.0]
        np.testing.assert_allclose(course.split_probability, expected, atol=1e-6)
        assert course.time_shift.sum() == pytest.approx(162.0841, abs=1e-4)
        again = course.stage(course.visits.table)
        np.testing.assert_allclose(again.time_shift, course.time_shift, atol=0.05)
        np.testing.assert_allclose(again.membership, course.membership, atol=0.005)
    assert old.n_subpopulations == 2 and (old.speed == 1).all()
    assert old.with_beta("high").splits == ["marker4", "marker5"]
    assert all(old.plot(kind).axes for kind in PLOTS)
    assert "Who belongs where" in "".join(table(old) for table in TABLES.values())


def test_stages_and_assigns_new_subjects(cohort, course):
    rng = np.random.default_rng(0)
    start, group = rng.uniform(2, 12, 30), np.arange(30) % 2 + 1
    new = pd.DataFrame({"subject": np.repeat(range(30), 4), "time": np.tile([60, 62, 64, 66], 30)})
    true_time = new["time"].to_numpy() - 60 + start.repeat(4)
    for name in cohort.split.index:
        curves = [cohort.trajectory(name, k, true_time) for k in (1, 2)]
        new[name] = np.choose(group.repeat(4) - 1, curves) + rng.normal(0, 0.5, 120)
    new.loc[5, "marker3"] = 999
    staged = course.stage(new)
    origin = np.mean(cohort.subjects["time_shift"] - course.time_shift.values)
    assert np.abs(staged.visit_table()["disease_time"] + origin - true_time).mean() < 1
    assert (staged.assignment == group).mean() > 0.85
    assert list(staged.outliers().index) == [5]

    with pytest.warns(lk.DataWarning, match="lack 'marker1'"):
        fewer = course.stage(new.drop(columns="marker1"))
    assert fewer.dataset["time_shift_sd"].mean() > staged.dataset["time_shift_sd"].mean()
    with pytest.raises(lk.InputError, match=r"'marker2'.*units"):
        course.stage(new.assign(marker2=1000 * new["marker2"]))


def test_crosstab_matches_pandas_however_the_labels_come(course, visits):
    labels = visits.groupby("subject")["subtype"].first()
    expected = pd.crosstab(labels, course.assignment, normalize="index")
    for given in [
        None,
        "subtype",
        labels[::-1],
        labels.to_dict(),
        visits["subtype"],
        labels.reset_index(),
    ]:
        table = course.crosstab(given)
        np.testing.assert_allclose(table.loc[["fast", "slow"], [1, 2]], expected)
        assert table["subjects"].tolist() == [28, 12, 40]
    assert course.crosstab(counts=True).loc["all subjects", 1] == (course.assignment == 1).sum()
    with pytest.raises(lk.InputError, match="None of the labels"):
        course.crosstab({"nobody": "fast"})


@pytest.fixture(scope="module")
def study(cohort):
    rng, rows = np.random.default_rng(1), cohort.visits.join(cohort.subjects, on="subject")
    noise = rng.normal(0, 0.4, (3, len(rows)))
    targets = rows[["marker2", "marker3"]].assign(
        follows_time=np.exp(-((rows["time"] + rows["time_shift"] - 10) ** 2) / 20) * 2 + noise[0],
        follows_group=1.5 * rows["subpopulation"] + noise[1],
        unrelated=noise[2],
    )
    return lk.Study(rows[["subject", "time"]], targets, subject="subject", time="time")


def test_longp_finds_followers_but_not_the_defining_biomarkers(course, study):
    staged = course.add_to(study)
    derived = {"disease_time", "subpopulation"}
    found = {
        name: derived
        & set(lk.select(staged, name, {"disease_time": "se", "subpopulation": "binary"}).selected)
        for name in ("follows_time", "follows_group", "marker3")
    }
    assert found == {
        "follows_time": {"disease_time"},
        "follows_group": {"subpopulation"},
        "marker3": set(),
    }
    assert staged.derived_from == dict.fromkeys(derived, ("marker2", "marker3"))


def test_bridge_invents_no_groups_and_refuses_another_clock(course, undivided, study):
    assert "subpopulation" not in undivided.add_to(study).samples
    in_days = study.samples.assign(time=study.samples["time"] * 365)
    with pytest.raises(lk.InputError, match="same clock"):
        course.add_to(lk.Study(in_days, study.targets, subject="subject", time="time"))


def test_trajectory_plot_shows_the_fit_over_the_truth(course, cohort):
    (axes,) = course.plot(biomarkers=["marker4"], truth=cohort).axes
    lines = {line.get_gid(): line for line in axes.lines}
    for group in (1, 2):
        fitted = course.trajectories["mean"].sel(biomarker="marker4", curve=str(group))
        np.testing.assert_allclose(lines[f"curve {group}"].get_ydata(), fitted)
        assert lines[f"curve {group}"].get_color() == PALETTE[group - 1]
    assert np.abs(lines["truth"].get_ydata() - lines["curve 2"].get_ydata()).mean() < 0.2
    points = course.visit_table()[["disease_time", "marker4"]].dropna().to_numpy()
    drawn = np.ma.compress_rows(np.ma.masked_invalid(axes.collections[0].get_offsets()))
    np.testing.assert_allclose(np.sort(drawn, axis=0), np.sort(points, axis=0))


@pytest.mark.parametrize("kind", PLOTS)
def test_every_plot_draws_without_a_split(undivided, kind):
    assert render(undivided.plot(kind), dpi=30).startswith(b"\x89PNG")
