"""LonGP's forward selection: continuous covariates by LOO, then discrete ones by SCV."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from longpkit.core.gp.inference.crossval import Scheme, Score
from longpkit.core.gp.inference.hyperparameters import Inference, random_stream
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.progress import Progress
from longpkit.core.selection.bootstrap import bootstrap_means
from longpkit.core.selection.candidates import Candidates
from longpkit.core.selection.trail import Step

# Posterior points per model. A comparison moves on to the next size while Monte Carlo error
# could still put its factor on the other side of the threshold.
EFFORTS = (60, 250, 900)
SAFE_ERRORS = 2.2


class _Comparison(NamedTuple):
    gains: Array  # by bootstrap unit: a row for LOO, a subject for SCV
    error: float  # of their sum

    @property
    def spread(self) -> float:
        """The bootstrap SD of the summed gain."""
        return float(np.linalg.norm(self.gains - self.gains.mean())) + 1e-12

    def margin(self, threshold: float) -> float:
        """How many Monte Carlo errors the factor lies above the threshold."""
        return float(self.gains.sum() - ndtri(threshold) * self.spread) / (self.error + 1e-12)

    @property
    def factor_error(self) -> float:
        z = self.gains.sum() / self.spread
        return float(np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * self.error / self.spread)


class Stepwise:
    """One target's search. `infer` gives each model's inference, and remembers it."""

    def __init__(
        self,
        candidates: Candidates,
        data: Observations,
        infer: Callable[[Model], Inference],
        progress: Progress,
    ) -> None:
        self.candidates, self.data, self.settings = candidates, data, candidates.options
        self.infer, self.progress = infer, progress
        self.chosen = candidates.forced
        self.steps: list[Step] = []
        self._scores: dict[tuple[str, Scheme, int], Score] = {}

    def run(self, offered: list[str]) -> tuple[list[str], list[Step]]:
        """The chosen covariates, and every comparison that was made."""
        for continuous in (True, False):
            kind = [
                n for n in offered if self.candidates.covariates[n].kernel.continuous == continuous
            ]
            while (left := [n for n in kind if n not in self.chosen]) and self._step(
                left, continuous
            ):
                pass
        return self.chosen, self.steps

    def _step(self, names: list[str], continuous: bool) -> bool:
        """Try each covariate, and add the best that passes. Returns whether one did."""
        scheme: Scheme = "loo" if continuous else "scv"
        threshold = self.settings.loo_threshold if continuous else self.settings.scv_threshold
        number = self.steps[-1].step + 1 if self.steps else 1
        comparisons = []
        for done, name in enumerate(names):
            self.progress(f"Step {number}: trying {name}", done / len(names))
            comparisons.append(self._compare(name, scheme, EFFORTS[0]))
        for effort in EFFORTS[1:]:
            # A candidate far behind one that surely passes will be tried again in the next step.
            sure = [c.gains.sum() for c in comparisons if c.margin(threshold) > SAFE_ERRORS]
            for i, comparison in enumerate(comparisons):
                behind = comparison.gains.sum() + 4 * comparison.error < max(sure, default=-np.inf)
                if abs(comparison.margin(threshold)) < SAFE_ERRORS and not behind:
                    self.progress(f"Step {number}: a closer look at {names[i]}", i / len(names))
                    comparisons[i] = self._compare(names[i], scheme, effort)
        gains = np.column_stack([comparison.gains for comparison in comparisons])
        rng = random_stream(self.settings.seed, "bootstrap")
        means = bootstrap_means(gains, int(self.settings.bootstrap_draws), rng)
        factors = (means > 0).mean(0)
        passed = factors >= threshold
        best = names[np.bincount(np.where(passed, means, -np.inf).argmax(1)).argmax()]
        for name, comparison, factor, good in zip(names, comparisons, factors, passed, strict=True):
            if not good:
                verdict = "not added: below the threshold"
            else:
                verdict = "added" if name == best else f"passed, but {best} was more often best"
            step = Step(
                number,
                "continuous" if continuous else "discrete",
                name,
                "LOOCVF" if continuous else "SCVF",
                float(factor),
                threshold,
                bool(good and name == best),
                verdict,
                self.candidates.model([*self.chosen, name]).name,
                float(comparison.gains.sum()),
                comparison.factor_error,
            )
            self.steps.append(step)
        if passed.any():
            self.chosen = [*self.chosen, best]
        return bool(passed.any())

    def _compare(self, name: str, scheme: Scheme, effort: int) -> _Comparison:
        # A covariate that only cases have could win by absorbing a constant difference between
        # cases and controls. Giving both models that constant leaves it only its shape to offer.
        offsets = [name] if name in self.candidates.events else []
        models = [
            self.candidates.model(names, offsets) for names in (self.chosen, [*self.chosen, name])
        ]
        without, including = (self._score(model, scheme, effort) for model in models)
        gains = including.density - without.density
        if scheme == "scv":
            gains = np.bincount(self.data.subjects, gains)
        return _Comparison(gains, float(np.hypot(without.error, including.error)))

    def _score(self, model: Model, scheme: Scheme, effort: int) -> Score:
        key = (model.name, scheme, effort)
        if key not in self._scores:
            self._scores[key] = self.infer(model).score(scheme, effort)
        return self._scores[key]
