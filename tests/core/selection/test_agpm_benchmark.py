import importlib
import json
from pathlib import Path

import pytest


@pytest.fixture
def agpm(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return importlib.import_module("agpm")


def test_a_run_resumes_and_its_tables_count_what_was_selected(agpm, monkeypatch, tmp_path, capsys):
    seeds = []

    def choose(study, method, seed):
        seeds.append(seed)
        return study.true_covariates("y") if seed % 2 else ["diseaseAge", "age", "id"]

    monkeypatch.setattr(agpm, "choose", choose)
    monkeypatch.setattr(agpm, "warm_up", lambda method: None)
    results, image = tmp_path / "results.jsonl", tmp_path / "agpm.png"
    common = ["--methods", "ard", "--results", str(results)]
    agpm.main([*common, "--count", "1"])
    with results.open("a", encoding="utf-8") as file:
        file.write('\n{"seed": 10001, "sett')
    agpm.main([*common, "--count", "2"])
    assert seeds == [10_000] * 5 + [10_001] * 5
    assert json.loads(results.read_text(encoding="utf-8").splitlines()[-1])["model"] == "AGPM5"
    agpm.main([*common, "--count", "1", "--settings", "spacing", "--figure", str(image)])
    assert len(seeds) == 25
    printed = capsys.readouterr().out
    assert (
        "| GP-ARD | 2 | 50 (92) | 50 (88) | 50 (31) | 100 (47) | 50 (21) | 60.0 (55.8) |" in printed
    )
    assert "| GP-ARD | 2 | 50 (0) | 50 (2) | 50 (9) | 100 (71) | 100 (54) |" in printed
    assert "| AGPM3 | 2 | 0 (0) | 0 (60) | 50 (31) | 50 (1) | 0 (1) | 0 (7) |" in printed
    assert "| GP-ARD | 6 | 1 | 0 (88) | 0 (75) | 0 (41) | 100 (28) | 0 (21) |" in printed
    assert image.read_bytes().startswith(b"\x89PNG")
