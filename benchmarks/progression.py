"""DP-MoSt's figures: `python benchmarks/progression.py [PART ...]`; `--help` lists the parts."""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import comb, expit
from scipy.stats import mannwhitneyu

import longpkit as lk

SHARED = Path(__file__).parents[2] / "shared" / "data"
# Membership AUC on the six reference cohorts, from that folder's README.
PEERS = {
    "authors": [0.994, 0.709, 0.997, 0.590, 1.000, 0.662],
    "pySuStaIn": [0.931, 0.837, 0.974, 0.894, 0.922, 0.971],
}
DESIGNS = {
    f"{follow_up}, {name}": {"follow_up": follow_up, **settings}
    for name, settings in [("gap 0.5", {}), ("no split", {"splits": 0}), ("gap 0.1", {"gap": 0.1})]
    for follow_up in ("long", "short")
}
HARDER = {
    "3 of 5 split": {"splits": 3},
    "1 of 5 splits": {"splits": 1},
    "80% and 20% of subjects": {"share": 0.8},
    "2 falling, 20% missing": {"falling": 2, "missing": 0.2},
    "a third seen once": {"seen_once": 1 / 3},
    "2% outliers of 5 to 50 SD": {"outliers": 0.02},
    "log pace of SD 0.3": {"pace_sd": 0.3},
    "subject offsets of 0.4": {"subject_sd": 0.4},
    "subject offsets of 0.4, no split": {"subject_sd": 0.4, "splits": 0},
}
CAUSES = ["pace", "skew", "copy", "strong skew", "site, given", "site, not given", "own timing"]
CAUSES += ["shared offsets", "heavy tails", "floor", "floor and skew"]


def auc(score, group):
    """The area under the ROC curve, for the better of the two labellings."""
    first = np.asarray(group) == np.min(group)
    area = mannwhitneyu(score[first], score[~first]).statistic / first.sum() / (~first).sum()
    return max(area, 1 - area)


def best_possible_auc(cohort, visits):
    """The AUC of exact Bayesian inference from the true curves, noise and range of times."""
    times = visits["time"].to_numpy()[:, None] + np.linspace(0, 20, 401)
    densities = []
    for group in (1, 2):
        log_density = np.where(times > 20.05, -np.inf, 0)
        for name in cohort.split.index:
            error = visits[name].to_numpy()[:, None] - cohort.trajectory(name, group, times)
            log_density -= np.nan_to_num(error / cohort.noise) ** 2 / 2
        by_subject = (
            pd.DataFrame(log_density).groupby(visits["subject"].to_numpy()).sum(min_count=1)
        )
        densities.append(np.logaddexp.reduce(by_subject.fillna(-np.inf).to_numpy(), axis=1))
    return auc(densities[0] - densities[1], cohort.subjects["subpopulation"])


def adjusted_rand(one, other):
    """Hubert and Arabie's agreement between two partitions."""
    table = pd.crosstab(np.asarray(one), np.asarray(other)).to_numpy()
    both, rows, columns = (comb(x, 2).sum() for x in (table, table.sum(1), table.sum(0)))
    chance = rows * columns / comb(table.sum(), 2)
    return 1.0 if table.size == 1 else (both - chance) / ((rows + columns) / 2 - chance)


def timed_fit(visits, **options):
    started = time.process_time()
    course = lk.fit_progression(visits, **{"subject": "subject", "time": "time"} | options)
    return course, time.process_time() - started


def score(seed, seen_once=0.0, outliers=0.0, **settings):
    """Fit one simulated cohort and compare the result with the truth."""
    cohort, rng = lk.simulate_progression(seed=seed, **settings), np.random.default_rng(seed + 1)
    visits, split = cohort.visits, cohort.split.to_numpy()
    visits = visits[(visits["subject"] > seen_once * len(cohort.subjects)) | (visits["time"] == 0)]
    spoiled = visits.copy()
    size = (len(visits), len(split))
    errors = rng.choice([-1, 1], size) * rng.uniform(5, 50, size) * cohort.noise
    spoiled[cohort.split.index] += errors * (rng.random(size) < outliers)
    course, seconds = timed_fit(spoiled)

    found, truth = course.split_probability.to_numpy() > 0.5, cohort.subjects["time_shift"]
    origin = np.mean(truth - course.time_shift.to_numpy())
    lower, upper = course.time_shift_interval.to_numpy().T + origin
    bands = course.trajectories.isel(curve=[1, min(course.n_subpopulations, 2)])
    times = bands["time"].to_numpy() + origin
    curves = np.array(
        [[cohort.trajectory(b, k, times) for k in (1, 2)] for b in cohort.split.index]
    )
    inside = [(bands["lower"] <= c) & (c <= bands["upper"]) for c in (curves, curves[:, ::-1])]
    figures = {
        "left whole": np.mean(~found[~split]),
        "any split": found.any(),
        "over two": course.n_subpopulations > 2,
        "shift r": np.corrcoef(course.time_shift, truth)[0, 1],
        "noise ratio": course.noise_sd.mean().item() / cohort.noise,
        "noise error": np.abs(course.noise_sd / cohort.noise - 1).mean().item(),
        "shift cover": np.mean((lower <= truth) & (truth <= upper)),
        "curve cover": max(covered.mean().item() for covered in inside),
        "CPU s": seconds,
    }
    if not split.any():
        return figures
    return {
        "splits found": np.mean(found[split]),
        "AUC": auc(course.membership[:, 0].to_numpy(), cohort.subjects["subpopulation"]),
        "true-curve AUC": best_possible_auc(cohort, visits),
    } | figures


def one_population(seed, cause):
    """Fit a cohort without sub-populations, which has one of `CAUSES` instead."""
    rng = np.random.default_rng([seed, 1])
    # Each cause meets long and short follow-up, and low and high noise, in turn.
    noise = (0.5, 0.2)[seed // 2 % 2]
    cohort = lk.simulate_progression(
        follow_up=("long", "short")[seed % 2],
        splits=0,
        noise=noise,
        subject_sd=noise * (0, 0.8)[seed // 4 % 2],
        pace_sd=0.3 * (cause == "pace"),
        seed=seed,
    )
    visits, options = cohort.visits, {}
    values, who = visits[cohort.split.index].to_numpy(copy=True), visits["subject"].to_numpy() - 1
    match cause:
        case "skew" | "strong skew":
            values = np.exp((values - values.mean(0)) / values.std(0) / (1 + (cause == "skew")))
        case "copy":
            values[:, 1] = values[:, 0] + rng.normal(0, noise / 4, len(who))
        case "site, given" | "site, not given":
            values[:, :3] += (who % 2)[:, None]
            if cause == "site, given":
                visits, options = visits.assign(site=who % 2), {"covariates": ["site"]}
        case "own timing":
            midpoint, rate, height = cohort.curves.xs(1, level=1).to_numpy(float).T[:3]
            stage = visits["time"].to_numpy() + cohort.subjects["time_shift"].to_numpy()[who]
            position, late = stage[:, None] - midpoint, rng.normal(0, 1.5, (50, 5))[who]
            values += height * (expit(rate * (position - late)) - expit(rate * position))
        case "shared offsets":
            values[:, :3] += rng.normal(0, 0.4, 50)[who, None]
        case "heavy tails":
            values += noise * rng.standard_t(3, values.shape)
        case "floor" | "floor and skew":
            if cause == "floor and skew":
                values = np.exp(values / values.std(0) / 2)
            values = values.clip(np.quantile(values, 0.2, axis=0))
    visits[cohort.split.index] = values
    course, seconds = timed_fit(visits, **options)
    return {"falsely split": course.n_subpopulations > 1, "CPU s": seconds}


def count_groups(seed, groups):
    """Fit a cohort with this many sub-populations, whose subjects differ in pace."""
    cohort = lk.simulate_subtypes(groups, seed=seed)
    course, seconds = timed_fit(cohort.visits)
    return {
        "number right": course.n_subpopulations == groups,
        "Rand": adjusted_rand(course.assignment.fillna(1), cohort.subjects["subpopulation"]),
        "splits right": np.mean((course.split_probability > 0.5) == cohort.split.to_numpy()),
        "log speed r": np.corrcoef(np.log([course.speed, cohort.subjects["speed"]]))[0, 1],
        "CPU s": seconds,
    }


def summarise(measure, rows, seeds):
    """The mean of `measure` for each row's settings."""
    found = {}
    for name, settings in rows.items():
        if not OPTIONS.only or name.startswith(tuple(OPTIONS.only)):
            scores = pd.DataFrame([measure(seed, **settings) for seed in seeds])
            found[name] = pd.concat([scores.mean(), pd.Series({"slowest": scores["CPU s"].max()})])
    return pd.DataFrame.from_dict(found, orient="index")


def designs(seeds):
    return summarise(score, DESIGNS, seeds)


def harder(seeds):
    return summarise(score, {x: {"follow_up": "short"} | own for x, own in HARDER.items()}, seeds)


def invented(seeds):
    return summarise(one_population, {cause: {"cause": cause} for cause in CAUSES}, seeds)


def numbers(seeds):
    return summarise(count_groups, {f"{k} groups": {"groups": k} for k in range(1, 6)}, seeds)


def forecast(_):
    """Fit 150 subjects of leaspy's cohort, and forecast the others' last visits from the rest."""
    table = pd.read_csv(SHARED / "leaspy" / "alzheimer.csv")
    number, rows = table.groupby("ID", sort=False).ngroup(), {}
    for first in (150, 100, 50, 0):
        left_out = number.between(first, first + 49)
        new = table[left_out].groupby("ID").filter(lambda visits: len(visits) > 1)
        last = new.groupby("ID").tail(1)
        course, seconds = timed_fit(table[~left_out], subject="ID", time="TIME")
        started, past = time.process_time(), new.drop(last.index)
        found, truth = course.forecast(past, last), last[course.visits.biomarkers].to_numpy()
        rows[f"subjects {first + 1} to {first + 50}"] = {
            "CPU s": seconds + time.process_time() - started,
            "error": np.abs(found["mean"] - truth).mean().item(),
            "covered": ((found["lower"] <= truth) & (truth <= found["upper"])).mean().item(),
            "last value's error": np.abs(past.groupby("ID").tail(1).iloc[:, 2:] - truth).mean(
                axis=None
            ),
            "sub-populations": course.n_subpopulations,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def peers(_):
    visits, subjects, curves = (
        pd.read_csv(SHARED / "progression" / f"{name}.csv", index_col="cohort")
        for name in ("visits", "true-subjects", "true-curves")
    )
    rows = {}
    for number, table in visits.groupby("cohort"):
        course, seconds = timed_fit(table.reset_index(drop=True), subject="subj_id")
        truth = subjects.loc[number].set_index("subj_id").loc[course.time_shift["subject"]]
        split = curves.loc[number].groupby("biomarker")["split"].first()
        rows[number] = {
            "AUC": auc(course.membership[:, 0].to_numpy(), truth["subpopulation"]),
            "splits right, of 4": ((course.split_probability.to_series() > 0.5) == split).sum(),
            "shift r": np.corrcoef(course.time_shift, truth["time_shift"])[0, 1],
            "CPU s": seconds,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").assign(**PEERS)
    return pd.concat([table, table.mean().to_frame("mean").T])


def scale(seeds):
    rows = {}
    for subjects, biomarkers in [(1000, 20), (50, 200)]:
        tracemalloc.start()
        row = score(seeds[0], subjects=subjects, biomarkers=biomarkers)
        row["peak MB allocated"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        rows[f"{subjects} subjects, {biomarkers} biomarkers"] = row
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (designs, harder, invented, numbers, forecast, peers, scale)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--cohorts", type=int, default=50, help="simulated cohorts per design")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", nargs="*", help="just the rows whose names start so")
    OPTIONS = parser.parse_args()
    timed_fit(lk.simulate_progression(10).visits)  # loads the compiled code
    for name in OPTIONS.parts or parts:
        table = parts[name](range(OPTIONS.first_seed, OPTIONS.first_seed + OPTIONS.cohorts))
        print(f"\n{name}\n{table.round(3).to_string(na_rep='')}", flush=True)
