"""A field that is known beforehand, as a start, an edge or an input is."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, PPoly

from pdejet.data.between import curve_through

Orders = tuple[int, ...]  # of a derivative, along each axis
KNOTS, FEWEST_KNOTS = 513, 17  # times at which a field in space is tabulated: as many as a fit can resolve, if they fit
KNOTS_IN_TIME = 1 << 16  # the same for a record, which may be stepped or rough, and is cheap to tabulate
TABULATED = 16_385  # places at which a function of the user's is read for the compiled integrator
HALVINGS = 16  # of a cell in which that jumps, which finds the place to nine digits
MOST_TABULATED = 1 << 21  # values in one table, which bounds its memory and time
JUMP = 0.1  # of a signal's range, between neighbouring knots: a step, which the solver must not stride over
NUDGE = 1e-3  # of the box: the step of a user's function's differences, which keeps rounding small to fourth order


@dataclass(frozen=True)
class KnownSignal:
    """values(points, orders) has a value for each row of points. It is known from `first` to `last` in time."""

    values: Callable[[np.ndarray, Orders], np.ndarray]
    first: float
    last: float

    def on(self, moments: Any, places: np.ndarray, orders: Orders) -> np.ndarray:
        """As (moments, places)."""
        moments = np.atleast_1d(moments)
        points = np.c_[np.repeat(moments, len(places)), np.tile(places, (len(moments), 1))]
        return self.values(points, orders).reshape(len(moments), len(places))

    def follow(self, places: np.ndarray, orders: Orders) -> Callable[[float], Any]:
        """A quick function of time. Beyond its span the signal is steady."""
        first, last, is_rate = self.first, self.last, orders[0] > 0
        count = KNOTS if places.size else KNOTS_IN_TIME
        count = min(count, max(FEWEST_KNOTS, MOST_TABULATED // len(places)))
        knots = np.linspace(first, last, count)
        table, pace = self.on(knots, places, orders), (count - 1) / (last - first)
        if places.size:
            pieces = np.ascontiguousarray(CubicSpline(np.arange(count), table).c.swapaxes(0, 1))
        else:
            pieces = table[:, 0]

        def at(time: float) -> Any:
            place = min(max((time - first) * pace, 0.0), count - 1.0)
            s = place - (k := min(int(place), count - 2))
            found = (
                np.dot((s * s * s, s * s, s, 1.0), pieces[k])
                if places.size
                else (pieces[k] * (1 - s) + pieces[k + 1] * s)
            )
            return 0 * found if is_rate and not first <= time <= last else found

        return at

    def tabulated(self, point: np.ndarray, axis: int, ends: Any, orders: Orders = (), count: int = TABULATED) -> PPoly:
        """Along an axis through the point. Beyond its span the signal is steady."""

        def read(line: np.ndarray) -> np.ndarray:
            points = np.where(np.arange(len(point)) == axis, line[:, None], point)
            points[:, 0] = points[:, 0].clip(self.first, self.last) if axis == 0 else points[:, 0]
            return self.values(points, orders or (0,) * len(point))

        values = read(line := np.linspace(ends[0], ends[1], count))
        for _ in range(HALVINGS):
            if len(jumps := np.flatnonzero(np.abs(np.diff(values)) > JUMP * np.ptp(values))):
                middles = (line[jumps] + line[jumps + 1]) / 2
                line, values = np.insert(line, jumps + 1, middles), np.insert(values, jumps + 1, read(middles))
        return curve_through(line, values)

    def joined(self, axis: int, ends: np.ndarray, cell: float) -> KnownSignal:
        """Continued for one cell past the high end of a periodic axis, by the cubic through two nodes at each end."""
        nodes = ends[1] - cell, ends[1], ends[0], ends[0] + cell

        def values(points: np.ndarray, orders: Orders) -> np.ndarray:
            found, past = self.values(points, orders), points[:, axis] > ends[1]
            if past.any():
                is_axis = np.arange(points.shape[1]) == axis
                known = [self.values(np.where(is_axis, node, points[past]), orders) for node in nodes]
                weights = CubicSpline(range(-1, 3), np.eye(4))((points[past, axis] - ends[1]) / cell)
                found[past] = np.sum(weights.T * known, axis=0)
            return found

        return replace(self, values=values)

    def briefest(self, places: np.ndarray, begin: float, end: float, order: int) -> float:
        """The shortest time between two of its steps, for an equation that differentiates it so often in time."""
        count = KNOTS if places.size else KNOTS_IN_TIME // 4
        knots = np.linspace(begin, end, count).clip(self.first, self.last)
        table = self.on(knots, places[:: len(places) // 16 + 1], (0,) * (places.shape[1] + 1))
        jumps = np.flatnonzero(np.abs(np.diff(table, axis=0)).max(1) > JUMP * np.ptp(table))
        return float(np.diff(jumps).min() * (end - begin) / count) if len(jumps) > 1 else math.inf


class Given(KnownSignal):
    """The user's own, which holds at all times and is called directly."""

    def joined(self, axis: int, ends: np.ndarray, cell: float) -> KnownSignal:
        return self

    def follow(self, places: np.ndarray, orders: Orders) -> Callable[[float], Any]:
        points, pick = np.c_[np.zeros(len(places)), places], slice(None) if places.size else 0

        def at(time: float) -> Any:
            points[:, 0] = time
            return self.values(points, orders)[pick]

        return at


def given(label: str, value: Any, takes: dict[str, int], box: np.ndarray, part: Any = None) -> Given:
    """A number, or a function of the axes in `takes`. `part` takes the real or imaginary part of a complex one."""
    steps = NUDGE * (box[1] - box[0])

    def called(columns: list[np.ndarray]) -> Any:
        try:
            return value(*columns)
        except (TypeError, ValueError):  # It may take only numbers, as one with `if` or `math.sin` does.
            return [value(*row) for row in zip(*columns, strict=True)] if columns else value()

    def plain(points: np.ndarray) -> np.ndarray:
        try:
            found = np.asarray(called([points[:, k] for k in takes.values()]) if callable(value) else value)
            if found.ndim and not callable(value):
                raise TypeError("it is an array")
            found = (part(found) if part else found).astype(float, casting="same_kind") + np.zeros(len(points))
            found = found.reshape(len(points))
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{label} must be a real number, or a function of ({', '.join(takes)}) that gives one for each point: "
                f"{error}."
            ) from error
        if not np.isfinite(found).all():
            raise ValueError(
                f"{label} is not finite at {points[np.isfinite(found).argmin()].tolist()}. Define it there."
            )
        return found

    def values(points: np.ndarray, orders: Orders) -> np.ndarray:
        if not any(orders):
            return plain(points)
        n, total = np.array(orders), np.zeros(len(points))
        for k in product(*map(range, n + 1)):
            total += (-1) ** sum(k) * math.prod(map(math.comb, n, k)) * plain(points + (n / 2 - k) * steps)
        return total / np.prod(steps**n)

    return Given(values, -math.inf, math.inf)
