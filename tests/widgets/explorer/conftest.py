import pytest

import longpkit as lk


@pytest.fixture(scope="session")
def small():
    """Three targets in 12 subjects: quick to fit, with an age trend and a difference of groups."""
    study = lk.simulate_study(
        3, effect_share=1, kinds=("offset",), effect_size=4, age_share=1, subjects=12, visits=5
    )
    samples = study.samples[["id", "age", "group"]]
    return lk.Study(samples, study.targets, subject="id", time="age", labels=study.labels)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Exports write beside the notebook, which is the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_pictures(monkeypatch):
    """For tests of everything but the figures, which take most of the time."""
    monkeypatch.setattr("longpkit.widgets.explorer.tabs.Tabs._draw", lambda self: None)


@pytest.fixture
def screened():
    """Lets panels screen their study, which takes most of the time of opening one."""


@pytest.fixture(autouse=True)
def unscreened(request, monkeypatch):
    if "screened" not in request.fixturenames:
        monkeypatch.setattr("longpkit.widgets.explorer.state.Exploration.can_screen", False)
