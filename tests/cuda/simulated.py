"""A simulated CUDA device. It finds tensors that Python code leaves on the wrong side, and says nothing about a GPU.

Values stay on the host, and the CPU's kernels compute them. A tensor is on the device if its storage is marked so.
A subclass would not do as the mark, since pdejet's ops send subclasses down another path than a GPU's tensors take.
The insides of a backward pass are not checked.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pdejet.ops import _backend
from pdejet.training import descent

DEVICE = torch.device("cuda:0")
CLAIMS = {Tensor.device: DEVICE, Tensor.is_cuda: True, Tensor.is_cpu: False}
KERNELS = ("jets", "jets_backward", "jets_jacobian", "combine", "combine_backward", "gram")
FOLLOW_THE_FIRST = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type"}
JOIN = {"cat", "stack", "hstack", "vstack", "column_stack"}
WAIT = {"item", "tolist", "nonzero", "unique", "equal", "__bool__", "__float__", "__int__", "__index__"}


def _storage(tensor):
    return torch.func.debug_unwrap(tensor).untyped_storage()


def _is_there(tensor):
    return hasattr(_storage(tensor), "is_simulated")


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _placed(result, there=True):
    for tensor in _tensors([result] if there else []):
        _storage(tensor).is_simulated = True
    return result


def _refuse(name):
    raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu.")


class SimulatedDevice(TorchFunctionMode):
    """Follows where each tensor is, and refuses what CUDA refuses. `launches` counts the calls of pdejet's kernels."""

    def __init__(self):
        super().__init__()
        self.launches, self.is_capturing = 0, False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__" and function.__self__ in CLAIMS and _is_there(args[0]):
            return CLAIMS[function.__self__]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        if name in ("__set__", "_parse_to", "device", "backward"):
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]).type == "cuda"
            if there and kwargs.get("generator"):
                _refuse(name)
            made = function(*args, **kwargs | {"device": "cpu"})
            return _placed(made.clone() if name in ("as_tensor", "asarray") else made, there)
        if function is torch.autograd.grad:
            gradients = function(*args, **kwargs)
            return tuple(map(_placed, gradients, map(_is_there, args[1])))
        tensors = list(_tensors((*args, *kwargs.values())))
        sides = list(map(_is_there, tensors))
        if not any(sides) or (name in ("tensor", "as_tensor") and not isinstance(args[0], Tensor)):
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name in WAIT:
            self._wait(name)
        if name in ("__getitem__", "__setitem__"):
            _check_indexing(name, *args)
        elif name not in FOLLOW_THE_FIRST:
            is_in_place = name.endswith("_") and not name.endswith("__")
            on_host = [tensor for tensor, there in zip(tensors, sides, strict=True) if not there]
            if any(tensor.ndim or name in JOIN for tensor in on_host) or (is_in_place and not sides[0]):
                _refuse(name)
            return _placed(function(*args, **kwargs))
        return _placed(function(*args, **kwargs), sides[0])

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*([name] if name in ("cpu", "cuda") else args), **kwargs)
        if args and isinstance(args[0], Tensor):
            there = _is_there(args[0])
        else:
            there = _is_there(tensor) if device is None else device.type == "cuda"
        if crosses := there != _is_there(tensor):
            self._wait(name)
        return _placed(tensor.to(dtype or tensor.dtype, copy=copy or crosses), there)

    def _wait(self, name):
        if self.is_capturing:
            raise RuntimeError(f"{name} is not permitted while a CUDA graph is captured.")

    def replay(self, key, device):
        """Stands for `Replay`. The work is done anew at each call, under the rules of a capture."""

        def call(work):
            self.is_capturing = True
            try:
                return work()
            finally:
                self.is_capturing = False

        call.key = key
        return call

    def stream(self, device):
        self.launches += 1
        return SimpleNamespace(cuda_stream=0)


def _check_indexing(name, tensor, index, value=None):
    """An index may be on the host. Values cross over only into a plain slice, or as one number."""
    parts = index if isinstance(index, tuple) else (index,)
    arrays = [part for part in parts if isinstance(part, list | Tensor | np.ndarray) and np.ndim(part)]
    if not _is_there(tensor) and any(map(_is_there, _tensors(arrays))):
        _refuse(name)
    if arrays and isinstance(value, Tensor) and value.ndim and _is_there(value) != _is_there(tensor):
        _refuse(name)


def _offered(kernels):
    """The CPU's kernels that the CUDA build has too. The ops take their plain-torch twins for the rest."""
    shared = {name: getattr(kernels, name) for name in KERNELS}
    return SimpleNamespace(**shared, has_patches=False, has_dense=False, record_bytes=lambda network: 0)


@contextmanager
def simulated_device(monkeypatch):
    """Within this, the device "cuda" is the simulated one."""
    mode, host = SimulatedDevice(), _backend._active
    with monkeypatch.context() as patch, mode:
        backend = SimpleNamespace(f32=_offered(host.f32), f64=_offered(host.f64), solve=host.solve)
        patch.setattr(_backend.core, "cuda", backend)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "device", nullcontext)
        patch.setattr(torch.cuda, "current_stream", mode.stream)
        patch.setattr(descent, "Replay", mode.replay)
        yield mode
