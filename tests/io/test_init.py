"""`longpkit init`."""

import pytest
from clean_study import LONG, SAMPLES, TARGETS, WIDE, assert_clean
from typer.testing import CliRunner

import longpkit as lk
from longpkit.cli import app


def init(*arguments):
    return CliRunner().invoke(app, ["init", *map(str, arguments)], catch_exceptions=False).output


@pytest.mark.parametrize(
    "tables", [[WIDE], [LONG], [TARGETS.T.reset_index(), SAMPLES.reset_index()]]
)
def test_the_written_file_reads_the_same_study(tables, save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = init(*(save(table, f"{i}.csv") for i, table in enumerate(tables)))
    assert "24 samples from 6 subjects" in shown and "on: 'case'" in shown
    analysis = lk.read_analysis(tmp_path / "analysis.toml")
    kernels = {name: table["kernel"] for name, table in analysis.covariates.items()}
    assert kernels == {"age": "se", "group": "binary", "site": "categorical"}
    assert_clean(analysis.read_study())


def test_settings_are_applied_and_written(save, tmp_path):
    data = save(WIDE.assign(onset=WIDE["id"].map({"K2": 4, "K4": 9})))
    init(data, "-o", tmp_path / "new", "--set", "min_observed=1", "--set", "events.since=onset")
    study = lk.read_study(tmp_path / "new" / "analysis.toml")
    assert list(study.targets) == ["P02"]
    assert study.covariates["since"] == {"kernel": "warped"}


def test_an_existing_file_is_never_replaced(save):
    mine = save("# mine", "analysis.toml")
    with pytest.raises(lk.InputError, match="already exists"):
        init(save(WIDE), "-o", mine)
    assert mine.read_text(encoding="utf-8") == "# mine"


def test_a_study_without_a_subject_or_without_a_time(save, tmp_path):
    mice = WIDE.assign(id=range(24)).rename(columns={"id": "mouse"})
    with pytest.raises(lk.InputError, match=r'holds the subject.*"none"'):
        init(save(mice), "-o", tmp_path / "a.toml")
    init(save(mice), "-o", tmp_path / "a.toml", "--subject", "none")
    analysis = lk.read_analysis(tmp_path / "a.toml")
    assert (analysis.subject, analysis.time) == (None, "age")
    init(save(WIDE.drop(columns="age")), "-o", tmp_path / "b.toml", "--time", "none")
    study = lk.read_study(tmp_path / "b.toml")
    assert (study.subject, study.has_time) == ("id", False)
    assert_clean(study, SAMPLES.drop(columns="age"))
