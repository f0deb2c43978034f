"""A trial with three arms and two events, in words, figures and predictions."""

import numpy as np
import pandas as pd
import pytest
from cohorts import cohort, offset, study_of

import longpkit as lk
from longpkit.plots.style import Plot
from longpkit.reports import report
from longpkit.reports.run_files import fit_path

FORMULA = "se(age) + categorical(arm) + categorical(id) + warped(onset) + warped(relapse)"


def fitted(gains, formula=FORMULA):
    study = cohort(subjects=18, level=0.1)
    samples, who = study.samples, pd.factorize(study.samples["id"])[0]
    arm = np.array(["Placebo", "Dose 5", "Dose 10"])[who % 3]
    samples = samples.assign(arm=arm, relapse=(samples["age"] - who).where(who > 7))
    targets = study.targets.add(np.array(gains)[who % 3], axis=0)
    return lk.fit(lk.Study(samples, targets, subject="id", time="age"), "y", formula, method="ccd")


@pytest.mark.parametrize("gains", [(0, 1, 4), (0, 3, 4)])
def test_arms_are_compared_with_placebo_whichever_stands_apart(gains):
    fit = fitted(gains)
    effect = fit.effects.set_index("covariate").loc["arm"]
    assert (effect["contrast"], effect["direction"]) == ("Dose 10 − Placebo", "up")
    panels = fit.plot("difference").axes
    assert [a.get_title() for a in panels] == ["Dose 5 minus Placebo", "Dose 10 minus Placebo"]
    for axes, gain in zip(panels, gains[1:], strict=True):
        (curves,) = (each for each in axes.collections if each.get_gid() == "curves")
        np.testing.assert_allclose(curves.get_segments()[0][:, 1], gain, atol=0.4)


def test_a_report_draws_every_event(tmp_path, monkeypatch):
    saved, shown = fit_path(tmp_path, "y"), []
    saved.parent.mkdir()
    fitted((0, 0, 0)).save(saved)
    monkeypatch.setattr(report, "display", shown.append)
    report.Report(tmp_path, "y", {"file": "y"}).figure("event")
    drawn = [figure.axes[0].get_xlabel() for figure in shown if isinstance(figure, Plot)]
    assert drawn == ["onset", "relapse"]


def test_predictions_speak_up_about_a_mistyped_arm_and_about_dates():
    fit = fitted((0, 1, 4))
    with pytest.warns(lk.DataWarning, match="not 'Dose-10'"):
        fit.predict(pd.DataFrame({"arm": ["Dose-10"]}), terms="arm")
    with pytest.raises(lk.InputError, match="holds dates"):
        fit.predict(pd.DataFrame({"age": pd.to_datetime(["2024-03-01"])}), terms="age")


def test_a_binary_kernel_on_three_arms_compares_one_with_the_rest():
    fit = fitted((0, 0, 4), "se(age) + binary(arm, on='Dose 10') + categorical(id)")
    (axes,) = fit.plot("difference").axes
    assert axes.get_title() == "arm Dose 10 minus the other levels"
    np.testing.assert_allclose(fit.difference("arm")["mean"], 4, atol=0.4)
    with pytest.raises(lk.InputError, match="only tells 'Dose 10' from the other levels"):
        fit.difference("arm", ("Dose 5", "Placebo"))


def test_subjects_without_a_label_do_not_count_as_controls():
    whole = cohort(offset, subjects=40, level=0.2)
    samples = whole.samples.assign(group=whole.samples["group"].mask(whole.samples["id"] < "s16"))
    formula = "se(age) + binary(group) + se(age)*binary(group) + categorical(id)"
    fit = lk.fit(study_of(samples, whole.targets["y"]), "y", formula, method="ccd")
    found = fit.difference("group")
    assert ((found["lower"] < 3) & (found["upper"] > 3)).all()
    assert fit.plot("difference").axes


def test_a_gross_outlier_is_pointed_out():
    study = cohort(lambda samples: 8.0 * (samples.index == 17))
    (note,) = lk.fit(study, "y", "categorical(id)").notes
    assert note.startswith("1 wild value set aside, most of all subject s03")
    (note,) = lk.fit(study, "y", "categorical(id)", likelihood="gaussian").notes
    assert note.startswith("1 sample far from what the others predict, most of all subject s03")
    assert not lk.fit(cohort(), "y", "categorical(id)").notes
