"""Threads that share the machine with other processes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache

import scipy.linalg  # noqa: F401  The controller must find SciPy's own BLAS loaded.
import torch
from threadpoolctl import ThreadpoolController

from pdejet.ops._backend import core, job_threads, thread_count

_controller = cache(ThreadpoolController)


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Within this, no thread waits long for one that a busy machine has put off its core.

    The kernels run on the core's team. The work of torch, NumPy and SciPy is mostly on small arrays, and keeps to one
    thread unless `torch_threads` says otherwise.
    """
    with ExitStack() as undo:
        undo.enter_context(_controller().limit(limits=1, user_api="blas"))
        if not job_threads.get():
            undo.callback(job_threads.reset, job_threads.set(torch.get_num_threads()))
            undo.callback(core.prefer_team, False)
            core.prefer_team(True)
        undo.enter_context(_torch_on(1))
        yield


@contextmanager
def torch_threads(is_worth: bool = True) -> Iterator[None]:
    """Gives torch its threads back, for work on large arrays. They sleep whenever they wait."""
    count = thread_count() if is_worth else 1
    with _torch_on(count), core.Sleepers() if count > 1 else nullcontext():
        yield


@contextmanager
def _torch_on(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
