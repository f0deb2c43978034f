"""Figures with a row per item: variance shares, the selection trail and the MCMC chains."""

import numpy as np
import pandas as pd

from longpkit.core.gp.fitted import Fit
from longpkit.core.gp.inference.mcmc import verdict
from longpkit.core.gp.model.terms import NOISE
from longpkit.core.selection.chosen import Selection
from longpkit.errors import InputError
from longpkit.plots.components import percent
from longpkit.plots.fonts import SMALL
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.rows import Rows
from longpkit.plots.scene import add_lines, add_rule, title
from longpkit.plots.sheet import MARGIN, Sheet, span
from longpkit.plots.style import GREY, INK, MUTED, PALETTE, Plot

_MAX_ROWS = 36
_TRACED_DRAWS = 150
_PALE = "#C4C8CE"


@printable
def plot_variance(fit: Fit, intervals: bool = False) -> Plot:
    """Each term's share of the variance; with `intervals`, its relevance as lgpr defines it."""
    shares = fit.relevance["mean"] if intervals else fit.variance_explained
    sheet = new_sheet(
        title(fit.data, "relevance of each term" if intervals else "variance explained")
    )
    own = {term.name for term in fit.model.terms if fit.data.subject in term.covariates}
    colours = [
        _PALE if n == NOISE else PALETTE[4] if n in own else PALETTE[5] for n in shares.index
    ]
    kinds = {
        PALETTE[5]: "shared by subjects",
        PALETTE[4]: "each subject's own",
        _PALE: "unexplained",
    }
    key = [("■", colour, label) for colour, label in kinds.items() if colour in colours]
    sheet.key([*key, *[("━", INK, "95% credible interval")] * bool(intervals)])
    rows = Rows(sheet, list(shares.index), 170 if intervals else 60)
    rows.bars(100 * shares, colours)
    ends = fit.relevance["upper"] if intervals else shares
    if intervals:
        rows.intervals(100 * fit.relevance["lower"], 100 * ends)
    for row, (name, share) in enumerate(shares.items()):
        text = percent(share)
        if intervals:
            text += f" ({fit.relevance['lower'][name]:.0%} to {ends[name]:.0%})"
        rows.aside(row, text)
    sheet.scale(rows.axes, "x", (0, min(105 * ends.max(), 100)), "share of the variance (%)")
    return sheet.finish()


@printable
def plot_trail(selection: Selection) -> Plot:
    """Every candidate's score against its threshold, in the order of the decisions."""
    steps = selection.steps[selection.steps["phase"] != "skipped"]
    forced = [name for name in selection.selected if selection.covariates[name]["force"]]
    chosen = ", ".join(name for name in selection.selected if name not in forced)
    sheet = new_sheet(title(selection.fit.data, f"selected {chosen or 'no covariate'}"))
    sheet.note(f"Always included: {', '.join(forced)}." * bool(forced))
    shown = _leading(steps)
    if steps.empty:
        sheet.note("There was nothing to decide: no covariate was left to try.")
    else:
        _draw_steps(sheet, selection, shown)
    if len(shown) < len(steps):
        sheet.note(f"{len(steps) - len(shown)} candidates with lower scores are not drawn.")
    for step in selection.steps[selection.steps["phase"] == "skipped"].itertuples():
        sheet.note(f"{step.candidate} was {step.verdict}.")
    return sheet.finish()


@printable
def plot_diagnostics(fit: Fit) -> Plot:
    """Each parameter's chains, with its R-hat and effective sample size."""
    if fit.method != "mcmc":
        raise InputError("A CCD fit has no chains to check. Fit with method='mcmc'.")
    names, chains, draws = fit.model.parameters, *fit.posterior["weight"].shape
    sheet = new_sheet(title(fit.data, f"MCMC, {fit.convergence}"))
    sheet.key(("━", PALETTE[chain], f"chain {chain + 1}") for chain in range(chains))
    rows = Rows(sheet, names, 150, 34 if len(names) <= 12 else 24)
    for offset, heading in ((0, "R-hat"), (75, "bulk ESS")):
        sheet.write(rows.right + offset, rows.y(0) - 28, heading, weight="bold")
    kept = np.arange(0, draws, -(-draws // _TRACED_DRAWS))
    traces = []
    for row, name in enumerate(names):
        values = fit.posterior[name].data[:, kept]
        rhat, ess = (float(fit.diagnostics[key].data[row]) for key in ("rhat", "ess"))
        if fit.model.priors[name].family == "fixed":
            rows.aside(row, f"fixed at {values[0, 0]:.3g}", color=MUTED)
            continue
        low, high = span(np.log(values))
        traces += [np.c_[kept + 1, row + 0.5 - (np.log(c) - low) / (high - low)] for c in values]
        good = verdict(rhat) == "converged"
        rows.aside(row, f"{rhat:.3f}" + " !" * (not good), color=INK if good else PALETTE[1])
        rows.aside(row, f"{ess:,.0f}", 75)
    add_lines(rows.axes, traces, colors=PALETTE[:chains], linewidths=0.6, gid="chains")
    sheet.scale(rows.axes, "x", (0, draws), "draw (log values, scaled to each row)")
    return sheet.finish()


def _leading(steps: pd.DataFrame) -> pd.DataFrame:
    """A long stepwise trail, cut down to the best few candidates of each step."""
    rank = steps["score"].where(~steps["accepted"].astype(bool), 2.0)
    rank = rank.groupby(steps["step"]).rank(method="first", ascending=False)
    rank = rank.where(steps["phase"].isin(["continuous", "discrete"]), 1)
    depth = max([1, *(n for n in rank.unique() if (rank <= n).sum() <= _MAX_ROWS)])
    return steps[rank <= depth]


def _draw_steps(sheet: Sheet, selection: Selection, steps: pd.DataFrame) -> None:
    inclusion = (steps["phase"] == "inclusion").to_numpy()
    key = [
        ("■", PALETTE[5], "accepted"),
        ("■", _PALE, "not accepted"),
        ("┃", PALETTE[1], "threshold"),
    ]
    key += [("━", INK, "± 2 Monte Carlo errors")]
    sheet.key([*key, *[("┊", INK, "prior probability")] * bool(inclusion.any())])
    rows = Rows(sheet, list(steps["candidate"]), 330, 22, indent=130)
    score, error = steps["score"].to_numpy(float), steps["error"].fillna(0).to_numpy(float)
    rows.bars(list(score), [PALETTE[5] if good else _PALE for good in steps["accepted"]])
    rows.intervals(np.maximum(score - 2 * error, 0), np.minimum(score + 2 * error, 1))
    marks = [[(x, row - 0.5), (x, row + 0.5)] for row, x in enumerate(steps["threshold"])]
    add_lines(rows.axes, marks, colors=PALETTE[1], linewidths=1.8, gid="thresholds", zorder=3)
    if inclusion.any():
        prior, places = selection.settings["prior_inclusion"], np.flatnonzero(inclusion)
        line = [(prior, places[0] - 0.5), (prior, places[-1] + 0.5)]
        add_lines(rows.axes, [line], colors=INK, linewidths=1.1, linestyles="dotted", gid="prior")
    previous = None
    for row, step in enumerate(steps.itertuples()):
        if (step.step, step.phase) != previous:
            label = {"pruning": "Variance share", "inclusion": "Probability"}.get(step.phase)
            label = label or f"Step {step.step}, {step.criterion}"
            sheet.write(MARGIN, rows.y(row), label, SMALL, color=MUTED, weight="bold")
            if previous:
                add_rule(rows.axes, y=row - 0.5, colors=GREY, linewidths=0.5)
        previous = (step.step, step.phase)
        rows.aside(row, f"{step.score:.3f}  {step.verdict}", color=INK if step.accepted else MUTED)
    rows.axes.set_xlim(0, 1)
    sheet.ticks(rows.axes, "x", [0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    sheet.label(rows.axes, "x", "probability" if inclusion.all() else "score")
