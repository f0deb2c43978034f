"""How much of each target is its subjects' levels, their own curves, and noise."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.sparse import csr_array

from longpkit.core.gp.evidence.bases import span
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.screen.factors import MOST_FACTORS
from longpkit.core.screen.pooled import Pooled

MOST_TARGETS, _PROBES, _QUANTILES = 1200, 200, 4000
_CENTRES = np.linspace(-3, 3, 9)


def unit_parts(
    subjects: Array, times: Array, noise: Array, count: int, rng: np.random.Generator
) -> Array:
    """Draws of the three parts at a variance of 1, by (part, draw, row)."""
    bumps, people = _bumps(subjects, times), subjects.max() + 1
    curves = sum(rng.standard_normal((count, people))[:, subjects] * bump for bump in bumps.T)
    levels = rng.standard_normal((count, people))[:, subjects]
    return np.array([levels, curves, rng.standard_normal(levels.shape) * np.sqrt(noise)])


def pilot_variances(pooled: Pooled) -> tuple[Array, Array, Array]:
    """Variances by (target, part) for some of the targets, in their own unit; the same by (factor,
    part); and quantiles of the noise, wild values and all, over its SD without them."""
    some = np.unique(np.linspace(0, len(pooled.panel.y) - 1, MOST_TARGETS).astype(int))
    panel, scores = pooled.structure.panel.take(some), pooled.structure.scores
    calm, wild = (pooled.residuals.filled(each) for each in (panel, pooled.panel.take(some)))
    hidden, seen = np.hstack([scores, pooled.visits]), panel.weights == 1
    parts, left = _by_moments(pooled, calm * panel.sd[:, None], hidden, panel.sample_noise)
    left /= panel.sd[:, None]
    # Filled cells vary too little, and a study with the same gaps has that much less to go on.
    parts /= seen.mean(1, keepdims=True).clip(0.05) ** 2
    scale = np.sqrt((left**2 * seen).sum(1) / seen.sum(1).clip(1)).clip(1e-9)
    noise = np.abs((left + (wild - calm) / np.sqrt(panel.sample_noise)) / scale[:, None])[seen]
    tails = np.quantile(noise, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    return parts, _by_moments(pooled, scores.T, hidden[:, :0], 1.0)[0], tails


def _bumps(subjects: Array, times: Array) -> Array:
    """Columns whose random sums are smooth curves over each subject's own follow-up."""
    within = times - pd.Series(times).groupby(subjects).transform("mean").to_numpy()
    bumps = np.exp(-(((within[:, None] / (within.std() or 1)).clip(-4, 4) - _CENTRES) ** 2))
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def _by_moments(
    pooled: Pooled, y: Array, hidden: Array, noise: Array | float
) -> tuple[Array, Array]:
    """Match three sums of squares to those of parts of known size, which go through the same
    regression. So whatever that takes out by chance is allowed for. The residuals come second."""
    residuals, data = pooled.residuals, pooled.bases.data
    subjects, root = residuals.subjects, np.sqrt(noise * np.ones(len(residuals.subjects)))
    times = data.samples[data.time].to_numpy(float)[pooled.bases.order]
    fixed = span(np.hstack([residuals.design, residuals.damped(hidden.T).T]) / root[:, None])
    members = csr_array((np.ones(len(subjects)), (np.arange(len(subjects)), subjects)))
    visits, bumps = np.bincount(subjects).clip(1), _bumps(subjects, times)

    def squares(values: Array) -> tuple[Array, Array]:
        left = residuals.damped(values) / root
        left -= left @ fixed @ fixed.T
        means = left @ members / visits
        left -= means[:, subjects]
        within = left if visits.max() > 1 else means[:, subjects]
        smooth = sum(((left * bump @ members) ** 2).sum(1) for bump in bumps.T)
        return np.column_stack([(means**2).sum(1), smooth, (left**2).sum(1)]), within

    probes = unit_parts(subjects, times, root**2, _PROBES, np.random.default_rng(0))
    expected = np.column_stack([squares(part)[0].mean(0) for part in probes])
    # With two visits a curve cannot be told from noise, and with one neither can a level.
    apart = np.array([visits.max() > 1, visits.max() > 2, True])
    scale = expected.sum(1) + 1e-9 * expected.sum()
    matrix = expected * apart / scale[:, None]

    def solved(sums: Array) -> Array:
        return np.array([nnls(matrix, row / scale)[0] for row in sums]).reshape(-1, 3)

    observed, left = squares(y)
    if len(parts := solved(observed)) > MOST_FACTORS:
        typical = (parts / parts.sum(1, keepdims=True).clip(1e-300)).mean(0)
        alike = solved(squares(np.tensordot(np.sqrt(typical), probes, 1))[0])
        parts = _steadied(parts, alike, typical, np.array([1, 0.5, 1 / visits.mean()]))
    return parts, left


def _steadied(parts: Array, alike: Array, truth: Array, weights: Array) -> Array:
    """Estimates from few subjects scatter, and most fall short, so the luckiest targets would look
    easy. `alike`, the estimates for targets that all have the `truth`, show by how much."""
    logs, errors = (
        np.log((parts @ weights).clip(1e-30)),
        np.log(alike @ weights / (truth @ weights) + 1e-12),
    )
    kept = np.sqrt(max(1 - errors.var() / logs.var(), 0))
    return parts * np.exp((kept - 1) * (logs - logs.mean()) - errors.mean())[:, None]
