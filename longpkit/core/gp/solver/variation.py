"""Terms that differ between subjects by more than θ says: who responds, and from when.

An event's term is a function of its sigmoid alone. It is kept on a fixed grid of that sigmoid, so
a state changes only which grid point and which factor each row has, and never the term's basis.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from longpkit.core.gp.model.kernels import Kernel, Warped
from longpkit.core.gp.model.terms import Model, Term
from longpkit.core.gp.observations import Observations
from longpkit.core.gp.solver.algebra import Array, Shared
from longpkit.errors import InputError

# In place of a subject: one who responds, at the recorded time.
RESPONDER = "\0responder"
# The grid's points, and the SD of a sigmoid over typical visits, which scales lengthscales.
_POINTS, _SPREAD = 257, 0.4
# As in lgpr, the mask is half way up where the event's sigmoid has reached 0.025.
_MASK_LEAD = float(-logit(0.025))


def varies(kernel: Kernel) -> bool:
    """Whether the kernel needs a `Variation`."""
    return kernel.is_personal or (isinstance(kernel, Warped) and kernel.is_masked)


def split(state: Array) -> tuple[Array, Array, Array]:
    """Views of the last axis: the log of the steepness over its usual value; and by subject,
    whether they respond, and their lag."""
    subjects = state.shape[-1] // 2
    return state[..., :1], state[..., 1 : 1 + subjects], state[..., 1 + subjects :]


def exposed(kernel: Kernel, data: Observations) -> Array:
    """The numbers of the subjects who could respond."""
    column = data.samples[kernel.covariate]
    return np.unique(data.subjects[kernel.features(column, column).any(1)])


class Variation:
    """Gives the solver's `Shared` for any state. A state has a row for each of `kernels`.

    Attributes:
        state: The data's, or else the one in which all respond, at the prior's mean lag.
        members: For each kernel, the subjects who could respond.
    """

    def __init__(
        self,
        model: Model,
        terms: list[Term],
        base: Shared,
        data: Observations,
        new_rows: pd.DataFrame | None,
        order: Array,
    ) -> None:
        self.kernels = [kernel for kernel in model.kernels if varies(kernel)]
        self.members = [exposed(kernel, data) for kernel in self.kernels]
        for term in model.terms:
            for kernel in filter(varies, term.kernels):
                if data.subject in term.covariates or (kernel.continuous and term.smooth[1:]):
                    raise InputError(f"{kernel} cannot be in the product {term}. Leave that out.")
        self._terms = [[t for t, x in enumerate(terms) if k in x.kernels] for k in self.kernels]
        subjects, tables = data.subjects, [data.samples]
        count = subjects.max() + 1
        if new_rows is not None:
            who = new_rows[data.subject]
            numbers = np.where(who.isin([RESPONDER]), -2, data.number_subjects(who))
            subjects, tables = np.r_[subjects, numbers], [data.samples, new_rows]
        self._subjects, self._steps = subjects[order], {}
        self.state = np.zeros((len(self.kernels), 1 + 2 * count))
        split(self.state)[1][:] = 1
        position = np.pad(base.position, ((0, 0), (0, max(_POINTS - len(order), 0))))
        points = base.points.copy()
        for k, kernel in enumerate(self.kernels):
            if isinstance(kernel, Warped):
                x = [table[kernel.covariate].to_numpy(float, na_value=np.nan) for table in tables]
                since = np.nan_to_num(np.concatenate(x)[order]) - (kernel.center or 0)
                self._steps[k] = since, kernel.rate(x[0][np.isfinite(x[0])])
                split(self.state[k])[2][:] = kernel.onset.mean if kernel.onset else 0
                position[base.first_axis[self._terms[k]], :_POINTS] = np.linspace(
                    0, 1 / _SPREAD, _POINTS
                )
                points[self._terms[k]] = _POINTS
        self._base = base._replace(position=position, points=points)
        for k, kernel in enumerate(self.kernels):
            self.state[k] = (data.state or {}).get(kernel.covariate, self.state[k])

    def shared(self, state: Array, turn: int = 0) -> Shared:
        """An unknown subject is like one of the known ones, another at each `turn`."""
        base = self._base
        feature, point = base.feature.copy(), base.point.copy()
        for k, (kernel, members) in enumerate(zip(self.kernels, self.members, strict=True)):
            steepness, gains, lags = split(state[k])
            like = members[turn % len(members)] if len(members) else 0
            factor = np.concatenate([gains, [1, gains[like]]])[self._subjects]
            if isinstance(kernel, Warped):
                since, rate = self._steps[k]
                lag = np.concatenate([lags, [0, lags[like]]])[self._subjects]
                rise = expit(x := rate * np.exp(steepness) * (since + lag))
                point[self._terms[k]] = (rise * (_POINTS - 1) + 0.5).astype(np.int64)
                if kernel.is_masked:
                    # Lags are only pinned down if the mask rises with the effect itself.
                    factor = factor * (rise if kernel.onset else expit(x + _MASK_LEAD))
            for t in self._terms[k]:
                feature[base.first_feature[t] : base.first_feature[t + 1]] *= factor
        return base._replace(feature=feature, point=point)
