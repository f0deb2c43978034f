import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from plots.conftest import make_study
from plots.drawn import artists, dense_answer, dots, lines, words

from longpkit.plots.style import PALETTE

TERMS = ["age", "since", "arm", "id", "age*id"]


def course(study, subject, ages):
    """One subject's covariates at any ages."""
    first = study.samples[study.samples["id"] == subject].iloc[0]
    since = ages + first["since"] - first["age"]
    return pd.DataFrame({"id": subject, "arm": first["arm"], "age": ages, "since": since})


def band_edges(axes, place=0):
    outline = artists(axes, "band")[place].get_path().vertices[:-1, 1]
    lower, upper = np.split(outline, 2)
    return lower, upper[::-1]


@settings(max_examples=6)
@given(st.sets(st.sampled_from(TERMS)), st.sampled_from(["S01", "S02", "S05"]))
def test_a_subjects_curve_and_band_match_the_dense_answer(study, fixed, terms, subject):
    terms = sorted(terms | {"id"})
    (axes,) = fixed.plot("cumulative", terms=terms, highlight=subject).axes
    ((ages, drawn),) = (line.T for line in lines(axes, "highlighted"))
    mean, sd = dense_answer(study, course(study, subject, ages), terms)
    mean += study.targets["y"].mean()
    assert drawn == pytest.approx(mean, abs=1e-3)
    assert np.array(band_edges(axes)) == pytest.approx(mean + np.outer([-1.96, 1.96], sd), abs=2e-3)
    own = study.samples["age"][study.samples["id"] == subject]
    assert (ages[0], ages[-1]) == (own.min(), own.max())
    assert sorted(dots(axes, "ringed")[:, 0]) == sorted(own)


def test_a_sharp_event_is_resolved_between_the_points(study, fixed):
    (axes,) = fixed.plot("cumulative", highlight="S03").axes
    ((ages, drawn),) = (line.T for line in lines(axes, "highlighted"))
    fine = np.linspace(ages[0], ages[-1], 300)
    mean, _ = dense_answer(study, course(study, "S03", fine), TERMS)
    error = np.interp(fine, ages, drawn) - study.targets["y"].mean() - mean
    assert np.abs(error).max() < 0.01 * np.ptp(mean)


def test_groups_get_a_curve_each_in_the_colour_of_their_samples(study, fixed):
    (axes,) = fixed.plot("cumulative", terms=["age", "arm"]).axes
    shades = [to_hex(colour) for colour in artists(axes, "curves")[0].get_colors()]
    samples = np.array([to_hex(c) for c in artists(axes, "samples")[0].get_facecolors()])
    assert shades == [colour.lower() for colour in PALETTE[:2]]
    for line, shade, subject in zip(lines(axes), shades, ["S02", "S01"], strict=True):
        rows = course(study, subject, line[:, 0])
        mean, _ = dense_answer(study, rows, ["age", "arm"])
        assert line[:, 1] == pytest.approx(mean + study.targets["y"].mean(), abs=3e-3)
        assert list(samples == shade) == list(study.samples["arm"] == rows["arm"][0])


def test_components_have_their_own_axes_and_the_last_panel_has_the_data(study, fixed):
    panels = fixed.plot().axes
    assert [axes.get_xlabel()[:5] for axes in panels[:3]] == ["age", "since", "arm"]
    ((since, drawn),) = (line.T for line in lines(panels[1]))
    rows = pd.DataFrame({"id": "", "arm": "placebo", "age": 0.0, "since": since})
    assert drawn == pytest.approx(dense_answer(study, rows, ["since"])[0], abs=1e-3)
    assert panels[2].get_xticklabels()[0].get_text() == "placebo"
    treated = dense_answer(study, course(study, "S01", np.zeros(1)), ["arm"])[0][0]
    assert dots(panels[2], "estimates")[:, 1] == pytest.approx([0, treated], abs=1e-3)
    assert [bool(artists(axes, "samples")) for axes in panels] == [False] * 9 + [True]
    assert dots(panels[-1]) == pytest.approx(np.c_[study.samples["age"], study.targets["y"]])


def test_a_product_of_two_smooth_kernels_is_cut_at_three_values(study, crowded):
    (axes,) = crowded.plot("terms", terms="age*bmi", x="bmi").axes
    ages = study.samples["age"].quantile([0.1, 0.5, 0.9], "nearest")
    curves = lines(axes)
    rows = [pd.DataFrame({"bmi": c[:, 0], "age": a}) for c, a in zip(curves, ages, strict=True)]
    expected = crowded.predict(pd.concat(rows), "age*bmi")["mean"].data - crowded.data.mean
    assert np.concatenate(curves)[:, 1] == pytest.approx(expected, abs=3e-3 * crowded.data.sd)


def test_curves_from_fewer_posterior_points_stay_close_to_the_fit(selection):
    fit = selection.fit
    (axes,) = fit.plot("cumulative", highlight="S01").axes
    (line,) = lines(axes, "highlighted")
    own = (fit.data.samples["id"] == "S01").to_numpy()
    exact = fit.predict()
    error = np.interp(fit.data.samples["age"][own], *line.T) - exact["mean"].data[own]
    assert np.abs(error / exact["sd"].data[own]).max() < 0.25


def test_switching_terms_needs_no_further_decomposition(fit_fixed, monkeypatch):
    fit = fit_fixed("se(age) + warped(since) + binary(arm) + categorical(id)")
    fit.plot("cumulative")
    monkeypatch.setattr(type(fit), "decompose", lambda *_: pytest.fail("decomposed again"))
    for terms in (["age"], ["arm", "age"], ["since"], ["id", "arm"], []):
        assert bool(artists(fit.plot("cumulative", terms=terms).axes[0], "curves")) == bool(terms)
    reference = weakref.ref(fit)
    del fit
    gc.collect()
    assert reference() is None


def test_a_covariate_unknown_between_visits_is_drawn_at_the_visits_only(study, crowded):
    figure = crowded.plot("cumulative", terms=["age", "bmi", "smokes"])
    drawn = np.concatenate(lines(figure.axes[0]))
    order = np.argsort(study.samples["age"].to_numpy())
    expected = crowded.predict(terms=["age", "bmi", "smokes"])["mean"].data[order]
    assert drawn[np.argsort(drawn[:, 0]), 1] == pytest.approx(expected)
    assert "Straight lines" in words(figure)


def test_a_month_that_wraps_is_followed_through_its_cycles(crowded):
    (axes,) = crowded.plot("cumulative", terms="month", highlight="S01").axes
    ((ages, drawn),) = (line.T for line in lines(axes, "highlighted"))
    expected = crowded.predict(pd.DataFrame({"month": ages % 12}), "month")["mean"].data
    assert len(ages) > 6 * np.ptp(ages) / 12
    assert drawn == pytest.approx(expected, abs=1e-3 * crowded.data.sd)


def test_samples_without_the_x_value_are_counted(study, fixed):
    figure = fixed.plot("cumulative", x="bmi")
    known = study.samples["bmi"].notna()
    assert len(dots(figure.axes[0])) == len(dots(figure.axes[0], "estimates")) == known.sum()
    assert f"{(~known).sum()} of {len(known)} samples have no bmi" in words(figure)


def test_in_a_large_study_any_subject_can_be_highlighted(fit_fixed):
    large = make_study(subjects=100, visits=3)
    fit = fit_fixed("se(age) + categorical(id)", on=large)
    assert "40 of 100 subjects" in words(fit.plot("cumulative"))
    for subject in ("S01", "S02", "S03"):
        (line,) = lines(fit.plot("cumulative", highlight=subject).axes[0], "highlighted")
        expected = fit.predict(course(large, subject, line[:, 0]))["mean"].data
        assert line[:, 1] == pytest.approx(expected, abs=1e-3)


def test_controls_are_drawn_at_the_cases_mean_onset(study, fixed):
    figure, samples = fixed.plot("event"), study.samples
    onset = (samples["age"] - samples["since"]).groupby(samples["id"]).first().mean()
    x = samples["since"].fillna(samples["age"] - onset)
    assert dots(figure.axes[0]) == pytest.approx(np.c_[x, study.targets["y"]])
    others, _ = dense_answer(study, samples, ["age", "arm", "id", "age*id"])
    assert dots(figure.axes[1]) == pytest.approx(np.c_[x, study.targets["y"] - others], abs=1e-3)
    assert f"(age {onset:.4g}) for display only" in words(figure)


def test_the_difference_is_the_group_effect_with_its_band(study, fixed):
    (axes,) = fixed.plot("difference", include_events=False).axes
    (mean,), (sd,) = dense_answer(study, course(study, "S01", np.zeros(1)), ["arm"])
    assert lines(axes)[0][:, 1] == pytest.approx(mean, abs=1e-3)
    assert band_edges(axes)[1] == pytest.approx(mean + 1.96 * sd, abs=2e-3)
    (flipped,) = fixed.plot(
        "difference", levels=("placebo", "_drug $5$"), include_events=False
    ).axes
    assert lines(flipped)[0][:, 1] == pytest.approx(-mean, abs=1e-3)


def test_a_sum_has_the_intercept_and_a_term_alone_has_not(fit_fixed):
    fit = fit_fixed("se(age) + binary(arm) + categorical(id)", preset=None)
    (alone,), (summed,) = (lines(fit.plot(k, terms="age").axes[0]) for k in ("terms", "cumulative"))
    expected = fit.decompose(pd.DataFrame({"age": alone[:, 0], "arm": "placebo"}))["mean"]
    assert alone[:, 1] == pytest.approx(expected.sel(term="age"), abs=1e-3)
    expected = fit.predict(pd.DataFrame({"age": summed[:, 0]}), "age")["mean"]
    assert summed[:, 1] == pytest.approx(expected, abs=3e-3)
