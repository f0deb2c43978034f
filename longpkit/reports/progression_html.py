"""The text and tables of a disease course, as its report and its panel show them."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from longpkit.core.dpmost.course import Progression
from longpkit.core.dpmost.forms import BETAS
from longpkit.core.storage import load
from longpkit.errors import InputError, unknown
from longpkit.notes import count
from longpkit.reports.html import table_html

HEADINGS = {
    "log_bayes_factor": "log Bayes factor",
    "noise_sd": "noise SD",
    "subject_sd": "subject SD",
    "time_shift_sd": "SD",
    "time_shift_lower": "95% from",
    "time_shift_upper": "to",
    "subpopulation": "sub-population",
}


class CourseReport:
    """What `Report(path)` gives for a saved disease course. `result` is the `Progression`."""

    def __init__(self, path: str | Path) -> None:
        self.result: Progression = load(path)
        if not isinstance(self.result, Progression):
            raise InputError(f"{path} is no disease course. Give a run's folder and a target.")

    def finding(self) -> None:
        """Show the data's size, what was found, and the cautions."""
        display(HTML(summary(self.result)))

    def figure(self, kind: str = "trajectories", **options: Any) -> None:
        """Show `result.plot(kind, **options)`."""
        display(self.result.plot(kind, **options))

    def table(self, kind: str) -> None:
        """Show one of `TABLES`."""
        if kind not in TABLES:
            raise unknown("table", kind, TABLES)
        display(HTML(TABLES[kind](self.result)))


def summary(course: Progression) -> str:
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
    return "".join(f'<p class="{kind}">{escape(words)}</p>' for kind, words in lines)


def table(frame: pd.DataFrame, caption: str = "", folded: bool = False) -> str:
    """The shared table, with this method's headings and the index as its first columns."""
    shown = frame.rename(columns=_heading).reset_index(allow_duplicates=True)
    return table_html(shown, caption, folded)


def _numbers(course: Progression) -> str:
    found = course.evidence.round(3).rename_axis("sub-populations")
    found["continuum"] = found["continuum"].map({True: "yes", False: ""})
    return table(found, "The evidence for each number, against one population")


def _members(course: Progression) -> str:
    found = course.subject_table()
    chances = found.filter(like="membership").round(3)
    places = found.drop(columns=[*chances, "subpopulation"])
    parts = [course.assignment, chances, places] if course.splits else [places]
    return table(pd.concat(parts, axis=1), "Who belongs where")


def _crossed(course: Progression, label: str) -> pd.DataFrame:
    """A cross table whose cells cannot be misread: "26 (93%)"."""
    found = course.crosstab(label, counts=True)
    cells = {"subjects": found.pop("subjects")}
    for group, counts in found.items():
        shares = (counts / cells["subjects"]).map(" ({:.0%})".format)
        cells[f"sub-population {group}"] = counts.map("{:,}".format) + shares
    return pd.DataFrame(cells)


def _crosstabs(course: Progression) -> str:
    labels = course.visits.labels if course.splits else []
    return "".join(table(_crossed(course, name), f"Sub-populations by {name}") for name in labels)


def _labels(course: Progression) -> str:
    """For each label column, the sub-populations under the three priors."""
    pages = [
        table(
            pd.concat({x: _crossed(course.with_beta(x), name) for x in BETAS}, names=["prior"]),
            f"By {name}",
        )
        for name in course.visits.labels
    ]
    return "".join(pages) or (
        '<p class="soft">No labels were given. To compare the sub-populations with clinical '
        "subtypes or another method's groups, name those columns under <code>labels</code>.</p>"
    )


# Each gives HTML, and nothing if there is nothing to show.
TABLES: dict[str, Callable[[Progression], str]] = {
    "numbers": _numbers,
    "biomarkers": lambda course: table(
        course.biomarker_table().round({"split_probability": 3, "xi": 3}), "Biomarkers"
    ),
    "curves": lambda course: table(course.curves.to_dataframe(), "The terms of each curve", True),
    "covariates": lambda course: table(course.covariate_table(), "How covariates move the curves"),
    "members": _members,
    "crosstabs": _crosstabs,
    "labels": _labels,
    "outliers": lambda course: table(course.outliers().set_index("subject"), "Values set aside"),
}


def _heading(name: object) -> str:
    return HEADINGS.get(str(name), str(name).replace("_", " "))
