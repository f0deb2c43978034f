"""The samples behind a figure, with the reader's choice of x axis, colouring and subject."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.likelihoods.discrete import Bernoulli, Binomial, Poisson
from longpkit.core.gp.model.kernels import levels, spelling
from longpkit.core.gp.model.terms import Term
from longpkit.core.gp.observations import AS_GIVEN, Observations
from longpkit.errors import InputError, unknown
from longpkit.plots.colouring import Colouring, default_colour, spell
from longpkit.plots.paths import numbers, runs_with_time, visits_by_subject
from longpkit.plots.printing import new_sheet
from longpkit.plots.sheet import Key, Sheet, span
from longpkit.plots.style import GREY, INK
from longpkit.study.tidying.durations import unit_in_name

Colour = str | Literal[False] | None
RING: dict[str, Any] = {"edgecolors": INK, "linewidths": 1.1, "zorder": 6}
_PLACES = {
    Bernoulli: "0 and 1 have no log odds. They are drawn at −1.1 and +1.1, which curves may pass.",
    Binomial: "Dots are log((successes + 0.5) / (failures + 0.5)).",
    Poisson: "Dots are log2((count + 0.5) / size factor).",
}


class Scene:
    """Checked options. `highlight` is the subject's number in `data.subjects`, or None."""

    def __init__(
        self,
        source: Fit | Observations,
        x: str | None = None,
        color: Colour = None,
        highlight: Any = None,
        measured: bool = False,
    ) -> None:
        self.data = data = source.data if isinstance(source, Fit) else source
        kernels = source.model.kernels if isinstance(source, Fit) else []
        samples = data.samples
        self.x = data.time if x is None else x
        for name in (self.x, color):
            if name and name not in samples:
                raise unknown("column", name, samples.columns)
        if not pd.api.types.is_numeric_dtype(samples[self.x]):
            raise InputError(
                f"The x axis needs numbers, but {self.x!r} holds labels. Colour by it instead."
            )
        self.values, self.dots = data.values.to_numpy(float), "dots are measurements"
        if data.removed is not None and measured:
            self.values = data.measured
            self.dots += ", and curves leave out the study's hidden factors"
        elif data.removed is not None:
            self.dots += " less the study's hidden factors"
        self.values = self.tamed(self.values)
        self.x_label = column_label(data, self.x)
        self.y_label = with_unit(data.target, data.unit)
        self.positions = numbers(samples[self.x])
        if color is None:
            color = default_colour(samples, data.subject, [k.covariate for k in kernels])
        labels = {
            data.subject,
            *(k.covariate for k in kernels if k.name in ("categorical", "zerosum")),
        }
        column = samples[color] if color else pd.Series(np.zeros(len(samples)))
        self.colouring = Colouring(column, color in labels)
        self.highlight, self.subject_key = self._find(highlight)

    def sheet(self, subject: str) -> Sheet:
        """A sheet with its title and the key to the colours."""
        sheet = new_sheet(title(self.data, subject))
        self.colouring.explain(sheet, [*self.subject_key, *self.mark_key])
        return sheet

    def tamed(self, y: np.ndarray) -> np.ndarray:
        """With wild values no further out than just beyond the others, which they would squash."""
        return np.where(self.data.wild, y.clip(*span(y[~self.data.wild], pad=0.12)), y)

    @property
    def mark_key(self) -> Key:
        return [(symbol, INK, label) for symbol, _, label, rows in self._marks if rows.any()]

    @property
    def _marks(self) -> list[tuple[str, str, str, np.ndarray]]:
        """A symbol, its marker, its meaning and its rows."""
        return [
            ("×", "x", "set aside, and drawn no further than the edge", self.data.wild),
            ("▼", "v", "below a limit", self.data.side < 0),
            ("▲", "^", "above a limit", self.data.side > 0),
        ]

    def explain_dots(self, sheet: Sheet) -> None:
        """Where whole numbers are drawn on the model's scale, and which samples are not drawn."""
        for kind, words in _PLACES.items():
            if isinstance(self.data.likelihood, kind):
                sheet.note(words)
                break
        self.explain_gaps(sheet)

    def explain_gaps(self, sheet: Sheet) -> None:
        if count := int(np.isnan(self.positions).sum()):
            sheet.note(
                f"{count:,} of {len(self.positions):,} samples have no {self.x} and are not drawn."
            )

    def draw_samples(
        self, axes: Axes, y: Any, *, x: Any = None, lines: float = 0.25, size: float = 13
    ) -> None:
        """A dot per sample. `lines` is the opacity of the lines that join a subject's visits."""
        y, rgba = np.asarray(y, float), self.colouring.rgba
        joined = lines > 0 and (x is not None or runs_with_time(self.data, self.x))
        x = self.positions if x is None else np.asarray(x, float)
        points, shown = np.column_stack([x, y]), np.isfinite(x)
        crowd = min(1.0, (300 / max(shown.sum(), 1)) ** 0.45)
        fade = crowd if self.highlight is None else 0.5 * crowd
        visits = visits_by_subject(self.data, x)
        if joined:
            # A line that would change colour on its way takes that of its middle visit, if the
            # colours are a scale; between groups it takes no side.
            colours = [
                rgba[rows[len(rows) // 2]]
                if self.colouring.continuous or not self.colouring.name
                else self.colouring.shared_by(rows) or GREY
                for rows in visits.values()
            ]
            paths = [points[rows] for rows in visits.values()]
            faded = [to_rgba(colour, lines * fade) for colour in colours]
            add_lines(axes, paths, colors=faded, linewidths=0.8, gid="trajectories", zorder=1.5)
        opacity = 0.75 * fade**0.5
        for _, marker, label, marked in self._marks:
            if (marked := marked & shown).any():
                style: dict[str, Any] = {
                    "marker": marker,
                    "lw": 1.3 if marker == "x" else 0,
                    "gid": label,
                }
                axes.scatter(
                    x[marked], y[marked], 2.6 * size * crowd, rgba[marked], zorder=3, **style
                )
                shown = shown & ~marked
        axes.scatter(
            x[shown],
            y[shown],
            size * crowd,
            rgba[shown],
            alpha=opacity,
            lw=0,
            gid="samples",
            zorder=2,
        )
        if self.highlight in visits:
            rows = visits[self.highlight]
            if joined:
                add_lines(axes, [points[rows]], colors=INK, linewidths=0.9, zorder=5)
            axes.scatter(x[rows], y[rows], 2.4 * size, rgba[rows], gid="ringed", **RING)

    def _find(self, subject: Any) -> tuple[int | None, Key]:
        if subject is None:
            return None, []
        known = levels(self.data.samples[self.data.subject])
        matches = [n for n, level in enumerate(known) if level == subject]
        matches += [n for n, level in enumerate(known) if spelling(level) == spelling(subject)]
        if not matches:
            raise unknown(f"subject with a value of {self.data.target} called", subject, known)
        return matches[0], [("○", INK, f"{self.data.subject} {spell(known[matches[0]])}")]


def title(data: Observations, subject: str) -> str:
    """The target's id and label, then what the figure shows."""
    named = data.label and data.label != data.target
    return f"{data.target} ({data.label}): {subject}" if named else f"{data.target}: {subject}"


def with_unit(text: str, unit: str) -> str:
    """An axis label. A unit that is unknown, or that a name already holds, is left out."""
    known = unit not in ("", AS_GIVEN) and unit_in_name(text) != unit
    return f"{text} ({unit})" if known else text


def column_label(data: Observations, name: str) -> str:
    """A column of the sample sheet with its unit."""
    return with_unit(name, data.design[name].unit if name in data.design else "")


def add_lines(axes: Axes, paths: Any, **style: Any) -> None:
    """Many lines as one artist, which is far quicker than one each."""
    axes.add_collection(LineCollection(paths, **style), autolim=False)


def add_rule(axes: Axes, *, x: float | None = None, y: float = 0.0, **style: Any) -> None:
    """A thin line across the panel at `y`, or up it at `x`."""
    path, across = ([(0, y), (1, y)], "y") if x is None else ([(x, 0), (x, 1)], "x")
    transform = getattr(axes, f"get_{across}axis_transform")()
    style = {"colors": GREY, "linewidths": 0.7, "zorder": 1.2} | style
    add_lines(axes, [path], transform=transform, **style)


def chosen_terms(fit: Fit, names: str | Iterable[str] | None) -> list[Term]:
    """The named terms in the given order; by default all, with the subjects' own last."""
    if names is None:
        return sorted(fit.model.terms, key=lambda term: fit.data.subject in term.covariates)
    known = {term.name: term for term in fit.model.terms}
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in set(names) - known.keys():
        raise unknown("term", name, known)
    return [known[name] for name in names]
