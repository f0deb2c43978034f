"""A whole study in one call: fit what is missing, then bring tables and reports up to date."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from longpkit.batch.dataset import make_dataset
from longpkit.batch.fit_job import fit_target
from longpkit.batch.folder import Record, RunFolder, open_folder
from longpkit.batch.longp_tables import check_longp_folder, write_longp_tables
from longpkit.batch.plan import Plan, fingerprint, make_plan
from longpkit.batch.workers import Failure, Job, LocalWorkers, Workers
from longpkit.core.gp.solver.compiling import compile_once
from longpkit.errors import InputError
from longpkit.io.analysis import Analysis
from longpkit.notes import count
from longpkit.reports import run_files
from longpkit.reports.downloads import results_csv, results_workbook
from longpkit.reports.finished_run import Run, netcdf_bytes, study_dataset
from longpkit.reports.index import Index
from longpkit.study.study import Study

if TYPE_CHECKING:
    from longpkit.batch.report_job import Reports


def run(
    analysis: str | Path | Analysis | Study,
    folder: str | Path,
    *,
    targets: str | Iterable[str] | None = None,
    jobs: int | None = None,
    reports: bool = True,
    template: str | Path | None = None,
    client: Any = None,
    replace: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Select covariates for every target, and write q-values, tables, reports and an index.

    Calling it again resumes: only what is missing is fitted. A target that fails is listed in
    the result's `failures`, and the rest finish.

    Args:
        analysis: An analysis file, an `Analysis` or a `Study`.
        targets: Ids or gene names; by default all. The q-values refer to this set.
        jobs: How many local processes; by default one per core.
        template: A notebook to use for the reports, in place of the built-in one.
        client: A Dask `Client`, or a scheduler's address, to work there instead.
        replace: Discard results of other data or settings, which are otherwise refused.
        quiet: Show no progress and no notes.
        **options: Arguments of `select`, such as `covariates`, `method` and `seed`. They take
            precedence over the analysis file.
    """
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs must be a whole number of at least 1, not {jobs!r}.")
    if jobs is not None and client is not None:
        raise InputError("jobs counts local processes. With a Dask scheduler, leave it out.")
    if template is not None and not reports:
        raise InputError("A template is for reports. Leave it out, or turn reports on.")
    maker = _reports(template) if reports else None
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
        return _Runner(plan, store, workers, say, quiet).finish(maker, replace)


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

    def finish(self, reports: Reports | None, replace: bool) -> Run:
        plan, store = self.plan, self.store
        longp = plan.analysis if plan.analysis and plan.analysis.from_longp else None
        if longp:
            check_longp_folder(store.path, longp)
        records = store.resume(plan, replace)
        if others := len(records.keys() - plan.targets):
            self.say(f"The folder also keeps {count(others, 'other target')} from earlier runs.")
        failures = self._fit(records)
        found = Run(store.path, make_dataset(plan, records, failures, store.files))
        stamps = {t: fingerprint(found.context(t)) for t in plan.targets if t in records}
        # Before anything else, so that outdated q-values cannot outlast an interruption.
        for target in plan.targets:
            stamp = store.report_stamp(target)
            if stamp is not None and stamp.partition("-")[0] != stamps.get(target):
                store.remove_report(target)
        store.publish(run_files.STUDY, netcdf_bytes(study_dataset(plan.study)))
        index = Index(found, others)
        self._publish(found, index)
        if longp:
            write_longp_tables(store.path, longp, ((t, found.load(t)) for t in stamps))
        if reports is None:
            return found
        if failed := self._report(found, reports, stamps):
            found = Run(store.path, make_dataset(plan, records, failures | failed, store.files))
            self._publish(found, index)
        else:
            store.publish(run_files.INDEX, index.page(found).encode())
        return found

    def _fit(self, records: dict[str, Record]) -> dict[str, str]:
        """Add the missing records, and give the reason for each that stays missing."""
        plan, failures = self.plan, {}
        missing = [target for target in plan.targets if target not in records]
        if done := len(plan.targets) - len(missing):
            self.say(f"{done:,} of {count(len(plan.targets), 'target')} already fitted.")
        if missing:
            compile_once()  # here, or every worker would
        jobs = (
            (t, partial(fit_target, plan.study.with_targets([t]), t, plan.options)) for t in missing
        )
        for target, result in self._work("Fitting", jobs, len(missing), len(plan.targets)):
            if isinstance(result, Failure):
                failures[target] = result.reason
            else:
                records[target] = result[0] | {"fingerprint": plan.fingerprints[target]}
                self.store.save_fit(target, records[target], result[1])
        return failures

    def _report(self, found: Run, reports: Reports, stamps: dict[str, str]) -> dict[str, str]:
        """Write the reports that are missing or from another template, findings first."""
        store, failures = self.store, {}
        wanted = {t: f"{stamps[t]}-{reports.stamp}" for t in [*found.hits().index, *stamps]}
        due = {t: stamp for t, stamp in wanted.items() if store.report_stamp(t) != stamp}
        for target, page in self._work("Reports", reports.jobs(found, due), len(due), len(stamps)):
            if isinstance(page, Failure):
                failures[target] = f"Fitted, but its report failed: {page.reason}"
            elif not store.save_report(target, page):
                failures[target] = (
                    "Fitted, but a file that is not longpkit's has its report's name."
                )
        return failures

    def _publish(self, found: Run, index: Index) -> None:
        self.store.publish(run_files.DATASET, netcdf_bytes(found.dataset))
        self.store.publish(run_files.CSV, results_csv(found))
        self.store.publish(run_files.INDEX, index.page(found).encode())
        self.store.publish(run_files.WORKBOOK, results_workbook(found))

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
