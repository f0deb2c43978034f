"""Wild values, counts, proportions, dropout and yes-or-no data. Some need ../shared, or R.

python benchmarks/likelihoods.py wild --count 40
python benchmarks/likelihoods.py counts --glmm
python benchmarks/likelihoods.py counts --form proportions
python benchmarks/likelihoods.py dropout
python benchmarks/likelihoods.py coverage
python benchmarks/likelihoods.py glmm
python benchmarks/likelihoods.py epil
"""

import io
import subprocess
import time
import warnings

import numpy as np
import pandas as pd
import typer
from scipy.special import expit
from scipy.stats import false_discovery_control
from screen import ARM, rows_of, show, tally

import longpkit as lk

FIRST_SEED = 7000
app = typer.Typer(help=__doc__)

GLMM = """
suppressMessages(library(glmmTMB)); d <- read.csv(file("stdin")); start <- proc.time()
y <- d[, -(1:3)]; d$depth <- log(rowSums(y))
fits <- sapply(y, function(y) coef(summary(suppressWarnings(
  glmmTMB(y ~ arm + age + offset(depth) + (1 | id), data = cbind(d[c(1:3, ncol(d))], y = y),
          family = nbinom2))))$cond["arm", c(1, 4)])
write.csv(data.frame(size = fits[1, ], p = fits[2, ], seconds = (proc.time() - start)[[1]]))
"""
ONE_GLMM = """
suppressMessages(library(glmmTMB)); d <- read.csv(file("stdin"))
write.csv(sapply(d[, -(1:3)], function(y) coef(summary(glmmTMB(RESPONSE ~ arm + (1 | id),
  data = cbind(d[1:3], y = y), family = FAMILY)))$cond["arm", 1:2]))
"""
GLMM_MODELS = {
    "poisson": ("y", "poisson", np.log(2)),
    "negative_binomial": ("y", "nbinom2", np.log(2)),
    "bernoulli": ("y", "binomial", 1),
    "binomial": ("cbind(y, 10 - y)", "binomial", 1),
    "beta_binomial": ("cbind(y, 10 - y)", "betabinomial", 1),
}
EPIL = """
suppressMessages(library(glmmTMB)); d <- MASS::epil
fit <- glmmTMB(y ~ trt + period + (1 | subject), data = d, family = nbinom2)
d$size <- coef(summary(fit))$cond[2, 1]; d$se <- coef(summary(fit))$cond[2, 2]; write.csv(d)
"""


def in_r(script: str, table: pd.DataFrame | None = None) -> pd.DataFrame:
    given = "" if table is None else table.to_csv(index=False)
    printed = subprocess.check_output(["Rscript", "-e", script], input=given, text=True)
    return pd.read_csv(io.StringIO(printed), index_col=0)


def visits(subjects: int = 16, each: int = 8) -> pd.DataFrame:
    who = np.repeat(np.arange(subjects), each)
    return pd.DataFrame({"id": who, "age": np.tile(np.arange(each), subjects), "arm": who % 2})


def timed_rows(study: lk.Study, seed: int, **options: str) -> tuple[pd.DataFrame, float]:
    start = time.process_time()
    found = lk.screen(study, ARM, seed=seed, jobs=1, **options)
    return rows_of(found, "arm"), time.process_time() - start


@app.command()
def wild(
    count: int = 40, share: float = 0.02, likelihood: str = "auto", first_seed: int = FIRST_SEED
) -> None:
    """Exact models in the paper's simulation, with this share of values off by 5 to 35 SDs."""
    rows = []
    for seed in range(first_seed, first_seed + count):
        for model in range(1, 6):
            made, rng = lk.simulate_agpm(model, seed=seed), np.random.default_rng([seed, model])
            size = len(made.samples)
            slips = rng.uniform(5, 35, size) * rng.choice([-1, 1], size) * np.sqrt(3)
            values = made.targets.add(slips * (rng.random(size) < share), axis=0)
            study = lk.Study(made.samples, values, subject="id", time="age")
            start = time.process_time()
            chosen = lk.select(study, "y", made.covariates, seed=seed, likelihood=likelihood)
            truth = {"id", *made.truth.columns[made.truth.loc["y"]]}
            exact = float({*chosen.selected} == truth)
            rows.append({"exact": exact, "CPU s": time.process_time() - start})
    show(f"{share:.0%} wild, {likelihood}, {len(rows)} data sets", rows)


@app.command()
def counts(
    seeds: int = 10,
    form: str = "counts",
    mean: float = 3.0,
    dispersion: float = 0.3,
    changed: float = 0.1,
    one_way: bool = True,
    glmm: bool = False,
    first_seed: int = FIRST_SEED,
) -> None:
    """400 features, some threefold in cases, whose libraries are twice as deep. `form` is counts,
    proportions, or blurred: proportions from which the counts cannot be recovered."""
    samples, rows, theirs = visits(), [], []
    for seed in range(first_seed, first_seed + seeds):
        rng, arm = np.random.default_rng(seed), samples[["arm"]].to_numpy()
        truth = pd.Series(np.arange(400) < 400 * changed).add_prefix("f")
        sizes = np.log(3) * truth.to_numpy() * (1 if one_way else rng.choice([-1, 1], 400))
        logs = rng.normal(np.log(mean), 0.5, 400) + rng.normal(0, 0.4, (16, 400))[samples["id"]]
        logs += arm * sizes + np.log(2) * (arm - 0.5) + rng.normal(0, 0.2, arm.shape)
        drawn = rng.poisson(np.exp(logs) * rng.gamma(1 / dispersion, dispersion, logs.shape))
        values = pd.DataFrame(drawn, columns=truth.index)
        if form == "blurred":
            values *= rng.lognormal(0, 0.2, values.shape)
        if form != "counts":
            values = values.div(values.sum(axis=1), axis=0)
        start = time.process_time()
        found = timed_rows(lk.Study(samples, values, subject="id", time="age"), seed)[0]
        took, real, wanted = time.process_time() - start, found[truth], sizes[truth] / np.log(2)
        more = {"size / truth": (real["size"] / wanted).median(), "CPU s": took}
        covered = ((real["lower"] <= wanted) & (wanted <= real["upper"])).mean()
        rows.append(tally(found, truth) | more | {"covered": covered})
        if glmm and not theirs:
            fits = in_r(GLMM, samples.join(values))
            fits["q"] = false_discovery_control(fits["p"].fillna(1))
            more = {"size / truth": (fits["size"] / sizes)[truth].median()}
            theirs.append(tally(fits, truth) | more | {"CPU s": fits["seconds"].iloc[0]})
            show("glmmTMB, with total counts as offsets, on the first seed", theirs)
    show(form, rows)


@app.command()
def dropout(
    seeds: int = 6, softness: float = 0.5, real: bool = False, first_seed: int = FIRST_SEED
) -> None:
    """A fifth of the cells lost where they are low. A tenth of the proteins differ by 2 SDs, and
    five more switch off in cases. `real` takes the noise from the Liu study."""
    rows: dict[str, list[dict[str, float]]] = {"auto": [], "student": []}
    for seed in range(first_seed, first_seed + seeds):
        rng, samples = np.random.default_rng(seed), visits()
        noise = rng.normal(0, 0.5, (16, 400))[samples["id"]] + rng.normal(0, 0.85, (128, 400))
        if real:
            from planted import plant, real_proteins

            samples, table, _ = plant(*real_proteins(), seed, "none")
            noise = ((table - table.mean()) / table.std()).to_numpy()
        count = noise.shape[1]
        sizes = 2.0 * rng.choice([-1, 1], count) * (np.arange(count) < count // 10)
        levels = rng.normal(20, 1.5, count)
        sizes[-5:], levels[-5:] = -10, 21
        whole = levels + noise + samples[["arm"]].to_numpy() * sizes
        noisy = whole + softness * rng.normal(size=whole.shape)
        values = pd.DataFrame(np.where(noisy < np.quantile(noisy, 0.2), np.nan, whole))
        study = lk.Study(samples, values.add_prefix("p"), subject="id", time="age")
        truth = pd.Series(sizes != 0, study.targets.columns)
        hit = (abs(sizes) == 2) & values.isna().mean().between(0.2, 0.6).to_numpy()
        for name, tallies in rows.items():
            found, took = timed_rows(study, seed, likelihood=name)
            ratio, off = found["size"] / np.where(sizes, sizes, np.nan), found.iloc[-5:]
            more = {
                "size / truth": ratio[abs(sizes) == 2].median(),
                "where 20 to 60% are lost": ratio[hit].median(),
                "switched off, found with a bound": (
                    (off["q"] <= 0.05) & np.isinf(off["lower"])
                ).mean(),
            }
            tallies.append(tally(found, truth) | more | {"CPU s": took})
    print(study.measurement)
    for name, tallies in rows.items():
        show(name, tallies)


def drawn(name: str, rng: np.random.Generator, f: np.ndarray) -> tuple[np.ndarray, dict]:
    """Values round the latent f, and the preparation that they need."""
    match name:
        case "student":
            slips = rng.uniform(5, 35, len(f)) * (rng.random(len(f)) < 0.02)
            return f + rng.normal(size=len(f)) + slips, {"log": "none"}
        case "censored":
            y = f + rng.normal(size=len(f))
            return np.where(y < -0.5, "<-0.5", y.round(4).astype(str)).astype(object), {}
        case "poisson":
            return rng.poisson(3 * 2**f), {}
        case "negative_binomial":
            return rng.poisson(3 * 2**f * rng.gamma(1 / 0.3, 0.3, len(f))), {}
        case "bernoulli":
            return rng.binomial(1, expit(f - 0.5)), {}
        case "binomial":
            return rng.binomial(10, expit(f - 0.5)), {"trials": 10}
    chance = rng.beta(8 * expit(f - 0.5), 8 * expit(0.5 - f))
    return rng.binomial(10, chance), {"trials": 10}


@app.command()
def coverage(count: int = 200, only: str = "", first_seed: int = FIRST_SEED) -> None:
    """A lone target in 24 subjects: how often 95% intervals hold a true difference of 0.8, and
    how often a covariate without an effect has p ≤ 0.05."""
    samples = visits(24, 6).assign(decoy=lambda table: table["id"] // 2 % 2)
    names = "student censored poisson negative_binomial bernoulli binomial beta_binomial"
    for name in (only or names).split():
        rows = []
        for seed in range(first_seed, first_seed + count):
            rng = np.random.default_rng(seed)
            f = 0.8 * samples["arm"] + 0.3 * np.sin(samples["age"])
            y, preparation = drawn(name, rng, (f + rng.normal(0, 0.5, 24)[samples["id"]]).values)
            study = lk.Study(
                samples, pd.DataFrame({"y": y}), subject="id", time="age", preparation=preparation
            )
            start = time.process_time()
            formula = "se(age) + binary(arm) + categorical(id)"
            row = lk.fit(study, "y", formula, likelihood=name, seed=seed).described.iloc[1]
            took = time.process_time() - start
            tests = lk.screen(study, ["age", "arm", "decoy"], likelihood=name, seed=seed).effects
            rows.append(
                {
                    "fit covers": row["lower"] <= 0.8 <= row["upper"],
                    "size / truth": row["size"] / 0.8,
                    "screen covers": tests["lower"][1] <= 0.8 <= tests["upper"][1],
                    "null p ≤ 0.05": tests["p"][2] <= 0.05,
                    "fit CPU s": took,
                }
            )
        show(name, rows)


@app.command()
def glmm(count: int = 6, first_seed: int = FIRST_SEED) -> None:
    """The size and its standard error beside glmmTMB's, in the data sets of `coverage`."""
    samples = visits(24, 6)
    for name, (response, family, unit) in GLMM_MODELS.items():
        ours, table = [], samples.copy()
        for seed in range(first_seed, first_seed + count):
            rng = np.random.default_rng(seed)
            f = 0.8 * samples["arm"] + rng.normal(0, 0.5, 24)[samples["id"]]
            table[f"y{seed}"], preparation = drawn(name, rng, f.to_numpy())
            roles = {"subject": "id", "time": "age", "preparation": preparation}
            study = lk.Study(samples, table[[f"y{seed}"]], **roles)
            fit = lk.fit(study, f"y{seed}", "binary(arm) + categorical(id)", likelihood=name)
            found = fit.difference("arm", times=[0])
            ours.append([unit * found[key].item() for key in ("mean", "sd")])
        (size, error), (theirs, their_error) = (
            np.transpose(ours),
            in_r(
                ONE_GLMM.replace("RESPONSE", response).replace("FAMILY", family), table
            ).to_numpy(),
        )
        gaps, ratios = (size - theirs) / their_error, error / their_error
        print(f"{name}: sizes differ by {gaps.min():.2f} to {gaps.max():.2f} SE;", end=" ")
        print(f"SEs are {ratios.min():.2f} to {ratios.max():.2f} of theirs", flush=True)


@app.command()
def epil() -> None:
    """Thall and Vail's seizure counts, beside glmmTMB."""
    table = in_r(EPIL).reset_index(drop=True)
    print(f"glmmTMB: log rate ratio {table['size'][0]:.2f}, SE {table['se'][0]:.2f}")
    for rows in (table, table[table["subject"] != 49]):
        sheet = rows[["subject", "period", "trt"]]
        study = lk.Study(sheet, rows[["y"]], subject="subject", time="period")
        fit = lk.fit(study, "y", "se(period) + binary(trt) + categorical(subject)")
        row, chosen = fit.effects.iloc[1], lk.select(study, "y")
        size, error = row["size"] * np.log(2), (row["upper"] - row["size"]) / 1.96 * np.log(2)
        print(f"{rows['subject'].nunique()} patients, {fit.likelihood}: {row['contrast']}")
        print(f"  {size:.2f}, SE {error:.2f}, p {row['p']:.2f}, dispersion {fit.dispersion:.2f},")
        print(f"  inclusion probability {chosen.inclusion['probability']['trt']:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", lk.DataWarning)
    app()
