"""Which gene sets hold more of the findings than relabelled data would put there."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtri
from scipy.stats import hypergeom

from longpkit.core.gp.evidence.rotation import tail_probability
from longpkit.core.gp.solver.algebra import Array
from longpkit.core.selection.significance import adjusted
from longpkit.errors import InputError, listing

ALL = "all"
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
    lists, tables = {ALL: (patterns.index, [overall])}, []
    if patterns.nunique() > 1:
        lists |= {str(number): (own.index, shapes) for number, own in patterns.groupby(patterns)}
    for pattern, (targets, rankings) in lists.items():
        real = measured.isin(targets)
        tests = [_tested(members, np.c_[real, ranks < len(targets)]) for ranks in rankings]
        table = tests[0].assign(set=names, pattern=pattern, p=np.max([t["p"] for t in tests], 0))
        hit, ids = members[:, real], measured[real].to_numpy()
        table["targets"] = [", ".join(ids[row]) for row in np.split(hit.indices, hit.indptr[1:-1])]
        tables.append(table.sort_values("p", kind="stable"))
    table = pd.concat(tables, ignore_index=True)
    # The patterns are one family, or each would get its own chance of a false set.
    table["q"] = table.groupby(table["pattern"] == ALL)["p"].transform(adjusted)
    return table[COLUMNS]


def _tested(members: csr_array, chosen: Array) -> pd.DataFrame:
    """`chosen` marks the targets by (target, list): the real findings, and then each decoy's."""
    total, count = len(chosen), int(chosen[:, 0].sum())
    sizes, overlap = members.sum(1), members @ chosen.astype(float)
    # Thousands of sets share a few hundred pairs of size and overlap.
    pairs, back = np.unique(sizes[:, None] + 1j * overlap, return_inverse=True)
    beyond = hypergeom.sf(pairs.imag, total, pairs.real, count)[back]
    exactly = hypergeom.pmf(pairs.imag, total, pairs.real, count)[back]
    scores = -ndtri((beyond + exactly / 2).clip(1e-300, 1 - 1e-12))
    real, null = scores[:, 0], scores[:, 1:]

    def standardised(score: Array, sums: Array, squares: Array, draws: int) -> Array:
        """As if one more decoy had been that of independent targets, which none may undercut."""
        mean = (sums / (draws + 1)).clip(0)
        z = (score - mean) / np.sqrt(((squares + 1) / (draws + 1) - mean**2).clip(1))
        return z * np.abs(z) / 2  # whose tail is exponential

    sums, squares, draws = null.sum(1), (null**2).sum(1), null.shape[1]
    pooled = standardised(null, sums[:, None] - null, squares[:, None] - null**2, draws - 1)
    p = tail_probability(standardised(real, sums, squares, draws), pooled.ravel())
    columns = {"measured": sizes.astype(int), "found": overlap[:, 0].astype(int)}
    independent = (beyond + exactly)[:, 0]
    return pd.DataFrame(columns).assign(
        expected=sizes * count / total, p=np.maximum(p, independent).clip(max=1)
    )
