"""A whole study in one call: fit what is missing, then bring tables and reports up to date."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from longpkit.batch.dataset import make_dataset
from longpkit.batch.fit_job import fit_target
from longpkit.batch.folder import RunFolder, open_folder
from longpkit.batch.longp_tables import check_longp_folder, write_longp_tables
from longpkit.batch.plan import Plan, fingerprint, make_plan
from longpkit.batch.workers import Failure, Job, LocalWorkers, Workers
from longpkit.core.gp.solver.compiling import compile_once
from longpkit.core.screen.screening import screen
from longpkit.core.storage import netcdf_bytes
from longpkit.errors import InputError
from longpkit.io.analysis import Analysis
from longpkit.io.gene_sets import GeneSets, read_gene_sets
from longpkit.notes import count
from longpkit.options import check_jobs
from longpkit.reports import run_files
from longpkit.reports.downloads import effects_csv, results_csv, results_workbook
from longpkit.reports.finished_run import Run, study_dataset
from longpkit.reports.index import index_page
from longpkit.reports.supplement import gene_set_attrs
from longpkit.study.study import Study

if TYPE_CHECKING:
    from longpkit.batch.report_job import Reports


def run(
    analysis: str | Path | Analysis | Study,
    folder: str | Path,
    *,
    targets: str | Iterable[str] | None = None,
    jobs: int | None = None,
    screen_only: bool = False,
    reports: bool = True,
    template: str | Path | None = None,
    gene_sets: GeneSets | None = None,
    client: Any = None,
    replace: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Screen every target, fit each with what that taught, and write tables, reports and an index.

    Calling it again resumes: only what is missing is fitted. A target that fails is listed in
    the result's `failures`, and the rest finish.

    Args:
        analysis: An analysis file, an `Analysis` or a `Study`.
        targets: Ids or gene names to fit; by default all. The screen always covers all.
        screen_only: Stop after the screen, with its tables and index.
        jobs: How many local processes; by default one per core.
        template: A notebook to use for the reports, in place of the built-in one.
        gene_sets: A GMT file or a dict, whose sets are tested for an excess of findings.
        client: A Dask `Client`, or a scheduler's address, to work there instead.
        replace: Discard results of other data or settings, which are otherwise refused.
        quiet: Show no progress and no notes.
        **options: Arguments of `select`, such as `covariates`, `preset` and `seed`. They take
            precedence over the analysis file.
    """
    check_jobs(jobs)
    if jobs is not None and client is not None:
        raise InputError("jobs counts local processes. With a Dask scheduler, leave it out.")
    if template is not None and not reports:
        raise InputError("A template is for reports. Leave it out, or turn reports on.")
    maker = _reports(template) if reports and not screen_only else None
    if gene_sets is not None:
        read_gene_sets(gene_sets)  # A bad file should not cost a screen.
    plan = make_plan(analysis, targets, options)
    say: Callable[[str], None] = (lambda _: None) if quiet else partial(print, file=sys.stderr)
    for sentence in [*(f"Caution: {warning}" for warning in plan.study.warnings), *plan.ignored]:
        say(sentence)
    if plan.inferred:
        kernels = (f"{n} ({plan.options['covariates'][n]['kernel']})" for n in plan.covariates)
        say(f"Covariates inferred from the columns: {', '.join(kernels)}.")
    with (
        closing(_workers(jobs, client, say)) as workers,
        open_folder(Path(folder).expanduser().absolute(), say) as store,
    ):
        return _Runner(plan, store, workers, say, quiet, jobs, gene_sets).finish(
            maker, replace, screen_only
        )


def _reports(template: str | Path | None) -> Reports:
    from longpkit.batch.report_job import Reports  # Jupyter's libraries are slow to import
    from longpkit.reports.report import TEMPLATE

    return Reports(template or TEMPLATE)


def _workers(jobs: int | None, client: Any, say: Callable[[str], None]) -> Workers:
    if client is None:
        return LocalWorkers(jobs)
    from longpkit.batch.cluster import DaskWorkers

    return DaskWorkers(client, say)


@dataclass
class _Runner:
    plan: Plan
    store: RunFolder
    workers: Workers
    say: Callable[[str], None]
    quiet: bool
    jobs: int | None
    gene_sets: GeneSets | None
    failures: dict[str, str] = field(default_factory=dict)

    def finish(self, reports: Reports | None, replace: bool, screen_only: bool) -> Run:
        """Screen, publish, and then fit and report: first the findings, and then the rest."""
        plan, store = self.plan, self.store
        longp = plan.analysis if plan.analysis and plan.analysis.from_longp else None
        if longp:
            check_longp_folder(store.path, longp)
        self._resume(replace)
        found = self._publish()
        if screen_only:
            return found
        missing = [target for target in plan.targets if target not in self.records]
        if done := len(plan.targets) - len(missing):
            self.say(f"{done:,} of {count(len(plan.targets), 'target')} already fitted.")
        if missing:
            self.say(f"Every q-value is in {store.path / run_files.INDEX} now. The fits follow.")
        for title, targets in self._stages().items():
            if self._fit(f"Fitting {title}", targets):
                found = self._publish()
            if reports and self._report(f"Reports of {title}", targets, found, reports):
                found = self._publish()
        if longp:
            fitted = (t for t in found.targets if t in self.records)
            write_longp_tables(store.path, longp, ((t, found.load(t)) for t in fitted))
        return found

    def _resume(self, replace: bool) -> None:
        """Take up the fits and the screen that are still right."""
        plan, store = self.plan, self.store
        records = store.resume(plan, replace)
        self.others = len(records.keys() - plan.fingerprints.keys())
        if self.others:
            self.say(f"The folder also keeps {count(self.others, 'target')} that this study lacks.")
        self.records = {t: record for t, record in records.items() if t in plan.fingerprints}
        # Before anything else, so that outdated q-values cannot outlast an interruption.
        stale = [t for t, record in self.records.items() if record["screen"] != plan.screen_stamp]
        if stale:
            self.say(f"Other targets changed, and so did the screen that {len(stale):,} fits used.")
        for target in stale:
            store.forget(target)
            del self.records[target]
        if (stored := store.stored_screen(plan.screen_stamp)) is None:
            self.say(f"Screening {count(len(plan.fingerprints), 'target')}.")
            stored = screen(plan.whole, jobs=self.jobs, **plan.options)
            store.save_screen(stored, plan.screen_stamp)
        self.screen, self.enriched = stored, gene_set_attrs(stored, self.gene_sets)

    def _stages(self) -> dict[str, list[str]]:
        """Most targets follow time, so its findings only lead the rest."""
        rows, wanted = self.screen.findings(), dict.fromkeys(self.plan.targets)
        first = rows["target"][rows["covariate"] != self.plan.study.time]
        findings = dict.fromkeys(target for target in first if target in wanted)
        rest = dict.fromkeys(target for target in [*rows["target"], *wanted] if target in wanted)
        return {"findings": list(findings), "the rest": [t for t in rest if t not in findings]}

    def _fit(self, stage: str, targets: list[str]) -> bool:
        """Add the missing records, or the reasons for their failing. False if none was missing."""
        plan = self.plan
        missing = [target for target in targets if target not in self.records]
        if missing:
            compile_once()  # here, or every worker would
        jobs = (
            (
                t,
                partial(
                    fit_target, plan.study.with_targets([t]), t, self.screen.only(t), plan.options
                ),
            )
            for t in missing
        )
        for target, result in self._work(stage, jobs, len(missing), len(targets)):
            if isinstance(result, Failure):
                self.failures[target] = result.reason
            else:
                stamps = {"fingerprint": plan.fingerprints[target], "screen": plan.screen_stamp}
                self.records[target] = result[0] | stamps
                self.store.save_fit(target, self.records[target], result[1])
        return bool(missing)

    def _report(self, stage: str, targets: list[str], found: Run, reports: Reports) -> bool:
        """Write the reports that are missing or from another template. False if none was."""
        store, fitted = self.store, [target for target in targets if target in self.records]
        stamps = {t: f"{fingerprint(found.context(t))}-{reports.stamp}" for t in fitted}
        due = {t: stamp for t, stamp in stamps.items() if store.report_stamp(t) != stamp}
        for target, page in self._work(stage, reports.jobs(found, due), len(due), len(stamps)):
            if isinstance(page, Failure):
                self.failures[target] = f"Fitted, but its report failed: {page.reason}"
            elif not store.save_report(target, page):
                self.failures[target] = (
                    "Fitted, but a file that is not longpkit's has its report's name."
                )
        return bool(due)

    def _publish(self) -> Run:
        plan, store = self.plan, self.store
        dataset = make_dataset(plan, self.screen, self.records, self.failures, store.files)
        dataset.attrs |= self.enriched
        found = Run(store.path, dataset)
        found.screen = self.screen
        kept = [t for t in plan.fingerprints if t in self.records or t in self.failures]
        store.publish(run_files.STUDY, netcdf_bytes(study_dataset(plan.study, kept)))
        store.publish(run_files.DATASET, netcdf_bytes(dataset))
        store.publish(run_files.CSV, results_csv(found))
        store.publish(run_files.EFFECTS, effects_csv(found))
        store.publish(run_files.INDEX, index_page(found, self.others).encode())
        store.publish(run_files.WORKBOOK, results_workbook(found))
        return found

    def _work(
        self, stage: str, jobs: Iterable[tuple[str, Job]], missing: int, total: int
    ) -> Iterator[tuple[str, Any]]:
        watched = sys.stderr.isatty() or hasattr(sys.stderr, "session")  # a terminal or a notebook
        yield from tqdm(
            self.workers.run(jobs),
            stage,
            total,
            initial=total - missing,
            disable=self.quiet or not missing,
            smoothing=0.02,
            miniters=1,
            mininterval=0.2 if watched else 10,  # a log file needs few lines
            bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed} so far, {remaining} left]",
        )
