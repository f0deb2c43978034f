"""The progression panel's controls."""

from collections.abc import Callable

import ipywidgets as w

from longpkit.core.dpmost.intake import SIGNS
from longpkit.core.dpmost.search import BETAS
from longpkit.widgets.progression.course_state import MOST_PRESELECTED, ProgressionState
from longpkit.widgets.toolkit.pieces import Message, column, field, row, show, styled, text

OWN_BETA = "a number"


class ProgressionForm(w.Box):
    """Edits a state in place, and calls `changed()` after each edit."""

    def __init__(self, state: ProgressionState, changed: Callable[[], None], message: Message):
        self._state, self._changed = state, changed
        self._on_edit = message.guard(self._read)
        columns = list(state.table.columns[:200])
        self.subject = w.Dropdown(options=columns, value=state.subject)
        self.time = w.Dropdown(options=columns, value=state.time)
        self.beta = w.Dropdown(options=[*BETAS, OWN_BETA], value=state.beta)
        self.own_beta = w.BoundedFloatText(5, min=0, max=1e9)
        self.shifts = w.Checkbox(state.shifts, description="Estimate time shifts", indent=False)
        self.rows: dict[str, tuple[w.Checkbox, w.Dropdown]] = {}
        self._list = column()
        self.more = w.Combobox(placeholder="Type a name to add it")
        self._own_field = field("β", self.own_beta, "lk-narrow")
        self._more_field = field("More biomarkers", self.more, "lk-wide")

        candidates = state.candidates
        for name in candidates if len(candidates) <= MOST_PRESELECTED else state.directions:
            self._add(name)
        for control in (self.subject, self.time, self.beta, self.own_beta, self.shifts):
            control.observe(self._on_edit, "value")
        self.more.observe(message.guard(self._add_typed), "value")
        self.more.continuous_update = False
        self._arrange()
        super().__init__(
            [
                row(field("Subject", self.subject, "lk-grow"), field("Time", self.time, "lk-grow")),
                text("Biomarkers and their directions", "lk-label"),
                self._list,
                self._more_field,
                row(field("Prior against splits", self.beta), self._own_field),
                self.shifts,
            ]
        )
        styled(self, "lk-column")

    def _add(self, name: str) -> None:
        chosen = name in self._state.directions
        # A description is typeset as mathematics between dollar signs.
        use = w.Checkbox(chosen, description=name.replace("$", "＄"), tooltip=name, indent=False)
        way = w.Dropdown(options=list(SIGNS), tooltip=f"Direction of {name}")
        for control in (use, way):
            control.observe(self._on_edit, "value")
        way.layout.width = "84px"
        self.rows[name] = use, way
        self._list.children += (row(styled(use, "lk-grow"), way),)

    def _add_typed(self) -> None:
        if (name := self.more.value) in self._state.candidates:
            if name not in self.rows:
                self._add(name)
            self.rows[name][0].value, self.more.value = True, ""

    def _read(self) -> None:
        state = self._state
        state.subject, state.time = self.subject.value, self.time.value
        state.directions = {name: way.value for name, (use, way) in self.rows.items() if use.value}
        state.beta = self.own_beta.value if self.beta.value == OWN_BETA else self.beta.value
        state.shifts = self.shifts.value
        self._arrange()
        self._changed()

    def _arrange(self) -> None:
        """Show only the controls that apply."""
        candidates = self._state.candidates
        for line, (name, (use, way)) in zip(self._list.children, self.rows.items(), strict=True):
            show(line, name in candidates)
            way.disabled = not use.value
        self.more.options = [name for name in candidates if name not in self.rows]
        show(self._more_field, self.more.options)
        show(self._own_field, self.beta.value == OWN_BETA)
