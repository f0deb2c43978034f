"""Simulated studies that carry their truth, and the design of the LonGP paper (AGPM1 to 5)."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from longpkit.errors import InputError, unknown
from longpkit.study.study import Study

_AGE = ("id", "age", "age*id")
_LOCATION = ("loc", "age*loc")
AGPM_TERMS = {
    "AGPM1": ("id",),
    "AGPM2": _AGE,
    "AGPM3": (*_AGE, *_LOCATION),
    "AGPM4": (*_AGE, "diseaseAge"),
    "AGPM5": (*_AGE, *_LOCATION, "diseaseAge"),
}
_MONTHS = 36
_STEEPNESS = 0.5
_MOST_VALUES = 20_000_000


class SimulatedStudy(Study):
    """A study whose generating effects are known.

    Attributes:
        covariates: The table to give to `select`.
        truth: A row per target, with a True or False column per covariate: whether it matters.
    """

    covariates: dict[str, dict[str, Any]]

    def __init__(
        self,
        samples: pd.DataFrame,
        parts: dict[str, dict[str, np.ndarray]],
        covariates: dict[str, Any],
        labels: list[str] | None = None,
    ) -> None:
        # Rounding removes the error of the sum, which would show in a saved table.
        targets = pd.DataFrame({name: sum(t.values()) for name, t in parts.items()}).round(10)
        super().__init__(
            samples,
            targets,
            subject="id",
            time="age",
            labels=labels,
            covariates=covariates,
            preparation={"log": "none"},
        )
        self._parts = parts
        used = [{name for term in terms for name in term.split("*")} for terms in parts.values()]
        self.truth = pd.DataFrame(
            {name: [name in names for names in used] for name in covariates},
            index=pd.Index(list(parts), name="target"),
        )

    def true_covariates(self, target: str) -> list[str]:
        """What a perfect `select` would return as `selected`, the subject column among them."""
        row = self.truth.loc[self.target(target).name]
        return [*(name for name in self.covariates if row.get(name)), self.subject]

    def true_components(self, target: str) -> pd.DataFrame:
        """A column per generating term, named as in a fit, and `noise`. They sum to the target."""
        return pd.DataFrame(self._parts[str(self.target(target).name)], index=self.samples.index)


def simulate_agpm(
    model: int | str, *, noise: float = 3, subjects: int = 40, spacing: float = 3, seed: int = 0
) -> SimulatedStudy:
    """One data set of the simulation in Cheng et al. (2019), with the single target "y".

    Args:
        model: 1 to 5, or "AGPM1" to "AGPM5". 1 has subject effects only, 2 adds `age`, 3 adds
            `loc` to 2, 4 adds `diseaseAge` to 2, and 5 adds both. `gender` and `group` are decoys.
        noise: The noise variance. Single terms have variance 4, and products 1.
        subjects: How many; half of them are cases.
        spacing: Months between visits, from 0 to 36.
    """
    name = f"AGPM{model}" if isinstance(model, Integral) else str(model).upper()
    if name not in AGPM_TERMS:
        raise unknown("simulation model", model, AGPM_TERMS)
    check_number("noise", noise, 0, 1e6)
    check_number("subjects", subjects, 4, 100_000, whole=True)
    check_number("spacing", spacing, 0.05, _MONTHS)
    rng = generator(seed, list(AGPM_TERMS).index(name))
    visits = spacing * np.arange(int(_MONTHS / spacing + 1e-9) + 1)
    check_values(subjects * len(visits))
    who, age = np.repeat(np.arange(subjects), len(visits)), np.tile(visits, subjects)
    case = np.arange(subjects) < subjects // 2
    onset = np.where(case, rng.uniform(0, _MONTHS, subjects), np.nan)
    loc, gender = (_coins(rng, subjects)[who] for _ in range(2))
    disease_age = age - onset[who]
    samples = pd.DataFrame(
        {"id": who + 1, "age": age, "diseaseAge": disease_age}
        | {"group": case[who].astype(int), "loc": loc, "gender": gender}
    )
    terms = {
        "id": rng.standard_normal(subjects)[who],
        "age": smooth_curves(rng, age, 1),
        "age*id": smooth_curves(rng, age, 0.8, who),
        "loc": rng.standard_normal() * loc,
        "age*loc": smooth_curves(rng, age, 0.8) * loc,
        "diseaseAge": _event_curve(rng, disease_age),
    }
    # Unscaled draws are often flat, and then no method can find them.
    parts = {t: terms[t] / terms[t].std() * (1 if "*" in t else 2) for t in AGPM_TERMS[name]}
    parts["noise"] = rng.normal(0, np.sqrt(noise), len(age))
    covariates = {"age": "se", "diseaseAge": {"kernel": "warped", "steepness": _STEEPNESS}}
    binary = dict.fromkeys(["group", "loc", "gender"], "binary")
    return SimulatedStudy(samples, {"y": parts}, covariates | binary)


def _coins(rng: np.random.Generator, count: int) -> np.ndarray:
    """Fair coins, tossed again in the rare case that they all agree."""
    while True:
        tosses = rng.integers(0, 2, count)
        if tosses.min() < tosses.max():
            return tosses


def _event_curve(rng: np.random.Generator, since: np.ndarray) -> np.ndarray:
    seen, curve = ~np.isnan(since), np.zeros(len(since))
    curve[seen] = smooth_curves(rng, expit(_STEEPNESS * since[seen]), 1)
    return curve


def smooth_curves(
    rng: np.random.Generator, x: np.ndarray, lengthscale: float, who: np.ndarray | None = None
) -> np.ndarray:
    """A squared exponential process on standardised x: one draw, or one for each of `who`.

    Gaussian bumps of width ℓ/√2 on a fine grid, with independent normal weights, have that
    covariance. Unlike a matrix factorisation, this gives the same draw on every machine.
    """
    z = x / (x.std(ddof=1) * lengthscale)
    step = 0.4
    centres = np.arange(z.min() - 4, z.max() + 4, step)
    bumps = np.exp(-((z[:, None] - centres) ** 2)) * np.sqrt(step * np.sqrt(2 / np.pi))
    who = np.zeros(len(x), int) if who is None else who
    return (bumps * rng.standard_normal((who.max() + 1, len(centres)))[who]).sum(axis=1)


def generator(seed: int, *stream: int) -> np.random.Generator:
    """Random numbers that depend on the checked seed and on the stream."""
    check_number("seed", seed, 0, 2**63, whole=True)
    return np.random.default_rng([seed, *stream])


def check_number(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    """Refuse a setting that is not a number from `low` to `high`."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low:,g} to {high:,g}, not {value!r}.")


def check_values(count: int) -> None:
    """Refuse a simulation that would not fit in memory."""
    if count > _MOST_VALUES:
        raise InputError(
            f"That study would have {count:,} values, and the limit is {_MOST_VALUES:,}. "
            "Ask for fewer targets, subjects or visits."
        )
