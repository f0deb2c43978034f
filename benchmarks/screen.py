"""The screen's power, false share and cost. Needs the reference data in ../shared.

python benchmarks/screen.py planted --seeds 24
python benchmarks/screen.py spike-in
python benchmarks/screen.py visits
python benchmarks/screen.py simulated
python benchmarks/screen.py limma
python benchmarks/screen.py growth
"""

import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import typer

import longpkit as lk

SHARED = Path(__file__).absolute().parents[2] / "shared"
sys.path.append(str(SHARED / "trials"))
FIRST_SEED = 3000
ARM = {"age": "se", "arm": "binary"}
CASES = [("scattered", 0.6), ("scattered", 1), ("one-way", 1), ("module", 1), ("none", 1)]

app = typer.Typer(help=__doc__)


def rows_of(found: lk.Screen, covariate: str) -> pd.DataFrame:
    return found.effects[found.effects["covariate"] == covariate].set_index("target")


def tally(rows: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    hits = rows["q"] <= 0.1
    false = (hits & ~truth).sum() / max(hits.sum(), 1)
    small = (rows["p"][~truth].dropna() <= 0.05).mean()
    return {"power": hits[truth].mean(), "false share": false, "null p ≤ 0.05": small}


def show(name: str, rows: list[dict[str, float]]) -> None:
    table = pd.DataFrame(rows)
    cells = [f"{key} {table[key].mean():.3f} ± {table[key].sem():.3f}" for key in table]
    print(f"{name}: {', '.join(cells)}", flush=True)


@app.command()
def planted(
    seeds: int = 24, first_seed: int = FIRST_SEED, cases: str = "01234", gaps: str = "none"
) -> None:
    """Effects planted in real proteins. `gaps`: none, real, or a share of cells lost at random."""
    from planted import plant, real_proteins

    samples, values = real_proteins(complete=gaps != "real")
    for kind, size in (CASES[int(number)] for number in cases):
        rows = []
        for seed in range(first_seed, first_seed + seeds):
            if kind == "module" and seed % 3 == 0:  # an offset, which looks like the subjects' own
                continue
            sheet, changed, truth = plant(samples, values, seed, kind, size)
            added = (changed - values)[sheet["arm"] == 1].loc[:, truth].mean()
            if gaps not in ("none", "real"):
                changed = changed.mask(
                    np.random.default_rng(seed).random(values.shape) < float(gaps)
                )
            study, start = lk.Study(sheet, changed, subject="id", time="age"), time.process_time()
            found = rows_of(lk.screen(study, ARM, seed=seed, jobs=1), "arm")
            real = found.loc[added.index]
            more = {
                "size / truth": (real["size"] / added).median(),
                "covered": added.between(real["lower"], real["upper"]).mean(),
                "CPU s": time.process_time() - start,
            }
            rows.append(tally(found, truth) | more)
        show(f"{kind} {size}", rows)


def partial_auc(score: pd.Series, truth: pd.Series) -> float:
    """Up to 10% false positives, standardised so that chance gives 0.5."""
    steps = pd.DataFrame({"true": truth, "false": ~truth}).groupby(-score).sum().cumsum()
    tpr, fpr = (np.r_[0, steps[key] / steps[key].iloc[-1]] for key in ("true", "false"))
    x, y = np.r_[fpr[fpr < 0.1], 0.1], np.r_[tpr[fpr < 0.1], np.interp(0.1, fpr, tpr)]
    return 0.5 * (1 + (np.trapezoid(y, x) - 0.005) / 0.095)


@app.command()
def spike_in() -> None:
    """The 47 UPS1 proteins among 1,033."""
    found = lk.screen(lk.read_study(SHARED / "data" / "ups1" / "analysis.toml"))
    rows = rows_of(found, "condition")
    spiked = rows.index.to_series().str.contains("ups")
    by_p, by_size = partial_auc(-rows["p"], spiked), partial_auc(rows["at_least"], spiked)
    print(found, f"\n{(rows['q'][spiked] <= 0.05).sum()} of {spiked.sum()} spikes at q ≤ 0.05")
    print(f"Partial AUC: {by_p:.3f} by p, {by_size:.3f} by at_least")
    print(rows["direction"][spiked].value_counts().to_dict())


@app.command()
def visits(seeds: int = 4) -> None:
    """Real `group` findings that go once the visit's number is a covariate; and planted ones."""
    study = lk.read_study(SHARED / "data" / "liu" / "analysis.toml")
    samples, start = study.samples, time.process_time()
    found = lk.screen(study)
    print(found, f"\n{time.process_time() - start:.1f} CPU s\n{found.factor_table.head()}")
    number = samples.groupby("id")["age"].rank().astype(int).astype(str).to_frame("visit")
    wider = lk.screen(study.with_covariates(number), study.covariates | {"visit": "categorical"})
    before, after = (rows_of(each, "group")["q"] for each in (found, wider))
    for level in (0.05, 0.1):
        gone = [((before <= level) & (after > limit)).sum() for limit in (level, 2 * level)]
        print(f"q ≤ {level}: {(before <= level).sum()} findings; {gone[0]} go with the")
        print(f"  visit's number as a covariate, and {gone[1]} exceed twice that q")
    complete, rows = study.targets.dropna(axis=1), []
    age = (samples["age"] - samples["age"].min()) / np.ptp(samples["age"])
    shapes = np.array([0.8 + 0 * age, 1.4 * age, 1.2 * np.exp(-(((age - 0.4) / 0.15) ** 2) / 2)])
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        rng = np.random.default_rng(seed)
        truth = pd.Series(rng.random(complete.shape[1]) < 0.1, complete.columns)
        effect = shapes[rng.integers(3, size=len(truth))].T * rng.choice([-1, 1], len(truth))
        values = complete + effect * samples[["group"]].to_numpy() * (truth * complete.std()).values
        changed = lk.Study(samples, values, subject="id", time="age", covariates=study.covariates)
        rows.append(tally(rows_of(lk.screen(changed), "group"), truth))
    show("Strong effects planted on the real groups", rows)


@app.command()
def simulated(seeds: int = 5, targets: int = 500, factors: int = 0) -> None:
    """Constant, time-varying and event-related effects in 30 subjects, with hidden factors."""
    rows: dict[str, list[dict[str, float]]] = {}
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        made, rng = lk.simulate_study(targets, seed=seed), np.random.default_rng(seed)
        hidden = rng.normal(size=(len(made.samples), factors)) @ rng.normal(size=(factors, targets))
        values = made.targets + 0.2 * hidden
        study = lk.Study(made.samples, values, subject="id", time="age", covariates=made.covariates)
        start = time.process_time()
        found = lk.screen(study)
        # Subjects' own trends are no effect of age; a group's own course is one, on average.
        truth = made.truth.assign(
            age=(made.truth["age_trend"] != "none") | (made.truth["kind"] == "varying")
        )
        for name in made.covariates:
            rows.setdefault(name, []).append(tally(rows_of(found, name), truth[name]))
    print(f"{found}\n{time.process_time() - start:.1f} CPU s for that last study")
    for name, tallies in rows.items():
        show(name, tallies)


@app.command()
def limma(rounds: int = 3) -> None:
    """CPU time beside limma with sva, on the 862 complete proteins. Needs R."""
    from planted import plant, real_proteins

    sheet, values, _ = plant(*real_proteins(), FIRST_SEED)
    study = lk.Study(sheet, values, subject="id", time="age")
    lk.screen(study, ARM)
    with TemporaryDirectory() as folder:
        sheet.to_csv(Path(folder, "samples.csv"), index=False)
        values.to_csv(Path(folder, "values.csv"), index=False)
        command = ["Rscript", SHARED / "trials" / "limma.R", "samples.csv", "values.csv"]
        for _ in range(rounds):
            theirs = float(subprocess.check_output(command, cwd=folder).split()[-1])
            start = time.process_time()
            lk.screen(study, ARM)
            ours = time.process_time() - start
            print(f"longpkit {ours:.2f} s, limma {theirs:.2f} s: {ours / theirs:.2f} times")


@app.command()
def growth(gaps: float = 0.0) -> None:
    """Time and peak memory, up to 20,000 targets in 500 samples."""
    for targets, subjects in [(500, 5), (2000, 50), (20_000, 5), (20_000, 50)]:
        rng, who = np.random.default_rng(FIRST_SEED), np.repeat(np.arange(subjects), 10)
        samples = pd.DataFrame({"id": who, "age": rng.uniform(0, 60, len(who)), "arm": who % 2})
        values = rng.normal(size=(len(who), 10)) @ rng.normal(0, 0.4, (10, targets))
        values += rng.normal(size=values.shape) + rng.normal(size=(subjects, targets))[who]
        values[rng.random(values.shape) < gaps] = np.nan
        study = lk.Study(samples, pd.DataFrame(values).add_prefix("p"), subject="id", time="age")
        start = time.process_time()
        lk.screen(study, ARM)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        took = time.process_time() - start
        print(f"{targets:,} targets, {len(who)} samples: {took:.1f} s, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.DataWarning)
    app()
