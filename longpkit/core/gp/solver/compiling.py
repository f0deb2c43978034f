"""Compile the algebra once per install, and keep its small products on one thread."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls, so that it can be limited)
from numba.core import event
from threadpoolctl import ThreadpoolController

from longpkit.core.gp.solver import algebra, folds, marginal


class _Notice(event.Listener):
    """Speaks when Numba really compiles, which it does not when its cache is warm."""

    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            self.said = True
            print(
                "longpkit is compiling its fast engine. This happens once per install and takes "
                "under half a minute.",
                file=sys.stderr,
            )

    def on_end(self, _: event.Event) -> None:
        pass


_NOTICE = _Notice()


def announcing() -> AbstractContextManager[Any]:
    """Tell the user if Numba has to compile in this block."""
    return event.install_listener("numba:compile", _NOTICE)


@cache
def compile_once() -> None:
    """Compile the main entry points, or load it from the cache, by running it on one row."""
    none, start, one = np.zeros(0, np.int64), np.zeros(1, np.int64), np.ones(1)
    empty, theta = np.zeros((0, 1)), np.ones((1, 1))
    shared = algebra.Shared(
        none, start, none, empty, none, empty.astype(np.int64), empty, start, empty
    )
    pairs = algebra.Pairs(start, theta, np.zeros(2, np.int64), none, empty, shared)
    blocks = algebra.Blocks(np.arange(2), start, np.zeros(1, bool), one, 0 * one)
    with announcing():
        marginal.log_likelihoods(pairs, blocks, shared, one, theta, algebra.TOLERANCE)
        marginal.whole_matrix(pairs, blocks, shared, one, algebra.TOLERANCE)
        folds.left_out(pairs, blocks, shared, one, theta)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Threads only slow matrices this small, and would make results depend on the machine."""
    return _controller().limit(limits=1)
