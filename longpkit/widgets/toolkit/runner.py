"""Work in the background, where only the latest request counts."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from longpkit.core.progress import Progress, silent
from longpkit.errors import InputError

T = TypeVar("T")

# JupyterLab runs cells and widget events on different threads. Whoever changes a panel holds this.
PANEL_LOCK = threading.RLock()
_PROGRESS_INTERVAL = 0.1


class Superseded(BaseException):
    """Unwinds a job whose result nobody wants. It must pass through `except Exception`."""


def in_words(error: BaseException) -> str:
    """What to tell the user about an error."""
    if isinstance(error, InputError):
        return str(error)
    logging.getLogger("longpkit").debug("A panel met an error", exc_info=error)
    return f"That did not work ({type(error).__name__}: {error})."


def event_loop() -> asyncio.AbstractEventLoop | None:
    """The loop that handles a user's clicks. A script has none."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Runner:
    """Runs one job at a time on a thread. A new job cancels the one before it.

    Callbacks run on the event loop that submitted the job, and never for a job that was cancelled.
    Without an event loop, as in a script, `submit` does the work before it returns.
    """

    def __init__(self, failed: Callable[[str], None], progress: Progress = silent) -> None:
        self._failed, self._progress = failed, progress
        self._thread = ThreadPoolExecutor(1, "longpkit")
        self._latest: object | None = None

    @property
    def busy(self) -> bool:
        return self._latest is not None

    def cancel(self) -> None:
        """Drop the current job. Its thread stops at the job's next report of progress."""
        with PANEL_LOCK:
            self._latest = None

    def submit(self, job: Callable[[Progress], T], done: Callable[[T], None]) -> None:
        """Run `job(progress)`, which must not touch widgets, and then `done(result)`."""
        with PANEL_LOCK:
            self._latest = ticket = object()
        if (loop := event_loop()) is None:
            self._work(ticket, job, done, lambda call, *arguments: call(*arguments))
        else:
            self._thread.submit(self._work, ticket, job, done, loop.call_soon_threadsafe)

    def _work(
        self,
        ticket: object,
        job: Callable[[Progress], T],
        done: Callable[[T], None],
        post: Callable[..., Any],
    ) -> None:
        reported = 0.0

        def progress(stage: str, share: float) -> None:
            nonlocal reported
            if self._latest is not ticket:
                raise Superseded
            if time.monotonic() - reported > _PROGRESS_INTERVAL:
                reported = time.monotonic()
                post(self._report, ticket, stage, share)

        try:
            if self._latest is ticket:
                post(self._finish, ticket, done, job(progress))
        except Superseded:
            pass
        except Exception as error:
            post(self._finish, ticket, self._failed, in_words(error))

    def _report(self, ticket: object, stage: str, share: float) -> None:
        with PANEL_LOCK:
            if self._latest is ticket:
                self._progress(stage, share)

    def _finish(self, ticket: object, callback: Callable[[Any], None], value: Any) -> None:
        with PANEL_LOCK:
            if self._latest is not ticket:
                return
            self._latest = None
            try:
                callback(value)
            except Exception as error:
                self._failed(in_words(error))
