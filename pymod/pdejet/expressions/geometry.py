"""Curved coordinates: which geometry their names imply, and the lengths and volumes that it gives them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, get_args

from pdejet.expressions.tree import ONE, Call, Coordinate, Term, alone, product

Geometry = Literal["flat", "polar", "spherical"]
SPACE = {"x", "y", "z", "r", "radius", "theta", "phi", "lat", "lon"}
EARTH = 6371.0  # its mean radius, in km
DEGREE = math.pi / 180
_ANGLES = {"theta", "phi", "lat", "lon"}


class Metric(NamedTuple):
    """Of orthogonal coordinates. A step along an axis is `lengths[axis]` long: a term, times a number.

    volume: that of a small box, over the product of its steps, and up to a constant.
    """

    lengths: dict[str, tuple[Term, float]]
    volume: Term


def radial(space: Collection[str]) -> str | None:
    """The axis that is a radius."""
    return next((axis for axis in space if axis.lower() in ("r", "radius")), None)


def implied(space: Collection[str]) -> Geometry | None:
    """None for a radius with no angle, which may be a cylinder's or a sphere's."""
    if {"lat", "lon"} & set(space) or {"theta", "phi"} <= set(space):
        return "spherical"
    if radial(space):
        return "polar" if _ANGLES & set(space) else None
    return "flat"


def require_suited(geometry: Geometry | None, space: Sequence[str]) -> None:
    if geometry not in (None, *get_args(Geometry)):
        raise ValueError(f"geometry must be 'flat', 'polar' or 'spherical', not {geometry!r}.")
    angles, others = _ANGLES & set(space), set(space) - _ANGLES - {radial(space)}
    if geometry == "polar":
        is_suited = angles in (set(), {"theta"}, {"phi"}) and len(others) <= 1
    elif geometry == "spherical":  # The one other axis of a globe is a height, or a depth.
        is_globe = bool(angles) and angles <= {"lat", "lon"}
        is_suited = (is_globe or angles <= {"theta", "phi"}) and len(others) <= (is_globe and not radial(space))
    else:
        return
    if not (is_suited and (angles or radial(space))):
        wanted = "r, theta and z" if geometry == "polar" else "r, theta and phi; or lat, lon and a height"
        raise ValueError(
            f"The coordinates {list(space)} do not suit a {geometry} geometry, which takes any of {wanted}. Rename "
            "them, or pass geometry='flat'."
        )


def periods(geometry: Geometry | None, space: Collection[str]) -> dict[str, float]:
    """Of the angles that go all the way round."""
    turns = {"lon": 360.0, "phi": math.tau} | ({"theta": math.tau} if geometry == "polar" else {})
    return {axis: turns[axis] for axis in space if axis in turns and geometry in ("polar", "spherical")}


def limits(geometry: Geometry | None, space: Collection[str]) -> dict[str, tuple[float, float]]:
    """Of the coordinates that end at a centre or at a pole."""
    ends = {radial(space): (0, math.inf)}
    ends |= {"lat": (-90, 90), "theta": (0, math.pi)} if geometry == "spherical" else {}
    return {axis: ends[axis] for axis in space if axis in ends and geometry in ("polar", "spherical")}


def metric(geometry: Geometry | None, space: Sequence[str], radius: float) -> Metric:
    """`radius` is that of the ring or the sphere, where no axis is one. A lone longitude lies on the equator."""
    if geometry not in ("polar", "spherical"):
        return Metric(dict.fromkeys(space, (ONE, 1.0)), ONE)
    out, size = (alone(Coordinate(axis)), 1.0) if (axis := radial(space)) else (ONE, radius)
    ring = ONE  # the size of a circle of latitude, beside the equator's
    if geometry == "spherical" and "theta" in space:
        ring = alone(Call("sin", 1.0, alone(Coordinate("theta"))))
    elif "lat" in space:
        ring = alone(Call("cos", DEGREE, alone(Coordinate("lat"))))
    angles = {"theta": (out, size), "lat": (out, size * DEGREE), "phi": (out | ring, size)}
    angles["lon"] = out | ring, size * DEGREE
    volume = product([*out, *(out if geometry == "spherical" else ()), *ring])
    return Metric({axis: angles.get(axis, (ONE, 1.0)) for axis in space}, volume)
