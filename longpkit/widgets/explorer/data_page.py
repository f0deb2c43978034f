"""The page where a study is opened, checked and prepared."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import ipywidgets as w
import numpy as np

from longpkit.errors import InputError
from longpkit.io.cells.workbooks import sheet_names
from longpkit.io.shapes.parts import first_rows
from longpkit.io.sources import Source
from longpkit.study.preparation import Preparation
from longpkit.study.study import Study
from longpkit.widgets.explorer.origin import (
    Origin,
    open_files,
    open_source,
    settings_alone,
    settings_file,
)
from longpkit.widgets.toolkit.form import Chips, Form, number, offer, typed
from longpkit.widgets.toolkit.pieces import Message, column, field, row, show, styled, text
from longpkit.widgets.toolkit.upload import Upload

# Takes what opens a study, and then what to do if that fails.
Load = Callable[[Callable[[], Origin], Callable[[], None]], None]

_MOST_COLUMNS = 200
_WORDS = {"auto": "automatic", "half_minimum": "half the smallest", "error": "refuse"}


class DataPage:
    """Opens data, and reads it again with other roles or another preparation."""

    def __init__(
        self, form: Form, load: Load, current: Callable[[], Origin | None], done: Callable[[], None]
    ) -> None:
        self._form, self._load, self._current = form, load, current
        self._reader: Callable[[str, str, Preparation], Origin] | None = None
        self._preparation = Preparation()
        self._events: dict[str, str] = {}
        self.upload = Upload(self.open, form.message)
        self.path = w.Text(placeholder="A table, analysis.toml or a run's folder")
        self.path.on_msg(form.message.guard(self._open_path))  # Enter
        self.open_button = form.button("Open", self._open_path)
        self.demo = form.button("Use the demo study", lambda: load(open_source, lambda: None))
        self.subject, self.time, self.event_column = w.Dropdown(), w.Dropdown(), w.Dropdown()
        self.time_origin = w.Dropdown()
        self.log, self.nonpositive = _choice("log"), _choice("nonpositive")
        self.pseudocount, self.min_observed = w.Text(), w.Text()
        self.event_name = w.Text(placeholder="sinceEvent")
        self.events = Chips(form, self._drop_event)
        self.apply = form.button("Apply", self._apply)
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
        self._settings = self._settings_card()
        show(self._settings, False)
        left = column(self._opening_card(), self._settings, classes="lk-half")
        self.box = row(left, self._understood, classes="lk-halves")

    def show(self, origin: Origin) -> None:
        """Describe a study that has been read."""
        study, analysis = origin.study, origin.analysis
        self.summary.value = study._repr_html_() + _missing_values(study)
        self._ignored.tell(analysis.ignored if analysis else [])
        columns = list(study.samples.columns)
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
        preparation = Preparation(log="none") if analysis is None else analysis.preparation
        self._ask(origin.read_again, columns, preparation, study.subject, study.time)

    def open(self, paths: list[Path], scratch: TemporaryDirectory[str] | None = None) -> None:
        """Open files. An analysis.toml without its data is applied to the study that is open."""
        self._form.message.clear()
        current = self._current()
        if current is not None and scratch and (analysis := settings_alone(paths)):
            self._load(partial(current.with_settings, analysis), lambda: None)
        else:
            self._load(partial(open_files, paths, scratch), lambda: self.rescue(paths, scratch))

    def rescue(self, paths: Sequence[Path], scratch: TemporaryDirectory[str] | None = None) -> None:
        """Files could not be read as guessed. Offer their columns, so that the user can tell."""
        columns: list[str] = []
        with suppress(InputError, OSError):
            for path in [] if settings_file(paths) else paths:
                sheets: Sequence[str | None] = sheet_names(path)
                for sheet in sheets or [None]:
                    columns += list(first_rows(Source(file=path, sheet=sheet)))[:_MOST_COLUMNS]
        if columns:
            show(self._understood, False)
            self._ask(
                partial(open_files, paths, scratch), list(dict.fromkeys(columns)), Preparation()
            )

    def _ask(self, reader: Any, columns: list[str], preparation: Preparation, *roles: str) -> None:
        self._reader, self._preparation = reader, preparation
        options = [(str(name), name) for name in columns]
        for menu, role in zip((self.subject, self.time), roles or ("", ""), strict=True):
            offer(menu, options if role else [("work it out", ""), *options], role)
        offer(self.event_column, [("none", ""), *options])
        starts = [
            ("its zero, or the first date", "study"),
            ("each subject's first visit", "subject"),
        ]
        origin = preparation.time_origin
        starts += [] if origin in ("study", "subject", *columns) else [(origin, origin)]
        offer(self.time_origin, [*starts, *options], origin)
        self.log.value, self.nonpositive.value = preparation.log, preparation.nonpositive
        self.pseudocount.value = typed(preparation.pseudocount)
        self.min_observed.value = typed(100 * preparation.min_observed)
        self.event_name.value = ""
        self._events = dict(preparation.events)
        self.events.fill(dict.fromkeys(self._events, True))
        show(self._settings, True)

    def _move_column(self, name: str) -> None:
        if name and (origin := self._current()):
            self._load(partial(origin.with_column_moved, name), lambda: self.show(origin))

    def _drop_event(self, name: str, keep: bool) -> None:
        self._events.pop(name, None)
        if keep:
            self._events[name] = self._preparation.events[name]

    def _apply(self) -> None:
        new = {
            self.event_name.value.strip() or self.event_name.placeholder: self.event_column.value
        }
        percent = number(self.min_observed.value.strip(" %") or "0", "observed share")
        if not 0 <= percent <= 100:
            raise InputError("The observed share must be from 0 to 100 percent.")
        preparation = self._preparation.replace(
            time_origin=self.time_origin.value,
            log=self.log.value,
            nonpositive=self.nonpositive.value,
            pseudocount=number(self.pseudocount.value or "0", "pseudocount"),
            min_observed=percent / 100,
            events=self._events | (new if self.event_column.value else {}),
        )
        assert self._reader is not None
        roles = self.subject.value, self.time.value
        self._load(partial(self._reader, *roles, preparation), lambda: None)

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
            row(
                field("Or a path (put | between several)", self.path, "lk-grow"),
                self.open_button,
                classes="lk-fields",
            ),
            row(self.demo),
            classes="lk-card",
        )

    def _settings_card(self) -> w.Box:
        def fields(**controls: w.DOMWidget) -> w.Box:
            return row(*(field(k, v, "lk-grow") for k, v in controls.items()), classes="lk-fields")

        return column(
            text("Confirm the columns", "lk-heading"),
            fields(Subject=self.subject, Time=self.time),
            fields(**{"Time origin": self.time_origin}),
            text("Prepare the values", "lk-heading"),
            fields(**{"Log transform": self.log, "Zeros and negatives": self.nonpositive}),
            fields(
                **{"Add before the log": self.pseudocount, "Least % observed": self.min_observed}
            ),
            text("Add a time since an event", "lk-heading"),
            fields(**{"Event age or date": self.event_column, "Its name": self.event_name}),
            styled(self.events, "lk-barring"),
            row(self.apply),
            classes="lk-card",
        )


def _choice(setting: str) -> w.Dropdown:
    values = get_args(Preparation.model_fields[setting].annotation)
    return w.Dropdown(options=[(_WORDS.get(value, value), value) for value in values])


def _missing_values(study: Study) -> str:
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
    return f"<table><tr><th>values missing</th><th>targets</th><th></th></tr>{rows}</table>"
