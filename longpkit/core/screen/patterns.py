"""Findings grouped by the shape of their effect."""

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import logsumexp

from longpkit.core.gp.effects import OUTLINE, POINTS
from longpkit.core.gp.solver.algebra import Array
from longpkit.errors import InputError

MOST_PATTERNS, _LEARNERS, _STEPS = 8, 600, 20
# The SD of each of the outline's numbers within a pattern, for curves with a root mean square of 1.
# Without it, two precisely known curves could never share a pattern.
LEEWAY = 0.12


@dataclass(frozen=True, eq=False, repr=False)
class Patterns:
    """Groups of one covariate's findings, numbered from 1, the largest first.

    Attributes:
        labels: By target, its likeliest pattern.
        probability: By target, the probability of that pattern.
        curves: By pattern, its shape along time or the covariate, with a root mean square near 1.
        members: By target, its own effect on that scale.
    """

    labels: pd.Series
    probability: pd.Series
    curves: pd.DataFrame
    members: pd.DataFrame

    def __repr__(self) -> str:
        sizes = ", ".join(f"{size:,}" for size in self.labels.value_counts())
        return f"Patterns of {sizes} findings." if sizes else "No findings, and so no patterns."


class _Mixture(NamedTuple):
    centres: Array
    log_shares: Array

    def logs(self, outlines: Array, precisions: Array) -> Array:
        """By (target, pattern), up to a constant for each target."""
        apart = outlines[:, None] - self.centres
        return self.log_shares - ((apart @ precisions) * apart).sum(2) / 2


def effect_curves(rows: pd.DataFrame) -> pd.DataFrame:
    """The `curve` of these rows of a screen's details by target, on one axis. A target that was
    tested alone may cover less of it, and is held level beyond its ends."""
    axis = np.linspace(rows["start"].min(), rows["end"].max(), POINTS)
    curves = [
        np.interp(axis, np.linspace(start, end, POINTS), curve)
        for curve, start, end in zip(rows["curve"], rows["start"], rows["end"], strict=True)
    ]
    return pd.DataFrame(np.reshape(curves, (-1, POINTS)), pd.Index(rows["target"]), axis)


def find_patterns(rows: pd.DataFrame, count: int | None = None) -> Patterns:
    """A normal mixture of the curves, scaled to one size, in which each has its own covariance.
    `rows` are the findings' details, the surest first. BIC chooses the `count` unless it is given.
    """
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= len(rows)):
        raise InputError(
            f"count must be a whole number from 1 to the {len(rows)} findings, not {count!r}."
        )
    members = effect_curves(rows)
    size = np.sqrt((members**2).mean(axis=1)).to_numpy().clip(1e-30)
    members, width = members.div(size, axis=0), OUTLINE.shape[1]
    spread = np.reshape(list(rows["spread"]), (-1, width, width)) / size[:, None, None] ** 2
    outlines = members.to_numpy() @ OUTLINE
    precisions = np.linalg.inv(spread + LEEWAY**2 * np.eye(width))
    chances = np.ones((len(rows), 1))
    if len(rows) > 1:
        some = slice(None, None, len(rows) // max(_LEARNERS, 2 * (count or 0)) + 1)
        logs = _best(outlines[some], precisions[some], count).logs(outlines, precisions)
        chances = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
    found = pd.Series(chances.argmax(1), members.index)
    sizes = found.value_counts()
    labels = found.map({old: new for new, old in enumerate(sizes.index, 1)}).astype(int)
    curves = members.groupby(labels.rename("pattern")).mean()
    probability = pd.Series(chances.max(1), members.index, name="probability")
    return Patterns(labels.rename("pattern"), probability, curves, members)


def _best(outlines: Array, precisions: Array, count: int | None) -> _Mixture:
    tree, scored = linkage(outlines, "ward"), []
    for number in [count] if count else range(1, min(MOST_PATTERNS, len(outlines)) + 1):
        start = fcluster(tree, number, "maxclust")
        mixture = _settled(outlines, precisions, 1.0 * (start[:, None] == np.unique(start)))
        fit = logsumexp(mixture.logs(outlines, precisions), axis=1).sum()
        scored.append((fit - mixture.centres.size / 2 * np.log(len(outlines)), mixture))
    return max(scored, key=lambda pair: pair[0])[1]


def _settled(outlines: Array, precisions: Array, chances: Array) -> _Mixture:
    """EM, from these probabilities by (target, pattern)."""
    pulls = (precisions @ outlines[..., None])[..., 0]
    for _ in range(_STEPS):
        chances = chances + 1e-12
        total = np.tensordot(chances.T, precisions, 1)
        centres = np.linalg.solve(total, (chances.T @ pulls)[..., None])[..., 0]
        mixture = _Mixture(centres, np.log(chances.mean(0)))
        logs = mixture.logs(outlines, precisions)
        chances = np.exp(logs - logs.max(1, keepdims=True))
        chances /= chances.sum(1, keepdims=True)
    return mixture
