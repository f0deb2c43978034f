"""Evidence that only some of the exposed subjects respond.

Once the shared terms are taken out, subjects are independent. So for a shape, a typical size and a
share of responders, the Bayes factor is a product over subjects, and those three are few.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

from longpkit.core.gp.effects import IN_RESPONDERS, summarise
from longpkit.core.gp.evidence.panel import Panel, Reach
from longpkit.core.gp.evidence.question import Question
from longpkit.core.gp.evidence.residuals import Residuals
from longpkit.core.gp.inference.weights import log_sum, normalised
from longpkit.core.gp.model.kernels import Binary, Warped
from longpkit.core.gp.solver.algebra import TOLERANCE, Array
from longpkit.core.gp.solver.blocks import block_factors, whiten
from longpkit.core.gp.solver.variation import exposed

# A response's typical height in noise SDs, its prior weight, and how much responders differ in it.
HEIGHTS = np.outer([2.2, 4.0, 8.0, 25.0], [1, -1]).ravel()
HEIGHT_PRIOR, SPREAD = np.repeat([0.35, 0.35, 0.2, 0.1], 2) / 2, 0.3
SHARES = np.array([0.15, 0.4])
# In real data a lone subject often strays. Without any effect, one does so with this probability.
STRAYS = 0.1
# The share of the error rate that this test gets if it was asked for, and if it was not.
ASKED, UNASKED, CLEAR = 0.5, 0.2, 0.01
SHAPE_PRIOR = np.array([0.7, 0.15, 0.15])
# So many of each target's likeliest points are used.
_POINTS, _CHUNK = 8, 250


class Responses(NamedTuple):
    """By target: the log Bayes factor; each member's chance of responding if some do; and the
    mean and variance of the responders' height by shape, which are 0 for all but the best."""

    statistic: Array
    chances: Array
    mean: Array
    variance: Array


def share_for(question: Question, unasked: bool = False) -> float:
    """The share of the error rate that is spent on looking for responders; 0 if none is.
    `unasked`, they are looked for in an event that has controls to give the null."""
    kernel, data = question.kernel, question.bases.data
    members = len(exposed(kernel, data))
    if members < 3 or question.is_time:
        return 0.0
    if kernel.has_responders:
        return ASKED
    undecided = (
        isinstance(kernel, Warped) and kernel.heterogeneous is None and kernel.mask is not False
    )
    controls = data.subjects.max() + 1 - members
    return UNASKED * (unasked and undecided and controls >= max(members / 3, 4))


class Responders:
    """One covariate's test. With `rng` it is a decoy, in which other subjects have the covariate.

    Attributes:
        columns: Each member's step, which hidden factors must be kept apart from.
        shortfall: How many times as many members the real test has.
    """

    def __init__(self, question: Question, rng: np.random.Generator | None = None) -> None:
        self.question, self.kernel, self.bases = question, question.kernel, question.bases
        samples, subjects = self.bases.data.samples.iloc[self.bases.order], self.bases.subjects
        real = self.members = exposed(self.kernel, self.bases.data)
        if rng is not None:
            others = np.setdiff1d(subjects, real)
            self.members = rng.permutation(others if len(others) >= 3 else real)[: len(real)]
            samples = self._dealt(samples, rng)
        self.shortfall = len(real) / len(self.members)
        self._curves = self._shapes(samples)
        self._rows = csr_array(1.0 * (subjects == self.members[:, None]))
        self.columns = self._rows.toarray().T * self._curves[:, :1]

    def weigh(self, panel: Panel, reach: Reach, hidden: Array | None) -> Responses:
        """`reach` has the points to try, and `hidden` a study's factors."""
        left, kept = self._unexplained(panel, hidden)
        log_weights, sd, pulls, information = self._projections(panel, reach, left, kept)
        statistic, chances = np.empty(len(left)), np.empty((len(left), len(self.members)))
        for some in (slice(first, first + _CHUNK) for first in range(0, len(left), _CHUNK)):
            *both, each = _options(pulls[some], information[some])
            weights = log_weights[some, :, None, None, None]
            logs, one = ((part + weights).reshape(len(part), -1).T for part in both)
            null = np.logaddexp(np.log1p(-STRAYS), np.log(STRAYS) + log_sum(one))
            statistic[some] = log_sum(logs) - null
            each = each.reshape(*logs.T.shape, -1)
            chances[some] = (normalised(logs).T[:, None] @ each)[:, 0].clip(0, 1)
        pull, precision = ((x[:, 0] * chances[:, None]).sum(2) for x in (pulls, information))
        precision += 1 / HEIGHTS.max() ** 2
        shape = (pull**2 / precision + 2 * np.log(SHAPE_PRIOR)).argmax(1)
        unit = (sd[:, 0] * panel.sd)[:, None] * np.eye(3)[shape]
        return Responses(statistic, chances, unit * pull / precision, unit**2 / precision)

    def sizes(self, found: Responses) -> pd.DataFrame:
        """The effect in those who respond."""
        contrast = self.bases.contrasts[self.kernel.covariate][0]._replace(among=IN_RESPONDERS)
        basis = contrast.mix @ self._shapes(contrast.rows, lagging=False)
        # A fixed shape's slight dip below its earlier average would count as clear.
        basis[abs(basis) < 0.05] = 0
        covariance = found.variance[:, None] * np.eye(3)
        return summarise(contrast, basis, found.mean, covariance, expit(found.statistic))

    def _projections(
        self, panel: Panel, reach: Reach, left: Array, kept: float
    ) -> tuple[Array, Array, Array, Array]:
        """By (target, point): the point's log posterior without the effect, and the noise SD. Also,
        by (shape, member) too, shapeᵀ K⁻¹ y in noise SDs, and shapeᵀ K⁻¹ shape."""
        part, count = self.bases.subjects_part, len(left)
        thetas = self.question.grid(np.zeros((1, self.question.tested.shape[1]))).thetas
        noise = np.ones(len(part.y)) * panel.sample_noise
        blocks, first = part.blocks._replace(noise=noise), part.blocks.first_row
        present = np.add.reduceat(panel.weights, first[:-1], axis=1) / np.diff(first)
        own = present[:, np.argsort(part.block_subjects)[self.members]] * kept
        prior, typical = panel.noise_prior
        freedom = (panel.weights.sum(1) * kept).clip(1) + prior
        start = prior * typical * panel.expected / panel.sd**2 + 1e-12
        logs, sd = np.full((count, len(thetas)), -np.inf), np.ones((count, len(thetas)))
        pulls, information = np.zeros((2, *logs.shape, 3, len(self.members)), np.float32)
        for point, wanted in enumerate(reach.wanted.any(2).T):
            if wanted.any():
                factors = block_factors(part.pairs, blocks, thetas[point], TOLERANCE)
                volumes = factors.log_determinants
                white = np.ascontiguousarray(np.hstack([self._curves, left[wanted].T]))
                whiten(blocks, factors, white)
                curves, y, free = white[:, :3], white[:, 3:], freedom[wanted]
                sd[wanted, point] = scale = np.sqrt(((y**2).sum(0) + start[wanted]) / free)
                logs[wanted, point] = -present[wanted] @ volumes - free * np.log(scale)
                for shape, curve in enumerate(curves.T):
                    pulls[wanted, point, shape] = (self._rows @ (curve[:, None] * y) / scale).T
                    information[wanted, point, shape] = self._rows @ curve**2 * own[wanted]
        logs += np.logaddexp.reduce(reach.log_prior, axis=1)
        best = np.arange(count)[:, None], np.argsort(-logs, axis=1, kind="stable")[:, :_POINTS]
        return logs[best] - log_sum(logs[best].T)[:, None], sd[best], pulls[best], information[best]

    def _shapes(self, rows: pd.DataFrame, lagging: bool = True) -> Array:
        """By (row, shape): a step, a slow rise and a bump, of height 1."""
        kernel, data = self.kernel, self.bases.data
        fitted = data.samples[kernel.covariate]
        if isinstance(kernel, Warped):
            since = rows[kernel.covariate].to_numpy(float, na_value=np.nan) - (kernel.center or 0)
            since += kernel.onset.mean if kernel.onset and lagging else 0
            x = since * kernel.rate(fitted.dropna().to_numpy(float))
            return np.nan_to_num(
                np.c_[expit(x), expit(x / 4 - 1), 4 * expit(x / 2) * expit(-x / 2)]
            )
        times = data.samples[data.time].to_numpy(float)
        x = (rows[data.time].to_numpy(float) - times.min()) / (np.ptp(times) or 1)
        on = kernel.features(rows[kernel.covariate], fitted)
        return on * np.c_[1 + 0 * x, x, np.exp(-(((x - 0.5) / 0.2) ** 2) / 2)]

    def _dealt(self, samples: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """Each subject with the covariate of a member, as far into their own follow-up."""
        name, time, subjects = self.kernel.covariate, self.bases.data.time, self.bases.subjects
        if isinstance(self.kernel, Binary):
            return samples.assign(**{name: self.kernel.on_value})
        clock = samples[time].astype(float)
        middle = clock.groupby(subjects).transform("median")
        onset = (clock - samples[name].astype(float) - middle).groupby(subjects).median().dropna()
        dealt = rng.choice(onset, subjects.max() + 1)[subjects]
        return samples.assign(**{name: clock - middle - dealt})

    def _unexplained(self, panel: Panel, hidden: Array | None) -> tuple[Array, float]:
        """The targets less what shared columns explain, and the share of freedom that is left."""
        question, residuals = self.question, Residuals.plain(self.bases.subjects, self.bases.course)
        groups = [question.free * 1e3, 0.3 * question.others, *([] if hidden is None else [hidden])]
        columns, y = np.hstack(groups), residuals.filled(panel)
        y = np.where(panel.weights > 0, panel.y, y)
        x = residuals.damped(columns.T).T
        weighted = x.T / panel.sample_noise
        solver = np.linalg.solve(weighted @ x + np.eye(x.shape[1]), weighted)
        left = (y - residuals.damped(y) @ solver.T @ columns.T) * np.sqrt(panel.weights)
        return left, 1 - float((solver * x.T).sum()) / len(x)


def _options(pulls: Array, information: Array) -> tuple[Array, Array, Array]:
    """By (target, point, shape, height, share), the log of prior times Bayes factor: that two or
    more respond, and that just one does. Also, on a last axis, each member's chance."""
    u, i = pulls[:, :, :, None], information[:, :, :, None]
    a, count = HEIGHTS[:, None].astype(np.float32), pulls.shape[-1]
    loose = np.float32(SPREAD**2) * a**2
    gains = (2 * a * u - a**2 * i + loose * u**2) / (1 + loose * i) - np.log1p(loose * i)
    factors, prior_odds = np.exp((gains / 2).clip(-60, 60))[..., None, :], SHARES / (1 - SHARES)
    odds = factors * prior_odds[:, None].astype(np.float32)
    total, single = np.log1p(odds).sum(-1, dtype=float), odds.sum(-1, dtype=float)
    several = total + np.log((-np.expm1(-total) - single * np.exp(-total)).clip(1e-30))
    every = count * np.log1p(prior_odds)
    several -= every + np.log(-np.expm1(-every) - count * prior_odds * np.exp(-every))
    priors = np.log(np.multiply.outer(SHAPE_PRIOR, HEIGHT_PRIOR)[..., None] / len(SHARES))
    return several + priors, np.log(single / prior_odds / count) + priors, odds / (1 + odds)


def merged(
    sizes: pd.DataFrame, p: Array, own: pd.DataFrame, p_own: Array, share: float
) -> tuple[pd.DataFrame, Array]:
    """The sizes and p-values of the usual test and of this one, as one. `share` of the error rate
    is spent on this one, and its sizes stand where it is clearly the better."""
    usual, other = (-np.log1p(-x.clip(0, 1 - 1e-12)) for x in (p, p_own))
    better = (other / share < usual / (1 - share)) & (p_own <= CLEAR)
    sizes = pd.concat([sizes[~better], own[better]]).sort_index()
    return sizes, -np.expm1(-np.minimum(usual / (1 - share), other / share))
