"""What the index shows of each covariate: its findings, their patterns and their gene sets."""

from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.gp.effects import HIT, POINTS
from longpkit.core.screen.enrichment import ALL
from longpkit.core.screen.screened import Screen
from longpkit.notes import show_q
from longpkit.plots.overviews import DIRECTIONS, along_label
from longpkit.plots.scene import with_unit
from longpkit.plots.style import Plot, compact_png
from longpkit.reports.findings import BASES, contrast_in_words, show_size
from longpkit.reports.supplement import findings_table, pattern_names

MOST_SETS, MOST_WITHOUT_SCRIPTS = 20, 100
# The points of a row's small curve.
_SKETCH = np.linspace(0, POINTS - 1, 18).round().astype(int)


def image(figure: Plot, dpi: float | None = None) -> str:
    """A figure as the source of an <img>."""
    return f"data:image/png;base64,{b64encode(compact_png(figure, dpi)).decode()}"


def answer(
    found: Screen, name: str, targets: pd.Index, sets: pd.DataFrame | None
) -> dict[str, Any]:
    """`data` is for the page's script, which numbers the targets as in `targets`."""
    rows, table = found.rows(name), findings_table(found, name)
    shapes, labels = pattern_names(found, name), found.patterns(name).labels
    drawn: dict[str, str] = {}
    if len(table):
        drawn["heatmap"] = image(found.plot("heatmap", name, figsize=(5, 3.7), title=""), 150)
    if len(table) > 1:
        drawn["patterns"] = image(found.plot("patterns", name, title=""))
    if found.rows(name, HIT)["in_responders"].any() and len(found.responders(name)):
        drawn["responders"] = image(found.plot("responders", name))
    return {
        "contrasts": [
            contrast_in_words(r) for r in rows.drop_duplicates("contrast").to_dict("records")
        ],
        "along": along_label(found, rows) if len(rows) else "",
        "unit": (unit := found.recorded.facts["unit"]),
        "base": BASES.get(unit),
        "directions": table["direction"].value_counts().to_dict(),
        "patterns": {n: (shape, list(labels.index[labels == n])) for n, shape in shapes.items()},
        "figures": drawn,
        "sets": None if sets is None else _leading_sets(sets[sets["covariate"] == name]),
        "plain": _plain(table.head(MOST_WITHOUT_SCRIPTS)),
        "data": _columns(rows, table, targets)
        | {"base": BASES.get(unit), "colours": DIRECTIONS, "label": with_unit("size", unit)},
    }


def _columns(rows: pd.DataFrame, findings: pd.DataFrame, targets: pd.Index) -> dict[str, Any]:
    """Findings come first, so `when` and `pattern` are shorter than the rest."""
    curves = np.reshape(list(rows["curve"]), (-1, POINTS))[:, _SKETCH]
    curves = 127 * curves / np.abs(curves).max(1, keepdims=True).clip(1e-30)
    contrast, contrasts = pd.factorize(rows["contrast"])
    numbers = ("size", "lower", "upper", "peak", "peak_at", "at_least", "p")
    return {
        "target": targets.get_indexer(rows["target"]).tolist(),
        **{key: [float(f"{x:.3g}") for x in rows[key]] for key in numbers},
        **{key: [float(show_q(x) or "nan") for x in rows[key]] for key in ("q", "q_shape")},
        "direction": pd.Index(DIRECTIONS).get_indexer(rows["direction"]).tolist(),
        "contrast": contrast.tolist(),
        "contrasts": list(contrasts),
        "curves": b64encode(curves.round().astype(np.int8).tobytes()).decode(),
        "when": findings["when"].tolist(),
        "pattern": findings["pattern"].tolist(),
    }


def _plain(findings: pd.DataFrame) -> pd.DataFrame:
    table = findings[["target", "label", "contrast", "direction"]].copy()
    for key in ("size", "lower", "upper", "peak"):
        table[key] = findings[key].map(show_size)
    return table.assign(q=findings["q"].map(show_q), when=findings["when"])


def _leading_sets(sets: pd.DataFrame) -> pd.DataFrame:
    """Those with a small q-value, the surest first."""
    best = sets[sets["q"] <= HIT].sort_values(["q", "p"], kind="stable").head(MOST_SETS)
    if best.empty:
        return best
    return pd.DataFrame(
        {
            "Gene set": best["set"],
            "Among": ("pattern " + best["pattern"]).where(best["pattern"] != ALL, "all findings"),
            "Found": best["found"].astype(str) + " of " + best["measured"].astype(str),
            "Expected": best["expected"],
            "q": best["q"].map(show_q),
        }
    )
