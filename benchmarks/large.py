"""Large data: large.py samples | files | billion | steps | ranks | paper. Each size runs in a process of its own.

Needs Linux.
"""

from __future__ import annotations

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import pdejet
from peer import error
from steps import STANDARD, pdejet_step

TRUTH = pdejet.datasets.EQUATIONS["burgers"]["u_t"]
RANGES = {"t": (0.5, 5), "x": (-3, 4)}


def measured(label: str, discover: Callable[[], pdejet.Result]) -> None:
    """Print the time, the error and the peak of private memory, which leaves out mapped files."""
    peak = [0]

    def watch() -> None:
        while True:
            peak[0] = max(peak[0], int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    _ = pdejet.discover  # Import before the clock starts.
    start = time.perf_counter()
    result = discover()
    seconds, found = time.perf_counter() - start, result.coefficients["u_t"]
    width = statistics.mean(np.ptp(bounds) / 2 / abs(found[term]) for term, bounds in result.intervals["u_t"].items())
    print(
        f"{label}: {result.status} ({result.path}) {list(found)}, error {error(found, TRUTH):.4%} ± {width:.4%},",
        f"{seconds:.1f} s, {peak[0] / 1024:.0f} MB",
    )


def one_count(count: str) -> None:
    data = pdejet.datasets.burgers(int(count), 0.1)
    measured(f"{count} samples", lambda: pdejet.discover(data, library=pdejet.Library(2, 3)))


def one_file(path: str) -> None:
    options = {} if path.endswith("parquet") else {"ranges": RANGES, "axes": ["t", "x"]}
    measured(Path(path).name, lambda: pdejet.discover(pdejet.load(path, **options), library=pdejet.Library(2, 3)))


def one_step(count: str) -> None:
    step, times = pdejet_step(replace(STANDARD[1], points=int(count))), []
    for _ in range(max(3, min(50, 5_000_000 // int(count)))):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(f"{count} points: {statistics.median(times) / int(count) * 1e9:.0f} ns a point")


def apart(job: Callable[[str], None], argument: object, *launcher: str) -> None:
    subprocess.run([*(launcher or [sys.executable]), __file__, job.__name__, str(argument)], check=True)


def samples() -> None:
    for count in (10**5, 10**6, 10**7):
        apart(one_count, count)


def written(path: str, shape: tuple[int, int]) -> Iterator[tuple[np.ndarray, ...]]:
    """Write a noisy float32 grid to a .npy file, and give t, x and u for each block of it."""
    if shutil.disk_usage(Path(path).parent).free < (size := 4 * shape[0] * shape[1]):
        sys.exit(f"{path} needs {size / 1e9:.1f} GB. Set TMPDIR to a folder with room.")
    (t, x), rng = (
        (np.linspace(*ends, n) for ends, n in zip(RANGES.values(), shape, strict=True)),
        np.random.default_rng(0),
    )
    grid = np.lib.format.open_memmap(path, "w+", np.float32, shape)
    for start in range(0, len(t), 100):
        times, u = t[start : start + 100, None], grid[start : start + 100]
        u[:] = pdejet.datasets.burgers_solution(times, x) + 0.02 * rng.standard_normal(u.shape, np.float32)
        yield times, x, u
    grid.flush()


def files(side: int = 10_000) -> None:
    import h5py
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory() as folder:
        schema = pa.schema([(name, pa.float32()) for name in "txu"])
        with h5py.File(f"{folder}/u.h5", "w") as hdf5, pq.ParquetWriter(f"{folder}/u.parquet", schema) as parquet:
            for block in written(f"{folder}/u.npy", (side, side)):
                parquet.write_table(pa.table([a.ravel() for a in np.broadcast_arrays(*block)], schema=schema))
            hdf5["u"] = np.load(f"{folder}/u.npy", "r")
        for name in ("u.npy", "u.h5", "u.parquet"):
            apart(one_file, f"{folder}/{name}")


def billion() -> None:
    """From a 4 GB file, which is first dropped from the page cache."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/u.npy"
        count = sum(u.size for *_, u in written(path, (25_000, 40_000)))
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        print(f"{count:,} samples", flush=True)
        apart(one_file, path)


def steps() -> None:
    for count in (10**4, 10**5, 10**6, 10**7):
        apart(one_step, count)


def on_ranks(count: int) -> list[str]:
    print(f"{count} one-thread ranks", flush=True)
    launcher = ["env", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo", sys.executable, "-m", "torch.distributed.run"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [*launcher, *meeting, f"--nproc-per-node={count}"]


def ranks() -> None:
    for count in (1, 2):
        apart(one_step, 10**6, *on_ranks(count))


def one_training(source: str) -> None:
    data = pdejet.load(source) if source.endswith(".parquet") else pdejet.datasets.burgers(int(source), 0.1)
    options = {"library": pdejet.Library(2, 3), "training": pdejet.Paper(), "progress": False}
    measured(Path(source).name, lambda: pdejet.discover(data, **options))


def paper() -> None:
    """The paper's procedure with its verdict: in full batches, and on a million samples in memory and on disk."""
    with tempfile.TemporaryDirectory() as folder:
        samples = pdejet.datasets.burgers(10**6, 0.1).sample()
        table = pd.DataFrame(np.hstack([samples.points, samples.values]), columns=list("txu"))
        table.to_parquet(path := f"{folder}/million.parquet")
        for source in (4096, 10**6, path):
            apart(one_training, source)
        for source in (4096, path):
            apart(one_training, source, *on_ranks(2))


if __name__ == "__main__":
    jobs = (samples, files, billion, steps, ranks, paper, one_count, one_file, one_step, one_training)
    {job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:])
