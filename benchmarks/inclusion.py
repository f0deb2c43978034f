"""Inclusion probabilities on lgpr's benchmark, and their calibration on simulated studies.

python benchmarks/inclusion.py lgpr --datasets ../shared/data/lgpr-benchmark/datasets.csv
python benchmarks/inclusion.py lgpr --event onset
python benchmarks/inclusion.py calibration
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy.special import expit

import longpkit as lk

app = typer.Typer(help=__doc__)

LGPR_COVARIATES = {
    "age": "se",
    "diseaseAge": {"kernel": "warped", "steepness": 0.5},
    **{f"x{i}": {"kernel": "se", "interact": False} for i in range(1, 5)},
    **{f"z{i}": "zerosum" for i in range(1, 5)},
}
# An event is recorded at the next yearly visit, so half a year late on average.
EVENTS: dict[str, dict] = {"plain": {}, "mask": {"mask": True}, "onset": {"onset": {"before": 6}}}


def probabilities(study: lk.Study, target: str, covariates: dict | None = None) -> pd.Series:
    return lk.select(study, target, covariates, method="inclusion").inclusion["probability"]


def print_calibration(found: pd.DataFrame, truth: pd.DataFrame) -> None:
    bands = pd.cut(found.to_numpy().ravel(), [0, 0.2, 0.5, 0.8, 1.01], right=False)
    real = pd.Series(truth[found.columns].to_numpy().ravel())
    print(real.groupby(bands, observed=False).agg(covariates="size", real="mean").round(3))


def like_lgpr(number: int, seed: int) -> pd.DataFrame:
    """A new data set in the design of Timonen et al.: terms of equal variance, and a noise of a
    third of their sum's. Sets up to 50 have an event, which is recorded at the next visit."""
    rng, who = np.random.default_rng([seed, number]), np.repeat(np.arange(16), 6)
    age = np.tile(12.0 * np.arange(1, 7), 16) + rng.normal(size=96)
    since = age - np.where(np.arange(16) < 8, rng.uniform(36, 48, 16), np.nan)[who]
    seen = pd.Series(age).where(since >= 0).groupby(who).transform("min")
    rows = pd.DataFrame({"id": who, "age": age, "diseaseAge": age - seen})
    for i in range(1, 5):
        # Each x is a wave over a subject's visits, and so partly stands in for age and the others.
        pace, phase, level = rng.random((3, 16))[:, who]
        turn = np.tile(np.linspace(0, 2 * np.pi, 6), 16)
        rows[f"x{i}"] = np.sin(np.pi * ((1 + pace) * turn / 8 + 1 + phase)) + level - 0.5
        rows[f"z{i}"] = rng.permutation(np.arange(16) % 2)[who]

    def curve(x: np.ndarray, lengthscale: float, levels: np.ndarray = 0 * who) -> np.ndarray:
        near = np.exp(-(np.subtract.outer(x, x) ** 2) / 2 / lengthscale**2)
        root = np.linalg.cholesky(near * np.equal.outer(levels, levels) + 1e-8 * np.eye(96))
        return root @ rng.normal(size=96)

    late = np.nan_to_num(since, nan=-999)
    terms = [curve(age, 12, who), curve(age, 24), *(curve(rows[x].values, 1) for x in ("x1", "x2"))]
    terms += [curve(age, 12) * (2 * rows[z].values - 1) for z in ("z1", "z2")]
    terms += [curve(np.tanh(late / 4), 1) * expit(late / 2 + 3.66)] * (number <= 50)
    signal = sum(term / term.std() for term in terms)
    return rows.assign(y=signal + rng.normal(0, signal.std() / np.sqrt(3), 96))


@app.command()
def lgpr(datasets: Path | None = None, seed: int = 9000, event: str = "mask") -> None:
    """Accuracy over the nine candidates, in lgpr's data sets or else in new ones like them.
    `event` is plain, mask (as lgpr has it) or onset."""
    found, seconds = {}, []
    covariates = LGPR_COVARIATES | {"diseaseAge": LGPR_COVARIATES["diseaseAge"] | EVENTS[event]}
    sets = {number: like_lgpr(number, seed) for number in range(1, 101)}
    if datasets:
        sets = dict(list(pd.read_csv(datasets, index_col="dataset").groupby("dataset")))
    for number, rows in sets.items():
        rows = rows.reset_index(drop=True)
        study = lk.Study(rows.drop(columns="y"), rows[["y"]], subject="id", time="age")
        start = time.process_time()
        found[number] = probabilities(study, "y", covariates).drop("age")
        seconds.append(time.process_time() - start)
    table = pd.DataFrame(found).T
    truth = pd.DataFrame({name: name[-1] in "12" for name in table}, table.index)
    truth["diseaseAge"] = table.index <= 50
    right = (table > 0.5) == truth
    print(f"Accuracy {right.to_numpy().mean():.3f}\n{right.mean().round(2).to_dict()}")
    print(f"Median {np.median(seconds):.1f} CPU s per data set")
    print_calibration(table, truth)


@app.command()
def calibration(targets: int = 60, seed: int = 1000) -> None:
    """Weak effects in half of the targets, and then no effects at all."""
    weak = lk.simulate_study(targets, effect_share=0.5, effect_size=1.0, seed=seed)
    print_calibration(pd.DataFrame([probabilities(weak, t) for t in weak.targets]), weak.truth)
    empty = lk.simulate_study(targets, effect_share=0, age_share=0, trend_share=0, seed=seed + 1)
    selected = pd.DataFrame([probabilities(empty, t) for t in empty.targets]) > 0.5
    print(f"With no effects, {selected.to_numpy().sum()} of {selected.size} are selected")


if __name__ == "__main__":
    app()
