"""Who responds, and from when: in one target, and across a study."""

import numpy as np
from matplotlib import colormaps

from longpkit.core.gp.effects import HIT
from longpkit.core.gp.fitted import Fit
from longpkit.core.screen.screened import Screen
from longpkit.errors import InputError
from longpkit.notes import count
from longpkit.plots.colouring import spell
from longpkit.plots.fonts import SMALL, shorten, text_width
from longpkit.plots.overviews import MOST_NAMED, MOST_ROWS, names_of, nothing
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.rows import Rows
from longpkit.plots.scene import add_rule, column_label, title
from longpkit.plots.sheet import MARGIN, span
from longpkit.plots.style import GREY, INK, PALETTE, Plot

MOST_SUBJECTS = 40


@printable
def plot_responders(fit: Fit, covariate: str | None = None) -> Plot:
    """Each exposed subject's probability of responding."""
    table = fit.responders
    name = _chosen(list(table["covariate"].unique()), covariate, "heterogeneous=True")
    chances = table["probability"][table["covariate"] == name].sort_values(ascending=False)
    sheet = new_sheet(title(fit.data, f"who responds to {name}"))
    shown = _spread(len(chances))
    rows = Rows(sheet, [f"{fit.data.subject} {spell(x)}" for x in chances.index[shown]], 60, 18)
    rows.bars(chances.iloc[shown], [PALETTE[1] if x > 0.5 else GREY for x in chances.iloc[shown]])
    for row, chance in enumerate(chances.iloc[shown]):
        rows.aside(row, f"{chance:.2f}")
    add_rule(rows.axes, x=0.5, linestyles="dashed")
    sheet.scale(rows.axes, "x", (0, 1), "probability of responding")
    sheet.note(
        f"{len(shown)} of {len(chances):,} subjects are shown." * (len(shown) < len(chances))
    )
    return sheet.finish()


@printable
def plot_onsets(fit: Fit, covariate: str | None = None) -> Plot:
    """Each subject's onset with its interval, beside the recorded event."""
    table = fit.onsets
    name = _chosen(list(table["covariate"].unique()), covariate, "an onset")
    whole = table[table["covariate"] == name].sort_values("mean")
    chances = fit.responders["probability"][fit.responders["covariate"] == name]
    if (chances > 0.5).any():  # Without a response, an onset is only its prior.
        whole = whole[chances.reindex(whole.index) > 0.5]
    table = whole.iloc[_spread(len(whole))]
    sheet = new_sheet(
        title(fit.data, f"onsets of {name}" + " in those who respond" * bool((chances > 0.5).any()))
    )
    sheet.key([("●", PALETTE[1], "onset, with its 95% interval"), ("|", PALETTE[0], "as recorded")])
    rows = Rows(sheet, [f"{fit.data.subject} {spell(x)}" for x in table.index], 110, 18)
    rows.intervals(table["lower"], table["upper"])
    places = np.arange(len(table))
    rows.axes.scatter(table["recorded"], places, 110, PALETTE[0], marker="|", lw=2, gid="recorded")
    rows.axes.scatter(table["mean"], places, 26, PALETTE[1], zorder=3, gid="onsets")
    for row, lead in enumerate(table["recorded"] - table["mean"]):
        rows.aside(row, f"{abs(lead):.3g} {'earlier' if lead > 0 else 'later'}")
    limits = span(table[["lower", "upper", "recorded"]])
    sheet.scale(rows.axes, "x", limits, column_label(fit.data, fit.data.time))
    sheet.note(f"{len(table)} of {len(whole):,} subjects are shown." * (len(table) < len(whole)))
    return sheet.finish()


@printable
def plot_shared_responders(found: Screen, covariate: str, q: float = HIT) -> Plot:
    """For the findings in which only some respond: who does, a column for each subject."""
    table, rows = found.responders(covariate, q), found.rows(covariate, q)
    table = table[table.index.isin(rows["target"][rows["in_responders"]])]
    sheet = new_sheet(f"{count(len(table), 'finding')} in which only some respond to {covariate}")
    if table.empty:
        return nothing(sheet, "There is nothing to draw.")
    table = table[table.mean().sort_values(ascending=False, kind="stable").index]
    table, total = table.iloc[np.lexsort((table < 0.5).T.to_numpy()[::-1])], len(table)
    names = names_of(found, table.index) if total <= MOST_NAMED else []
    names = [shorten(name, 130, SMALL) for name in names]
    sheet.colour_key("probability of responding", (0, 1), colormaps["Oranges"])
    left = MARGIN + 10 + max((text_width(name, SMALL) for name in names), default=0)
    height = sheet.tall(np.clip(14 * total, 60, 420), left + 200)
    axes = sheet.axes(left, sheet.top + 8, sheet.width - left - MARGIN, height)
    sheet.top += height + 52
    cells = table.groupby(np.arange(total) * min(total, MOST_ROWS) // total).mean()
    extent = (-0.5, table.shape[1] - 0.5, total, 0)
    axes.imshow(cells, "Oranges", vmin=0, vmax=1, extent=extent, aspect="auto", gid="chances")
    sheet.levels(axes, [spell(x) for x in table.columns], "subject", footnote=False)
    axes.set_ylim(total, 0)
    sheet.ticks(axes, "y", list(np.arange(len(names)) + 0.5), names)
    often = (table > 0.5).sum().head(5)
    said = ", ".join(f"{spell(who)} in {number}" for who, number in often[often > 0].items())
    sheet.note(f"Of {total:,}, the commonest responders are {said}." * bool(said))
    add_rule(axes, y=total, colors=INK)
    return sheet.finish()


def _chosen(known: list[str], name: str | None, setting: str) -> str:
    if not known or name not in (None, *known):
        raise InputError(f"This figure needs a covariate that was fitted with {setting}.")
    return name or known[0]


def _spread(total: int) -> np.ndarray:
    """Positions of at most `MOST_SUBJECTS`, from the first to the last."""
    return np.unique(np.linspace(0, total - 1, MOST_SUBJECTS).round().astype(int))
