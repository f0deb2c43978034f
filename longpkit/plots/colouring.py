"""A colour for each sample, from any column."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, to_rgba_array

from longpkit.core.gp.model.kernels import levels
from longpkit.plots.sheet import Sheet, span
from longpkit.plots.style import GREY, PALETTE
from longpkit.study.levels import on_level

# Black is for curves that belong to no group, and yellow is too faint: Paul Tol's wine and olive.
COLOURS = (*PALETTE[:6], "#882255", "#999933")
# Viridis without its pale end.
RAMP = ListedColormap(colormaps["viridis"](np.linspace(0, 0.88, 48)))
_GROUP = re.compile("group|case|status|diagnos|disease|treat|condition|arm$", re.IGNORECASE)


class Colouring:
    """`rgba` by sample, and the key that explains it. Samples without a value are grey."""

    def __init__(self, column: pd.Series, discrete: bool = False) -> None:
        self.name = None if column.name is None else str(column.name)
        self.levels = ordered_levels(column)
        numeric = pd.api.types.is_numeric_dtype(column)
        self.continuous = numeric and not discrete and len(self.levels) > 6
        if self.continuous:
            self.limits = span(column.to_numpy(float, na_value=np.nan), pad=0)
        self._paint(column)

    def follow(self, other: Colouring, samples: pd.DataFrame) -> None:
        """Colour these samples by another's column and key."""
        if other.name:
            vars(self).update(vars(other))
            self._paint(samples[other.name])

    def _paint(self, column: pd.Series) -> None:
        self.missing = column.isna().to_numpy()
        if self.continuous:
            values = column.to_numpy(float, na_value=np.nan)
            self.rgba = RAMP((values - self.limits[0]) / np.ptp(self.limits))
        else:
            codes = pd.Index(self.levels, dtype=object).get_indexer(column.astype(object))
            self.missing = codes < 0
            self.rgba = to_rgba_array(COLOURS)[codes % len(COLOURS)]
        self.rgba[self.missing] = to_rgba_array(GREY)

    def shared_by(self, members: np.ndarray) -> Any:
        """The colour of these samples if they have only one, else None."""
        colours = self.rgba[members]
        return tuple(colours[0]) if self.name and (colours == colours[0]).all() else None

    def spare(self, index: int) -> str:
        """A colour that the key does not use, as far as they last."""
        used = 0 if self.continuous else len(self.levels)
        return COLOURS[(max(used, 2) + index) % len(COLOURS)]

    def explain(self, sheet: Sheet, extra: Collection[tuple[str, Any, str]] = ()) -> None:
        """Put the key on the sheet, followed by `extra` entries."""
        entries: list[tuple[str, Any, str]] = []
        if self.continuous:
            sheet.colour_key(f"{self.name}", self.limits, RAMP)
        elif len(self.levels) > len(COLOURS):
            entries = [
                ("", None, f"Coloured by {self.name} ({len(self.levels):,} levels; colours repeat)")
            ]
        elif self.name:
            entries = [("", None, f"{self.name}:")]
            entries += [("●", c, spell(v)) for c, v in zip(COLOURS, self.levels, strict=False)]
        if self.missing.any():
            entries.append(("●", GREY, "missing"))
        sheet.key([*entries, *extra])


def default_colour(
    samples: pd.DataFrame, subject: str, modelled: Collection[str] = ()
) -> str | None:
    """The column most like "case or control": one that says who has an event, else one in the
    model, else one that is fixed for each subject."""
    gaps = [samples[name].isna() for name in modelled if samples[name].hasnans]
    subjects = samples[subject].nunique()
    ranks = {}
    for name in samples.columns.drop(subject):
        count = samples[name].nunique()
        if not 2 <= count <= (6 if pd.api.types.is_numeric_dtype(samples[name]) else len(COLOURS)):
            continue
        column = samples[name]
        fixed = len(set(zip(samples[subject], pd.factorize(column)[0], strict=True))) == subjects
        marks_event = count == 2 and any(
            (gap == column.isin([level])).all() for gap in gaps for level in levels(column)
        )
        named = bool(_GROUP.search(str(name)))
        if fixed or named or (count == 2 and name in modelled):
            ranks[name] = (marks_event, name in modelled, named, fixed)
    return max(ranks, key=ranks.__getitem__, default=None)


def ordered_levels(column: pd.Series) -> list[Any]:
    """A column's levels; of two, the baseline comes first."""
    found = levels(column)
    return found[::-1] if len(found) == 2 and on_level(column) == found[0] else found


def level_codes(column: pd.Series) -> np.ndarray:
    """Each value's place among the levels. Missing values come last."""
    known = pd.Index(ordered_levels(column), dtype=object)
    return known.get_indexer(column.astype(object)) % (len(known) + 1)


def spell(level: Any) -> str:
    """A level as people write it: 1, not 1.0."""
    if pd.isna(level):
        return "missing"
    return f"{level:.10g}" if isinstance(level, float) else str(level)
