"""What a fit leaves unexplained."""

import numpy as np
from scipy.special import ndtri

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.likelihoods.discrete import Discrete
from longpkit.core.gp.quantile_residuals import quantile_residuals
from longpkit.plots.printing import printable
from longpkit.plots.scene import Colour, Scene, add_lines, add_rule, with_unit
from longpkit.plots.sheet import span
from longpkit.plots.style import INK, Plot

_QUANTILES = (
    "A residual is a value's place among those that the model expects, as a normal score. Ties are "
    "broken at random."
)


@printable
def plot_residuals(fit: Fit, x: str | None = None, color: Colour = None) -> Plot:
    """Measured minus fitted values, against the fitted ones, `x` and normal quantiles. Counts and
    successes get quantile residuals."""
    scene, data, residual = Scene(fit, x, color), fit.data, fit.components["residual"].data
    fitted, residual = fit.components["observed"].data - residual, scene.tamed(residual)
    sheet, name = scene.sheet("residuals"), with_unit("measured − fitted", data.unit)
    note = ""
    if isinstance(data.likelihood, Discrete) and data.cells and data.sites:
        latent, rng = (
            fitted + data.measured - data.values.to_numpy(),
            random_stream(fit.seed, "ties"),
        )
        residual = quantile_residuals(data.likelihood, data.cells, latent, data.sites.shape, rng)
        name = "quantile residual"
        note = _QUANTILES
    ranks = residual.argsort().argsort()
    quantiles = ndtri((ranks + 0.5) / len(residual))
    views = [
        ("Even spread?", f"fitted {scene.y_label}", fitted),
        ("Any trend left?", scene.x_label, scene.positions),
        ("Normal?", "normal quantile", quantiles),
    ]
    panels = sheet.panels(3, 3, 220)
    for axes, (question, label, values) in zip(panels, views, strict=True):
        sheet.title(axes, question)
        scene.draw_samples(axes, residual, x=values, lines=0, size=11)
        sheet.scale(axes, "x", span(values), label)
        sheet.scale(axes, "y", span(residual), name if axes is panels[0] else None)
    for axes in panels[:2]:
        add_rule(axes, colors=INK)
    ends = np.array(span(quantiles))
    line = np.c_[ends, residual.mean() + residual[~fit.data.wild].std() * ends]
    add_lines(panels[2], [line], colors=INK, linewidths=0.7, gid="normal")
    sheet.note(note)
    scene.explain_gaps(sheet)
    return sheet.finish()
