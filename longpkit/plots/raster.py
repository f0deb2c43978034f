"""A figure's pixels, with text drawn from a cache.

Setting type is half of the time that Agg spends on a figure, and a study's thousands of figures
repeat the same few hundred words.
"""

from copy import copy
from functools import lru_cache
from itertools import accumulate
from math import ceil
from typing import Any
from unicodedata import bidirectional

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

type Extent = tuple[float, float, float]  # width, height and descent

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
    """Agg, with each word measured and set once."""

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Extent:
        if ismath:
            return super().get_text_width_height_descent(s, prop, ismath)
        return _line(s, copy(prop), self.dpi)[1]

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
        font, colour, x, y = copy(prop), gc.get_rgb(), round(x), round(self.height - y)
        for word, start in _line(s, font, self.dpi)[0]:
            image, below = _typeset(word, font, colour, self.dpi)
            if angle:
                upright = np.rot90(image, -1).copy()
                self.draw_image(gc, x + below - len(image), y + start - _PAD, upright)
            else:
                self.draw_image(gc, x + start - _PAD, y - below, image)


@lru_cache(maxsize=2000)
def _line(text: str, font: FontProperties, dpi: float) -> tuple[list[tuple[str, int]], Extent]:
    """Each word with the pixel at which it starts, and the extent of them all."""
    leftward = any(bidirectional(letter) in ("R", "AL") for letter in text)
    words = [text] if leftward else text.split(" ")
    bars = _measure("||", font, dpi)[0]
    steps = [_measure(f"|{word} |", font, dpi)[0] - bars for word in words[:-1]]
    starts = [round(start) for start in accumulate(steps, initial=0.0)]
    extents = [_measure(word, font, dpi) for word in words]
    descent = max(low for *_, low in extents)
    height = descent + max(whole - low for _, whole, low in extents)
    return list(zip(words, starts, strict=True)), (starts[-1] + extents[-1][0], height, descent)


@lru_cache(maxsize=4000)
def _measure(text: str, font: FontProperties, dpi: float) -> Extent:
    return RendererAgg(1, 1, dpi).get_text_width_height_descent(text, font, False)


@lru_cache(maxsize=2000)
def _typeset(text: str, font: FontProperties, colour: Any, dpi: float) -> tuple[np.ndarray, int]:
    """The text's image, bottom row first, and how many of its rows are below the baseline."""
    width, height, descent = _measure(text, font, dpi)
    below = ceil(descent) + _PAD
    rows = ceil(height) + 1 + 2 * _PAD
    scratch = RendererAgg(ceil(width) + 2 * _PAD, rows, dpi)
    context = scratch.new_gc()
    context.set_foreground(colour)
    scratch.draw_text(context, _PAD, rows - below, text, font, 0)
    return np.asarray(scratch.buffer_rgba())[::-1].copy(), below
