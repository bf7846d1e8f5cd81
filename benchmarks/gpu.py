"""Two discoveries, and a step beside autograd and JAX, on one device: gpu.py cuda|cpu. On the CPU, sizes are cut."""

import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace

import torch

import pdejet
from peak import matrix_peak
from steps import STANDARD, autograd_step, jax_step, pdejet_step

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU with torch.


def seconds(work: Callable[[], object], device: str, budget: float = 1.5) -> float:
    """The median over batches of calls, each ended by a wait for the device."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if device != "cpu":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    batch(5)
    calls = max(1, round(budget / 5 / batch(1)))
    return statistics.median(batch(calls) for _ in range(5))


def main(device: str) -> None:
    rehearsal = device == "cpu"
    print("device:", "the CPU, as a rehearsal" if rehearsal else torch.cuda.get_device_name())
    peak = matrix_peak(device)
    print(f"float32 matrix product: {peak / 1e12:.2f} TFLOP/s")
    for shape in (STANDARD[0], replace(STANDARD[1], points=1_000_000), STANDARD[2]):
        shape = replace(shape, points=shape.points // 100) if rehearsal else shape
        ours = seconds(pdejet_step(shape, device), device)
        line = f"{shape}: {ours * 1e3:.3g} ms, {shape.flop() / ours / peak:.0%} of that"
        line += f"; {seconds(autograd_step(shape, device), device) / ours:.1f}x autograd"
        torch.cuda.empty_cache()
        if importlib.util.find_spec("jax"):
            line += f"; {seconds(jax_step(shape), device) / ours:.1f}x JAX"
        print(line, flush=True)
    for data in (pdejet.datasets.burgers(2000, 0.1), pdejet.datasets.kuramoto_sivashinsky(10_000, 0.2)):
        start = time.perf_counter()
        result = pdejet.discover(data, library=pdejet.Library(2, 4), device=device, progress=False)
        print(f"{result.status} {result.coefficients} in {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
