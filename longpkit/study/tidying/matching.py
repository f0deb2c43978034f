"""Pairing the rows of a sample sheet with the samples of a matrix."""

from collections import Counter

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.notes import Notes, count
from longpkit.study.tidying import names
from longpkit.study.tidying.keys import (
    INDEX,
    VISIT,
    Keys,
    Match,
    Possible,
    bare,
    best_match,
    is_counter,
    sample_keys,
    sheet_keys,
    whole_numbers,
)
from longpkit.study.tidying.layout import Layout


def pair_rows(
    samples: pd.DataFrame,
    targets: pd.DataFrame,
    subject: str,
    time: str,
    layout: Layout,
    notes: Notes,
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The positions of the paired rows in both tables, and the columns of `targets` that label."""
    right = sample_keys(targets, subject, time, layout.sample)
    labelling = [n for n in targets.columns if repr(n) in _certain(right)]
    everything = np.arange(len(samples))
    same_index = samples.index.equals(targets.index)
    if same_index and not set(right) - {INDEX} and not layout.sample and layout.match != "label":
        if isinstance(samples.index, pd.RangeIndex) and not layout.match:
            _by_position(samples, targets, subject, [], notes)
        return everything, everything, labelling
    if layout.match != "position":
        left = sheet_keys(samples, subject, time, layout)
        numbered = {} if same_index else whole_numbers({INDEX: targets.index}, right)
        if match := best_match(left, right | numbered):
            labelling += [n for n in targets.columns[:1] if repr(n) == match.matrix_key]
            if same_index and match.sheet == match.matrix:
                notes.say(f"Samples were matched by {match.sheet_key}.")
                return everything, everything, labelling
            if not layout.sample:
                _refuse_coincidence(
                    match, bool(numbered) and targets.index.isin(samples.index).all()
                )
            return *_by_label(match, left, right | numbered, notes), labelling
        _refuse_unmatched(_certain(left), _certain(right), layout, _turned(samples, targets))
        if not _certain(right) and (match := _by_row_number(samples.index, targets.index, notes)):
            both = {INDEX: match.sheet}, {INDEX: match.matrix}
            return *_by_label(match, *both, notes), labelling
    unchecked = [] if layout.match else next(iter(_certain(right).values()), [])
    _by_position(samples, targets, subject, unchecked, notes)
    return everything, everything, labelling


def _certain(keys: Keys) -> Keys:
    return {key: labels for key, labels in keys.items() if not isinstance(key, Possible)}


def _turned(samples: pd.DataFrame, targets: pd.DataFrame) -> str:
    turned = targets.shape[1] == len(samples) != len(targets)
    return " If each row is a target, use `read_study`, which turns the matrix round." * turned


def _refuse_coincidence(match: Match, could_be_row_numbers: bool) -> None:
    """1, 2, 3 may label samples or merely count them, and the two readings can differ."""
    if match.sheet == match.matrix or match.sheet_key == match.matrix_key:
        return
    counts = isinstance(match.sheet_key, Possible) and is_counter(match.matrix)
    if counts or (match.matrix_key == INDEX and could_be_row_numbers):
        raise InputError(
            f"The samples of the targets are numbered {listing(match.matrix, 3)}. That could be "
            f"{match.sheet_key} of the sample sheet, or their position. Give the labels the same "
            'name in both tables, or set `sample` or `match = "position"` in the layout.'
        )


def _refuse_unmatched(left: Keys, right: Keys, layout: Layout, hint: str) -> None:
    key = next((key for key in left if key not in (VISIT, "subject_time")), None)
    key = VISIT if VISIT in left and VISIT in right else key
    other = VISIT if key == VISIT else next(iter(right), None)
    if key and other:
        shared = set(left[key]) & set(right[other])
        ours, theirs = (
            listing([label for label in labels if label not in shared], 3) or "none"
            for labels in (left[key], right[other])
        )
        raise InputError(
            f"The samples' labels do not match: only the sample sheet has {ours} (from {key}), "
            f"and only the targets have {theirs}. Make them agree, or set "
            f'`match = "position"` in the layout if the order is the same.{hint}'
        )
    if layout.match == "label" or (layout.sample and not other):
        raise InputError("The samples cannot be matched by label: one table has none. Add them.")


def _by_row_number(sheet: pd.Index, matrix: pd.Index, notes: Notes) -> Match | None:
    """Sorted or filtered DataFrames still carry their first row numbers, and pandas aligns them."""
    plain = [index.equals(pd.RangeIndex(len(index))) for index in (sheet, matrix)]
    left, right = list(map(str, sheet)), list(map(str, matrix))
    shared = set(left) & set(right)
    if all(plain) or not shared or (any(plain) and len(shared) < min(len(left), len(right))):
        return None
    if any(plain) and len(left) == len(right):
        notes.warn(
            "One table was reordered and the other was not, so their rows were matched by the "
            "index. If they are in the same order as they stand, reset the index of both."
        )
    return Match(INDEX, INDEX, left, right, shared)


def _by_label(match: Match, left: Keys, right: Keys, notes: Notes) -> tuple[np.ndarray, np.ndarray]:
    sides = (
        ("sample sheet", match.sheet, left[match.sheet_key], "no measurements"),
        ("targets", match.matrix, right[match.matrix_key], "no row in the sample sheet"),
    )
    notes.say(f"Samples were matched by {match.sheet_key}.")
    for side, labels, written, lack in sides:
        times = Counter(labels)
        pairs = list(zip(labels, written, strict=True))
        if repeated := {w: 0 for label, w in pairs if label in match.shared and times[label] > 1}:
            raise InputError(
                f"{listing(repeated)} labels more than one sample in the {side}, so the tables "
                "cannot be matched. Give each sample a label of its own in both."
            )
        if strays := [w or "(no label)" for label, w in pairs if label not in match.shared]:
            notes.warn(f"Left out {count(len(strays), 'sample')} with {lack}: {listing(strays)}.")
    place = {label: at for at, label in enumerate(match.matrix)}
    rows = [at for at, label in enumerate(match.sheet) if label in match.shared]
    return np.array(rows), np.array([place[match.sheet[at]] for at in rows])


def _by_position(
    samples: pd.DataFrame, targets: pd.DataFrame, subject: str, labels: list[str], notes: Notes
) -> None:
    if len(samples) != len(targets):
        raise InputError(
            f"The sample sheet has {count(len(samples), 'row')} and the targets have "
            f"{count(len(targets), 'sample')}, with no labels in common to match them by. "
            "Give both the same samples in the same order, or add sample labels to both."
            + _turned(samples, targets)
        )
    ours = [bare(names.tidy(x)) for x in samples[subject].tolist()]
    has_column = list(targets.columns).count(subject) == 1
    theirs = [bare(names.tidy(x)) for x in (targets[subject] if has_column else labels)]
    if theirs != ours and (has_column or set(theirs) == set(ours)):
        raise InputError(
            f"The two tables list {subject!r} in different orders. "
            "Add the time or a sample label to both, so that they can be matched."
        )
    if labels and theirs != ours:
        notes.warn(
            f"Samples were matched by position: the sample sheet has no column with the labels "
            f"{listing(labels, 3)}. Check that both are in the same order, or add that column."
        )
    else:
        notes.say("Samples were matched by position.")
