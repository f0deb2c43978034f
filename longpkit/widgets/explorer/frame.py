"""The explorer: one target at a time, with no code."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from longpkit.errors import InputError
from longpkit.widgets.toolkit.form import Form, close
from longpkit.widgets.toolkit.pieces import (
    Message,
    column,
    panel,
    row,
    sharing_layout,
    show,
    styled,
    text,
)
from longpkit.widgets.toolkit.runner import Runner

# The frame appears before the scientific libraries have loaded, so the pages are imported late.
if TYPE_CHECKING:
    from longpkit.core.gp.fitted import Fit
    from longpkit.core.selection.chosen import Selection
    from longpkit.study.study import Study
    from longpkit.widgets.explorer.data_page import DataPage
    from longpkit.widgets.explorer.export_page import ExportPage
    from longpkit.widgets.explorer.origin import Origin
    from longpkit.widgets.explorer.state import Exploration
    from longpkit.widgets.explorer.study_page import StudyPage
    from longpkit.widgets.explorer.workbench import Workbench


def explore(study: Any = None, target: str | None = None) -> Explorer:
    """Open the explorer, which shows itself as the last value of a notebook cell.

    Args:
        study: A `Study`, an `Analysis`, a finished run or its folder, the path of an analysis.toml,
            or the paths of one to three tables. Left out, it is a simulated demo study.
        target: The id or gene name to start on.
    """
    return Explorer(study, target)


class Explorer(w.Box):
    """The panel. `study`, `target`, `fit` and `result` follow what it shows."""

    def __init__(self, source: Any = None, target: str | None = None) -> None:
        self.message = Message()
        self.workbench: Workbench | None = None
        self.data_page: DataPage | None = None
        self.export_page: ExportPage | None = None
        self.study_page: StudyPage | None = None
        self._form, self._loader = Form(self.message), Runner(self._failed)
        self._after_failure: Callable[[], None] = lambda: None
        self.pages = self._form.on(
            w.ToggleButtons(options=["Data", "Explore", "Study", "Export"], value="Explore"),
            lambda _: self._show_page(),
        )
        self._about, self._body = styled(w.HTML(), "lk-grow lk-about"), column()
        header = row(text("longpkit", "lk-brand"), self._about, styled(self.pages, "lk-segments"))
        super().__init__([panel(styled(header, "lk-header"), self.message, self._body)])
        self._load(lambda: _open(source), lambda: self._rescue(source), target)

    @property
    def study(self) -> Study:
        return self._state.study

    @property
    def target(self) -> str:
        """The id of the target on view. Set it to an id or a gene name to go there."""
        return self._state.target

    @target.setter
    def target(self, name: str) -> None:
        found = str(self.study.target(name).name)
        self.message.guard(lambda: self._bench.go_to(found))()

    @property
    def result(self) -> Fit | Selection:
        """What is on view: a `Selection` after selection, and otherwise a `Fit`."""
        if self._state.result is None:
            raise InputError(f"{self.target} has no fit yet. Wait until the panel shows one.")
        return self._state.result

    @property
    def fit(self) -> Fit:
        """The fitted model on view. Its `method` is "ccd" while it is a preview."""
        from longpkit.widgets.explorer.state import fit_of

        return fit_of(self.result)

    def code(self) -> str:
        """Python code that gives `result`. Data that is in no file is saved in a new folder."""
        return self._keeper.code(self.result, self._state.choices, self._state.screen_options)

    def save_analysis(self, folder: str | Path) -> Path:
        """Write analysis.toml and the data into a new or empty folder, and return that file."""
        from longpkit.widgets.explorer.export import write_bundle

        (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Name a new folder.")
        return write_bundle(self._state.origin, self._state.choices, folder)

    def __repr__(self) -> str:
        return "<longpkit explorer: run this cell in JupyterLab to see it>"

    @property
    def _bench(self) -> Workbench:
        if self.workbench is None:
            raise InputError("No study is open yet. Wait until the panel shows one.")
        return self.workbench

    @property
    def _state(self) -> Exploration:
        return self._bench.state

    def _load(
        self,
        open_origin: Callable[[], Origin],
        after_failure: Callable[[], None],
        target: str | None = None,
    ) -> None:
        before = self.workbench.state if self.workbench else None

        def job(_: Any) -> Exploration:
            from longpkit.widgets.explorer.workbench import Exploration

            origin = open_origin()
            return before.moved_to(origin) if before else Exploration(origin, target)

        self._after_failure = after_failure
        self._about.value = "Reading the study…"
        self._loader.submit(job, self._opened)

    def _opened(self, state: Exploration) -> None:
        from longpkit.widgets.explorer.export import Keeper
        from longpkit.widgets.explorer.workbench import Workbench

        tab = self.workbench.tabs.bar.value if self.workbench else None
        if self.workbench is not None:
            self.workbench.stop()
        old = [page.box for page in (self.workbench, self.study_page, self.export_page) if page]
        self.study_page = None
        self.export_page, self._keeper = None, Keeper(state.origin)
        with sharing_layout():
            self.workbench = Workbench(state, self._form, self._result_changed)
        if state.origin.read_anew:
            self.workbench.tabs.bar.value = tab
        if self.data_page is not None:
            self.data_page.show(state.origin)
        self._show_page()
        for box in old:
            close(box)
        self._describe()
        if cautions := state.cautions:
            self.message.tell(cautions, "caution")

    def _failed(self, words: str) -> None:
        self._describe()
        self.pages.value = "Data"
        self.message.error(words)
        self._after_failure()

    def _rescue(self, source: Any) -> None:
        paths = source if isinstance(source, list | tuple) else [source]
        if self.data_page and all(isinstance(path, str | Path) for path in paths):
            self.data_page.rescue([Path(path) for path in paths])

    def _describe(self) -> None:
        self._about.value = ""
        if self.workbench is not None:
            study = self.study
            self._about.value = (
                f"<b>{escape(self._state.origin.name)}</b> · {len(study.samples):,} samples · "
                f"{study.samples[study.subject].nunique():,} subjects · "
                f"{study.targets.shape[1]:,} target{'s' * (study.targets.shape[1] != 1)}"
            )

    def _result_changed(self) -> None:
        if self.export_page is not None and self.pages.value == "Export":
            self.export_page.sync()
        if self.study_page is not None and self.pages.value == "Study":
            self.study_page.sync()

    def _show_page(self) -> None:
        origin, name = self._origin(), self.pages.value
        if name == "Data" and self.data_page is None:
            from longpkit.widgets.explorer.data_page import DataPage

            self.data_page = DataPage(self._form, self._load, self._origin, self._explore)
            if origin is not None:
                self.data_page.show(origin)
        elif self.data_page is not None and self.data_page.failed and origin is not None:
            self.data_page.show(origin)  # the user has left the files that could not be read
        if name == "Export" and self.export_page is None and origin is not None:
            from longpkit.widgets.explorer.export_page import ExportPage

            self.export_page = ExportPage(self._state, self._keeper, self._form)
        if name == "Study" and self.study_page is None and origin is not None:
            from longpkit.widgets.explorer.study_page import StudyPage

            self.study_page = StudyPage(self._state, self._form)
        self._result_changed()
        pages = {
            "Data": self.data_page,
            "Explore": self.workbench,
            "Study": self.study_page,
            "Export": self.export_page,
        }
        for key, page in pages.items():
            if page is not None:
                show(page.box, key == name)
        self._body.children = [page.box for page in pages.values() if page is not None]

    def _explore(self) -> None:
        self.pages.value = "Explore"

    def _origin(self) -> Origin | None:
        return self.workbench.state.origin if self.workbench else None


def _open(source: Any) -> Origin:
    from longpkit.widgets.explorer.origin import open_source

    return open_source(source)
