"""The loader of the real study, against a server on loopback."""

import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pandas as pd
import pytest

import longpkit as lk
from longpkit.datasets import liu


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """The path of the file that the loader is sent to."""
    (folder := tmp_path / "served").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as http:
        Thread(target=http.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(liu, "URL", f"http://127.0.0.1:{http.server_port}/{liu.NAME}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder / liu.NAME
        http.shutdown()


@pytest.fixture
def small(served, monkeypatch):
    """A simulated study, served in the layout of the real workbook."""
    study = lk.demo_study()
    with pd.ExcelWriter(served) as book:
        sheet = study.samples.rename(columns={"sinceOnset": "seroAge", "sex": "gender"})
        sheet.to_excel(book, sheet_name="X", index=False)
        study.targets.T.to_excel(book, sheet_name="Y", header=False)
        study.labels.rename("gene").to_excel(book, sheet_name="info", index_label="protein")
    monkeypatch.setattr(liu, "SHA256", hashlib.sha256(served.read_bytes()).hexdigest())
    return study


def test_it_is_downloaded_once_to_the_cache_and_credited(small, served, tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "mon café" / name)
    first = lk.liu_study()
    served.unlink()
    for study in (first, lk.liu_study()):
        np.testing.assert_allclose(study.targets, small.targets)
        assert "Liu et al. 2018" in repr(study)


def test_a_wrong_download_is_not_kept(served, tmp_path):
    served.write_bytes(b"<html>Sign in to use the wifi</html>")
    with pytest.raises(OSError, match="wrong checksum"):
        lk.liu_study(tmp_path / "cache")
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_failed_download_names_the_way_out(tmp_path):
    with pytest.raises(OSError, match=r"404.*save http.* yourself"):
        lk.liu_study(tmp_path / "cache")


def test_an_edited_copy_is_left_alone(small, tmp_path):
    (mine := tmp_path / liu.NAME).write_bytes(b"my edits")
    with pytest.raises(lk.InputError, match="not the published workbook"):
        lk.liu_study(tmp_path)
    assert mine.read_bytes() == b"my edits"


def test_the_real_workbook_gives_the_papers_analysis(shared_data, served, tmp_path):
    served.write_bytes((shared_data / "liu" / liu.NAME).read_bytes())
    study = lk.liu_study(tmp_path / "cache")
    assert study.targets.shape == (189, 1538) and study.samples["id"].nunique() == 21
    assert study.covariates == lk.read_analysis(shared_data / "liu" / "analysis.toml").covariates
