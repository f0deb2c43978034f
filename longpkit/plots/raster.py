"""A figure's pixels, with text drawn from a cache.

Setting type is half of the time that Agg spends on a figure, and a study's thousands of figures
repeat the same few hundred labels.
"""

from copy import copy
from functools import lru_cache
from math import ceil
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

_PAD = 3


def pixels(figure: Figure, dpi: float) -> np.ndarray:
    """RGBA by (row, column)."""
    own = figure.dpi
    figure.set_dpi(dpi)
    try:
        width, height = (int(side + 1e-8) for side in figure.bbox.size)
        renderer = CachingRenderer(width, height, dpi)
        figure.draw(renderer)
    finally:
        figure.set_dpi(own)
    return np.asarray(renderer.buffer_rgba())


class CachingRenderer(RendererAgg):
    """Agg, with each text measured and set once."""

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        return _measure(s, copy(prop), ismath, self.dpi)

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if ismath or angle not in (0, 90):
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        image, below = _typeset(s, copy(prop), gc.get_rgb(), self.dpi)
        x, y = round(x), round(self.height - y)
        if angle:
            self.draw_image(gc, x + below - len(image), y - _PAD, np.rot90(image, -1).copy())
        else:
            self.draw_image(gc, x - _PAD, y - below, image)


@lru_cache(maxsize=2000)
def _measure(
    text: str, font: FontProperties, ismath: Any, dpi: float
) -> tuple[float, float, float]:
    return RendererAgg(1, 1, dpi).get_text_width_height_descent(text, font, ismath)


@lru_cache(maxsize=600)
def _typeset(text: str, font: FontProperties, colour: Any, dpi: float) -> tuple[np.ndarray, int]:
    """The text's image, bottom row first, and how many of its rows are below the baseline."""
    width, height, descent = _measure(text, font, False, dpi)
    below = ceil(descent) + _PAD
    rows = ceil(height) + 1 + 2 * _PAD
    scratch = RendererAgg(ceil(width) + 2 * _PAD, rows, dpi)
    context = scratch.new_gc()
    context.set_foreground(colour)
    scratch.draw_text(context, _PAD, rows - below, text, font, 0)
    return np.asarray(scratch.buffer_rgba())[::-1].copy(), below
