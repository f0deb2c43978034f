"""Speed and accuracy of the Gaussian process engine, in CPU seconds on one core.

Name the sections to run, or none for all. `reference`, `select`, `offset` and `stepwise` need the
reference data. `large`, `longest` and `startup` need Linux or macOS, to read memory and CPU time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import threadpool_limits

import longpkit as lk
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.compiling import compile_once
from longpkit.core.gp.solver.covariance import Covariance

SIX_TERMS = (
    "se(age) + warped(diseaseAge) + binary(loc) + categorical(id)"
    " + se(age)*binary(loc) + se(age)*categorical(id)"
)
FIVE_TERMS = (
    "se(age) + binary(group) + categorical(id) + se(age)*binary(group) + se(age)*categorical(id)"
)
BY_BATCH = " + categorical(batch) + se(age)*categorical(batch)"
FIRST_RESULT = "import longpkit as lk; s = lk.demo_study(); repr(lk.select(s, 'SIM0002'))"
COMPILE = "from longpkit.core.gp.solver.compiling import compile_once; compile_once()"


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def per_call(work: Callable[[], object], calls: int) -> float:
    """The median of five rounds."""
    return np.median([timed(lambda: [work() for _ in range(calls)])[0] for _ in range(5)]) / calls


def simulated(subjects: int, ragged: bool) -> lk.Study:
    """The paper's fifth model at 13 visits each, which are shared or else moved at random."""
    study = lk.simulate_agpm(5, subjects=subjects)
    shift = ragged * np.random.default_rng(0).uniform(-1, 1, len(study.samples))
    moved = {name: study.samples[name] + shift for name in ("age", "diseaseAge")}
    return lk.Study(study.samples.assign(**moved), study.targets, subject="id", time="age")


def fast_likelihood(study: lk.Study) -> Callable[[], float]:
    """At lengthscales of 1 and variances of 0.2."""
    model = lk.Model(SIX_TERMS)
    covariance = Covariance(model, Observations.of(study, "y"))
    theta = np.array([[1.0 if role == "lengthscale" else 0.2 for role in model.roles.values()]])
    return lambda: covariance.log_likelihoods(theta)[0]


def dense_likelihood(study: lk.Study) -> Callable[[], float]:
    """The same number from the whole matrix. Distances and masks are prepared beforehand."""
    samples, y = study.samples, Observations.of(study, "y").y
    warp = 1 / (1 + np.exp(-8 * samples["diseaseAge"] / samples["diseaseAge"].std()))
    age, onset = ((x / x.std()).fillna(0).to_numpy() for x in (samples["age"], warp))
    by_age, by_onset = (np.subtract.outer(x, x) ** 2 for x in (age, onset))
    loc, case = (np.outer(x, x) for x in (samples["loc"], warp.notna()))
    same = np.equal.outer(*[pd.factorize(samples["id"])[0]] * 2)
    terms = [(by_age, 1), (by_onset, case), (by_age, loc), (by_age, same)]

    def evaluate() -> float:
        matrix = 10 + 0.2 * loc + 0.2 * same + 0.2 * np.eye(len(y))
        for distance, mask in terms:
            matrix += 0.2 * mask * np.exp(-0.5 * distance)
        factor = cho_factor(matrix, check_finite=False)
        misfit = y @ cho_solve(factor, y, check_finite=False)
        return -np.log(factor[0].diagonal()).sum() - (misfit + len(y) * np.log(2 * np.pi)) / 2

    return evaluate


def peak_megabytes() -> float:
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def large(_: Path) -> None:
    study = simulated(385, ragged=True)
    seconds, fit = timed(partial(lk.fit, study, "y", SIX_TERMS))
    seconds += timed(lambda: fit.loo)[0]
    extra = timed(lambda: fit.components)[0]
    print(
        f"{len(study.samples):,} ragged rows: MCMC, LOO and SCV {seconds:.1f} s, components "
        f"{extra:.1f} s, least ESS {float(fit.diagnostics['ess'].min()):.0f}, peak memory of the "
        f"process {peak_megabytes():.0f} MB"
    )


def likelihood(_: Path) -> None:
    for ragged in (False, True):
        study = simulated(40, ragged)
        fast, dense = fast_likelihood(study), dense_likelihood(study)
        ours, plain = per_call(fast, 300), per_call(dense, 8)
        print(
            f"520 rows, {'ragged' if ragged else 'shared'} visits: {1e3 * ours:.3f} ms against "
            f"{1e3 * plain:.1f} ms dense, {plain / ours:.0f} times faster; the values differ by "
            f"{abs(fast() - dense()):.0e}"
        )


def scaling(_: Path) -> None:
    for ragged in (False, True):
        few, many = (per_call(fast_likelihood(simulated(n, ragged)), 12000 // n) for n in (40, 400))
        print(
            f"40 and 400 subjects, {'ragged' if ragged else 'shared'} visits: {1e3 * few:.3f} and "
            f"{1e3 * many:.3f} ms a likelihood, {many / few:.1f} times"
        )


def shaped(subjects: int = 20, visits: int = 10, levels: int = 0, seed: int = 0) -> lk.Study:
    """One protein with a trend, a group's own course and subjects' own curves, at ragged visits.
    With `levels`, the samples are dealt to so many batches, each with an offset."""
    shares = {"effect_share": 1, "age_share": 1, "trend_share": 1}
    study = lk.simulate_study(
        1, kinds=["varying"], subjects=subjects, visits=visits, seed=seed, **shares
    )
    samples, y = study.samples, study.targets.iloc[:, 0]
    if levels:
        rng = np.random.default_rng(seed)
        batch = rng.permutation(len(y)) % levels
        samples = samples.assign(batch=[f"B{number}" for number in batch])
        y = y + rng.normal(0, y.std() / 2, levels)[batch]
    return lk.Study(samples, y.to_frame("y"), subject="id", time="age")


def growth(_: Path) -> None:
    """The mean over three simulated proteins. Ten times the size may cost twelve times as much."""
    lk.select(shaped(levels=20), "y")
    series = {"levels": (5, 20, 50), "visits": (10, 100, 200), "subjects": (40, 400)}
    for size, counts in series.items():
        formula = FIVE_TERMS + (BY_BATCH if size == "levels" else "")
        for name, work in {"select": lk.select, "fit": partial(lk.fit, formula=formula)}.items():
            seconds = [
                np.mean(
                    [timed(partial(work, shaped(**{size: n}, seed=s), "y"))[0] for s in range(3)]
                )
                for n in counts
            ]
            found = [
                f"{n} in {t:.2f} s ({t / seconds[0]:.1f} times)"
                for n, t in zip(counts, seconds, strict=True)
            ]
            print(f"{name}, {size}: {', '.join(found)}", flush=True)


def longest(_: Path) -> None:
    """20 subjects at the limit of 1,000 visits each."""

    def show(name: str, work: Callable[[], Any]) -> Any:
        seconds, result = timed(work)
        print(f"{name}: {seconds:.1f} s, peak memory so far {peak_megabytes():.0f} MB", flush=True)
        return result

    study = shaped(visits=1000)
    fit = show("fit", partial(lk.fit, study, "y", FIVE_TERMS))
    show("LOO and SCV", lambda: fit.loo)
    show("components", lambda: fit.components)
    with tempfile.TemporaryDirectory() as folder:
        show("save", partial(fit.save, Path(folder) / "fit.nc"))
    print(show("select", partial(lk.select, study, "y")).selected)
    show("p_values", partial(lk.p_values, study, "y"))
    show("screen of 50", partial(lk.screen, lk.simulate_study(50, subjects=20, visits=1000)))


def new_process(*arguments: str, **environment: str) -> float:
    before = os.times()
    command = [sys.executable, *arguments]
    subprocess.run(command, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def startup(_: Path) -> None:
    print(f"import longpkit: {new_process('-c', 'import longpkit'):.2f} s")
    print(f"longpkit --help: {new_process('-m', 'longpkit', '--help'):.2f} s")
    with tempfile.TemporaryDirectory() as empty:
        print(f"compiling: {new_process('-c', COMPILE, NUMBA_CACHE_DIR=empty):.1f} s")
        seconds = new_process("-c", FIRST_RESULT, NUMBA_CACHE_DIR=empty)
        print(f"then a new process's first selection: {seconds:.1f} s")


def reference(data: Path) -> None:
    folder = data / "longp" / "test"
    samples, y = (pd.read_csv(folder / name, sep="\t") for name in ("X.txt", "Y.txt"))
    study = lk.Study(samples, y, subject="id", time="age")
    stored = json.loads((folder / "reference.json").read_text(encoding="utf-8"))
    kernels, gaps = {"age": "se", "group": "binary", "id": "categorical"}, []
    for model, theirs in stored["models"].items():
        formula = model
        for name, kernel in kernels.items():
            formula = formula.replace(name, f"{kernel}({name})")
        fit = lk.fit(study, "y", formula, preset="longp")
        for scheme in {"loo", "scv"} & theirs.keys():
            gaps.append((f"{scheme} sum", getattr(fit, scheme).sum() - theirs[f"{scheme}_sum"]))
        for name, moments in theirs.get("log_posterior", {}).items():
            mean = np.log(fit.posterior[name.replace(" ", "_")]).mean()
            gaps.append(("mean log parameter, in SDs", (mean - moments["mean"]) / moments["sd"]))
        for term, share in theirs.get("variance_explained", {}).items():
            gaps.append(("variance share", fit.variance_explained[term] - share))
        if share := theirs.get("share_of_draws_with_noise_variance_below_0.1"):
            ours = float((fit.posterior["noise_variance"] < 0.1).mean())
            print(f"{model}: {ours:.0%} of draws in the low-noise mode, against {share:.0%}")
    for what in dict(gaps):
        print(f"largest gap in {what}: {max(abs(float(g)) for w, g in gaps if w == what):.3f}")
    chosen = lk.select(study, "y", kernels, preset="longp").selected
    print(f"selected: {chosen}, against {stored['selected']}")


@cache
def real_study(data: Path) -> lk.Study:
    return lk.read_study(data / "liu" / "analysis.toml")


def spread(items: pd.Index, count: int) -> pd.Index:
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]


@cache
def selection(data: Path, target: str, seed: int, method: str = "inclusion") -> dict:
    work = partial(lk.select, real_study(data), target, seed=seed, method=method)
    seconds, result = timed(work)
    ess = float(result.fit.diagnostics["ess"].min())
    return {"target": target, "seconds": seconds, "ess": ess, "selected": result.selected}


def describe(runs: pd.DataFrame) -> None:
    seconds = runs["seconds"]
    print(
        f"{len(runs)} runs: median {seconds.median():.2f} s, mean {seconds.mean():.2f} s, longest "
        f"{seconds.max():.1f} s; least bulk ESS {runs['ess'].min():.0f}, "
        f"{(runs['ess'] < 400).sum()} runs below 400"
    )


def select(data: Path) -> None:
    targets = spread(real_study(data).targets.columns, 50)
    first, second = (pd.DataFrame(selection(data, t, seed) for t in targets) for seed in (0, 1))
    describe(pd.concat([first, second]))
    differ = first["selected"] != second["selected"]
    print(f"two seeds select the same covariates for {(~differ).sum()} of {len(targets)}")
    for row in first.index[differ]:
        print(f"  {targets[row]}: {first['selected'][row]} or {second['selected'][row]}")


def offset(data: Path) -> None:
    study = real_study(data)
    values = study.targets[spread(spread(study.targets.columns, 50), 20)]
    values = values + 2 * np.outer(study.samples["group"] == 1, values.std())
    shifted = lk.Study(study.samples, values, subject="id", time="age", covariates=study.covariates)
    before = [selection(data, target, 0)["selected"] for target in values]
    after = [lk.select(shifted, target).selected for target in values]
    for name in ("group", "seroAge"):
        was, now = (np.array([name in chosen for chosen in runs]) for runs in (before, after))
        print(
            f"{name}: selected for {was.sum()} of 20 proteins, and with 2 SD added to the cases "
            f"for {now.sum()}, of which {(now & ~was).sum()} are new"
        )


def stepwise(data: Path) -> None:
    targets = spread(real_study(data).targets.columns, 15)
    describe(pd.DataFrame(selection(data, target, 0, "stepwise") for target in targets))


def noise(_: Path) -> None:
    """The noise's share over its true one, where subjects have no curves of their own."""
    model = "se(age) + categorical(id) + se(age)*categorical(id)"
    for subjects, visits in [(30, 9), (20, 5), (12, 4)]:
        study = lk.simulate_study(
            25,
            effect_share=0,
            age_share=1,
            trend_share=0,
            subjects=subjects,
            visits=visits,
            seed=7000,
        )
        truth = pd.Series({t: study.true_components(t)["noise"].var() for t in study.targets})
        truth /= study.targets.var()
        fits = {
            "fit": lambda t, s=study: lk.fit(s, t, model),
            "select": lambda t, s=study: lk.select(s, t).fit,
            "longp": lambda t, s=study: lk.fit(s, t, model, preset="longp"),
        }
        for name, fit in fits.items():
            ratio = pd.Series({t: fit(t).variance_explained["noise"] for t in truth.index}) / truth
            found = f"median {ratio.median():.2f}, least {ratio.min():.2f}"
            print(f"{subjects} × {visits}, {name}: {found}")


# `large` is first, so that the peak memory is its own.
SECTIONS = [large, likelihood, scaling, growth, longest, startup]
SECTIONS += [reference, select, offset, stepwise, noise]

if __name__ == "__main__":
    names = [section.__name__ for section in SECTIONS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(names))
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(names):
        parser.error(f"no section {unknown.pop()!r}; choose from {', '.join(names)}")
    warnings.simplefilter("ignore", lk.DataWarning)
    compile_once()
    with threadpool_limits(1):
        for section in SECTIONS:
            if section.__name__ in (options.sections or names):
                print(f"\n## {section.__name__}", flush=True)
                section(options.data)
