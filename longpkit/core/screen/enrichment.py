"""Which gene sets hold more of the findings than relabelled data would put there."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtri
from scipy.stats import hypergeom

from longpkit.core.gp.solver.algebra import Array
from longpkit.core.selection.significance import adjusted
from longpkit.errors import InputError, listing

ALL, _DECOYS = "all", 12
# The mean excess of a standardised count over a high one, and how many draws that guess is worth.
_EXCESS, _WORTH = 0.8, 8
COLUMNS = ["set", "pattern", "measured", "found", "expected", "p", "q", "targets"]


def membership(
    sets: Mapping[str, Collection[str]], labels: pd.Series, smallest: int
) -> tuple[list[str], csr_array]:
    """The sets with enough measured members, and those by (set, target). A member is a target's id
    or gene name, in any case, or a part of one such as `P1` of `sp|P1|NAME;P2`."""
    known = defaultdict(set)
    for place, names in enumerate(labels.items()):
        for name in (str(name).casefold() for name in names):
            for key in {name, *map(str.strip, re.split("[;|]", name))} - {"", "sp", "tr"}:
                known[key].add(place)
    matched = {
        name: sorted({place for member in members for place in known.get(member.casefold(), ())})
        for name, members in sets.items()
    }
    kept = {name: row for name, row in matched.items() if smallest <= len(row) < len(labels)}
    if not kept:
        theirs = next(filter(None, sets.values()), ())
        ours = [*labels.index[:2], *labels[labels != ""][:2]]
        raise InputError(
            f"No gene set has {smallest} of the measured targets. The sets name members such as "
            f"{listing(list(theirs)[:3])}, and the study has {listing(ours)}. Use the same kind "
            "of name in both, or lower `smallest`."
        )
    ends = np.cumsum([0, *map(len, kept.values())])
    cells = np.ones(ends[-1]), np.concatenate(list(kept.values())), ends
    return list(kept), csr_array(cells, (len(kept), len(labels)))


def enrichment(
    names: list[str], members: csr_array, measured: pd.Index, decoys: Array, patterns: pd.Series
) -> pd.DataFrame:
    """A row per set for all the findings, and for each pattern if there are several. `decoys`
    scores the `measured` targets by (kind, target, decoy), and `patterns` labels the findings."""
    # A decoy's findings are its best targets, as many as there are real ones. Targets of one shape
    # and sign bunch up more, so a pattern must beat the decoys' best of each shape.
    overall, *shapes = (-decoys).argsort(1).argsort(1)
    shapes = [np.hstack([ranks, len(measured) - 1 - ranks]) for ranks in shapes]
    least = _inflation(members, np.hstack(list(decoys[1:, :, :_DECOYS])))
    lists, tables = {ALL: (patterns.index, [overall])}, []
    if patterns.nunique() > 1:
        lists |= {str(number): (own.index, shapes) for number, own in patterns.groupby(patterns)}
    for pattern, (targets, rankings) in lists.items():
        real = measured.isin(targets)
        tests = [_tested(members, np.c_[real, ranks < len(targets)], least) for ranks in rankings]
        table = tests[0].assign(set=names, pattern=pattern, p=np.max([t["p"] for t in tests], 0))
        hit, ids = members[:, real], measured[real].to_numpy()
        table["targets"] = [", ".join(ids[row]) for row in np.split(hit.indices, hit.indptr[1:-1])]
        tables.append(table.sort_values("p", kind="stable"))
    table = pd.concat(tables, ignore_index=True)
    # The patterns are one family, or each would get its own chance of a false set.
    table["q"] = table.groupby(table["pattern"] == ALL)["p"].transform(adjusted)
    return table[COLUMNS]


def _inflation(members: csr_array, signed: Array) -> Array:
    """By set, how much its targets' correlation widens the variance of its count. A few decoys may
    all miss a set that moves as one, but their signed scores, by (target, draw), still show it."""
    unit = signed / np.linalg.norm(signed, axis=1, keepdims=True).clip(1e-30)
    sizes, draws = members.sum(1), unit.shape[1]
    # The squared correlations of all pairs in a set, without forming the pairs.
    squares = sum(((members @ (unit * column[:, None])) ** 2).sum(1) for column in unit.T)
    excess = (squares - sizes) / sizes - (sizes - 1) / draws
    return 1 + excess.clip(0)


def _tested(members: csr_array, chosen: Array, least: Array) -> pd.DataFrame:
    """`chosen` marks the targets by (target, list): the real findings, and then each decoy's.
    `least` is each set's smallest variance, over that of independent targets."""
    total, count = len(chosen), int(chosen[:, 0].sum())
    sizes, overlap = members.sum(1), members @ chosen.astype(float)
    # Thousands of sets share a few hundred pairs of size and overlap.
    pairs, back = np.unique(sizes[:, None] + 1j * overlap, return_inverse=True)
    beyond = hypergeom.sf(pairs.imag, total, pairs.real, count)[back]
    exactly = hypergeom.pmf(pairs.imag, total, pairs.real, count)[back]
    scores = -ndtri((beyond + exactly / 2).clip(1e-300, 1 - 1e-12))
    real, null = scores[:, 0], scores[:, 1:]

    def standardised(score: Array, sums: Array, squares: Array, draws: int) -> Array:
        """As if one more decoy had been that of independent targets."""
        mean = (sums / (draws + 1)).clip(0)
        variance = np.maximum(((squares + 1) / (draws + 1) - mean**2).T, least).T
        return (score - mean) / np.sqrt(variance)

    sums, squares, draws = null.sum(1), (null**2).sum(1), null.shape[1]
    pooled = standardised(null, sums[:, None] - null, squares[:, None] - null**2, draws - 1)
    p = _tail(standardised(real, sums, squares, draws), pooled.ravel())
    columns = {"measured": sizes.astype(int), "found": overlap[:, 0].astype(int)}
    independent = (beyond + exactly)[:, 0]
    return pd.DataFrame(columns).assign(
        expected=sizes * count / total, p=np.maximum(p, independent).clip(max=1)
    )


def _tail(observed: Array, null: Array) -> Array:
    """The share of `null` at or above each value. Beyond its last few it falls exponentially, as
    the count in a set that moves as one does, at a rate that is itself uncertain."""
    null, last = np.sort(null), int(np.clip(len(null) // 20, 1, 30))
    start = null[max(len(null) - last - 1, 0)]
    excess = (null[-last:] - start).sum() + _EXCESS * _WORTH
    beyond = (1 + (observed - start).clip(0) / excess) ** -(last + _WORTH)
    reached = len(null) - np.searchsorted(null, np.minimum(observed, start) - 1e-9)
    return (np.where(observed > start + 1e-9, last, reached) + 1) / (len(null) + 1) * beyond
