"""The look that every figure shares."""

from io import BytesIO
from threading import RLock
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import Collection, PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from PIL import Image

from longpkit.plots.raster import pixels

# Okabe and Ito's colour-blind-safe palette. Controls are blue and cases vermilion.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
GREY = "#8A8F98"
INK = "#24292F"
MUTED = "#57606A"
_SAVING = RLock()  # matplotlib's settings are shared by all threads


class Plot(Figure):
    """A figure that shows itself in a notebook without pyplot, so threads may draw it.

    Resized, it scales its type and its marks to stay as it was laid out. In vector files its text
    stays text.
    """

    laid_out_for: Any = None  # inches
    _zoom = 1.0

    def set_size_inches(self, *arguments: Any, **options: Any) -> None:
        super().set_size_inches(*arguments, **options)
        if self.laid_out_for is not None:
            zoom = float(min(self.get_size_inches() / self.laid_out_for))
            if zoom != self._zoom:  # A change of dpi comes here too.
                _magnify(self, zoom / self._zoom)
                self._zoom = zoom

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _SAVING, rc_context({"svg.fonttype": "none", "pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return compact_png(self)


def _magnify(figure: Figure, factor: float) -> None:
    ticks = [(a, a.get_tick_params()) for axes in figure.axes for a in (axes.xaxis, axes.yaxis)]
    for artist in figure.findobj():
        if isinstance(artist, Text):
            artist.set_fontsize(float(artist.get_fontsize()) * factor)
        if isinstance(artist, Line2D | Patch | Collection):
            artist.set_linewidth(np.multiply(artist.get_linewidth(), factor).tolist())
        if isinstance(artist, Line2D):
            artist.set_markersize(artist.get_markersize() * factor)
        if isinstance(artist, PathCollection):
            artist.set_sizes(artist.get_sizes() * factor**2)
    for axis, style in ticks:  # for the ticks that are yet to be made
        sizes = style.keys() & {"labelsize", "pad", "length", "width"}
        axis.set_tick_params(**{k: style[k] * factor for k in sizes if np.isreal(style[k])})


def render(figure: Figure, format: str = "png", **options: Any) -> bytes:
    """The figure as the bytes of an image file."""
    buffer = BytesIO()
    options = {"facecolor": "white", "dpi": "figure"} | options
    figure.savefig(buffer, format=format, **options)
    return buffer.getvalue()


def compact_png(figure: Figure, dpi: float | None = None) -> bytes:
    """The figure as a PNG of 256 colours: a third of the size, and quicker to encode."""
    image = Image.fromarray(pixels(figure, dpi or figure.dpi)).convert("RGB")
    indexed = image.quantize(method=Image.Quantize.FASTOCTREE)
    # Quantising averages the background with the palest edges, which would tint it.
    palette = [255 if level >= 250 else level for level in indexed.getpalette() or []]
    indexed.putpalette(palette)
    buffer = BytesIO()
    indexed.save(buffer, "png")
    return buffer.getvalue()


def plain(text: object) -> str:
    """Users' text, made safe from matplotlib's mathematics markup."""
    return str(text).replace("$", r"\$")


def tidy(axes: Axes) -> Axes:
    """Drop the frame's top and right, and quieten the ticks."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=8, length=3)
    return axes
