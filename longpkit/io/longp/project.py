"""A project of the original LonGP, as the settings of an Analysis."""

from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from longpkit.errors import InputError, unknown
from longpkit.io.longp.syntax import Line, read_lines
from longpkit.io.longp.templates import KernelFiles

_FILES = ("inputX", "inputY", "kernelFile", "priorFile")
_SELECTION: dict[str, tuple[str, Callable[[Line, str], Any]]] = {
    "looCutOff": ("loo_threshold", Line.number),
    "scvCutOff": ("scv_threshold", Line.number),
    "comVarCutOff": ("prune_below", Line.number),
    "nBBSample": ("bootstrap_draws", Line.whole),
    "discreteCovariateInteraction": ("discrete_products", Line.flag),
}
_HONOURED = {*_FILES, *_SELECTION, "varIndex", "nConVar", "nBinVar", "delInterTerms"}
_NO_EFFECT = {
    "resDir": "results go to the output folder of the run",
    "maxRunTime": "a run is not timed",
    "maxIdleTime": "no worker waits for tasks",
    "genTestX": "reports and `predict` need no test grid",
    "plotFigure": "every report has its figures",
}
_SMOOTH = ("se", "periodic", "warped")


def project_settings(path: Path) -> dict[str, Any]:
    """The keyword arguments of the Analysis that a parameter file describes."""
    lines = read_lines(path)
    settings = {key: line for line in lines if line.kind != "varIndex" for key in line.values}
    for key in _FILES:
        if key not in settings:
            raise InputError(f"{path.name} has no {key}=... line. Is it LonGP's parameter file?")
    files = {key: _locate(settings[key], key, path) for key in _FILES}
    kernels = KernelFiles(files["kernelFile"], files["priorFile"])
    variables = _variables(lines, path.name)
    covariates = {name: kernels.covariate(line) for name, line in variables.items()}
    smooth = [name for name, table in covariates.items() if table["kernel"] in _SMOOTH]
    _check_counts(settings, len(smooth), len(covariates) - len(smooth), path.name)
    subject, time = list(covariates)[-1], _time(settings, list(covariates), smooth)

    selection: dict[str, Any] = {"prune_below": 0.0}  # The original prunes only when told to.
    for key, (ours, read) in _SELECTION.items():
        if key in settings:
            selection[ours] = read(settings[key], key)
    if "delInterTerms" in settings:
        selection["barred"] = _barred(settings["delInterTerms"], list(covariates))
    barred = [set(product.split("*")) for product in selection.get("barred", ())]
    pairs = [
        (first, second)
        for first in smooth
        for second in covariates
        if second not in smooth and covariates[first]["interact"] and covariates[second]["interact"]
        if {first, second} not in barred and (second != subject or first == time)
    ]
    terms = [(name,) for name in smooth] + pairs
    in_columns = {key: settings[key].flag("isCol") for key in ("inputX", "inputY")}
    return {
        "subject": subject,
        "time": time,
        "samples": {"file": files["inputX"]},
        "targets": {"file": files["inputY"], "header": in_columns["inputY"]},
        "layout": {"targets_in": "columns" if in_columns["inputY"] else "rows"},
        "preparation": {"log": "none"},
        "covariates": covariates,
        "priors": _priors(kernels, variables, terms),
        "preset": "longp",
        "selection": selection,
        "from_longp": True,
        "ignored": [
            *(
                f"{key}={settings[key].text(key)} does not exist, so {file} is read."
                for key, file in files.items()
                if not file.as_posix().endswith(PureWindowsPath(settings[key].text(key)).as_posix())
            ),
            *_ignored(lines, kernels, covariates, subject),
        ],
    }


def _locate(line: Line, key: str, parameter_file: Path) -> Path:
    """Paths start where the original was started, which is one of the file's ancestors."""
    written = PureWindowsPath(line.text(key))  # This reads either kind of slash.
    tries = [folder / written.as_posix() for folder in parameter_file.parents]
    # A project that was moved or renamed still has its files in the same places within it.
    parts = written.parts
    near = list(parameter_file.parents)[:3]
    tries += [folder.joinpath(*parts[at:]) for at in range(1, len(parts)) for folder in near]
    for file in tries:
        try:
            if file.is_file():
                return file
        except OSError, ValueError:
            continue
    raise line.error(
        f"{line.text(key)} is not in {parameter_file.parent} or any folder above it. "
        "Copy the file there, or correct the path."
    )


def _variables(lines: list[Line], name: str) -> dict[str, Line]:
    rows = sorted(
        (line for line in lines if line.kind == "varIndex"), key=lambda x: x.whole("varIndex")
    )
    if len(rows) < 2:
        raise InputError(f"{name} needs a varIndex line for the time and one for the subject id.")
    variables: dict[str, Line] = {}
    for index, line in enumerate(rows, 1):
        if line.whole("varIndex") != index or line.text("varName") in variables:
            raise line.error(
                "number the covariates 1, 2, 3 and so on, each with a name of its own."
            )
        variables[line.text("varName")] = line
    return variables


def _check_counts(settings: dict[str, Line], smooth: int, discrete: int, name: str) -> None:
    if not smooth or not discrete:
        raise InputError(f"{name} needs a continuous covariate for the time, and the id last.")
    for key, number, kind in (("nConVar", smooth, "continuous"), ("nBinVar", discrete, "discrete")):
        if key in settings and settings[key].whole(key) != number:
            raise settings[key].error(
                f"the varIndex lines have {number} {kind} kernels. Correct {key}."
            )


def _time(settings: dict[str, Line], covariates: list[str], smooth: list[str]) -> str:
    index = settings["ageInd"].number("ageInd", 1) if "ageInd" in settings else 1
    return next((name for name in smooth if covariates.index(name) + 1 == index), smooth[0])


def _barred(line: Line, covariates: list[str]) -> list[str]:
    products = []
    for written in filter(str.strip, line.values["delInterTerms"].split(",")):
        factors = [factor.strip() for factor in written.split("*")]
        if len(set(factors)) != 2 or len(factors) != 2:
            raise line.error(f"write each term of delInterTerms as a*b, not {written!r}.")
        for factor in set(factors) - set(covariates):
            raise line.error(str(unknown("covariate", factor, covariates)))
        products.append("*".join(factors))
    return products


def _priors(
    kernels: KernelFiles, variables: dict[str, Line], terms: Sequence[tuple[str, ...]]
) -> dict[str, Any]:
    """By role, from the first kernel, and by term wherever another kernel's row differs."""
    priors = {
        "discrete_variance": kernels.prior(kernels.named("co"), "constSigma2"),
        "noise_variance": kernels.prior(kernels.named("lik"), "sigma2"),
    }
    for term in terms:
        row = kernels.row_of(variables[term[0]])
        for role, parameter in (("lengthscale", "lengthScale"), ("variance", "magnSigma2")):
            prior = kernels.prior(row, parameter)
            if priors.setdefault(role, prior) != prior:
                priors[f"{'*'.join(term)}_{role}"] = prior
    return priors


def _ignored(
    lines: list[Line], kernels: KernelFiles, covariates: dict[str, dict[str, Any]], subject: str
) -> list[str]:
    kinds = dict.fromkeys(line.kind for line in lines if line.kind not in _HONOURED)
    said = [f"{k} is ignored: {_NO_EFFECT.get(k, 'it is no setting of LonGP')}." for k in kinds]
    used = {table["kernel"] for table in covariates.values()}
    if "warped" in used:
        said.append("The warp's c is ignored: it cancels when the covariate is standardised.")
    if "periodic" in used:
        said.append("period is in its covariate's own unit; the original applies it after scaling.")
    if not covariates[subject]["force"]:
        said.append(f"selected=0 of {subject} is ignored: the subject is in every model.")
    if kernels.has_inter_rows:
        said.append(
            f"The *_inter rows of {kernels.kernel_file} are ignored, as in the original's "
            "reference run: a product takes the priors of its continuous covariate."
        )
    said.append(
        f"Starting values in {kernels.kernel_file} are ignored unless their prior is fixed."
    )
    return said
