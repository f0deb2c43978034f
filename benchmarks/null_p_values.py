"""How often a lone target's p-value is small when there is no effect, and when there is one.

python benchmarks/null_p_values.py drifting --count 1000
python benchmarks/null_p_values.py replicates
"""

import warnings

import numpy as np
import pandas as pd
import typer

import longpkit as lk

app = typer.Typer(help=__doc__)
FIRST_SEED = 5000
COVARIATES = {"age": "se", "since": "warped", "group": "binary"}


def drifting_study(rng: np.random.Generator, subjects: int, design: int) -> lk.Study:
    """Subjects drift apart on straight lines (designs 0 and 1) or random walks (2 and 3), seen
    on one schedule (even designs) or from different ages (odd ones)."""
    visits = 8 if subjects < 12 else 5
    who, years = np.repeat(np.arange(subjects), visits), np.tile(np.arange(visits), subjects) * 1.0
    age = years.copy()
    if design % 2:
        years += rng.uniform(-0.3, 0.3, len(who))
        age = rng.uniform(40, 75, subjects)[who] + years
    level, slope = rng.normal(size=(2, subjects))
    walk = rng.normal(0, 0.6, (subjects, visits)).cumsum(1).ravel()
    drift = 0.4 * slope[who] * years if design < 2 else walk
    since = np.where(who % 2 == 0, years - rng.uniform(1, visits - 2, subjects)[who], np.nan)
    samples = pd.DataFrame({"id": who, "age": age, "since": since, "group": who % 2})
    y = 0.7 * level[who] + drift + rng.normal(0, 0.5, len(who))
    return lk.Study(samples, pd.DataFrame({"y": y}), subject="id", time="age")


@app.command()
def drifting(count: int = 400, sizes: str = "3 6 12 48", first_seed: int = FIRST_SEED) -> None:
    """The share of null p-values at or below 0.05 and 0.01, over four kinds of drift."""
    for subjects in map(int, sizes.split()):
        rng = np.random.default_rng([first_seed, subjects])
        studies = (drifting_study(rng, subjects, number % 4) for number in range(count))
        p = pd.DataFrame(lk.p_values(s, "y", COVARIATES, seed=n) for n, s in enumerate(studies))
        table = {f"p ≤ {level}": (p <= level).sum() / p.count() for level in (0.05, 0.01)}
        by_design = (p <= 0.05).groupby(np.arange(count) % 4).mean().T.add_prefix("design ")
        print(f"{subjects} subjects\n{pd.DataFrame(table).join(by_design).round(3)}", flush=True)


@app.command()
def replicates(count: int = 100, first_seed: int = FIRST_SEED) -> None:
    """Three replicates at eight times, with a straight rise of so many noise SDs."""
    samples = pd.DataFrame({"id": np.repeat(range(3), 8), "time": np.tile(range(8), 3)})
    for rise in (10, 100):
        found = []
        for seed in range(first_seed, first_seed + count):
            y = rise * samples["time"] / 7 + np.random.default_rng(seed).normal(size=24)
            study = lk.Study(samples, y.to_frame("y"), subject="id", time="time")
            found.append(lk.p_values(study, "y", seed=seed)["time"])
        low, median, high = np.quantile(found, [0.1, 0.5, 0.9])
        print(f"A rise of {rise} SD: median p {median:.2g}; 80% from {low:.2g} to {high:.2g}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.DataWarning)
    app()
