"""The text and tables of a disease course, as its report and its panel show them."""

from html import escape

import pandas as pd
from IPython.display import HTML

from longpkit.core.dpmost.course import Progression
from longpkit.core.dpmost.search import BETAS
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


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
