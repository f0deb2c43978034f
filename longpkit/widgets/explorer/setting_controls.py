"""The controls for priors and for selection."""

from dataclasses import replace

import ipywidgets as w

from longpkit.core.gp.model.prior_families import DEFAULT_PRIORS, FAMILIES
from longpkit.options import OWN_SETTINGS, Options
from longpkit.widgets.explorer.choices import Choices, parameters_of
from longpkit.widgets.explorer.covariate_controls import Change
from longpkit.widgets.toolkit.form import Form, number, offer, typed
from longpkit.widgets.toolkit.pieces import column, field, row, say, show, text

_ROLES = {
    "lengthscale": ("All lengthscales", "How slowly a curve changes"),
    "variance": ("Variances of curves", "How large a smooth effect is"),
    "discrete_variance": ("Variances of offsets", "How far groups and subjects lie apart"),
    "noise_variance": ("Noise variance", "How much is left to measurement noise"),
}
_METHODS = {
    "stepwise": "LonGP's forward search: a covariate is added if it improves prediction in at "
    "least this share of bootstrap draws.",
    "inclusion": "Each covariate gets a probability of mattering, judged jointly with the others, "
    "starting from this prior probability.",
}
# The numbers that the panel offers, with their labels.
_SETTINGS = {
    k: f.title for k, f in Options.model_fields.items() if f.title and f.annotation in (int, float)
}


class PriorControls:
    """Which prior is in view, its family and its parameters."""

    def __init__(self, form: Form, change: Change) -> None:
        self._form, self._change = form, change
        self.key = form.menu([], lambda _: change(lambda choices: choices))
        self.family = form.menu(FAMILIES, self._set_family)
        names = dict.fromkeys(name for kind in FAMILIES.values() for name in parameters_of(kind))
        self.parameters = {name: self._entry(name) for name in names}
        self._fields = {k: field(k, entry, "lk-narrow") for k, entry in self.parameters.items()}
        self.reset = form.button(
            "Default", lambda: change(lambda choices: choices.with_prior(self.key.value, None))
        )
        self._help = text()
        controls = field("Prior of", self.key, "lk-wide"), field("Family", self.family)
        self.box = column(
            row(*controls, *self._fields.values(), self.reset, classes="lk-fields"), self._help
        )

    def sync(self, choices: Choices) -> None:
        roles = choices.model().roles
        keys = {role: _ROLES[role][0] for role in DEFAULT_PRIORS if role in roles.values()}
        keys |= {name: " ".join(name.rsplit("_", 1)) for name in roles if name not in keys}
        with self._form.quietly():
            offer(self.key, [(label, key) for key, label in keys.items()], self.key.value)
            prior = choices.prior(key := self.key.value)
            self.family.value, table = prior.family, prior.as_table()
            for name, entry in self.parameters.items():
                entry.value = typed(table.get(name))
                show(self._fields[name], name in table)
        self.reset.disabled = key not in choices.priors
        meaning, definition = _ROLES[roles.get(key, key)][1], (prior.__doc__ or "").replace("`", "")
        say(self._help, f"{meaning}, on the standardised scale. {definition}")

    def _set_family(self, family: str) -> None:
        self._change(lambda choices: choices.with_prior(self.key.value, FAMILIES[family]()))

    def _entry(self, name: str) -> w.Text:
        def edit(choices: Choices) -> Choices:
            key, value = self.key.value, number(self.parameters[name].value, name)
            return choices.with_prior(key, replace(choices.prior(key), **{name: value}))

        return self._form.entry(lambda _: self._change(edit))


class SelectionControls:
    """The method of selection and its settings."""

    def __init__(self, form: Form, change: Change) -> None:
        def entry(name: str) -> w.Text:
            what = _SETTINGS[name].lower()
            return form.entry(
                lambda words: change(lambda c: c.with_settings(**{name: number(words, what)}))
            )

        self._form = form
        self.method = form.menu(
            OWN_SETTINGS, lambda name: change(lambda c: c.with_settings(method=name))
        )
        self.settings = {name: entry(name) for name in _SETTINGS}
        self._fields = {k: field(_SETTINGS[k], v, "lk-medium") for k, v in self.settings.items()}
        self._help = text()
        fields = field("Method", self.method, "lk-medium"), *self._fields.values()
        self.box = column(row(*fields, classes="lk-fields"), self._help)

    def sync(self, choices: Choices) -> None:
        method = choices.settings.chosen_method
        hidden = {name for key, own in OWN_SETTINGS.items() if key != method for name in own}
        with self._form.quietly():
            self.method.value = method
            for name, entry in self.settings.items():
                entry.value = typed(getattr(choices.settings, name))
                show(self._fields[name], name not in hidden)
        say(self._help, _METHODS[method])
