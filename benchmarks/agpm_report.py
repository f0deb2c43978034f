"""The tables and the figure of agpm.py."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from longpkit.datasets.agpm import AGPM_TERMS
from longpkit.plots.style import INK, PALETTE, Plot, tidy

MODELS = list(AGPM_TERMS)
# Each method's title, and its counterpart in the paper.
METHODS = {
    "inclusion": ("Inclusion", None),
    "stepwise": ("Stepwise", "longp"),
    "lme": ("LME", "lme"),
    "lme_squares": ("LME with squares", "lme_squares"),
    "ard": ("GP-ARD", "ard"),
    "lme_refit": ("LME, variances per fold", "lme"),
}
BASE = {"noise": 3, "subjects": 40, "spacing": 3}
VALUES = {"noise": (1, 3, 5, 8), "subjects": (20, 40, 60, 80), "spacing": (2, 3, 4, 6)}
TITLES = {"noise": "Noise variance", "subjects": "Subjects", "spacing": "Months between visits"}
SWEEPS = {
    name: ["base" if value == BASE[name] else f"{name}={value}" for value in values]
    for name, values in VALUES.items()
}
OUTCOMES = {"exact": "Exact model found", "detected": "`diseaseAge` selected"}
PUBLISHED = tomllib.loads(Path(__file__).with_name("agpm_published.toml").read_text("utf-8"))


def judge(results: pd.DataFrame) -> pd.DataFrame:
    """Add the model that each selection amounts to, and both outcomes."""
    named = {frozenset(t for t in terms if "*" not in t): m for m, terms in AGPM_TERMS.items()}
    found = results["selected"].map(lambda names: named.get(frozenset(names), "Other"))
    detected = results["selected"].map(lambda names: "diseaseAge" in names)
    return results.assign(found=found, exact=found == results["model"], detected=detected)


def published(method: str, outcome: str, setting: str) -> np.ndarray:
    """The paper's percentage for each model; NaN where there is none."""
    table = PUBLISHED.get(METHODS[method][1], {}).get(outcome, {})
    return np.array(table.get(setting, [np.nan] * len(MODELS)), float)


def measured(results: pd.DataFrame, method: str, outcome: str, setting: str) -> np.ndarray:
    """Our percentage for each model; NaN where there is none."""
    by_model = _rows(results, method, setting).groupby("model")[outcome]
    return 100 * by_model.mean().reindex(MODELS).to_numpy(float)


def report(results: pd.DataFrame) -> str:
    """Every table, as Markdown."""
    results = judge(results)
    methods = [method for method in METHODS if method in set(results["method"])]
    parts = [
        "Cells are percentages of data sets, with the published figure in brackets (100 data sets "
        "each; LonGP's stands beside Stepwise). n is our number of data sets per model, with seeds "
        f"from {results['seed'].min()}."
    ]
    for outcome, title in OUTCOMES.items():
        lines = [[METHODS[m][0], *_line(results, m, outcome, "base")] for m in methods]
        parts += [f"### {title}, base setting", _table(["Method", *_columns(outcome)], lines)]
    parts += ["### Confusion matrix, base setting", _confusion(results, methods)]
    for sweep, settings in SWEEPS.items():
        swept = results.loc[results["setting"].str.startswith(sweep), "method"]
        for outcome, title in OUTCOMES.items():
            lines = [
                [METHODS[method][0], value, *_line(results, method, outcome, setting)]
                for method in methods
                if method in set(swept)
                for value, setting in zip(VALUES[sweep], settings, strict=True)
            ]
            table = _table(["Method", TITLES[sweep], *_columns(outcome)], lines)
            absent = f"Not run yet. Add `--settings {sweep}`."
            parts += [f"### {title}, by {TITLES[sweep].lower()}", table if lines else absent]
    parts += ["### CPU seconds per data set, base setting", _timings(results, methods)]
    return "\n\n".join(parts)


def _rows(results: pd.DataFrame, method: str, setting: str) -> pd.DataFrame:
    return results[(results["method"] == method) & (results["setting"] == setting)]


def _columns(outcome: str) -> list[str]:
    return ["n", *MODELS, *(["Mean"] if outcome == "exact" else [])]


def _line(results: pd.DataFrame, method: str, outcome: str, setting: str) -> list[str]:
    ours, theirs = measured(results, method, outcome, setting), published(method, outcome, setting)
    counts = _rows(results, method, setting)["model"].value_counts().reindex(MODELS, fill_value=0)
    count = " to ".join(map(str, sorted({counts.min(), counts.max()})))
    mean = [_cell(ours.mean(), theirs.mean(), 1)] if outcome == "exact" else []
    return [count, *map(_cell, ours, theirs, strict=False), *mean]


def _cell(ours: float, theirs: float, digits: int = 0) -> str:
    text = "-" if np.isnan(ours) else f"{ours:.{digits}f}"
    return text if np.isnan(theirs) else f"{text} ({theirs:.{digits}f})"


def _confusion(results: pd.DataFrame, methods: list[str]) -> str:
    columns, lines = [*MODELS, "Other"], []
    for method in methods:
        theirs = PUBLISHED.get(METHODS[method][1], {}).get("confusion")
        if theirs is None:
            theirs = np.full((len(MODELS), len(columns)), np.nan)
            np.fill_diagonal(theirs, published(method, "exact", "base"))
        rows = _rows(results, method, "base")
        for model, row in zip(MODELS, theirs, strict=True):
            found = rows.loc[rows["model"] == model, "found"]
            ours = [100 * (found == column).mean() for column in columns]
            lines.append(
                [METHODS[method][0], model, len(found), *map(_cell, ours, row, strict=False)]
            )
    return _table(["Method", "Generated", "n", *columns], lines)


def _timings(results: pd.DataFrame, methods: list[str]) -> str:
    lines = []
    for method in methods:
        seconds = _rows(results, method, "base")["seconds"]
        figures = (f"{value:.1f}" for value in seconds.agg(["mean", "median", "max"]))
        lines.append([METHODS[method][0], len(seconds), *figures])
    return _table(["Method", "Data sets", "Mean", "Median", "Longest"], lines)


def _table(header: list[str], lines: Iterable[list[Any]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def draw(results: pd.DataFrame) -> Plot:
    """The exact-model rate by model, and by each setting that was swept."""
    results = judge(results)
    present = set(results["method"]) - {"lme_refit"}
    colours = {m: colour for m, colour in zip(METHODS, PALETTE, strict=False) if m in present}
    sweeps = [sweep for sweep in SWEEPS if results["setting"].str.startswith(sweep).any()]
    figure = Plot(figsize=(9, 6.2 if sweeps else 3.8), layout="constrained")
    mosaic: Any = [["base"] * len(sweeps), sweeps] if sweeps else [["base"]]
    panels = figure.subplot_mosaic(mosaic, sharey=True)
    for axes in panels.values():
        tidy(axes).set_ylim(0, 104)
        if axes.get_subplotspec().is_first_col():
            axes.set_ylabel("Exact model found (%)")
    _bars(panels["base"], results, colours)
    for sweep in sweeps:
        for method, colour in colours.items():
            rates = [measured(results, method, "exact", s).mean() for s in SWEEPS[sweep]]
            panels[sweep].plot(VALUES[sweep], rates, "o-", color=colour, markersize=4)
        panels[sweep].set(xlabel=TITLES[sweep], xticks=VALUES[sweep])
    handles = [*panels["base"].containers, Line2D([], [], color=INK, lw=2, label="Published")]
    figure.legend(handles=handles, loc="outside upper center", ncols=6, frameon=False, fontsize=9)
    return figure


def _bars(axes: Axes, results: pd.DataFrame, colours: dict[str, str]) -> None:
    width, places = 0.82 / max(len(colours), 1), np.arange(len(MODELS) + 1)
    for number, (method, colour) in enumerate(colours.items()):
        x = places + (number - (len(colours) - 1) / 2) * width
        ours = measured(results, method, "exact", "base")
        theirs = published(method, "exact", "base")
        axes.bar(x, [*ours, ours.mean()], 0.9 * width, color=colour, label=METHODS[method][0])
        axes.hlines([*theirs, theirs.mean()], x - 0.45 * width, x + 0.45 * width, INK, lw=2)
    axes.set_xticks(places, [*MODELS, "Mean"])
