"""The tabs that show a result: one figure at a time, under the controls that shape it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import ipywidgets as w

from longpkit.core.gp.model.kernels import levels
from longpkit.core.progress import Progress
from longpkit.widgets.explorer.compare_tab import Comparison
from longpkit.widgets.explorer.covariate_controls import Change
from longpkit.widgets.explorer.drawing import TAKES, NothingToDraw, View, reading
from longpkit.widgets.explorer.export import file_stem
from longpkit.widgets.explorer.setting_controls import PriorControls, SelectionControls
from longpkit.widgets.explorer.state import Exploration, fit_of
from longpkit.widgets.toolkit.form import Chips, Form, offer, typed
from longpkit.widgets.toolkit.pieces import (
    FigureView,
    column,
    field,
    figure_downloads,
    row,
    screen_png,
    show,
    styled,
)
from longpkit.widgets.toolkit.runner import Runner

if TYPE_CHECKING:
    from longpkit.core.gp.fitted import Fit

# Each tab's figures, by their names in the catalogue of plots.
TABS: dict[str, dict[str, str]] = {
    "Components": {"terms": "Each term", "components": "With sums"},
    "Build up": {"cumulative": ""},
    "Raw data": {"trajectories": ""},
    "Effects": {
        "difference": "Between groups",
        "event": "Round the event",
        "responders": "Who responds",
        "onsets": "Onsets",
    },
    "Variance": {"variance": "Shares", "relevance": "With credible intervals"},
    "Selection": {"trail": ""},
    "Priors": {"prior": "The prior", "posterior": "Posterior over prior"},
    "Checks": {"residuals": "Residuals", "diagnostics": "MCMC chains"},
    "Compare": {"": ""},
}


class Tabs:
    """Draws the view that is chosen. The controls of a tab are built when it is first opened."""

    def __init__(self, state: Exploration, form: Form, change: Change) -> None:
        self._state, self._form, self._change = state, form, change
        self.view, self.figure = View(), FigureView()
        self._runner = Runner(self._failed)
        self._drawn: tuple[Any, ...] = ()
        self.bar = styled(form.on(w.ToggleButtons(options=TABS.keys()), self._open), "lk-tabs")
        self.kind = form.on(
            w.ToggleButtons(options=_kinds(self.bar.value)), lambda kind: self._look(kind=kind)
        )
        samples, subject = state.study.samples, state.study.subject
        numeric = [c for c in samples.select_dtypes("number") if samples[c].nunique() > 2]
        self.menus = {
            "covariate": form.menu([], lambda name: self._look(covariate=name)),
            "x": self._menu("x", "automatic", [name for name in numeric if name != subject]),
            "color": self._menu("color", "automatic", list(state.choices.covariates)),
            "highlight": self._menu("highlight", "nobody", levels(samples[subject])),
            "measured": self._form.menu(
                [("adjusted", False), ("as measured", True)],
                lambda measured: self._look(measured=measured),
            ),
        }
        labels = {
            "covariate": "Of",
            "x": "x axis",
            "color": "Colour by",
            "highlight": "Highlight",
            "measured": "Values",
        }
        self._fields = {k: field(labels[k], menu, "lk-inline") for k, menu in self.menus.items()}
        self.terms = Chips(form, self._switch)
        self._extras = column()
        self.downloads = figure_downloads(self._figure_file, form.message)
        self.box = column(
            self.bar,
            self._extras,
            row(styled(self.kind, "lk-segments"), *self._fields.values(), classes="lk-options"),
            self.terms,
            self.figure,
            self.downloads,
        )

    @cached_property
    def priors(self) -> PriorControls:
        return self._added(PriorControls(self._form, self._change))

    @cached_property
    def selection(self) -> SelectionControls:
        return self._added(SelectionControls(self._form, self._change))

    @cached_property
    def comparison(self) -> Comparison:
        return self._added(Comparison(self._state, self._form))

    def sync(self) -> None:
        """Bring the open tab up to date with the state."""
        state, tab, extra = self._state, self.bar.value, None
        if tab == "Priors":
            self.priors.sync(state.choices)
            self.view, extra = replace(self.view, prior=self.priors.key.value), self.priors.box
        elif tab == "Selection":
            self.selection.sync(state.choices)
            extra = self.selection.box
        elif tab == "Compare":
            self.comparison.sync()
            extra = self.comparison.box
        for box in self._extras.children:
            show(box, box is extra)
        show(self._extras, extra)
        show(self.kind, len(TABS[tab]) > 1)
        for name, box in self._fields.items():
            applies = name != "measured" or (state.screen is not None and state.screen.pooled)
            show(box, applies and name in TAKES.get(self.view.kind, ()))
        if "covariate" in TAKES.get(self.view.kind, ()) and state.result is not None:
            self._offer_covariates(fit_of(state.result))
        show(self.terms, self.view.kind == "cumulative")
        if self.view.kind == "cumulative" and state.result is not None:
            terms = fit_of(state.result).model.terms
            self.terms.fill({term.name: term.name not in self.view.switched_off for term in terms})
        self._draw()

    def blank(self, caption: str = "") -> None:
        """Take the figure away at once, as when it belongs to another target."""
        self._runner.cancel()
        self._drawn = ()
        self.figure.clear(caption)
        show(self.downloads, False)

    def _offer_covariates(self, fit: Fit) -> None:
        """Only those that this kind of figure can show."""
        from longpkit.plots.catalogue import covariates_for

        menu, names = self.menus["covariate"], covariates_for(self.view.kind, fit)
        with self._form.quietly():
            offer(menu, [(name, name) for name in names], self.view.covariate)
        self.view = replace(self.view, covariate=menu.value)
        show(self._fields["covariate"], names)

    def _draw(self) -> None:
        state, view = self._state, self.view
        if not view.kind:
            self.blank()
            return
        source = state.result if view.needs_fit else (state.target, state.choices)
        if self._drawn == (view, source):
            return
        self._drawn = view, source
        self.figure.fade()
        if source is None:
            self._runner.cancel()
            return
        draw = view.drawing(state)

        def job(_: Progress) -> tuple[bytes | None, str]:
            try:
                return screen_png(draw()), reading(view.kind)
            except NothingToDraw as reason:
                return None, str(reason)

        self._runner.submit(job, lambda drawn: self._show(*drawn))

    def _show(self, png: bytes | None, caption: str) -> None:
        if png is None:
            self.figure.clear(caption)
        else:
            self.figure.show(png, caption)
        show(self.downloads, png)

    def _failed(self, words: str) -> None:
        self.blank()
        self._form.message.error(words)

    def _open(self, tab: str) -> None:
        self.blank()
        with self._form.quietly():
            offer(self.kind, _kinds(tab))
        self._look(kind=next(iter(TABS[tab])))

    def _look(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self.sync()

    def _switch(self, term: str, on: bool) -> None:
        off = self.view.switched_off
        self._look(switched_off=off - {term} if on else off | {term})

    def _menu(self, option: str, unset: str, values: list[Any]) -> w.Dropdown:
        # ipywidgets takes a value of None to mean that nothing is chosen, so places are used.
        labels = [(label, place) for place, label in enumerate([unset, *map(typed, values)])]
        return self._form.menu(labels, lambda place: self._look(**{option: [None, *values][place]}))

    def _added(self, controls: Any) -> Any:
        self._extras.children = [*self._extras.children, controls.box]
        return controls

    def _figure_file(self) -> tuple[str, Callable[[], Any]]:
        return file_stem(self._state.target, self.view.kind), self.view.drawing(self._state)


def _kinds(tab: str) -> list[tuple[str, str]]:
    return [(label, kind) for kind, label in TABS[tab].items()]
