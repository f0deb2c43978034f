"""A model: its terms, their parameters and the priors on those."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import pandas as pd

from longpkit.core.gp.model.formula import Product, parse_formula
from longpkit.core.gp.model.kernels import Binary, Constant, Kernel, Smooth, plain_value
from longpkit.core.gp.model.prior_families import (
    DEFAULT_PRIORS,
    LONGP_PRIORS,
    SUBJECT_CURVE_PRIORS,
    Prior,
    make_priors,
)
from longpkit.errors import InputError, unknown
from longpkit.options import Preset
from longpkit.study.levels import on_level
from longpkit.study.study import Study

NOISE = "noise"


@dataclass(frozen=True)
class Term:
    """One additive component: a product of kernels with a single variance."""

    name: str
    kernels: Product

    @property
    def covariates(self) -> list[str]:
        return [kernel.covariate for kernel in self.kernels]

    @property
    def smooth(self) -> list[Smooth]:
        return [kernel for kernel in self.kernels if isinstance(kernel, Smooth)]

    @property
    def variance(self) -> str:
        """The name of its variance parameter."""
        return f"{self.name}_variance"

    @property
    def lengthscales(self) -> list[str]:
        """The names of its lengthscales, one per smooth kernel."""
        if len(self.smooth) == 1:
            return [f"{self.name}_lengthscale"]
        return [f"{self.name}_{kernel.covariate}_lengthscale" for kernel in self.smooth]

    def __str__(self) -> str:
        return "*".join(map(str, self.kernels))


# The overall level. It has no parameter: its prior is too wide to matter.
INTERCEPT, INTERCEPT_VARIANCE = Term("intercept", ()), 10.0


class Model:
    """An intercept, Gaussian processes and noise. It prints as the formula that rebuilds it.

    `priors` maps a role ("lengthscale", "variance", "discrete_variance", "noise_variance") or one
    parameter ("age*id_lengthscale") to a table such as {"family": "gamma", "shape": 2, "rate": 1}.
    `preset="longp"` gives the published model: no intercept, and the original's default priors.
    Terms that use the column `subject` are subjects' own, and have their own default priors.
    """

    def __init__(
        self,
        formula: str | Iterable[Product],
        priors: Mapping[str, Any] | None = None,
        preset: Preset = None,
        subject: str | None = None,
    ) -> None:
        self.terms = _name_terms(parse_formula(formula) if isinstance(formula, str) else formula)
        self.preset, self.subject = preset, subject
        usual = LONGP_PRIORS if preset else DEFAULT_PRIORS
        self.roles: dict[str, str] = {}
        defaults = {"noise_variance": usual["noise_variance"]}
        for term in self.terms:
            roles = dict.fromkeys(term.lengthscales, "lengthscale")
            roles[term.variance] = "variance" if term.smooth else "discrete_variance"
            own = SUBJECT_CURVE_PRIORS if subject in term.covariates and not preset else {}
            defaults |= {name: (usual | own)[role] for name, role in roles.items()}
            self.roles |= roles
        self.roles["noise_variance"] = "noise_variance"
        self.given_priors = given = make_priors(priors)
        for key in given.keys() - self.roles.keys() - usual.keys():
            raise unknown("prior role or parameter", key, usual | self.roles)
        self.priors: dict[str, Prior] = {
            name: given.get(name, given.get(role, defaults[name]))
            for name, role in self.roles.items()
        }

    @property
    def parts(self) -> list[Term]:
        """The terms, and then the intercept if there is one."""
        return self.terms if self.preset else [*self.terms, INTERCEPT]

    @property
    def parameters(self) -> list[str]:
        """Names of the hyperparameters. The noise variance is last."""
        return list(self.roles)

    @property
    def kernels(self) -> list[Kernel]:
        """The distinct kernels of all terms."""
        return list(dict.fromkeys(kernel for term in self.terms for kernel in term.kernels))

    @property
    def is_personal(self) -> bool:
        """Whether it has responders, onsets or a steepness to learn."""
        return any(kernel.is_personal for kernel in self.kernels)

    @property
    def covariates(self) -> list[str]:
        """The columns that the model uses."""
        return list(dict.fromkeys(kernel.covariate for kernel in self.kernels))

    @property
    def effect_covariates(self) -> list[str]:
        """The columns that have an effect which subjects share."""
        shared = [term for term in self.terms if self.subject not in term.covariates]
        names = (k.covariate for t in shared for k in t.kernels if not isinstance(k, Constant))
        return list(dict.fromkeys(names))

    def owner(self, term: Term) -> str:
        """What a term tells of: `age*group` says what group does, `age*id` how subjects differ."""
        ranks = {k.covariate: (k.covariate == self.subject, not k.continuous) for k in term.kernels}
        return max(ranks, key=ranks.__getitem__)

    @property
    def name(self) -> str:
        """The short form, such as `age + id + age*id`."""
        return " + ".join(term.name for term in self.terms)

    def keeping(self, terms: Iterable[Term]) -> Model:
        """The model with some of its terms, and their priors."""
        return self.with_terms([term.kernels for term in terms])

    def with_terms(self, products: list[Product]) -> Model:
        """A model of these products, with the given priors that apply to them."""
        keys = Model(products).roles.keys() | DEFAULT_PRIORS.keys()
        priors = {key: prior for key, prior in self.given_priors.items() if key in keys}
        return Model(products, priors, self.preset, self.subject)

    def with_priors(self, priors: Mapping[str, Prior]) -> Model:
        """The model with more priors, which yield to those that were given."""
        products = [term.kernels for term in self.terms]
        return Model(products, {**priors, **self.given_priors}, self.preset, self.subject)

    def checked_against(self, study: Study) -> Model:
        """The model, checked against a study's columns, with each binary "on" level spelled out."""
        settled = {kernel: settle(kernel, study) for kernel in self.kernels}
        products = [tuple(settled[kernel] for kernel in term.kernels) for term in self.terms]
        return Model(products, self.given_priors, self.preset, study.subject)

    def __str__(self) -> str:
        return " + ".join(map(str, self.terms))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        priors = pd.DataFrame({"prior": {name: str(p) for name, p in self.priors.items()}})
        return f"<p><code>{escape(str(self))}</code></p>{priors.to_html(border=0)}"


def settle(kernel: Kernel, study: Study) -> Kernel:
    """Check a kernel against the study, and fix its "on" level so that all targets share it."""
    samples = study.samples
    if kernel.covariate not in samples:
        raise unknown("column", kernel.covariate, samples.columns)
    column = samples[kernel.covariate]
    if column.isna().all():
        raise InputError(f"The column {kernel.covariate!r} is empty. Leave it out of the model.")
    kernel.check(column)
    if isinstance(kernel, Binary) and kernel.on is None:
        level = plain_value((study.design[kernel.covariate].levels or [on_level(column)])[-1])
        # 1 among 0 and 1 goes without saying, and keeps the formula short.
        return (
            kernel if level == 1 and set(column.dropna()) == {0, 1} else replace(kernel, on=level)
        )
    return kernel


def _name_terms(products: Iterable[Product]) -> list[Term]:
    """Name each term after its covariates, or by its formula where that name is taken."""
    terms: dict[str, Term] = {}
    for kernels in products:
        term = Term("*".join(k.covariate for k in kernels), kernels)
        if len(set(term.covariates)) < len(kernels):
            raise InputError(f"The product {term} uses a column twice. Keep one of its kernels.")
        if any(set(kernels) == set(other.kernels) for other in terms.values()):
            raise InputError(f"The term {term} is in the formula twice. Remove one.")
        reserved = term.name in (*terms, NOISE, INTERCEPT.name, "discrete")
        if reserved or any(isinstance(kernel, Constant) for kernel in kernels):
            term = Term(str(term), kernels)
        terms[term.name] = term
    if not terms:
        raise InputError("A model needs at least one term, such as categorical(id).")
    return list(terms.values())
