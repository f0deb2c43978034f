"""The covariates on offer, and the rule that turns a set of them into a model."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import Any

from longpkit.core.gp.likelihoods import choose_likelihood
from longpkit.core.gp.model.formula import Product
from longpkit.core.gp.model.kernels import Categorical, Constant, Kernel, make_kernel
from longpkit.core.gp.model.terms import Model, settle
from longpkit.core.gp.observations import Observations, design_under, require_study
from longpkit.core.gp.solver.variation import varies
from longpkit.errors import InputError, listing, unknown
from longpkit.options import Options
from longpkit.study.covariates import infer_covariates, offered_covariates
from longpkit.study.study import Study

_FLAGS = ("interact", "force", "by_subject")


@dataclass(frozen=True)
class Covariate:
    """A column on offer: its kernel, whether it enters products, whether it is always in, and
    whether each subject has their own curve of it, as they do of time."""

    kernel: Kernel
    interact: bool
    force: bool
    by_subject: bool = False

    @classmethod
    def read(cls, name: str, given: Any) -> Covariate:
        """From a kernel's name, or a table with `kernel`, its settings, `interact` and `force`."""
        table = dict(given) if isinstance(given, Mapping) else {"kernel": given}
        kind, flags = table.pop("kernel", None), [table.pop(k, None) for k in _FLAGS]
        if not isinstance(kind, str):
            raise InputError(f"Give {name!r} a kernel, such as 'se' or 'binary', not {given!r}.")
        if not all(isinstance(flag, bool | None) for flag in flags):
            raise InputError(f"{listing(_FLAGS)} of {name!r} must be true or false.")
        kernel = make_kernel(kind, name, table)
        if flags[2] and not kernel.continuous:
            raise InputError(f"by_subject is for continuous covariates. Remove it from {name!r}.")
        interact = kernel.interacts if flags[0] is None else flags[0]
        return cls(kernel, interact, bool(flags[1]), bool(flags[2]))

    def as_table(self) -> dict[str, Any]:
        flags = {"interact": self.interact, "force": self.force}
        flags |= {"by_subject": True} if self.by_subject else {}
        return {"kernel": self.kernel.name, **self.kernel.settings, **flags}


class Candidates:
    """Checked covariates, bars and priors. The subject column is in every model.

    `options` are those that were given, with every kernel, flag and prior spelled out.
    """

    def __init__(self, study: Study, options: Options) -> None:
        require_study(study)
        self.subject, self.time, self.derived_from = study.subject, study.time, study.derived_from
        covariates = options.covariates
        self.inferred = not isinstance(covariates, Mapping)
        tables = covariates if isinstance(covariates, Mapping) else _infer(study, covariates)
        given = {name: Covariate.read(name, table) for name, table in tables.items()}
        subject = given.pop(self.subject, Covariate(Categorical(self.subject), True, True))
        if subject.kernel.continuous:
            raise InputError(f"The subject column {self.subject!r} takes the categorical kernel.")
        if study.samples[self.subject].is_unique:  # Subjects' levels cannot be told from noise.
            subject = Covariate(Constant(self.subject), False, True)
        ordered = sorted(given.items(), key=lambda item: not item[1].kernel.continuous)
        self.covariates = {
            name: replace(covariate, kernel=settle(covariate.kernel, study))
            for name, covariate in [*ordered, (self.subject, replace(subject, force=True))]
        }
        self.kernels = [covariate.kernel for covariate in self.covariates.values()]
        self.likelihood = choose_likelihood(study, options)
        self.discrete_products = options.discrete_products
        self.barred = [self._pair(name) for name in options.barred]
        design = design_under(study, self.kernels)
        # The events that some subjects never have, which could pose as a difference in level.
        self.events = [
            n for n in self.covariates if design[n].is_event and study.samples[n].hasnans
        ]
        products = self.products(self.covariates, self.events)
        self._everything = Model(products, options.priors, options.preset, self.subject)
        self.options = options.replace(
            method=options.chosen_method,
            likelihood=self.likelihood.name,
            covariates={name: given.as_table() for name, given in self.covariates.items()},
            priors={k: prior.as_table() for k, prior in self._everything.given_priors.items()},
        )

    @property
    def forced(self) -> list[str]:
        return [name for name, covariate in self.covariates.items() if covariate.force]

    @property
    def offered(self) -> list[str]:
        return [name for name, covariate in self.covariates.items() if not covariate.force]

    def forcing(self, names: Iterable[str]) -> Candidates:
        """The same candidates, with these in every model too."""
        changed = copy(self)
        forced = {name: replace(self.covariates[name], force=True) for name in names}
        changed.covariates = self.covariates | forced
        return changed

    def heterogeneous(self, names: Iterable[str], setting: bool | None = True) -> Candidates:
        """The same candidates, with responders for these; or without, for None."""
        changed = copy(self)
        changed.covariates = dict(self.covariates)
        for name in names:
            kernel = self.covariates[name].kernel
            own = make_kernel(kernel.name, name, kernel.settings | {"heterogeneous": setting})
            changed.covariates[name] = replace(self.covariates[name], kernel=own)
        return changed

    def products(self, names: Iterable[str], offsets: Iterable[str] = ()) -> list[Product]:
        """A term per covariate, one per allowed pair, and a constant for each of `offsets`."""
        chosen = {*names, self.subject}
        members = [covariate for name, covariate in self.covariates.items() if name in chosen]
        pairs = combinations([covariate.kernel for covariate in members if covariate.interact], 2)
        return [
            *(
                (c.kernel,)
                for c in members
                if c.kernel != Constant(self.subject) or not members[1:]
            ),
            *(pair for pair in pairs if self._allowed(*pair)),
            *((Constant(name),) for name in offsets),
        ]

    def model(self, names: Iterable[str], offsets: Iterable[str] = ()) -> Model:
        """The model for a set of covariates."""
        return self._everything.with_terms(self.products(names, offsets))

    def untestable(self, data: Observations) -> dict[str, str]:
        """Offered covariates that cannot be tried for this target, each with the reason."""
        reasons = {}
        for name in self.offered:
            if data.target in self.derived_from.get(name, ()):
                reasons[name] = "it was estimated from this target"
            elif data.samples[name].nunique() < 2:
                reasons[name] = "it does not vary where this target was measured"
        return reasons

    def _allowed(self, first: Kernel, second: Kernel) -> bool:
        """Whether two kernels, in the order of `covariates`, have a product."""
        if second.continuous or {first.covariate, second.covariate} in self.barred:
            return False
        if second.covariate == self.subject and varies(first):
            return False
        if second.covariate == self.subject:
            return first.covariate == self.time or self.covariates[first.covariate].by_subject
        return first.continuous or self.discrete_products

    def _pair(self, product: str) -> set[str]:
        for a, b in permutations(self.covariates, 2):
            if product == f"{a}*{b}":  # exactly, since a name may itself hold a star
                return {a, b}
        names = {name.strip() for name in str(product).split("*")}
        if len(names) != 2:
            raise InputError(f"Write a barred product as two covariates, 'a*b', not {product!r}.")
        for name in names - self.covariates.keys():
            raise unknown(f"covariate (in the barred product {product!r})", name, self.covariates)
        return names


def _infer(study: Study, names: Iterable[str] | None) -> Mapping[str, Any]:
    if names is None:
        return offered_covariates(study)
    inferred = {**infer_covariates(study), **offered_covariates(study)}
    names = [
        name for name in ([names] if isinstance(names, str) else names) if name != study.subject
    ]
    for name in set(names) - inferred.keys():
        raise unknown("usable covariate", name, inferred)
    return {name: inferred[name] for name in names}
