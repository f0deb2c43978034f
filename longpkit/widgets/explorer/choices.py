"""What the user has chosen: covariates, kernels, barred products, priors and selection settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import pandas as pd

from longpkit.core.gp.model.kernels import (
    KERNELS,
    Binary,
    Categorical,
    Constant,
    Kernel,
    Periodic,
    make_kernel,
)
from longpkit.core.gp.model.prior_families import DEFAULT_PRIORS, LONGP_PRIORS, Prior, make_priors
from longpkit.core.gp.model.terms import Model, settle
from longpkit.core.selection.candidates import Candidates, Covariate
from longpkit.options import Options
from longpkit.study.covariates import infer_covariates, unusable_columns
from longpkit.study.levels import on_level
from longpkit.study.study import Study

# A discrete kernel on a numeric column with more values than this is surely a slip.
MOST_CODES = 20
QUICK_TERMS = 12


@dataclass(frozen=True)
class Choices:
    """The settings of one analysis. Each change returns a checked copy, or raises InputError.

    A covariate that is left out keeps its kernel, bars and priors for when it comes back, and
    a kernel that is replaced keeps its settings in `earlier`.
    """

    study: Study = field(compare=False, repr=False)
    covariates: dict[str, Covariate]
    left_out: frozenset[str] = frozenset()
    barred: frozenset[frozenset[str]] = frozenset()
    priors: dict[str, Prior] = field(default_factory=dict)
    settings: Options = field(default_factory=lambda: Options(method="inclusion"))
    earlier: dict[tuple[str, str], Kernel] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, study: Study, options: Mapping[str, Any] | None = None) -> Choices:
        """From the keyword arguments of `select`. Other usable columns start as left out."""
        used = Candidates(study, given := Options(**options or {}))
        others = {
            name: Covariate.read(name, table)
            for name, table in infer_covariates(study).items()
            if name not in used.covariates
        }
        pairs = frozenset(map(frozenset, used.barred))
        covariates = used.covariates | others
        subject = covariates.pop(study.subject)
        if isinstance(subject.kernel, Constant):  # selection's own stand-in, which is no choice
            subject = replace(subject, kernel=Categorical(study.subject))
        covariates[study.subject] = subject
        # "auto" stays as it is, so that it follows the data when they are read in another way.
        settings = used.options.replace(
            covariates=None, priors=None, barred=[], likelihood=given.likelihood
        )
        priors = make_priors(used.options.priors)
        return cls(study, covariates, frozenset(others), pairs, priors, settings)

    def carried_to(self, study: Study) -> Choices:
        """These choices for the same data read again. New covariates are offered."""
        fresh = Choices.of(study, {"covariates": infer_covariates(study)})
        if (study.subject, study.time) != (self.study.subject, self.study.time):
            return replace(fresh, priors=self.priors, settings=self.settings)
        sources = study.preparation.source_columns - self.study.preparation.source_columns
        kept = {k: v for k, v in self.covariates.items() if k in study.samples and k not in sources}
        # With another time origin, a visit's label may have come to repeat the time.
        now_unusable = unusable_columns(study).keys() - unusable_columns(self.study).keys()
        return replace(
            self,
            study=study,
            covariates=fresh.covariates | kept,
            left_out=(self.left_out | now_unusable) & set(kept),
        )

    def trimmed(self) -> Choices:
        """With covariates left out until the model is quick: curves first, then the later ones."""
        choices, fixed = self, (self.study.subject, self.study.time)
        kernels = {name: c.kernel for name, c in self.covariates.items() if name not in fixed}
        costly = {name: kernel.continuous and kernel.interacts for name, kernel in kernels.items()}
        for name in sorted(costly, key=costly.__getitem__)[::-1]:
            if len(choices.model().terms) > QUICK_TERMS:
                choices = choices.with_use(name, "out")
        return choices

    def options(self) -> dict[str, Any]:
        """The keyword arguments of `select`, without the settings that are at their default."""
        products = [pair for pair in self.products() if frozenset(pair) in self.barred]
        options = {
            "covariates": self._tables(),
            "priors": {key: prior.as_table() for key, prior in self.model().given_priors.items()},
            "barred": ["*".join(pair) for pair in products],
        }
        changed = self.settings.model_dump(exclude_defaults=True)
        explicit = {"method": self.settings.method, "seed": self.settings.seed}
        return {key: value for key, value in options.items() if value} | explicit | changed

    def fit_options(self) -> dict[str, Any]:
        """The settings that `fit` takes beside a model."""
        return self.settings.model_dump(include={"seed", "likelihood"})

    def model(self) -> Model:
        """The model with every covariate that is offered or forced."""
        products = [p for p in self._products if {k.covariate for k in p} not in self.barred]
        keys = Model(products).roles.keys() | DEFAULT_PRIORS.keys()
        priors = {key: prior for key, prior in self.priors.items() if key in keys}
        return Model(products, priors, self.settings.preset, self.study.subject)

    def products(self) -> list[tuple[str, ...]]:
        """The pairs of covariates that may interact, barred or not."""
        return [tuple(k.covariate for k in p) for p in self._products if len(p) > 1]

    def use(self, name: str) -> str:
        """One of "out", "offer" and "force"."""
        if name in self.left_out:
            return "out"
        return "force" if self.covariates[name].force else "offer"

    def kernels_for(self, name: str) -> list[str]:
        """The kernels that suit a column."""
        column, subject = self.study.samples[name], name == self.study.subject
        smooth = pd.api.types.is_numeric_dtype(column) and column.nunique() > 2 and not subject
        discrete = not smooth or column.nunique() <= MOST_CODES
        return [
            key
            for key, kind in KERNELS.items()
            if key == self.covariates[name].kernel.name
            or ((smooth if kind.continuous else discrete) and not (subject and kind is Binary))
        ]

    def with_use(self, name: str, use: str) -> Choices:
        left_out = self.left_out | {name} if use == "out" else self.left_out - {name}
        return replace(self, left_out=left_out)._with(name, force=use == "force")

    def with_kernel(self, name: str, kernel: str) -> Choices:
        """Another kernel. Settings that it cannot do without get a first value, to be edited."""
        kind, column = KERNELS[kernel], self.study.samples[name]
        settings: dict[str, Any] = {}
        if kind is Periodic:
            settings["period"] = float(f"{(column.max() - column.min()) / 2:.2g}")
        elif kind is Binary:
            settings["on"] = on_level(column)
        # Whether it interacts follows the kernel, unless the user has said otherwise or has asked
        # for a curve per subject, which is a product.
        before = self.covariates[name]
        if before.by_subject or before.interact != before.kernel.interacts:
            settings["interact"] = before.interact
        made = Covariate.read(name, {"kernel": kernel, **settings})
        earlier = self.earlier | {(name, before.kernel.name): before.kernel}
        return replace(self, earlier=earlier)._with(
            name, kernel=earlier.get((name, kernel), made.kernel), interact=made.interact
        )

    def with_kernel_setting(self, name: str, setting: str, value: Any) -> Choices:
        """None puts the setting back to its default."""
        kernel = self.covariates[name].kernel
        return self._with(
            name, kernel=make_kernel(kernel.name, name, kernel.settings | {setting: value})
        )

    def with_interaction(self, name: str, interact: bool) -> Choices:
        return self._with(name, interact=interact)

    def with_product(self, pair: tuple[str, ...], allowed: bool) -> Choices:
        changed = {frozenset(pair)}
        return replace(self, barred=self.barred - changed if allowed else self.barred | changed)

    def prior(self, key: str) -> Prior:
        """The prior in force for a role or a parameter."""
        return (
            (LONGP_PRIORS if self.settings.preset else DEFAULT_PRIORS)
            | self.priors
            | self.model().priors
        )[key]

    def with_prior(self, key: str, prior: Prior | None) -> Choices:
        """None puts the prior back to its role's, or to the default."""
        others = {name: value for name, value in self.priors.items() if name != key}
        return replace(self, priors=others | ({} if prior is None else {key: prior}))

    def with_settings(self, **changes: Any) -> Choices:
        return replace(self, settings=self.settings.replace(**changes))

    def _with(self, name: str, **changes: Any) -> Choices:
        covariate = replace(self.covariates[name], **changes)
        covariate = replace(covariate, kernel=settle(covariate.kernel, self.study))
        return replace(self, covariates=self.covariates | {name: covariate})

    def _tables(self) -> dict[str, dict[str, Any]]:
        """The covariates in use, as short as they can be written."""
        tables = {}
        for name, covariate in self.covariates.items():
            usual = {
                "interact": covariate.kernel.interacts,
                "force": name == self.study.subject,
            }
            if name not in self.left_out:
                table = covariate.as_table().items()
                tables[name] = {key: value for key, value in table if usual.get(key) != value}
        return tables

    @cached_property
    def _products(self) -> list[Any]:
        on_offer = Candidates(self.study, self.settings.replace(covariates=self._tables()))
        return on_offer.products(on_offer.covariates)


def parameters_of(family: type[Prior]) -> list[str]:
    """The names of a prior family's parameters."""
    return [parameter.name for parameter in fields(family)]
