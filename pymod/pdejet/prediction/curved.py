"""The ends of a box that are no edges: a centre or a pole, and the seam of an angle that goes all the way round."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pdejet.data.container import OVERSHOOT
from pdejet.expressions.geometry import DEGREE, limits, periods, radial
from pdejet.expressions.tree import Coordinate, Parts, alone, factors_in, inside, leaves
from pdejet.prediction.grid import Poles
from pdejet.problem.terms import Names


def poles(names: Names, box: np.ndarray) -> set[tuple[str, int]]:
    """The axis and the side of each end of the box, (2, axes), that lies at a centre or a pole."""
    return {
        (axis, side)
        for axis, ends in limits(names.geometry, names.axes[not names.is_steady :]).items()
        for side in (0, 1)
        if abs((span := box[:, names.axes.index(axis)])[side] - ends[side]) <= OVERSHOOT * np.ptp(span)
    }


def crossings(names: Names, box: np.ndarray, whole: Collection[str]) -> Poles:
    """Across a pole lies the other half of a `whole` turn. Across a ball's centre, the other hemisphere does too."""
    found, space = poles(names, box), names.space
    flipped = [axis for axis in space if {(axis, 0), (axis, 1)} <= found]
    return {
        (space.index(axis), side): [*map(space.index, [*whole, *(flipped if axis == radial(space) else ())])]
        for axis, side in sorted(found)
        if axis in space
    }


def seam(angles: np.ndarray, period: float) -> float | None:
    """The gap from the last of the angles round to the first, or None if it is wider than those between them."""
    levels = np.unique(angles)
    gap = period - np.ptp(levels)
    if gap <= OVERSHOOT * period:
        return 0.0
    return float(gap) if len(levels) > 1 and round(gap / np.diff(levels).max()) <= 1 else None


def wrapped(names: Names, points: np.ndarray, box: np.ndarray) -> np.ndarray:
    """With each angle that is outside the box turned by whole turns, to be as near to the box as it can."""
    found = points.copy()
    for axis, period in periods(names.geometry, names.axes[not names.is_steady :]).items():
        along, (low, high) = found[:, names.axes.index(axis)], box[:, names.axes.index(axis)]
        along -= period * np.round((along - (low + high) / 2) / period) * ((along < low) | (along > high))
    return found


def evened(names: Names, axes: Sequence[str], places: np.ndarray) -> np.ndarray:
    """Places (..., axes) in coordinates that count equal areas alike, so that a centre or a pole looks no emptier."""
    found = np.array(places, float)
    for axis in set(limits(names.geometry, names.space)) & set(axes) if len(names.space) > 1 else ():
        along = found[..., axes.index(axis)]
        along[...] = np.sin(DEGREE * along) if axis == "lat" else -np.cos(along) if axis == "theta" else along**2
    return found


def require_defined(names: Names, terms: Mapping[str, Parts], points: np.ndarray) -> None:
    """Refuse a term, such as lap(u), at a centre or a pole at which it divides by 0."""
    if not len(points):
        return
    for axis, side in sorted(poles(names, box := np.array([points.min(0), points.max(0)]))):
        vanishing = [factor for factor, _ in names.metric.volume if Coordinate(axis) in leaves(alone(factor))]
        for text, parts in terms.items():
            nested = sum(map(inside, factors_in(parts)), parts)
            if any(power < 0 and factor in vanishing for term, _ in nested for factor, power in term):
                raise ValueError(
                    f"{text} divides by 0 at {axis} = {box[side, names.axes.index(axis)]:.6g}, where the coordinates "
                    "are singular. Leave that place out."
                )


def require_real(names: Names, points: np.ndarray) -> None:
    """Refuse a negative radius, or an angle past a pole. `points` are (count, axes)."""
    for axis, (low, high) in limits(names.geometry, names.axes[not names.is_steady :]).items():
        along, slack = points[:, names.axes.index(axis)], OVERSHOOT * (high if high < np.inf else 0)
        if len(beyond := along[(along < low - slack) | (along > high + slack)]):
            raise ValueError(
                f"{axis} = {beyond[0]:.6g} is no place in a {names.geometry} geometry. Keep it from {low:g} to "
                f"{high:.6g}."
            )
