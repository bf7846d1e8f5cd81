"""Solve ever more finely, until the answer stops changing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from pdejet.expressions.tree import Derivative
from pdejet.prediction.conditions import Conditions
from pdejet.prediction.grid import NodeGrid, even, mesh
from pdejet.prediction.integrators import MOST_WORK, Level, Trajectory, solve
from pdejet.prediction.rates import DRIVE_TIMES, Lines
from pdejet.prediction.system import Dynamics

SETTLED = 3e-3  # of a field's spread, at the worst time: the finer of two such answers is good to about 0.1%
CELLS = {0: (0,) * 5, 1: (64, 128, 256, 512, 1024, 2048), 2: (24, 36, 54, 80, 120, 180), 3: (12, 18, 28, 40)}
FIRST = Level(0, 1e-4, 16, 1e-2)  # coarse enough to be cheap, and fine enough to be within reach of `SETTLED`
FIRST_IN_TIME = Level(0, 1e-6, 128, 1e-3)  # with no grid, steps are cheap and errors add up over many cycles
TIGHTER = 4  # each level's tolerance and width, over the next one's; in time alone, the tolerance goes by its square
COSTLY = MOST_WORK / 15  # a solve after which no finer one is tried, since that takes several times as long
RESOLVED = 0.03  # of its range: a grid that misses more of the start is not worth solving on
PROBES = {0: 1, 1: 1999, 2: 97, 3: 29}  # along each axis, where the start is looked at; primes, to fall between nodes


class Refined(NamedTuple):
    """doubt: what to tell the user if the answer has not settled. change: from the level before, over the spread."""

    solution: Trajectory
    change: float
    doubt: str


def refine(
    system: Dynamics, setting: Conditions, moments: np.ndarray, slack: Callable[[Trajectory], float] = lambda _: 0
) -> Refined:
    """A level that fails may only be too coarse, so the next is tried, unless that fails no later.

    `slack` gives a change that would not matter to the caller, where that is more than `SETTLED`.
    """
    sizes, first = _survey(system, setting)
    good: list[Trajectory] = []
    failed, changes = None, np.full(len(moments), np.inf)
    for level in _levels(setting, first):
        try:
            solution = solve(system, setting, level, moments, sizes)
        except TimeoutError:  # A picture's time is up, and the last answer serves it if its error is known.
            if not np.isfinite(changes).all():
                raise
            solution = good[-1]
            break
        is_costly = solution.work > COSTLY
        if solution.end is not None:
            begin = setting.box[0, 0]
            is_hopeless = failed is not None and solution.end - begin <= 1.1 * (failed - begin)
            if is_costly or is_hopeless:
                break
            failed = solution.end
            continue
        if good:  # The start itself is known, however sharp it is.
            changes = _changes(system, setting, good[-1], solution) * (moments > setting.box[0, 0])
        good, failed, enough = [solution], None, max(SETTLED, slack(solution))
        if changes.max() < enough or (is_costly and np.isfinite(changes).all()):
            break
        sizes = np.where((seen := _sizes(solution.states)) > 0, seen, sizes)
    if solution.end is not None and system.is_steady:
        raise FloatingPointError(
            "Newton's method found no steady solution. The equation may have none with these edges, or many, or be "
            "undefined at the first guess. Check its signs, or pass another guess as initial=."
        )
    if solution.end == setting.box[0, 0] and not system.is_solved:
        raise FloatingPointError(
            f"At the start, the equations cannot be solved for {', '.join(map(system.names.spell_factor, system.tops))}"
            ". They may depend on each other, lose that derivative where its factor is 0, or be undefined there. "
            "Rewrite them, or give another start or boundary."
        )
    if solution.end is not None:
        raise FloatingPointError(
            f"The simulation blew up or stalled near {system.time} = {solution.end:g}, and refining did not help. The "
            "equation may be ill-posed, as with negative diffusion, or from this start be undefined, unbounded or "
            "form a shock. Check its signs, or end the times earlier."
        )
    doubt = (
        f"The simulation has not settled from {system.time} = {moments[np.argmax(changes >= enough)]:g} on: the last "
        f"refinement changed it by up to {changes.max():.2%} of a field's spread. It may be chaotic, or have a shock, "
        "or a start that does not meet its edges."
    )
    if system.is_steady:
        doubt = (
            f"The steady solution has not settled: the last refinement changed it by {changes.max():.2%} of a field's "
            "spread. The equation may not be elliptic, or be near a resonance, or its edges may jump."
        )
    return Refined(solution, float(changes.max()), doubt if changes.max() >= enough else "")


def _levels(setting: Conditions, first: int) -> Iterator[Level]:
    space = setting.box.shape[1] - 1
    _, tolerance, strides, width = FIRST if space else FIRST_IN_TIME
    for cells, k in zip(CELLS[space][first:], count()):
        yield Level(cells, tolerance / TIGHTER ** (k if space else 2 * k), round(strides * 1.5**k), width / TIGHTER**k)


def _sizes(states: np.ndarray) -> np.ndarray:
    """The range of each part, or its size where that is all there is."""
    ranges, largest = np.ptp(states, axis=(0, 2)), np.abs(states).max((0, 2))
    return np.where(ranges > 1e-6 * largest, ranges, largest)


def _survey(system: Dynamics, setting: Conditions) -> tuple[np.ndarray, int]:
    """From the start and edges: a first size for each part of the state, and the first level that can hold it."""
    box, (begin, end), first = setting.box[:, 1:], setting.box[:, 0], 0
    places = mesh(probes := even(box, PROBES[len(box.T)]))
    kept = ~setting.hole(places) if setting.hole else slice(None)
    start = setting.started(begin, places[kept])
    sizes = _sizes(start)
    for (name, axis, side), (kind, signal) in setting.edges.items():
        if signal and kind != "data":
            values = signal.on(np.linspace(begin, end, DRIVE_TIMES), box[[side]], (0,) * len(setting.box.T))
            k = system.state.index(Derivative(name))
            reach = np.abs(values * np.ptp(box[:, axis]) if kind == "slope" else values - start[0, k].mean()).max()
            sizes[k] = max(sizes[k], reach)
    if not sizes.all():
        sizes = np.where(sizes > 0, sizes, _driven(system, setting))
    for k, part in enumerate(system.state):
        sizes[k] = max(sizes[k], sizes[k - 1] / (end - begin)) if part.axes else sizes[k] or 1.0
    for cells in CELLS[len(box.T)][:-2] if box.size else ():
        grid = NodeGrid(box, cells, [False] * len(box.T))
        missed = grid.onto(setting.started(begin, grid.places), probes)[..., kept] - start
        if (np.abs(missed) < RESOLVED * sizes[:, None]).all():
            break
        first += 1
    return sizes, first


def _driven(system: Dynamics, setting: Conditions) -> np.ndarray:
    """How far the rate at the start would take each part of the state. That sizes one which starts from nothing."""
    begin, grid = setting.box[0, 0], setting.grid(CELLS[len(setting.periodic)][0])
    lines = Lines(system, setting, grid, np.ones(len(system.state)))
    with np.errstate(all="ignore"):
        drives = lines.drives(setting.started(begin, grid.places).take(lines.free))
    return np.array([drives[lines.free // len(grid.places) == k].max(initial=0) for k in range(lines.count)])


def _changes(system: Dynamics, setting: Conditions, coarse: Trajectory, fine: Trajectory) -> np.ndarray:
    """At each moment, the largest RMS difference of a field, over its spread. It is taken on the coarser nodes."""
    rows = [k for k, part in enumerate(system.state) if not part.axes]
    old, new, places = coarse.states[:, rows], fine.states[:, rows], coarse.grid.places
    new = fine.grid.onto(new, coarse.grid.axes)
    if setting.hole:
        old, new = (states[..., ~setting.hole(places)] for states in (old, new))
    spread = np.maximum(new.std((0, 2)), 1e-3 * fine.sizes[rows])  # A field may be flat, or have died away.
    return (np.sqrt(np.mean((new - old) ** 2, axis=2)) / spread).max(1)
