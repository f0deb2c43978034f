"""Controls that report what the user does, and keep quiet when the state is copied into them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets as w

from longpkit.errors import InputError
from longpkit.widgets.toolkit.pieces import Message, W, new_layout


class Form:
    """Makes controls. Each calls its action with the new value; errors go to the message."""

    def __init__(self, message: Message) -> None:
        self.message, self._quiet = message, False

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Set controls without running their actions."""
        before, self._quiet = self._quiet, True
        try:
            yield
        finally:
            self._quiet = before

    def on(self, control: W, action: Callable[[Any], None]) -> W:
        def changed() -> None:
            if not self._quiet:
                self.message.clear()
                action(control.value)

        control.observe(self.message.guard(changed), "value")
        return control

    def button(self, label: str, action: Callable[[], None], **looks: Any) -> w.Button:
        def clicked() -> None:
            self.message.clear()
            action()

        button = w.Button(description=label, layout=new_layout(), **looks)
        button.on_click(self.message.guard(clicked))
        return button

    def menu(
        self, options: Iterable[Any], action: Callable[[Any], None], **more: Any
    ) -> w.Dropdown:
        return self.on(w.Dropdown(options=list(options), layout=new_layout(), **more), action)

    def tick(self, label: str, action: Callable[[bool], None], **more: Any) -> w.Checkbox:
        return self.on(
            w.Checkbox(description=label, indent=False, layout=new_layout(), **more), action
        )

    def entry(self, action: Callable[[str], None], **more: Any) -> w.Text:
        """A box that reports on Enter, or when it is left."""
        return self.on(w.Text(continuous_update=False, layout=new_layout(), **more), action)


class Chips(w.Box):
    """Named switches. They are kept for reuse, because a widget that is dropped is never freed."""

    def __init__(self, form: Form, switched: Callable[[str, bool], None]) -> None:
        super().__init__()
        self.add_class("lk-row").add_class("lk-chips")
        self._form, self._switched = form, switched
        self._pool: list[w.ToggleButton] = []

    def fill(self, states: dict[str, bool]) -> None:
        while len(self._pool) < len(states):
            self._pool.append(self._chip())
        with self._form.quietly():
            for chip, (name, on) in zip(self._pool, states.items(), strict=False):
                chip.description, chip.value = name, on
        self.children = self._pool[: len(states)]

    def _chip(self) -> w.ToggleButton:
        chip = w.ToggleButton()
        return self._form.on(chip, lambda on: self._switched(chip.description, on))


def offer(menu: w.Dropdown | w.Select, options: Iterable[Any], value: Any = None) -> None:
    """Give a menu (label, value) options, and choose `value` if it is among them."""
    options = tuple(options)
    values = [option[1] for option in options]
    with menu.hold_sync():
        if tuple(menu.options) != options:
            menu.options = options
        menu.index = values.index(value) if value in values else 0 if values else None


def number(typed: str, what: str) -> float:
    """What was typed, as a number."""
    try:
        value = float(typed)
    except ValueError:
        raise InputError(f"The {what} must be a number, such as 0.5, not {typed!r}.") from None
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def typed(value: Any) -> str:
    """A setting as it stands in its box."""
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def close(widget: w.Widget) -> None:
    """Free a widget and all that is in it."""
    parts = [getattr(widget, name, None) for name in ("layout", "style")]
    for part in [*getattr(widget, "children", ()), *getattr(widget, "_pool", ()), *parts]:
        if isinstance(part, w.Widget):
            close(part)
    widget.close()
