"""Collects each benchmark's figures, and prints them as ratios within the run."""

import statistics
import time
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
import torch

FIGURES = defaultdict(dict)


@pytest.fixture
def figures():
    """figures[row][column] = text, for the closing table."""
    return FIGURES


@pytest.fixture
def timed(benchmark):
    """Runs a function for about two seconds, after a warm-up, and gives its median time."""

    def run(function):
        function()
        start = time.perf_counter()
        function()
        rounds = max(3, min(1000, int(2 / (time.perf_counter() - start))))
        benchmark.pedantic(function, rounds=rounds)
        return benchmark.stats.stats.median

    return run


@pytest.fixture(scope="session")
def peak():
    """The best FLOP/s of torch's and NumPy's float32 matrix products, over a few sizes. Torch's is slow on AMD."""
    rates = []
    for size, is_numpy in product((768, 1024, 1536, 2048), (False, True)):
        a, out, times = torch.randn(size, size), torch.empty(size, size), []
        multiply, a, out = (np.matmul, a.numpy(), out.numpy()) if is_numpy else (torch.mm, a, out)
        time.sleep(0.2)  # Until the other library's threads have stopped spinning.
        for _ in range(15):
            start = time.perf_counter()
            multiply(a, a, out=out)
            times.append(time.perf_counter() - start)
        rates.append(2 * size**3 / statistics.median(times))
    FIGURES["machine"]["matrix product"] = f"{max(rates) / 1e9:.0f} GFLOP/s"
    return max(rates)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios within this run")
    for row, columns in FIGURES.items():
        terminalreporter.write_line(f"{row}: " + "; ".join(f"{name} {text}" for name, text in columns.items()))
