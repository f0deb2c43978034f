"""The controls for each covariate, and for their products."""

from collections.abc import Callable
from html import escape
from typing import Any, get_args

import ipywidgets as w

from longpkit.core.gp.model.kernels import KERNELS, Binary, levels, spelling
from longpkit.errors import InputError
from longpkit.options import LikelihoodName
from longpkit.study.tidying.names import STAND_INS
from longpkit.widgets.explorer.choices import Choices
from longpkit.widgets.toolkit.form import Chips, Form, number, typed
from longpkit.widgets.toolkit.pieces import column, field, row, show, styled, text

# Takes a function from the choices to the new choices.
type Change = Callable[[Callable[[Choices], Choices]], None]

USES = [("Offer", "offer"), ("Force", "force"), ("Leave out", "out")]
_SWITCHES = {
    "mask": "Whether the effect is zero long before the event. It is, with responders or an onset",
    "heterogeneous": "Whether only some subjects respond",
}
_HINTS = {
    "onset": "“before 15” if the change comes 15 before the recorded event on average, or "
    "“around 6” if it comes about 6 to either side",
    "steepness": "a positive number, the larger the more sudden, or “learned”",
}
_USE_HELP = "Offer: selection decides. Force: always in the model. Leave out: never."


class CovariateRow:
    """One covariate: whether it is used, its kernel and that kernel's settings."""

    def __init__(self, name: str, choices: Choices, form: Form, change: Change) -> None:
        self._name, self._form, self._change = name, form, change
        self._column = choices.study.samples[name]
        is_subject = name == choices.study.subject
        self.use = form.menu(
            [("Subject", "force")] if is_subject else USES,
            lambda use: change(lambda c: c.with_use(name, use)),
            description=f"Use of {name}",
            disabled=is_subject,
            tooltip="The subject is in every model." if is_subject else _USE_HELP,
        )
        self.kernel = form.menu(
            choices.kernels_for(name),
            lambda kernel: change(lambda c: c.with_kernel(name, kernel)),
            description=f"Kernel of {name}",
            tooltip="The kernel: what shape the effect can take",
        )
        self.interact = form.tick(
            "interacts",
            lambda on: change(lambda c: c.with_interaction(name, on)),
            tooltip="Whether it enters products with other covariates",
        )
        self.settings: dict[str, w.Dropdown | w.Text] = {}
        self._fields: dict[str, w.Box] = {}
        self._title, self._settings_row = w.HTML(), row(classes="lk-tight")
        controls = [styled(self.use, "lk-use"), styled(self.kernel, "lk-kernel"), self.interact]
        self.box = column(
            self._title,
            row(*controls, classes="lk-tight"),
            self._settings_row,
            classes="lk-covariate",
        )

    def sync(self, choices: Choices) -> None:
        covariate, use = choices.covariates[self._name], choices.use(self._name)
        kernel = covariate.kernel
        summary = "left out" if use == "out" else KERNELS[kernel.name].summary
        self._title.value = f'<b>{escape(self._name)}</b> <span class="lk-label">{summary}</span>'
        self.use.value, self.kernel.value = use, kernel.name
        self.interact.value = covariate.interact
        self.kernel.disabled = self.interact.disabled = use == "out"
        for setting in kernel.setting_names():
            if setting not in self.settings:
                self.settings[setting] = self._control(setting)
                self._fields[setting] = field(
                    setting, self.settings[setting], f"lk-inline lk-{setting}"
                )
                self.settings[setting].description = f"{setting} of {self._name}"
            control, value = self.settings[setting], kernel.settings.get(setting)
            if isinstance(kernel, Binary) and setting == "on":
                on = spelling(kernel.on_value)
                control.index = list(map(spelling, levels(self._column))).index(on)
            elif setting in _SWITCHES:
                control.index = [None, True, False].index(value)
                # Responders and onsets need the mask, so it is then no choice.
                if setting == "mask":
                    control.disabled = any(map(kernel.settings.get, ("heterogeneous", "onset")))
            elif isinstance(value, dict):
                control.value = " ".join(f"{kind} {typed(size)}" for kind, size in value.items())
            else:
                control.value = typed(value)
        self._settings_row.children = list(self._fields.values())
        for setting, box in self._fields.items():
            show(box, setting in kernel.setting_names())
        show(self._settings_row, kernel.setting_names() and use != "out")

    def _control(self, setting: str) -> w.Dropdown | w.Text:
        def set_to(read: Callable[[], Any]) -> None:
            self._change(lambda c: c.with_kernel_setting(self._name, setting, read()))

        if setting in _SWITCHES:
            return self._form.menu(
                ["auto", "yes", "no"],
                lambda word: set_to(lambda: None if word == "auto" else word == "yes"),
                tooltip=_SWITCHES[setting],
            )
        if setting == "on":
            return self._form.menu(
                [(typed(level), level) for level in levels(self._column)],
                lambda level: set_to(lambda: level),
                tooltip="The level that has the effect. The others are the baseline.",
            )
        return self._form.entry(
            lambda words: set_to(lambda: _read(words, setting)),
            placeholder="as recorded" if setting == "onset" else "auto",
            tooltip=f"In the unit of {self._name}: {_HINTS.get(setting, 'a number')}",
        )


def _read(words: str, setting: str) -> Any:
    match words.casefold().split():
        case []:
            return None
        case ["learned"] if setting == "steepness":
            return "learned"
        case ["before" | "around" as kind, size] if setting == "onset" and _is_positive(size):
            return {kind: number(size, setting)}
        case [size] if setting in _HINTS and _is_positive(size):
            return (
                {"before": number(size, setting)} if setting == "onset" else number(size, setting)
            )
        case _ if setting in _HINTS:
            raise InputError(f"The {setting} cannot be {words!r}. Type {_HINTS[setting]}.")
        case _:
            return number(words, setting)


def _is_positive(word: str) -> bool:
    try:
        return float(word) > 0
    except ValueError:
        return False


class Covariates:
    """A row for each covariate, and a switch for each product."""

    def __init__(self, choices: Choices, form: Form, change: Change) -> None:
        self._form, measured = form, choices.study.measurement
        self._pairs: dict[str, tuple[str, ...]] = {}
        self.rows = {name: CovariateRow(name, choices, form, change) for name in choices.covariates}
        self.products = Chips(
            form, lambda name, on: change(lambda c: c.with_product(self._pairs[name], on))
        )
        self.discrete = form.tick(
            "also pairs of discrete covariates",
            lambda on: change(lambda c: c.with_settings(discrete_products=on)),
        )
        self.likelihood = form.menu(
            get_args(LikelihoodName.__value__),
            lambda name: change(lambda c: c.with_settings(likelihood=name)),
            tooltip=f"auto is {measured.likelihood}, because {measured.reason}",
        )
        self.box = column(
            text("Covariates", "lk-heading"),
            *(line.box for name, line in self.rows.items() if name not in STAND_INS),
            row(text("Products", "lk-heading"), text("click one to bar it", "lk-label")),
            styled(self.products, "lk-barring"),
            self.discrete,
            field("Likelihood", self.likelihood, "lk-full"),
            classes="lk-card lk-covariates",
        )

    def sync(self, choices: Choices) -> None:
        self._pairs = {"*".join(pair): pair for pair in choices.products()}
        self.products.fill({k: frozenset(v) not in choices.barred for k, v in self._pairs.items()})
        with self._form.quietly():
            self.discrete.value = choices.settings.discrete_products
            self.likelihood.value = choices.settings.likelihood
            for covariate in self.rows.values():
                covariate.sync(choices)
