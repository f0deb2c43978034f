"""Finding one target among thousands."""

from collections.abc import Callable, Mapping

import ipywidgets as w

from longpkit.widgets.explorer.state import Exploration
from longpkit.widgets.toolkit.form import Form, offer
from longpkit.widgets.toolkit.pieces import column, row, say, show, styled, text

# The browser's list holds this many at a time. Search and the arrows reach all.
LISTED = 2000


class Finder:
    """A search box over a list, with arrows to step through it."""

    def __init__(self, state: Exploration, form: Form, go_to: Callable[[str], None]) -> None:
        self._state, self._form, self._go_to = state, form, go_to
        self._lists: Mapping[str, list[str] | None] = {"All targets": None}
        self.among = form.menu(self._lists, lambda _: self._search(jump=True), description="List")
        self.search = form.on(
            w.Text(description="Search", placeholder="Protein id or gene name"),
            lambda _: self._search(),
        )
        self.search.on_msg(form.message.guard(lambda: self._search(jump=True)))  # Enter
        self.matches = form.on(w.Select(description="Target", rows=5), go_to)
        self.previous = form.button("Previous", lambda: self._step(-1), icon="chevron-up")
        self.next = form.button("Next", lambda: self._step(1), icon="chevron-down")
        self._count = text(classes="lk-label")
        self.box = column(
            row(text("Target", "lk-heading lk-grow"), self._count),
            self.among,
            row(styled(self.search, "lk-grow"), self.previous, self.next, classes="lk-tight"),
            self.matches,
            classes="lk-card lk-finder",
        )
        self._listed: list[str] = []
        self._rank()

    def _rank(self) -> None:
        """Order the list by the latest screen. The target on view and its covariate's list stay."""
        self._ranking, chosen = self._state.ranking, self.among.value.rpartition(":")[0]
        if self._ranking is not None:
            self._lists = self._ranking.lists
        same = next((name for name in self._lists if name.rpartition(":")[0] == chosen), None)
        with self._form.quietly():
            offer(self.among, [(name, name) for name in self._lists], same)
        show(self.among, self._ranking)
        self._found = self._state.find(self.search.value, self._lists[self.among.value])

    def sync(self) -> None:
        if self._ranking is not self._state.ranking:
            self._rank()
        found, target, labels = self._found, self._state.target, self._state.study.labels
        place = found.index(target) if target in found else None
        first = (place or 0) // LISTED * LISTED
        with self._form.quietly():
            if self._listed != (listed := found[first : first + LISTED]):
                self._listed = listed
                genes = labels[listed].items()
                offer(
                    self.matches, [(f"{id_} · {gene}" if gene else id_, id_) for id_, gene in genes]
                )
            self.matches.index = None if place is None else place - first
        where = f"{len(found):,} found" if place is None else f"{place + 1:,} of {len(found):,}"
        say(self._count, where if found else "Nothing matches")

    def _search(self, jump: bool = False) -> None:
        query = self.search.value.strip()
        self._found = self._state.find(query, self._lists[self.among.value])
        if self._found:
            best = self._found[0]
            names = {best.casefold(), self._state.study.labels[best].casefold()}
            if jump or len(self._found) == 1 or (query and query.casefold() in names):
                self._go_to(best)
        self.sync()

    def _step(self, by: int) -> None:
        found, target = self._found, self._state.target
        if found:
            self._go_to(found[(found.index(target) + by) % len(found) if target in found else 0])
