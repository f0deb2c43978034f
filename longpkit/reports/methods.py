"""A methods paragraph, from what a screen or a run recorded."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from longpkit.core.gp.effects import HIT, shown
from longpkit.core.gp.observations import AS_GIVEN
from longpkit.core.screen.follow_up import SMALLEST_SET
from longpkit.core.screen.screened import Screen
from longpkit.errors import InputError
from longpkit.io.gene_sets import GeneSets
from longpkit.notes import count
from longpkit.reports.finished_run import Run

REFERENCES = {
    "Benjamini and Hochberg 1995": "Journal of the Royal Statistical Society B 57:289",
    "Cheng et al. 2019": "Nature Communications 10:1798",
    "Smyth 2004": "Statistical Applications in Genetics and Molecular Biology 3:3",
    "Timonen et al. 2021": "Bioinformatics 37:1860",
    "Wang et al. 2017": "Annals of Statistics 45:1863",
}
_KERNELS = {
    "se": "a smooth curve",
    "periodic": "a periodic curve",
    "warped": "a change round the event",
    "binary": "a difference between two levels",
    "categorical": "a value for each level",
    "zerosum": "deviations that sum to zero; Timonen et al. 2021",
}
_ROBUST = "Noise was normal, and outlying values were down-weighted"
_LIKELIHOODS = {
    "gaussian": "Noise was normal.",
    "student": f"{_ROBUST}.",
    "censored": f"{_ROBUST}; values beyond a limit of detection were treated as censored.",
    "negative_binomial": "Counts were negative binomial, with size factors as offsets.",
    "poisson": "Counts were Poisson, with size factors as offsets.",
}


def methods_paragraph(result: Screen | Run, gene_sets: GeneSets | None = None) -> str:
    """What a screen or a run did, in a paragraph for a paper, with versions and references. Name
    the `gene_sets` if you tested any. It cannot know how the samples were measured."""
    found = screen_of(result)
    sentences = [*_data(found), *_model(found), *_tests(found)]
    if isinstance(result, Run) and gene_sets is None:
        gene_sets = result.dataset.attrs.get("gene_set_file")
    if gene_sets is not None:
        sentences += _gene_sets(found, gene_sets)
    if isinstance(result, Run):
        sentences += _fits(result)
    facts = found.recorded.facts
    ours, *others = (f"{name} {number}" for name, number in facts["versions"].items())
    sentences.append(f"We used {ours} ({', '.join(others)}), with the seed {facts['seed']}.")
    text = " ".join(sentences)
    cited = [f"{key}, {where}." for key, where in REFERENCES.items() if key in text]
    return f"{text}\n\nReferences: {' '.join(cited)}"


def screen_of(result: Screen | Run) -> Screen:
    """A screen itself, or a run's."""
    if not isinstance(result, Screen | Run):
        raise InputError(f"Give what lk.screen or lk.run returns, not a {type(result).__name__}.")
    if (found := result.screen if isinstance(result, Run) else result) is None:
        raise InputError("This run is of longpkit 0.1, which had no screen. Run it again.")
    return found


def _listed(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def _data(found: Screen) -> Iterator[str]:
    record = found.recorded
    facts, preparation = record.facts, record.facts["preparation"]
    visits = record.schedule[facts["subject"]].value_counts().loc[lambda n: n > 0]
    each = " to ".join(dict.fromkeys(str(number) for number in (visits.min(), visits.max())))
    who = f" from {count(len(visits), 'subject')} ({each} each)" * facts["has_subjects"]
    scale = "as measured" if facts["unit"] == AS_GIVEN else f"on the {facts['unit']} scale"
    scale = f"after a {facts['log']} transform" if facts["log"] else scale
    samples = count(len(record.schedule), "sample")
    yield f"We analysed {count(len(record.labels), 'target')} in {samples}{who}, {scale}."
    if added := preparation["pseudocount"]:
        yield f"A pseudocount of {added:g} was added before the log."
    if preparation["nonpositive"] == "half_minimum":
        yield "Any values of zero or less were set to half the smallest positive value."
    if least := preparation["min_observed"]:
        yield f"Targets measured in under {least:.0%} of the samples had been left out."
    if facts["missing"]:
        fate = "modelled as censored" if found.likelihood == "censored" else "left out"
        yield f"Missing values ({100 * facts['missing']:.2g}%) were {fate}, and not imputed."
    if untested := len(record.labels) - found.details.dropna(subset="size")["target"].nunique():
        yield f"For {count(untested, 'target')} the values were too few or too flat to model."


def _term(name: str, table: dict[str, Any]) -> str:
    notes = [_KERNELS.get(table["kernel"], table["kernel"])]
    notes += [f"{key} {shown(table[key])}" for key in ("period", "steepness") if table.get(key)]
    notes += ["in only some subjects; Timonen et al. 2021"] * bool(table.get("heterogeneous"))
    notes += ["with an uncertain onset; Timonen et al. 2021"] * bool(table.get("onset"))
    return f"{name} ({', '.join(notes + ['adjusted for, not tested'] * table['force'])})"


def _model(found: Screen) -> Iterator[str]:
    facts = found.recorded.facts
    terms = [_term(*pair) for pair in found.covariates.items() if pair[0] != facts["subject"]]
    terms += [" × ".join(pair) for pair in facts["products"]]
    if facts["has_subjects"]:
        terms.append("each subject's own level" + " and course" * facts["has_time"])
    yield (
        "Each target was modelled as an additive Gaussian process (Cheng et al. 2019), with terms "
        f"for {_listed(terms or ['the mean'])}."
    )
    usual = f"The likelihood was {found.likelihood.replace('_', ' ')}."
    yield _LIKELIHOODS.get(found.likelihood, usual)
    if found.likelihood_reason:
        yield f"That likelihood was used because {found.likelihood_reason}."
    if not found.pooled:
        return
    if factors := found.factors.shape[1]:
        yield (
            f"We estimated {count(factors, 'hidden factor')} from what the design left unexplained "
            "(after Wang et al. 2017), which entered every test"
            + f" but that of {facts['time']}" * (facts["time"] in found.covariates)
            + "."
        )
    else:
        yield "No hidden factor stood out from chance."
    if found.visits.shape[1]:
        yield "The visit's number entered as a random effect."
    yield (
        "Samples were weighted by their estimated precision, and priors for the variances (after "
        "Smyth 2004) and the effects were learned from all targets."
    )


def _tests(found: Screen) -> Iterator[str]:
    record = found.recorded
    if found.pooled:
        decoys = count(record.arrays.sizes["decoy"], "relabelling")
        null = f"pooled over targets from {decoys} of the subjects, each with its own factors"
    else:
        null = "simulated for each target alone, by rotating its whitened residuals"
    yield f"Each covariate was tested by a Bayes factor, against a null distribution {null}."
    for name in found.recorded.facts.get("searched", ()):
        yield (
            f"For {name}, a test that only two or more subjects respond was joined with it, with a "
            "null from giving the events to the other subjects."
        )
    tested = found.details.dropna(subset="q").groupby("covariate", sort=False)["q"]
    counts = [f"{(q <= HIT).sum():,} of {len(q):,} for {name}" for name, q in tested]
    yield (
        "The false discovery rate was controlled for each covariate (Benjamini and Hochberg 1995), "
        f"and effects with q ≤ {HIT} were called findings: {_listed(counts or ['none'])}."
    )
    yield "Effect sizes are posterior means with 95% credible intervals."
    if len(found.findings()):
        yield (
            "A finding was called clear where a simultaneous 95% band excluded zero. Findings were "
            "grouped by shape with a normal mixture that allows for each curve's uncertainty, "
            "with the number of groups chosen by BIC."
        )


def _gene_sets(found: Screen, sets: GeneSets) -> Iterator[str]:
    source = f" from {Path(sets).name}" if sets and isinstance(sets, str | Path) else ""
    if found.pooled and len(found.findings()):
        yield (
            f"Gene sets{source} with at least {SMALLEST_SET} tested members were examined for an "
            "excess of findings, in all and by pattern, against the tested targets as background. "
            "Their null came from the same relabellings, standardised by set and pooled over sets."
        )


def _fits(run: Run) -> Iterator[str]:
    table, options = run.table[run.table["model"] != ""], run.options
    if table.empty:
        return
    how = "their posterior probabilities of inclusion"
    if options["method"] == "stepwise":
        how = (
            f"forward selection, at thresholds of {options['loo_threshold']:g} with a sample left "
            f"out and {options['scv_threshold']:g} with a subject left out"
        )
    yield (
        f"For {count(len(table), 'target')}, covariates were then chosen by {how}, and the chosen "
        f"model was fitted by MCMC; {(table['convergence'] == 'converged').sum():,} converged "
        "(R-hat ≤ 1.1)."
    )
    if options["preset"]:
        yield "These fits used the model and the priors of Cheng et al. 2019."
    if options["priors"]:
        yield f"Priors were set for {_listed(options['priors'])}."
