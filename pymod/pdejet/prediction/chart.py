"""How two coordinates lie on the page: as they are, as a map of a sphere, or as a disc."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pdejet.expressions.geometry import DEGREE, radial
from pdejet.problem.terms import Names

MAPS = (("lon", "lat"), ("phi", "theta"))  # across and up


class Chart(NamedTuple):
    """`axes` are the places in `names.axes` of the coordinates across and up. A disc's are its angle and its radius."""

    names: Names
    axes: list[int]

    @staticmethod
    def of(names: Names) -> Chart:
        """The view of two or three axes of space. It leaves out the last of three, or the first if they are steady."""
        space = names.space
        curved = [*MAPS, *((angle, radial(space)) for pair in MAPS for angle in pair)] if names.is_curved else []
        flat = space[:2] if names.time else space[-2:]
        pair = next((pair for pair in curved if set(pair) <= set(space)), flat)
        return Chart(names, list(map(names.axes.index, pair)))

    @property
    def pair(self) -> tuple[str, ...]:
        return tuple(self.names.axes[axis] for axis in self.axes)

    @property
    def others(self) -> list[int]:
        return [axis for axis in range(len(self.names.axes)) if axis not in self.axes]

    @property
    def is_map(self) -> bool:
        return self.names.is_curved and self.pair in MAPS

    @property
    def is_disc(self) -> bool:
        angle, radius = self.pair
        return self.names.is_curved and any(angle in pair for pair in MAPS) and radius == radial(self.names.space)

    @property
    def _turns(self) -> tuple[float, tuple[Any, Any]]:
        """A disc's angle in radians for each of its own units, and what gives the distances across and up from that."""
        is_from_pole = self.names.geometry == "spherical" and self.pair[0] == "theta"
        return DEGREE if self.pair[0] in MAPS[0] else 1.0, (np.sin, np.cos) if is_from_pole else (np.cos, np.sin)

    def placed(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """From the two coordinates to the page's, across and up."""
        unit, waves = self._turns
        return np.array([second * wave(unit * first) for wave in waves] if self.is_disc else [first, second])

    def arrows(self, first: np.ndarray, components: np.ndarray) -> np.ndarray:
        """From a vector's components along the two axes to the page's, where the first coordinate has these values."""
        if not self.is_disc:
            return components
        return self.placed(first + math.pi / 2 / self._turns[0], components[0]) + self.placed(first, components[1])

    def labels(self, label: Callable[[str], str]) -> list[str]:
        """Across and up, from each coordinate's own."""
        angle, radius = self.pair
        if not self.is_disc:
            return [label(angle), label(radius)]
        return [label(radius).replace(radius, f"{radius} {wave.__name__} {angle}", 1) for wave in self._turns[1]]

    def turn_north_up(self, panel: Any) -> None:
        if self.is_map and self.pair[1] == "theta":
            panel.yaxis.set_inverted(True)
