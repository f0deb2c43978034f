"""What a screen notes down, so that its findings can be followed up without the measurements."""

import json
import platform
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import pandas as pd
import xarray as xr

from longpkit import __version__
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.screen.pooled import Pooled
from longpkit.core.screen.variances import pilot_variances
from longpkit.core.storage import Groups, pack_frame, to_json, unpack_frame
from longpkit.options import Options
from longpkit.study.study import Study


@dataclass(frozen=True, eq=False)
class Record:
    """The part of a screen that no fit needs.

    Attributes:
        facts: What was done, as plain values.
        labels: Each target's gene name, or "".
        schedule: The subject, the time and the covariates of each sample.
        arrays: Of a pooled screen: `decoys` by (covariate, decoy, target, kind), which score the
            targets under each relabelling, and what `pilot_variances` gives.
    """

    facts: dict[str, Any]
    labels: pd.Series
    schedule: pd.DataFrame
    arrays: xr.Dataset

    @classmethod
    def of(
        cls,
        study: Study,
        layout: Observations,
        model: Model,
        options: Options,
        pooled: Pooled | None,
        usable: Array,
    ) -> Record:
        """`usable` marks the targets that were tested."""
        used = list(dict.fromkeys([layout.subject, layout.time, *model.covariates]))
        libraries = {name: version(name) for name in ("numpy", "scipy")}
        facts = {
            "subject": layout.subject,
            "time": layout.time,
            "has_subjects": study.has_subjects,
            "has_time": study.has_time,
            "units": {name: layout.design[name].unit for name in used},
            "events": [name for name in used if layout.design[name].is_event],
            "unit": layout.unit,
            "preparation": study.preparation.model_dump(),
            "missing": float(study.targets.isna().to_numpy().mean()),
            "log": study.measurement.log,
            "formula": str(model),
            "products": [
                t.covariates
                for t in model.terms
                if t.kernels[1:] and layout.subject not in t.covariates
            ],
            "seed": options.seed,
            "preset": options.preset,
            "versions": {"longpkit": __version__, "Python": platform.python_version(), **libraries},
        }
        arrays = xr.Dataset()
        if pooled is not None:
            ranked = pooled.decoy_scores[:, :, usable.cumsum() - 1] * usable[:, None]
            facts["tested"] = [question.name for question in pooled.questions]
            facts["searched"] = list(pooled.responders)
            of_targets, of_factors, tails = pilot_variances(pooled)
            arrays["decoys"] = ("covariate", "decoy", "target", "kind"), ranked
            arrays["target_variances"] = ("pilot", "part"), of_targets
            arrays["factor_variances"] = ("factor", "part"), of_factors
            arrays["tails"] = "quantile", tails
        return cls(facts, study.labels, layout.samples[used], arrays)

    def decoys(self, covariate: str, targets: pd.Index) -> Array:
        """These targets' `quick_scores` by (kind, target, decoy)."""
        scores = self.arrays["decoys"].data[self.facts["tested"].index(covariate)]
        return scores[:, self.labels.index.get_indexer(targets)].T

    def to_groups(self) -> Groups:
        return {
            "record": self.arrays.assign_attrs(facts=to_json(self.facts)),
            "labels": pack_frame(self.labels.to_frame("label")),
            "schedule": pack_frame(self.schedule),
        }

    @classmethod
    def from_groups(cls, groups: Groups) -> Record:
        arrays, labels = groups["record"], unpack_frame(groups["labels"])["label"]
        facts = json.loads(arrays.attrs["facts"])
        return cls(facts, labels, unpack_frame(groups["schedule"]), arrays)
