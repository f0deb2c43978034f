"""A target's measurements, before any model."""

from typing import Any

from longpkit.core.gp.observations import Observations
from longpkit.plots.scene import Colour, Scene
from longpkit.plots.sheet import Sheet, span
from longpkit.plots.style import Plot
from longpkit.study.study import Study


def plot_trajectories(
    study: Study, target: str, x: str | None = None, color: Colour = None, highlight: Any = None
) -> Plot:
    """A line through each subject's measurements, coloured by any column."""
    values = study.target(target)
    measured = values.notna().to_numpy()
    if not measured.any():
        sheet = Sheet(f"{values.name}: measurements")
        sheet.note(f"None of the {len(values):,} samples has a value.")
        return sheet.finish()
    # Not `Observations.of`: a target that is too poor to fit can still be looked at.
    label = str(study.labels.get(values.name, ""))
    data = Observations(study.samples[measured], values[measured], study.subject, study.time, label)
    scene = Scene(data, x, color, highlight)
    sheet = scene.sheet("measurements")
    (axes,) = sheet.panels(1, 1, 340)
    sheet.title(axes, f"{measured.sum():,} of {len(values):,} samples have a value")
    scene.draw_samples(axes, data.values, lines=0.55, size=15)
    sheet.scale(axes, "x", span(scene.positions), scene.x)
    sheet.scale(axes, "y", span(data.values), data.target)
    scene.explain_gaps(sheet)
    return sheet.finish()
