"""Axes whose ticks cost nothing until someone asks for them.

Matplotlib builds five artists for each tick, which is over half the time of a small panel. These
axes draw plain ticks straight into a raster, and are ordinary ones for everything else.
"""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.ticker import FixedFormatter
from matplotlib.transforms import IdentityTransform

from longpkit.plots.fonts import FONT, SMALL
from longpkit.plots.raster import CachingRenderer
from longpkit.plots.style import GREY, INK

_LENGTH, _PAD, _WEIGHT = 3, 2, 0.8
_TYPE = FontProperties(family=[FONT], size=SMALL)
_TICKS: dict[str, Any] = {"length": _LENGTH, "pad": _PAD, "width": _WEIGHT, "color": GREY}
_TICKS |= {"labelcolor": INK, "labelsize": SMALL, "labelfontfamily": FONT, "direction": "out"}


class _QuickAxis(Axis):
    def set_clip_path(self, path: Any, transform: Any = None) -> None:
        Artist.set_clip_path(self, path, transform)

    def draw(self, renderer: RendererBase) -> None:
        formatter, upright = self.get_major_formatter(), isinstance(self, YAxis)
        untouched = "majorTicks" not in vars(self) and isinstance(formatter, FixedFormatter)
        if not (untouched and isinstance(renderer, CachingRenderer) and self.get_visible()):
            return super().draw(renderer)
        places, frame = np.asarray(self.get_majorticklocs(), float), self.axes.bbox
        along = self.axes.transData.transform(np.c_[places, places])[:, int(upright)]
        low, high = frame.intervaly if upright else frame.intervalx
        point, pen = renderer.points_to_pixels(1.0), renderer.new_gc()
        edge, gap = frame.x0 if upright else frame.y0, (_LENGTH + _PAD) * point
        pen.set_linewidth(_WEIGHT)
        letters = renderer.get_text_width_height_descent("lp", _TYPE, False)
        for at, name in zip(along, formatter.format_ticks(list(places)), strict=True):
            if not low - 0.5 <= at <= high + 0.5:
                continue
            mark = np.array([(at, edge), (at, edge - _LENGTH * point)])
            pen.set_foreground(GREY)
            renderer.draw_path(pen, Path(mark[:, :: -1 if upright else 1]), IdentityTransform())
            name, rise = name.replace(r"\$", "$"), letters[1] - letters[2]
            width = renderer.get_text_width_height_descent(name, _TYPE, False)[0]
            x, y = (
                (edge - gap - width, at - rise / 2)
                if upright
                else (at - width / 2, edge - gap - rise)
            )
            pen.set_foreground(INK)
            renderer.draw_text(pen, x, renderer.height - y, name, _TYPE, 0)
        self.label.draw(renderer)


class _QuickX(_QuickAxis, XAxis):
    pass


class _QuickY(_QuickAxis, YAxis):
    pass


class QuickAxes(Axes):
    """A panel with a left and a bottom edge, in the house style whatever matplotlib's is."""

    _built = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._built = True
        for side, spine in self.spines.items():
            spine.set(visible=side in ("left", "bottom"), edgecolor=GREY, linewidth=_WEIGHT)
            spine.set_position(("outward", 0))
        for axis in (self.xaxis, self.yaxis):
            axis.set_tick_params("major", reset=True, tick2On=False, gridOn=False, **_TICKS)

    def grid(self, *arguments: Any, **options: Any) -> None:
        if self._built:
            super().grid(*arguments, **options)

    def tick_params(self, *arguments: Any, **options: Any) -> None:
        if self._built:
            super().tick_params(*arguments, **options)

    def _init_axis(self) -> None:
        self.xaxis, self.yaxis = _QuickX(self, clear=False), _QuickY(self, clear=False)
        for side, spine in self.spines.items():
            spine.register_axis(self.yaxis if side in ("left", "right") else self.xaxis)
