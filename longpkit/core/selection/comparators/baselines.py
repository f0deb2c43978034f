"""The methods that the LonGP paper compares itself with, and a mixed model's p-values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.progress import Progress, silent
from longpkit.core.selection.candidates import Candidates
from longpkit.core.selection.comparators.ard import Ard, coordinates
from longpkit.core.selection.comparators.mixed import Design, MixedModel, Variances
from longpkit.errors import InputError, unknown
from longpkit.options import Options
from longpkit.study.study import Study

BASELINES = {
    "lme": "linear mixed model",
    "lme_squares": "linear mixed model with squares",
    "ard": "Gaussian process with the ARD kernel",
}
FOLDS = 10
ARD_THRESHOLD = 0.05
MOST_OFFERED = 12
MOST_ARD_ROWS = 5000
# Below this p-value an event covariate stays in the model in which the others are tested.
EVENT_EVIDENT = 0.05
_SHOWN = 10

Covariates = Mapping[str, Any] | Iterable[str] | None


@dataclass(eq=False, repr=False)
class BaselineSelection:
    """What a baseline method selected for a target.

    Attributes:
        selected: The chosen covariates, the subject column among them.
        steps: Every candidate with its `score` and `verdict`, best first. For mixed models these
            are subsets and their RMSE in the target's units; for ARD, covariates and their share.
        skipped: The covariates that could not be tried, each with the reason.
    """

    target: str
    method: str
    selected: list[str]
    steps: pd.DataFrame
    skipped: dict[str, str]

    def _headline(self) -> list[str]:
        chosen = ", ".join(self.selected)
        lines = [f"Selected for {self.target} ({BASELINES[self.method]}): {chosen}"]
        lines += [f"{name} was not tried: {reason}." for name, reason in self.skipped.items()]
        if len(self.steps) > _SHOWN:
            lines.append(f"The best {_SHOWN} of the {len(self.steps)} candidates in .steps:")
        return lines

    def _best(self) -> pd.DataFrame:
        return self.steps[["candidate", "criterion", "score", "verdict"]].head(_SHOWN).round(4)

    def __repr__(self) -> str:
        return "\n".join([*self._headline(), self._best().to_string(index=False)])

    def _repr_html_(self) -> str:
        head = "".join(f"<p>{escape(line)}</p>" for line in self._headline())
        return f"<div>{head}{self._best().to_html(index=False, border=0)}</div>"


def select_baseline(
    study: Study,
    target: str,
    covariates: Covariates = None,
    *,
    method: str = "lme",
    seed: int = 0,
    barred: Iterable[str] = (),
    refit_folds: bool = False,
    progress: Progress = silent,
) -> BaselineSelection:
    """Select covariates for one target by one of the paper's comparison methods.

    Args:
        covariates, barred, progress: As in `select`.
        method: "lme" tries a linear mixed model for every subset of covariates, and keeps the one
            with the lowest 10-fold RMSE. "lme_squares" adds each continuous covariate's square.
            "ard" keeps the covariates with over 5% of the relevance in one Gaussian process.
        seed: Decides the folds.
        refit_folds: Whether each fold estimates a mixed model's variances anew, which is several
            times slower. Otherwise folds share them, and refit the fixed and random effects.
    """
    if method not in BASELINES:
        raise unknown("baseline", method, BASELINES)
    candidates = Candidates(study, Options(covariates=covariates, barred=barred))
    data = Observations.of(study, target, candidates.kernels)
    folds = random_stream(seed, "folds").permutation(len(data.y)) % FOLDS
    skipped = candidates.untestable(data)
    offered = [name for name in candidates.offered if name not in skipped]
    with one_thread():
        if method == "ard":
            chosen, steps = _by_relevance(candidates, data, offered)
        else:
            design = Design(candidates, data, squares=method == "lme_squares")
            chosen, steps = _by_subsets(design, offered, folds, refit_folds, progress)
    selected = [name for name in candidates.covariates if name in [*chosen, *candidates.forced]]
    return BaselineSelection(data.target, method, selected, steps, skipped)


def _by_relevance(
    candidates: Candidates, data: Observations, offered: list[str]
) -> tuple[list[str], pd.DataFrame]:
    if len(data.y) > MOST_ARD_ROWS:
        raise InputError(
            f"The ARD baseline takes up to {MOST_ARD_ROWS:,} samples, and {data.target!r} has "
            f"{len(data.y):,}. Use a part of the subjects, or another method."
        )
    names = [*offered, *candidates.forced]
    points = [coordinates(candidates.covariates[n].kernel, data.samples[n]) for n in names]
    relevances = Ard(points, data.y).relevances()
    shares = relevances / relevances.sum()
    verdicts = ["selected" if share > ARD_THRESHOLD else "left out" for share in shares]
    verdicts[len(offered) :] = ["always in"] * len(candidates.forced)
    steps = pd.DataFrame(
        {"candidate": names, "criterion": "relevance share", "score": shares, "verdict": verdicts}
    ).assign(threshold=ARD_THRESHOLD, accepted=np.array(verdicts) != "left out")
    chosen = steps.loc[steps["accepted"], "candidate"].tolist()
    return chosen, steps.sort_values("score", ascending=False, ignore_index=True)


def _by_subsets(
    design: Design, offered: list[str], folds: np.ndarray, refit: bool, progress: Progress
) -> tuple[list[str], pd.DataFrame]:
    if len(offered) > MOST_OFFERED:
        raise InputError(
            f"The mixed-model baselines try every subset of at most {MOST_OFFERED} covariates, "
            f"and {len(offered)} are on offer. List fewer under `covariates`, or force some in."
        )
    forced = design.candidates.forced
    subsets = [s for size in range(len(offered) + 1) for s in combinations(offered, size)]
    fitted: dict[tuple[str, ...], Variances] = {}
    rows = []
    for number, subset in enumerate(subsets):
        progress("Trying subsets of covariates", number / len(subsets))
        model = design.model([*subset, *forced])
        if subset and model.saturated:
            continue
        fitted[subset] = model.variances(start=_nearest(fitted, subset, model))
        score = design.data.sd * _rmse(model, fitted[subset], folds, refit)
        rows.append((" + ".join([*subset, *forced]), "RMSE", score, model.formula))
    steps = pd.DataFrame(rows, columns=["candidate", "criterion", "score", "model"])
    # Rounding lets the smaller of two equivalent models win.
    order = (steps["score"] / design.data.sd).round(9).sort_values(kind="stable").index
    steps["accepted"] = steps.index == order[0]
    steps["verdict"] = np.where(steps["accepted"], "selected", "predicts less well")
    return list(list(fitted)[order[0]]), steps.loc[order].reset_index(drop=True)


def _nearest(
    fitted: dict[tuple[str, ...], Variances], subset: tuple[str, ...], model: MixedModel
) -> Variances | None:
    """The best fit with one covariate fewer and the same random effects, to start from."""
    smaller = [fitted[s] for s in combinations(subset, len(subset) - 1)] if subset else []
    alike = [fit for fit in smaller if len(fit.root) == model.random.shape[1]]
    return max(alike, key=lambda fit: fit.log_likelihood, default=None)


def _rmse(model: MixedModel, overall: Variances, folds: np.ndarray, refit: bool) -> float:
    predicted = np.empty(len(folds))
    for fold in np.unique(folds):
        held = folds == fold
        variances = model.variances(~held, overall) if refit else overall
        predicted[held] = model.predict(model.effects(variances, ~held), held)
    return float(np.sqrt(np.mean((predicted - model.y) ** 2)))


def mixed_model_p_values(
    study: Study,
    target: str,
    covariates: Covariates = None,
    *,
    squares: bool = False,
    barred: Iterable[str] = (),
) -> pd.Series:
    """A linear mixed model's p-value for each offered covariate, to compare with `p_values`.

    The model has every covariate, their products, and a random intercept and time slope, and is
    fitted by REML. A Wald F test takes all of a covariate's fixed terms together, with degrees of
    freedom counted in subjects. As in `p_values`, a covariate that only some subjects have comes
    with a constant for them, and leaves the model for the other tests unless it is evident itself.
    `squares` adds each continuous covariate's square. What cannot be tested gets NaN.
    """
    candidates = Candidates(study, Options(covariates=covariates, barred=barred))
    data = Observations.of(study, target, candidates.kernels)
    design, skipped = Design(candidates, data, squares), candidates.untestable(data)
    present = [name for name in candidates.covariates if name not in skipped]
    found = pd.Series(np.nan, pd.Index(candidates.offered, name="covariate"), name=data.target)
    events = [name for name in candidates.events if name in present and name in found]
    with one_thread():
        if events:
            found.update(_wald_tests(design.model(present, offsets=events), events))
        present = [name for name in present if name not in events or found[name] <= EVENT_EVIDENT]
        others = [name for name in present if name in found and name not in events]
        found.update(_wald_tests(design.model(present), others))
    return found


def _wald_tests(model: MixedModel, names: list[str]) -> dict[str, float]:
    by_subject = pd.DataFrame(model.fixed).groupby(model.subjects)
    between = ((by_subject.max() - by_subject.min()).max() < 1e-9).sum()
    freedom = by_subject.ngroups - between
    if model.saturated or freedom < 1:
        return {}
    effects = model.effects(model.variances(reml=True))
    noise = effects.residual_squares / (len(model.y) - len(effects.fixed))
    covariance = noise * np.linalg.inv(effects.precision)
    found = {}
    for name in names:
        if columns := [number for number, used in enumerate(model.uses) if name in used]:
            beta = effects.fixed[columns]
            wald = beta @ np.linalg.solve(covariance[np.ix_(columns, columns)], beta)
            found[name] = float(fdtrc(len(columns), freedom, wald / len(columns)))
    return found
