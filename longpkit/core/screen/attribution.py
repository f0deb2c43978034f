"""What each hidden factor follows in the sample sheet."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from longpkit.core.gp.evidence.bases import span
from longpkit.core.gp.solver.algebra import Array
from longpkit.study.study import Study

VISIT = "the visit's number"
# A column must explain this much of a factor to be named.
LEAST = 0.1
MOST_LEVELS = 300


def describe_factors(
    factors: pd.DataFrame, shares: Array, driven: Mapping[int, str], course: Array, study: Study
) -> pd.DataFrame:
    """By factor: its `share` of what the design leaves, the column that it `follows` and the
    adjusted R² of that, and the covariate that it is `driven_by`, if any. Factors are free of the
    `course` that all subjects share, so columns are judged without it too."""
    samples, scores = study.samples, factors.to_numpy()
    number = samples[study.time].groupby(samples[study.subject].to_numpy()).rank(method="dense")
    rows, best = len(samples) - course.shape[1], np.zeros(scores.shape[1])
    follows, explained = np.full(len(best), "", object), np.full(len(best), np.nan)
    for name, values in [*samples.items(), (VISIT, number)] if len(best) else []:
        if name != VISIT and study.design[name].kind in ("time", "event", "continuous"):
            ranks = values.rank(pct=True).to_numpy(float)
            columns = np.nan_to_num(np.vander(2 * ranks - 1, 4)) * np.isfinite(ranks)[:, None]
        elif values.nunique() <= min(rows / 2, MOST_LEVELS):
            columns = pd.get_dummies(values).to_numpy(float)
        else:
            continue
        basis = span(np.hstack([course, columns]), 1e-6)
        size = basis.shape[1] - course.shape[1]
        left = 1 - ((basis.T @ scores) ** 2).sum(0) / (scores**2).sum(0)
        # By the BIC, a batch wins over the subjects that are nested in it.
        gain = -rows * np.log(left.clip(1e-12)) - size * np.log(rows)
        adjusted = 1 - left * rows / max(rows - size, 1)
        better = (gain > best) & (adjusted >= LEAST)
        best[better], follows[better], explained[better] = gain[better], name, adjusted[better]
    drivers = [driven.get(place, "") for place in range(len(best))]
    table = {"share": shares, "follows": follows, "r2": explained, "driven_by": drivers}
    return pd.DataFrame(table, factors.columns.rename("factor"))
