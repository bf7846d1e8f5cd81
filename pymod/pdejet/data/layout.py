"""Which dimension of a field runs along which coordinate. Matched by name or by length, and never guessed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

Places = dict[str, int | None]  # For each coordinate, its dimension; None if it has a value at every point.


@dataclass(frozen=True)
class Axis:
    """A coordinate: its values, or else the ends of an even range of any length."""

    values: Any = None
    ends: tuple[float, float] | None = None
    dims: tuple[str, ...] | None = None

    def places(self, shape: tuple[int, ...], dims: tuple[str, ...] | None) -> list[int | None]:
        if self.ends:
            return list(range(len(shape)))
        if len(self.values.shape) > 1:
            return [None] if self.values.shape == shape else []
        if dims and self.dims:
            return [d for d, name in enumerate(dims) if (name,) == self.dims]
        return [d for d, length in enumerate(shape) if (length,) == self.values.shape]

    def placed(self, place: int | None, shape: tuple[int, ...]) -> Any:
        """The values, shaped to broadcast against the field."""
        if place is None:
            return self.values
        values = np.linspace(*self.ends, shape[place]) if self.ends else self.values
        return values if place == len(shape) - 1 else np.reshape(values, (-1, *[1] * (len(shape) - 1 - place)))


def layouts(axes: Mapping[str, Axis], shape: tuple[int, ...], dims: tuple[str, ...] | None) -> list[Places]:
    """Every way to lay the coordinates over an array so that each dimension has one."""
    ways = product(*(axis.places(shape, dims) for axis in axes.values()))
    return [dict(zip(axes, way, strict=True)) for way in ways if None in way or len(set(way)) == len(shape)]


def layout(
    label: str, axes: Mapping[str, Axis], shape: tuple[int, ...], dims: Any, order: Sequence[str] | None
) -> Places:
    """The one way, or an error that says what to pass. `order` names the coordinate of each dimension."""
    ways = layouts(axes, shape, dims)
    if order is not None and len(shape) > 1:
        if len(order) != len(shape) or not set(order) <= set(axes):
            raise ValueError(
                f"axes is {list(order)}, but must name one of {list(axes)} for each dimension of {label!r} {shape}."
            )
        ways = [way for way in ways if all(way[name] in (d, None) for d, name in enumerate(order))]
    if not ways:
        lengths = ", ".join(f"{name} {'a range' if axis.ends else axis.values.shape}" for name, axis in axes.items())
        raise ValueError(
            f"{label!r} has shape {shape}, which does not match the coordinates: {lengths}. Name the right arrays with "
            "--coord and --field, give a missing axis with --range, or correct --axes."
        )
    if len(ways) > 1:
        first, second = (",".join(sorted(way, key=lambda name: way[name] or 0)) for way in ways[:2])
        raise ValueError(
            f"{label!r} has shape {shape}, and nothing in the file says which dimension is which coordinate. Give "
            f"their order: --axes {first} or --axes {second} (in Python, axes=[...])."
        )
    return ways[0]
