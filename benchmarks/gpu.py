"""A step beside autograd and JAX, and `discover` and `fit` on each path: gpu.py cuda|cpu. The CPU cuts the steps."""

import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

import flows
import pdejet
from pdejet import datasets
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


def analyses() -> dict[str, Callable[..., pdejet.Result]]:
    """Grids go to the weak form. A series goes to splines, on the CPU, as scattered samples would unless told."""
    discover = partial(pdejet.discover, library=pdejet.Library(2, 4))
    scattered, grid, burgers = datasets.burgers(2000, 0.1), datasets.burgers(noise=0.1), "u_t = a*u*u_x + nu*u_xx"
    t = np.linspace(0, 10, 200)
    series = pdejet.Data({"t": t}, {"u": np.random.default_rng(0).normal(1 / (1 + 20 * np.exp(-t)), 0.01)})
    flow = "u_t = -u*u_x - v*u_y - p_x + nu*lap(u); v_t = -u*v_x - v*v_y - p_y + nu*lap(v); u_x + v_y = 0"
    axes, fields = flows.flow()
    velocities = flows.observed(axes, {name: fields[name] for name in "uv"}, 0.03)
    batches = pdejet.Paper(steps=1000, first_update=500)
    return {
        "discover, scattered Burgers": partial(discover, scattered, backend="networks"),
        "discover, scattered Kuramoto-Sivashinsky": partial(
            discover, datasets.kuramoto_sivashinsky(10_000, 0.2), backend="networks"
        ),
        "discover, gridded Kuramoto-Sivashinsky": partial(discover, datasets.kuramoto_sivashinsky(noise=0.2)),
        "fit, scattered Burgers": partial(pdejet.fit, scattered, burgers, backend="networks"),
        "fit, gridded Burgers": partial(pdejet.fit, grid, burgers),
        "fit, a flow's pressure": partial(pdejet.fit, velocities, flow, hidden=["p"]),
        "discover, the paper's steps on batches": partial(discover, datasets.burgers(10**6, 0.1), training=batches),
        "fit, a logistic series": partial(pdejet.fit, series, "u_t = r*u*(1 - u/K)"),
    }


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
    for name, call in analyses().items():
        for where in dict.fromkeys(("cpu", device)):
            start = time.perf_counter()
            result = call(device=where, progress=False)
            took = time.perf_counter() - start
            print(f"{name} on {where}, path {result.path}: {result.status} {result.coefficients} in {took:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
