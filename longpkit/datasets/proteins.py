"""Simulated case-control proteomics with known effects, for teaching and for calibration."""

from collections.abc import Callable, Iterable
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from longpkit.datasets.agpm import (
    SimulatedStudy,
    check_number,
    check_values,
    generator,
    smooth_curves,
)
from longpkit.errors import InputError, unknown

_MONTHS = 60


class Shape(NamedTuple):
    """An effect's kind, its term in a model, and its curve.

    The curve takes age, scaled to run from -1 to 1 (months since onset for an event), and a random
    shift between -1 and 1 that moves its features a little.
    """

    kind: str
    term: str
    curve: Callable[[np.ndarray, float], np.ndarray]


def _bell(x: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * (x / width) ** 2)


SHAPES = {
    "linear": Shape("age", "age", lambda t, shift: (t + 1) / 2),
    "plateau": Shape("age", "age", lambda t, shift: 1 - np.exp(-(2 + shift / 2) * (t + 1))),
    "peak": Shape("age", "age", lambda t, shift: _bell(t - shift / 5, 0.35)),
    "offset": Shape("offset", "group", lambda t, shift: np.ones_like(t)),
    "late": Shape("varying", "age*group", lambda t, shift: expit(7 * (t - 0.2 - shift / 5))),
    "transient": Shape("varying", "age*group", lambda t, shift: _bell(t - shift / 5, 0.28)),
    "wave": Shape("varying", "age*group", lambda t, shift: np.cos(np.pi * (t - shift / 10))),
    "step": Shape("event", "sinceOnset", lambda months, shift: expit((months - shift) / 1.5)),
    "bump": Shape("event", "sinceOnset", lambda months, shift: _bell(months - shift, 4)),
    "sex": Shape("sex", "sex", lambda t, shift: np.ones_like(t)),
}


class Recipe(NamedTuple):
    """What goes into one target: signed sizes by shape, in units of the background SD."""

    shape: str
    sizes: dict[str, float]
    subject_trends: bool
    noise_share: float  # of the background variance; subject effects have the rest


def simulate_study(
    targets: int = 100,
    *,
    effect_share: float = 0.1,
    kinds: Iterable[str] = ("offset", "varying", "event"),
    effect_size: float = 1.5,
    age_share: float = 0.3,
    trend_share: float = 0.3,
    subjects: int = 30,
    visits: int = 9,
    missing: float = 0.02,
    seed: int = 0,
) -> SimulatedStudy:
    """Log2 intensities of made-up proteins in cases and controls, seen at ragged ages.

    The columns are `id`, `age` (months), `group`, `sex` and `sinceOnset` (missing for controls).
    Besides a column per covariate, `truth` gives each target's `kind` and `shape` of effect, its
    shared `age_trend`, and whether it has `subject_trends`. Age matters if any term uses it.

    Args:
        effect_share: The share of targets that get an effect, spread evenly over `kinds`.
        kinds: Kinds, or single shapes: "age" ("linear", "plateau", "peak"), "offset", "varying"
            ("late", "transient", and "wave", which averages to zero), "event" ("step", "bump")
            and "sex".
        effect_size: An effect's height, in SDs of the background (subject effects plus noise).
        age_share, trend_share: The shares of all targets that also have a shared age trend, and
            smooth trends of each subject's own.
        subjects, visits: How many subjects, half of them cases, and visits of each.
        missing: The share of values that are missing, at random.
    """
    check_number("targets", targets, 1, 100_000, whole=True)
    check_number("subjects", subjects, 4, 100_000, whole=True)
    check_number("visits", visits, 2, 1000, whole=True)
    check_values(targets * subjects * visits)
    shares = {"effect_share": effect_share, "age_share": age_share, "trend_share": trend_share}
    for name, share in shares.items():
        check_number(name, share, 0, 1)
    check_number("missing", missing, 0, 0.9)
    check_number("effect_size", effect_size, 0.01, 100)
    rng = generator(seed)
    samples = _samples(rng, subjects, visits)

    def scatter(share: float, choices: list[list[str]]) -> list[str]:
        turns = cycle([cycle(shapes) for shapes in choices])
        chosen = [next(shapes) for shapes in islice(turns, round(share * targets))]
        return list(rng.permutation(chosen + [""] * (targets - len(chosen))).tolist())

    effects = scatter(effect_share, _shapes_of(kinds))
    ageing, trends = scatter(age_share, _shapes_of("age")), scatter(trend_share, [["yes"]])
    recipes = []
    for effect, age, trend in zip(effects, ageing, trends, strict=True):
        sizes = {age: rng.uniform(1, 2.5)} if age and effect not in _shapes_of("age")[0] else {}
        sizes |= {effect: effect_size} if effect else {}
        signed = {shape: size * int(rng.choice([-1, 1])) for shape, size in sizes.items()}
        recipes.append(Recipe(effect, signed, bool(trend), rng.uniform(0.3, 0.7)))
    return _assemble(rng, samples, recipes, missing)


def demo_study(seed: int = 0) -> SimulatedStudy:
    """Eight made-up proteins in 12 cases and 12 controls, with clear and varied effects."""
    recipes = [
        Recipe("transient", {"plateau": 3.5, "transient": 4}, False, 0.4),
        Recipe("step", {"linear": -2.5, "step": 4}, False, 0.4),
        Recipe("plateau", {"plateau": -5}, True, 0.4),
        Recipe("offset", {"offset": 3}, False, 0.5),
        Recipe("bump", {"bump": 4}, False, 0.5),
        Recipe("wave", {"linear": 2.5, "wave": 2}, False, 0.5),
        Recipe("sex", {"peak": 3, "sex": 3}, False, 0.5),
        Recipe("", {}, False, 0.5),
    ]
    rng = generator(seed, 1)
    return _assemble(rng, _samples(rng, 24, 8), recipes, 0.01)


def _shapes_of(kinds: Iterable[str]) -> list[list[str]]:
    found = []
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        found.append([name for name, shape in SHAPES.items() if kind in (name, shape.kind)])
        if not found[-1]:
            raise unknown("kind of effect", kind, [*(s.kind for s in SHAPES.values()), *SHAPES])
    if not found:
        raise InputError("kinds is empty. For a study without effects, set effect_share=0.")
    return found


def _samples(rng: np.random.Generator, subjects: int, visits: int) -> pd.DataFrame:
    who = np.repeat(np.arange(subjects), visits)
    slot = np.tile(np.arange(visits), subjects) + rng.uniform(0.05, 0.95, len(who))
    age = (slot * _MONTHS / visits).round(1 if visits < 50 else 3)
    case = who % 2 == 0
    onset = (rng.uniform(0.2, 0.8, subjects) * _MONTHS).round(1)
    digits = len(str(subjects))
    return pd.DataFrame(
        {
            "id": [f"S{number + 1:0{digits}d}" for number in who],
            "age": age,
            "group": np.where(case, "case", "control"),
            "sex": np.where(who // 2 % 2 == 0, "female", "male"),
            "sinceOnset": np.where(case, (age - onset[who]).round(3), np.nan),
        }
    )


def _assemble(
    rng: np.random.Generator, samples: pd.DataFrame, recipes: list[Recipe], missing: float
) -> SimulatedStudy:
    design = _Design(samples)
    parts = {
        f"SIM{number:04d}": design.draw(rng, recipe, missing)
        for number, recipe in enumerate(recipes, 1)
    }
    covariates = {
        "age": "se",
        "sinceOnset": {"kernel": "warped", "steepness": 0.5},
        "group": {"kernel": "binary", "on": "case"},
        "sex": {"kernel": "binary", "on": "male"},
    }
    study = SimulatedStudy(samples, parts, covariates, _gene_like(rng, len(recipes)))
    study.truth = study.truth.assign(
        kind=[SHAPES[recipe.shape].kind if recipe.shape else "none" for recipe in recipes],
        shape=[recipe.shape or "none" for recipe in recipes],
        age_trend=[next((s for s in r.sizes if SHAPES[s].kind == "age"), "none") for r in recipes],
        subject_trends=[recipe.subject_trends for recipe in recipes],
    )
    return study


class _Design:
    """The sample sheet as arrays, from which targets are drawn."""

    def __init__(self, samples: pd.DataFrame) -> None:
        self.who = pd.factorize(samples["id"])[0]
        self.age = 2 * samples["age"].to_numpy(float) / _MONTHS - 1
        self.since = samples["sinceOnset"].fillna(0).to_numpy(float)
        case, male = samples["group"].eq("case").to_numpy(), samples["sex"].eq("male").to_numpy()
        self.rows = {"age": True, "sex": male, "group": case, "age*group": case, "sinceOnset": case}

    def draw(
        self, rng: np.random.Generator, recipe: Recipe, missing: float
    ) -> dict[str, np.ndarray]:
        """One target's components, in log2 intensity."""
        rows, subjects = len(self.who), self.who.max() + 1
        parts = {"id": rng.normal(0, np.sqrt(1 - recipe.noise_share), subjects)[self.who]}
        for name, size in recipe.sizes.items():
            _, term, curve = SHAPES[name]
            x = self.since if term == "sinceOnset" else self.age
            parts[term] = size * curve(x, rng.uniform(-1, 1)) * self.rows[term]
        if recipe.subject_trends:
            parts["age*id"] = 0.5 * smooth_curves(rng, self.age, 1, self.who)
        noise = rng.normal(0, np.sqrt(recipe.noise_share), rows)
        parts["noise"] = np.where(rng.random(rows) < missing, np.nan, noise)
        level, spread = rng.normal(24, 2.5), rng.lognormal(np.log(0.4), 0.3)
        # Four decimals keep a saved table short.
        scaled = {term: (spread * values).round(4) for term, values in parts.items()}
        return {"mean": np.full(rows, round(level, 4))} | scaled


def _gene_like(rng: np.random.Generator, count: int) -> list[str]:
    """Distinct labels such as ZORV3, on a pattern that real gene symbols rarely have."""
    alphabets = ["QVXZ", "AEIOU", "BDGKLMNRT", "ABDKLMNPRSV", list(map(str, range(1, 60)))]
    sizes = [len(alphabet) for alphabet in alphabets]
    picks = np.unravel_index(rng.choice(np.prod(sizes), count, replace=False), sizes)
    return [
        "".join(alphabet[i] for alphabet, i in zip(alphabets, pick, strict=True))
        for pick in zip(*picks, strict=True)
    ]
