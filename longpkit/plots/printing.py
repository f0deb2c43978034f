"""The options that every figure takes: where it goes, its size and its words."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numpy as np

from longpkit.errors import InputError
from longpkit.plots.fonts import DPI
from longpkit.plots.on_axes import OnAxes
from longpkit.plots.sheet import WIDTH, Look, Sheet
from longpkit.plots.style import Plot

OPTIONS = ("ax", "figsize", "title", "xlabel", "ylabel", "names", "notes")
# Panels are not squeezed below this share of their usual height. The type shrinks instead.
_FLATTEST = 0.3

_current: ContextVar[tuple[Look, list[Sheet]]] = ContextVar("look")


def new_sheet(title: str) -> Sheet:
    """A sheet with the options that the figure's function was called with."""
    look, made = _current.get((Look(), []))
    made.append(Sheet(title, look) if look.ax is None else OnAxes(title, look))
    return made[-1]


def printable(draw: Callable[..., Plot]) -> Callable[..., Plot]:
    """Give a function that draws on a `new_sheet` the keyword arguments in `OPTIONS`."""

    @wraps(draw)
    def with_options(*arguments: Any, **options: Any) -> Plot:
        look = {name: options.pop(name) for name in OPTIONS if name in options}
        size = _checked_size(look.pop("figsize", None), look.get("ax"))
        if not isinstance(names := look.pop("names", None) or {}, Mapping):
            raise InputError('names must be a dict, such as {"1": "case", "age": "Age (months)"}.')

        def drawn(**layout: float) -> Sheet:
            made, known = list[Sheet](), {str(old): str(new) for old, new in names.items()}
            with _current.set((Look(names=known, **look, **layout), made)):  # type: ignore[arg-type]
                figure = draw(*arguments, **options)
            made[-1].figure = figure
            return made[-1]

        return drawn().figure if size is None else _fitted(drawn, *size)

    return with_options


def _fitted(drawn: Callable[..., Sheet], inches: float, height: float) -> Plot:
    """Text wraps to the width, and then the panels take the height that it leaves."""
    width = max(inches * DPI, drawn(width=WIDTH).least_width)
    trial = drawn(width=width)
    spare = height / inches * width - trial.figure.get_figheight() * DPI
    stretch = max(1 + spare / max(trial.flexible, 1), _FLATTEST)
    figure = drawn(width=width, stretch=stretch).figure
    figure.set_size_inches(inches, height)
    return figure


def _checked_size(size: Any, ax: Any) -> tuple[float, float] | None:
    if size is None:
        return None
    if ax is not None:
        raise InputError("With `ax`, the size is that of your own figure. Leave `figsize` out.")
    inches = np.asarray(size)
    if inches.shape != (2,) or inches.dtype.kind not in "iuf" or not all(abs(inches - 50.5) < 50):
        raise InputError(f"figsize is a width and a height in inches, as (3.5, 2.5), not {size!r}.")
    return float(inches[0]), float(inches[1])
