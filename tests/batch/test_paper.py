"""What goes into a paper: the index's answers, the supplementary table and the methods."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted_study import COVARIATES, KINDS, screened
from real_jupyterlab import browse

import longpkit as lk
from longpkit.reports.findings import size_in_words, terms_in_words
from longpkit.reports.spreadsheets import csv_bytes, workbook

SETS = {"planted": list(KINDS.index[:12]), "others": [f"P{n}" for n in range(50, 80)]}


@pytest.fixture(scope="module")
def run(tmp_path_factory, run_here):
    folder = tmp_path_factory.mktemp("paper")
    return run_here(screened()[0], folder, covariates=COVARIATES, screen_only=True, gene_sets=SETS)


@given(st.lists(st.text("=+-@ '(a1,\"", min_size=1), min_size=1))
def test_a_csv_escapes_the_text_that_starts_as_a_formula_and_nothing_else(names):
    table = pd.DataFrame({"-name": names, "kind": pd.Categorical(names), "size": -1.5})
    heading, *rows = csv.reader(io.StringIO(csv_bytes(table).decode()))
    assert heading == ["'-name", "kind", "size"]
    assert rows == [[*["'" * (name[0] in "=+-@") + name] * 2, "-1.5"] for name in names]


def test_the_supplement_has_folds_times_patterns_and_sets(tmp_path):
    found = screened()[1]
    lk.write_supplement(found, tmp_path / "table.xlsx", SETS)
    sheets = pd.read_excel(tmp_path / "table.xlsx", None, engine="openpyxl")
    rows = sheets["Findings"].query("covariate == 'arm'").set_index("target")
    assert list(rows.index) == list(found.findings("arm")["target"])
    assert rows["fold_lower"].to_numpy() == pytest.approx(2 ** rows["lower"].to_numpy())
    assert rows.loc["P0", ["label", "when"]].tolist() == ["=1+1", "up throughout"]
    assert rows.loc["P20", "when"] == "up at age_months 4 to 12"
    assert sheets["Gene sets"].query("covariate == 'arm'")["set"].iloc[0] == "planted"
    assert sheets["About"]["value"][0] == lk.methods_paragraph(found, SETS)
    with pytest.raises(lk.InputError, match="xlsx or"):
        lk.write_supplement(found, tmp_path / "table.txt")


def test_an_open_interval_and_coded_levels_are_spelled_out():
    row = screened()[1].rows("arm").iloc[0].to_dict() | {
        "upper": np.inf,
        "first": "1",
        "second": "0",
    }
    assert "to +∞)" in size_in_words(row) and "at arm = 1 minus that at arm = 0" in size_in_words(
        row
    )
    book = openpyxl.load_workbook(io.BytesIO(workbook({"a": pd.DataFrame({"upper": [np.inf]})})))
    assert book["a"]["A2"].value == "inf"


def test_each_term_is_explained():
    formula = "constant(arm) + se(age_months)*binary(arm)"
    words = list(terms_in_words(lk.fit(screened()[0], "P0", formula, method="ccd")).values())
    assert "offset for all the samples" in words[0] and "differs by arm" in words[1]


def test_the_methods_say_what_was_done_and_no_more(run):
    study, found, _ = screened()
    text = lk.methods_paragraph(found)
    assert lk.methods_paragraph(lk.open_run(run.folder)) == lk.methods_paragraph(found, SETS)
    facts = ["200 targets in 168 samples from 24 subjects", "1 hidden factor ", "log2 scale"]
    facts += [f"{len(found.findings('arm'))} of 200 for arm", f"numpy {np.__version__}"]
    assert all(fact in text for fact in [*facts, "Nature Communications 10:1798"])
    assert "MCMC" not in text and "Gene sets" not in text
    forced = {"age_months": {"kernel": "se", "force": True}, "arm": "binary"}
    alone = lk.screen(study.with_targets("P100"), forced, seed=3, preset="longp")
    text = lk.methods_paragraph(alone)
    assert "each target alone" in text and "seed 3" in text and "not tested" in text
    assert "hidden" not in text and "Wang" not in text
    with pytest.raises(lk.InputError, match="tested alone"):
        alone.enrich("arm", SETS)


def test_the_index_links_its_volcano_keeps_its_state_and_fits_a_phone(run, browser):
    found, problems = screened()[1], []
    with browse(browser, offline=True) as page:
        page.on("pageerror", lambda problem: problems.append(problem))
        page.goto((run.folder / "index.html").as_uri())
        section = page.locator("section.effects", has=page.get_by_role("heading", name="arm"))
        assert "planted" in section.locator(".dataframe").inner_text()
        rows, hits = section.locator(".rows tbody tr"), found.findings("arm").set_index("target")
        ids = lambda: section.locator("tbody [title]").evaluate_all("x => x.map(e => e.title)")  # noqa: E731
        assert ids() == list(hits.index[:10]) and rows.locator("polyline").count() == 10
        section.get_by_role("button", name="Fold change").click()
        assert ids()[0] == hits["size"].idxmax()
        assert f"×{2 ** hits['size'].max():.2f}"[:4] in rows.first.inner_text()

        # The highest dot is the surest finding. A search hides its row, until it is picked.
        section.get_by_role("searchbox").fill("</scr")
        assert ids() == ["P1"] and "</script><b>" in rows.inner_text()
        canvas = section.locator("canvas")
        x, y = canvas.evaluate("""(canvas) => {
            const {width, height} = canvas, pen = canvas.getContext("2d");
            const {data} = pen.getImageData(0, 0, width, height);
            const redOverBlue = (n) => Math.abs(data[n] - data[n + 2]);
            const tinted = (_, n) => n % 4 == 0 && data[n + 3] && redOverBlue(n) > 90;
            const first = data.findIndex(tinted) / 4;
            return [first % width, first / width + 2];
        }""")
        canvas.click(position={"x": x, "y": y})
        assert section.locator(".picked [title]").get_attribute("title") == hits.index[0]

        page.select_option("#filter", label="arm: findings")
        section.get_by_role("combobox").select_option("down")
        before = ids()
        page.goto("about:blank")
        page.go_back()
        assert page.locator("#targets tbody tr").count() == len(hits) and ids() == before
        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not problems
