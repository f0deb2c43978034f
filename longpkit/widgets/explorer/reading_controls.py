"""The controls for every setting that decides how a study is read."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import ipywidgets as w

from longpkit.errors import InputError
from longpkit.io.analysis import Analysis
from longpkit.io.shapes.parts import tables_in
from longpkit.io.sources import Source
from longpkit.settings import Settings
from longpkit.study.preparation import Preparation
from longpkit.study.tidying.layout import Layout
from longpkit.widgets.explorer.origin import Reading
from longpkit.widgets.toolkit.form import Chips, Form, number, offer, typed
from longpkit.widgets.toolkit.pieces import column, field, row, show, styled, text

_GUESS = ("work it out", "")
_WORDS = {"half_minimum": "half the smallest", "error": "refuse", True: "yes", False: "no"}
_ORIGINS = [("its zero, or the first date", "study"), ("each subject's first visit", "subject")]


class SettingFields:
    """A control for each of a table's settings but those named, labelled as messages name it."""

    def __init__(self, kind: type[Settings], but: Iterable[str] = ()) -> None:
        self._declared = {k: v for k, v in kind.model_fields.items() if k not in but}
        self.controls = {
            k: _control(v.annotation, v.description) for k, v in self._declared.items()
        }
        self.box = _fields(**self.controls)

    def fill(self, settings: Settings | None) -> None:
        for name, control in self.controls.items():
            value = getattr(settings, name, None)
            if isinstance(control, w.Text):
                control.value = " | ".join(value) if isinstance(value, list) else typed(value)
            else:
                control.value = "" if value is None else value
        self._filled = {name: control.value for name, control in self.controls.items()}

    def changes(self) -> dict[str, Any]:
        """The settings that were edited. One that was emptied goes back to its default."""
        changes = {}
        for name, control in self.controls.items():
            if (value := control.value) != self._filled[name]:
                if isinstance(value, str):
                    parts = [part.strip() for part in value.split("|")]
                    value = parts if len(parts) > 1 else parts[0]
                changes[name] = self._declared[name].default if value == "" else value
        return changes


class ReadingControls:
    """The roles of the columns, the preparation, and how the files are laid out."""

    def __init__(self, form: Form, apply: w.Button) -> None:
        self.subject, self.time, self.time_origin = w.Dropdown(), w.Dropdown(), w.Dropdown()
        self.samples, self.targets, self.event_column = w.Dropdown(), w.Dropdown(), w.Dropdown()
        self.event_name, self.min_observed = w.Text(placeholder="sinceEvent"), w.Text()
        self.events = Chips(form, lambda *_: None)
        self.preparation = SettingFields(Preparation, ("events", "time_origin", "min_observed"))
        self.layout, self.hints = SettingFields(Layout), SettingFields(Source, ("file", "sheet"))
        self._of_files = column(
            text("Read the files", "lk-heading"),
            _fields(**{"Sheet of samples": self.samples, "Sheet of targets": self.targets}),
            self.layout.box,
            self.hints.box,
        )
        self.box = column(
            text("Confirm the columns", "lk-heading"),
            _fields(Subject=self.subject, Time=self.time, time_origin=self.time_origin),
            text("Prepare the values", "lk-heading"),
            self.preparation.box,
            text("Add a time since an event", "lk-heading"),
            _fields(**{"Event age or date": self.event_column, "Its name": self.event_name}),
            styled(self.events, "lk-barring"),
            self._of_files,
            row(apply),
            classes="lk-card lk-hidden",
        )
        self.preparation.box.children += _fields(**{"Min observed, %": self.min_observed}).children

    def fill(
        self, files: Sequence[Source], columns: list[str], known: Analysis, *roles: str
    ) -> None:
        """Show the settings of `known`. Without `roles`, the files have yet to be read."""
        self._known, preparation = known, known.preparation
        options = [(str(name), name) for name in columns]
        for menu, role in zip((self.subject, self.time), roles or ("", ""), strict=True):
            offer(menu, [*[_GUESS] * (not role), *options, ("none", "none")], role)
        offer(self.event_column, [("none", ""), *options])
        origin = preparation.time_origin
        other = [] if origin in ("study", "subject", *columns) else [(origin, origin)]
        offer(self.time_origin, [*_ORIGINS, *other, *options], origin)
        self.min_observed.value, self.event_name.value = typed(100 * preparation.min_observed), ""
        self.events.fill(dict.fromkeys(preparation.events, True))
        self.preparation.fill(preparation)
        self.layout.fill(known.layout)
        self.hints.fill(known.samples)
        chosen = (known.samples, known.targets) if roles else (None, None)
        tables = {str(table): table for table in [*_tables(files), *filter(None, chosen)]}
        for menu, table in zip((self.samples, self.targets), chosen, strict=True):
            offer(menu, [_GUESS, *tables.items()], table)
        show(self._of_files, files)
        show(self.box, True)

    def reading(self) -> Reading:
        """What the controls say."""
        known, event = self._known, self.event_column.value
        events = known.preparation.events
        events = {c.description: events[c.description] for c in self.events.children if c.value}
        if event:
            events[self.event_name.value.strip() or self.event_name.placeholder] = event
        percent = number(self.min_observed.value.strip(" %") or "0", "observed share")
        if not 0 <= percent <= 100:
            raise InputError("The observed share must be from 0 to 100 percent.")
        preparation = known.preparation.replace(
            time_origin=self.time_origin.value,
            min_observed=percent / 100,
            events=events,
            **self.preparation.changes(),
        )
        return Reading(
            self.subject.value or None,
            self.time.value or None,
            preparation,
            known.layout.replace(**self.layout.changes()),
            self.samples.value or None,
            self.targets.value or None,
            self.hints.changes(),
        )


def _tables(files: Sequence[Source]) -> list[Source]:
    tables = []
    for file in files:
        with suppress(InputError, OSError):
            tables += tables_in(file.replace(sheet=None))
    return tables


def _control(annotation: Any, meaning: str | None) -> w.Dropdown | w.Text:
    """A menu for a setting with a few values, and otherwise a box."""
    kinds = [annotation, *get_args(annotation)]
    values = [v for kind in kinds if get_origin(kind) is Literal for v in get_args(kind)]
    values += [True, False] * (bool in kinds)
    if not values:
        return w.Text(tooltip=meaning)
    options = [(_WORDS.get(value, value), value) for value in values]
    return w.Dropdown(options=[_GUESS] * (type(None) in kinds) + options, tooltip=meaning)


def _fields(**controls: w.DOMWidget) -> w.Box:
    labelled = (field(k.replace("_", " ").capitalize(), v, "lk-third") for k, v in controls.items())
    return row(*labelled, classes="lk-fields")
