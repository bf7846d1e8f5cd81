"""One solution on one grid: by the compiled integrator, or where that does not reach, by SciPy's solvers."""

from __future__ import annotations

import math
import time
import warnings
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.integrate import LSODA, RK45, OdeSolver, Radau

from pdejet.prediction import compiled
from pdejet.prediction.conditions import Conditions
from pdejet.prediction.grid import NodeGrid
from pdejet.prediction.rates import NUDGE, Lines, factorable
from pdejet.prediction.steady import balanced
from pdejet.prediction.system import Dynamics

STIFF = {1: 300, 2: 3e4, 3: 1e6}  # by dimension, the fastest rate times the span at which factoring a matrix pays
DAMPING = 0.25  # of the fastest rate: enough to absorb the two-cell waves of odd derivatives, without adding stiffness
BLOW_UP = 1e3  # times what its start, edges and inputs account for: a field past that, and rough, has blown up
CALL = 500  # what a rate costs besides its nodes, in nodes. Work is counted in those, and not timed, to be repeatable.
FACTORING = {0: 0, 1: 20, 2: 500, 3: 5000}  # by dimension, what factoring a matrix costs, in rates
USUAL_SIZE = 100  # products in the formulas, past which a rate's cost is counted in proportion to them
MOST_WORK = 1.5e9  # of one solve, about a minute's: past that it has stalled
UNIT = 1.2e5  # the compiled integrator's unit of work, in nodes
WATCHED = 2001  # further times at which it reports an ODE, to show where a solution fails
POWER_STEPS = 12  # they give the fastest rate to within a factor that the thresholds do not mind
DEADLINE = ContextVar("deadline", default=math.inf)  # on the monotonic clock, for callers that cannot wait


class Level(NamedTuple):
    """How finely to solve."""

    cells: int
    tolerance: float
    strides: int  # the fewest steps over the span, so that a brief input or source is not missed
    width: float  # over which `sign` turns, as a share of its argument's size


@dataclass
class Trajectory:
    """states: (moments, parts, nodes), as far as the solver got. `end` is where it failed, if it did."""

    grid: NodeGrid
    level: Level
    states: np.ndarray
    sizes: np.ndarray
    work: float
    end: float | None


def solve(system: Dynamics, setting: Conditions, level: Level, moments: np.ndarray, sizes: np.ndarray) -> Trajectory:
    """`sizes` has a rough size for each part of the state."""
    grid = setting.grid(level.cells)
    if time.monotonic() > DEADLINE.get():
        raise TimeoutError
    if compiled.takes(system, setting):
        found = _compiled(system, setting, grid, level, moments, sizes)
        # Its steps can hide the growth of an ill-posed equation, and its mesh fails at a front that it cannot resolve.
        if not grid.axes or (found.end is None and (np.ptp(found.states, axis=2) < BLOW_UP * sizes).all()):
            return found
    lines, (first, last) = Lines(system, setting, grid, sizes), setting.box[:, 0]
    begin = min(first + setting.lead, last)
    vector = setting.started(begin, grid.places).take(lines.free)
    if system.is_steady:
        with np.errstate(all="ignore"):
            state, count = balanced(lines, vector, level.tolerance)
        work: float = count * FACTORING[len(grid.axes)] * (len(vector) + CALL)
        held = np.reshape([] if state is None else [state] * len(moments), (-1, lines.count, len(grid.places)))
        return Trajectory(grid, level, held, sizes, work, first if state is None else None)
    early = np.count_nonzero(moments <= begin)
    states = list(setting.started(moments[:early], grid.places)) if early else []
    work, end, scale = 0.0, None, sizes.repeat(len(grid.places))[lines.free]
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "lsoda")  # The status says so too.
        if len(states) < len(moments):
            solver = _solver(lines, level, begin, last, vector, scale)
            limit = BLOW_UP * max(1, (np.maximum(np.abs(vector), lines.drives(vector)) / scale).max())
        while len(states) < len(moments):
            if time.monotonic() > DEADLINE.get():
                raise TimeoutError
            if solver is None or work > MOST_WORK or not _advanced(solver, lines, scale, limit):
                end = solver.t if solver else begin
                break
            rates = solver.nfev * max(1, system.size / USUAL_SIZE)
            work = (rates + FACTORING[len(grid.axes)] * solver.nlu) * (len(vector) + CALL)
            if system.lags:
                lines.past[0].append(solver.t)
                lines.past[1].append(solver.dense_output())
            if solver.t >= moments[len(states)]:
                due = moments[len(states) : np.searchsorted(moments, solver.t, "right")]
                found = solver.dense_output()(due).T
                states += [lines.states(*snapshot)[: lines.count].copy() for snapshot in zip(due, found, strict=True)]
    return Trajectory(grid, level, np.reshape(states, (-1, lines.count, len(grid.places))), sizes, work, end)


def _compiled(
    system: Dynamics, setting: Conditions, grid: NodeGrid, level: Level, moments: np.ndarray, sizes: np.ndarray
) -> Trajectory:
    watched = np.union1d(moments, np.linspace(setting.box[0, 0], moments[-1], 0 if grid.axes else WATCHED))
    states, work = compiled.solved(system, setting, grid, level.tolerance, watched, sizes)
    is_sound = np.logical_and.accumulate(np.isfinite(states).all((1, 2)))
    end = None if is_sound.all() else float(watched[max(is_sound.sum() - 1, 0)])
    return Trajectory(grid, level, states[is_sound & np.isin(watched, moments)], sizes, work * UNIT, end)


def _advanced(solver: OdeSolver, lines: Lines, scale: np.ndarray, limit: float) -> bool:
    before = solver.t
    try:
        solver.step()
    except (RuntimeError, np.linalg.LinAlgError):  # A Jacobian that is not finite cannot be factored.
        return False
    largest = np.abs(scaled := solver.y / scale).max()
    if solver.status == "failed" or solver.t == before or not largest < np.inf:
        return False
    return largest < limit or not lines.grid.axes or np.std(np.diff(scaled, 2)) < np.std(scaled) / 2


def _solver(
    lines: Lines, level: Level, begin: float, last: float, vector: np.ndarray, scale: np.ndarray
) -> OdeSolver | None:
    """None if the equation is undefined at the start."""
    system, grid, span = lines.system, lines.grid, last - begin
    values = lines.values(begin, lines.states(begin, vector))
    moved = lines.values(begin, lines.states(begin, vector + scale))
    system.widths = {f: level.width * float(np.abs(of(moved) - of(values)).max()) for f, of in system.switches.items()}
    if not np.isfinite(lines.rate(begin, vector)).all():
        return None
    inputs = lines.setting.inputs.items()
    pulses = [signal.briefest(grid.places, begin, last, system.highest(0, name)) for name, signal in inputs]
    lags = [lag for delay, lag in system.lags.items() if lag and delay.jet.field in system.fields]
    longest = min(span / level.strides, *pulses, *lags, np.inf)
    options = {"rtol": level.tolerance, "atol": level.tolerance * scale, "max_step": longest}
    if not grid.axes:
        return LSODA(lines.rate, begin, vector, last, **options)
    fastest = _fastest(lines, begin, vector, scale)
    if odd := [axis for axis in range(len(grid.axes)) if system.highest(axis + 1) % 2]:
        lines.damping = DAMPING * fastest / len(odd) * sum(map(grid.damping, odd))
    # The narrow cells round a pole make a diffusion stiff at once, and on a surface the factors are still cheap.
    stiff = STIFF[1 if grid.poles and len(grid.axes) == 2 else len(grid.axes)]
    if fastest * span < stiff or not lines.is_local:
        return RK45(lines.rate, begin, vector, last, **options)
    solver = Radau(lines.rate, begin, vector, last, jac=lines.jacobian, **options)
    factor = solver.lu  # Radau hands its matrices to SuperLU unchecked.
    solver.lu = lambda matrix: factor(factorable(matrix))
    return solver


def _fastest(lines: Lines, time: float, vector: np.ndarray, scale: np.ndarray) -> float:
    """The Jacobian's spectral radius, by the power method. Its last two steps even out those of a wave equation."""
    rate, gains = lines.rate(time, vector), []
    probe = np.random.default_rng(0).standard_normal(len(vector))
    for _ in range(POWER_STEPS):
        probe = (lines.rate(time, vector + NUDGE * scale * probe / np.linalg.norm(probe)) - rate) / (NUDGE * scale)
        gains.append(np.linalg.norm(probe))
    return float(np.nan_to_num(np.sqrt(gains[-1] * gains[-2])))
