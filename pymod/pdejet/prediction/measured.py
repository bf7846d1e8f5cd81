"""The start, edges and inputs of a run that was not fitted, each from the samples near it alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial import KDTree

from pdejet.data.samples import Samples
from pdejet.expressions.tree import Derivative
from pdejet.prediction.conditions import Conditions, ConditionSource
from pdejet.prediction.grid import distinct, even, mesh
from pdejet.prediction.holes import PROBES, holes, occupied
from pdejet.prediction.integrators import solve
from pdejet.prediction.logged import Logged
from pdejet.prediction.refinement import FIRST_IN_TIME
from pdejet.prediction.signals import KnownSignal, given
from pdejet.prediction.smoothing import smooth
from pdejet.prediction.system import Dynamics

NEAR = 0.1  # the share of the samples that counts as near the start or an edge
FEWEST, MOST_IN_TIME = 8, 200  # samples for a start: enough for a slope, and no more than averaging the noise needs
LAYERS = 6  # the fewest frames or rows of a grid, where a derivative across them is needed: they fix a quintic
DENSE = 0.5  # a first frame or row serves alone if it has this share of the places or times that are sampled near it
SHOTS = 10  # the most trial starts: from a smoothed start, Gauss-Newton needs two or three
SHOT_STRIDES = 8  # the fewest steps of a trial, which spans only the opening
ROUGHLY = 1e-3  # of a field's spread: a start needs no more, and the solver gives far better. It is the ridge too.


@dataclass
class Measured:
    """samples: with a column for each of the equation's fields. fitted: the run that starts the hidden ones.

    logs: in time alone, the inputs of the whole run, of which `samples` may be a stretch.
    """

    system: Dynamics
    samples: Samples
    box: np.ndarray
    fitted: ConditionSource
    logs: dict[str, Logged]

    def column(self, field: str) -> tuple[np.ndarray, np.ndarray]:
        values = self.samples.values[:, self.system.names.fields.index(field)]
        return self.samples.points[~np.isnan(values)], values[~np.isnan(values)]

    def signal(self, field: str, part: str | tuple[int, int]) -> KnownSignal:
        (points, values), (first, last) = self.column(field), self.box[:, 0]
        if not len(values):
            fitted_signal, shift = self.fitted.signal(field, part), self.fitted.box[0] - self.box[0]
            return KnownSignal(lambda at, orders: fitted_signal.values(at + shift, orders), first, last)
        if part == "input":
            return self.logs.get(field) or KnownSignal(smooth(points, values, None), first, last)
        axis: int | None
        if part == "start":
            lead = max(self.system.lags.values(), default=0)
            axis, distances = 0, np.maximum(points[:, 0] - first - lead, 0)
            needs_slope = Derivative(field, (self.system.time,)) in self.system.state
        elif isinstance(part, tuple):
            axis, distances = part[0] + 1, np.abs(points[:, part[0] + 1] - self.box[part[1], part[0] + 1])
            needs_slope = self.system.highest(part[0] + 1, field) > 2
        else:
            axis, distances, needs_slope = None, self._hollow.query(points[:, 1:] / self._sides)[0], True
        near = _near(points, distances, axis, needs_slope)
        return KnownSignal(smooth(points[near], values[near], axis), first, last)

    @property
    def _sides(self) -> np.ndarray:
        return np.ptp(self.box[:, 1:], axis=0)

    @cached_property
    def _hollow(self) -> KDTree:
        box, names = self.box[:, 1:], self.system.names
        places = mesh(even(box, PROBES[len(box.T)]))
        hole = holes(occupied(self.samples, names, self.system.fields)[:, 1:], box, names)
        assert hole
        return KDTree(places[hole(places)] / self._sides)

    def aim(self, setting: Conditions, fixed: Any) -> None:
        """In time alone, take the start whose solution best fits the opening samples. That finds hidden fields too."""
        system, times = self.system, self.samples.points[:, 0]
        free = [part for part in system.state if not {part.field, system.names.spell_factor(part)} & set(fixed or ())]
        opening = self.samples[_near(self.samples.points, times - self.box[0, 0], 0, True)]
        moments, where = np.unique(opening.points[:, 0], return_inverse=True)
        if len(self.box.T) > 1 or system.lags or not free or len(moments) <= len(free):
            return
        seen = opening.values[:, [system.names.fields.index(f) for f in system.fields]]
        rows, nowhere = [system.state.index(Derivative(f)) for f in system.fields], np.empty((1, 0))
        start, span = setting.started(self.box[0, 0], nowhere)[0, :, 0], moments[-1] - self.box[0, 0]
        spreads = {f: readings.std() if len(readings := self.column(f)[1]) else 0 for f in system.fields}
        sizes = np.array(
            [spreads[p.field] / span ** len(p.axes) or abs(v) or 1 for p, v in zip(system.state, start, strict=True)]
        )
        chosen, short = [system.state.index(part) for part in free], np.array([setting.box[0], moments[-1:]])

        def starts(shifts: np.ndarray) -> dict[Derivative, tuple[KnownSignal, int]]:
            values = start[chosen] + shifts * sizes[chosen]
            return setting.start | {p: (given("The start", v, {}, short), 0) for p, v in zip(free, values, strict=True)}

        def misfit(shifts: np.ndarray) -> np.ndarray:
            solution = solve(system, replace(setting, box=short, start=starts(shifts - 1)), level, moments, sizes)
            found = solution.states[where][:, rows, 0] if solution.end is None else np.inf
            return np.r_[((found - seen) / sizes[rows])[~np.isnan(seen)], ROUGHLY * (shifts - 1)]

        # Smoothing misleads where samples are few for each cycle, and then the first readings are the better guess.
        level, smoothed, read = FIRST_IN_TIME._replace(strides=SHOT_STRIDES), np.ones(len(start)), np.ones(len(start))
        read[rows] += np.nan_to_num(seen[0] - start[rows]) / sizes[rows]
        costs = [np.sum(misfit(candidate[chosen]) ** 2) for candidate in (smoothed, read)]
        if min(costs) < np.inf:  # Shifts count from 1, since the steps of the differences are relative.
            guess = (smoothed, read)[np.argmin(costs)][chosen]
            best = least_squares(misfit, guess, diff_step=ROUGHLY, max_nfev=SHOTS, xtol=ROUGHLY, ftol=ROUGHLY)
            setting.start = starts(best.x - 1)


def _near(points: np.ndarray, distances: np.ndarray, axis: int | None, needs_slope: bool) -> np.ndarray:
    """The nearest layers of a grid, or else a share of the samples."""
    count = max(FEWEST, int(NEAR * len(points)))
    if points.shape[1] == 1:
        count = min(count, MOST_IN_TIME) + max(int(np.sum(distances == 0)) - 1, 0)
    near = distances <= np.sort(distances)[:count][-1]
    if axis is None or points.shape[1] == 1:
        return near
    layers, lines = np.unique(distances), len(distinct(np.delete(points[near], axis, 1)))
    if np.count_nonzero(distances == layers[0]) < DENSE * lines:
        return near
    return distances <= layers[: max(LAYERS, int(NEAR * len(layers))) if needs_slope else 1][-1]
