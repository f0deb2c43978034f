"""The real proteomics study of the LonGP paper, downloaded on first use."""

from pathlib import Path

import pooch

from longpkit.errors import InputError
from longpkit.io.reading import read_study
from longpkit.study.study import Study

NAME = "liuData.xlsx"
URL = f"https://raw.githubusercontent.com/chengl7/LonGP/master/datasets/{NAME}"
SHA256 = "5f46bd739ba737ca44cdaebff07cc4a12ccf8d5b8f63ddd8aeabefd77b7eea39"
CREDIT = (
    "Data of Liu et al. 2018, Temporal expression profiling of plasma proteins reveals oxidative "
    "stress in early stages of Type 1 Diabetes progression, Journal of Proteomics, as prepared by "
    "Cheng et al. 2019 (github.com/chengl7/LonGP). Cite both if you use them."
)
COVARIATES = {
    "age": "se",
    "seroAge": {"kernel": "warped", "steepness": 0.5},
    "group": "binary",
    "gender": "binary",
}


def liu_study(folder: str | Path | None = None) -> Study:
    """The study of Liu et al. 2018: 1,538 plasma proteins in 21 children, 11 of whom developed
    type 1 diabetes autoimmunity. Its `covariates` are those of the LonGP paper.

    The workbook is downloaded from the LonGP repository once, checked against its SHA-256, and
    kept in `folder`, by default your user cache. A copy that you put there needs no connection.
    """
    file = _workbook(Path(folder or pooch.os_cache("longpkit")).expanduser() / NAME)
    samples, targets, labels = ({"file": file, "sheet": sheet} for sheet in ("X", "Y", "info"))
    study = read_study(
        samples, targets, subject="id", time="age", labels=labels, covariates=COVARIATES
    )
    study.notes.insert(0, CREDIT)
    return study


def _workbook(path: Path) -> Path:
    if path.exists():
        # pooch would replace it, and it may be a copy that the user has edited.
        if pooch.file_hash(str(path)) != SHA256:
            raise InputError(
                f"{path} is not the published workbook. Move it away, or name another folder."
            )
        return path
    way_out = f"Try again, or save {URL} in {path.parent} yourself."
    try:
        return Path(pooch.retrieve(URL, SHA256, path.name, path.parent))
    except OSError as error:
        raise OSError(f"The study could not be downloaded ({error}). {way_out}") from error
    except ValueError as error:
        raise OSError(
            f"The download has the wrong checksum, and was discarded. {way_out}"
        ) from error
