"""What was understood of a study, as text and as HTML."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.notes import count, message_html
from longpkit.study.covariates import LABEL_KERNELS, is_discrete, offered_covariates, on_level

if TYPE_CHECKING:
    from longpkit.study.study import Study


def _headline(study: Study) -> str:
    visits = study.samples[study.subject].value_counts()
    visits = visits[visits > 0]
    span = f"{visits.min()}" + (f" to {visits.max()}" if visits.max() > visits.min() else "")
    return (
        f"Study of {count(len(study.samples), 'sample')} from {count(len(visits), 'subject')} "
        f"({span} each), with {count(study.targets.shape[1], 'target')} "
        f"({np.isnan(study.targets.to_numpy()).mean():.0%} missing)"
    )


def _columns(study: Study) -> pd.DataFrame:
    try:
        covariates = offered_covariates(study)
    except InputError:  # Too many to infer; the summary should still show the rest.
        covariates = {}
    subject = study.samples[study.subject]
    rows = [(study.subject, "subject", "categorical", listing(subject.unique(), 3))]
    for name in dict.fromkeys([study.time, *covariates]):
        values, settings = study.samples[name], covariates.get(name, {})
        kernel = str(settings.get("kernel", ""))
        if kernel in LABEL_KERNELS or (name != study.time and is_discrete(values)):
            shown = listing(sorted(values.dropna().unique(), key=str), 5)
            if kernel == "binary" and values.notna().any():
                shown += f"; on: {str(settings.get('on', on_level(values)))!r}"
        else:
            shown = f"{values.min():.4g} to {values.max():.4g}"
        if values.hasnans:
            shown += f"; {values.isna().sum()} missing"
        if name in study.derived_from:
            shown += f"; derived from {listing(study.derived_from[name], 3)}"
        rows.append((name, "time" if name == study.time else "covariate", kernel, shown))
    return pd.DataFrame(rows, columns=["column", "role", "kernel", "values"])


def as_text(study: Study) -> str:
    """A headline, a table of the columns in use, and the notes with the warnings marked."""
    table = _columns(study)
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(len(row[at]) for row in rows) for at in range(4)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
    notes = [f"{'Check' if note in study.warnings else 'Note'}: {note}" for note in study.notes]
    return "\n".join([_headline(study), *lines, *notes])


def as_html(study: Study) -> str:
    """The same as `as_text`, with every name escaped and hidden from MathJax."""
    with pd.option_context("display.max_colwidth", None):
        table = _columns(study).to_html(index=False, border=0, justify="left")
    notes = "".join(
        f"<li>{'<b>Check:</b> ' * (note in study.warnings)}{message_html(note)}</li>"
        for note in study.notes
    )
    table = table.replace("<td>", '<td style="text-align:left;padding-right:1em">')
    table = table.replace("<th>", '<th style="text-align:left;padding-right:1em">')
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_headline(study)}</b></p>'
        f"{table}<ul>{notes}</ul></div>"
    )
