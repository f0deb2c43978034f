"""Test every covariate for every target of a study."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.gp.effects import ARRAYS, COLUMNS, KEPT
from longpkit.core.gp.evidence.bases import Bases
from longpkit.core.gp.evidence.question import Question
from longpkit.core.gp.evidence.rotation import lone_tests
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.likelihoods import explain_likelihood
from longpkit.core.gp.model.kernels import levels
from longpkit.core.gp.observations import Observations, fittable
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.progress import Progress, silent
from longpkit.core.screen.attribution import describe_factors
from longpkit.core.screen.pooled import Pooled
from longpkit.core.screen.record import Record
from longpkit.core.screen.screened import Screen
from longpkit.core.screen.working import Source
from longpkit.core.selection.candidates import Candidates
from longpkit.core.selection.significance import adjusted
from longpkit.options import Options, check_jobs
from longpkit.study.study import Study

# With fewer targets or subjects there is too little to learn from, and each target stands alone.
MIN_TARGETS, MIN_SUBJECTS = 50, 4


def screen(
    study: Study,
    covariates: Mapping[str, Any] | Iterable[str] | None = None,
    *,
    jobs: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Screen:
    """Test and size every covariate's effect on every target, in seconds and without MCMC.

    The study as a whole gives hidden factors, a weight for each sample, priors and the null
    distribution. A small study, or `preset="longp"`, tests each target alone instead. Arguments
    are as in `select`. `jobs` threads, by default up to four, give the same result as one.
    """
    check_jobs(jobs)
    candidates = Candidates(study, Options(covariates=covariates, **settings))
    options, likelihood = candidates.options, candidates.likelihood
    cells = likelihood.cells(study, slice(None))
    layout = Observations.of_design(study, candidates.kernels, likelihood)
    usable = fittable(cells.exact, layout.subjects)
    ids = study.targets.columns[usable]
    why = explain_likelihood(study, options)
    found = Screen.alone(study.samples.index, options.covariates, likelihood.name, why)
    with one_thread():
        bases = Bases(candidates.model(candidates.covariates), layout)
        questions = [Question(bases, name) for name in bases.model.effect_covariates]
        questions = [question for question in questions if question.testable]
        enough = len(ids) >= MIN_TARGETS and layout.subjects.max() + 1 >= MIN_SUBJECTS
        if questions and enough and not options.preset:
            source = Source(likelihood, cells if usable.all() else cells.at(usable), bases)
            pooled = Pooled(bases, source, questions, random_stream(options.seed, "screen"))
            tables = [
                table.assign(target=ids)
                for table in pooled.run(
                    jobs or min(os.process_cpu_count() or 1, 4), progress
                ).values()
            ]
            found = _taught(found, pooled, study, ids)
        else:
            tables, pooled = [], None
            for done, target in enumerate(ids):
                progress("Testing targets", done / len(ids))
                data = Observations.of(study, target, candidates.kernels, likelihood)
                names = [q.name for q in questions if q.name not in candidates.untestable(data)]
                model = candidates.model([*candidates.forced, *names])
                tables.append(lone_tests(model, data, names, options.seed).assign(target=target))
    details = _details(tables, study, candidates, layout, np.isfinite(cells.value).T)
    rates = details.groupby("covariate")["probability"].mean().dropna().to_dict()
    if len(found.chances):  # Only the findings' are worth keeping.
        kept = details[details["q"] <= KEPT].set_index(["covariate", "target"]).index
        found = replace(found, chances=found.chances[found.chances.index.isin(kept)])
    with one_thread():
        model = candidates.model(candidates.covariates)
        record = Record.of(study, layout, model, options, pooled, usable)
    return replace(found, details=details, rates=rates, record=record)


def _taught(found: Screen, pooled: Pooled, study: Study, ids: pd.Index) -> Screen:
    structure, index = pooled.structure, study.samples.index
    back = np.argsort(pooled.bases.order)
    names = [f"factor {number + 1}" for number in range(pooled.count)]
    factors = pd.DataFrame(structure.scores[back], index, names)
    design = np.hstack([pooled.residuals.course, pooled.residuals.tested])
    subjects = pd.Index(levels(study.samples[study.subject]))
    chances = {
        name: pd.DataFrame(x, ids, subjects[who]) for name, (who, x) in pooled.responders.items()
    }
    return replace(
        found,
        pooled=True,
        factors=factors,
        factor_table=describe_factors(
            factors, structure.shares, pooled.driven, pooled.bases.course[back], study
        ),
        sample_weights=pd.Series(1 / np.asarray(structure.panel.sample_noise)[back], index),
        design=design[back],
        visits=pooled.visits[back],
        chances=pd.concat(chances, names=["covariate", "target"]) if chances else found.chances,
    )


def _details(
    tables: list[pd.DataFrame],
    study: Study,
    candidates: Candidates,
    layout: Observations,
    seen: np.ndarray,
) -> pd.DataFrame:
    """A row for every target and covariate, empty where nothing can be said."""
    names = [name for name in candidates.covariates if name != study.subject]
    keys = ["target", "covariate"]
    every = pd.MultiIndex.from_product([study.targets.columns, names], names=keys)
    rows = pd.concat([pd.DataFrame(columns=keys), *tables]).set_index(keys)
    extra = ["probability", "over", "start", "end", "first", "second", "in_responders", *ARRAYS]
    table = rows.reindex(every, columns=[*COLUMNS[2:], *extra])
    testable = [_varies(layout.samples[name], seen) for name in names]
    for place, name in enumerate(names):
        testable[place] &= ~study.targets.columns.isin(study.derived_from.get(name, ()))
    table = table[np.array(testable, bool).T.ravel()].reindex(every).reset_index()
    tests = ["p", "p_shape"]
    table[tests] = (
        table[tests].astype(float).mask(table["covariate"].isin(candidates.forced), axis=0)
    )
    for p, q in zip(tests, ["q", "q_shape"], strict=True):
        table[q] = table.groupby("covariate")[p].transform(adjusted)
    table["in_responders"] = table["in_responders"].eq(True)
    return table.assign(unit=layout.unit).infer_objects()


def _varies(column: pd.Series, seen: np.ndarray) -> np.ndarray:
    """By target, whether the column has two values where the target was measured."""
    codes = pd.factorize(column)[0].astype(np.int32)
    known, codes = seen[codes >= 0], codes[codes >= 0, None]
    return np.where(known, codes, -1).max(0) > np.where(known, codes, codes.max()).min(0)
