"""A Jupyter kernel that papermill reuses, since starting one costs more than a whole report."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import nbformat
import papermill
import zmq
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop, run_sync
from nbclient.exceptions import DeadKernelError
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines

from longpkit.startup import ONE_THREAD

CELL_TIMEOUT = 1800
# A user's cells may leak what `%reset` cannot free, so a kernel retires after this many notebooks.
LIFETIME = 250
ATTEMPTS = 2
IDLE_SECONDS = 20

_RESET = """
import gc, os, sys
os.chdir({folder!r})
sys.path += [path for path in {paths!r} if path not in sys.path]
from longpkit.startup import guard_imports
guard_imports()
if "matplotlib" in sys.modules:
    sys.modules["matplotlib"].rc_file_defaults()
if {executed} == 2:
    gc.collect()
    gc.freeze()  # what the first notebook imported, which every later collection would search
get_ipython().reset()
"""
# Last on a kernel's path: the working folder, for a user's modules, and an uninstalled longpkit.
_PATHS = ["", str(Path(__file__).parents[2])]


class ReportError(RuntimeError):
    """A notebook could not be executed."""


class Kernel:
    """Executes notebooks one after another, each in a clean namespace. Use it from one thread at a
    time, and close it. The process starts on first use, and is replaced if it dies."""

    def __init__(self) -> None:
        self._resources = ExitStack()
        self._client: Any = None
        self._executed = 0

    def execute(
        self, notebook: nbformat.NotebookNode, parameters: Mapping[str, Any], folder: Path
    ) -> nbformat.NotebookNode:
        """The executed copy of a notebook, run in `folder`."""
        for _ in range(ATTEMPTS):
            try:
                return self._execute(notebook, dict(parameters), folder)
            except papermill.PapermillExecutionError as error:
                raise ReportError(f"a cell raised {error.ename}: {error.evalue}") from error
            except TimeoutError as error:
                self.close()
                raise ReportError(f"a cell took more than {CELL_TIMEOUT} s") from error
            except RuntimeError as error:  # it died, or lost the race for a port while starting
                self.close()
                cause = error
        raise ReportError(f"the notebook's kernel died ({cause})") from cause

    def close(self) -> None:
        """Stop the process."""
        self._client, self._executed = None, 0
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _execute(
        self, notebook: nbformat.NotebookNode, parameters: dict[str, Any], folder: Path
    ) -> nbformat.NotebookNode:
        # ZeroMQ needs a selector loop, which Windows does not make by default. papermill asks for
        # one only after starting the kernel has made the loop.
        ensure_event_loop(prefer_selector_loop=True)
        if self._executed >= LIFETIME:
            self.close()
        if self._client is None:
            self._start()
        self._executed += 1
        return papermill.execute_notebook(
            deepcopy(notebook),
            None,
            parameters,
            engine_name="longpkit",
            kernel_name="python3",
            language="python",
            progress_bar=False,
            client=self._client,
            reset=_RESET.format(
                folder=str(folder.absolute()), paths=_PATHS, executed=self._executed
            ),
        )

    def _start(self) -> None:
        scratch = self._resources.enter_context(
            TemporaryDirectory(prefix="longpkit-", ignore_cleanup_errors=True)
        )
        socket = str(Path(scratch, "k"))
        # Kernels that start together race for TCP ports. IPC has none, but needs a short path.
        ipc = os.name == "posix" and zmq.has("ipc") and len(os.fsencode(socket)) < 90
        manager = AsyncKernelManager(
            kernel_spec_manager=_ThisPython(),
            connection_file=str(Path(scratch, "kernel.json")),
            transport="ipc" if ipc else "tcp",
            ip=socket if ipc else "127.0.0.1",
        )
        # IPYTHONDIR keeps the user's startup files out of reports.
        environment = os.environ | ONE_THREAD | {"IPYTHONDIR": scratch}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        run_sync(manager.start_kernel)(env=environment, **quiet)
        self._resources.callback(run_sync(manager.shutdown_kernel), now=True)
        client = manager.client()
        client.start_channels(stdin=False, hb=False)
        self._resources.callback(client.stop_channels)
        run_sync(client.wait_for_ready)(timeout=300)
        client.allow_stdin = False
        self._client = client


_idle: dict[int, tuple[Kernel, threading.Timer]] = {}


@contextmanager
def warm_kernel() -> Iterator[Kernel]:
    """This thread's kernel, kept between a worker's jobs. It stops when left idle, because a
    cluster's workers outlive a run that was killed."""
    thread = threading.get_ident()
    kernel, timer = _idle.pop(thread, (Kernel(), None))
    if timer:
        timer.cancel()
    try:
        yield kernel
    finally:
        timer = threading.Timer(IDLE_SECONDS, close_idle_kernels, [thread])
        timer.daemon = True
        _idle[thread] = kernel, timer
        timer.start()


def close_idle_kernels(*threads: int) -> None:
    """Stop the warm kernels of these threads, or of all."""
    for thread in threads or list(_idle):
        if idle := _idle.pop(thread, None):
            idle[1].cancel()
            idle[0].close()


class _ThisPython(KernelSpecManager):
    """The running interpreter, whichever kernels are registered."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        # -P keeps a user's own `random.py` in the working folder from hiding the real one.
        command = [sys.executable, "-P", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=[*command, "--HistoryManager.enabled=False"], language="python")


class _SharedClient(Engine):
    """papermill's own engine opens new channels for each notebook, and never closes them."""

    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> Any:
        client = options["client"]
        runner = PapermillNotebookClient(nb_man, km=client.parent, timeout=CELL_TIMEOUT)
        runner.kc = client
        reset = client.execute(options["reset"], silent=True)
        if runner.wait_for_reply(reset)["content"]["status"] != "ok":
            raise DeadKernelError("it could not be reset")
        return runner.execute()


papermill_engines.register("longpkit", _SharedClient)
