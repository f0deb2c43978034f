"""The variance shares of all the targets that a run fitted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps

from longpkit.notes import count
from longpkit.plots.fonts import NORMAL, SMALL, shorten, text_width
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.sheet import MARGIN
from longpkit.plots.style import Plot

MOST_NAMED = 60
MOST_COLUMNS = 600


@printable
def plot_shares(shares: pd.DataFrame, covariates: Sequence[str]) -> Plot:
    """A heat map of variance shares by (target, source). Targets are grouped by the covariate
    that explains most of them."""
    sheet = new_sheet(f"Share of variance in {count(len(shares), 'fitted target')}")
    if shares.empty:
        return sheet.finish()
    sheet.note(
        "Targets run left to right, grouped by the covariate that explains most of them. A share "
        "describes the fit; it is not evidence."
    )
    explained = shares[list(covariates)].to_numpy()
    explained = np.column_stack([explained, np.full(len(shares), 1e-9)])  # last: no covariate
    shares = shares.iloc[np.lexsort([shares.iloc[:, -1], -explained.max(1), explained.argmax(1)])]
    rows = [shorten(str(source), 150, NORMAL) for source in shares.columns]
    sheet.colour_key("share (%)", (0, 100), colormaps["Blues"])
    left = MARGIN + 14 + max(text_width(row, NORMAL) for row in rows)
    height = sheet.tall(30 * len(rows), left + 200)
    axes = sheet.axes(left, sheet.top + 10, sheet.width - left - MARGIN, height)
    # Neighbours are averaged where there are more targets than pixels.
    bins = np.arange(len(shares)) * min(len(shares), MOST_COLUMNS) // len(shares)
    cells = 100 * shares.groupby(bins).mean().T
    axes.imshow(cells, "Blues", vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    axes.set(xlim=(-0.5, bins[-1] + 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.hlines(np.arange(len(rows) - 1) + 0.5, *axes.get_xlim(), color="white", linewidth=2)
    sheet.ticks(axes, "y", range(len(rows)), rows)
    named = len(shares) <= MOST_NAMED
    names = [shorten(str(name), 90, SMALL) for name in shares.index] if named else []
    sheet.ticks(axes, "x", range(len(names)), names)
    axes.tick_params("x", labelrotation=90)
    sheet.top += height + 26 + max((text_width(name, SMALL) for name in names), default=0)
    return sheet.finish()
