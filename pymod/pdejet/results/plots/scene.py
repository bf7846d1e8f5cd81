"""One experiment as the pictures see it: its samples, and the fit and the simulation at any points."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from pdejet.prediction.chart import Chart
from pdejet.prediction.curved import seam
from pdejet.prediction.grid import distinct
from pdejet.prediction.holes import holes, occupied
from pdejet.results.answer import Answer
from pdejet.results.plots.page import plain, unit
from pdejet.results.plots.simulating import simulated

TIMES = (20_001, 401, 41, 21)  # at which the simulation is read, by the number of space axes
FEWEST_ON_A_LEVEL = 3  # samples, for it to be a frame or a sensor and no accident


class Scene:
    """Points are (..., axes), in the data's own units. An angle that goes all the way round spans a whole turn.

    domain: the places at which a field with an equation was measured.
    """

    def __init__(self, result: Answer, experiment: int) -> None:
        surface = result.surface(experiment)
        self.result, self.experiment, self.samples = result, experiment, surface.samples
        self.axes, self.fields = result.names.axes, result.names.fields
        self.low, self.high = box = surface.box
        self.is_steady, self.space = not result.names.time, slice(bool(result.names.time), None)
        self.domain = distinct(occupied(self.samples, result.names, result.driven)[:, self.space])
        self._hole = holes(self.domain, box[:, self.space], result.names) if self.has_plane else None
        for axis, period in result.names.periods.items():
            k = self.axes.index(axis)
            box[:, k] += np.array([-0.5, 0.5]) * (seam(np.r_[self.samples.points[:, k], box[:, k]], period) or 0)
        times = None if self.is_steady else self.even(0, TIMES[len(self.axes) - 1])
        self._grids, self.failure, self.doubts = simulated(result, times, experiment)
        self.inputs = [name for name in self.fields if name not in (self._grids or result.driven)]

    @property
    def has_plane(self) -> bool:
        """Whether there are two axes of space, or three."""
        return len(self.result.names.space) > 1

    @cached_property
    def chart(self) -> Chart:
        return Chart.of(self.result.names)

    def is_in_hole(self, points: np.ndarray) -> np.ndarray:
        """On a line nothing is, since the fit between few sensors is what a picture must show."""
        places = points.reshape(-1, len(self.axes))[:, self.space]
        return (self._hole(places) if self._hole else np.zeros(len(places), bool)).reshape(points.shape[:-1])

    def even(self, axis: int, count: int) -> np.ndarray:
        return np.linspace(self.low[axis], self.high[axis], count)

    def values(self, name: str) -> np.ndarray:
        """At every sample, and NaN where it was not measured."""
        column, values = self.fields.index(name), self.samples.values
        return values[:, column] if column < values.shape[1] else np.full(len(values), np.nan)

    def measured(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The points at which a field was measured, and its values there."""
        is_there = ~np.isnan(values := self.values(name))
        return self.samples.points[is_there], values[is_there]

    def fit(self, term: str, points: np.ndarray) -> np.ndarray:
        coords = dict(zip(self.axes, np.moveaxis(points, -1, 0), strict=True))
        return self.result.predict(coords, [term], experiment=self.experiment, extrapolate=True)[term]

    def why_not_simulated(self, name: str) -> str:
        """Empty for a field that was."""
        if name in self.inputs:
            return f"{name} is an input: the simulation takes it from the fit."
        return self.failure and f"No simulation. {self.failure}"

    def simulation(self, name: str, points: np.ndarray) -> np.ndarray:
        """NaN for a field that was not simulated."""
        if self.why_not_simulated(name):
            return np.full(points.shape[:-1], np.nan)
        return RegularGridInterpolator(*self._grids[name], bounds_error=False, fill_value=None)(points)

    @cached_property
    def frames(self) -> np.ndarray:
        """The distinct times."""
        return np.unique(self.samples.points[:, 0])

    @cached_property
    def sensors(self) -> np.ndarray:
        """The distinct places, as (count, space axes)."""
        return np.unique(self.samples.points[:, self.space], axis=0)

    def spread(self, axis: int, count: int, power: float = 1) -> np.ndarray:
        """At most so many values of a coordinate at which there are samples, from its first to its last.

        A power above 1 crowds them towards the first, so that they cannot all fall on one phase of a cycle.
        """
        levels = np.unique(self.samples.points[:, axis])
        wanted = self.low[axis] + (self.high - self.low)[axis] * np.linspace(0, 1, count) ** power
        return np.unique(levels[np.abs(levels - wanted[:, None]).argmin(1)])

    def middle(self, axis: int) -> float:
        """The value of a coordinate nearest to its middle at which there are samples."""
        along = self.samples.points[:, axis]
        return along[np.abs(along - self.even(axis, 3)[1]).argmin()]

    def near(self, points: np.ndarray, axes: Sequence[int], place: Any) -> tuple[np.ndarray, str]:
        """Which points lie at that place along those axes, or failing that are closest to it; and that in words."""
        distance = (np.abs(points[:, axes] - place) / (self.high - self.low)[axes]).max(1, initial=0)
        words = ", ".join(self.quantity(axis, value) for axis, value in zip(axes, place, strict=True))
        if np.count_nonzero(distance == 0) >= FEWEST_ON_A_LEVEL:
            return np.flatnonzero(distance == 0), words
        count = round(len(points) ** (1 - len(axes) / len(self.axes)))  # as many as a grid would have there
        return np.argsort(distance)[:count], words.replace(" = ", " ≈ ")

    def quantity(self, axis: int, value: float) -> str:
        """Such as `t = 1.5 s`, with the digits that tell places in the box apart."""
        digits = 4 + int(np.log10(max(abs(value) / (self.high - self.low)[axis], 1)))
        number = float(f"{value:.{digits}g}")
        return plain(f"{self.axes[axis]} = {number:.12g} {unit(self.result, self.axes[axis])}".rstrip())

    def label(self, name: str) -> str:
        return plain(self.result.labelled(name))
