"""index.html: one page for the whole run."""

from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.gp.effects import HIT
from longpkit.core.storage import to_json
from longpkit.plots.across_targets import plot_shapes, plot_shares
from longpkit.plots.style import Plot, compact_png
from longpkit.reports.curve_shapes import SHAPES
from longpkit.reports.findings import show_q, show_size
from longpkit.reports.finished_run import Run
from longpkit.reports.html import fill

# How many targets are named under a heading. The table has them all.
NAMED = 12


def index_page(run: Run, other_targets: int = 0) -> str:
    """The page, with links to the reports that exist now."""
    data, table = run.dataset, run.table
    shares = pd.DataFrame(data["share"].to_pandas()).dropna()
    names = table["label"].where(table["label"] != "", table.index.to_series())
    covariates = [_covariate(run, name) for name in run.covariates]
    fitted = table.index[table["model"] != ""]
    return fill(
        "index.html.j2",
        about=run.about,
        rows=_rows(run, covariates),
        sources=data["source"].data.tolist(),
        covariates=covariates,
        heat_map=_image(plot_shares(shares.rename(index=names), run.covariates))
        if len(shares)
        else "",
        links={t: f"reports/{path.name}" for t in fitted if (path := run.report_path(t))},
        labels=table["label"].to_dict(),
        failures=run.failures,
        convergence=table["convergence"].value_counts().to_dict(),
        settings={name: to_json(value) for name, value in run.options.items()},
        others=other_targets,
        hit=HIT,
        named=NAMED,
        show_q=show_q,
        show_size=show_size,
    )


def _rows(run: Run, covariates: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The table, best first. `tags` are the options of the page's filter that a row matches."""
    data, table = run.dataset, run.table
    matching = {
        "doubt": table.index[table["convergence"].isin(["doubtful", "not converged"])],
        "failed": run.failures,
    }
    for position, found in enumerate(covariates):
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
    """What was found for one covariate."""
    table, data, listed = run.table, run.dataset.sel(covariate=name), run.hits(name)
    shapes, over = listed[f"shape_{name}"], str(data["over"].item())
    groups = {shape: list(shapes.index[shapes == shape]) for shape in SHAPES}
    groups = dict(sorted(((s, g) for s, g in groups.items() if g), key=lambda pair: -len(pair[1])))
    curves = pd.DataFrame((data["effect"] / data["sd"]).data, table.index, data["axis"].data)
    sides = {*zip(data["level"].data, data["others"].data, strict=True)} - {("", "")}
    if over == name:
        what, curves = f"The effect of {name}", curves.sub(curves.mean(axis=1), axis=0)
    elif len(sides) == 1:
        what = " minus ".join(f"{name} {side}" for side in sides.pop())
    else:
        baselines = " or ".join(sorted({others for _, others in sides}))
        what = f"The level of {name} that is furthest from {baselines}, minus {baselines}"
    drawn = {shape: curves.loc[members] for shape, members in groups.items()}
    effects = run.effects[run.effects["covariate"] == name].set_index("target").loc[listed.index]
    return {
        "name": name,
        "over": over,
        "forced": run.options["covariates"][name]["force"],
        "tested": run.tested[name],
        "listed": list(listed.index),
        "effects": effects.reset_index().to_dict("records"),
        "groups": groups,
        "figure": _image(plot_shapes(drawn, what, over)) if groups else "",
    }


def _image(figure: Plot) -> str:
    return f"data:image/png;base64,{b64encode(compact_png(figure)).decode()}"
