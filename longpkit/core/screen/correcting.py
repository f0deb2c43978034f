"""Take a study's hidden factors out of one target."""

from dataclasses import replace

import numpy as np

from longpkit.core.gp.evidence.residuals import Residuals
from longpkit.core.gp.model.kernels import Kernel, Warped
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array

# A value further off than so many noise SDs counts as if it were that far.
_WILD = 3.0


def without_factors(
    data: Observations, hidden: Array, design: Array, weights: Array
) -> Observations:
    """The target less what the `hidden` columns explain beside the `design`, and with `weights`."""
    damped = Residuals.plain(data.subjects, design).damped
    x, y = damped(np.hstack([hidden, design]).T).T, damped(data.y[None])[0]
    ridge = np.diag(np.repeat([1.0, 1e-6], [hidden.shape[1], design.shape[1]]))
    calm = np.ones(len(y))
    for _ in range(3):
        weighted = x.T * weights * calm
        solver = np.linalg.solve(weighted @ x + ridge, weighted)
        left, leverage = y - x @ (solver @ y), (x * solver.T).sum(1).clip(0, 0.8)
        scaled = np.abs(left) * np.sqrt(weights / (1 - leverage)) + 1e-12
        calm = np.minimum(_WILD * 1.48 * np.median(scaled) / scaled, 1) ** 2
    # A sample's share in its own correction is given back, or the noise would look too small.
    own = (x * solver.T)[:, : hidden.shape[1]].sum(1).clip(0, 0.5)
    removed = hidden @ (solver @ y)[: hidden.shape[1]] - left * own / (1 - own)
    removed = (removed - removed.mean()) * data.sd
    noise = 1 / weights if data.likelihood.has_noise else None
    return replace(data, values=data.values - removed, removed=removed, noise=noise)


def response_steps(kernel: Kernel, data: Observations) -> Array:
    """A column for each subject who could respond, which rises as their response would."""
    column = data.samples[kernel.covariate]
    rise = kernel.features(column, column)
    if isinstance(kernel, Warped):
        since = column.to_numpy(float, na_value=np.nan)
        rise = np.nan_to_num(kernel.warp(since, since[np.isfinite(since)]))[:, None]
    return rise * (data.subjects[:, None] == np.unique(data.subjects[rise.any(1)]))
