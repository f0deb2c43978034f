"""Patterns, times, gene sets and power against known truths. Needs the data in ../shared.

python benchmarks/follow_up.py patterns
python benchmarks/follow_up.py gene-sets
python benchmarks/follow_up.py power
python benchmarks/follow_up.py real-power
"""

import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import typer
from scipy.special import comb
from scipy.stats import false_discovery_control, hypergeom
from screen import ARM, rows_of, show

import longpkit as lk

FIRST_SEED = 9000

app = typer.Typer(help=__doc__)


def adjusted_rand(one: np.ndarray, other: np.ndarray) -> float:
    table = pd.crosstab(one, other).to_numpy()
    both, a, b = (comb(x, 2).sum() for x in (table, table.sum(0), table.sum(1)))
    chance = a * b / comb(len(one), 2)
    return (both - chance) / ((a + b) / 2 - chance)


def screened(sheet: pd.DataFrame, values: pd.DataFrame, seed: int) -> lk.Screen:
    study = lk.Study(sheet, values, subject="id", time="age", preparation={"log": "none"})
    return lk.screen(study, ARM, seed=seed, jobs=1)


@app.command()
def patterns(seeds: int = 6, first_seed: int = FIRST_SEED, size: float = 1.5) -> None:
    """Offsets, ramps and bumps planted in real proteins: the grouping, and the band."""
    from planted import plant, real_proteins

    samples, values = real_proteins()
    for kind in ("one-way", "scattered"):
        rows = []
        for seed in range(first_seed, first_seed + seeds):
            sheet, changed, truth = plant(samples, values, seed, kind, size)
            found, treated = screened(sheet, changed, seed), sheet["arm"] == 1
            added = (changed - values)[treated].groupby(sheet["age"][treated]).mean()
            labels = found.patterns("arm").labels
            real = labels[truth[labels.index]]
            shapes = (added[real.index] / added[real.index].abs().max()).round(3)
            kinds = pd.factorize(shapes.T.apply(tuple, axis=1))[0]
            covered, times, right = [], [], []
            for row in found.rows("arm", 0.05).query("target in @real.index").itertuples():
                axis = np.linspace(row.start, row.end, len(row.curve))
                true, clear = (
                    np.interp(axis, added.index, added[row.target]),
                    row.band < abs(row.curve),
                )
                covered.append((abs(true - row.curve) <= row.band).all())
                times.append(clear.mean())
                right.append((true * np.sign(row.curve) > 0.05 * abs(true).max())[clear].all())
            rows.append(
                {
                    "adjusted Rand index": adjusted_rand(real.to_numpy(), kinds),
                    "patterns of planted targets": real.nunique(),
                    "band covers the whole curve": np.mean(covered),
                    "share of times clear": np.mean(times),
                    "clear only where over 5% of the peak": np.mean(right),
                }
            )
        show(kind, rows)
        print("  by seed:", [round(float(row["adjusted Rand index"]), 2) for row in rows])


def correlated_sets(values: pd.DataFrame, rng: np.random.Generator) -> dict[str, list[str]]:
    """A protein with those that it correlates with most, raw and without the first components."""
    scaled = ((values - values.mean()) / values.std()).to_numpy()
    left, sizes, right = np.linalg.svd(scaled, full_matrices=False)
    sets = {}
    for skipped in (0, 10):
        alike = np.corrcoef(((left * sizes)[:, skipped:] @ right[skipped:]).T)
        for centre in rng.choice(len(alike), 100, replace=False):
            nearest = np.argsort(-alike[centre])[: rng.integers(8, 80)]
            sets[f"{skipped} {centre}"] = list(values.columns[nearest])
    return sets


@app.command()
def gene_sets(seeds: int = 30, first_seed: int = FIRST_SEED) -> None:
    """Shuffled labels in real proteins, with 200 sets of correlated ones; then a planted set."""
    from planted import plant, real_proteins

    samples, values = real_proteins()
    rows = []
    for seed in range(first_seed, first_seed + seeds):
        sets = correlated_sets(values, np.random.default_rng(seed))
        found, row = screened(*plant(samples, values, seed, "none")[:2], seed), {}
        # With the best 60 as findings, there is a long list of false ones: the harder test.
        ranks = found.details.groupby("covariate")["p"].rank(method="first")
        loose = replace(found, details=found.details.assign(q=0.05 * ranks / 60))
        for name, each in {"q ≤ 0.05": found, "the top 60": loose}.items():
            table = each.enrich("arm", sets)
            whole = table[table["pattern"] == "all"]
            count = len(each.findings("arm"))
            fisher = hypergeom.sf(whole["found"] - 1, values.shape[1], whole["measured"], count)
            row[f"a set, {name}"] = (whole["q"] <= 0.05).any()
            row[f"a set of a pattern, {name}"] = (table.drop(whole.index)["q"] <= 0.05).any()
            row[f"by Fisher's test, {name}"] = (false_discovery_control(fisher) <= 0.05).any()
        rows.append(row)
    show("Shuffled labels", rows)
    rows = []
    for seed in range(first_seed, first_seed + seeds // 5):
        rng, (sheet, changed, truth) = np.random.default_rng(seed), plant(samples, values, seed)
        halves = [
            rng.choice(truth.index[truth == side], 15, replace=False) for side in (True, False)
        ]
        sets = correlated_sets(values, rng) | {"planted": list(np.concatenate(halves))}
        table = screened(sheet, changed, seed).enrich("arm", sets)
        passed = table["set"][table["q"] <= 0.05]
        rows.append({"found": "planted" in set(passed), "another set": (passed != "planted").any()})
    show("A set of 30, half of them with an effect", rows)


def population(subjects: int, visits: int, size: float, seed: int) -> tuple[pd.DataFrame, ...]:
    """A study unlike what `power` assumes: heavy tails, straight drifts and sparse factors."""
    fixed, rng, targets = np.random.default_rng(FIRST_SEED), np.random.default_rng(seed), 1000
    sd, level, drift = np.exp(fixed.normal([[-0.8], [0], [-1]], 0.4, (3, targets)))
    loadings = fixed.normal(0, 0.5, (6, targets)) * (fixed.random((6, targets)) < 0.4)
    who = np.repeat(np.arange(subjects), visits)
    age = np.tile(np.linspace(0, 24, visits), subjects) + rng.uniform(-1, 1, len(who))
    own = rng.normal(size=(2, subjects, targets))[:, who]
    noise = rng.standard_t(6, (len(who), targets)) * np.exp(rng.normal(0, 0.2, (len(who), 1)))
    values = sd * (noise + level * own[0] + drift * own[1] * (age[:, None] - 12) / 8)
    values += (
        rng.normal(size=(len(who), 6)) + 0.5 * rng.normal(size=(subjects, 6))[who]
    ) @ loadings
    truth = rng.permutation(targets) < targets // 10
    values += size * np.outer(who % 2, truth * rng.choice([-1, 1], targets))
    sheet = pd.DataFrame({"id": who, "age": age, "arm": who % 2})
    return sheet, pd.DataFrame(values).add_prefix("p"), truth


@app.command()
def power(seeds: int = 3, first_seed: int = FIRST_SEED, size: float = 0.5) -> None:
    """A pilot of 20 subjects at 5 visits, against whole new studies of the same population."""
    pilot, start = screened(*population(20, 5, 0, first_seed)[:2], 0), time.process_time()
    table = pilot.power("arm", size, subjects=[20, 40, 80], visits=[3, 5])
    print(f"{time.process_time() - start:.0f} CPU s for this table")
    for place, subjects, visits in table[["subjects", "visits"]].itertuples():
        found = []
        for seed in range(first_seed + 1, first_seed + 1 + seeds):
            sheet, values, truth = population(subjects, visits, size, seed)
            found.append((rows_of(screened(sheet, values, seed), "arm")["q"] <= 0.05)[truth].mean())
        table.loc[place, "simulated"] = np.mean(found)
    print(table.round(2))


@app.command()
def real_power(seeds: int = 3, first_seed: int = FIRST_SEED) -> None:
    """The real proteins as the pilot, against differences planted in those same proteins."""
    from planted import plant, real_proteins

    samples, values = real_proteins()
    pilot = screened(*plant(samples, values, first_seed, "none")[:2], 0)
    for size, shape in [(0.3, "constant"), (0.5, "constant"), (0.8, "constant"), (0.3, "growing")]:
        found = []
        for seed in range(first_seed + 1, first_seed + 1 + seeds):
            sheet, _, truth = plant(samples, values, seed)
            since = sheet["age"] - sheet["age"].min()
            course = sheet["arm"] * (since / since.mean() if shape == "growing" else 1)
            signs = truth * np.random.default_rng(seed).choice([-1, 1], len(truth))
            rows = rows_of(screened(sheet, values + size * np.outer(course, signs), seed), "arm")
            found.append((rows["q"] <= 0.05)[truth].mean())
        predicted = pilot.power("arm", size, shape=shape)["power"].item()
        print(
            f"{size} {shape}: predicted {predicted:.2f}, planted {np.mean(found):.2f}", flush=True
        )
    start = time.process_time()
    print(
        pilot.power("arm", 0.5, subjects=[20, 40, 80]), f"{time.process_time() - start:.0f} CPU s"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.DataWarning)
    app()
