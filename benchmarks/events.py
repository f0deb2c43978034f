"""Responders and onsets. `planted` needs the reference data in ../shared.

python benchmarks/events.py responders --count 200
python benchmarks/events.py onsets --count 40
python benchmarks/events.py planted
python benchmarks/events.py liu
"""

import time
import warnings

import numpy as np
import pandas as pd
import typer
from scipy.special import expit
from screen import SHARED, rows_of, show, tally

import longpkit as lk

FIRST_SEED = 8000
app = typer.Typer(help=__doc__)


def cohort(rng: np.random.Generator, visits: int, gap: float) -> tuple[pd.DataFrame, np.ndarray]:
    """Ten cases with an event in the middle of their follow-up, ten controls, and a target that
    has a course, subjects' levels and noise of SD 1."""
    who, span = np.repeat(np.arange(20), visits), gap * (visits - 1)
    age = np.tile(gap * np.arange(visits), 20)
    onset = np.where(np.arange(20) < 10, rng.uniform(0.3 * span, 0.7 * span, 20), np.nan)
    samples = pd.DataFrame(
        {"id": who, "age": age, "since": age - onset[who], "group": 1 * (who < 10)}
    )
    course = np.sin(4 * age / span + rng.uniform(0, 6))
    return samples, course + rng.normal(size=20)[who] + rng.normal(size=len(who))


def area_under_curve(scores: pd.Series, truth: np.ndarray) -> float:
    gaps = np.subtract.outer(scores[truth].to_numpy(), scores[~truth].to_numpy())
    return float(np.mean((gaps > 0) + (gaps == 0) / 2))


@app.command()
def responders(count: int = 200, cases: str = "0123", first_seed: int = FIRST_SEED) -> None:
    """How often `select` keeps an event that steps up in so many of ten cases."""
    designs = [(2, 3.0, "since"), (0, 0.0, "since"), (10, 1.5, "since"), (2, 4.0, "group")]
    for number, height, name in (designs[int(case)] for case in cases):
        rows = []
        for seed in range(first_seed, first_seed + count):
            samples, y = cohort(np.random.default_rng(seed), 7, 12)
            shape = (
                expit(samples["since"].fillna(-99) / 2) if name == "since" else samples["age"] / 72
            )
            y = y + height * shape * (samples["id"] < number)
            study = lk.Study(samples, y.to_frame("y"), subject="id", time="age")
            usual = {"age": "se", "since": "warped", "group": "binary"}
            asked = usual | {name: {"kernel": usual[name], "heterogeneous": True}}
            start = time.process_time()
            result = lk.select(study, "y", asked, seed=seed)
            row = {"CPU s": time.process_time() - start, "found": name in result.selected}
            if number == 10:
                row["found, not asked"] = name in lk.select(study, "y", usual, seed=seed).selected
            if number == 2:
                fit = result.fit
                if name not in result.selected:  # The responders are judged in every data set.
                    forced = {"age": "se", name: asked[name] | {"force": True}}
                    fit = lk.select(study, "y", forced, seed=seed).fit
                row["AUC"] = area_under_curve(fit.responders["probability"], np.arange(10) < 2)
            rows.append(row)
        show(f"{number} of 10 respond to {name} by {height} SD", rows)


@app.command()
def onsets(
    count: int = 40, height: float = 4, steepness: float = 0.5, first_seed: int = FIRST_SEED
) -> None:
    """A step of 4 SD, diagnosed late by an exponential lag with a mean of 15 months, or by
    one lag that all share."""
    for stated, common in [(15, 0), (7.5, 0), (30, 0), (15, 24)][: 4 if height else 1]:
        rows = []
        for seed in range(first_seed, first_seed + count):
            samples, y = cohort(rng := np.random.default_rng(seed), 11, 9)
            truth = (samples["age"] - samples["since"]).groupby(samples["id"]).first().dropna()
            y = y + height * expit(steepness * samples["since"].fillna(-999))
            lags = np.full(20, common) if common else rng.exponential(15, 20)
            late = samples.assign(since=samples["since"] - lags[samples["id"]])
            study = lk.Study(late, y.to_frame("y"), subject="id", time="age")
            event = {"kernel": "warped", "onset": {"before": stated}}
            start = time.process_time()
            result = lk.select(
                study, "y", {"age": "se", "since": event, "group": "binary"}, seed=seed
            )
            row = {"CPU s": time.process_time() - start, "found": "since" in result.selected}
            row["group kept"] = "group" in result.selected
            if row["found"]:
                found, size = result.fit.onsets, result.fit.described.set_index("covariate")["size"]
                row |= {
                    "error": (found["mean"] - truth).abs().mean(),
                    "as recorded": (found["recorded"] - truth).abs().mean(),
                    "covered": truth.between(found["lower"], found["upper"]).mean(),
                    "size": size["since"],
                    "converged": result.fit.convergence == "converged",
                }
            rows.append(row)
        show(f"Prior lag {stated}" + f", all {common} late" * bool(common), rows)


@app.command()
def planted(seeds: int = 6, size: float = 2.0, first_seed: int = FIRST_SEED) -> None:
    """Made-up events in the Liu study. In a tenth of its proteins, some cases step up by `size`
    of the protein's SDs: two at random, the same two, or all of them by a third as much."""
    from planted import plant, real_proteins

    samples, values = real_proteins()
    for kind in ("two", "the same two", "all", "none"):
        rows: dict[str, list[dict[str, float]]] = {"": [], ", not looking for responders": []}
        for seed in range(first_seed, first_seed + seeds):
            sheet, rng = plant(samples, values, seed, "none")[0], np.random.default_rng(seed)
            who, ages = pd.factorize(sheet["id"])[0], sheet.groupby("id", sort=False)["age"]
            onset = ages.quantile(0.3) + rng.random(21) * (ages.quantile(0.7) - ages.quantile(0.3))
            sheet["since"] = (sheet["age"] - onset.to_numpy()[who]).where(sheet["arm"] == 1)
            truth = pd.Series(rng.random(values.shape[1]) < 0.1 * (kind != "none"), values.columns)
            cases, gains = np.unique(who[sheet["arm"] == 1]), np.zeros((21, len(truth)))
            for target in np.flatnonzero(truth):
                chosen = {"two": rng.permutation(cases)[:2], "the same two": cases[[1, 6]]}
                gains[chosen.get(kind, cases), target] = rng.choice([-1, 1]) * (
                    kind != "all" or 1 / 3
                )
            step = expit(sheet["since"].fillna(-999) / 4).to_numpy()[:, None]
            changed = values + size * step * gains[who] * values.std().to_numpy()
            study = lk.Study(sheet, changed, subject="id", time="age")
            for name, flag in zip(rows, ({}, {"heterogeneous": False}), strict=True):
                start = time.process_time()
                covariates = {"age": "se", "since": {"kernel": "warped"} | flag, "arm": "binary"}
                found = rows_of(lk.screen(study, covariates, seed=seed, jobs=1), "since")
                rows[name].append(tally(found, truth) | {"CPU s": time.process_time() - start})
        for name, tallies in rows.items():
            show(kind + name, tallies)


@app.command()
def liu() -> None:
    """What seroconversion does in the real study, to all cases and to some."""
    study = lk.read_study(SHARED / "data" / "liu" / "analysis.toml")
    event = study.covariates["seroAge"]
    for flag in ({"heterogeneous": False}, {}, {"heterogeneous": True}):
        found = lk.screen(study, study.covariates | {"seroAge": event | flag})
        for level in (0.05, 0.1):
            contrasts = found.findings("seroAge", level)["contrast"].value_counts()
            print(flag, f"q ≤ {level}", contrasts.to_dict())
    print(found.responders("seroAge", 0.1).round(1))


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.DataWarning)
    app()
