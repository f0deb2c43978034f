"""A target's measurements, before any model."""

from typing import Any

import numpy as np

from longpkit.core.gp.lesson import Teacher, learn
from longpkit.core.gp.likelihoods import choose_likelihood
from longpkit.core.gp.likelihoods.base import Cells
from longpkit.core.gp.likelihoods.discrete import Bernoulli
from longpkit.core.gp.observations import Observations, require_study
from longpkit.options import Options
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.scene import Colour, Scene
from longpkit.plots.sheet import span
from longpkit.plots.style import Plot
from longpkit.study.study import Study


@printable
def plot_trajectories(
    study: Study,
    target: str,
    x: str | None = None,
    color: Colour = None,
    highlight: Any = None,
    screen: Teacher | None = None,
) -> Plot:
    """A line through each subject's measurements, coloured by any column. With a `screen`, its
    hidden factors are taken out."""
    # A target that is too poor to fit can still be looked at.
    likelihood = choose_likelihood(require_study(study), Options())
    data, total = Observations.unchecked(study, target, (), likelihood), len(study.samples)
    if data.values.empty:
        sheet = new_sheet(f"{data.target}: measurements")
        sheet.note(f"None of the {total:,} samples has a value.")
        return sheet.finish()
    if screen is not None:
        data = learn(screen, study, target, []).data
    scene = Scene(data, x, color, highlight)
    sheet = scene.sheet(scene.dots.removeprefix("dots are "))
    (axes,) = sheet.panels(1, 1, 340)
    sheet.title(axes, f"{len(data.values):,} of {total:,} samples have a value")
    scene.draw_samples(axes, data.values, lines=0.55, size=15)
    sheet.scale(axes, "x", span(scene.positions), scene.x_label)
    if isinstance(likelihood, Bernoulli) and data.removed is None:
        places = likelihood.shown(Cells.of(np.array([0.0, 1.0])))
        sheet.scale(axes, "y", span(places), data.target)
        sheet.ticks(axes, "y", list(places), ["0", "1"])
        scene.explain_gaps(sheet)
    else:
        sheet.scale(axes, "y", span(data.values), scene.y_label)
        scene.explain_dots(sheet)
    return sheet.finish()
