"""The angles of a curved geometry: their units, and the seam where they start again."""

from __future__ import annotations

import math

import numpy as np

from pdejet.data.container import OVERSHOOT
from pdejet.data.units import same_unit
from pdejet.expressions.geometry import DEGREE

UNITS = {"lat": "deg", "lon": "deg", "theta": "rad", "phi": "rad"}  # as `Data` takes them
REGIONAL = 0.9  # Longitudes that span less than this share when cut elsewhere are a region, and not the globe.


def ratio(name: str, unit: str | None) -> float | None:
    """The factor from a unit to the one that an angle must have. None if it is no unit of angles."""
    if name not in UNITS or unit is None:
        return None
    size = DEGREE if unit.lower().startswith(("deg", "°")) else 1.0 if same_unit(unit, "rad") else None
    return size and size / (DEGREE if UNITS[name] == "deg" else 1.0)


def unbroken(longitude: np.ndarray) -> np.ndarray:
    """Longitudes that do not jump by 360 degrees inside the region."""
    forms = (longitude, longitude % 360.0, (longitude + 180.0) % 360 - 180)
    spans = [np.nanmax(form) - np.nanmin(form) for form in forms]
    return forms[int(np.argmin(spans))] if min(spans) < REGIONAL * spans[0] else longitude


def within_turn(values: np.ndarray, turn: float, start: float) -> np.ndarray:
    """From `start` on. What falls short of a whole turn only by rounding is at the start again."""
    turns = np.floor((values - np.float64(start)) / turn + OVERSHOOT)
    return values - turn * turns if turns.any() else values


def distinct(values: np.ndarray, turn: float) -> np.ndarray:
    """The rising indices of an axis's angles, where each that repeats is taken only the first time."""
    order = np.argsort(values, axis=None)
    starts = np.flatnonzero(np.diff(values.ravel()[order], prepend=-math.inf) > OVERSHOOT * turn)
    return np.sort(np.minimum.reduceat(order, starts))
