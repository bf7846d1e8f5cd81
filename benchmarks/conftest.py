"""Collects each benchmark's figures, and prints them as ratios within the run."""

import time
from collections import defaultdict

import pytest

from peak import matrix_peak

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
    rate = matrix_peak()
    FIGURES["machine"]["matrix product"] = f"{rate / 1e9:.0f} GFLOP/s"
    return rate


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios within this run")
    for row, columns in FIGURES.items():
        terminalreporter.write_line(f"{row}: " + "; ".join(f"{name} {text}" for name, text in columns.items()))
