"""The progression panel's controls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as w

from longpkit.core.dpmost.forms import BETAS
from longpkit.core.dpmost.intake import SIGNS
from longpkit.widgets.progression.course_state import MOST_PRESELECTED, ProgressionState
from longpkit.widgets.toolkit.form import Chips, Form
from longpkit.widgets.toolkit.pieces import Message, column, field, row, show, styled, text

OWN_BETA = "a number"
MODELS = {"extended": None, "as published": "dpmost"}


class ProgressionForm(w.Box):
    """Edits a state in place, and calls `changed()` after each edit."""

    def __init__(self, state: ProgressionState, changed: Callable[[], None], message: Message):
        self._state, self._changed = state, changed
        self._form = form = Form(message)
        columns = list(state.table.columns[:200])
        self.subject = form.menu(columns, partial(self._set, "subject"), value=state.subject)
        self.time = form.menu(columns, partial(self._set, "time"), value=state.time)
        self.number = form.menu(["auto", *range(1, 9)], partial(self._set, "subpopulations"))
        self.model = form.menu(MODELS, lambda name: self._set("preset", MODELS[name]))
        self.beta = form.menu([*BETAS, OWN_BETA], self._read_beta, value=state.beta)
        self.own_beta = form.on(w.BoundedFloatText(5, min=0, max=1e9), self._read_beta)
        self.shifts = form.tick("Estimate time shifts", partial(self._set, "shifts"), value=True)
        self.covariates = Chips(form, self._adjust)
        more = w.Combobox(placeholder="Type a name to add it", continuous_update=False)
        self.more = form.on(more, self._add_typed)
        self.rows: dict[str, tuple[w.Checkbox, w.Dropdown]] = {}
        self._list = column()
        self._own_field = field("β", self.own_beta, "lk-narrow")
        self._more_field = field("More biomarkers", self.more, "lk-wide")
        self._covariate_field = field("Adjust for", self.covariates)

        candidates = state.candidates
        for name in candidates if len(candidates) <= MOST_PRESELECTED else state.directions:
            self._add(name)
        self._arrange()
        super().__init__(
            [
                row(field("Subject", self.subject, "lk-grow"), field("Time", self.time, "lk-grow")),
                text("Biomarkers and their directions", "lk-label"),
                self._list,
                self._more_field,
                self._covariate_field,
                row(
                    field("Sub-populations", self.number, "lk-grow"),
                    field("Model", self.model, "lk-grow"),
                ),
                row(field("Prior against splits", self.beta), self._own_field),
                self.shifts,
            ]
        )
        styled(self, "lk-column")

    def _add(self, name: str) -> None:
        # A description is typeset as mathematics between dollar signs.
        label, chosen = name.replace("$", "＄"), name in self._state.directions
        use = self._form.tick(label, self._read_rows, value=chosen, tooltip=name)
        way = self._form.menu(SIGNS, self._read_rows, description=f"Direction of {label}")
        way.layout.width = "84px"
        self.rows[name] = use, way
        self._list.children += (row(styled(use, "lk-grow"), way),)

    def _add_typed(self, name: str) -> None:
        if name in self._state.candidates:
            if name not in self.rows:
                self._add(name)
            self.rows[name][0].value, self.more.value = True, ""

    def _read_rows(self, _: object) -> None:
        ways = {name: way.value for name, (use, way) in self.rows.items() if use.value}
        self._set("directions", ways)

    def _read_beta(self, _: object) -> None:
        self._set("beta", self.own_beta.value if self.beta.value == OWN_BETA else self.beta.value)

    def _adjust(self, name: str, on: bool) -> None:
        self._set("covariates", self._state.covariates - {name} | ({name} if on else set()))

    def _set(self, setting: str, value: Any) -> None:
        setattr(self._state, setting, value)
        self._arrange()
        self._changed()

    def _arrange(self) -> None:
        """Show only the controls that apply."""
        state, candidates = self._state, self._state.candidates
        for line, (name, (use, way)) in zip(self._list.children, self.rows.items(), strict=True):
            show(line, name in candidates)
            way.disabled = not use.value
        self.more.options = [name for name in candidates if name not in self.rows]
        self.covariates.fill({name: name in state.covariates for name in state.traits})
        show(self._covariate_field, self.covariates.children)
        show(self._more_field, self.more.options)
        show(self._own_field, self.beta.value == OWN_BETA)
