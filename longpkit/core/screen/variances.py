"""How much of each target is its subjects' levels, their own curves, and noise."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.sparse import csr_array

from longpkit.core.gp.evidence.bases import span
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.screen.pooled import Pooled

MOST_TARGETS, _PROBES = 1200, 200
_CENTRES = np.linspace(-3, 3, 9)


def unit_parts(
    subjects: Array, times: Array, noise: Array, count: int, rng: np.random.Generator
) -> Array:
    """Draws of the three parts at a variance of 1, by (part, draw, row)."""
    bumps, people = _bumps(subjects, times), subjects.max() + 1
    curves = sum(rng.standard_normal((count, people))[:, subjects] * bump for bump in bumps.T)
    levels = rng.standard_normal((count, people))[:, subjects]
    return np.array([levels, curves, rng.standard_normal(levels.shape) * np.sqrt(noise)])


def pilot_variances(pooled: Pooled) -> tuple[Array, Array]:
    """By (target, part) for some of the targets, in their own unit; and by (factor, part)."""
    panel, scores = pooled.structure.panel, pooled.structure.scores
    panel = panel.take(np.unique(np.linspace(0, len(panel.y) - 1, MOST_TARGETS).astype(int)))
    hidden = np.hstack([scores, pooled.visits])
    parts = _by_moments(pooled, pooled.residuals.filled(panel), hidden, panel.sample_noise)
    parts[:, -1] /= panel.untouched**2
    # Filled cells vary too little, and a study with the same gaps has that much less to go on.
    parts *= (panel.sd / (panel.weights == 1).mean(1).clip(0.05))[:, None] ** 2
    return parts, _by_moments(pooled, scores.T, hidden[:, :0], 1.0)


def _bumps(subjects: Array, times: Array) -> Array:
    """Columns whose random sums are smooth curves over each subject's own follow-up."""
    within = times - pd.Series(times).groupby(subjects).transform("mean").to_numpy()
    bumps = np.exp(-(((within[:, None] / (within.std() or 1)).clip(-4, 4) - _CENTRES) ** 2))
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def _by_moments(pooled: Pooled, y: Array, hidden: Array, noise: Array | float) -> Array:
    """Match three sums of squares to those of parts of known size, which go through the same
    regression. So whatever that takes out by chance is allowed for."""
    residuals, data = pooled.residuals, pooled.bases.data
    subjects, root = residuals.subjects, np.sqrt(noise * np.ones(len(residuals.subjects)))
    times = data.samples[data.time].to_numpy(float)[pooled.bases.order]
    fixed = span(np.hstack([residuals.design, residuals.damped(hidden.T).T]) / root[:, None])
    members = csr_array((np.ones(len(subjects)), (np.arange(len(subjects)), subjects)))
    visits, bumps = np.bincount(subjects).clip(1), _bumps(subjects, times)

    def squares(values: Array) -> Array:
        left = residuals.damped(values) / root
        left -= left @ fixed @ fixed.T
        means = left @ members / visits
        left -= means[:, subjects]
        smooth = sum(((left * bump @ members) ** 2).sum(1) for bump in bumps.T)
        return np.column_stack([(means**2).sum(1), smooth, (left**2).sum(1)])

    probes = unit_parts(subjects, times, root**2, _PROBES, np.random.default_rng(0))
    expected = np.column_stack([squares(part).mean(0) for part in probes])
    # With two visits a curve cannot be told from noise, and with one neither can a level.
    apart = np.array([visits.max() > 1, visits.max() > 2, True])
    scale = expected.sum(1) + 1e-9 * expected.sum()
    matrix = expected * apart / scale[:, None]
    return np.array([nnls(matrix, row / scale)[0] for row in squares(y)]).reshape(-1, 3)
