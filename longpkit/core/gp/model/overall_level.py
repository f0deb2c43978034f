"""The constants that a model needs before its group terms can be read as differences."""

from longpkit.core.gp.model.kernels import Binary, Constant, Smooth, ZeroSum
from longpkit.core.gp.model.terms import Model
from longpkit.core.gp.observations import Observations


def model_with_baseline(model: Model, data: Observations) -> Model:
    """The model, plus a constant if it ties a group's level to the target's mean.

    A binary kernel's "off" level and a zero-sum kernel's average are 0 on the centred scale.
    Unless some term can move that level, subject terms take up part of a group difference.
    """
    free_level = any(
        isinstance(kernel, Smooth | Constant) and data.samples[kernel.covariate].notna().all()
        for kernel in (term.kernels[0] for term in model.terms if len(term.kernels) == 1)
    )
    tied = [kernel.covariate for kernel in model.kernels if isinstance(kernel, Binary | ZeroSum)]
    if free_level or not tied:
        return model
    complete = next(name for name in (*tied, data.time) if data.samples[name].notna().all())
    products = [*(term.kernels for term in model.terms), (Constant(complete),)]
    return Model(products, model.given_priors)


def model_with_unlabelled_apart(model: Model, data: Observations) -> Model:
    """The model, plus a twin for the labelled rows of each term whose binary covariate has gaps.

    A binary kernel is 0 both where it is off and where it is missing, so rows without a label
    would otherwise count as controls.
    """
    products = [term.kernels for term in model.terms]
    gappy = [
        k for k in model.kernels if isinstance(k, Binary) and data.samples[k.covariate].hasnans
    ]
    twins = [
        tuple(Constant(k.covariate) if k in gappy else k for k in term.kernels)
        for term in model.terms
        if data.subject not in term.covariates
    ]
    every = list(dict.fromkeys([*products, *twins]))
    return Model(every, model.given_priors) if len(every) > len(products) else model
