"""Columns that repeat another. Tested beside each other, both would lose their effect."""

import numpy as np
import pandas as pd

# Up to this many numbers may be codes for levels, as doses are for the arms of a trial.
_MOST_CODES = 12
_MOST_VISIT_LABELS = 50


def fingerprints(values: pd.Series, discrete: bool, subjects: int) -> list[bytes]:
    """Columns that differ only in their unit or in the names of their levels share one of these."""
    found = []
    if discrete or values.nunique() <= min(_MOST_CODES, subjects / 2):
        found.append(pd.factorize(values)[0].tobytes())
    if not discrete:
        scaled = ((values - values.mean()) / values.std()).astype(float)
        found.append((scaled.round(6).fillna(np.inf) + 0.0).to_numpy().tobytes())
    return found


def follows_time(values: pd.Series, discrete: bool, subject: pd.Series, time: pd.Series) -> bool:
    """Whether time alone all but settles a column, as it does a visit's label or number."""
    seen = values.notna().to_numpy()
    by_subject = values.groupby(subject.to_numpy()).nunique()
    # What only some subjects have, or what never changes in one, tells subjects apart.
    steady = by_subject.max() == 1 and not subject.is_unique
    if by_subject.min() == 0 or steady or time[seen].nunique() == 1:
        return False
    values, when = values[seen], time[seen].to_numpy(float)
    if not discrete and abs(np.corrcoef(values.to_numpy(float), when)[0, 1]) > 0.99:
        return True
    if values.nunique() > min(_MOST_VISIT_LABELS, len(values) / 4):
        return False
    # One step hides little of a curve, so two levels count only if all subjects step together.
    return _disorder(values, when) <= (0.1 if values.nunique() > 2 else 0)


def _disorder(values: pd.Series, when: np.ndarray) -> float:
    """0 if the levels follow one another in time, and about 1 if time says nothing of them."""
    codes = pd.factorize(values)[0]
    sizes = np.bincount(codes)
    ranks = np.argsort(np.argsort(np.bincount(codes, when) / sizes))[codes]
    misplaced = np.mean(ranks[np.lexsort((-ranks, when))] != np.sort(ranks))
    return float(misplaced / (1 - ((sizes / len(codes)) ** 2).sum()))


def is_sum_of(values: pd.Series, others: pd.DataFrame) -> bool:
    """Whether other numbers add up to a column, as age and age at entry do to the follow-up."""
    if values.hasnans or others.shape[1] < 2 or len(values) < 5 * others.shape[1]:
        return False
    x, y = (each.to_numpy(float) - each.to_numpy(float).mean(0) for each in (others, values))
    left = y - x @ np.linalg.lstsq(x, y)[0]
    return bool(left @ left < 0.002 * (y @ y))


def names_group_and_time(values: pd.Series, group: pd.Series, time: pd.Series) -> bool:
    """Whether labels such as `case_week4` each stand for one group and nearly one time."""
    labels = pd.factorize(values, use_na_sentinel=False)[0]
    if labels.max() + 1 < 2 * group.nunique() or group.groupby(labels).nunique().max() > 1:
        return False
    left = time - time.groupby(labels).transform("mean")
    return bool(left @ left < 0.1 * len(time) * time.var())


def schedules(
    plan: pd.Series, values: pd.Series, subject: pd.Series, time: pd.Series
) -> list[bool] | None:
    """If each group of `plan` goes through `values` on its own schedule, as in a crossover trial,
    whether that schedule has a change, by group. Otherwise None."""
    changes, seen = [], values.notna().to_numpy()
    if _disorder(values[seen], time[seen].to_numpy(float)) < 0.4:  # The groups hardly differ.
        return None
    for rows in plan.groupby(plan.to_numpy()).indices.values():
        own, who, when = values.iloc[rows], subject.iloc[rows], time.iloc[rows]
        changes.append(own.nunique() > 1)
        if changes[-1] and (who.nunique() < 3 or not follows_time(own, True, who, when)):
            return None
    return changes if any(changes) else None
