"""The processes that share a job under `torchrun`. Alone, every method here does nothing, and torch is not imported."""

from __future__ import annotations

import atexit
import math
import os
import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from pdejet.files import packed, unpacked

if TYPE_CHECKING:
    from torch import Tensor


JOIN_WAIT = timedelta(minutes=1)  # for ranks that were started by hand. torch would wait for half an hour, in silence.
SMALL_MESSAGE = 1 << 16  # numbers. Sending so few to every rank at once is quicker than Gloo's passes round a ring.
_ADVICE = "Start the job with torchrun, or unset WORLD_SIZE to run alone."


@dataclass
class _Group:
    """What pdejet has done about the default process group."""

    is_started: bool = False
    gpu: int | None = None  # that this rank has taken since


_GROUP = _Group()


def launched() -> tuple[int, int]:
    """This process's rank and the number of ranks. It counts as alone unless a launcher has described a whole job."""
    try:
        return _described()
    except ValueError:  # `Ranks.join` says what is wrong, unless the script has started the group in its own way.
        return 0, 1


def _described() -> tuple[int, int]:
    """The same, but a job of several ranks that the environment describes only in part is an error."""
    if not os.environ.get("WORLD_SIZE") or (size := _number("WORLD_SIZE", 1)) == 1:
        return 0, 1
    if missing := [name for name in ("RANK", "MASTER_ADDR", "MASTER_PORT") if not os.environ.get(name)]:
        raise ValueError(f"WORLD_SIZE is {size}, but the environment lacks {', '.join(missing)}. {_ADVICE}")
    _number("MASTER_PORT", 0, 65535)
    return _number("RANK", 0, size - 1), size


def _number(name: str, least: int, most: float = math.inf) -> int:
    """The value of one of a launcher's variables, or `least` if it is not set."""
    text = os.environ.get(name) or str(least)
    if not (text.strip().isdecimal() and least <= int(text) <= most):
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"The environment has {name}={text!r}, but it must be a whole number {allowed}. {_ADVICE}")
    return int(text)


def _start(backend: str) -> None:
    """Start the default process group. Only the wait for the other ranks has a shorter limit than torch's."""
    import torch.distributed as dist

    # Optimisers import this, and its default arguments would then keep the group and its threads alive past the
    # interpreter's end, where they can abort the process.
    import torch.distributed.nn  # noqa: F401

    try:
        store, rank, size = next(dist.rendezvous("env://", timeout=JOIN_WAIT))
    except dist.DistError as error:
        address = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
        raise ConnectionError(
            f"WORLD_SIZE is {launched()[1]}, but the ranks did not all meet at {address}. {_ADVICE} torch says: "
            f"{str(error).splitlines()[0]}"
        ) from error
    store.set_timeout(dist.default_pg_timeout)
    dist.init_process_group(backend, store=dist.PrefixStore("default_pg", store), rank=rank, world_size=size)
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    _GROUP.is_started = True


def _take_gpu(index: int | None) -> int:
    """Make this rank's GPU current, and return its index. NCCL needs one for each rank."""
    cuda, local = sys.modules["torch"].cuda, _number("LOCAL_RANK", 0)
    if index is None and not os.environ.get("LOCAL_RANK") and cuda.device_count() > 1:
        raise ValueError(
            f"torch sees {cuda.device_count()} GPUs, but no LOCAL_RANK says which is this rank's. Start the job with "
            "torchrun, or pass each rank its device as 'cuda:N'."
        )
    if index not in (None, local) and _number("LOCAL_WORLD_SIZE", 1) > 1:
        raise ValueError(
            f"Local rank {local} was given cuda:{index}, but each rank needs its own GPU. Pass the device 'cuda', and "
            "choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    if index is None and local >= cuda.device_count():
        raise ValueError(
            f"Local rank {local} has no GPU of its own, since torch sees {cuda.device_count()}. Start one rank for "
            "each GPU, with --nproc-per-node gpu."
        )
    cuda.set_device(index := local if index is None else index)
    return index


@dataclass(frozen=True)
class Ranks:
    """Every rank must make the same calls in the same order. Only numbers are sent, never pickles."""

    rank: int = 0
    size: int = 1
    device: str = "cpu"  # where the backend wants its tensors

    @staticmethod
    def join(device: object = "cpu") -> Ranks:
        """The default process group. It is started if a launcher made this process and nothing has started it yet.

        Whichever backend the group has, work on a GPU gets this rank's own.
        """
        import torch
        import torch.distributed as dist

        is_new = not (dist.is_available() and dist.is_initialized())
        if is_new and _described()[1] == 1:
            return ALONE
        if not dist.is_available():
            raise ValueError("This build of torch cannot join several ranks. Unset WORLD_SIZE to run alone.")
        wanted = torch.device(str(device))
        on_gpu = wanted.type == "cuda"
        index = wanted.index if on_gpu else None
        if on_gpu and (is_new or _GROUP.is_started):
            index = _GROUP.gpu = _take_gpu(_GROUP.gpu if index is None else index)
        if is_new:
            _start("nccl" if on_gpu else "gloo")
        # get_backend() is "undefined" for a group that was started without one.
        backends = dict(pair.split(":") for pair in dist.get_backend_config().split(","))
        by_gpu = backends.get("cuda") == "nccl" and (on_gpu or "cpu" not in backends)
        if (on_gpu or by_gpu) and index is None:
            has_chosen = torch.cuda.is_initialized() or dist.get_world_size() == 1
            index = torch.cuda.current_device() if has_chosen else _take_gpu(None)
        return Ranks(dist.get_rank(), dist.get_world_size(), f"cuda:{index}" if by_gpu else "cpu")

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum over ranks. The gradient reaches this rank's own part."""
        if self.size == 1:
            return tensor
        total = tensor.detach().to(self.device, copy=True).contiguous()
        if self.device == "cpu" and 0 < total.numel() * self.size <= SMALL_MESSAGE:
            sent, received = total.flatten().repeat(self.size), total.new_empty(self.size * total.numel())
            sys.modules["torch.distributed"].all_to_all_single(received, sent)
            total = received.view(self.size, *total.shape).sum(0, dtype=total.dtype)
        else:
            sys.modules["torch.distributed"].all_reduce(total)
        total = total.to(tensor.device)
        return total + (tensor - tensor.detach()) if tensor.requires_grad else total

    def add(self, array: np.ndarray) -> np.ndarray:
        return array if self.size == 1 else self.sum(sys.modules["torch"].from_numpy(np.array(array))).numpy()

    def gather(self, array: np.ndarray) -> list[np.ndarray]:
        """Each rank's array. They may differ in length, but not in their other dimensions or dtype."""
        if self.size == 1:
            return [array]
        ends = self.add(np.eye(self.size, dtype=np.int64)[self.rank] * len(array)).cumsum()
        whole = np.zeros((ends[-1], *array.shape[1:]), dtype=array.dtype)
        whole[ends[self.rank] - len(array) : ends[self.rank]] = array
        return np.split(self.add(whole), ends[:-1])

    def collect(self, items: Sequence[Sequence[np.ndarray]]) -> list[Sequence[np.ndarray]]:
        """All ranks' items, in the order of the ranks. Each is a list of any numeric arrays."""
        if self.size == 1:
            return list(items)
        blob = packed([np.array([len(item) for item in items]), *(array for item in items for array in item)])
        found: list[Sequence[np.ndarray]] = []
        for content in self.gather(np.frombuffer(blob + bytes(-len(blob) % 8) + struct.pack("q", len(blob)), np.int64)):
            arrays = iter(unpacked(content.tobytes()[: content[-1]]))
            found += [list(islice(arrays, length)) for length in next(arrays)]
        return found

    def first(self, tensor: Tensor) -> Tensor:
        """Rank 0's tensor."""
        return self.sum(tensor.detach().double() * (self.rank == 0)).to(tensor.dtype)


ALONE = Ranks()
