import ctypes
import os
import shlex
import subprocess
from pathlib import Path

import pytest
import torch

from pdejet import ops
from pdejet.ops import _backend


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    """The CUDA kernels built for the host. PDEJET_SHIM_FLAGS adds compiler flags, such as a sanitizer's."""
    shim, library = Path(__file__).with_name("shim"), tmp_path_factory.mktemp("shim") / "host.so"
    flags = f"-std=c++20 -O1 -shared -fPIC -pthread -Wall -Wextra -Werror {os.environ.get('PDEJET_SHIM_FLAGS', '')}"
    command = [os.environ.get("CXX", "c++"), *shlex.split(flags), "-DPDEJET_TARGET=emulated", f"-I{shim}"]
    subprocess.run([*command, shim / "host.cpp", "-o", library], check=True, env=os.environ | {"LD_PRELOAD": ""})
    address = ctypes.CDLL(str(library)).emulated_backend
    address.restype = ctypes.c_void_p
    return _backend.core.backend_at(address())


@pytest.fixture
def gpu():
    if not (ops.has_cuda() and torch.cuda.is_available()):
        pytest.skip("needs a GPU, and CUDA builds of torch and pdejet")
    return "cuda"


@pytest.fixture(params=["emulated", "gpu"])
def device(request, monkeypatch):
    """The device on which tensors reach the CUDA kernels."""
    found = request.getfixturevalue(request.param)
    if request.param == "gpu":
        return found
    monkeypatch.setattr(_backend, "_active", found)
    return "cpu"
