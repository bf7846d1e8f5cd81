"""Threads that share the machine with other processes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  The controller must find SciPy's own BLAS loaded.
import torch
from threadpoolctl import ThreadpoolController

from pdejet.ops._backend import core

_controller = cache(ThreadpoolController)


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Within this, threads that wait go to sleep, and so leave their cores to whatever can use them.

    NumPy and SciPy get only small matrices here. Their BLAS keeps to one thread, since its others would only spin.
    """
    sleepers = core.Sleepers() if torch.get_num_threads() > 1 else None
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        del sleepers
