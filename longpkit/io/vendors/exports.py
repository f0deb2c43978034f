"""Recognising an export, and reducing it to what a study needs."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from longpkit.errors import listing
from longpkit.io.vendors.formats import FORMATS, Format
from longpkit.notes import Notes, count
from longpkit.study.tidying import names
from longpkit.study.tidying.keys import Keys, best_match

_FLAGGED = r"(?i:(manual_)?(warn|fail|flag|excluded).*)"


def recognise(frame: pd.DataFrame) -> Format | None:
    """The format whose headings this table has."""
    first = frame.columns[:200]
    has_ids = bool(names.named_like(first, names.TARGET)) or frame.index.dtype.kind == "O"
    for form in FORMATS:
        if (
            all(names.named_like(first, [sign]) for sign in form.signs)
            and (not form.ids or any(re.fullmatch(form.ids, name) for name in first))
            and (not form.quantities or (has_ids and _quantities(frame, form)))
        ):
            return form
    return None


def reduced(frame: pd.DataFrame, form: Format, keep: Collection[str], notes: Notes) -> pd.DataFrame:
    """Without decoys and controls, and without technical columns other than those to `keep`."""
    out = np.zeros(len(frame), dtype=bool)
    reasons: list[str] = []
    frame = frame.loc[:, ~(frame.columns.duplicated() & frame.columns.isin(keep))]
    for pattern, rule in form.unwanted.items():
        for name, values in _columns(frame, pattern):
            if isinstance(rule, str):
                marked = _matching(values, rule)
            else:
                marked = (pd.to_numeric(values, errors="coerce") > rule).to_numpy()
            if marked.any() and not marked.all():
                out, reasons = out | marked, [*reasons, name]
    if reasons:
        notes.say(
            f"Left out {count(int(out.sum()), 'row')} of decoys, contaminants, controls or "
            f"doubtful identifications, as {form.name} marks them under {listing(reasons)}."
        )
        frame = frame[~out]
    for name, values in _columns(frame, form.flags):
        if (flagged := _matching(values, _FLAGGED)).any():
            of_assay = "assay" in names.plain(name)
            whose = names.named_like(frame.columns, names.TARGET if of_assay else names.SAMPLE)
            which = f", of {listing(frame[whose[0]][flagged].unique())}" if whose else ""
            notes.warn(f"{name!r} flags {count(int(flagged.sum()), 'row')}{which}. They were kept.")
    technical = [name for name, _ in _columns(frame, form.technical) if name not in keep]
    if form.ids:  # The form has room for much that was not filled in.
        empty = frame.columns[:200][frame.iloc[:, :200].isna().all()]
        technical += [name for name in empty if not re.fullmatch(form.ids, name)]
    return frame.drop(columns=technical)


def _columns(frame: pd.DataFrame, pattern: str) -> list[tuple[str, pd.Series]]:
    named = names.named_like(frame.columns, [pattern]) if pattern else []
    return [
        (frame.columns[at], frame.iloc[:, at]) for at in np.flatnonzero(frame.columns.isin(named))
    ]


def _matching(values: pd.Series, pattern: str) -> np.ndarray:
    found = [x for x in values.dropna().unique() if re.fullmatch(pattern, str(x))]
    return values.isin(found).to_numpy()


def _quantities(frame: pd.DataFrame, form: Format) -> dict[str, dict[int, str]]:
    found, headings = {}, frame.columns.tolist()
    for quantity, pattern in form.quantities.items():
        matches = enumerate(map(re.compile(pattern, re.IGNORECASE).fullmatch, headings))
        if len(columns := {at: match[1] for at, match in matches if match}) > 1:
            found[quantity] = columns
    return found


def quantity_columns(
    frame: pd.DataFrame, form: Format, keys: Keys, wanted: str | None, notes: Notes
) -> dict[int, str]:
    """The positions of one quantity's columns, each with its sample's label."""
    found = _quantities(frame, form)
    quantity = names.find(wanted, found, "quantity") if wanted else next(iter(found))
    notes.say(f"The values are the {quantity!r} columns.")
    short = found[quantity]
    whole = {at: frame.columns[at] for at in short}
    match = best_match(keys, {"short": list(short.values()), "whole": list(whole.values())})
    return whole if match and match.matrix_key == "whole" else short
