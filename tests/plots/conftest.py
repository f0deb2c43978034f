import numpy as np
import pandas as pd
import pytest

import longpkit as lk

LONG = "a very long name with $ and $, <b>markup</b> & more_words than a panel has room for"
FIXED = {
    "lengthscale": {"family": "fixed", "value": 0.7},
    "variance": {"family": "fixed", "value": 0.4},
    "discrete_variance": {"family": "fixed", "value": 0.3},
    "noise_variance": {"family": "fixed", "value": 0.2},
}


def make_study(subjects=14, visits=6):
    """Shuffled, ragged rows with text labels, an event, gaps and covariates that change."""
    rng, rows = np.random.default_rng(3), []
    for n in range(subjects):
        case, onset, level = n % 2, rng.uniform(20, 40), rng.normal()
        for age in rng.uniform(0, 60, 1 if n % 7 == 0 else visits):
            y = 50 + np.sin(age / 12) + case * (1 + (age > onset)) + 0.4 * level
            row = {
                "id": f"S{n:02}",
                "age": age,
                "month": age % 12,
                "since": age - onset if case else np.nan,
                "sex": "FM"[n // 2 % 2],
                "arm": ["placebo", "_drug $5$"][case],
                "site": ["Helsinki University Hospital", "Oulu", "Turku"][n % 3],
                "batch": f"b{rng.integers(13)}",
                "bmi": rng.normal(22, 2) if rng.random() > 0.1 else np.nan,
                "smokes": "yes" if age > 25 + n else "no",
                LONG: rng.normal(0, 1e-5),
            }
            rows.append(row | {"y": y + rng.normal(0, 0.3)})
    table = pd.DataFrame(rows).sample(frac=1, random_state=0)
    targets = pd.DataFrame({"y": table.pop("y")})
    targets["P$1$_x"] = 1e6 * targets["y"]
    return lk.Study(table, targets, subject="id", time="age", preparation={"log": "none"})


@pytest.fixture(scope="package")
def study():
    return make_study()


@pytest.fixture(scope="package")
def fit_fixed(study):
    """Fits with known hyperparameters: quick, and a few lines of algebra give their answers."""

    def fit(formula, target="y", on=study, preset="longp"):
        return lk.fit(on, target, formula, method="ccd", priors=FIXED, preset=preset)

    return fit


@pytest.fixture(scope="package")
def fixed(fit_fixed):
    return fit_fixed(
        "se(age) + warped(since, steepness=0.5) + binary(arm, on='_drug $5$') + categorical(id)"
        " + se(age)*categorical(id)"
    )


@pytest.fixture(scope="package")
def crowded(fit_fixed):
    return fit_fixed(
        "se(age) + periodic(month, period=12) + warped(since) + binary(arm) + zerosum(site)"
        " + categorical(batch) + se(bmi) + binary(smokes) + se(age)*categorical(site)"
        f" + se(age)*se(bmi) + se({LONG!r}) + constant(since) + categorical(id)",
        "P$1$_x",
    )


@pytest.fixture(scope="package")
def selection(study):
    return lk.select(study, "y", {"age": "se", "arm": "binary", "sex": "binary"}, method="stepwise")
