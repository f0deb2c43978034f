"""The half of a study that describes its samples."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from longpkit.study.design import Design, describe_columns
from longpkit.study.preparation import Preparation
from longpkit.study.tidying import names
from longpkit.study.tidying.keys import sample_names


@dataclass(eq=False, repr=False)
class SampleSheet:
    """A tidy table of samples, and the roles of its columns. `Study` explains the attributes."""

    samples: pd.DataFrame
    subject: str
    time: str
    covariates: dict[str, dict[str, Any]] | None
    preparation: Preparation
    time_unit: str = ""
    derived_from: dict[str, tuple[str, ...]] = field(default_factory=dict)

    _design: Design = field(default_factory=dict)

    @property
    def has_subjects(self) -> bool:
        """False if no subject column was named, so that each sample stands alone."""
        return self.subject != names.NO_SUBJECT

    @property
    def has_time(self) -> bool:
        """False if no time column was named."""
        return self.time != names.NO_TIME

    @property
    def design(self) -> Design:
        """What each column of `samples` is."""
        if list(self._design) != list(self.samples.columns):  # Users add columns in place.
            self._design = self._described()
        return self._design

    def name_sample(self, row: int) -> str:
        """The sample at this position, as a message calls it."""
        return str(sample_names(self.samples, self.subject, self.time)[row])

    def _described(self) -> Design:
        listed = self.covariates or {}
        warped = [name for name, table in listed.items() if table.get("kernel") == "warped"]
        events = [*self.preparation.events, *warped]
        design = describe_columns(self.samples, self.subject, self.time, events)
        unit = self.time_unit or design[self.time].unit
        for name in design.keys() & {self.time, *self.preparation.events}:
            design[name] = replace(design[name], unit=unit)
        for name in design.keys() & listed.keys():
            design[name] = design[name].with_on(listed[name].get("on"))
        return design
