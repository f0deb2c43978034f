"""The effects of the result on view, in the few lines that stand above its figures."""

from math import isnan

from longpkit.core.gp.effects import HIT
from longpkit.reports.findings import describe, show_size, size_in_words
from longpkit.widgets.explorer.state import Shown, is_selection


def effects_in_words(shown: Shown) -> list[str]:
    """A selection reads as its report does. Of a plain fit, the clear effects come first."""
    if is_selection(fit := shown.result):
        return describe(fit, shown.context or {})
    shares, rows = fit.shares, fit.described.dropna(subset="size").to_dict("records")
    rows = [row for row in rows if row["covariate"] in shares]
    # Most targets follow time, so it comes last.
    rows.sort(key=lambda row: (row["covariate"] == fit.data.time, -shares[row["covariate"]]))
    found, doubtful, unclear = [], [], []
    for row in rows:
        name, apart = row["covariate"], row["lower"] * row["upper"] > 0
        if row["q"] <= HIT:
            found.append(f"{name}: {size_in_words(row)}")
        elif apart or row["direction"] == "mixed":
            doubt = "not tested in this model" if isnan(row["q"]) else "which may be chance"
            doubtful.append(f"{name}, {doubt}: {size_in_words(row)}")
        else:
            unclear.append(f"{name} ({show_size(row['lower'])} to {show_size(row['upper'])})")
    return found + doubtful + [f"No clear effect of {', '.join(unclear)}."] * bool(unclear)
