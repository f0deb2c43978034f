"""P-values for each covariate of one target, and q-values over several."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from longpkit.core.gp.evidence.rotation import lone_tests
from longpkit.core.gp.observations import Observations
from longpkit.core.selection.candidates import Candidates
from longpkit.options import Options
from longpkit.study.study import Study

MIN_TARGETS = 50


def p_values(
    study: Study,
    target: str,
    covariates: Mapping[str, Any] | Iterable[str] | None = None,
    **settings: Any,
) -> pd.Series:
    """For each offered covariate, how often data without its effect look as much like one.

    This is the test of `screen`, for one target and without what a whole study can teach.
    Arguments are as in `select`. A covariate that cannot be tested for this target gets NaN.
    """
    candidates = Candidates(study, Options(covariates=covariates, **settings))
    data = Observations.of(study, target, candidates.kernels, candidates.likelihood)
    tested = [name for name in candidates.offered if name not in candidates.untestable(data)]
    model = candidates.model([*candidates.forced, *tested])
    found = lone_tests(model, data, tested, candidates.options.seed, sizes=False)
    found = found.set_index("covariate")["p"]
    return found.reindex(pd.Index(candidates.offered, name="covariate")).rename(data.target)


def q_values(p: pd.DataFrame) -> pd.DataFrame:
    """Benjamini-Hochberg q-values for p-values by (target, covariate), covariate by covariate.

    A covariate tested in fewer than 50 targets is left empty: a false discovery rate describes a
    screen, and says nothing about a few targets picked by hand.
    """
    return p.astype(float).apply(lambda column: adjusted(column, MIN_TARGETS))


def adjusted(p: pd.Series, least: int = 1) -> pd.Series:
    """Benjamini-Hochberg q-values over the p-values that are there, if there are enough."""
    q = pd.Series(np.nan, p.index)
    if p.count() >= least:
        q[p.notna()] = false_discovery_control(p.dropna())
    return q
