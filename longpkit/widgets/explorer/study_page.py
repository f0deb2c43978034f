"""The page of the whole study: each covariate's findings, and what a paper needs of them."""

from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from longpkit.core.progress import Progress
from longpkit.errors import InputError
from longpkit.notes import show_q
from longpkit.plots.catalogue import SCREEN_KINDS
from longpkit.reports.html import table_html
from longpkit.reports.methods import methods_paragraph
from longpkit.reports.supplement import findings_table, supplement_bytes
from longpkit.widgets.explorer.export import file_stem
from longpkit.widgets.explorer.state import Exploration
from longpkit.widgets.toolkit.form import Form, number, offer
from longpkit.widgets.toolkit.pieces import (
    Downloads,
    FigureView,
    Task,
    column,
    field,
    figure_downloads,
    row,
    screen_png,
    show,
    text,
)
from longpkit.widgets.toolkit.upload import Upload

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from longpkit.core.screen.screened import Screen

SETS, METHODS, MOST_ROWS = "sets", "methods", 100
VIEWS = {kind.title: name for name, kind in SCREEN_KINDS.items()}
VIEWS |= {"Gene sets": SETS, "Methods": METHODS}
_COLUMNS = ["target", "label", "size", "lower", "upper", "fold_change", "peak", "q", "pattern"]


class StudyPage:
    """One view at a time of the latest screen. The work runs in the background."""

    def __init__(self, state: Exploration, form: Form) -> None:
        self._state, self._task = state, Task(self._failed)
        self._gene_sets: Path | None = None
        self._drawn: Callable[[], Figure] | None = None
        self._of: Screen | None = None
        self.covariate = form.menu([], self.refresh)
        self.view = form.menu(VIEWS.items(), self.refresh)
        self.size = form.entry(self.refresh, value="0.5")
        self.subjects = form.entry(self.refresh, value="20, 40, 80")
        self.visits = form.entry(self.refresh, placeholder="as in this study")
        self.upload = Upload(self.use_gene_sets, form.message)
        self._power = row(
            field("Size of the effect", self.size),
            field("Subjects in all", self.subjects),
            field("Visits", self.visits),
        )
        self.figure, self.words = FigureView(), w.HTML()
        self.figure_files = figure_downloads(self._current, form.message)
        self.files = Downloads({"Supplementary table": self._supplement}, form.message)
        menus = row(field("Covariate", self.covariate), field("Show", self.view), self.files)
        parts = self._power, self.upload, self._task, self.figure, self.figure_files, self.words
        self.box = column(text("The whole study", "lk-heading"), menus, *parts, classes="lk-card")

    def sync(self) -> None:
        """Take up a screen that is new."""
        if self._state.screen is not self._of or self._of is None:
            self._of = found = self._state.screen
            names = [] if found is None else list(found.details["covariate"].unique())
            names.sort(key=lambda name: name == self._state.study.time)
            offer(self.covariate, [(name, name) for name in names], self.covariate.value)
            self.refresh()

    def use_gene_sets(self, paths: list[Path]) -> None:
        if len(paths) != 1:
            raise InputError("Choose one GMT file.")
        self._gene_sets = paths[0]
        self.refresh()

    def refresh(self, _: object = None) -> None:
        view, name, found = self.view.value, self.covariate.value, self._of
        show(self._power, view == "power")
        show(self.upload, view == SETS)
        self._task.cancel()
        self._failed("")
        if found is None or name is None:
            self.figure.clear("There is no screen of the study yet. Explore shows its progress.")
        elif view == SETS and self._gene_sets is None:
            self.figure.clear("Choose a GMT file: on each line a set's name, a note and its genes.")
        else:
            options = self._design() if view == "power" else {}
            options |= {"study": self._state.study} if view == "targets" else {}
            job = partial(_contents, found, view, name, options, self._gene_sets)
            self._task.start("Working", job, self._arrived)

    def _design(self) -> dict[str, Any]:
        boxes = {"subjects": self.subjects.value, "visits": self.visits.value}
        counts = {
            key: [number(part, f"number of {key}") for part in typed.replace(",", " ").split()]
            for key, typed in boxes.items()
        }
        return {"size": number(self.size.value, "size")} | {k: v for k, v in counts.items() if v}

    def _arrived(self, contents: tuple[Callable[[], Figure] | None, bytes, str]) -> None:
        self._drawn, png, self.words.value = contents
        show(self.figure_files, png)
        if png:
            self.figure.show(png, SCREEN_KINDS[self.view.value].reading)

    def _failed(self, words: str) -> None:
        self._arrived((None, b"", ""))
        self.figure.clear(words)

    def _current(self) -> tuple[str, Callable[[], Figure]]:
        if self._drawn is None:
            raise InputError("There is no figure to save yet.")
        return file_stem(self.covariate.value, self.view.value), self._drawn

    def _supplement(self) -> Callable[[Progress], tuple[str, bytes]]:
        if (found := self._of) is None:
            raise InputError("There is no screen of the study yet.")
        sets = self._gene_sets
        return lambda _: ("supplement.xlsx", supplement_bytes(found, sets))


def _contents(
    found: Screen,
    view: str,
    name: str,
    options: dict[str, Any],
    sets: Path | None,
    progress: Progress,
) -> tuple[Callable[[], Figure] | None, bytes, str]:
    """What draws the view's figure, its picture, and the HTML below it."""
    if view == METHODS:
        lines = methods_paragraph(found, sets).splitlines()
        return None, b"", "".join(f"<p>{escape(line)}</p>" for line in lines)
    if view == SETS and sets is not None:
        table = found.enrich(name, sets).sort_values(["q", "p"]).head(MOST_ROWS)
        table = table.drop(columns=["p", "targets"]).assign(q=table["q"].map(show_q))
        return None, b"", table_html(table, f"The best sets of {sets.name}")
    if view == "power":
        options = {"table": found.power(name, **options, progress=progress)}
        words = table_html(options["table"])
    else:
        table = findings_table(found, name).head(MOST_ROWS).filter([*_COLUMNS, "when"])
        words = table_html(table.assign(q=table["q"].map(show_q)), "The surest findings")
    draw = partial(found.plot, view, name, **options)
    return draw, screen_png(draw()), words
