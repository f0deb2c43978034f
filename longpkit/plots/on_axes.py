"""A sheet that draws its one panel on the caller's axes, and leaves the layout to matplotlib."""

from collections.abc import Iterable
from math import ceil
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize
from matplotlib.lines import Line2D

from longpkit.errors import InputError
from longpkit.plots.fonts import DPI, NORMAL, SMALL, families, shorten, text_width
from longpkit.plots.sheet import WIDTH, Key, Look, Sheet
from longpkit.plots.style import INK, Plot, plain, tidy

_MARKERS = {"●": "o", "○": "o", "■": "s", "┃": "|", "┊": "|", "▷": ">", "◁": "<"}
_LINES: dict[str, Any] = {"": "none", "╌": "--", "╸╸╸": "--", "····": ":", "━·━": "-."}
_LEGEND: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False}
_LEGEND |= {"borderaxespad": 0, "handlelength": 1.2, "handletextpad": 0.3, "columnspacing": 0.8}


class OnAxes(Sheet):
    """The key becomes a legend. Notes are left out, as they belong in the caller's caption."""

    def __init__(self, title: str, look: Look) -> None:
        if not isinstance(look.ax, Axes):
            raise InputError(f"ax must be one matplotlib Axes, not {type(look.ax).__name__}.")
        self._host, self._titles, self._entries = look.ax, [title], Key()
        self._scales: list[tuple[str, ScalarMappable]] = []
        super().__init__("", look._replace(title=""))
        self.look = look

    def write(
        self, x: float, y: float, text: str, size: float = NORMAL, room: float = WIDTH, **style: Any
    ) -> float:
        """Text beside the panel keeps its distance from it, whatever size the panel gets."""
        left, top, width, height = self.box(self._host)
        inside, text = min(max(x, left), left + width), shorten(text, room, size)
        style = {"color": INK, "va": "center_baseline", "size": size, **style}
        place = (inside - left) / width, 1 - (y - top) / height
        style |= {"xycoords": "axes fraction", "textcoords": "offset points"}
        shift = ((x - inside) * 72 / DPI, 0)
        self._host.annotate(plain(text), place, shift, family=families(text), **style)
        return text_width(text, size)

    def heading(self, text: str) -> None:
        pass

    def note(self, text: str) -> None:
        pass

    def key(self, entries: Iterable[tuple[str, Any, str]]) -> None:
        self._entries += entries

    def colour_key(self, name: str, limits: tuple[float, float], colours: Colormap) -> None:
        self._scales.append((name, ScalarMappable(Normalize(*limits), colours)))

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        if self._boxes:
            raise _several_panels()
        self._boxes[self._host] = (left, top, width, height)
        return tidy(self._host)

    def panels(self, count: int, *arguments: Any, **options: Any) -> list[Axes]:
        if count > 1:
            raise _several_panels()
        (axes,) = super().panels(count, *arguments, **options)
        self._boxes[axes] = (0, 0, self._length(axes, "x"), self._length(axes, "y"))
        return [axes]

    def title(self, axes: Axes, text: str, aside: str = "") -> None:
        self._titles.append(f"{text} ({aside})" if aside else text)

    def label(self, axes: Axes, side: str, text: str) -> None:
        text = self.named(text)
        axes.set(**{f"{side}label": plain(text)})
        getattr(axes, f"{side}axis").label.set(size=NORMAL, family=families(text))

    def scale(
        self, axes: Axes, side: str, limits: tuple[float, float], label: str | None = ""
    ) -> None:
        axes.set(**{f"{side}lim": limits})
        if label is None:
            self.ticks(axes, side, [], [])
        else:
            self.label(axes, side, label)

    def finish(self) -> Plot:
        axes, given = self._host, self.look.title
        self._relabel()
        lines = [shorten(line, 1.2 * self._length(axes, "x"), NORMAL) for line in self._titles]
        title = "\n".join(lines) if given is None else given
        # The legend goes between the panel and its title, where it hides nothing.
        longest = max((text_width(self.named(e[2]), SMALL) + 26 for e in self._entries), default=1)
        columns = max(int(self._length(axes, "x") / longest), 1)
        pad = 6 + 12 * ceil(len(self._entries) / columns)
        axes.set_title(plain(title), pad=pad, size=NORMAL, family=families(title))
        for name, colours in self._scales:
            bar = axes.figure.colorbar(colours, ax=axes)
            bar.set_label(plain(self.named(name)), size=NORMAL, family=families(self.named(name)))
            bar.ax.tick_params(labelsize=SMALL)
        if self._entries:
            labels = [plain(self.named(label)) for *_, label in self._entries]
            handles = [_handle(symbol, colour) for symbol, colour, _ in self._entries]
            font = {"family": families("".join(labels)), "size": SMALL}
            axes.legend(handles, labels, prop=font, ncols=columns, **_LEGEND)
        return cast(Plot, axes.get_figure(root=True))

    def _length(self, axes: Axes, side: str) -> float:
        return axes.bbox.size[int(side == "y")] * DPI / axes.figure.dpi


def _handle(symbol: str, colour: Any) -> Line2D:
    if symbol in _MARKERS:
        fill = "none" if symbol in "○▷◁" else colour
        return Line2D([], [], color=colour, marker=_MARKERS[symbol], ms=5, mfc=fill, ls="none")
    return Line2D([], [], color=colour, ls=_LINES.get(symbol, "-"))


def _several_panels() -> InputError:
    return InputError(
        "This figure has several panels, so it cannot go on one Axes. Ask for a single term, "
        "target or pair of levels, or leave `ax` out and give a `figsize`."
    )
