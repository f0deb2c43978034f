"""The page where a study is opened, checked and prepared."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import ipywidgets as w
import numpy as np

from longpkit.errors import InputError
from longpkit.io.analysis import Analysis
from longpkit.io.shapes.parts import first_rows, tables_in
from longpkit.io.sources import Source
from longpkit.study.study import Study
from longpkit.study.tidying.names import STAND_INS
from longpkit.widgets.explorer.origin import (
    Origin,
    Reading,
    as_prepared,
    open_files,
    open_source,
    settings_alone,
    settings_file,
)
from longpkit.widgets.explorer.reading_controls import ReadingControls
from longpkit.widgets.toolkit.form import Chips, Form, offer
from longpkit.widgets.toolkit.pieces import Message, column, field, row, show, styled, text
from longpkit.widgets.toolkit.upload import Upload, uploads

# Takes what opens a study, and then what to do if that fails.
Load = Callable[[Callable[[], Origin], Callable[[], None]], None]

_MOST_COLUMNS = 200
_MOST_UPLOADS = 12
_OF_A_RUN = (
    "These are the data as the run prepared them, for the targets that it fitted. To read or "
    "prepare them otherwise, open the run's analysis.toml."
)


class DataPage:
    """Opens data, and reads it again in other ways. `failed` while it shows unread files."""

    def __init__(
        self, form: Form, load: Load, current: Callable[[], Origin | None], done: Callable[[], None]
    ) -> None:
        self._form, self._load, self._current = form, load, current
        self._reader: Callable[[Reading], Origin] | None = None
        self.failed = False
        self.upload = Upload(self._dropped, form.message)
        self._uploads: dict[str, Path] = {}
        self.uploads = Chips(form, lambda *_: None)
        self.open_uploads = form.button("Open the marked files", lambda: self.open(self._marked))
        self._kept = column(
            text("Your uploads are kept. Click one to mark it, or to leave it out.", "lk-label"),
            row(self.uploads, self.open_uploads),
        )
        self._mark([])
        self.path = w.Text(placeholder="A table, analysis.toml or a run's folder")
        self.path.on_msg(form.message.guard(self._open_path))  # Enter
        self.open_button = form.button("Open", self._open_path)
        self.demo = form.button("Use the demo study", lambda: load(open_source, lambda: None))
        self.apply = form.button("Apply", self._apply)
        self.settings = ReadingControls(form, self.apply)
        self.summary = styled(w.HTML(), "lk-summary")
        self._ignored = Message()
        self.misread = form.menu([], self._move_column)
        self._misread = field("In one wide table, was a column misread?", self.misread, "lk-full")
        onward = form.button("Explore this study", done, button_style="primary")
        self._understood = column(
            self.summary,
            self._ignored,
            self._misread,
            row(onward),
            classes="lk-card lk-half lk-hidden",
        )
        left = column(self._opening_card(), self.settings.box, classes="lk-half")
        self.box = row(left, self._understood, classes="lk-halves")

    def show(self, origin: Origin) -> None:
        """Describe a study that has been read."""
        study, analysis = origin.study, origin.analysis
        self.failed, self._reader = False, origin.read_again
        self._mark(origin.guessed_from)
        self.summary.value = study._repr_html_() + _values(study)
        self._ignored.tell([_OF_A_RUN] if origin.run else analysis.ignored if analysis else [])
        columns = [name for name in study.samples if name not in STAND_INS]
        # In a lone table, a column of event ages may have been taken for a target.
        is_lone = analysis is not None and analysis.targets is None
        targets = list(study.targets.columns[:_MOST_COLUMNS]) if is_lone else []
        columns += targets
        numeric = study.samples.drop(columns=[study.subject, study.time]).select_dtypes("number")
        moves = [
            (f"{name} is a target", name)
            for name in numeric
            if name not in study.preparation.events
        ]
        moves += [(f"{name} is a covariate", name) for name in targets]
        with self._form.quietly():
            offer(self.misread, [("no", ""), *moves])
        show(self._misread, is_lone)
        show(self._understood, True)
        known = analysis or Analysis(samples=Source(file=Path()), preparation=as_prepared(study))
        files = [Source(file=path) for path in origin.guessed_from]
        if analysis is not None and not files and not origin.prepared:
            files = list(filter(None, [analysis.samples, analysis.targets]))
        roles = ("none" if name in STAND_INS else name for name in (study.subject, study.time))
        self.settings.fill(files, columns, known, *roles)
        show(self.settings.box, origin.run is None)

    def open(self, paths: list[Path]) -> None:
        """Open these files in place of the study, which stays if they cannot be read."""
        if not paths:
            raise InputError("Mark the files to open.")
        self._load(partial(open_files, paths), lambda: self.rescue(paths))

    def rescue(self, paths: Sequence[Path]) -> None:
        """Files could not be read as guessed. Offer their settings, so that the user can tell."""
        if settings_file(paths) or not all(path.is_file() for path in paths):
            return
        files, columns, readable = [Source(file=path.absolute()) for path in paths], [], []
        for file in files:
            with suppress(InputError, OSError):
                for table in tables_in(file):
                    with suppress(InputError):  # an empty sheet
                        columns += list(first_rows(table))[:_MOST_COLUMNS]
                        readable.append(file.file)
        self.failed, self._reader = True, partial(open_files, paths)
        self._mark(readable)
        show(self._understood, False)
        self.settings.fill(files, list(dict.fromkeys(columns)), Analysis(samples=files[0]))

    def _dropped(self, paths: list[Path]) -> None:
        """A lone table joins the marked files. Settings without data apply to the open study."""
        self._form.message.clear()
        current, lone = self._current(), len(paths) == 1 and not settings_file(paths)
        others = [path for path in self._marked if lone and path.name != paths[0].name]
        replaces = len(others) == 1 and not self.failed

        def together() -> Origin:
            try:
                return open_files([*others, *paths])
            except InputError:
                if replaces:  # Both may be whole studies.
                    with suppress(InputError):
                        return open_files(paths)
                raise

        self._mark(self._marked)
        if current is not None and (analysis := settings_alone(paths)):
            self._load(partial(current.with_settings, analysis), lambda: None)
        else:
            self._load(together, lambda: self.rescue([*others, *paths]))

    @property
    def _marked(self) -> list[Path]:
        return [self._uploads[chip.description] for chip in self.uploads.children if chip.value]

    def _mark(self, paths: Sequence[Path]) -> None:
        """List the latest uploads, with a mark on these."""
        found = uploads()
        found = [path for path in found if path in paths or path in found[-_MOST_UPLOADS:]]
        names = [path.name for path in found]
        self._uploads = {
            path.name + f" ({path.parent.name})" * (names.count(path.name) > 1): path
            for path in found
        }
        self.uploads.fill({name: path in paths for name, path in self._uploads.items()})
        show(self._kept, found)

    def _move_column(self, name: str) -> None:
        if name and (origin := self._current()):
            self._load(partial(origin.with_column_moved, name), lambda: self.show(origin))

    def _apply(self) -> None:
        assert self._reader is not None
        self._load(partial(self._reader, self.settings.reading()), lambda: None)

    def _open_path(self) -> None:
        # Windows puts quotes round a path that is copied.
        typed_paths = [part.strip().strip("\"'") for part in self.path.value.split("|")]
        if not any(typed_paths):
            raise InputError("Type the path of a file, or of a finished run's folder.")
        self.open([Path(path).expanduser() for path in typed_paths if path])

    def _opening_card(self) -> w.Box:
        return column(
            text("Open a study", "lk-heading"),
            text(
                "One table or workbook, or a sample sheet with a matrix: CSV, Excel, Parquet, "
                "MaxQuant, DIA-NN or Olink. An analysis.toml brings its settings back."
            ),
            self.upload,
            self._kept,
            row(
                field("Or a path (put | between several)", self.path, "lk-grow"),
                self.open_button,
                classes="lk-fields",
            ),
            row(self.demo),
            classes="lk-card",
        )


def _values(study: Study) -> str:
    """Their scale, and how many are missing."""
    missing = np.isnan(study.targets.to_numpy()).mean(axis=0)
    bands = {
        "none": missing == 0,
        "up to 10%": (missing > 0) & (missing <= 0.1),
        "10% to 50%": (missing > 0.1) & (missing <= 0.5),
        "over half": missing > 0.5,
    }
    rows = "".join(
        f'<tr><td>{name}</td><td>{inside.sum():,}</td><td style="width:55%">'
        f'<div class="lk-bar" style="width:{inside.mean():.1%}"></div></td></tr>'
        for name, inside in bands.items()
    )
    unit = f"<p>The values are modelled as {study.unit}.</p>" * bool(study.unit)
    return f"{unit}<table><tr><th>values missing</th><th>targets</th><th></th></tr>{rows}</table>"
