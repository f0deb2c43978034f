"""Run jobs on local processes or on Dask, and hand back each result as it comes."""

import os
import pickle
import shutil
import signal
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import loky
import psutil

from longpkit.errors import InputError
from longpkit.startup import ONE_THREAD, guard_imports

Job = Callable[[], Any]


@dataclass(frozen=True)
class Failure:
    """The result of a job that failed for a reason of its own, so that the rest can go on."""

    reason: str


DIED = Failure("Its worker process died each time it was tried, perhaps for lack of memory.")


class Workers(ABC):
    """Something that runs `capacity` jobs at a time. Close it afterwards."""

    capacity: int

    def run(self, jobs: Iterable[tuple[str, Job]]) -> Iterator[tuple[str, Any]]:
        """Each job's name and result, in the order in which they finish."""
        waiting = iter(jobs)
        running: dict[Future[Any], tuple[str, Job, int]] = {}
        finished: list[tuple[str, Any]] = []
        while True:
            for name, job in islice(waiting, self.capacity - len(running)):
                running[self._submit(job)] = name, job, 1
            yield from finished  # only now, so that no worker waits for the disk
            if not running:
                return
            finished = []
            # Windows delivers Ctrl-C only between waits.
            if not (done := wait(running, 0.5, FIRST_COMPLETED).done):
                self._check_waiting()
            for future in done:
                name, job, attempt = running.pop(future)
                result = self._result(future)
                if result is DIED and attempt == 1:
                    running[self._submit(job)] = name, job, 2
                else:
                    finished.append((name, result))

    @abstractmethod
    def close(self) -> None:
        """Abandon what is running, and stop every process that was started."""

    @abstractmethod
    def _submit(self, job: Job) -> Future[Any]: ...

    @abstractmethod
    def _result(self, future: Future[Any]) -> Any:
        """The job's result, or `DIED`."""

    def _check_waiting(self) -> None:  # noqa: B027
        """Raise if no result can come any more."""


class LocalWorkers(Workers):
    """A pool of one for each process, so that a death costs one job and shows which it was."""

    def __init__(self, count: int | None = None) -> None:
        self.capacity = count or loky.cpu_count()
        self._idle: list[Any] = []
        self._busy: dict[Future[Any], Any] = {}
        self._started: list[Any] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="longpkit-", ignore_cleanup_errors=True)

    def close(self) -> None:
        for pool in self._started:
            pool.shutdown(kill_workers=True)
        self._scratch.cleanup()

    def _submit(self, job: Job) -> Future[Any]:
        pool = self._idle.pop() if self._idle else self._start()
        try:
            future = pool.submit(_into_file, job)
        except loky.BrokenProcessPool:  # it died between jobs
            return self._submit(job)
        self._busy[future] = pool
        return future

    def _result(self, future: Future[Any]) -> Any:
        pool = self._busy.pop(future)
        if isinstance(future.exception(), loky.process_executor.TerminatedWorkerError):
            return DIED
        self._idle.append(pool)
        content = (file := future.result()).read_bytes()
        file.unlink()
        return pickle.loads(content)

    def _start(self) -> Any:
        setup = os.getpid(), self._scratch.name
        pool = loky.ProcessPoolExecutor(1, initializer=_begin, initargs=setup, env=ONE_THREAD)
        self._started.append(pool)
        return pool


def in_own_process(job: Job, waiting: Callable[[], None]) -> Any:
    """One job's result. `waiting` is called twice a second; raise from it to end the process."""

    class Watched(LocalWorkers):
        def _check_waiting(self) -> None:
            waiting()

    with closing(Watched(1)) as workers:
        ((_, result),) = workers.run([("", job)])
    if result is DIED:
        raise InputError(DIED.reason)
    return result


def _into_file(job: Job) -> Path:
    """A worker that died while it sent a long result would leave its pool waiting for the rest."""
    content = pickle.dumps(job())
    with tempfile.NamedTemporaryFile(delete=False) as file:  # in the pool's private scratch folder
        file.write(content)
    return Path(file.name)


def _begin(parent: int, scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    tempfile.tempdir = scratch
    guard_imports()
    threading.Thread(target=_end_with, args=(parent, scratch), daemon=True).start()


def _end_with(parent: int, scratch: str) -> None:
    """A parent that is killed outright cannot stop its workers, so they watch for that."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for kernel in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            kernel.kill()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
