"""One panel with a named row per item. It is far quicker to draw than a panel each."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from longpkit.plots.fonts import NORMAL, text_width
from longpkit.plots.scene import add_lines
from longpkit.plots.sheet import MARGIN, Sheet
from longpkit.plots.style import INK


class Rows:
    """Rows at y = 0, 1, 2, ... downward, with `right` pixels for text beside them."""

    def __init__(
        self, sheet: Sheet, names: Sequence[str], right: float, pitch: float = 24, indent: float = 0
    ) -> None:
        room = min(max(text_width(name, NORMAL) for name in names) + 1, 260)
        left = MARGIN + indent + room + 10
        pitch = max(sheet.tall(pitch * len(names), left + right + 130) / len(names), 14)
        self._sheet, self._top, self._pitch = sheet, sheet.top + 6, pitch
        self.right = sheet.width - MARGIN - right + 14
        self.axes: Axes = sheet.axes(left, self._top, self.right - 14 - left, pitch * len(names))
        sheet.scale(self.axes, "y", (len(names) - 0.5, -0.5), None)
        for row, name in enumerate(names):
            sheet.write(left - 8, self.y(row), sheet.named(name), room=room, ha="right")
        sheet.top += pitch * len(names) + 48

    def y(self, row: int) -> float:
        return self._top + self._pitch * (row + 0.5)

    def aside(self, row: int, text: str, offset: float = 0, color: str = INK) -> None:
        x = self.right + offset
        self._sheet.write(x, self.y(row), text, room=self._sheet.width - MARGIN - x, color=color)

    def bars(self, lengths: Iterable[float], colours: Sequence[str]) -> None:
        boxes = [
            [(0, row - 0.3), (x, row - 0.3), (x, row + 0.3), (0, row + 0.3)]
            for row, x in enumerate(lengths)
        ]
        bars = PolyCollection(boxes, facecolors=colours, linewidths=0, gid="bars")
        self.axes.add_collection(bars, autolim=False)

    def intervals(self, lower: Iterable[float], upper: Iterable[float]) -> None:
        ends = [[(a, row), (b, row)] for row, (a, b) in enumerate(zip(lower, upper, strict=True))]
        add_lines(self.axes, ends, colors=INK, linewidths=1.3, gid="intervals")
