"""One run of awkwardly named targets, seen through each of its outputs."""

import csv
import re
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import xarray as xr
from bs4 import BeautifulSoup
from real_jupyterlab import browse

import longpkit as lk

NAMES = ["<b>", "007", "1E5", "NA", "A/B", "..", "P1;P2", "HLA-A*02*01", "=1+1", "Abc", "aBC"]
FLAT = '=HYPERLINK("x")'
CELLS = (
    "import longpkit as lk",
    "r = lk.Report(folder, target, context); r.finding(); r.reproduce()",
)


def read_page(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@pytest.fixture(scope="module")
def done(tmp_path_factory, make_study, make_template, run_here):
    study = make_study([*NAMES, FLAT])
    study.targets[FLAT] = 1.0
    study.derived_from = {"group": ("NA",)}
    folder, template = tmp_path_factory.mktemp("résultats à moi"), make_template(*CELLS)
    return study, template, run_here(study, folder, template=template)


def test_csv_has_the_promised_columns_and_q_values_over_the_tested_targets(done):
    study, _, run = done
    with (run.folder / "results.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["target"]: row for row in csv.DictReader(file)}
    assert list(rows) == [name.replace("=", "'=") for name in [*NAMES, FLAT]]
    assert list(rows["007"]) == ["target", "status", "model", "selected_group", "q_group"]
    assert [row["status"] for row in rows.values()][:-1] == ["ok"] * len(NAMES)
    assert "constant" in rows[f"'{FLAT}"]["status"]
    assert (rows["<b>"]["selected_group"], rows["NA"]["q_group"]) == ("True", "")
    smallest = lk.p_values(study, "<b>", {"group": "binary"})["group"]
    assert float(rows["<b>"]["q_group"]) == pytest.approx(smallest * (len(NAMES) - 1))


def test_workbook_and_dataset_keep_names_as_text(done):
    folder = done[2].folder
    workbook = openpyxl.load_workbook(folder / "results.xlsx")
    assert [cell.value for cell in workbook["Results"]["A"]][1:] == [*NAMES, FLAT]
    assert all(cell.data_type != "f" for sheet in workbook for row in sheet for cell in row)
    dataset = xr.load_dataset(folder / "results.nc")
    assert list(dataset["target"].data) == [*NAMES, FLAT]
    assert dataset["share"].sel(target=NAMES).sum("source").data == pytest.approx(1)


def test_each_name_has_its_own_report_which_links_back(done):
    run = done[2]
    paths = [run.report_path(name) for name in NAMES]
    assert len({path.name.lower() for path in paths}) == len(NAMES)
    for name, path in zip(NAMES, paths, strict=True):
        page = read_page(path)
        assert page.title.text == page.h1.text == name
        assert (path.parent / page.a["href"]).resolve() == run.folder / "index.html"


def test_reports_say_what_the_q_values_allow(done):
    run = done[2]
    assert list(run.hits().index) == ["<b>"]
    found = read_page(run.report_path("<b>")).select_one(".finding").text
    gap = re.search(r"up: group case minus group control is \+([\d.]+) \(95%", found)
    assert "<b> varies with group (q = " in found and float(gap[1]) == pytest.approx(8, abs=1)
    assert "varies with" not in read_page(run.report_path("007")).text
    assert "estimated from this target" in read_page(run.report_path("NA")).text


def test_an_effect_is_the_same_in_every_output(done):
    run = done[2]
    row = pd.read_csv(run.folder / "effects.csv").set_index("target").loc["<b>"]
    sheet = pd.read_excel(run.folder / "results.xlsx", "Effects").set_index("target").loc["<b>"]
    for other in (sheet, run.effects.iloc[0], run.load("<b>").fit.effects.iloc[0]):
        assert other[["size", "lower", "q"]].tolist() == pytest.approx(
            row[["size", "lower", "q"]].tolist()
        )
    shown = [f"{row[key]:+.3g}" for key in ("size", "lower", "upper")]
    index = read_page(run.folder / "index.html").select_one(".effects").text
    report = read_page(run.report_path("<b>")).select_one(".finding").text
    assert all(number in index and number in report for number in shown)
    assert "case − control" in index and "up" in index


def test_the_code_in_a_report_gives_its_fit_again(done, monkeypatch):
    run, names = done[2], {}
    monkeypatch.chdir(run.folder)
    exec(read_page(run.report_path("A/B")).select_one(".output pre").text, names)
    xr.testing.assert_identical(names["result"].fit.posterior, run.load("A/B").fit.posterior)


def test_the_folder_holds_no_unused_column_and_no_path(done):
    run = done[2]
    private = [b"Confidential", str(run.folder.parent).encode(), str(Path.cwd()).encode()]
    for path in filter(Path.is_file, run.folder.rglob("*")):
        assert not any(secret in path.read_bytes() for secret in private), path


def test_an_opened_run_is_the_run(done):
    study, _, run = done
    opened = lk.open_run(run.folder)
    pd.testing.assert_frame_equal(opened.table, run.table)
    assert opened.context("007") == run.context("007")
    assert (opened.study.targets.to_numpy() == study.targets.to_numpy()).all()
    assert lk.Report(run.folder, "007").context == run.context("007")
    with pytest.raises(lk.InputError, match="constant"):
        opened.load(FLAT)
    with pytest.raises(lk.InputError, match="-r target"):
        lk.Report(run.folder, 7)


def test_a_subset_keeps_the_tables_and_a_template_needs_no_refit(
    done, tmp_path, run_here, make_template, written
):
    study, template, first = done
    folder = shutil.copytree(first.folder, tmp_path / "moved")
    fits, reports = written(folder, "fits/*.json"), written(folder, "reports/*")
    run_here(study, folder, template=template)
    assert written(folder, "reports/*") == reports
    fewer = run_here(study, folder, targets=["<b>"])
    columns = first.table.columns.drop("status")
    pd.testing.assert_frame_equal(fewer.table[columns], first.table[columns])
    assert written(folder, "reports/*") == reports
    fewer = run_here(study, folder, targets=["<b>"], template=make_template("print(6 * 7)"))
    assert "42" in read_page(fewer.report_path("<b>")).main.text
    assert written(folder, "fits/*.json") == fits


def test_the_index_searches_sorts_and_links_offline(done, browser):
    run, problems = done[2], []
    with browse(browser, offline=True) as page:
        page.on("pageerror", lambda problem: problems.append(problem))
        page.on("requestfailed", lambda problem: problems.append(problem))
        page.goto((run.folder / "index.html").as_uri())
        names = page.locator("#targets tbody td:first-child")
        assert sorted(names.all_inner_texts()) == sorted([*NAMES, FLAT])
        page.locator("#headings").get_by_role("button", name="noise").click()
        noise = run.table["share_noise"][names.all_inner_texts()]
        assert noise.dropna().round(3).is_monotonic_decreasing and noise.index[-1] == FLAT
        page.select_option("#filter", label="group: findings")
        assert names.all_inner_texts() == ["<b>"]
        page.select_option("#filter", label="All targets")
        page.fill("#search", "a*02")
        assert names.all_inner_texts() == ["HLA-A*02*01"]
        names.get_by_role("link").click()
        assert page.locator("h1").inner_text() == "HLA-A*02*01"
        page.get_by_text("All targets").click()
        page.get_by_text("is constant").wait_for()
    assert not problems
