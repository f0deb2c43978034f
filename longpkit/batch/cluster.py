"""Workers on a Dask cluster. They need the same longpkit, but no shared disk."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any

from threadpoolctl import threadpool_limits

from longpkit import __version__
from longpkit.batch.workers import DIED, Job, Workers
from longpkit.errors import InputError
from longpkit.reports.kernel import close_idle_kernels

try:
    import distributed
except ImportError as error:
    raise InputError('A cluster needs Dask: pip install "dask[distributed]".') from error

# Enough jobs in the queue for an adaptive cluster to see that it should grow.
QUEUED = 512
CONNECT_TIMEOUT = 10
# Seconds for which a cluster that has lost every worker may get one back, as after a restart.
PATIENCE = 60


class DaskWorkers(Workers):
    """`client` is a `distributed.Client`, which stays open, or the address of a scheduler."""

    def __init__(self, client: Any, say: Callable[[str], None]) -> None:
        self._resources = ExitStack()
        if isinstance(client, str):
            client = self._resources.enter_context(_connect(client))
        if not isinstance(client, distributed.Client):
            raise InputError("`client` must be a dask.distributed.Client or a scheduler's address.")
        threads = sum(client.nthreads().values())
        if not threads:
            say("The scheduler has no workers yet. The run goes on as soon as one joins.")
        self._staffed = time.monotonic() if threads else None  # when it last had a worker
        self.capacity = max(QUEUED, 2 * threads)
        self._client, self._executor = client, client.get_executor(pure=False)

    def close(self) -> None:
        with self._resources, suppress(OSError):  # the scheduler may be gone
            if self._client.status == "running":
                self._executor.shutdown(wait=False)
                self._client.run(close_idle_kernels, on_error="ignore")

    def _submit(self, job: Job) -> Future[Any]:
        self._check_connection(self._client.status == "running")
        return self._executor.submit(_on_worker, job, __version__)

    def _result(self, future: Future[Any]) -> Any:
        self._check_connection(not future.cancelled())
        self._staffed = time.monotonic()
        return DIED if isinstance(future.exception(), distributed.KilledWorker) else future.result()

    def _check_waiting(self) -> None:
        self._check_connection(self._client.status == "running")
        if self._client.nthreads():
            self._staffed = time.monotonic()
        elif self._staffed is not None and time.monotonic() - self._staffed > PATIENCE:
            raise ConnectionError(
                "The Dask cluster has lost all its workers, perhaps at their wall time. Start new "
                "ones and run again to resume."
            )

    def _check_connection(self, alive: bool) -> None:
        if not alive:
            raise ConnectionError("The connection to the Dask scheduler was lost.")


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Give the address that `dask scheduler` "
            "prints, such as tcp://127.0.0.1:8786."
        ) from error


def _on_worker(job: Job, version: str) -> Any:
    if version != __version__:
        raise InputError(
            f"A Dask worker has longpkit {__version__}, and this computer has {version}. "
            "Install the same version everywhere."
        )
    # For good, not for this job: jobs in other threads would undo each other's limits.
    threadpool_limits(1)
    return job()
