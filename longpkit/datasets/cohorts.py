"""Simulated cohorts for DP-MoSt, after Viani et al. (2024), with their truth."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from longpkit.datasets.agpm import check_number, check_values, generator
from longpkit.errors import unknown

COURSE = 20.0
SHORT_FOLLOW_UP = 4.0
GAP_TOLERANCE = 0.1
EARLY_PAIRS = [(0, 1), (2, 3), (4, 5), (1, 4), (0, 3), (2, 5)]


@dataclass(frozen=True)
class SimulatedCohort:
    """Visits to fit, and the truth behind them.

    `visits` has `subject`, `time` and a column per biomarker. `subjects` has each subject's
    `subpopulation`, `time_shift` and `speed`. `curves` has `split`, `midpoint`, `rate` and `height`
    by biomarker and sub-population; a falling biomarker has a negative height.
    """

    visits: pd.DataFrame
    subjects: pd.DataFrame
    curves: pd.DataFrame
    noise: float

    @property
    def split(self) -> pd.Series:
        """Whether each biomarker truly splits."""
        return self.curves["split"].xs(1, level="subpopulation")

    def trajectory(self, biomarker: str, subpopulation: int, times: np.ndarray) -> np.ndarray:
        """The true curve at the given true disease times."""
        curve = self.curves.loc[biomarker, subpopulation]
        return _sigmoid(times, curve["midpoint"], curve["rate"], curve["height"])

    def _repr_html_(self) -> str:
        return (
            f"<p>A simulated cohort: {len(self.subjects)} subjects and {len(self.visits)} visits, "
            f"in <code>.visits</code>. The true curves:</p>{self.curves.round(2).to_html()}"
        )


def simulate_progression(
    subjects: int = 50,
    biomarkers: int = 5,
    visits: int = 5,
    *,
    follow_up: Literal["long", "short"] = "long",
    splits: int | None = None,
    gap: float = 0.5,
    noise: float = 0.5,
    share: float = 0.5,
    falling: int = 0,
    missing: float = 0.0,
    subject_sd: float = 0.0,
    pace_sd: float = 0.0,
    seed: int = 0,
) -> SimulatedCohort:
    """Draw a cohort whose disease runs from time 0 to 20, with clocks restarted at the first visit.

    "long" `follow_up` scatters a subject's visits over the whole course, as in the paper; "short"
    spaces them evenly over 4 time units. The last `splits` biomarkers (by default half, rounded
    down) have two curves, whose mean squared distance is within 10% of `gap`; sub-population 1,
    the one further along, holds `share` of the subjects. The first `falling` biomarkers fall. Each
    value is left out with probability `missing`, and `subject_sd` gives each subject a lasting
    offset in each biomarker. `pace_sd` is the SD of the subjects' log pace.
    """
    if follow_up not in ("long", "short"):
        raise unknown("follow-up", follow_up, ["long", "short"])
    for name, size in {"subjects": subjects, "biomarkers": biomarkers, "visits": visits}.items():
        check_number(name, size, 1, 100_000, whole=True)
    check_values(subjects * biomarkers * visits)
    splits = biomarkers // 2 if splits is None else splits
    check_number("splits", splits, 0, biomarkers, whole=True)
    check_number("falling", falling, 0, biomarkers, whole=True)
    check_number("gap", gap, 0.01, 4)
    check_number("noise", noise, 0, 1e6)
    check_number("subject_sd", subject_sd, 0, 1e6)
    check_number("pace_sd", pace_sd, 0, 2)
    check_number("share", share, 0, 1)
    check_number("missing", missing, 0, 1)

    rng = generator(seed)
    split = np.arange(biomarkers) >= biomarkers - splits
    curves = np.array([_draw_pair(rng, gap if splitting else None) for splitting in split])
    course = _sigmoid(np.linspace(0, COURSE, 21)[:, None, None], *curves.transpose(2, 0, 1))
    curves = curves[:, np.argsort(-course.sum(axis=(0, 1)), kind="stable")]
    curves[:falling, :, 2] *= -1
    group = rng.permutation(np.arange(subjects) >= round(share * subjects)).astype(int)
    if follow_up == "long":
        times = np.sort(rng.uniform(0, COURSE, (subjects, visits)))
    else:
        first = rng.uniform(0, COURSE - SHORT_FOLLOW_UP, (subjects, 1))
        times = first + np.linspace(0, SHORT_FOLLOW_UP, visits)

    # Its own stream, so that the rest of the cohort does not depend on `pace_sd`.
    speed = np.exp(generator(seed, 1).normal(0, pace_sd, subjects))
    stages = times + (speed[:, None] - 1) * (times - times[:, :1])
    values = _sigmoid(stages[..., None], *curves[:, group].T[:, :, None, :])
    values += rng.normal(0, noise, values.shape)
    values += rng.normal(0, subject_sd, (subjects, 1, biomarkers))
    values[rng.random(values.shape) < missing] = np.nan

    return _cohort(times, values, group, speed, curves, noise)


def simulate_subtypes(
    subpopulations: int = 3, subjects: int = 120, seed: int = 0
) -> SimulatedCohort:
    """Draw equal groups that differ in the order of their six biomarkers, and subjects in pace.

    Each subject has six yearly visits from a disease time between -7 and 3, with a log pace of SD
    0.3. Curves have height 1, rate 0.5 and midpoints from -3 to 3, and each group after the first
    is 4 years earlier in two of them. The noise has SD 0.05 and lasting offsets have 0.02.
    """
    check_number("subpopulations", subpopulations, 1, 1 + len(EARLY_PAIRS), whole=True)
    check_number("subjects", subjects, 1, 100_000, whole=True)
    rng = generator(seed)
    curves = np.array([[(x, 0.5, 1.0)] * subpopulations for x in np.linspace(-3, 3, 6)])
    for number, pair in enumerate(EARLY_PAIRS[: subpopulations - 1], 1):
        curves[pair, number, 0] -= 4
    group = rng.permutation(subjects) % subpopulations
    first, speed = rng.uniform(-7, 3, (subjects, 1)), np.exp(rng.normal(0, 0.3, subjects))
    stages = first + speed[:, None] * np.arange(6)
    values = _sigmoid(stages[..., None], *curves[:, group].T[:, :, None, :])
    values += rng.normal(0, 0.05, values.shape) + rng.normal(0, 0.02, (subjects, 1, 6))
    return _cohort(first + np.arange(6), values, group, speed, curves, 0.05)


def _cohort(
    times: np.ndarray,
    values: np.ndarray,
    group: np.ndarray,
    speed: np.ndarray,
    curves: np.ndarray,
    noise: float,
) -> SimulatedCohort:
    (subjects, visits, biomarkers), groups = values.shape, range(1, curves.shape[1] + 1)
    ids = pd.Index(np.arange(1, subjects + 1), name="subject")
    names = [f"marker{number}" for number in range(1, biomarkers + 1)]
    table = pd.DataFrame(values.reshape(-1, biomarkers), columns=names)
    table.insert(0, "time", (times - times[:, :1]).ravel().round(10))
    table.insert(0, "subject", ids.repeat(visits))
    return SimulatedCohort(
        table,
        pd.DataFrame({"subpopulation": group + 1, "time_shift": times[:, 0], "speed": speed}, ids),
        pd.DataFrame(
            curves.reshape(-1, 3),
            pd.MultiIndex.from_product([names, groups], names=["biomarker", "subpopulation"]),
            ["midpoint", "rate", "height"],
        ).assign(split=np.ptp(curves, axis=1).any(axis=1).repeat(len(groups))),
        noise,
    )


def _sigmoid(
    times: np.ndarray, midpoint: np.ndarray, rate: np.ndarray, height: np.ndarray
) -> np.ndarray:
    return height * expit(rate * (times - midpoint))


def _draw_pair(rng: np.random.Generator, gap: float | None) -> np.ndarray:
    """Midpoint, rate and height of two curves, which are the same if there is no gap."""
    times = np.linspace(0, COURSE, 101)
    while True:
        pair = rng.normal([10, 0.7, 2], [3.5, 0.2, 0.5], (2, 3))
        if (pair[:, 1:] <= 0).any():
            continue
        if gap is None:
            return pair[[0, 0]]
        distance = np.mean((_sigmoid(times, *pair[0]) - _sigmoid(times, *pair[1])) ** 2)
        if abs(distance / gap - 1) <= GAP_TOLERANCE:
            return pair
