"""How many effects a next study would find: simulated from a pilot, and screened as it would be."""

from collections.abc import Iterable
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from longpkit.core.gp.effects import shown
from longpkit.core.gp.evidence.bases import Bases
from longpkit.core.gp.evidence.question import Question
from longpkit.core.gp.inference.hyperparameters import random_stream
from longpkit.core.gp.likelihoods import LIKELIHOODS
from longpkit.core.gp.likelihoods.base import Cells
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.gp.solver.compiling import one_thread
from longpkit.core.progress import Progress, silent
from longpkit.core.screen.pooled import Pooled
from longpkit.core.screen.record import Record
from longpkit.core.screen.variances import MOST_TARGETS, unit_parts
from longpkit.core.screen.working import Source
from longpkit.core.selection.significance import adjusted
from longpkit.errors import InputError, unknown
from longpkit.study.design import describe_columns

SHAPES = ("constant", "growing")
FEWEST_SUBJECTS, MOST_SAMPLES = 4, 10_000
_SAMPLES_SPENT = 5000


def power_table(
    record: Record,
    weights: Array,
    covariate: str,
    size: float,
    subjects: int | Iterable[int] | None,
    visits: int | Iterable[int] | None,
    share: float,
    shape: str,
    q: float,
    progress: Progress,
) -> pd.DataFrame:
    """`Screen.power` explains the arguments. `weights` are those of the pilot's samples."""
    if not isinstance(size, Real) or not 0 < abs(size) < np.inf:
        raise InputError(f"size must be a number other than 0, in the targets' unit, not {size!r}.")
    if not isinstance(share, Real) or not 0.02 <= share <= 0.3:
        raise InputError(f"share must be from 0.02 to 0.3 of the targets, not {share!r}.")
    if shape not in SHAPES:
        raise unknown("shape", shape, SHAPES)
    seen = record.schedule[record.facts["subject"]].value_counts()
    seen = seen[seen > 0]
    counts = _counts("subjects", len(seen) if subjects is None else subjects, FEWEST_SUBJECTS)
    lengths: list[int | None] = [None] if visits is None else [*_counts("visits", visits, 1)]
    if (most := max(counts) * max(n or seen.mean() for n in lengths)) > MOST_SAMPLES:
        raise InputError(
            f"Such a study has {most:,.0f} samples, and at most {MOST_SAMPLES:,} are simulated. "
            "Ask for fewer subjects or visits."
        )
    designs, rows = list(product(lengths, counts)), []
    for length, count in designs:
        progress("Simulating studies", len(rows) / len(designs))
        layout = _layout(record, _schedule(record, covariate, count, length))
        # One study's luck moves its power by up to 0.1, and a small one's the most.
        repeats = int(np.clip(_SAMPLES_SPENT / len(layout.samples) / len(designs), 1, 5))
        rng = random_stream(record.facts["seed"], "power")
        with one_thread():
            bases = Bases(Model(record.facts["formula"], subject=layout.subject), layout)
            plan = record, bases, weights, covariate, size, share, shape, q, rng
            found = float(np.mean([_found(*plan) for _ in range(repeats)]))
        row = {"subjects": count, "visits": length or int(seen.median()), "size": size}
        rows.append(row | {"power": found})
    return pd.DataFrame(rows)


def _counts(name: str, given: Any, least: int) -> list[int]:
    numbers: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not numbers or not all(isinstance(n, Integral) and least <= int(n) for n in numbers):
        raise InputError(f"{name} must be whole numbers from {least} up, not {given!r}.")
    return [int(number) for number in numbers]


def _schedule(record: Record, covariate: str, count: int, visits: int | None) -> pd.DataFrame:
    """Copies of the pilot's subjects, in the same proportions. Another number of visits is spread
    over each one's follow-up, as its own were."""
    subject, time = record.facts["subject"], record.facts["time"]
    pilot = record.schedule.sort_values(time, kind="stable").reset_index(drop=True)
    own = pilot.groupby(subject, observed=True).indices
    kinds = pd.factorize(pilot[covariate], sort=True)[0]
    people = sorted(own.values(), key=lambda rows: kinds[rows[0]])
    chosen = [people[int((n + 0.5) * len(people) / count)] for n in range(count)]
    places = [np.linspace(0, len(rows) - 1, visits or len(rows)) for rows in chosen]
    pairs = list(zip(chosen, places, strict=True))
    sheet = pilot.iloc[np.concatenate([rows[at.round().astype(int)] for rows, at in pairs])]
    sheet = sheet.reset_index(drop=True)
    for name in {time, *record.facts["events"]}:
        clock = pilot[name].to_numpy(float, na_value=np.nan)
        parts = [np.interp(at, np.arange(len(rows)), clock[rows]) for rows, at in pairs]
        sheet[name] = np.concatenate(parts)
    sheet[subject] = np.repeat(np.arange(count), [len(at) for at in places])
    return sheet


def _layout(record: Record, sheet: pd.DataFrame) -> Observations:
    subject, time = record.facts["subject"], record.facts["time"]
    design = describe_columns(sheet, subject, time, record.facts["events"])
    return Observations(sheet, pd.Series(np.arange(len(sheet), dtype=float)), subject, time, design)


def _unit_effect(bases: Bases, name: str, shape: str) -> Array:
    """By sample, an effect whose `size` in the table of effects would be 1."""
    data, contrast = bases.data, bases.contrasts[name][0]
    if contrast.over != name:
        times = data.samples[data.time].to_numpy(float)
        growing = shape == "growing" and np.ptp(times) > 0
        course = (times - times.min()) / (times.mean() - times.min()) if growing else 1.0
        on = data.samples[name].map(shown) == contrast.sides[0]
        return on.to_numpy(float) * course
    x = data.samples[name].to_numpy(float, na_value=np.nan)
    if data.design[name].is_event:
        return 1.0 * (x > 0)
    low, high = np.nanquantile(x, [0.1, 0.9])
    return np.nan_to_num(x - np.nanmean(x)) / (high - low or np.nanmax(x) - np.nanmin(x))


def _found(
    record: Record,
    bases: Bases,
    weights: Array,
    name: str,
    size: float,
    share: float,
    shape: str,
    q: float,
    rng: np.random.Generator,
) -> float:
    """The share of the planted effects that one simulated study finds."""
    layout = bases.data
    if not bases.contrasts.get(name) or not (question := Question(bases, name)).testable:
        return 0.0
    pilot, factors = (record.arrays[f"{x}_variances"].data for x in ("target", "factor"))
    # Targets are in the order of their variance, so that evenly spaced ones stand for all.
    pilot = pilot[np.argsort(pilot @ [1, 0.5, 0.2])]
    variances = pilot[np.arange(MOST_TARGETS) * len(pilot) // MOST_TARGETS]
    planted = ((np.arange(count := round(share * MOST_TARGETS)) + 0.5) / share).astype(int)
    who, times = layout.subjects, layout.samples[layout.time].to_numpy(float)

    parts = unit_parts(who, times, np.ones(len(who)), MOST_TARGETS, rng)
    noise = np.sign(parts[-1]) * rng.choice(record.arrays["tails"].data, parts[-1].shape)
    parts[-1] = noise / np.sqrt(rng.permutation(np.resize(weights, len(who))))
    values = np.einsum("tp,ptr->tr", np.sqrt(variances), parts)
    scores = unit_parts(who, times, np.ones(len(who)), len(factors), rng)
    loadings = rng.standard_normal((MOST_TARGETS, len(factors))) * np.sqrt(variances[:, -1:])
    values += loadings @ np.einsum("fp,pfr->fr", np.sqrt(factors), scores)
    signs = rng.choice([-1, 1], (count, 1))
    values[planted] += size * signs * _unit_effect(bases, name, shape)
    pooled = Pooled(bases, Source(LIKELIHOODS["student"], Cells.of(values), bases), [question], rng)
    found = adjusted(pooled.run(1, silent)[name]["p"]).to_numpy() <= q
    return float(found[planted].mean())
