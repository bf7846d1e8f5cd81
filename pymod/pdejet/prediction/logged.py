"""A record in time alone, followed exactly along its polynomial pieces."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from pdejet.data.between import curve_through
from pdejet.prediction.signals import JUMP, KnownSignal, Orders


@dataclass(frozen=True)
class Logged(KnownSignal):
    """spacing: the usual time between its samples."""

    curve: PPoly
    spacing: float

    @staticmethod
    def through(times: np.ndarray, values: np.ndarray) -> Logged:
        """Readings at one time count as their mean."""
        moments, where = np.unique(times, return_inverse=True)
        return Logged.along(curve_through(moments, np.bincount(where, values) / np.bincount(where)), moments)

    @staticmethod
    def along(curve: PPoly, times: np.ndarray) -> Logged:
        """`times` are those of the samples that the curve came from."""
        first, last, spacing = curve.x[0], curve.x[-1], float(np.median(np.diff(np.unique(times))))

        def values(points: np.ndarray, orders: Orders) -> np.ndarray:
            return _derivative(curve, orders[0], spacing)(points[:, 0].clip(first, last))

        return Logged(values, first, last, curve, spacing)

    def follow(self, places: np.ndarray, orders: Orders) -> Callable[[float], Any]:
        curve = _derivative(self.curve, orders[0], self.spacing)
        knots, pieces = curve.x[:-1].tolist(), curve.c.T.tolist()  # Lists are several times quicker than SciPy's call.
        first, last = float(self.first), float(self.last)

        def at(time: float) -> Any:
            inside = min(max(float(time), first), last)
            piece, total = bisect_right(knots, inside) - 1, 0.0
            for coefficient in pieces[piece]:
                total = total * (inside - knots[piece]) + coefficient
            return np.float64(0 if orders[0] and inside != time else total)

        return at

    def briefest(self, places: np.ndarray, begin: float, end: float, order: int) -> float:
        curve = _derivative(self.curve, order, self.spacing)
        levels = curve(curve.x)
        smallest = JUMP * np.ptp(levels) if len(curve.c) > 1 else 0  # Between steps, nothing else slows the solver.
        jumps = curve.x[1:][np.abs(np.diff(levels)) > smallest]
        return max(float(np.diff(jumps).min(initial=math.inf)), self.spacing / (order + 1))


def _derivative(curve: PPoly, order: int, spacing: float) -> PPoly:
    """That of a step is an impulse. It is spread over the time between two samples, so that a solver can take it."""
    if len(curve.c) > 1 or not order:
        return curve.derivative(order)
    width = spacing / order
    for _ in range(order):
        knots = np.unique(np.r_[curve.x - width / 2, curve.x + width / 2].clip(curve.x[0], curve.x[-1]))
        middles = (knots[1:] + knots[:-1]) / 2
        curve = PPoly([(curve(middles + width / 2) - curve(middles - width / 2)) / width], knots)
    return curve
