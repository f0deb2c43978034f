"""The parts of one target's report, as the notebook in `templates/` shows them."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from IPython.display import HTML, display

from longpkit import __version__
from longpkit.core.gp.effects import HIT
from longpkit.core.gp.fitted import Fit
from longpkit.core.selection.chosen import Selection
from longpkit.core.storage import load
from longpkit.errors import InputError
from longpkit.files import bundled
from longpkit.plots.catalogue import KINDS, applies, covariates_for
from longpkit.reports.findings import describe, q_values_of, show_q, terms_in_words, verdicts
from longpkit.reports.finished_run import open_run
from longpkit.reports.html import fill
from longpkit.reports.run_files import fit_path
from longpkit.reports.scripts import fit_call, select_call

if TYPE_CHECKING:
    from longpkit.core.dpmost.course import Progression

TEMPLATE = bundled("templates") / "report.ipynb"
_LIBRARIES = {name: version(name) for name in ("numpy", "scipy", "numba")}


class Report:
    """One target of the run in `folder`, for a report notebook. Nothing is refitted.

    Given only the path of a saved `Progression`, it reports on that disease course instead.

    Attributes:
        result: The saved `Selection` (or `Fit`), and `fit` its fit.
        context: What the run knows of the target, such as `context["q"]` by covariate.
    """

    def __new__(cls, folder: str | Path, *target: Any, **named: Any) -> Any:
        if target or named:
            return super().__new__(cls)
        from longpkit.reports.progression_html import CourseReport

        return CourseReport(folder)

    def __init__(
        self, folder: str | Path, target: str, context: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(target, str):
            raise InputError(
                f"The target must be text, not {target!r}. With papermill, pass it as "
                "`-r target NAME`: -p turns a name such as 007 into a number."
            )
        self.context = open_run(folder).context(target) if context is None else context
        self.result: Selection | Fit = load(fit_path(Path(folder), self.context["file"]))
        self.fit = self.result.fit if isinstance(self.result, Selection) else self.result

    def finding(self) -> None:
        """Show the title, what was found in plain words, and the evidence for each covariate."""
        selection = self.result if isinstance(self.result, Selection) else None
        self._show(
            "finding.html.j2",
            sentences=describe(self.result, self.context),
            selection=selection,
            verdicts=verdicts(selection, self.context) if selection else {},
            inclusion=selection.inclusion.to_dict("index") if selection else {},
            shares=self.fit.shares,
            q=q_values_of(self.fit, self.context),
        )

    def figure(self, kind: str, **options: Any) -> None:
        """Show `result.plot(kind, **options)` with a heading and how to read it, if the model has
        what that kind of figure needs. Without options, each event or group gets its figure."""
        if options or applies(kind, self.result):
            each = [] if options else [{"covariate": c} for c in covariates_for(kind, self.fit)]
            figures = [self.result.plot(kind, **chosen) for chosen in each or [options]]
            self._show("figure.html.j2", kind=KINDS[kind])
            for figure in figures:
                display(figure)

    def reproduce(self) -> None:
        """Show the model, its priors, and the code and versions that give this result again."""
        versions = {"longpkit": __version__, "Python": platform.python_version(), **_LIBRARIES}
        self._show(
            "reproduce.html.j2",
            code=self._code(),
            terms=terms_in_words(self.fit),
            versions=versions,
        )

    def _code(self) -> str:
        screened = self.fit.screened is not None
        if isinstance(self.result, Selection):
            options = {"covariates": self.result.covariates, **self.result.settings}
            call = select_call(self.fit.target, options, screened)
        else:
            call = fit_call(self.fit)
        if "tested" in self.context:
            reading = 'run = lk.open_run(".")  # from the folder that holds index.html\n'
            reading += "study, screen = run.study, run.screen"
        else:
            reading = "# `study` is your data, read and prepared as before"
            reading += ", and `screen` is what lk.screen gave." if screened else "."
        return f"import longpkit as lk\n\n{reading}\n{call}"

    def _show(self, name: str, **values: Any) -> None:
        shared = {"fit": self.fit, "context": self.context, "show_q": show_q, "hit": HIT}
        display(HTML(fill(name, **shared, **values)))


def write_report(
    result: Selection | Fit | Progression,
    path: str | Path,
    template: str | Path | None = None,
    *,
    context: Mapping[str, Any] | None = None,
) -> None:
    """Write one result's report as a single HTML file. It may be called from any thread.

    For a result of a run, `context` is `run.context(target)`.
    """
    # Imported here, since a report's own kernel never needs them.
    from longpkit.reports.course_files import write_course_report
    from longpkit.reports.notebooks import write_notebook_report

    if not isinstance(result, Selection | Fit):
        return write_course_report(result, path, Path(template) if template else None)
    with TemporaryDirectory() as scratch:
        saved = fit_path(Path(scratch), "result")
        saved.parent.mkdir()
        result.save(saved)
        context = {**(context or {}), "file": saved.stem}
        parameters = {"folder": scratch, "target": result.target, "context": context}
        write_notebook_report(
            template or TEMPLATE, parameters, Path(path), folder=Path.cwd(), title=result.target
        )


def copy_template(path: Path) -> None:
    """Write the built-in report notebook to a new file."""
    if path.exists():
        raise InputError(f"{path} exists. Choose another name.")
    path.write_bytes(TEMPLATE.read_bytes())
