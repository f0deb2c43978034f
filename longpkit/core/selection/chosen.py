"""The outcome of covariate selection for one target."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.packing import pack_fit
from longpkit.core.storage import Groups, pack_frame, save_groups, to_json, unpack_frame


@dataclass(eq=False, repr=False)
class Selection:
    """Which covariates matter for a target, why, and the fitted model.

    Attributes:
        selected: The covariates in the final model, the subject column among them.
        steps: Every candidate tried, with its `score`, the `threshold` and the `verdict`.
        covariates: What was on offer, with every kernel and flag spelled out.
        inferred: Whether the kernels were inferred from the columns.
        settings: With `covariates`, the arguments of `select` that reproduce this result.
    """

    fit: Fit
    selected: list[str]
    steps: pd.DataFrame
    covariates: dict[str, dict[str, Any]]
    inferred: bool
    settings: dict[str, Any]

    @property
    def target(self) -> str:
        """The target's id."""
        return self.fit.target

    @property
    def method(self) -> str:
        """Either "stepwise" or "inclusion"."""
        return str(self.settings["method"])

    @property
    def inclusion(self) -> pd.DataFrame:
        """Each covariate's posterior `probability` and its Monte Carlo `error`; no rows for the
        stepwise method, whose factors are not probabilities."""
        rows = self.steps[self.steps["phase"] == "inclusion"]
        names = {"candidate": "covariate", "score": "probability"}
        return rows.rename(columns=names).set_index("covariate")[["probability", "error"]]

    def plot(self, kind: str = "components", **options: Any) -> Any:
        """A matplotlib figure: any kind that a fit has, or "trail"."""
        from longpkit.plots.catalogue import plot_selection

        return plot_selection(self, kind, **options)

    def save(self, path: str | Path, columns: str | Iterable[str] = ()) -> None:
        """Like `Fit.save`, with the trail and every covariate that was on offer."""
        named = [columns] if isinstance(columns, str) else list(columns)
        names = ("selected", "covariates", "inferred", "settings")
        choice = xr.Dataset(
            attrs={"choice": to_json({name: getattr(self, name) for name in names})}
        )
        own = {"selection": choice, "steps": pack_frame(self.steps)}
        save_groups(path, "selection", pack_fit(self.fit, [*self.covariates, *named]) | own)

    @classmethod
    def from_groups(cls, groups: Groups) -> Selection:
        """The result from the datasets that `save` wrote."""
        choice = json.loads(groups["selection"].attrs["choice"])
        return cls(fit=Fit.from_groups(groups), steps=unpack_frame(groups["steps"]), **choice)

    def _headline(self) -> list[str]:
        lines = [f"Selected for {self.target} ({self.method}): {', '.join(self.selected)}"]
        if self.inferred:
            kernels = (f"{name} ({table['kernel']})" for name, table in self.covariates.items())
            lines.append(f"Covariates inferred from the columns: {', '.join(kernels)}")
        return lines

    def _trail(self) -> pd.DataFrame:
        columns = ["step", "candidate", "criterion", "score", "error", "threshold", "verdict"]
        return self.steps[columns].round(3)

    def __repr__(self) -> str:
        trail = [self._trail().to_string(index=False, na_rep="")] if len(self.steps) else []
        return "\n".join([*self._headline(), *trail, repr(self.fit)])

    def _repr_html_(self) -> str:
        head = "".join(f"<p>{escape(line)}</p>" for line in self._headline())
        trail = self._trail().to_html(index=False, border=0, na_rep="") if len(self.steps) else ""
        return f"<div>{head}{trail}{self.fit._repr_html_()}</div>"
