"""Every target at once: shared structure, learned priors, and a null pooled over targets."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import digamma, expit, logit, polygamma

from longpkit.core.gp.evidence.bases import Bases, span
from longpkit.core.gp.evidence.offsets import p_beside_events
from longpkit.core.gp.evidence.panel import Panel, Reach, likeliest_shares
from longpkit.core.gp.evidence.question import Question
from longpkit.core.gp.evidence.residuals import Residuals
from longpkit.core.gp.evidence.responders import Responders, Responses, merged, share_for
from longpkit.core.gp.evidence.rotation import tail_probability
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.progress import Progress
from longpkit.core.screen.factors import Structure, count_factors, hidden_structure
from longpkit.core.screen.relabelling import SHAPES, quick_scores, sign_patterns
from longpkit.core.screen.wild import pulled_to_null
from longpkit.core.screen.working import Source

LEARNERS, CHUNK = 1500, 2000
# The null has about so many statistics, from between so many decoys.
POOL, DECOYS = 9000, (10, 30)
# A target with gaps of its own costs as much as this many that share theirs.
OWN_PATTERN_COST = 6
# The log Bayes factor beyond which a covariate counts as driving a factor.
DRIVES = 7.0
# An effect with this log Bayes factor in spite of its wild values does not rest on them.
STANDS = 6.0
# Real noise has clusters of wild values, so the null's tail falls only as a power: 1 over this.
TAIL = 0.25
MOST_VISITS = 12


class Answer(NamedTuple):
    """One covariate's test, by target."""

    reach: Reach
    prior: Array
    statistics: list[Array]  # by target: of an effect, of its shape, and of any responders
    sizes: pd.DataFrame
    fitted: Array  # (target, tested column): the posterior mean, no effect included
    responses: Responses | None


class Pooled:
    """The study-level model. `run` lists its steps."""

    def __init__(
        self, bases: Bases, source: Source, questions: list[Question], rng: np.random.Generator
    ) -> None:
        self.bases, self.source, self.questions, self.rng = bases, source, questions, rng
        self.panel = source.panel
        seen = np.count_nonzero(self.panel.weights == 1, axis=1)
        best = np.argsort(-seen - rng.random(len(seen)))[:LEARNERS]
        self.learners = np.sort(best[seen[best] >= 0.8 * np.median(seen[best])])
        self.driven: dict[int, str] = {}
        self.responders: dict[str, tuple[Array, Array]] = {}  # the members, and their chances
        # Spawned, so that looking for responders leaves the other tests' decoys as they are.
        (self._dealer,) = rng.spawn(1)
        self._searches = {q.name: Responders(q) for q in questions if share_for(q, unasked=True)}
        self._beside_time = [question for question in questions if not question.is_time]
        self.residuals = self._residuals(np.ones(bases.count))

    def run(self, jobs: int, progress: Progress) -> dict[str, pd.DataFrame]:
        """By covariate, a row for each target."""
        progress("Finding hidden factors", 0.0)
        self.count = count_factors(self.panel.take(self.learners), self.residuals, self.rng)
        self.structure = self._structure(self.panel, np.arange(len(self.panel.y)), self.residuals)
        self.noise_prior = _noise_prior(self.structure)
        self.visits = self._visit_columns()
        self._free_driven_factors()
        answers = _in_threads(self._answer, self.questions, jobs, partial(progress, "Testing"))
        nulls, weights = self._nulls(answers, jobs, progress)
        tests = {
            question.name: np.array(
                [
                    tail_probability(*pair, weights, TAIL)
                    for pair in zip(answer.statistics, null, strict=True)
                ]
            )
            for question, answer, null in zip(self.questions, answers, nulls, strict=True)
        }
        tables = {}
        for question, answer in zip(self.questions, answers, strict=True):
            name, sizes = question.name, answer.sizes
            p = p_beside_events(self.bases, name, {key: both[:2] for key, both in tests.items()})
            if answer.responses:
                search = self._searches[name]
                shortfall = Responders(question, self._dealer).shortfall
                own, share = search.sizes(answer.responses), share_for(question, unasked=True)
                sizes, p = merged(sizes, p, own, shortfall * tests[name][2], share)
                self.responders[name] = search.members, answer.responses.chances
            tables[name] = sizes.assign(p=p, p_shape=tests[name][1])
        return tables

    def _view(self, question: Question, structure: Structure) -> tuple[Panel, Array | None]:
        """The targets, and the columns that may be taken out of them. Along the shared course,
        factors cannot be told from time, so in the test of time they stay part of the noise."""
        if question.is_time:
            return structure.panel, None
        hidden = np.hstack([structure.scores, self.visits])
        return replace(structure.panel, noise_prior=self.noise_prior), hidden

    def _evidence(
        self, question: Question, structure: Structure, reach: Reach, signs: Array
    ) -> Array:
        """What `Question.weigh` gives, with the covariates turned by `signs`. Wild values are
        pulled towards no effect. That flattens a large one, so what stands even so is weighed
        again as the structure has it."""
        panel, hidden = self._view(question, structure)
        weigh = partial(question.weigh, hidden=hidden, tested=signs[:, None] * question.tested)
        others = [signs[:, None] * q.leading for q in self._beside_time if q is not question]
        columns = np.hstack([question.free, *others, *([] if hidden is None else [span(hidden)])])
        null, parts = Residuals(self.bases.subjects, question.free, columns), []
        for chunk in _chunks(len(panel.y)):
            some, points = panel.take(chunk), reach.of(chunk)
            doubted = pulled_to_null(some, structure.excess[chunk], null) if some.robust else some
            parts.append(found := weigh(doubted, points))
            if some.robust and (clear := question.statistics(found).effect > STANDS).any():
                found[clear] = weigh(some.take(clear), points.of(clear))
        return np.vstack(parts)

    def _residuals(self, signs: Array, *more: Array) -> Residuals:
        tested = [signs[:, None] * q.leading for q in self._beside_time]
        tested += [0.5 * span(columns) for columns in more]
        columns = np.hstack([np.empty((len(signs), 0)), *tested])
        # Many covariates must not use up the rows from which factors are estimated.
        columns = span(columns)[:, : len(signs) // 3]
        return Residuals(self.bases.subjects, self.bases.course, columns)

    def _structure(self, panel: Panel, targets: Array, residuals: Residuals) -> Structure:
        """For these targets, a chunk at a time."""
        parts = []
        for chunk in np.array_split(targets, len(targets) // CHUNK + 1):
            both = np.union1d(chunk, self.learners)
            learners, own = np.searchsorted(both, self.learners), np.searchsorted(both, chunk)
            found = hidden_structure(panel.take(both), learners, residuals, self.count)
            by_target = found.panel.y, found.noise_variance, found.freedom, found.excess
            parts.append([part[own] for part in by_target])
        y, *noise = map(np.concatenate, zip(*parts, strict=True))
        cleaned = replace(
            panel.take(targets),
            y=y,
            sample_noise=found.panel.sample_noise,
            untouched=found.panel.untouched,
        )
        return Structure(found.scores, found.shares, cleaned, *noise)

    def _visit_columns(self) -> Array:
        """The visit's number as a random effect, where time does not settle it. Samples are often
        processed in that order, so with unequal schedules it would pose as a group's effect."""
        bases, structure = self.bases, self.structure
        number = pd.Series(bases.subjects).groupby(bases.subjects).cumcount().to_numpy()
        columns = 1.0 * (number[:, None] == np.arange(min(number.max() + 1, MOST_VISITS)))
        columns -= bases.course @ (bases.course.T @ columns)
        vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
        apart = sizes**2 > 0.02 * bases.count / len(sizes)
        if bases.course.shape[1] == 1 or not apart.any():  # Without a clock, rows have no order.
            return columns[:, :0]
        left = self.residuals(structure.panel.y[self.learners]) @ vectors[:, apart]
        squares = left**2 / structure.noise_variance[self.learners, None]
        excess = max(np.median(squares.mean(1)) - 1, 0.1) / np.mean(sizes[apart] ** 2)
        return (vectors * sizes)[:, apart] * np.sqrt(excess)

    def _free_driven_factors(self) -> None:
        """Where a covariate clearly drives a factor, that part of the factor is signal."""
        scores = self.structure.scores
        for question in self._beside_time if self.count else ():
            factors, visits = Panel.of(scores.T), 1e2 * span(self.visits)
            evidence = question.weigh(factors, question.reach(factors, visits), visits)
            for factor in np.flatnonzero(question.statistics(evidence).effect > DRIVES):
                scores[:, factor] -= question.leading @ (scores[:, factor] @ question.leading)
                self.driven[int(factor)] = question.name

    def _answer(self, question: Question) -> Answer:
        panel, hidden = self._view(question, self.structure)
        reach = question.reach(panel, hidden, learn=True)
        chunks = _chunks(len(panel.y))
        evidence = self._evidence(question, self.structure, reach, np.ones(self.bases.count))
        rate, prior = _effect_prior(evidence, question.prior)
        statistics = [*question.statistics(evidence, prior)]
        present = expit(statistics[0] + logit(rate))
        found = [question.sizes(panel.take(c), reach.of(c), hidden, present[c]) for c in chunks]
        fitted = present[:, None] * np.vstack([coefficients for _, coefficients in found])
        responses = None
        if search := self._searches.get(question.name):
            responses = self._search(search, self.panel, np.arange(len(panel.y)), reach)
            statistics.append(responses.statistic)
        if self.source.is_approximate:
            panel = self.source.round_effects(panel, question.leading)
            found = [question.sizes(panel.take(c), reach.of(c), hidden, present[c]) for c in chunks]
        sizes = pd.concat([table for table, _ in found], ignore_index=True)
        return Answer(reach, prior, statistics, sizes, fitted, responses)

    def _search(self, search: Responders, panel: Panel, targets: Array, reach: Reach) -> Responses:
        """With factors of its own, or a few subjects who respond in many targets would become one.
        The other tests keep theirs, since each column that is spared makes factors less sure."""
        residuals = self._residuals(np.ones(self.bases.count), search.columns)
        panel, hidden = self._view(search.question, self._structure(panel, targets, residuals))
        chunks = _chunks(len(targets))
        parts = [search.weigh(panel.take(c), reach.of(targets[c]), hidden) for c in chunks]
        return Responses(*map(np.concatenate, zip(*parts, strict=True)))

    def _nulls(
        self, answers: list[Answer], jobs: int, progress: Progress
    ) -> tuple[list[Array], Array]:
        """Each covariate's decoy statistics by (kind, draw), and the draws' weights. Each
        decoy repeats every step that saw the real labels, on data without the effects found."""
        panel, bases, y = self.panel, self.bases, self.panel.y.copy()
        for question, answer in zip(self.questions, answers, strict=True):
            y -= answer.fitted @ question.tested.T
        without = replace(panel, y=y * (panel.weights > 0))
        wanted = int(np.clip(POOL // len(y), *DECOYS))
        leading = [question.leading for question in self.questions]
        patterns = sign_patterns(bases.subjects, leading, bases.course, wanted, self.rng)
        cost = np.where(np.bincount(panel.patterns)[panel.patterns] < 5, OWN_PATTERN_COST, 1)
        chance = np.minimum(POOL / len(patterns) / len(y) / cost, 1)
        picks = [np.flatnonzero(self.rng.random(len(y)) < chance) for _ in patterns]
        # By (covariate, decoy, target, kind). Gene sets need every target, not just those picked.
        self.decoy_scores = np.empty((len(answers), len(patterns), len(y), 1 + SHAPES), np.float32)
        damped, seen = self.residuals.damped(self.residuals.filled(without)), panel.weights == 1

        searching = [q for q in self.questions if q.name in self._searches]
        dealt = [{q.name: Responders(q, self._dealer) for q in searching} for _ in patterns]

        def test(decoy: int) -> list[list[Array]]:
            signs, picked, found = patterns[decoy], picks[decoy], []
            structure = self._structure(without, picked, self._residuals(signs))
            for question, answer in zip(self.questions, answers, strict=True):
                some, hidden = self._view(question, structure)
                evidence = self._evidence(question, structure, answer.reach.of(picked), signs)
                found.append([*question.statistics(evidence, answer.prior)])
                if search := dealt[decoy].get(question.name):
                    found[-1].append(self._search(search, without, picked, answer.reach).statistic)
                beside = np.hstack([question.free, *([] if hidden is None else [hidden])])
                self.decoy_scores[self.questions.index(question), decoy] = quick_scores(
                    damped, seen, self.residuals, beside, signs[:, None] * question.leading, some
                )
            return found

        nulls = _in_threads(test, range(len(patterns)), jobs, partial(progress, "Testing decoys"))
        return [np.hstack(x) for x in zip(*nulls, strict=True)], 1 / chance[np.concatenate(picks)]


def _chunks(count: int) -> list[slice]:
    return [slice(first, first + CHUNK) for first in range(0, count, CHUNK)]


def _in_threads[T, R](
    work: Callable[[T], R], items: Sequence[T], jobs: int, report: Callable[[float], None]
) -> list[R]:
    """The compiled algebra frees the GIL. If `report` raises, what has not begun is dropped."""
    pool, results = ThreadPoolExecutor(jobs), list[R]()
    try:
        report(0.0)
        for result in pool.map(work, items):
            results.append(result)
            report(len(results) / len(items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return results


def _effect_prior(evidence: Array, usual: Array) -> tuple[float, Array]:
    """The share of targets with an effect, and the weights of its sizes and shapes. Half of the
    weight stays as it was, so that a rare kind of effect is not drowned by a common one."""
    logs = evidence[:, : 1 + len(usual)]
    likelihoods = np.exp(logs - logs.max(1, keepdims=True))
    shares = likeliest_shares(likelihoods, np.r_[0.9, 0.1 * usual], 50.0)
    rate = 1 - shares[0]
    return rate, (shares[1:] / rate + usual) / 2


def _noise_prior(structure: Structure) -> tuple[float, float]:
    """The scaled inverse χ² that the targets' noise variances follow (Smyth 2004)."""
    half, panel = structure.freedom / 2, structure.panel
    logs = (
        np.log(structure.noise_variance * panel.sd**2 / panel.expected)
        - digamma(half)
        + np.log(half)
    )
    excess = max(logs.var() - polygamma(1, half).mean(), 0.1)
    prior = brentq(lambda x: polygamma(1, x) - excess, 1e-4, 100)
    return 2 * prior, float(np.exp(logs.mean() + digamma(prior) - np.log(prior)))
