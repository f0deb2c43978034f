"""What a fit leaves unexplained."""

import numpy as np
from scipy.special import ndtri

from longpkit.core.gp.fitted import Fit
from longpkit.plots.printing import printable
from longpkit.plots.scene import Colour, Scene, add_lines, add_rule, with_unit
from longpkit.plots.sheet import span
from longpkit.plots.style import INK, Plot


@printable
def plot_residuals(fit: Fit, x: str | None = None, color: Colour = None) -> Plot:
    """Measured minus fitted values, against the fitted ones, `x` and normal quantiles."""
    scene, residual = Scene(fit, x, color), fit.components["residual"].data
    fitted, residual = fit.components["observed"].data - residual, scene.tamed(residual)
    ranks = residual.argsort().argsort()
    quantiles = ndtri((ranks + 0.5) / len(residual))
    views = [
        ("Even spread?", f"fitted {scene.y_label}", fitted),
        ("Any trend left?", scene.x_label, scene.positions),
        ("Normal?", "normal quantile", quantiles),
    ]
    sheet = scene.sheet("residuals")
    panels = sheet.panels(3, 3, 220)
    for axes, (question, label, values) in zip(panels, views, strict=True):
        sheet.title(axes, question)
        scene.draw_samples(axes, residual, x=values, lines=0, size=11)
        sheet.scale(axes, "x", span(values), label)
        sheet.scale(
            axes,
            "y",
            span(residual),
            with_unit("measured − fitted", fit.data.unit) if axes is panels[0] else None,
        )
    for axes in panels[:2]:
        add_rule(axes, colors=INK)
    ends = np.array(span(quantiles))
    line = np.c_[ends, residual.mean() + residual[~fit.data.wild].std() * ends]
    add_lines(panels[2], [line], colors=INK, linewidths=0.7, gid="normal")
    scene.explain_gaps(sheet)
    return sheet.finish()
