"""P-values for a target that stands alone.

Without an effect, subjects' whitened residuals are alike, so mixing them at random gives data
that are as likely as the real ones. This holds however subjects drift, and however few they are.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import genpareto

from longpkit.core.gp.evidence.bases import Bases, span
from longpkit.core.gp.evidence.offsets import events_behind, p_beside_events
from longpkit.core.gp.evidence.panel import Panel, Reach
from longpkit.core.gp.evidence.question import Question
from longpkit.core.gp.evidence.responders import Responders, merged, share_for
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.inference.propagation import with_common_sites
from longpkit.core.gp.inference.weights import normalised
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import GAUSSIAN, Observations
from longpkit.core.gp.solver.algebra import TOLERANCE, Array
from longpkit.core.gp.solver.blocks import block_factors, colour, whiten
from longpkit.core.gp.solver.compiling import one_thread

# Nulls are drawn until so many exceed the data, so only small p-values cost many.
EXCEEDANCES, BATCHES = 25, (120, 600, 3300)
# A log Bayes factor so far beyond every null is left to the tail's formula.
FAR = 10.0
_CELLS, _ROUNDS = 200_000, 6


def lone_tests(
    model: Model, data: Observations, names: Iterable[str], seed: int, sizes: bool = True
) -> pd.DataFrame:
    """A row for each of these covariates that can be tested, beside the model's others."""
    rows = [pd.DataFrame({"covariate": [], "p": [], "p_shape": []}).astype({"covariate": str})]
    with one_thread():
        if data.sites is None and data.likelihood is not GAUSSIAN:
            data = with_common_sites(model, data)
        bases = Bases(model, data, with_contrasts=sizes)
        panel = _alone(bases)
        names, tests, sized = list(names), {}, {}
        for name in dict.fromkeys(
            [*(e for n in names for e in events_behind(model, data, n)), *names]
        ):
            if not (question := Question(bases, name)).testable:
                continue
            reach, sized[name] = question.reach(panel), pd.DataFrame({"covariate": [name]})
            test = Responders(question) if (share := share_for(question)) else None
            rng = random_stream(seed, "nulls", name)
            tests[name] = by_rotation(question, test, panel, reach, rng)
            if sizes:
                odds = question.statistics(question.weigh(panel, reach)).effect
                sized[name] = question.sizes(panel, reach, None, expit(odds))[0]
            if test:
                own, (p, _, p_own) = sized[name], tests[name]
                if sizes:
                    own = test.sizes(test.weigh(panel, reach, None))
                sized[name], tests[name][0] = merged(sized[name], p, own, p_own, share)
                tests[name] = tests[name][:2]
    for name in filter(tests.__contains__, names):
        rows.append(
            sized[name].assign(p=p_beside_events(bases, name, tests), p_shape=tests[name][1])
        )
    return pd.concat(rows, ignore_index=True)


def responder_tests(
    model: Model, data: Observations, names: Iterable[str], seed: int
) -> dict[str, float]:
    """For each heterogeneous covariate, the p-value of the test that some subjects respond."""
    asked = {k.covariate for k in model.kernels if k.has_responders} & {*names}
    found: dict[str, float] = {}
    if asked:
        bases = Bases(model, data, with_contrasts=False)
        panel = _alone(bases)
        for name in asked & {*bases.model.covariates}:
            if (question := Question(bases, name)).testable and share_for(question):
                rng, test = random_stream(seed, "nulls", name), Responders(question)
                found[name] = by_rotation(question, test, panel, question.reach(panel), rng)[2, 0]
    return found


def _alone(bases: Bases) -> Panel:
    data = bases.data
    # A censored row is a small part of an observation, also among the degrees of freedom.
    noise = data.multipliers * (data.sites.scale / data.sd**2 if data.sites else 1.0)
    return replace(
        Panel.of(data.sd * data.y[None, bases.order]),
        weights=(noise / (noise + data.floor))[None, bases.order],
        side=data.side[None],
        sample_noise=data.multipliers[bases.order],
    )


def by_rotation(
    question: Question,
    responders: Responders | None,
    panel: Panel,
    reach: Reach,
    rng: np.random.Generator,
) -> Array:
    """The p-values of a panel's only target: for an effect, its shape, and any responders."""

    def statistics(targets: Panel) -> Array:
        alike = reach.of(np.zeros(len(targets.y), int))
        found = [*question.statistics(question.weigh(targets, alike))]
        if responders:
            found.append(responders.weigh(targets, alike, None).statistic)
        return np.array(found)

    observed, mixer = statistics(panel), _Mixer(question, panel, reach)
    nulls = observed[:, :0]
    for count in BATCHES:
        for size in np.diff(np.r_[0 : count : _CELLS // panel.y.size + 1, count]):
            drawn = replace(
                Panel.of(mixer.draw(rng, size)), sample_noise=panel.sample_noise / panel.weights[0]
            )
            nulls = np.hstack([nulls, statistics(drawn)])
        rare = (nulls < observed).sum(1) > nulls.shape[1] - EXCEEDANCES
        if not (rare & (observed[:, 0] < nulls.max(1) + FAR)).any():
            break
    return np.array([tail_probability(*pair) for pair in zip(observed, nulls, strict=True)])


def tail_probability(
    observed: Array, nulls: Array, weights: Array | None = None, shape: float = 0.0
) -> Array:
    """The share of null log Bayes factors at or above each observed one. Beyond the last few, the
    tail is generalised Pareto with this `shape`, so exponential for 0. It starts to fall as it is
    seen to, but never faster than exp(-t), and never below the share that was seen."""
    order = np.argsort(nulls)
    nulls, weights = nulls[order], np.ones(len(nulls)) if weights is None else weights[order]
    above = np.r_[np.cumsum(weights[::-1])[::-1], 0]
    above /= above[0]
    start = max(len(nulls) - 10, 0)
    top = nulls[max(len(nulls) - 30, 0) :]
    scale = max(np.median(top - top[0]) / np.log(2), 1.0)
    beyond = above[start] * genpareto.sf((observed - nulls[start]) / scale, shape).clip(1e-260)
    within = above[np.searchsorted(nulls, observed - 1e-6)]
    return np.where(observed <= nulls[start] + 1e-6, within, np.maximum(within, beyond))


class _Mixer:
    """Draws the null model's variances and shared terms from their posterior, and mixes what is
    left. Taking their means instead would leave too little in the directions that they cover."""

    def __init__(self, question: Question, panel: Panel, reach: Reach) -> None:
        self._grid = grid = question.grid(np.zeros((1, question.tested.shape[1])))
        self._points = np.argwhere(reach.wanted[0])
        self._chances = normalised(panel.weigh(grid, reach).logs[:, 0])
        noise = np.asarray(panel.sample_noise / panel.weights[0], float)
        self._blocks = grid.blocks._replace(noise=noise)
        self._columns = np.column_stack([grid.columns[:, : grid.ridges.shape[1]], panel.y[0]])
        self._freedom = max(panel.y.size - question.free.shape[1], 1)
        sizes = np.diff(grid.blocks.first_row)
        self._visited = np.arange(sizes.max()) < sizes[:, None]
        self._kept = _kept_patterns(question, question.bases.order[grid.blocks.first_row[:-1]])

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Null targets by (draw, row)."""
        return np.vstack([self._round(rng, count // _ROUNDS + 1) for _ in range(_ROUNDS)])

    def _round(self, rng: np.random.Generator, count: int) -> Array:
        grid, visited, fixed = self._grid, self._visited, self._kept
        point, level = self._points[rng.choice(len(self._points), p=self._chances)]
        factors = block_factors(grid.pairs, self._blocks, grid.thetas[point], TOLERANCE)
        white = self._columns.copy()
        whiten(self._blocks, factors, white)
        # With y as the last column, the factor's last row holds the fit and the residual's length.
        factor = np.linalg.cholesky(white.T @ white + np.diag(np.r_[grid.ridges[level], 1e-9]))
        sd = factor[-1, -1] / np.sqrt(rng.chisquare(self._freedom))
        pull = factor[-1, :-1] + sd * rng.standard_normal(len(factor) - 1)
        coefficients = np.linalg.solve(factor[:-1, :-1].T, pull)

        table = sd * rng.standard_normal(visited.shape)  # by (subject, visit)
        table[visited] = white @ np.r_[-coefficients, 1]
        kept = fixed @ (fixed.T @ table)
        _, sizes, directions = np.linalg.svd(table - kept, full_matrices=False)
        rank = min(len(sizes), len(table) - fixed.shape[1])
        frames = rng.standard_normal((count, len(table), rank))
        frames, triangles = np.linalg.qr(frames - fixed @ (fixed.T @ frames))
        frames *= np.sign(triangles.diagonal(0, 1, 2))[:, None]
        mixed = kept + frames @ (sizes[:rank, None] * directions[:rank])
        own = colour(self._blocks, factors, mixed[:, visited].T)
        return self._columns[:, :-1] @ coefficients + own.T


def _kept_patterns(question: Question, firsts: Array) -> Array:
    """Patterns over subjects that the null model explains, and which mixing must leave alone: the
    course that all share, and other groups' courses about it."""
    data, patterns = question.bases.data, np.ones((len(firsts), 1))
    # If conditions change within subjects, what all subjects' rows share may be the effect.
    tested = data.design[question.name]
    shared = question.is_time or not (tested.steady or tested.is_event)
    for name in question.bases.model.effect_covariates:
        variable = data.design[name]
        if name != question.name and variable.steady and 1 < len(variable.levels) < 5:
            wider = np.column_stack([patterns, pd.get_dummies(data.samples[name].iloc[firsts])])
            patterns = wider if span(wider).shape[1] - shared <= len(firsts) - 2 else patterns
    return span(patterns - shared * patterns.mean(0))
