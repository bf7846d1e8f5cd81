"""How the networks' search gains from a second thread, and from a second one-thread rank. Needs Linux.

The count of ranks changes the rounding, and so a search's path and its number of patches and steps. The
ratio is therefore given both for the whole search and for one step of one patch.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from typing import Any
from unittest.mock import patch

import numpy as np

import flows
import pdejet
from pdejet.backends.networks import solver
from pdejet.backends.networks.objective import State
from pdejet.ranks import Ranks

CASES = {
    "ks-5": lambda: (pdejet.datasets.kuramoto_sivashinsky(25_000, 0.05), pdejet.Library(2, 4), None),
    "navier-stokes": lambda: (flows.observed(*flows.flow(), 0.1, 30_000), flows.flow_library(), ["w_t"]),
    "ks-chaotic": lambda: (flows.observed(*flows.chaos(), 0.1, 50_000), pdejet.Library(2, 4), None),
}
TWO_RANKS = "-m torch.distributed.run --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"


def run(name: str, seeds: int) -> None:
    data, library, lhs = CASES[name]()
    pdejet.discover(pdejet.datasets.burgers(200, 0.1))  # Imports are not timed.
    step, patches = solver.step, [0]

    def counted(state: State, *rest: Any) -> solver.DampedStep:
        patches[0] += len(state.weights)
        return step(state, *rest)

    options = {"library": library, "lhs": lhs, "backend": "networks", "progress": False}
    start = time.perf_counter()
    with patch.object(solver, "step", counted):
        statuses = {pdejet.discover(data, seed=seed, **options).status for seed in range(seeds)}
    seconds, ranks = time.perf_counter() - start, Ranks.join()
    steps = ranks.add(np.array(patches))[0]
    if not ranks.rank:
        print(seconds / seeds, seconds / steps, *statuses)


def timed(name: str, seeds: int, threads: int = 1, ranks: int = 1) -> np.ndarray:
    launcher = [*TWO_RANKS.split(), f"--nproc-per-node={ranks}"] if ranks > 1 else []
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
    output = subprocess.check_output(
        [sys.executable, *launcher, __file__, name, str(seeds)], env=environment, text=True
    )
    whole, each, *statuses = output.split()
    print(f"{name}, {threads} threads, {ranks} ranks: {float(whole):.1f} s, {' and '.join(statuses)}", flush=True)
    return np.array([whole, each], float)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        run(sys.argv[1], int(sys.argv[2]))
    else:
        for case, count, second in (
            ("ks-5", 3, "threads"),
            ("navier-stokes", 1, "threads"),
            ("ks-chaotic", 1, "ranks"),
        ):
            if case in (sys.argv[1:] or CASES):
                search, each = timed(case, count) / timed(case, count, **{second: 2})
                print(f"  two {second}: {search:.2f} times as fast for a search, {each:.2f} for a patch's step")
