"""Tables that hold samples and measurements together: wide ones and long ones."""

from collections.abc import Collection
from itertools import compress

import numpy as np
import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.io.shapes.matrices import Matrix
from longpkit.notes import Notes, count
from longpkit.study.kinds import is_discrete, looks_like_covariate, plainly_measured, repeats_design
from longpkit.study.limits import check_size
from longpkit.study.tidying import names
from longpkit.study.tidying.columns import is_text, merge_spellings
from longpkit.study.tidying.dates import holds_dates
from longpkit.study.tidying.keys import Keys, bare
from longpkit.study.tidying.layout import Layout
from longpkit.study.tidying.restarting_ids import GROUPS
from longpkit.study.tidying.targets import float_block, marked_frame, value_columns
from longpkit.study.tidying.times import rough_times


def split_wide(
    frame: pd.DataFrame, subject: str, time: str, keep: Collection[str], guess: bool, notes: Notes
) -> tuple[pd.DataFrame, Matrix]:
    """The targets are the numeric columns that are not in `keep`, nor guessed to be covariates."""
    headings = list(frame.columns)
    ids = {subject, time, *keep, *names.named_like(headings[:200], names.SAMPLE)}
    numeric = [
        at
        for at in value_columns(frame)
        if headings[at] not in ids and not names.is_unnamed(headings[at])
    ]
    who, when = (frame.iloc[:, headings.index(name)] for name in (subject, time))
    # Covariates stand before or after the measurements, not among thousands of them.
    kinds, when = frame.dtypes.tolist(), rough_times(when)
    some = [at for at in numeric[:40] + numeric[40:][-40:] if kinds[at].kind in "fiub"]
    doubtful = ~plainly_measured(frame.iloc[:, some], who, when)
    ends = {at: frame.iloc[:, at] for at in compress(some, doubtful)}
    guessed = {at for at in ends if guess and looks_like_covariate(ends[at], who, when)}
    others = sorted({*range(len(headings))} - {*numeric} | guessed)[:200]
    design = [frame.iloc[:, at] for at in others]
    copies = {at for at in ends.keys() - guessed if repeats_design(ends[at], who, when, design)}
    guessed |= copies if len(guessed | copies) < len(numeric) else set()
    if guessed:
        numeric = [at for at in numeric if at not in guessed]
        notes.say(
            f"Took {listing(headings[at] for at in sorted(guessed))} as "
            f"{'covariates' if guess else 'a part of the design'} and the other numeric columns "
            f"as targets.{' Listing `covariates` decides this.' * guess}"
        )
    if not numeric:
        raise InputError(
            f"The table has no column of measurements beside {listing(headings)}. "
            "Name the file or sheet with the measurements as `targets`."
        )
    check_size(len(frame), len(numeric))
    notes.say("One wide table: each row is a sample.")
    targets = marked_frame(*float_block(frame, numeric), frame.index, frame.columns[numeric])
    return frame.iloc[:, sorted(set(range(len(headings))) - set(numeric))], Matrix(targets)


def sample_columns(frame: pd.DataFrame, subject: str, time: str, layout: Layout) -> list[str]:
    """The columns that together tell the samples of a long table apart."""
    stated = [name for name in frame.columns if name == layout.sample]
    labels = stated or names.named_like(frame.columns[:200], names.SAMPLE)[:1]
    roles = [name for name in (subject, time) if name not in names.STAND_INS]
    visit = roles if set(roles) <= set(frame.columns) else []
    if len(roles) < 2 and not labels:  # Only the design is left to tell samples apart.
        texts = [name for name, values in frame.iloc[:, :200].items() if is_text(values)]
        of_targets = names.named_like(texts, names.TARGET + names.LABEL)
        labels = [name for name in texts if name not in (*of_targets, layout.target)]
    return list(dict.fromkeys(visit + labels))


def long_target(frame: pd.DataFrame, keys: list[str], layout: Layout) -> str | None:
    """The column that names the targets if this is a long table, and None if it is not."""
    if not keys or layout.targets_in or not frame.columns.is_unique:
        return None
    if layout.target:
        return names.find(layout.target, frame.columns)
    if frame.shape[1] > 200 or frame.duplicated(keys).mean() < 0.3:
        return None
    others = [name for name in frame.columns if name not in keys]
    named = names.named_like(others, names.TARGET + names.LABEL)
    sample = _codes(frame, keys)
    varying = [name for name in others if not _is_constant_within(frame[name], sample)]
    if found := [name for name in named if name in varying]:
        return found[0]
    texts = [name for name in varying if is_text(frame[name]) and not holds_dates(frame[name])]
    numbers = [name for name in varying if name not in texts and not names.is_unnamed(name)]
    fitting = [name for name in texts if not frame.duplicated([*keys, name]).any()]
    fitting = [name for name in fitting if frame[name].nunique() <= len(frame) / 2]
    of_samples = names.named_like(fitting, (r"(.* )?(rep(licate)?s?|tissue)( .*)?", *GROUPS))
    if fitting and not of_samples and (len(numbers) == 1 or layout.value):
        return fitting[0]
    return None


def without_strangers(
    frame: pd.DataFrame,
    keys: list[str],
    target: str,
    subject: str,
    known: Keys | None,
    notes: Notes,
) -> pd.DataFrame:
    """Without samples that repeat and belong to nobody, as a control on every plate does."""
    label = frame[keys[-1]]
    if subject in frame:
        stranger = frame[subject].isna() & (frame[subject].isna().mean() <= 0.4)
    else:
        listed = {bare(x) for labels in (known or {}).values() for x in labels}
        stranger = label.isin([x for x in label.unique() if bare(names.tidy(x)) not in listed])
    if stranger.all() or not frame[stranger].duplicated([*keys, target]).any():
        return frame
    notes.warn(f"Left out samples that belong to no subject: {listing(label[stranger].unique())}.")
    return frame[~stranger]


def _telling_apart(frame: pd.DataFrame, keys: list[str], target: str) -> list[str]:
    """Without sample labels, a column such as the arm may be all that tells two samples apart."""
    if names.named_like(keys, names.SAMPLE) or not frame.duplicated([*keys, target]).any():
        return []
    few = [n for n in frame if n not in (*keys, target) and 1 < frame[n].nunique() <= 20]
    few = [name for name in few if is_discrete(frame[name])]
    return [name for name in few if not frame.duplicated([*keys, target, name]).any()][:1]


def pivot_long(
    frame: pd.DataFrame,
    keys: list[str],
    target: str,
    keep: Collection[str],
    layout: Layout,
    notes: Notes,
) -> tuple[pd.DataFrame, Matrix]:
    """A long table's samples and its matrix, both in the order of first appearance."""
    if unnamed := int(frame[target].isna().sum()):
        notes.warn(f"Left out {count(unnamed, 'row')} with nothing under {target!r}.")
        frame = frame[frame[target].notna()]
    describing = [n for n in frame.columns if n != target and n not in keys and is_text(frame[n])]
    frame = frame.assign(**{name: merge_spellings(frame[name], notes) for name in describing})
    for key in (key for key in keys if is_text(frame[key])):
        merged = frame.assign(**{key: merge_spellings(frame[key], said := Notes())})
        if said.all and not merged.duplicated([*keys, target]).any():
            frame = merged
            notes.warn(said.all[0])
    keys = [*keys, *_telling_apart(frame, keys, target)]
    rows, columns = _codes(frame, keys), _codes(frame, [target])
    for name in names.named_like([name for name in frame if name not in keys], names.BATCH):
        if not _is_constant_within(frame[name], rows):  # Each panel has plates of its own.
            pairs = pd.DataFrame({"row": rows, "plate": frame[name].to_numpy()}).drop_duplicates()
            plates = pairs.groupby("row")["plate"].agg(lambda x: " + ".join(sorted(map(str, x))))
            frame = frame.assign(**{name: plates.to_numpy()[rows]})
    check_size(rows.max() + 1, columns.max() + 1)
    others = [name for name in frame.columns if name not in (*keys, target)]
    of_sample = [name for name in others if _is_constant_within(frame[name], rows)]
    of_target = [name for name in others if _is_constant_within(frame[name], columns)]
    value = _value_column(frame, [n for n in others if n not in of_sample + of_target], layout)
    for name in set(others) - {value, *of_sample, *of_target}:
        _refuse_inconsistent(frame, name, keys, rows, name in keep)
    block, marks = float_block(frame[[value]], [0])
    values = block[:, 0]
    marks = {(rows[at], columns[at]): word for (at, _), word in marks.items()}
    matrix = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    seen = ~np.isnan(values)
    matrix[rows[seen], columns[seen]] = values[seen]
    if (clash := seen & (matrix[rows, columns] != values)).any():
        row = frame.iloc[int(clash.argmax())]
        raise InputError(
            f"{str(row[target])!r} has several values for "
            f"{_sample_name(row, keys)}. If they are replicates, add a "
            "column of sample labels; if they are different targets, give them different ids."
        )
    notes.say(f"One long table: {target!r} names the target and {value!r} holds the value.")
    if unused := [name for name in others if name not in (value, *of_sample, *of_target)]:
        notes.say(f"These columns vary within a sample and were not used: {listing(unused)}.")
    described = frame[[target, *of_target]].groupby(columns).first()
    label = names.named_like([n for n in of_target if is_text(frame[n])], names.LABEL)
    ids = list(map(names.tidy, described[target].tolist()))
    labels = list(map(names.tidy, described[label[0]].tolist())) if label else None
    kept = [name for name in frame.columns if name in (*keys, *of_sample) and name != value]
    samples = frame[kept].groupby(rows).first().reset_index(drop=True)
    return samples, Matrix(marked_frame(matrix, marks, samples.index, ids), labels)


def _sample_name(row: pd.Series, keys: list[str]) -> str:
    return ", ".join(f"{key} {row[key]}" for key in keys)


def _refuse_inconsistent(
    frame: pd.DataFrame, name: str, keys: list[str], rows: np.ndarray, listed: bool
) -> None:
    """A column that holds for nearly every sample is a covariate with a typing mistake."""
    torn = frame[name].groupby(rows).nunique() > 1
    is_flag = names.named_like(
        [name], (r"(.* )?(flag|qc|imputed|detected|comments?|notes?)( .*)?",)
    )
    if listed or (torn.mean() < 0.1 and not is_flag):
        some = frame[rows == torn.idxmax()]
        raise InputError(
            f"{name!r} is {listing(some[name].dropna().unique(), 3)} within one sample "
            f"({_sample_name(some.iloc[0], keys)}). Correct it, or remove the column."
        )


def _codes(frame: pd.DataFrame, keys: list[str]) -> np.ndarray:
    return frame.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()


def _is_constant_within(values: pd.Series, groups: np.ndarray) -> bool:
    codes = pd.factorize(values)[0]
    groups, codes = groups[codes >= 0], codes[codes >= 0]
    one = np.empty(groups.max(initial=0) + 1, dtype=codes.dtype)
    one[groups] = codes
    return bool((one[groups] == codes).all())


def _value_column(frame: pd.DataFrame, varying: list[str], layout: Layout) -> str:
    if layout.value:
        return names.find(layout.value, frame.columns)
    numeric = [varying[at] for at in value_columns(frame[varying])]
    numeric = [name for name in numeric if not names.is_unnamed(name)]
    for form in (*names.VALUE, ".*"):
        likely = names.named_like(numeric, [form])
        if len(likely) == 1:
            return likely[0]
        if likely:
            break
    raise InputError(
        "This is a long table, but it is not clear which column holds the measurements. "
        f"Set `value` in the layout to one of {listing(numeric or frame.columns)}."
    )
