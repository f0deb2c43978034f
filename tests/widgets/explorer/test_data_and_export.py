"""Getting data into the panel, and the work out of it."""

import gc
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import longpkit as lk
from longpkit.reports.findings import show_q
from longpkit.widgets.explorer import export
from longpkit.widgets.lab import launch as lab

pytestmark = pytest.mark.usefixtures("no_pictures")


def data_page(explorer):
    explorer.pages.value = "Data"
    return explorer.data_page


def upload(explorer, files):
    """Send files as upload.js does."""
    take = data_page(explorer).upload._handle_custom_msg
    take({"step": "start", "bytes": sum(map(len, files.values()))}, [])
    for name, content in files.items():
        for part in (content[:100], content[100:]):
            take({"step": "part", "name": name}, [memoryview(part)])
    take({"step": "end"}, [])


def exported(explorer, monkeypatch, label):
    """Click a download button, and return what it hands to the browser."""
    explorer.pages.value = "Export"
    saved, page = [], explorer.export_page
    (files,) = (row for row in (page.target_files, page.study_files) if label in row.buttons)
    monkeypatch.setattr(files, "save", lambda name, content: saved.append(content))
    files.buttons[label].click()
    assert saved, explorer.message.value
    return saved[0]


def wide(study):
    return study.samples.join(study.targets)


def from_frames(small):
    samples = small.samples.assign(id=small.samples["id"].str.replace("S", "0"))
    return lk.explore(lk.Study(samples, np.exp(small.targets / 7), subject="id", time="age"))


def from_upload(small):
    explorer = lk.explore(small)
    upload(explorer, {"my étude.csv": wide(small).to_csv(index=False, sep=";").encode()})
    return explorer


def from_lone_table(small):
    table = wide(small).assign(bmi=np.random.default_rng(0).normal(20, 2, len(small.samples)))
    table.to_csv("wide.csv", index=False)
    covariates = {"age": "se", "group": "binary", "bmi": "se"}
    analysis = lk.Analysis(subject="id", time="age", samples="wide.csv", covariates=covariates)
    explorer = lk.explore(analysis)
    explorer.workbench.covariates.rows["bmi"].use.value = "out"
    return explorer


@pytest.mark.parametrize("opened", [from_frames, from_upload, from_lone_table])
def test_exports_reproduce_the_selection_after_the_panel_is_gone(
    small, monkeypatch, opened, screened
):
    explorer = opened(small)
    explorer.workbench.covariates.products.children[1].value = False
    explorer.workbench.select.click()
    shown, targets = explorer.result, explorer.study.targets
    (elsewhere := Path("downloads/deep")).mkdir(parents=True)
    (elsewhere / "analysis.toml").write_bytes(exported(explorer, monkeypatch, "analysis.toml"))
    script = exported(explorer, monkeypatch, "Python script")
    Path("a.zip").write_bytes(exported(explorer, monkeypatch, "Zip with the data"))
    if scratch := explorer.workbench.state.origin.scratch:
        scratch.cleanup()
    gc.collect()
    monkeypatch.chdir("downloads")
    shutil.unpack_archive("../a.zip", "unpacked")
    for folder in ("unpacked", "deep"):
        analysis = lk.read_analysis(f"{folder}/analysis.toml")
        study = analysis.read_study()
        pd.testing.assert_frame_equal(
            *(table.reset_index(drop=True) for table in (study.targets, targets)), check_exact=True
        )
    exec(script, names := {})
    for again in (names["result"], lk.select(study, shown.target, **analysis.select_options())):
        assert again.settings["barred"] == ["age*id"]
        assert again.fit.posterior.equals(shown.fit.posterior)


def test_the_code_of_a_preview_gives_that_preview_and_writes_nothing(screened):
    explorer = lk.explore(target="SIM0002")
    exec(explorer.code(), names := {})
    assert names["result"].posterior.equals(explorer.fit.posterior)
    assert not list(Path().iterdir())


def test_an_exported_analysis_loads_back_with_or_without_its_data(small):
    explorer = lk.explore(small)
    explorer.workbench.covariates.rows["group"].kernel.value = "zerosum"
    state = explorer.workbench.state
    toml = explorer.save_analysis("saved").read_bytes()
    with pytest.raises(lk.InputError, match="not empty"):
        explorer.save_analysis("saved")
    for files in ({"a.zip": export.zipped_bundle(state.origin, state.choices)}, {"a.toml": toml}):
        other = lk.explore(small.with_targets(small.targets.columns[1:]))
        upload(other, files)
        assert other.workbench.state.choices.options() == state.choices.options()
        assert other.study.targets.shape[1] == (2 if "a.toml" in files else 3)
    assert "settings now apply" in other.message.value


def test_preparation_is_applied_and_keeps_the_choices(small):
    raw = 2 ** (small.targets - 20)
    raw.iloc[10:, 2] = np.nan
    onset = small.samples["group"].map({"case": 30.0}) + small.samples["id"].str[1:].astype(int)
    small.samples.assign(onset=onset).join(raw).to_csv("raw.csv", index=False)
    explorer = lk.explore("raw.csv")
    explorer.workbench.covariates.rows["group"].use.value = "force"
    page = data_page(explorer)
    (
        page.settings.preparation.controls["log"].value,
        page.settings.min_observed.value,
        page.settings.event_column.value,
    ) = "log10", "50", "onset"
    page.apply.click()
    np.testing.assert_allclose(explorer.study.targets, np.log10(raw.iloc[:, :2]))
    np.testing.assert_allclose(explorer.study.samples["sinceEvent"], small.samples["age"] - onset)
    assert "warped(sinceEvent" in str(explorer.fit.model)
    assert "onset" not in explorer.fit.model.covariates
    assert explorer.workbench.state.choices.use("group") == "force"
    page.settings.events.children[0].value = False
    page.apply.click()
    assert "sinceEvent" not in explorer.fit.model.covariates
    page.settings.time_origin.value = "subject"
    page.apply.click()
    first = small.samples.groupby("id")["age"].transform("min")
    np.testing.assert_allclose(explorer.study.samples["age"], small.samples["age"] - first)


def test_a_visit_label_is_left_out_once_it_repeats_the_time():
    who, visit = np.repeat(np.arange(8), 4), np.tile(np.arange(4), 8)
    table = {"id": who, "day": 50 * who + 30 * visit, "stage": np.array(list("abcd"))[visit]}
    pd.DataFrame(table | {"P1": np.sin(np.arange(32))}).to_csv("visits.csv", index=False)
    explorer = lk.explore("visits.csv")
    assert "stage" in explorer.fit.model.covariates
    page = data_page(explorer)
    page.settings.time_origin.value = "subject"
    page.apply.click()
    assert "stage" not in explorer.fit.model.covariates


def test_a_column_of_a_wide_table_can_change_sides(small):
    wide(small).to_csv("wide.csv", index=False)
    explorer, name = lk.explore("wide.csv"), small.targets.columns[2]
    page = data_page(explorer)
    page.misread.value = name
    page.apply.click()
    assert name in explorer.fit.model.covariates
    assert name not in explorer.study.targets
    page.misread.value = name
    assert name not in explorer.fit.model.covariates
    assert name in explorer.study.targets


def test_a_study_in_memory_can_be_prepared(small):
    explorer = lk.explore(small)
    page = data_page(explorer)
    for log, expected in [("ln", np.log(small.targets)), ("none", small.targets)]:
        page.settings.preparation.controls["log"].value = log
        page.apply.click()
        np.testing.assert_allclose(explorer.study.targets, expected)
    assert explorer.study.labels.equals(small.labels)


def test_an_export_of_a_study_in_memory_keeps_its_unit(small):
    logged = lk.Study(
        small.samples, small.targets, subject="id", time="age", preparation={"log": "ln"}
    )
    saved = lk.read_study(lk.explore(logged).save_analysis("saved"))
    assert saved.unit == "ln"
    np.testing.assert_array_equal(saved.targets, logged.targets)


def test_columns_that_cannot_be_guessed_are_asked_for(small):
    table = wide(small).rename(columns={"id": "qq", "age": "zz"})
    table.sample(frac=1, random_state=0).assign(yy=table["zz"] ** 2).to_csv("odd.csv", index=False)
    explorer = lk.explore("odd.csv")
    assert explorer.pages.value == "Data"
    assert "Cannot tell" in explorer.message.value
    page = explorer.data_page
    page.settings.subject.value, page.settings.time.value = "qq", "zz"
    page.apply.click()
    assert (explorer.fit.data.subject, explorer.fit.data.time) == ("qq", "zz")


@pytest.mark.parametrize("files", [{"a.csv": b""}, {"a.xlsx": b"junk"}, {"a.toml": b"= ="}])
def test_a_bad_upload_is_refused_and_the_study_stays(small, files):
    explorer = lk.explore(small)
    upload(explorer, files)
    assert "lk-error" in explorer.message.value
    assert "That did not work" not in explorer.message.value
    assert explorer.study is small


def test_files_dropped_in_turn_add_up_and_outlast_the_panel(small):
    sheet = small.samples.assign(bmi=np.random.default_rng(0).normal(20, 2, len(small.samples)))
    labels = pd.Index([f"x{n}" for n in range(len(sheet))], name="sample")
    tables = {"sheet.csv": sheet, "matrix.csv": small.targets}
    files = [{name: t.set_axis(labels).to_csv().encode()} for name, t in tables.items()]
    for order in (files, files[::-1]):
        explorer = lk.explore(small)
        for file in order:
            upload(explorer, file)
        assert (
            list(explorer.study.targets) == list(small.targets) and "bmi" in explorer.study.samples
        )
    study = explorer.study
    upload(explorer, files[0] | {"notes.csv": b"topic,remark\nfreezer,cold\nlunch,warm\n" * 2})
    assert "notes.csv" in explorer.message.value and "lk-error" in explorer.message.value
    assert explorer.study is study
    del explorer
    gc.collect()
    page = data_page(later := lk.explore(small))
    for chip in page.uploads.children[:2]:
        chip.value = True
    page.open_uploads.click()
    np.testing.assert_allclose(later.study.targets, small.targets)


def test_a_whole_study_that_is_dropped_replaces_the_last(small):
    explorer = from_upload(small)
    upload(explorer, {"other.csv": wide(small).iloc[:40].to_csv(index=False).encode()})
    assert len(explorer.study.samples) == 40


def test_apply_keeps_the_work_that_still_holds(small, screened):
    explorer = from_upload(small)
    explorer.workbench.select.click()
    explorer.workbench.pin.click()
    selection, page = explorer.result, data_page(explorer)
    page.apply.click()
    assert explorer.result is selection
    page.settings.preparation.controls["log"].value = "ln"
    page.apply.click()
    assert explorer.result.method == "ccd" and "no longer apply" in explorer.message.value
    assert explorer.workbench.state.pinned is selection.fit.model


def test_the_settings_that_errors_name_are_on_the_page(small):
    days = pd.to_datetime({"year": 2024, "day": 1 + np.arange(60) % 5, "month": 3})
    sheet = small.samples.drop(columns="age").assign(date=days.dt.strftime("%d/%m/%Y").array)
    with pd.ExcelWriter("book.xlsx") as book:
        sheet.assign(sample=[f"a{n}" for n in range(60)]).to_excel(
            book, sheet_name="visits", index=False
        )
        for name, values in {"raw": small.targets + 1, "clean": small.targets}.items():
            labelled = values.assign(sample=[f"b{n}" for n in range(60)])
            labelled.to_excel(book, sheet_name=name, index=False)
    explorer = lk.explore("book.xlsx")
    settings = explorer.data_page.settings
    for named, control, label in [
        ("sheet", settings.targets, "book.xlsx (sheet clean)"),
        ("match", settings.layout.controls["match"], "position"),
        ("day_first", settings.preparation.controls["day_first"], "yes"),
    ]:
        assert named in explorer.message.value
        control.label = label
        explorer.data_page.apply.click()
    explorer.data_page.apply.click()
    assert "lk-error" not in explorer.message.value
    np.testing.assert_allclose(explorer.study.targets, small.targets)
    assert np.ptp(explorer.study.samples["date"]) == 4


@pytest.mark.parametrize("in_memory", [False, True])
def test_the_subject_and_the_time_can_be_none(small, in_memory, screened):
    wide(small).to_csv("wide.csv", index=False)
    explorer = lk.explore(small if in_memory else "wide.csv")
    page = data_page(explorer)
    page.settings.subject.value = page.settings.time.value = "none"
    for _ in range(2):
        page.apply.click()
        assert "lk-error" not in explorer.message.value
        samples, data = explorer.study.samples, explorer.fit.data
        assert samples[data.subject].is_unique and samples[data.time].nunique() == 1


def test_an_export_has_the_data_on_view_though_the_file_has_changed(small, monkeypatch):
    wide(small).to_csv("wide.csv", index=False)
    explorer = lk.explore("wide.csv")
    wide(small).iloc[:30].to_csv("wide.csv", index=False)
    Path("a.zip").write_bytes(exported(explorer, monkeypatch, "Zip with the data"))
    shutil.unpack_archive("a.zip", "unpacked")
    assert len(lk.read_study("unpacked/analysis.toml").samples) == 60
    exec(explorer.code(), names := {})
    assert names["result"].posterior.equals(explorer.fit.posterior)


@pytest.fixture(scope="module")
def run(small, tmp_path_factory):
    study = lk.Study(
        small.samples, 2**small.targets, subject="id", time="age", preparation={"log": "log2"}
    )
    return lk.run(study, tmp_path_factory.mktemp("run"), jobs=1, reports=False, quiet=True)


def test_a_refit_of_a_run_says_so_and_has_a_way_back(run, monkeypatch, screened):
    explorer = lk.explore(run)
    bench, page = explorer.workbench, data_page(explorer)
    assert "modelled as log2" in page.summary.value
    assert explorer.study.notes == run.about["cautions"] + run.about["notes"]
    bench.covariates.rows["group"].kernel.value = "zerosum"
    assert "not the run" in bench.outcome.value and "earlier settings" in bench.outcome.value
    bench.select.click()
    assert "earlier settings" not in bench.outcome.value
    assert bench.state.screen.covariates["group"]["kernel"] == "zerosum"
    bench.back.click()
    assert bench.state.screen is run.screen
    bench.sample.click()
    assert "not refitted" not in bench.outcome.value
    bench.back.click()
    assert "not refitted" in bench.outcome.value
    assert explorer.fit.posterior.equals(run.load(explorer.target).fit.posterior)
    report = exported(explorer, monkeypatch, "HTML report").decode()
    assert f"q = {show_q(run.context(explorer.target)['q']['group'])}" in report
    assert "lk.open_run" in report


def test_a_finished_run_is_browsed_without_fitting(run, monkeypatch):
    for name in ("fit", "select"):
        monkeypatch.setattr(lk, name, lambda *a, **k: pytest.fail("refitted"), raising=False)
    explorer = lk.explore(run.folder)
    finder = explorer.workbench.finder
    finder.among.value = next(name for name, _ in finder.among.options if name.startswith("group"))
    seen = []
    for _ in finder.matches.options:
        seen.append(explorer.result.target)
        assert explorer.fit.posterior.equals(run.load(explorer.target).fit.posterior)
        finder.next.click()
    assert seen == list(run.hits("group").index) != []


def test_a_study_is_screened_and_ranked_without_a_run(screened):
    study = lk.simulate_study(60, kinds="offset", effect_size=3, subjects=16, visits=4, missing=0)
    explorer = lk.explore(study)
    finder, state = explorer.workbench.finder, explorer.workbench.state
    finder.among.value = next(name for name, _ in finder.among.options if name.startswith("group"))
    assert study.truth["group"][explorer.target]
    assert "q-values in the whole study" in explorer.workbench.outcome.value
    assert state.screen.pooled and explorer.fit.data.removed is not None
    exec(explorer.code(), names := {})
    assert names["result"].components.equals(explorer.fit.components)


def test_lab_reuses_its_own_notebook_and_overwrites_none(tmp_path):
    (mine := tmp_path / "explorer.ipynb").write_text("my notes", encoding="utf-8")
    (data := Path("it's é.csv")).touch()
    first = lab.notebook_for(lab.cell_source([]), tmp_path)
    edited = first.read_text(encoding="utf-8").replace('"cells"', '"mine": 1, "cells"')
    first.write_text(edited, encoding="utf-8")
    assert lab.notebook_for(lab.cell_source([]), tmp_path) == first != mine
    assert lab.notebook_for(lab.cell_source([data]), tmp_path) not in (first, mine)
    assert [path.read_text(encoding="utf-8") for path in (mine, first)] == ["my notes", edited]
    assert repr(data.name) in lab.cell_source([data])
    with pytest.raises(lk.InputError, match="no file"):
        lab.cell_source([Path("absent.csv")])


@pytest.mark.parametrize("likelihood", ["censored", "beta_binomial"])
def test_the_kind_of_values_reaches_the_fit_and_the_export(small, likelihood):
    values = small.targets.iloc[:, :1]
    if likelihood == "censored":
        values = values.astype(object).mask(values < values.quantile(0.2), "<15.5")
    else:
        values = values.rank(pct=True).mul(20).round()
    explorer = lk.explore(lk.Study(small.samples, values, subject="id", time="age"))
    if likelihood == "beta_binomial":
        page = data_page(explorer)
        page.settings.preparation.controls["trials"].value = "20"
        page.apply.click()
    assert explorer.fit.likelihood == likelihood
    previews = []
    for choice in ("auto", "gaussian"):
        explorer.workbench.covariates.likelihood.value = choice
        exec(explorer.code(), names := {})
        assert names["result"].posterior.equals(explorer.fit.posterior)
        previews.append(explorer.fit.posterior)
    assert not previews[0].equals(previews[1])
