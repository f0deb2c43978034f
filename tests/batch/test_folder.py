"""Resuming, and what a folder refuses."""

import errno
import json
import os
import shutil

import pandas as pd
import pytest

import longpkit as lk
from longpkit.batch import fit_job, running
from longpkit.batch.folder import MANIFEST


@pytest.fixture(scope="module")
def finished(tmp_path_factory, make_study, run_here):
    return run_here(make_study(), tmp_path_factory.mktemp("finished")).folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def test_other_settings_or_samples_are_refused(folder, make_study, run_here, written):
    before, study = written(folder, "**/*.[cnj]*"), make_study()
    with pytest.raises(lk.InputError, match=r"What changed: 'seed'\..*--replace"):
        run_here(study, folder, seed=1)
    study.samples.loc[0, "age"] = 1.5
    with pytest.raises(lk.InputError, match="What changed: 'samples'"):
        run_here(study, folder)
    assert written(folder, "**/*.[cnj]*") == before


def test_replace_refits_what_changed(folder, make_study, run_here, written):
    study = make_study()
    study.targets.loc[0, "B"] = 3.0
    with pytest.raises(lk.InputError, match="values or names of 'B'"):
        run_here(study, folder)
    (folder / "fits" / "notes.txt").write_bytes(b"mine")
    assert run_here(study, folder, replace=True).load("B").fit.data.values[0] == 3
    pd.testing.assert_frame_equal(
        lk.open_run(folder).load("A").fit.effects,
        lk.screen(study, ["group"]).effects[:1],
        check_dtype=False,
    )
    run = run_here(study, folder, replace=True, seed=1, targets="A")
    assert run.load("A").fit.seed == 1 and not (folder / "fits" / "B.nc").exists()
    assert (folder / "fits" / "notes.txt").read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["index.html", "results.csv", "fits/A.nc"])
def test_someone_elses_file_stops_a_run(name, tmp_path, make_study, run_here):
    (tmp_path / "fits").mkdir()
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(lk.InputError, match="no record of writing it"):
        run_here(make_study(), tmp_path, replace=True)
    assert (tmp_path / name).read_bytes() == b"mine"


def test_edits_and_foreign_reports_are_kept(folder, make_study, run_here, make_template):
    (folder / "results.xlsx").write_bytes(b"annotated")
    (folder / "reports").mkdir()
    (folder / "reports" / "A.html").write_bytes(b"mine")
    run = run_here(make_study(), folder, template=make_template("open(f'{folder}/absent.csv')"))
    assert (folder / "results-edited-1.xlsx").read_bytes() == b"annotated"
    assert run.failures["B"].endswith("No such file or directory: 'absent.csv'")
    run = run_here(make_study(), folder, template=make_template("1"))
    assert list(run.failures) == ["A"] and (folder / "reports" / "A.html").read_bytes() == b"mine"


def test_a_screen_alone_stores_no_values_and_is_not_made_twice(
    tmp_path, make_study, run_here, monkeypatch
):
    study = make_study([f"t{number}" for number in range(60)])
    first = run_here(study, tmp_path, screen_only=True)
    assert first.screen.pooled and list(first.hits().index) == ["t0"] and not first.failures
    assert (
        not list(tmp_path.glob("fits/t*")) and "not fitted" in (tmp_path / "index.html").read_text()
    )
    with pytest.raises(lk.InputError, match="holds no data"):
        _ = first.study
    monkeypatch.setattr(running, "screen", lambda *_, **__: pytest.fail("screened again"))
    run = run_here(study, tmp_path, targets="t0")
    pd.testing.assert_frame_equal(run.effects, first.effects)
    assert list(run.study.targets) == ["t0"] and len(run.table) == 60
    again = lk.select(run.study, "t0", screen=run.screen, **run.options)
    assert again.fit.posterior.equals(run.load("t0").fit.posterior)


def test_findings_are_fitted_and_reported_first(
    tmp_path, make_study, run_here, make_template, written
):
    study = make_study().with_targets(["B", "A"])
    run_here(study, tmp_path, template=make_template("1"))
    assert written(tmp_path, "reports/*")["A.html"] < written(tmp_path, "fits/*")["B.nc"]


def test_a_full_disk_loses_nothing(tmp_path, make_study, run_here, monkeypatch, written):
    study = make_study(["A", "B", "C"])
    folder = run_here(study, tmp_path, targets="A,B").folder
    before = written(folder, "fits/?.nc")

    def room_for_small_files(descriptor):
        if os.fstat(descriptor).st_size > 10_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", room_for_small_files)
        run_here(study, folder)
    assert written(folder, "fits/?.nc") == before and not list(folder.rglob("*partial"))
    assert lk.open_run(folder).load("B").target == "B"
    (folder / "fits" / "B.nc").write_bytes(b"cut short by a bad copy")
    run = run_here(study, folder)
    assert [run.load(name).target for name in "ABC"] == list("ABC")
    assert written(folder, "fits/?.nc")["A.nc"] == before["A.nc"]


def test_a_run_in_which_everything_fails_still_says_why(
    tmp_path, make_study, run_here, monkeypatch
):
    monkeypatch.setattr(fit_job, "select", lambda *_, **__: 1 / 0)
    run_here(make_study(), tmp_path)
    assert all("ZeroDivisionError" in why for why in lk.open_run(tmp_path).table["status"])


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 99}, "Upgrade"), ({"files": {"A": "../A"}}, "damaged")]
)
def test_a_manifest_is_checked(change, message, folder, make_study, run_here):
    manifest = json.loads((folder / MANIFEST).read_bytes())
    (folder / MANIFEST).write_text(json.dumps(manifest | change), encoding="utf-8")
    with pytest.raises(lk.InputError, match=message):
        run_here(make_study(), folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": "A,Z"}, "'Z'"),
        ({"targets": []}, "empty"),
        ({"sead": 1}, "Did you mean 'seed'"),
        ({"covariates": {"grup": "binary"}}, "Did you mean 'group'"),
        ({"jobs": 0}, "at least 1"),
        ({"template": __file__}, "not a Jupyter notebook"),
        ({"client": 8786}, "Client"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    options, message, tmp_path, make_study, run_here
):
    with pytest.raises(lk.InputError, match=message):
        run_here(make_study(), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
