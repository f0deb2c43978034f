"""A figure laid out from the top in pixels. Layout engines would cost more than the drawing."""

from collections.abc import Iterable, Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator
from matplotlib.transforms import Affine2D

from longpkit.plots.fonts import (
    DPI,
    FONT,
    LARGE,
    NORMAL,
    SMALL,
    families,
    shorten,
    text_width,
    wrap,
)
from longpkit.plots.quick_axes import QuickAxes
from longpkit.plots.style import INK, MUTED, Plot, plain

WIDTH = 900
MARGIN, LEFT, GAP = 14, 82, 18
LINE, NARROWEST_PANEL = 17, 110

Key = list[tuple[str, Any, str]]  # symbol, colour and label


class Look(NamedTuple):
    """What the caller asks of a figure. None keeps its own words."""

    ax: Axes | None = None
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    names: Mapping[str, str] = {}  # what to call levels and columns
    notes: bool = True
    width: float = WIDTH
    stretch: float = 1.0  # of the panels' heights


class Sheet:
    """Add text and rows of panels from the top down, then `finish`.

    Attributes:
        least_width: The pixels that the panels so far need.
        flexible: The pixels of height that `look.stretch` applies to.
    """

    def __init__(self, title: str, look: Look | None = None) -> None:
        self.look = look = look or Look()
        self.width, self.least_width, self.flexible, self.top = look.width, 250.0, 0.0, 10.0
        self.figure = Plot((self.width / DPI, 1), DPI, facecolor="white")
        self.figure.set_layout_engine("none")
        self._to_shares = Affine2D()  # of the figure's sides, from pixels; known at the end
        self._pixels = self._to_shares + self.figure.transFigure
        self._boxes: dict[Axes, tuple[float, float, float, float]] = {}
        self._footnotes: list[str] = []
        self._room = self.width - 2 * MARGIN
        title = (
            shorten(title, WIDTH - 2 * MARGIN, LARGE, True) if look.title is None else look.title
        )
        for line in wrap(str(title), self._room, LARGE, True):
            self.write(MARGIN, self.top + 10, line, LARGE, weight="bold", room=self._room)
            self.top += 24

    def named(self, text: str) -> str:
        """A level or a column as the caller calls it, also where a colon or a unit follows."""
        names, stem = self.look.names, text.removesuffix(":")
        if stem in names:
            return names[stem] + text[len(stem) :]
        name, bracket, unit = text.rpartition(" (")
        return names[name] + bracket + unit if name in names else text

    def tall(self, height: float, least_width: float = 0) -> float:
        """The height that a row of panels gets, if it would like this one."""
        self.flexible += height
        self.least_width = max(self.least_width, least_width)
        return height * self.look.stretch

    def write(
        self, x: float, y: float, text: str, size: float = NORMAL, room: float = WIDTH, **style: Any
    ) -> float:
        """Write one line, shortened to `room` pixels. Returns its width."""
        if families(text) != [FONT]:  # Another font's bold may lack the letters that it is for.
            style.pop("weight", None)
        bold = style.get("weight") == "bold"
        text = shorten(text, room, size, bold)
        style = {"color": INK, "va": "center_baseline", "size": size, **style}
        self.figure.text(x, y, plain(text), transform=self._pixels, family=families(text), **style)
        return text_width(text, size, bold)

    def heading(self, text: str) -> None:
        self.write(MARGIN, self.top + 12, text, room=self._room, weight="bold")
        self.top += 22

    def note(self, text: str) -> None:
        """A quiet paragraph."""
        for line in wrap(text, self._room, SMALL) if self.look.notes else ():
            self.write(MARGIN, self.top + 8, line, SMALL, self._room, color=MUTED)
            self.top += LINE

    def key(self, entries: Iterable[tuple[str, Any, str]]) -> None:
        """A legend across the sheet, from (symbol, colour, label) entries."""
        x = float(MARGIN)
        for symbol, colour, label in entries:
            label = shorten(self.named(label), min(620, self._room - 30), NORMAL)
            if x > MARGIN and x + text_width(symbol + label, NORMAL) + 5 > self.width - MARGIN:
                x, self.top = MARGIN, self.top + LINE
            if symbol:
                x += self.write(x, self.top + 9, symbol, color=colour) + 5
            x += self.write(x, self.top + 9, label) + 16
        self.top += 20 * (x > MARGIN)

    def colour_key(self, name: str, limits: tuple[float, float], colours: Colormap) -> None:
        """A legend for a scale of colours."""
        left = MARGIN + 16
        left += round(self.write(MARGIN, self.top + 9, self.named(name), room=self._room / 2))
        bar = self.axes(left, self.top + 3, min(240, self.width - MARGIN - left - 10), 10)
        steps = np.linspace(*limits, 49)
        bar.pcolormesh(steps, [0, 1], [steps[1:] + steps[:-1]], cmap=colours)
        bar.spines[:].set_visible(False)
        self.scale(bar, "x", limits)
        self.scale(bar, "y", (0, 1), None)
        self.top += 32

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        axes = QuickAxes(self.figure, (0, 0, 1, 1), facecolor="none", autoscale_on=False)
        self._boxes[self.figure.add_axes(axes)] = (left, top, width, height)
        # Fixed positions spare matplotlib from measuring every tick label, several times over.
        axes.set_title("", y=1)
        axes.xaxis.set_label_coords(0.5, -22 / height)
        axes.yaxis.set_label_coords((MARGIN + 14 - LEFT) / width, 0.5)
        return axes

    def panels(
        self, count: int, columns: int, height: float, gap: float = GAP, left: float = LEFT
    ) -> list[Axes]:
        """Rows of equal panels, each with room for a title above and an axis below."""
        taken, found = MARGIN + left + gap * (columns - 1), []
        width = (self.width - taken) / columns
        for first in range(0, count, columns):
            tall = self.tall(height, taken + columns * NARROWEST_PANEL)
            for column in range(min(columns, count - first)):
                found.append(self.axes(left + column * (width + gap), self.top + 22, width, tall))
            self.top += 22 + tall + 42
        return found

    def title(self, axes: Axes, text: str, aside: str = "") -> None:
        """A panel's title, with an `aside` that is never shortened."""
        aside, (_, _, width, height) = aside and f" ({aside})", self._boxes[axes]
        text = shorten(text, width - text_width(aside, NORMAL), NORMAL) + aside
        style: dict[str, Any] = {"size": NORMAL, "color": INK, "family": families(text)}
        axes.set_title(plain(text), y=1 + 7 / height, pad=0, **style)

    def label(self, axes: Axes, side: str, text: str) -> None:
        room = self._length(axes, side) + (10 if side == "x" else 56)
        text = shorten(self.named(text), room, NORMAL)
        style = {"size": NORMAL, "color": INK, "family": families(text)}
        getattr(axes, f"{side}axis").set_label_text(plain(text), **style)

    def scale(
        self, axes: Axes, side: str, limits: tuple[float, float], label: str | None = ""
    ) -> None:
        """A numeric axis with a few round ticks. A `label` of None hides the numbers too."""
        getattr(axes, f"set_{side}lim")(limits)
        if label is None:
            self.ticks(axes, side, [], [])
            return
        length, (low, high) = self._length(axes, side), limits
        bins = int(np.clip(length / (45 if side == "x" else 30), 3, 8))
        places = np.array(MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
        inside = np.abs(places - (low + high) / 2) <= (high - low) * (0.5 + 1e-9)
        ticks = [(x, s) for x, s, ok in zip(places, numerals(places), inside, strict=True) if ok]
        if side == "x":
            widths = [text_width(text, SMALL) for _, text in ticks]
            # A label may reach halfway into the gap between panels.
            reach = GAP / 2 - 1 if length < self.width / 2 else MARGIN - 1
            ticks = [
                (x, text)
                for (x, text), width in zip(ticks, widths, strict=True)
                if min(x - low, high - x) / (high - low) * length + reach > width / 2
            ][:: int((max(widths) + 6) / (length * (places[1] - places[0]) / (high - low))) + 1]
        self.ticks(axes, side, [x for x, _ in ticks], [text for _, text in ticks])
        self.label(axes, side, label)

    def ticks(self, axes: Axes, side: str, places: Sequence[float], names: Iterable[str]) -> None:
        axis, names = getattr(axes, f"{side}axis"), list(names)
        axis.set_major_locator(FixedLocator(places))
        axis.set_major_formatter(FixedFormatter([plain(name) for name in names]))
        if (fonts := families("".join(names))) != [FONT]:
            axis.set_tick_params(labelfontfamily=fonts)

    def levels(self, axes: Axes, names: Sequence[str], label: str, footnote: bool = True) -> None:
        """An x axis of levels at 0, 1, 2, ... Names that do not fit go in a footnote, if few."""
        room = self._length(axes, "x") / len(names) - 4
        shown = names = [self.named(name) for name in names]
        if any(text_width(name, SMALL) > room for name in names):
            lettered = (
                footnote
                and self.look.ax is None
                and self.look.notes
                and room > 6
                and len(names) <= len(ascii_uppercase)
            )
            cut = [shorten(name, room, SMALL) for name in names] if room > 30 else []
            shown = list(ascii_uppercase[: len(names)]) if lettered else cut
            pairs = (f"{a} = {shorten(b, 300, SMALL)}" for a, b in zip(shown, names, strict=False))
            self._footnotes += [f"{label}: {'; '.join(pairs)}."] * lettered
        axes.set_xlim(-0.5 - 0.01 * len(names), 1.01 * len(names) - 0.5)
        self.ticks(axes, "x", range(len(shown)), shown)
        self.label(axes, "x", label if shown else f"{label} ({len(names):,} levels)")

    def box(self, axes: Axes) -> tuple[float, float, float, float]:
        """A panel's left, top, width and height, in pixels."""
        return self._boxes[axes]

    def finish(self) -> Plot:
        for text in self._footnotes:
            self.note(text)
        self._relabel()
        whole, total = self.width, round(self.top + 6)
        self.figure.set_size_inches(whole / DPI, total / DPI)
        self.figure.laid_out_for = self.figure.get_size_inches()
        self._to_shares.scale(1 / whole, -1 / total).translate(0, 1)
        for axes, (left, top, width, height) in self._boxes.items():
            bottom = total - top - height
            axes.set_position((left / whole, bottom / total, width / whole, height / total))
        return self.figure

    def _relabel(self) -> None:
        """The caller's labels replace the figure's own, or else go on its last panel."""
        for side, text in (("x", self.look.xlabel), ("y", self.look.ylabel)):
            labelled = [axes for axes in self._boxes if getattr(axes, f"get_{side}label")()]
            for axes in [] if text is None else labelled or list(self._boxes)[-1:]:
                self.label(axes, side, str(text))

    def _length(self, axes: Axes, side: str) -> float:
        return self._boxes[axes][2 if side == "x" else 3]


def span(*arrays: Any, pad: float = 0.04) -> tuple[float, float]:
    """Axis limits round all the finite values."""
    values = np.concatenate([np.ravel(array) for array in arrays]).astype(float)
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    flat = high - low <= 1e-12 * abs(high)
    margin = (0.1 * abs(low) or 1.0) if flat else pad * (high - low)
    return float(low - margin), float(high + margin)


def numerals(places: Any) -> list[str]:
    """Evenly spaced numbers, with no more digits than they need."""
    places = np.asarray(places, float)
    power = int(np.floor(np.log10(np.abs(places).max())))
    power = 0 if -3 <= power < 5 else power
    scaled = places / 10.0**power
    slack = 1e-3 * abs(scaled[1] - scaled[0])
    digits = next((n for n in range(12) if np.abs(scaled.round(n) - scaled).max() < slack), 12)
    suffix = f"e{power}" if power else ""
    texts = [f"{x:.{digits}f}{suffix}" if abs(x) > slack else "0" for x in scaled]
    return [text.replace("-", "−") for text in texts]
