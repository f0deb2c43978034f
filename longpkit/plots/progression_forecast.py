"""One subject's past and future."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.dpmost.course import Progression
from longpkit.errors import InputError, unknown
from longpkit.plots.printing import new_sheet, printable
from longpkit.plots.progression_curves import MOST_PANELS, chosen, group_colour
from longpkit.plots.sheet import span
from longpkit.plots.style import GREY, INK, Plot
from longpkit.study.tidying import names

POINTS = 50


@printable
def forecast(
    course: Progression,
    subject: object = None,
    past: Any = None,
    horizon: float | None = None,
    biomarkers: Iterable[str] | None = None,
) -> Plot:
    """A subject's visits, in `past` or else in the fit, and what later ones should measure.

    By default it is the first subject, and the `horizon` is a quarter of the disease's course.
    """
    staged = course if past is None else course.stage(past)
    visits, known = staged.visits, staged.visits.subjects.map(names.tidy)
    name = known[0] if subject is None else names.tidy(subject)
    if name not in known:
        raise unknown("subject", name, known)
    if horizon is None:
        horizon = np.ptp(course.dataset["time"].to_numpy()) / 4
    if not (isinstance(horizon, int | float | np.number) and 0 < horizon < np.inf):
        raise InputError(f"The horizon must be a length of time above 0, not {horizon!r}.")
    own = visits.table[visits.table[visits.subject].astype(object).map(names.tidy) == name]
    seen = own[visits.time].to_numpy(float)
    times = np.union1d(np.linspace(seen.min(), seen.max() + horizon, POINTS), seen.max())
    clock = times
    if visits.first_date:
        clock = pd.Timestamp(visits.first_date) + pd.to_timedelta(times, "D")
    found = course.forecast(past, pd.DataFrame({visits.subject: name, visits.time: clock}))

    about = staged.subject_table().iloc[known.get_loc(name)]
    group, shown = about["subpopulation"], chosen(course, biomarkers, MOST_PANELS)
    colour = group_colour(1 if pd.isna(group) else int(group))
    sheet = new_sheet(f"Subject {name}: past and future")
    sheet.key([("●", INK, "visits"), ("━", colour, "expected"), ("■", GREY, "95% of measurements")])
    label = f"days from {visits.first_date[:10]}" if visits.first_date else visits.time
    panels = sheet.panels(len(shown), 2 if len(shown) == 4 else min(len(shown), 3), 150, 52, 62)
    for axes, marker in zip(panels, shown, strict=True):
        mean, lower, upper = (found[x].sel(biomarker=marker) for x in ("mean", "lower", "upper"))
        for part, alpha in [(times <= seen.max(), 0.22), (times >= seen.max(), 0.45)]:
            axes.fill_between(times[part], lower[part], upper[part], color=GREY, alpha=alpha, lw=0)
        axes.plot(times, mean, color=colour, linewidth=1.8, gid="forecast")
        axes.plot(seen, own[marker], "o", color=INK, markersize=3.5, gid="visits")
        sheet.title(axes, marker)
        sheet.scale(axes, "x", span(times), label)
        sheet.scale(axes, "y", span(lower, upper, own[marker]))
    words = f"The darker band is the future. Speed {about['speed']:.2f}, where 1 is typical."
    if not pd.isna(group):
        chance = about[f"membership_{int(group)}"]
        words += f" Sub-population {int(group)}, with probability {chance:.2f}."
    sheet.note(words)
    return sheet.finish()
