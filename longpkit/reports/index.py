"""index.html: one page for the whole run."""

from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.gp.effects import HIT
from longpkit.core.storage import to_json
from longpkit.plots.across_targets import plot_shares
from longpkit.reports.answers import answer, image
from longpkit.reports.findings import show_q
from longpkit.reports.finished_run import Run
from longpkit.reports.html import fill
from longpkit.reports.methods import methods_paragraph, screen_of

# How many targets are named under a heading. The table has them all.
NAMED = 12


def index_page(run: Run, other_targets: int = 0) -> str:
    """The page, with links to the reports that exist now."""
    data, table = run.dataset, run.table
    shares = pd.DataFrame(data["share"].to_pandas()).dropna()
    names = table["label"].where(table["label"] != "", table.index.to_series())
    covariates = [_covariate(run, name, run.gene_sets) for name in run.covariates]
    fitted = table.index[table["model"] != ""]
    links = {t: f"reports/{path.name}" for t in fitted if (path := run.report_path(t))}
    script_data = {
        "targets": [(t, label, links.get(t, "")) for t, label in table["label"].items()],
        "covariates": {f"c{c['position']}": c["data"] for c in covariates if c["contrasts"]},
    }
    return fill(
        "index.html.j2",
        about=run.about,
        rows=_rows(run, covariates),
        sources=data["source"].data.tolist(),
        covariates=covariates,
        heat_map=image(plot_shares(shares.rename(index=names), run.covariates))
        if len(shares)
        else "",
        links=links,
        script_data=script_data,
        methods=methods_paragraph(run),
        labels=table["label"].to_dict(),
        failures=run.failures,
        convergence=table["convergence"].value_counts().to_dict(),
        settings={name: to_json(value) for name, value in run.options.items()},
        others=other_targets,
        hit=HIT,
        named=NAMED,
        show_q=show_q,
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


def _covariate(run: Run, name: str, sets: pd.DataFrame | None) -> dict[str, Any]:
    """What was found for one covariate."""
    found, listed = screen_of(run), list(run.hits(name).index)
    forced = run.options["covariates"][name]["force"]
    return answer(found, name, run.table.index, sets) | {
        "name": name,
        "position": run.covariates.index(name),
        # Most targets follow time, so it says the least.
        "place": (forced, not listed, name == run.about["time"]),
        "forced": forced,
        "tested": run.tested[name],
        "listed": listed,
    }
