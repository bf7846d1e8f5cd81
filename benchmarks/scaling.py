"""How the networks' search gains from a second thread, and from a second one-thread rank. Needs Linux.

The count of threads or ranks changes the rounding, and so the path of a search and its number of steps. Each ratio is
therefore of the total times over several seeds.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time

import flows
import pdejet

CASES = {
    "ks-5": lambda: (pdejet.datasets.kuramoto_sivashinsky(25_000, 0.05), pdejet.Library(2, 4), None),
    "navier-stokes": lambda: (flows.observed(*flows.flow(), 0.1, 30_000), flows.flow_library(), ["w_t"]),
    "ks-chaotic": lambda: (flows.observed(*flows.chaos(), 0.1, 50_000), pdejet.Library(2, 4), None),
}
TWO_RANKS = "-m torch.distributed.run --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"


def run(name: str, seeds: int) -> None:
    data, library, lhs = CASES[name]()
    pdejet.discover(pdejet.datasets.burgers(200, 0.1))  # Imports are not timed.
    start = time.perf_counter()
    statuses = {pdejet.discover(data, library=library, lhs=lhs, seed=seed).status for seed in range(seeds)}
    if os.environ.get("RANK", "0") == "0":
        print((time.perf_counter() - start) / seeds, *statuses)


def timed(name: str, seeds: int, threads: int = 1, ranks: int = 1) -> float:
    launcher = [*TWO_RANKS.split(), f"--nproc-per-node={ranks}"] * (ranks > 1)
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
    output = subprocess.check_output(
        [sys.executable, *launcher, __file__, name, str(seeds)], env=environment, text=True
    )
    seconds, *statuses = output.split()
    print(f"{name}, {threads} threads, {ranks} ranks: {float(seconds):.1f} s, {' and '.join(statuses)}", flush=True)
    return float(seconds)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        run(sys.argv[1], int(sys.argv[2]))
    else:
        for case, count, second in (
            ("ks-5", 3, "threads"),
            ("navier-stokes", 1, "threads"),
            ("ks-chaotic", 2, "ranks"),
        ):
            if case in (sys.argv[1:] or CASES):
                print(f"  two {second}: {timed(case, count) / timed(case, count, **{second: 2}):.2f} times as fast")
