"""A run's reports: which are due, and what a worker does to make one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbformat import NotebookNode

from longpkit.batch.plan import fingerprint
from longpkit.batch.workers import Failure, Job
from longpkit.reports.finished_run import Run
from longpkit.reports.kernel import ReportError, warm_kernel
from longpkit.reports.notebooks import notebook_html, read_template
from longpkit.reports.run_files import fit_path


class Reports:
    """Jobs that make reports from one template."""

    def __init__(self, template: str | Path) -> None:
        self._notebook = read_template(template)
        self.stamp = fingerprint([[cell.cell_type, cell.source] for cell in self._notebook.cells])

    def jobs(self, run: Run, stamps: dict[str, str]) -> Iterator[tuple[str, Job]]:
        """For each of these targets, a job that gives its stamped page or a `Failure`."""
        for target, stamp in stamps.items():
            context = run.context(target)
            parameters = {"folder": str(run.folder), "target": target, "context": context}
            fit = fit_path(run.folder, context["file"]).read_bytes()
            yield target, partial(_page, self._notebook, parameters, fit, Path.cwd(), stamp)


def _page(
    template: NotebookNode, parameters: dict[str, Any], fit: bytes, start: Path, stamp: str
) -> str | Failure:
    """The page. The notebook runs in `start`, where the run was started, if this worker can see
    that; and on a copy of the fit, if it cannot see the run's folder."""
    name = parameters["context"]["file"]
    with TemporaryDirectory() as scratch, warm_kernel() as kernel:
        saved = fit_path(Path(parameters["folder"]), name)
        if not saved.is_file() or saved.read_bytes() != fit:
            saved, parameters = fit_path(Path(scratch), name), parameters | {"folder": scratch}
            saved.parent.mkdir()
            saved.write_bytes(fit)
        start = start if start.is_dir() else Path(scratch).parent
        try:
            return notebook_html(template, parameters, start, parameters["target"], kernel, stamp)
        except ReportError as error:
            return Failure(str(error))
