"""index.html: one page for the whole run."""

from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.storage import to_json
from longpkit.plots.across_targets import plot_shapes, plot_shares
from longpkit.plots.style import Plot, compact_png
from longpkit.reports.findings import HIT, show_q, why_no_q
from longpkit.reports.finished_run import Run
from longpkit.reports.html import fill
from longpkit.reports.shapes import SHAPES

# How many targets are named under a heading. The table has them all.
NAMED = 12


class Index:
    """Draws the figures once, for a page that is written before the reports and again after."""

    def __init__(self, run: Run, other_targets: int = 0) -> None:
        self._others = other_targets
        shares = pd.DataFrame(run.dataset["share"].to_pandas()).dropna()
        names = run.table["label"].where(run.table["label"] != "", run.table.index.to_series())
        self._heat_map = _image(plot_shares(shares.rename(index=names), run.covariates))
        self._covariates = [_covariate(run, name) for name in run.covariates]

    def page(self, run: Run) -> str:
        """The page, with links to the reports that exist now."""
        data, about = run.dataset, run.about
        links = {
            target: f"reports/{path.name}"
            for target in run.targets
            if (path := run.report_path(target))
        }
        return fill(
            "index.html.j2",
            about=about,
            rows=self._rows(run),
            sources=data["source"].data.tolist(),
            covariates=self._covariates,
            heat_map=self._heat_map,
            links=links,
            labels=run.table["label"].to_dict(),
            failures=run.failures,
            convergence=run.table["convergence"].value_counts().to_dict(),
            settings={name: to_json(value) for name, value in run.options.items()},
            others=self._others,
            hit=HIT,
            named=NAMED,
            show_q=show_q,
        )

    def _rows(self, run: Run) -> list[dict[str, Any]]:
        """The table, best first. `tags` are the options of the page's filter that a row matches."""
        data, table = run.dataset, run.table
        matching = {
            "doubt": table.index[table["convergence"].isin(["doubtful", "not converged"])],
            "failed": run.failures,
        }
        for position, found in enumerate(self._covariates):
            matching[f"s{position}"] = table.index[table[f"selected_{found['name']}"]]
            matching[f"f{position}"] = found["listed"]
            for number, members in enumerate(found["groups"].values()):
                matching[f"g{position}-{number}"] = members
        tags: dict[str, list[str]] = {target: [] for target in run.targets}
        for tag, targets in matching.items():
            for target in targets:
                tags[target].append(tag)
        order = np.lexsort([data[kind].fillna(2).data.min(1, initial=2) for kind in "pq"])
        keys = ("target", "label", "convergence", "selected", "q", "share", "inclusion")
        return [
            dict(zip(keys, row, strict=True), tags=" ".join(tags[row[0]]))
            for row in zip(*(data[key].data[order].tolist() for key in keys), strict=True)
        ]


def _covariate(run: Run, name: str) -> dict[str, Any]:
    """What was found for one covariate. Without q-values, the selected targets stand in."""
    table, data = run.table, run.dataset.sel(covariate=name)
    calibrated, selected = bool(table[f"q_{name}"].count()), table[f"selected_{name}"]
    listed = run.hits(name) if calibrated else table[selected].sort_values(f"p_{name}")
    shapes = listed[f"shape_{name}"]
    groups = {shape: list(shapes.index[shapes == shape]) for shape in SHAPES}
    groups = dict(sorted(((s, g) for s, g in groups.items() if g), key=lambda pair: -len(pair[1])))
    curves = pd.DataFrame((data["effect"] / data["sd"]).data, table.index, data["axis"].data)
    sides = {*zip(data["level"].data, data["others"].data, strict=True)} - {("", "")}
    if not sides:
        what, curves = f"The effect of {name}", curves.sub(curves.mean(axis=1), axis=0)
    elif len(sides) == 1:
        what = " minus ".join(f"{name} {side}" for side in sides.pop())
    else:
        baselines = " or ".join(sorted({others for _, others in sides}))
        what = f"The level of {name} that is furthest from {baselines}, minus {baselines}"
    drawn = {shape: curves.loc[members] for shape, members in groups.items()}
    over = str(data["over"].item())
    return {
        "name": name,
        "forced": run.options["covariates"][name]["force"],
        "calibrated": calibrated,
        "why_no_q": why_no_q(run.tested[name]),
        "tested": run.tested[name],
        "selected": int(selected.sum()),
        "listed": list(listed.index),
        "groups": groups,
        "figure": _image(plot_shapes(drawn, what, over)) if groups else "",
    }


def _image(figure: Plot) -> str:
    return f"data:image/png;base64,{b64encode(compact_png(figure)).decode()}"
