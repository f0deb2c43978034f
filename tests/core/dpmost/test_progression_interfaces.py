"""The command, its report and the panel."""

from io import BytesIO
from zipfile import ZipFile

import pandas as pd
import pytest
from real_jupyterlab import browse, command, download, open_notebook, serve, write_notebook
from typer.testing import CliRunner

import longpkit as lk
from longpkit.cli import app
from longpkit.reports.course_files import check_folder
from longpkit.widgets.progression.course_state import ProgressionState

ODD_NAME = "=SUM(<i>*a*$b$)"


def test_command_turns_a_csv_into_a_report(visits, course, tmp_path):
    data, folder = tmp_path / "vis its.csv", tmp_path / "résultats"
    visits.rename(columns={"marker4": ODD_NAME}).to_csv(data, sep=";", decimal=",", index=False)
    options = ["--subject", "subject", "--time", "time", "--labels", "subtype", "-o", str(folder)]
    result = CliRunner().invoke(app, ["progression", str(data), *options], catch_exceptions=False)
    assert f"'marker3', '{ODD_NAME}' split" in result.output

    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 7 and "slow" in page and "28 (100%)" in page
    assert "&lt;i&gt;*a*$b$" in page and "<i>*a" not in page and tmp_path.name not in page
    shifts = pd.read_csv(folder / "subjects.csv")["time_shift"]
    assert shifts.tolist() == pytest.approx(course.time_shift.values, abs=0.01)
    assert pd.read_csv(folder / "biomarkers.csv")["biomarker"].iloc[-1] == f"'{ODD_NAME}"
    assert lk.load(folder / "progression.nc").splits == ["marker3", ODD_NAME]

    check_folder(folder)
    (folder / "subjects.csv").write_text("my notes", encoding="utf-8")
    again = CliRunner().invoke(app, ["progression", str(data), *options])
    assert isinstance(again.exception, lk.InputError) and "subjects.csv" in str(again.exception)
    assert (folder / "subjects.csv").read_text(encoding="utf-8") == "my notes"
    assert (folder / "report.html").exists()


def test_panel_guesses_the_roles_of_columns(visits):
    table = visits.assign(age=visits["time"] + 60, sex=visits["subject"] % 2)
    arguments = ProgressionState.open(table).arguments()
    assert (arguments["subject"], arguments["time"]) == ("subject", "time")
    assert arguments["biomarkers"] == ["marker1", "marker2", "marker3", "marker4"]
    assert arguments["labels"] == ["subtype", "sex"]
    few = table[table["subject"] <= 6].assign(
        patient=lambda rows: "Ada " + rows["subject"].astype(str)
    )
    state = ProgressionState.open(few, "subject")
    state.covariates = {"sex"}
    assert "patient" not in state.labels and state.arguments()["covariates"] == ["sex"]


def test_panel_in_a_browser(visits, browser, tmp_path):
    spoiled = visits.astype({"marker2": object})
    spoiled.loc[6, "marker2"] = "haemolysed"
    with pd.ExcelWriter(tmp_path / "visits.xlsx") as book:
        pd.DataFrame({"about": ["A study"]}).to_excel(book, sheet_name="cover", index=False)
        spoiled.to_excel(book, sheet_name="raw", index=False)
        visits.to_excel(book, sheet_name="checked", index=False)
    write_notebook(
        tmp_path / "a.ipynb", "import longpkit as lk\nlk.explore_progression('visits.xlsx')"
    )
    with serve(tmp_path) as lab, browse(browser) as page:
        open_notebook(page, lab, "a.ipynb")
        command(page, "notebook:run-all-cells")
        panel = page.locator(".lk-panel")
        panel.get_by_text("'marker2' has 'haemolysed' in data row 7").wait_for()
        panel.locator(".lk-field", has_text="Sheet").locator("select").select_option("checked")
        panel.get_by_text("'marker3', 'marker4' split the 40 subjects").wait_for()
        panel.locator(".lk-figure img").wait_for()
        panel.get_by_text("Memberships").click()
        panel.get_by_text("all subjects").wait_for()
        panel.get_by_text("Who belongs where").wait_for()
        panel.get_by_text("Forecast").click()
        panel.locator(".lk-field", has_text="Subject").last.locator("select").select_option("7")

        panel.get_by_label("marker2", exact=True).uncheck()
        panel.get_by_text("earlier settings").wait_for()
        panel.locator(".lk-row", has=page.get_by_label("marker1", exact=True)).last.locator(
            "select"
        ).select_option("falling")
        panel.get_by_role("button", name="Fit", exact=True).click()
        panel.get_by_text("earlier settings").wait_for(state="hidden")
        assert "directions={'marker1': 'falling'}" in panel.locator("pre").text_content()
        _, content = download(page, panel.get_by_role("button", name="Tables"))
        table = pd.read_csv(BytesIO(ZipFile(BytesIO(content)).read("biomarkers.csv")))
        assert table["biomarker"].tolist() == ["marker1", "marker3", "marker4"]

        panel.locator(".lk-field", has_text="Prior against").locator("select").select_option(
            "a number"
        )
        panel.locator("input[type=number]").select_text()
        page.keyboard.type("9000")
        page.keyboard.press("Enter")
        panel.get_by_text("No biomarker splits").wait_for()
