"""Subject ids that start again in each group, so that one id stands for several people."""

import json

import pandas as pd

from longpkit.errors import InputError, listing
from longpkit.notes import Notes
from longpkit.study.preparation import Preparation
from longpkit.study.tidying import names
from longpkit.study.tidying.times import rough_times

_NUMBERED = r"( ?(id|no|nr|number|name|code))?"
# What a person does not change, what a study is divided by, and what varies within one person.
_FIXED = (rf"(.* )?(cohort|study|trial|dataset|sex|gender|genotype|strain|species){_NUMBERED}",)
GROUPS = (
    *_FIXED,
    rf"(.* )?(group|grp|arm|treatment|diet|condition|cent(er|re)|site|cage|litter){_NUMBERED}",
)
_ASSIGNED = (rf"(study |trial )?(group|grp|arm){_NUMBERED}",)
_PERIODS = (rf"(.* )?(period|sequence|phase|occasion|session){_NUMBERED}",)
_WITHIN = (
    r"(.* )?(rep|replicate|aliquot|tissue|organ|organism part|body ?site|matrix|fraction|side|eye"
    r"|(sample|cell|specimen) ?type|stimul\w+|panel)( .*)?",
)
_RUNS = (r"(.* )?(batch|plate|run|injection|label|visit)( .*)?",)


def restarting_column(samples: pd.DataFrame, subject: str, time: str) -> str | None:
    """The column in each of whose groups the same ids seem to name other people, if there is one.

    In a crossover trial a subject is in one group after another, or a column names the period.
    Here an id is in several groups at the same time.
    """
    samples = samples.dropna(subset=[subject, time])
    if samples[time].nunique() < 2 or samples[subject].is_unique:
        return None
    columns = [name for name in samples.columns[:200] if name not in (subject, time)]
    columns = [name for name in columns if 1 < samples[name].nunique() <= min(50, len(samples) / 3)]
    changing = samples.groupby(subject, observed=True)[columns].nunique().max() > 1
    if not (columns := [name for name in columns if changing[name]]):
        return None
    twice = samples.duplicated([subject, time])
    # Rows that a period or a tissue tells apart are one person's.
    for name in names.named_like(columns, _PERIODS + _WITHIN):
        if twice.any() and not samples.duplicated([subject, time, name]).any():
            return None
    named = names.named_like(columns, GROUPS)
    others = [name for name in columns if not names.named_like([name], _PERIODS + _WITHIN + _RUNS)]
    for name in dict.fromkeys([*named, *(others if twice.any() else ())]):
        spans = samples.groupby([subject, name], observed=True)[time].agg(["min", "max", "size"])
        shared = spans[spans.index.get_level_values(0).duplicated(keep=False)].sort_values("min")
        within = shared.groupby(level=0, observed=True)
        if within.ngroups < 2 or shared["size"].median() < 2:
            continue
        together = (within["min"].max() < within["max"].min()).mean() > 0.7
        apart = twice.sum() - samples.duplicated([subject, time, name]).sum()
        at_once = apart >= 0.5 * (shared["size"].sum() - within["size"].max().sum())
        values = samples[name]
        if together and at_once and (values.dtype.kind != "f" or name in named):
            return name
        assigned = names.named_like([name], _ASSIGNED) and within.ngroups > 3
        if name in named and together and (assigned or _in_one_piece(samples, subject, name)):
            return name
        # People may move on from one cohort to the next, but not in both directions.
        common = within.ngroups > samples[subject].nunique() / 4
        if names.named_like([name], _FIXED) and common and (together or _both_ways(shared)):
            return name
    return None


def _in_one_piece(samples: pd.DataFrame, subject: str, name: str) -> bool:
    """Whether an id's rows are listed group by group, as a treatment that comes and goes is not."""
    within = pd.Series(pd.factorize(samples[name])[0]).groupby(samples[subject].to_numpy())
    return bool((within.diff().fillna(0) != 0).sum() == (within.nunique() - 1).sum())


def _both_ways(spans: pd.DataFrame) -> bool:
    groups = spans.index.to_frame(index=False).set_axis(["who", "group"], axis=1)
    within = groups.groupby("who", observed=True)["group"]
    moves = set(zip(within.first(), within.last(), strict=True))
    return any((last, first) in moves for first, last in moves)


def refuse_restarting_ids(samples: pd.DataFrame, subject: str, time: str, way_out: str) -> None:
    """Raise if ids seem to start again. `way_out` may name the group's column as {column}."""
    if column := restarting_column(samples, subject, time):
        levels = samples.groupby(subject, observed=True)[column].nunique()
        raise InputError(
            f"{subject!r} seems to start again in each {column!r}: {str(levels.idxmax())!r} is in "
            "more than one, which would make several subjects one. "
            + way_out.replace("{column}", column)
        )


def with_distinct_subjects(
    samples: pd.DataFrame, subject: str, time: str, settings: Preparation, notes: Notes
) -> pd.DataFrame:
    """The samples with an id for each person, as `ids_within` says."""
    if settings.ids_within == "none":
        return samples
    groups = [names.find(name, samples.columns) for name in settings.id_groups]
    if groups:
        parts = samples[[*groups, subject]]
        ids = parts.map(names.tidy).astype(str).agg(" ".join, axis=1)
        samples = samples.assign(**{subject: ids.mask(parts.isna().any(axis=1))})
        notes.say(f"Each {subject!r} of each {listing(groups)} is a subject of its own.")
    setting = json.dumps([*groups, "{column}"] if groups else "{column}", ensure_ascii=False)
    way_out = (
        f"In the preparation, set `ids_within = {setting}` if these are different subjects, or "
        '`ids_within = "none"` if they are the same, as in a crossover trial.'
    )
    timed = samples.assign(**{time: rough_times(samples[time])})
    refuse_restarting_ids(timed, subject, time, way_out)
    return samples
