"""What was stored in format 1 opens whole."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import longpkit as lk
from longpkit.plots.catalogue import kinds_for
from longpkit.plots.style import compact_png

FOLDER = Path(__file__).with_name("format-1")
EXPECTED = json.loads((FOLDER / "expected.json").read_bytes())


def test_a_fit_keeps_its_values_and_its_zero_intercept():
    fit, expected = lk.load(FOLDER / "fit.nc"), EXPECTED["fit"]
    shares = fit.variance_explained.to_dict()
    assert shares == pytest.approx(expected["variance_explained"], abs=1e-6)
    assert float(fit.loo.sum()) == pytest.approx(expected["loo_sum"], abs=1e-4)
    found = fit.predict(pd.DataFrame(expected["predict"]["rows"]))
    for key in ("mean", "sd"):
        assert found[key].data == pytest.approx(expected["predict"][key], abs=1e-4)
    gaps = found["mean"].data[:2] - found["mean"].data[2:]
    assert fit.difference("group", times=[6, 24])["mean"].data == pytest.approx(gaps, abs=1e-4)


@pytest.mark.parametrize("name", ["fit", "stepwise", "inclusion"])
def test_results_plot_and_can_be_saved_again(name, tmp_path):
    result = lk.load(FOLDER / f"{name}.nc")
    assert name == "fit" or (result.method, result.selected) == (name, EXPECTED[name])
    assert all(compact_png(result.plot(kind)) for kind in kinds_for(result))
    result.save(tmp_path / "again.nc")
    old, new = (getattr(r, "fit", r) for r in (result, lk.load(tmp_path / "again.nc")))
    rows = old.data.samples.head(3)
    assert new.predict(rows).equals(old.predict(rows))


def test_a_run_opens_and_reports(tmp_path):
    run = lk.open_run(shutil.copytree(FOLDER / "run", tmp_path / "run"))
    assert {target: run.load(target).selected for target in run.targets} == EXPECTED["run"]
    assert list(run.study.targets) == run.targets
    assert "group" in " ".join(run.finding("SIM0004"))
    assert "3 targets" in repr(run)
    report = lk.Report(run.folder, "SIM0001")
    report.finding()
    report.figure("difference")
    report.reproduce()


def test_a_run_is_not_overwritten_unasked(tmp_path):
    run = lk.open_run(shutil.copytree(FOLDER / "run", tmp_path / "run"))
    again = {"reports": False, "quiet": True, "jobs": 1, "targets": "SIM0004"}
    with pytest.raises(lk.InputError, match="other data or settings"):
        lk.run(run.study, run.folder, **again)
    assert not lk.run(run.study, run.folder, replace=True, **again).failures
    assert not list(run.folder.glob("*edited*"))
