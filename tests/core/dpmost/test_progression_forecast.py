"""Forecasts against visits that were held back."""

import numpy as np
import pandas as pd
import pytest

import longpkit as lk


def test_forecasts_of_new_subjects_are_close_and_their_intervals_cover(subtypes, three):
    new = subtypes.visits.query("subject > 60")
    past, future = new.query("time < 2.5"), new.query("time > 2.5").sample(frac=1, random_state=0)
    found, truth = three.forecast(past, future), future[three.visits.biomarkers].to_numpy()
    assert found["mean"].dims == ("row", "biomarker") and list(found["row"]) == list(future.index)
    assert 0.92 < ((found["lower"] < truth) & (truth < found["upper"])).mean() < 0.97
    # Noise alone would leave an error of 0.04.
    assert np.abs(found["mean"] - truth).mean() < 0.055
    widths = (found["upper"] - found["lower"]).groupby("time").mean(...)
    assert (np.diff(widths) > 0).all()


def test_a_known_subject_needs_no_past_and_a_given_past_comes_first(subtypes, three):
    own = subtypes.visits.query("subject == 5")
    rows = pd.DataFrame({"subject": [5, 6], "time": 7})
    known, given = three.forecast(None, rows), three.forecast(own, rows)
    np.testing.assert_allclose(known.to_dataarray(), given.to_dataarray())
    early = three.forecast(own.head(1), rows)
    assert (early["upper"] - early["lower"])[0].mean() > 1.2 * (known["upper"] - known["lower"])[
        0
    ].mean()
    np.testing.assert_allclose(early["mean"][1], known["mean"][1])


def test_dates_falling_and_skewed_biomarkers_come_back_in_the_users_units():
    visits = lk.simulate_progression(140, 3, splits=0, falling=1, follow_up="short", seed=4).visits
    last = visits["time"] == 4
    visits["marker1"] = 100 * np.exp(visits["marker1"])
    visits["time"] = pd.Timestamp("2001-02-03") + pd.to_timedelta(visits["time"] * 365, "D")
    new = visits["subject"] > 40
    course = lk.fit_progression(visits[~new], subject="subject", time="time")
    found = course.forecast(visits[new & ~last], visits[new & last]).sel(biomarker="marker1")
    truth = visits.loc[new & last, "marker1"].to_numpy()
    assert np.mean(truth < found["lower"]) < 0.07 and np.mean(truth > found["upper"]) < 0.07
    assert found["mean"].mean() == pytest.approx(truth.mean(), rel=0.15)
    assert course.plot("forecast", subject=3).axes


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ({"subject": ["nobody"], "time": [1]}, "No visits are known of subject 'nobody'"),
        ({"subject": [1, 2], "time": [1, None]}, "Row 2 .* lacks"),
        ({"subject": [1], "time": ["2020-01-31"]}, "as numbers"),
        ({"subject": [1]}, "no column 'time'"),
    ],
)
def test_bad_rows_name_their_cause(three, rows, words):
    with pytest.raises(lk.InputError, match=words):
        three.forecast(None, pd.DataFrame(rows))


def test_the_figure_shows_the_visits_and_the_forecast(subtypes, three):
    past = subtypes.visits.query("subject == 99").head(3)
    (axes,) = three.plot("forecast", past=past, horizon=4, biomarkers="marker5").axes
    lines = {line.get_gid(): line for line in axes.lines}
    np.testing.assert_allclose(lines["visits"].get_ydata(), past["marker5"])
    end = three.forecast(past, pd.DataFrame({"subject": [99], "time": [6]}))
    np.testing.assert_allclose(lines["forecast"].get_xydata()[-1], [6, end["mean"][0, 4]])
