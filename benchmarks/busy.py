"""What a discovery loses beside one other busy process, with default settings and with torch imported first.

It may lose the core that the other process takes and no more. So the target is its time on an idle machine with one
thread fewer, and the last column should be at most about 1.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

import pdejet


def jobs() -> dict[str, Callable[[], object]]:
    t, x = np.linspace(0.5, 5, 600)[:, None], np.linspace(-3, 4, 500)
    film = np.random.default_rng(0).normal(pdejet.datasets.burgers_solution(t, x), 0.02)
    times = np.linspace(0, 300, 5000)
    ringing = np.random.default_rng(0).normal(np.exp(-0.01 * times) * np.cos(times), 0.02)
    scattered, dye = pdejet.datasets.burgers(2000, 0.1), pdejet.datasets.dye(3000, noise=0.03)
    return {
        "Scattered samples": lambda: pdejet.discover(scattered, progress=False),
        "A stated equation": lambda: pdejet.fit(dye, "c_t = D*c_xx - v*c_x - c/tau", progress=False),
        "A grid": lambda: pdejet.discover(pdejet.Data({"t": t, "x": x}, {"u": film}), progress=False),
        "A record in time": lambda: pdejet.discover(pdejet.Data({"t": times}, {"u": ringing}), progress=False),
    }


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def seconds(job: Callable[[], object], threads: int) -> float:
    torch.set_num_threads(threads)
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats, threads = parser.parse_args().repeats, torch.get_num_threads()
    if threads < 2:
        parser.error("This needs two threads or more.")
    print("| Job | Idle | Idle, a thread fewer | Busy | Busy over a thread fewer |", "|---" * 5 + "|", sep="\n")
    for name, job in jobs().items():
        job()
        rounds = []
        for _ in range(repeats):
            quiet = seconds(job, threads), seconds(job, threads - 1)
            with busy_process():
                rounds.append((*quiet, seconds(job, threads)))
        idle, fewer, busy = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {idle:.2f} s | {fewer:.2f} s | {busy:.2f} s | {busy / fewer:.2f} |", flush=True)


if __name__ == "__main__":
    main()
