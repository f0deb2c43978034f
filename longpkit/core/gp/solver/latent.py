"""The posterior of the additive components, given weighted points of the hyperparameters."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array

from longpkit.core.gp.model.terms import INTERCEPT, Model, Term
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver import algebra
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.blocks import Factors, add_pair_term, block_factors, whiten
from longpkit.core.gp.solver.covariance import Covariance

# Tighter than for the likelihood, because an SD is the root of what is cut off.
_TOLERANCE = 1e-6


class _Conditioned(NamedTuple):
    """At one θ. The weights of U's columns are normal, with this mean and covariance root rootᵀ."""

    columns: Array  # U at the rows asked for
    first: Array
    average: Array  # of U over the observed rows
    factors: Factors
    whitened: Array  # L⁻¹U at the observed rows
    white_y: Array
    mean: Array
    root: Array


class Latent:
    """The terms of a model at some rows: the observed ones in the caller's order, or new ones.

    A point of the posterior is θ, followed by the state of the model's `Variation` if it has one.
    """

    def __init__(self, model: Model, data: Observations, rows: pd.DataFrame | None = None) -> None:
        self.covariance = cov = Covariance(model, data, rows)
        self._count = count = len(data.y)
        self._parameters, self._turns = len(model.parameters), itertools.count()
        self._local = [model.parts.index(part.term) for part in cov.local]
        self._across = [model.parts.index(part.term) for part in cov.across]
        # A term that covers every row cannot be told from the intercept by its average, which would
        # only widen its band. So that average counts as part of the intercept.
        self._centred = [
            INTERCEPT in model.parts and part.features[:count].any(1).all() for part in cov.across
        ]
        if rows is None:
            self._rows, subjects = np.argsort(cov.order), data.subjects
        else:
            self._rows = count + np.arange(len(rows))
            subjects = data.number_subjects(rows[data.subject])
        # Pair each row with the observed rows of its subject. A new subject (-1) has none.
        block = np.r_[np.argsort(cov.block_subjects), -1][subjects]
        listed, first_row = cov.blocks.first_pair != algebra.UNLISTED, cov.blocks.first_row
        sizes = np.r_[np.diff(first_row) * listed, 0][block]
        # Pairs would be too many for a subject with many visits, whose terms go by their columns.
        self._long = [
            (slice(*first_row[s : s + 2]), np.flatnonzero(block == s))
            for s in np.intersect1d(np.flatnonzero(~listed), block)
        ]
        self._first_pair = np.r_[0, np.cumsum(sizes)]
        self._asked = np.repeat(np.arange(len(sizes)), sizes)
        within = np.arange(len(self._asked)) - self._first_pair[self._asked]
        self._observed = first_row[block[self._asked]] + within
        self._slot = pd.Series(block).groupby(block).cumcount().to_numpy()[self._asked]
        self._cross = cov.pair_up(self._rows[self._asked], self._observed)
        self._own = cov.pair_up(self._rows, self._rows).weight
        self._sparse = csr_array(
            (np.zeros(len(within)), self._observed, self._first_pair), (len(sizes), count)
        )

    def moments(self, thetas: Array, weights: Array) -> tuple[Array, Array]:
        """The mean by (term, row), and the covariance between terms by (term, term, row)."""
        terms, rows = len(self.covariance.model.parts), len(self._rows)
        first_moment, second_moment = np.zeros((terms, rows)), np.zeros((rows, terms, terms))
        for theta, weight in zip(thetas, weights, strict=True):
            at = self._condition(theta)
            loadings = np.column_stack([at.root, at.mean])
            # Each term at each row as a vector, whose dot products are the second moments.
            by_term = self._shared_terms(at, loadings)
            vectors = by_term.swapaxes(0, 1)
            explained = -at.whitened @ loadings
            explained[:, -1] += at.white_y
            links = [self._link(place, theta, at.factors) for place in range(len(self._local))]
            for place, (t, link) in enumerate(zip(self._local, links, strict=True)):
                vectors[:, t] = self._times(link, explained)
                prior = theta[self._cross.variance[place]] * self._own[place]
                second_moment[:, t, t] += weight * prior
                for s, other in zip(self._local, links, strict=True):
                    second_moment[:, t, s] -= weight * np.bincount(self._asked, link * other, rows)
            for seen, asked, terms_there in self._long_terms(theta, at.factors):
                for t, there, white in terms_there:
                    vectors[asked, t] = there @ (white.T @ explained[seen])
                    for s, other_there, other in terms_there:
                        learned = np.vecdot(there @ (white.T @ other), other_there)
                        second_moment[asked, t, s] -= weight * learned
            first_moment += weight * by_term[:, :, -1]
            second_moment += weight * (vectors @ vectors.transpose(0, 2, 1))
        return first_moment, second_moment.transpose(1, 2, 0) - first_moment * first_moment[:, None]

    def contrasts(
        self, thetas: Array, weights: Array, wanted: list[tuple[csr_array, list[Term]]]
    ) -> list[tuple[Array, Array]]:
        """For each matrix and terms that reach across subjects: the mean and the covariance of
        that matrix times the sum of those terms."""
        sums = [(np.zeros(mix.shape[0]), np.zeros((mix.shape[0],) * 2)) for mix, _ in wanted]
        parts = self.covariance.model.parts
        chosen = [[parts[t] in terms for t in self._across] for _, terms in wanted]
        for theta, weight in zip(thetas, weights, strict=True):
            at = self._condition(theta)
            loadings = np.column_stack([at.root, at.mean])[: at.first[-1]]
            for (mix, _), kept, (mean, square) in zip(wanted, chosen, sums, strict=True):
                mixed = (mix @ at.columns)[:, : at.first[-1]] * np.repeat(kept, np.diff(at.first))
                vectors = mixed @ loadings
                mean += weight * vectors[:, -1]
                square += weight * (vectors @ vectors.T)
        return [(mean, square - np.outer(mean, mean)) for mean, square in sums]

    def draw(self, point: Array, rng: np.random.Generator) -> Array:
        """One joint draw of the terms at the observed rows, by (term, row)."""
        cov, at, theta = self.covariance, self._condition(point), point[: self._parameters]
        coefficients = at.mean + at.root @ rng.standard_normal(len(at.mean))
        drawn = self._shared_terms(at, coefficients[:, None])[..., 0]
        # Matheron's rule: draw the subject terms and the noise from the prior, then correct them.
        bare = cov.blocks._replace(floor=0 * cov.blocks.floor)
        for place, t in enumerate(self._local):
            alone = theta.copy()
            alone[np.delete(cov.pairs.variance, place)] = 0
            alone[-1] = 1e-9 * theta[cov.pairs.variance[place]]
            root = self._link(
                place, theta, block_factors(cov.pairs, bare, alone, algebra.TOLERANCE)
            )
            drawn[t] = self._times(root, rng.standard_normal(self._count))
        long = list(self._long_terms(theta, at.factors))
        for _, asked, terms_there in long:
            for t, there, _ in terms_there:
                drawn[t, asked] = there @ rng.standard_normal(there.shape[1])
        noise = np.sqrt(theta[-1] * cov.noise + cov.floor)[cov.order] * rng.standard_normal(
            self._count
        )
        misfit = (cov.y - drawn.sum(0)[cov.order] - noise)[:, None].copy()
        whiten(cov.blocks, at.factors, misfit)
        for place, t in enumerate(self._local):
            drawn[t] += self._times(self._link(place, theta, at.factors), misfit[:, 0])
        for seen, asked, terms_there in long:
            for t, there, white in terms_there:
                drawn[t, asked] += there @ (misfit[seen, 0] @ white)
        return drawn

    def _condition(self, point: Array) -> _Conditioned:
        cov, shared = self.covariance, self.covariance.shared
        theta, state = np.split(point, [self._parameters])
        if cov.variation and state.size:
            shared = cov.variation.shared(
                state.reshape(cov.variation.state.shape), next(self._turns)
            )
        columns, first = algebra.shared_columns(shared, theta, _TOLERANCE)
        if np.diff(first).max(initial=0) > len(columns):
            *terms, spare = np.split(columns, first[1:], axis=1)
            terms = [algebra.narrowed(term) for term in terms]
            columns = np.hstack([*terms, spare])
            first = np.cumsum([0, *(term.shape[1] for term in terms)])
        factors = block_factors(cov.pairs, cov.blocks, theta, _TOLERANCE)
        both = columns[: self._count].copy()
        average = both[:, :-1].mean(0)
        both[:, -1] = cov.y
        whiten(cov.blocks, factors, both)
        whitened, white_y, eye = both[:, :-1], both[:, -1], np.eye(both.shape[1] - 1)
        factor = np.linalg.cholesky(eye + whitened.T @ whitened)
        root = dtrtri(factor, lower=True)[0].T
        mean = root @ (white_y @ whitened @ root)
        return _Conditioned(
            columns[self._rows, :-1], first, average, factors, whitened, white_y, mean, root
        )

    def _shared_terms(self, at: _Conditioned, coefficients: Array) -> Array:
        """By (term, row, set of weights of U's columns). The subjects' own terms are left unset."""
        parts, moved = self.covariance.model.parts, np.zeros(coefficients.shape[1])
        values = np.empty((len(parts), len(self._rows), len(moved)))
        for (t, span), centred in zip(self._spans(at), self._centred, strict=True):
            columns, own = at.columns[:, span], coefficients[span]
            if centred and parts[t] != INTERCEPT:
                columns, moved = columns - at.average[span], moved + at.average[span] @ own
            np.dot(columns, own, out=values[t])
            if parts[t] == INTERCEPT:
                values[t] += moved
        return values

    def _spans(self, at: _Conditioned) -> Iterator[tuple[int, slice]]:
        return zip(self._across, map(slice, at.first, at.first[1:], strict=False), strict=True)

    def _long_terms(
        self, theta: Array, factors: Factors
    ) -> Iterator[tuple[slice, Array, list[tuple[int, Array, Array]]]]:
        """For each subject with many visits: their observed rows; those asked for; and each subject
        term, with its columns at the latter and L⁻¹ times its columns at the former."""
        if not self._long:
            return
        cov = self.covariance
        columns, first = algebra.shared_columns(
            cov.pairs.own, theta[: self._parameters], _TOLERANCE
        )
        white = columns[: self._count].copy()
        whiten(cov.blocks, factors, white)
        spans = list(zip(self._local, map(slice, first, first[1:], strict=False), strict=True))
        for seen, asked in self._long:
            there = columns[self._rows[asked]]
            yield seen, asked, [(t, there[:, span], white[seen, span]) for t, span in spans]

    def _link(self, place: int, theta: Array, factors: Factors) -> Array:
        """L⁻¹ times a subject term's covariance with each row asked for, by pair."""
        values = np.zeros(len(self._asked))
        add_pair_term(self._cross, place, theta, values)
        side_by_side = np.zeros((self._count, self._slot.max(initial=0) + 1))
        side_by_side[self._observed, self._slot] = values
        whiten(self.covariance.blocks, factors, side_by_side)
        return side_by_side[self._observed, self._slot]

    def _times(self, link: Array, matrix: Array) -> Array:
        self._sparse.data = link
        return self._sparse @ matrix
