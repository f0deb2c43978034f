"""The demo: a simulated study, saved as a user's files would be, and run like any other."""

from pathlib import Path

from longpkit.batch.running import run
from longpkit.datasets.proteins import demo_study, simulate_study
from longpkit.errors import InputError
from longpkit.files import write_whole
from longpkit.io.analysis import Analysis
from longpkit.io.sources import Source
from longpkit.reports.finished_run import Run


def run_demo(folder: Path, size: int | None = None, jobs: int | None = None) -> Run:
    """Write a study of `size` proteins, or eight showpieces, to `folder`/data, and analyse it."""
    study = (
        demo_study()
        if size is None
        else simulate_study(size, effect_share=0.4, effect_size=2.5, subjects=24, visits=8)
    )
    data = folder.absolute() / "data"
    analysis = Analysis(
        subject=study.subject,
        time=study.time,
        samples=Source(file=data / "samples.csv"),
        targets=Source(file=data / "proteins.csv"),
        labels=Source(file=data / "genes.csv"),
        covariates=study.covariates,
    )
    tables = {
        "samples.csv": study.samples,
        "proteins.csv": study.targets.round(4),
        "genes.csv": study.labels.rename("gene").rename_axis("protein").reset_index(),
        "truth.csv": study.truth.reset_index(),
    }
    texts = {name: table.to_csv(index=False, lineterminator="\n") for name, table in tables.items()}
    texts["analysis.toml"] = analysis.to_toml(data)
    files = {data / name: text.encode() for name, text in texts.items()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists, and is not this demo's. Choose another folder with -o."
            )
    for path, content in files.items():
        write_whole(path, content)
    return run(data / "analysis.toml", folder, jobs=jobs)
