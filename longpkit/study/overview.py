"""What was understood of a study, as text and as HTML."""

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.notes import Notes, count, message_html
from longpkit.study.covariates import LABEL_KERNELS, offered_covariates
from longpkit.study.levels import reference_first
from longpkit.study.sample_sheet import SampleSheet
from longpkit.study.tidying import names


def headline(study: SampleSheet, targets: pd.DataFrame) -> str:
    """How many samples, subjects and targets there are."""
    visits = study.samples[study.subject].value_counts()
    visits = visits[visits > 0]
    span = f"{visits.min()}" + (f" to {visits.max()}" if visits.max() > visits.min() else "")
    whose = f" from {count(len(visits), 'subject')} ({span} each)" * study.has_subjects
    return (
        f"Study of {count(len(study.samples), 'sample')}{whose}, with "
        f"{count(targets.shape[1], 'target')} ({np.isnan(targets.to_numpy()).mean():.0%} missing)"
    )


def _columns(study: SampleSheet) -> pd.DataFrame:
    try:
        covariates = offered_covariates(study)
    except InputError:  # Too many to infer; the summary should still show the rest.
        covariates = {}
    subject = study.samples[study.subject]
    rows = [(study.subject, "subject", "categorical", listing(subject.unique(), 3))]
    for name in dict.fromkeys([study.time, *covariates]):
        values, settings = study.samples[name], covariates.get(name, {})
        kernel = str(settings.get("kernel", ""))
        variable = study.design[name]
        if values.isna().all():
            shown = "nothing"
        elif kernel in LABEL_KERNELS or variable.levels:
            levels = variable.levels or reference_first(values)
            shown = listing(levels, 5)
            if kernel == "binary":
                shown += f"; on: {str(settings.get('on', levels[-1]))!r}"
        else:
            shown = f"{values.min():.4g} to {values.max():.4g} {variable.unit}".rstrip()
        if values.hasnans:
            shown += f"; {values.isna().sum()} missing"
        if name in study.derived_from:
            shown += f"; derived from {listing(study.derived_from[name], 3)}"
        rows.append((name, "time" if name == study.time else "covariate", kernel, shown))
    rows = [row for row in rows if row[0] not in names.STAND_INS]
    return pd.DataFrame(rows, columns=["column", "role", "kernel", "values"])


def as_text(study: SampleSheet, title: str, said: Notes) -> str:
    """A headline, a table of the columns in use, and the notes with the warnings marked."""
    table = _columns(study)
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(len(row[at]) for row in rows) for at in range(4)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
    notes = [f"{'Check' if note in said.warnings else 'Note'}: {note}" for note in said.all]
    return "\n".join([title, *lines, *notes])


def as_html(study: SampleSheet, title: str, said: Notes) -> str:
    """The same as `as_text`, with every name escaped and hidden from MathJax."""
    with pd.option_context("display.max_colwidth", None):
        table = _columns(study).to_html(index=False, border=0, justify="left")
    notes = "".join(
        f"<li>{'<b>Check:</b> ' * (note in said.warnings)}{message_html(note)}</li>"
        for note in said.all
    )
    table = table.replace("<td>", '<td style="text-align:left;padding-right:1em">')
    table = table.replace("<th>", '<th style="text-align:left;padding-right:1em">')
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{title}</b></p>'
        f"{table}<ul>{notes}</ul></div>"
    )
