"""The panel for DP-MoSt."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as w

from longpkit.core.dpmost.course import Progression
from longpkit.core.dpmost.estimation import fit_progression
from longpkit.core.progress import Progress
from longpkit.errors import InputError
from longpkit.files import zipped
from longpkit.io.cells.tables import sheet_names
from longpkit.io.sources import Source
from longpkit.notes import DataWarning, count
from longpkit.reports.course_files import MODEL, REPORT, model_file, report_file, table_files
from longpkit.reports.progression_html import TABLES
from longpkit.reports.scripts import python_call
from longpkit.widgets.progression.course_form import ProgressionForm
from longpkit.widgets.progression.course_state import ProgressionState, demo_visits
from longpkit.widgets.toolkit.form import Form, close, offer
from longpkit.widgets.toolkit.pieces import (
    Download,
    Downloads,
    FigureView,
    Message,
    Task,
    column,
    field,
    figure_downloads,
    panel,
    row,
    say,
    screen_png,
    show,
    text,
)
from longpkit.widgets.toolkit.runner import PANEL_LOCK, Runner
from longpkit.widgets.toolkit.upload import Upload

VIEWS = {
    "Trajectories": "trajectories",
    "Splits": "splits",
    "Memberships": "memberships",
    "Disease time": "shifts",
    "Forecast": "forecast",
    "Priors": "priors",
    "Convergence": "convergence",
}
DETAILS = {
    "splits": ["numbers", "biomarkers", "covariates"],
    "memberships": ["crosstabs", "members"],
    "priors": ["labels"],
}
# A table with at most this many values is fitted as soon as it is opened.
QUICK_VALUES = 10_000


def explore_progression(
    visits: Any = None,
    *,
    subject: str | None = None,
    time: str | None = None,
    biomarkers: list[str] | None = None,
    sheet: str | None = None,
) -> ProgressionPanel:
    """A panel that fits and shows a disease course. Its `course` attribute is the result.

    `visits` is a DataFrame, a file or a `Study`; without it, the panel opens on a simulated cohort.
    Columns that are not named are guessed. They, and a workbook's `sheet`, can be changed in the
    panel.
    """
    made = ProgressionPanel()
    made.load(visits, sheet, subject, time, biomarkers)
    return made


class ProgressionPanel(w.Box):
    """Settings on the left, results on the right. `course` is the latest result, or None."""

    def __init__(self) -> None:
        self.course: Progression | None = None
        self._fitted: dict[str, Any] = {}
        self.message, self.finding, self.notes = Message(), Message(), Message()
        self.task, self._drawing = Task(self.message.error), Runner(self.message.error)
        self.fit_button = w.Button(description="Fit", button_style="primary")
        self.fit_button.on_click(self.message.guard(self.fit))
        self.tabs = w.Tab([w.Box() for _ in VIEWS], titles=list(VIEWS))
        self.tabs.observe(self.message.guard(self._draw), "selected_index")
        self.figure, self.details = FigureView(), w.HTML()
        self._source, self.stale, self._settings = text(), text(), column()
        self._code, self._form = w.HTML(), Form(self.message)
        self.sheet = self._form.menu([], lambda sheet: self.load(self._file, sheet))
        self.who = self._form.menu([], lambda _: self._draw())
        self._sheet_field, self._who_field = field("Sheet", self.sheet), field("Subject", self.who)
        exports = {
            "Tables": self._export(
                "progression-tables.zip", lambda course: zipped(table_files(course))
            ),
            "Model": self._export(MODEL, model_file),
            "Report": self._export(REPORT, report_file),
        }
        self.downloads = Downloads(exports, self.message)
        pictures = figure_downloads(self._current_figure, self.message)
        self._results = column(
            self.finding,
            self.notes,
            self.tabs,
            self._who_field,
            self.figure,
            self.details,
            row(text("Figure"), pictures, text("Results"), self.downloads),
            self._code,
        )
        side = column(
            self._source,
            Upload(self._uploaded, self.message),
            self._sheet_field,
            self._settings,
            row(self.fit_button, self.stale),
            classes="lk-card",
        )
        side.layout.width = "270px"
        main = column(self.message, self.task, self._results, classes="lk-grow")
        main.layout.flex = "1 1 420px"
        body = row(side, main)
        body.layout.align_items = "flex-start"
        super().__init__([panel(text("Disease course", "lk-title"), body)])

    def fit(self) -> None:
        """Fit with the current settings, in the background."""
        visits, arguments = self.state.table, self.state.arguments()
        if None in (arguments["subject"], arguments["time"]) or not arguments["biomarkers"]:
            raise InputError("Choose the subject column, the time column and some biomarkers.")

        def job(progress: Progress) -> Progression:
            # The result's notes repeat these warnings.
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                return fit_progression(visits, **arguments, progress=progress)

        self.message.clear()
        self.task.start("Fitting", job, partial(self._show, arguments))

    def load(self, visits: Any, sheet: str | None = None, *columns: Any) -> None:
        """Show other data. `columns` are the subject, the time and the biomarkers, if known."""
        name, sheets = "Your data", []
        if visits is None:
            visits, name = demo_visits(), "A simulated cohort"
        elif isinstance(visits, str | Path):
            self._file = Path(visits).expanduser()
            name, sheets = self._file.name, sheet_names(self._file)
            sheet = sheet or _likely_sheet(self._file, sheets)
            visits = Source(file=self._file, sheet=sheet)
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
            state = ProgressionState.open(visits, *columns)
        self.task.cancel()
        self.state, self.course = state, None
        for old in self._settings.children:
            close(old)
        self.form = ProgressionForm(state, self._changed, self.message)
        self._settings.children = [self.form]
        with self._form.quietly():
            offer(self.sheet, [(x, x) for x in sheets], sheet)
        show(self._sheet_field, len(sheets) > 1)
        say(self._source, f"{name}: {count(len(state.table), 'visit')}")
        say(self.stale, "")
        show(self._results, False)
        self.message.tell(["Check the columns, choose the biomarkers and press Fit."])
        # A quick failure of the fit must come after the cautions, or they would replace it.
        with PANEL_LOCK:
            if state.time and 0 < len(state.table) * len(state.directions) <= QUICK_VALUES:
                self.message.guard(self.fit)()
            if caught:
                self.message.tell((str(warning.message) for warning in caught), "caution")

    def _uploaded(self, paths: list[Path]) -> None:
        if len(paths) != 1:
            raise InputError("Drop one table, with a row per visit.")
        self.load(paths[0])

    def _changed(self) -> None:
        """A new β needs no new search, so it applies at once. All else waits for Fit."""
        course, wanted = self.course, self.state.arguments()
        if course is None:
            return
        same_search = wanted | {"beta": None} == self._fitted | {"beta": None}
        say(self.stale, "" if same_search else "The results are of earlier settings.")
        if same_search and (wanted != self._fitted or self.task.busy):
            job = partial(course.with_beta, wanted["beta"])
            self.task.start("Applying the prior", lambda _: job(), partial(self._show, wanted))

    def _show(self, arguments: dict[str, Any], course: Progression) -> None:
        self.course, self._fitted = course, arguments
        self.finding.tell([course.conclusion])
        with self._form.quietly():
            offer(self.who, [(str(x), str(x)) for x in course.visits.subjects], self.who.value)
        self.notes.tell(course.notes, "caution")
        code = escape(python_call("course = lk.fit_progression", "visits", **arguments))
        self._code.value = f"<details><summary>As code</summary><pre>{code}</pre></details>"
        show(self._results, True)
        self._draw()
        self._changed()

    def _current_figure(self) -> tuple[str, Callable[[], Any]]:
        kind = list(VIEWS.values())[self.tabs.selected_index]
        options = {"subject": self.who.value} if kind == "forecast" else {}
        return kind, partial(self._result().plot, kind, **options)

    def _draw(self) -> None:
        course, (kind, draw) = self._result(), self._current_figure()

        def done(made: tuple[bytes, str]) -> None:
            self.figure.show(made[0])
            self.details.value = made[1]

        self.figure.fade()
        show(self._who_field, kind == "forecast")
        self._drawing.submit(lambda _: (screen_png(draw()), _details(course, kind)), done)

    def _result(self) -> Progression:
        if self.course is None:
            raise InputError("There is no result yet. Press Fit.")
        return self.course

    def _export(self, name: str, make: Callable[[Progression], bytes]) -> Download:
        def prepare() -> Callable[[Progress], tuple[str, bytes]]:
            course = self._result()
            return lambda _: (name, make(course))

        return prepare


def _likely_sheet(path: Path, sheets: list[str]) -> str | None:
    """The first of several sheets that looks like visits, since a workbook often has a cover."""
    for sheet in sheets if len(sheets) > 1 else []:
        with suppress(InputError), warnings.catch_warnings(action="ignore", category=DataWarning):
            state = ProgressionState.open(Source(file=path, sheet=sheet))
            if state.subject and state.time and state.candidates:
                return sheet
    return None


def _details(course: Progression, kind: str) -> str:
    """The tables that go with a figure, as HTML."""
    return "".join(TABLES[name](course) for name in DETAILS.get(kind, []))
