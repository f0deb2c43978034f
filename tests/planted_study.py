"""One screened study with known shapes of effect, which several folders of tests share."""

from functools import cache

import numpy as np
import pandas as pd

import longpkit as lk

AGES = np.arange(0.0, 25, 4)
SHAPES = {
    "level": np.ones(len(AGES)),
    "late fall": -1.5 * (AGES > 14) * (AGES - 12) / 12,
    "bump": 1.5 * np.exp(-0.5 * ((AGES - 8) / 3) ** 2),
}
EACH, TARGETS, NOISE = 8, 200, 0.3
KINDS = pd.Series(np.repeat(list(SHAPES), EACH), [f"P{n}" for n in range(3 * EACH)])
COVARIATES = {"age_months": "se", "arm": "binary"}


def make_study(seed=0, subjects=24):
    """P0 to P23 differ between the arms. Every target follows one hidden factor."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(subjects), len(AGES))
    values = NOISE * (
        rng.normal(size=(len(who), TARGETS)) + 0.5 * rng.normal(size=(subjects, TARGETS))[who]
    )
    hidden = np.outer(rng.normal(size=len(who)), rng.normal(0, 0.5, TARGETS))
    effects = np.tile(np.array([SHAPES[kind] for kind in KINDS]).T, (subjects, 1))
    values[:, : len(KINDS)] += effects * (who % 2)[:, None]
    samples = pd.DataFrame(
        {
            "id": [f"s{n}" for n in who],
            "age_months": np.tile(AGES, subjects),
            "arm": np.where(who % 2, "drug", "placebo"),
        }
    )
    table = pd.DataFrame(values + hidden).add_prefix("P")
    table.iloc[:3, -1] = np.nan
    labels = ["=1+1", "</script><b>", *(f"Gene{n}" for n in range(2, TARGETS))]
    options = {"labels": labels, "covariates": COVARIATES, "preparation": {"logged": "log2"}}
    return lk.Study(samples, table, subject="id", time="age_months", **options), hidden


@cache
def screened():
    """The study, its screen and its hidden factor's part. Nobody may change them."""
    study, hidden = make_study()
    return study, lk.screen(study, jobs=1), hidden
