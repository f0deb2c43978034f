"""Wild values are pulled in towards a fit, as for Huber's estimator."""

from dataclasses import replace

import numpy as np

from longpkit.core.gp.evidence.panel import Panel
from longpkit.core.gp.evidence.residuals import Residuals
from longpkit.core.gp.solver.algebra import Array

# Residuals are pulled in to so many noise SDs.
WILD = 2.0
# The mean of √|z| for a normal z. It gives an SD nearly as robustly as a median, and far quicker.
MEAN_ROOT = 0.8222
_STEPS = 3


def robust_sd(roots: Array, seen: Array) -> Array:
    """By target, from √|residual| by (target, row), which is 0 where nothing was `seen`."""
    return (roots.sum(1) / seen.sum(1) / MEAN_ROOT) ** 2 + 1e-9


def pulled_to_null(panel: Panel, excess: Array, null: Residuals) -> Panel:
    """The targets with the `excess` that was taken off put back, and pulled in afresh towards the
    fit without the tested effect. A fit with it bends to a few wild values where samples are few,
    and pulling the others towards that fit then makes them agree."""
    seen, raw = panel.weights == 1, panel.y + excess
    y, sd = null.filled(panel), np.sqrt(panel.sample_noise * null.spare.clip(0.1))
    for _ in range(_STEPS):
        fit = y - null(y)
        noise = seen * (raw - fit)
        limit = WILD * robust_sd(np.sqrt(np.abs(noise) / sd), seen)[:, None] * sd
        y = fit + noise.clip(-limit, limit)
    return replace(panel, y=np.where(seen, y, panel.y))
