"""The one door to the extension: which build runs, what may be handed to it, and how an op is registered."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

core = importlib.import_module("pdejet._core")  # After torch, so that both use torch's OpenMP runtime.

FLOATS = (torch.float32, torch.float64)
_BACKENDS = {backend.name: backend for backend in core.cpu_backends()}
_LIBRARY = torch.library.Library("pdejet", "DEF")
_active: Any

try:  # torch has no public way to ask either.
    _transforms_active, _dispatch_modes = torch._C._are_functorch_transforms_active, torch._C._len_torch_dispatch_stack
except AttributeError as error:
    raise ImportError(
        f"pdejet cannot work with torch {torch.__version__}, which lacks {error.name}. Install pdejet again with pip, "
        "which picks a torch that it supports."
    ) from error


def available_isas() -> list[str]:
    """The builds of the CPU kernels that this processor can run, fastest first."""
    return list(_BACKENDS)


def use_isa(name: str) -> None:
    """Run the CPU kernels built for `name`. The variable PDEJET_ISA does the same at import."""
    global _active
    if name not in _BACKENDS:
        raise ValueError(f"This processor has no {name!r} kernels. Set PDEJET_ISA to one of {', '.join(_BACKENDS)}.")
    _active = _BACKENDS[name]


def isa() -> str:
    """The build of the CPU kernels in use."""
    return _active.name


def cpu_backend() -> Any:
    return _active


def has_cuda() -> bool:
    """Whether CUDA kernels were built."""
    return core.cuda is not None


use_isa(os.environ.get("PDEJET_ISA") or available_isas()[0])


# The threads of the kernels during `sharing_cores`, and else 0.
job_threads: ContextVar[int] = ContextVar("job_threads", default=0)


def thread_count() -> int:
    """The threads that the user has allowed: torch's number, as it was before any job began."""
    return job_threads.get() or torch.get_num_threads()


class _OnDevice:
    """A backend whose calls run under torch's device guard, which makes no context on the GPU that it returns to."""

    def __init__(self, backend: Any, device: torch.device) -> None:
        self.backend, self.device = backend, device

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.backend, name)

        def guarded(*arguments: Any) -> Any:
            with torch.cuda.device(self.device):
                return found(*arguments)

        if name in ("f32", "f64"):
            return _OnDevice(found, self.device)
        return guarded if callable(found) else found


def launch(*tensors: Tensor) -> tuple[Any, Any]:
    """The backend for the one device of these tensors, and how to launch on it."""
    device = tensors[0].device
    for tensor in tensors[1:]:
        if tensor.device != device:
            raise ValueError(f"The tensors are on {device} and {tensor.device}. Move them to one device.")
    held: list[Tensor] = []

    def allocate(size: int) -> int:
        held.append(torch.empty(size, dtype=torch.uint8, device=device))
        return held[-1].data_ptr()

    if device.type == "cpu":
        return _active, core.Launch(thread_count(), -1, 0, allocate)
    checked_device(device)
    stream = torch.cuda.current_stream(device).cuda_stream
    return _OnDevice(core.cuda, device), core.Launch(1, device.index, stream, allocate)


def kernels_for(*tensors: Tensor) -> tuple[Any, Any]:
    """As `launch`, but the backend's kernels for the dtype of the first tensor."""
    backend, how = launch(*tensors)
    return backend.f32 if tensors[0].dtype == torch.float32 else backend.f64, how


def run(name: str, tensors: tuple[Tensor, ...], *arguments: Any) -> None:
    """Call a kernel, given the tensors whose addresses it gets."""
    kernels, how = kernels_for(*tensors)
    getattr(kernels, name)(*arguments, how)


def address(name: str, tensor: Tensor, dtypes: tuple[torch.dtype, ...], *shape: int | None) -> int:
    """Return the address of a dense tensor of the given dtype and shape. None in `shape` stands for any length."""
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} has dtype {tensor.dtype}; convert it to {' or '.join(map(str, dtypes))}.")
    actual = tensor.shape
    fits = len(actual) == len(shape)
    for want, got in zip(shape, actual, strict=False):
        fits &= want is None or want == got
    if not fits:
        wanted = ", ".join("any" if length is None else str(length) for length in shape)
        raise ValueError(f"{name} has shape {tuple(actual)}, but must have shape ({wanted}).")
    if not tensor.is_contiguous() or tensor.is_neg():
        raise ValueError(f"{name} is a view with strides {tensor.stride()}, but must be dense. Use .contiguous().")
    return tensor.data_ptr()


def register(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    save: Callable[..., None] | None = None,
    recording: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Define `torch.ops.pdejet.<name>`, and return a function that runs it. With no `backward`, differentiating raises.

    On plain tensors, with nothing tracing, that function skips the dispatcher, which takes longer than a small kernel.
    There, `recording(ctx, *arguments)` can stand in for `save` and `kernel`, and keep more for the backward pass.
    """
    name, parameters = re.split(r"[()]", schema)[:2]

    def refuse(*_: Any) -> NoReturn:
        raise NotImplementedError(
            f"pdejet::{name} has no gradient: the kernels give first-order gradients of jets, terms and Gram matrices "
            "only. Detach its inputs, or use its twin in pdejet.ops.reference."
        )

    _LIBRARY.define(schema)
    _LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"pdejet::{name}", fake, lib=_LIBRARY)
    torch.library.register_autograd(f"pdejet::{name}", backward or refuse, setup_context=save, lib=_LIBRARY)
    op = getattr(torch.ops.pdejet, name).default
    tensors = [i for i, argument in enumerate(parameters.split(",")) if argument.split()[0] == "Tensor"]

    def forward(ctx: Any, *arguments: Any) -> Any:
        if save:
            save(ctx, arguments, None)
        return kernel(*arguments)

    methods = {"forward": staticmethod(recording or forward), "backward": staticmethod(backward or refuse)}
    node: Any = type(name, (torch.autograd.Function,), methods)

    def call(*arguments: Any) -> Any:
        if is_tracing():
            return op(*arguments)
        tracked = False
        for i in tensors:
            if type(arguments[i]) not in (Tensor, torch.nn.Parameter):
                return op(*arguments)
            tracked = tracked or (arguments[i].requires_grad and torch.is_grad_enabled())
            tracked = tracked or forward_ad.unpack_dual(arguments[i]).tangent is not None  # The node refuses these.
        return node.apply(*arguments) if tracked else kernel(*arguments)

    return call


def is_tracing() -> bool:
    """Whether torch.compile, torch.func or a dispatch mode needs to see each op."""
    return torch.compiler.is_compiling() or _transforms_active() or _dispatch_modes() > 0


def checked_device(device: str | torch.device) -> torch.device:
    """The device, if the kernels can run on it."""
    if not re.fullmatch(r"cpu(:0)?|cuda(:\d+)?", str(device)):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {str(device)!r}.")
    device = torch.device(device)
    if device.type == "cuda" and not has_cuda():
        raise ValueError(
            "This pdejet was built without CUDA kernels. Put nvcc (CUDA 12 or newer) on the PATH and install pdejet "
            "again with pip's --no-cache-dir, or use device='cpu'."
        )
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"torch {torch.__version__} sees {torch.cuda.device_count()} CUDA devices, so {device} cannot be used. "
            "Install a CUDA build of torch and an NVIDIA driver, or use device='cpu'."
        )
    return device
