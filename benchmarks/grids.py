"""Whole grids beside PySINDy's weak form: right terms, median coefficient error and median seconds.

Both get the same noisy grids and the same terms. PySINDy is given the truth to pick its supports, which are the best of
a sweep over all the seeds, and its threshold for each seed. It is timed for one fit.
A ratio is pdejet's over PySINDy's.
"""

from __future__ import annotations

import argparse
import math
import statistics
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import flows
import pdejet
from peer import Terms, judged, weak_sindy


class Case(NamedTuple):
    grid: Callable[[], tuple[dict, dict]]
    truth: Terms
    noise: float
    order: int
    in_time: Sequence[float] = (0.05, 0.1, 0.2, 0.4)  # the supports' half-widths to try, as shares of the axis
    in_space: Sequence[float] = (0.025, 0.05, 0.1, 0.2, 0.35)


class Score(NamedTuple):
    wrong: int
    error: float
    seconds: float


def built_in(name: str, noise: float, order: int) -> Case:
    def grid() -> tuple[dict, dict]:
        data = getattr(pdejet.datasets, name)()
        return {axis: np.ravel(along) for axis, along in data.coords.items()}, dict(data.fields)

    return Case(grid, pdejet.datasets.EQUATIONS[name]["u_t"], noise, order)


CASES = {
    "burgers": built_in("burgers", 0.1, 3),
    "kdv": built_in("kdv", 0.2, 3),
    "ks": built_in("kuramoto_sivashinsky", 0.2, 4),
    "burgers-2d": Case(flows.burgers_2d, flows.BURGERS_2D, 0.1, 2, (0.2, 0.4), (0.1, 0.2, 0.3)),
}


def compared(case: Case, seeds: int) -> tuple[Score, Score, tuple[float, float]]:
    """pdejet's score, PySINDy's best, and the supports that gave it."""
    coords, fields = case.grid()
    grids = [flows.observed(coords, fields, case.noise, seed=seed) for seed in range(seeds)]

    def ours(seed: int) -> Iterator[Terms]:
        data = pdejet.Data(grids[seed].coords, grids[seed].fields)  # One that has not yet been read.
        yield pdejet.discover(data, library=pdejet.Library(2, case.order), progress=False).coefficients["u_t"]

    def peer(shares: tuple[float, float], seed: int) -> Iterator[Terms]:
        return weak_sindy(coords, grids[seed].fields["u"], case.order, shares, seed)

    def scored(method: Callable[[int], Iterator[Terms]]) -> Score:
        errors, seconds = zip(*(judged(partial(method, seed), case.truth) for seed in range(seeds)), strict=True)
        right = [error for error in errors if error is not None]
        return Score(seeds - len(right), statistics.median(right or [math.inf]), statistics.median(seconds))

    next(ours(0)), next(peer((0.1, 0.1), 0))  # Neither is timed for its imports.
    our_score, sweep = scored(ours), product(case.in_time, case.in_space)
    return our_score, *min((scored(partial(peer, shares)), shares) for shares in sweep)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparsity parameter is too big")
    print("| Case | Noise | Right | Error | Seconds | PySINDy: right | Error | Seconds | Half-widths (t, x) ", end="")
    print("| Error ratio | Time ratio |\n" + "|---" * 11 + "|")
    for name in options.cases:
        our_score, peer, shares = compared(CASES[name], options.seeds)
        both = (
            f"{options.seeds - s.wrong}/{options.seeds} | {s.error:.3%} | {s.seconds:.3g}" for s in (our_score, peer)
        )
        ratios = f"{our_score.error / peer.error:.2f} | {our_score.seconds / peer.seconds:.2f}"
        print(f"| {name} | {CASES[name].noise:.0%} | {' | '.join(both)} | {shares} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
