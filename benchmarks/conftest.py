"""Collects each benchmark's figures, and prints them as ratios within the run."""

import time
import timeit
from collections import defaultdict
from functools import partial
from itertools import product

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
    """The best FLOP/s of torch's float32 matrix products, over a few sizes. On AMD only oneDNN's use AVX-512."""
    rates = []
    for size, is_onednn in product((512, 768, 1024, 1536, 2048), {False, torch.backends.mkldnn.is_available()}):
        a = torch.randn(size, size).to_mkldnn() if is_onednn else torch.randn(size, size)
        seconds = min(timeit.repeat(partial(torch.nn.functional.linear, a, a), number=1, repeat=15))
        rates.append(2 * size**3 / seconds)
    FIGURES["machine"]["matrix product"] = f"{max(rates) / 1e9:.0f} GFLOP/s"
    return max(rates)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios within this run")
    for row, columns in FIGURES.items():
        terminalreporter.write_line(f"{row}: " + "; ".join(f"{name} {text}" for name, text in columns.items()))
