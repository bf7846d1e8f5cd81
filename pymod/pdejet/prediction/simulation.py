"""`Result.simulate`: an equation's solution under the fit's own conditions, or new ones."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from pdejet.data.container import Data
from pdejet.data.samples import Samples
from pdejet.expressions.tree import Derivative, alone
from pdejet.prediction.band import neighbours
from pdejet.prediction.conditions import SLACK, conditions
from pdejet.prediction.grid import even, mesh
from pdejet.prediction.integrators import Trajectory, solve
from pdejet.prediction.logged import Logged
from pdejet.prediction.refinement import refine
from pdejet.prediction.restated import Z_95
from pdejet.prediction.signals import KnownSignal, Orders
from pdejet.prediction.steady import SPAN, timed
from pdejet.prediction.system import Dynamics
from pdejet.problem.columns import raw_columns

POINTS = {0: 1, 1: 256, 2: 48, 3: 20}  # along each axis, by the number of space axes
MOST_VALUES = 1 << 27  # of a field: a gigabyte
TIMES = 101  # that are reported by default


class Simulation(Data):
    """Simulated fields on a grid.

    change: what the last refinement changed, as a share of a field's spread. It estimates the error from above.
    band: if it was asked for, (low, high) at 95% for each field.
    """

    change: float
    band: dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass
class FittedRun:
    """The run that a result was fitted to. A steady one is given a time."""

    result: Any
    experiment: int

    @cached_property
    def _surface(self) -> Any:
        """Surfaces that are yet to be fitted have their samples and box ready."""
        bare = getattr(self.result.surfaces, "bare", None)
        return bare[self.experiment] if bare else self.result.surface(self.experiment)

    @cached_property
    def samples(self) -> Samples:
        kept = self._surface.samples
        return kept if self.result.names.time else replace(kept, points=timed(kept.points))

    @cached_property
    def box(self) -> np.ndarray:
        return self._surface.box if self.result.names.time else timed(self._surface.box, SPAN)

    def signal(self, field: str, part: str | tuple[int, int]) -> KnownSignal:
        names, surface = self.result.names, self.result.surface(self.experiment)
        if splines := getattr(surface.pieces[0].network, "curves", ()):
            frame, f = surface.pieces[0].frame, names.fields.index(field)
            powers = np.arange(len(splines[f].c))[::-1, None]
            coefficients = splines[f].c * frame.spread[f] / frame.half[0] ** powers + frame.shift[f] * (powers == 0)
            curve = PPoly(coefficients, frame.centre[0] + frame.half[0] * splines[f].x)
            return Logged.along(curve, self.samples.points[:, 0])

        def values(points: np.ndarray, orders: Orders) -> np.ndarray:
            points, orders = points.clip(*self.box)[:, -len(names.axes) :], orders[-len(names.axes) :]
            jet = Derivative(field).along(*(axis for axis, n in zip(names.axes, orders, strict=True) for _ in range(n)))
            return surface.evaluate(points, raw_columns([alone(jet)], names, {}))[0]

        return KnownSignal(values, self.box[0, 0], self.box[1, 0])


def system_of(result: Any, experiment: int) -> Dynamics:
    hidden = result.settings.get("hidden", ()) if result.names.space else ()
    return Dynamics(result.numeric_equations(experiment), result.names, result.functions, hidden)


def simulate(
    result: Any, times: Any, points: int | None, experiment: int, band: bool, initial: Any, **others: Any
) -> Simulation:
    system, run = system_of(result, experiment), FittedRun(result, experiment)
    axes = system.names.axes
    if system.is_steady:
        if times is not None:
            raise ValueError("This equation is steady, and has no time. Leave times out.")
        begin, times = SPAN[0], np.array(SPAN[1:])
    else:
        times = even(run.box, TIMES)[0] if times is None else checked_times(times)
        begin = times[0] if initial and len(times) > 1 else run.box[0, 0]
    if times[0] < begin - SLACK * abs(times[-1] - begin):
        raise ValueError(f"times begin before the data, at {axes[0]} = {begin:g}. Start there, or pass initial=.")
    moments, cells = np.maximum(times, begin), checked_points(points, len(times), len(axes) - 1)
    end = moments[-1] if moments[-1] > begin else run.box[1, 0]
    setting = conditions(system, run, (begin, end), initial, **others)
    solution, change, doubt = refine(system, setting, moments)
    centres = [low + (high - low) * (np.arange(cells) + 0.5) / cells for low, high in setting.box.T[1:]]
    lines = centres if system.is_steady else [times, *centres]

    def fields(solved: Trajectory) -> dict[str, np.ndarray]:
        if solved.end is not None and system.is_steady:
            raise FloatingPointError("Within the values' uncertainty, there is no steady solution. Leave out band.")
        if solved.end is not None:
            raise FloatingPointError(
                f"Within the values' uncertainty, the solution blows up near {axes[0]} = {solved.end:g}. End the times "
                "earlier, or leave out band."
            )
        rows = [system.state.index(Derivative(f)) for f in system.fields]
        values = solved.grid.onto(solved.states[:, rows], centres)
        if moments[0] == begin:  # Splines between the nodes would ring at a step in the start.
            values[0] = setting.started(begin, mesh(centres))[0, rows]
        if setting.hole:
            values[..., setting.hole(mesh(centres))] = np.nan
        return {f: values[:, k].reshape(*map(len, lines)) for k, f in enumerate(system.fields)}

    coords = dict(zip(system.takes, np.meshgrid(*lines, indexing="ij", sparse=True), strict=True))
    units = {name: unit for name, unit in getattr(result, "units", {}).items() if name in (*axes, *system.fields)}
    found = Simulation(coords, best := fields(solution), units=units, **result.names.domain)
    found.change, found.band, found.notes = change, {}, setting.notes + ([doubt] if doubt else [])
    if band:
        squares = dict.fromkeys(best, np.zeros(()))
        for other in neighbours(result):
            moved = fields(solve(system_of(other, experiment), setting, solution.level, moments, solution.sizes))
            squares = {f: squares[f] + (moved[f] - best[f]) ** 2 for f in best}
        found.band = {
            f: (best[f] - Z_95 * np.sqrt(square), best[f] + Z_95 * np.sqrt(square)) for f, square in squares.items()
        }
    if doubt:
        warnings.warn(doubt, RuntimeWarning, stacklevel=3)
    return found


def checked_times(given: Any) -> np.ndarray:
    try:
        times = np.atleast_1d(np.squeeze(np.asarray(given, dtype=float)))
    except (TypeError, ValueError):
        times = np.empty(0)
    if not (times.ndim == 1 and len(times) and np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise ValueError("times must rise, and be finite numbers, as those of np.linspace(0, 10, 101) are.")
    return times


def checked_points(points: Any, moments: int, space: int) -> int:
    cells = POINTS[space] if points is None else points
    if not (isinstance(cells, int | np.integer) and cells > 0 and moments * int(cells) ** space <= MOST_VALUES):
        raise ValueError(
            f"points must be a whole number above 0, and with the {moments} times give at most {MOST_VALUES:,} "
            f"values, but is {cells!r}."
        )
    return int(cells)
