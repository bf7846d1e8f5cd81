"""`pdejet.fit` beside SciPy, on a tracer's breakthrough at a column's outlet: python benchmarks/columns.py

Both get the same bounds, no guess, and one thread. SciPy runs `least_squares` on the logarithms, from starts drawn
evenly in them, around LSODA with a banded Jacobian. Its time for one success is its total over the number of starts
that reach its best fit. pdejet's is a whole call, with its intervals and its verdict.
"""

from __future__ import annotations

import argparse
import statistics
import time
import warnings
from typing import NamedTuple

import numpy as np
import torch
from scipy.integrate import odeint
from scipy.optimize import least_squares

import pdejet

TIMES, PULSE, NOISE = np.linspace(0.1, 5, 50), 2, 0.01
LENGTH, CELLS = 1.5, 150  # of SciPy's column, whose outlet is at 1: its values then err by under a standard error
REACHED = 0.2  # in χ², within which a fit counts as the best
CONDITIONS = f"c = 0 at t = 0; c = step({PULSE} - t) at x = 0; c_x = 0 at x = inf"


class Column(NamedTuple):
    model: str
    true: dict[str, float]
    bounds: dict[str, tuple[float, float]]


COLUMNS = {
    "Dispersion and decay": Column(
        f"c_t = D*c_xx - v*c_x - k*c; {CONDITIONS}",
        {"D": 0.02, "v": 1.1, "k": 0.3},
        {"D": (1e-3, 1), "v": (0.1, 10), "k": (1e-2, 10)},
    ),
    "Mobile and immobile water": Column(
        f"c_t = D*c_xx - v*c_x - a*(c - s); s_t = b*(c - s); s = 0 at t = 0; {CONDITIONS}",
        {"D": 0.02, "v": 1.4, "a": 1.2, "b": 2},
        {"D": (1e-3, 1), "v": (0.1, 10), "a": (1e-2, 100), "b": (1e-2, 100)},
    ),
}


def outlet(values: dict[str, float], cells: int = CELLS, tolerance: float = 1e-6) -> np.ndarray:
    """By central differences. The immobile water's nodes lie between the mobile water's, to keep the band narrow."""
    step, kinds = LENGTH / cells, 1 + ("a" in values)

    def rate(state: np.ndarray, now: float) -> np.ndarray:
        c = state[::kinds]
        padded = np.concatenate([[now < PULSE], c, c[-2:-1]])
        moved = values["D"] / step**2 * np.diff(padded, 2) - values["v"] / (2 * step) * (padded[2:] - padded[:-2])
        if kinds == 1:
            return moved - values["k"] * c
        excess = c - state[1::2]
        return np.column_stack([moved - values["a"] * excess, values["b"] * excess]).ravel()

    options = {"ml": kinds, "mu": kinds, "rtol": tolerance, "atol": tolerance, "tcrit": [PULSE], "mxstep": 5000}
    return odeint(rate, np.zeros(kinds * cells), np.r_[0, TIMES], **options)[1:, kinds * (round(1 / step) - 1)]


def theirs(column: Column, readings: np.ndarray, starts: int) -> tuple[float, np.ndarray, dict[str, float]]:
    """The seconds in all, each start's χ², and the best values."""

    def errors(logs: np.ndarray) -> np.ndarray:
        return np.nan_to_num(outlet(dict(zip(column.true, np.exp(logs), strict=True))) - readings, nan=1) / NOISE

    ends, begin = np.log(list(column.bounds.values())).T, time.perf_counter()
    drawn = np.random.default_rng(0).uniform(*ends, (starts, len(column.true)))
    fits = [least_squares(errors, start, bounds=ends, diff_step=1e-3, ftol=1e-4, max_nfev=60) for start in drawn]
    costs = np.array([2 * fit.cost for fit in fits])
    return time.perf_counter() - begin, costs, dict(zip(column.true, np.exp(fits[costs.argmin()].x), strict=True))


def ours(column: Column, readings: np.ndarray, seed: int) -> tuple[float, pdejet.Result]:
    data = pdejet.Data({"t": TIMES, "x": np.ones_like(TIMES)}, {"c": readings}, sigma={"c": NOISE})
    begin = time.perf_counter()
    result = pdejet.fit(data, column.model, bounds=column.bounds, noise="given", seed=seed, progress=False)
    return time.perf_counter() - begin, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="of pdejet")
    parser.add_argument("--starts", type=int, default=20, help="of SciPy")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| Column | pdejet at the best fit | Seconds | SciPy at its best | Seconds a success | Ratio | Apart |")
    print("|---" * 7 + "|")
    for name, column in COLUMNS.items():
        readings = np.random.default_rng(0).normal(outlet(column.true, 6 * CELLS, 1e-8), NOISE)
        total, costs, values = theirs(column, readings, options.starts)
        seconds, results = zip(*(ours(column, readings, seed) for seed in range(options.seeds)), strict=True)
        found = np.array([result.statistics["chi_square"] for result in results])
        best, successes = results[found.argmin()], np.sum(costs < costs.min() + REACHED)
        apart = max(abs(best.parameters[n] - x) / best.covariance.loc[n, n] ** 0.5 for n, x in values.items())
        median, each = statistics.median(seconds), total / successes
        print(
            f"| {name} | {np.sum(found < found.min() + REACHED)} of {len(found)} | {median:.3f} | {successes} of "
            f"{len(costs)} | {each:.3f} | {median / each:.2f} | {apart:.2f} standard errors |",
            flush=True,
        )


if __name__ == "__main__":
    main()
