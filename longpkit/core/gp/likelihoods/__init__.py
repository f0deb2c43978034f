"""How measurements scatter round a model. Each likelihood is declared once, here."""

from longpkit.core.gp.likelihoods.base import Likelihood
from longpkit.core.gp.likelihoods.continuous import Censored, Gaussian, Student
from longpkit.core.gp.likelihoods.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    NegativeBinomial,
    Poisson,
)
from longpkit.options import Options
from longpkit.study.study import Study

_KINDS = (Gaussian, Student, Censored, NegativeBinomial, Poisson, Bernoulli, Binomial, BetaBinomial)
LIKELIHOODS: dict[str, Likelihood] = {kind.name: kind() for kind in _KINDS}


def choose_likelihood(study: Study, options: Options) -> Likelihood:
    """The one that was named, or else the preset's, or else the one that suits the study."""
    if options.likelihood != "auto":
        return LIKELIHOODS[options.likelihood]
    return LIKELIHOODS[Gaussian.name if options.preset else study.measurement.likelihood]


def explain_likelihood(study: Study, options: Options) -> str:
    """Why `choose_likelihood` gives what it does, as a clause."""
    if options.likelihood not in ("auto", study.measurement.likelihood):
        return "it is the published method's" if options.preset else "it was asked for"
    chosen = choose_likelihood(study, options).name == study.measurement.likelihood
    return study.measurement.reason if chosen else "it is the published method's"
