"""The weight of each place in a curved geometry, and the places that are too near its centre or its poles.

There a derivative by angle is divided by next to nothing, so the equation would test only a fit's smallest errors.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from pdejet.data.lattice import Lattice
from pdejet.expressions.geometry import DEGREE, limits
from pdejet.problem.columns import Columns
from pdejet.tuning import TUNING

SIZES: dict[str, Callable[[np.ndarray], np.ndarray]] = {"lat": lambda lat: np.cos(DEGREE * lat), "theta": np.sin}


def _clearances(columns: Columns) -> dict[int, Callable[[np.ndarray], np.ndarray]]:
    """By the number of each axis that ends so: the size of the circles round that end, beside the data's largest."""
    names, scale = columns.names, columns.scale
    found: dict[int, Callable[[np.ndarray], np.ndarray]] = {}
    for axis in limits(names.geometry, names.space):
        k, size = names.axes.index(axis), SIZES.get(axis, np.abs)
        largest = size(scale.centre[k] + scale.half[k] * np.linspace(-1, 1)).max()
        found[k] = partial(lambda size, largest, places: size(places) / largest, size, largest)
    return found


def volumes(columns: Columns, points: np.ndarray) -> np.ndarray:
    """Of a small box at each of these (count, axes), beside the largest; or 0, if it is too near a pole."""
    names, found = columns.names, np.ones(len(points))
    for k, clearance in _clearances(columns).items():
        power, shares = 1 + (names.geometry == "spherical" and names.axes[k] not in SIZES), clearance(points[:, k])
        found *= np.where(shares < TUNING.least_share * (len(names.space) > 1), 0, shares**power)
    return found


def cleared(columns: Columns, lattice: Lattice) -> Lattice:
    """Without the lines that are too near a pole, unless all are."""
    box = [slice(None)] * len(lattice.axes)
    for k, clearance in _clearances(columns).items() if len(columns.names.space) > 1 else ():
        if len(kept := np.flatnonzero(clearance(lattice.axes[k]) >= TUNING.least_share)):
            box[k] = slice(kept[0], kept[-1] + 1)
    return lattice if box == [slice(None)] * len(box) else lattice[tuple(box)]
