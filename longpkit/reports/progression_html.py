"""The text and tables of a disease course, as its report and its panel show them."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from longpkit.core.dpmost.course import Progression
from longpkit.core.dpmost.search import BETAS
from longpkit.core.storage import load
from longpkit.errors import InputError, unknown
from longpkit.notes import count

MOST_ROWS = 200
HEADINGS = {
    "log_bayes_factor": "log Bayes factor",
    "noise_sd": "noise SD",
    "subject_sd": "subject SD",
    "time_shift_sd": "SD",
    "time_shift_lower": "95% from",
    "time_shift_upper": "to",
    **{group: f"sub-population {group}" for group in (1, 2)},
    **{strength: f"{strength} prior" for strength in BETAS},
}


class CourseReport:
    """What `Report(path)` gives for a saved disease course. `result` is the `Progression`."""

    def __init__(self, path: str | Path) -> None:
        self.result: Progression = load(path)
        if not isinstance(self.result, Progression):
            raise InputError(f"{path} is no disease course. Give a run's folder and a target.")

    def finding(self) -> None:
        """Show the data's size, what was found, and the cautions."""
        display(summary(self.result))

    def figure(self, kind: str = "trajectories", **options: Any) -> None:
        """Show `result.plot(kind, **options)`."""
        display(self.result.plot(kind, **options))

    def table(self, kind: str) -> None:
        """Show one of `TABLES`."""
        if kind not in TABLES:
            raise unknown("table", kind, TABLES)
        display(TABLES[kind](self.result))


def summary(course: Progression) -> HTML:
    """The head of the report: the data, the finding and the cautions."""
    visits = course.visits
    sizes = {"subject": visits.subjects, "visit": visits.table, "biomarker": visits.biomarkers}
    facts = ", ".join(count(len(things), noun) for noun, things in sizes.items())
    clock = (
        f"Disease time is in the unit of {visits.time!r}, and 0 is the earliest visit."
        if course.solution.shifts
        else f"{visits.time!r} was taken as disease time, without shifts."
    )
    lines = [("soft", f"{facts}. {clock}"), ("finding", course.conclusion)]
    lines += [("caution", note) for note in course.notes]
    return HTML("".join(f'<p class="{kind}">{escape(words)}</p>' for kind, words in lines))


def table(frame: pd.DataFrame, folded: str = "") -> HTML:
    """A table with short numbers; `folded` hides it behind these words."""
    if frame.empty:
        return HTML('<p class="soft">None.</p>')
    shown = frame.head(MOST_ROWS).rename(
        columns=lambda x: HEADINGS.get(x, str(x).replace("_", " "))
    )
    shown = shown.astype(object).map(_cell).reset_index(allow_duplicates=True)
    page = shown.rename_axis(columns=[None] * shown.columns.nlevels).to_html(index=False, border=0)
    if len(frame) > MOST_ROWS:
        page += f'<p class="soft">The first {MOST_ROWS} of {len(frame):,} rows.</p>'
    return HTML(f"<details><summary>{escape(folded)}</summary>{page}</details>" if folded else page)


def biomarker_summary(course: Progression) -> HTML:
    """The table of biomarkers, with probabilities to three decimals."""
    return table(course.biomarker_table().round({"split_probability": 3, "xi": 3}))


def label_tables(course: Progression) -> HTML:
    """For each label column, the sub-populations under the three priors."""
    if not course.visits.labels:
        return HTML(
            '<p class="soft">No labels were given. To compare the sub-populations with clinical '
            "subtypes or another method's groups, name those columns under <code>labels</code>.</p>"
        )
    parts = (str(table(course.compare_priors(name)).data) for name in course.visits.labels)
    return HTML("".join(parts))


TABLES: dict[str, Callable[[Progression], HTML]] = {
    "biomarkers": biomarker_summary,
    "curves": lambda course: table(course.curves.to_dataframe(), "The terms of each curve"),
    "subjects": lambda course: table(course.subject_table().round(3), "Every subject"),
    "labels": label_tables,
    "outliers": lambda course: table(course.outliers().set_index("subject")),
}


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
