import warnings
from concurrent.futures import Future

import nbformat
import numpy as np
import pandas as pd
import pytest

import longpkit as lk
from longpkit.batch import running
from longpkit.batch.workers import Workers
from longpkit.reports.kernel import close_idle_kernels


class InThisProcess(Workers):
    """Spares a test the seconds that real workers take to start."""

    capacity = 1

    def _submit(self, job):
        future = Future()
        future.set_result(job())
        return future

    def _result(self, future):
        return future.result()

    def close(self):
        pass


@pytest.fixture(scope="session")
def make_study():
    """24 subjects at two ages. Cases are far higher in the first target and in no other."""

    def make(names=("A", "B")):
        rng = np.random.default_rng(0)
        subject = np.repeat(np.arange(24), 2)
        samples = pd.DataFrame(
            {
                "id": [f"s{number}" for number in subject],
                "age": np.tile([1.0, 2.0], 24),
                "group": np.where(subject % 2, "case", "control"),
                "surname": [f"Confidential{number}" for number in subject],
            }
        )
        values = rng.normal(size=(len(names), 48)).T
        for side in (0, 1):  # so that no target differs between the groups by chance
            values[subject % 2 == side] -= values[subject % 2 == side].mean(0)
        values[:, 0] += 8 * (subject % 2)
        with warnings.catch_warnings(action="ignore", category=lk.DataWarning):  # about surnames
            return lk.Study(samples, pd.DataFrame(values, columns=names), subject="id", time="age")

    return make


@pytest.fixture(scope="session")
def run_here():
    """`lk.run` in this process, on one covariate, and by default without reports."""

    def run(study, folder, **options):
        usual = {"covariates": {"group": "binary"}, "reports": "template" in options, "quiet": True}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(running, "LocalWorkers", lambda _: InThisProcess())
            return lk.run(study, folder, **usual | options)

    yield run
    close_idle_kernels()


@pytest.fixture
def no_workers(monkeypatch):
    monkeypatch.setattr(running, "LocalWorkers", lambda _: InThisProcess())
    yield
    close_idle_kernels()


@pytest.fixture(scope="session")
def make_template(tmp_path_factory):
    """A notebook with the usual parameters and these cells."""

    def make(*cells):
        new = nbformat.v4.new_code_cell
        first = new("folder = ''\ntarget = ''\ncontext = None", metadata={"tags": ["parameters"]})
        path = tmp_path_factory.mktemp("template") / "mine {x}.ipynb"
        nbformat.write(nbformat.v4.new_notebook(cells=[first, *map(new, cells)]), path)
        return path

    return make


@pytest.fixture(scope="session")
def written():
    """When each matching file of a folder was written."""
    return lambda folder, pattern: {p.name: p.stat().st_mtime_ns for p in folder.glob(pattern)}
