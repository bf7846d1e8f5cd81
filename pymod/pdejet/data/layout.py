"""Which dimension of a field runs along which coordinate. Matched by name or by length; a tie is never settled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.naming import COMPONENT, RUN

MOST_COMPONENTS = 6  # A longer dimension with no name is more likely an axis whose coordinate is missing.
Place = tuple[int, ...]  # The field's dimension for each of a coordinate's own.


@dataclass(frozen=True)
class FieldShape:
    """What the file says of a field's dimensions."""

    label: str
    shape: tuple[int, ...]
    dims: tuple[str, ...] | None


@dataclass(frozen=True)
class AxisValues:
    """A coordinate: its values, or else the ends or the step of an even range of any length."""

    values: Any = None
    dims: tuple[str, ...] | None = None
    ends: tuple[float, float] | None = None
    step: float = 1.0

    def places(self, name: str, field: FieldShape) -> list[Place]:
        shape, dims = field.shape, field.dims or ()
        if dims and self.dims:
            ways = [tuple(map(dims.index, self.dims))] if set(self.dims) <= set(dims) else []
        else:
            rank = 1 if self.values is None else len(self.values.shape)
            ways = [tuple(range(d, d + rank)) for d in range(len(shape) - rank + 1)]
            named: list[Place] = [
                (d,) for d, dim in enumerate(dims) if {name, naming.geographic(name) or name} & {dim, naming.axis(dim)}
            ]
            ways = named if named and rank == 1 else ways
        return [way for way in ways if self.values is None or tuple(shape[d] for d in way) == self.values.shape]

    def along(self, length: int) -> Any:
        if self.values is not None:
            return self.values
        return np.linspace(*self.ends, length) if self.ends else self.step * np.arange(length)

    def placed(self, place: Place, shape: tuple[int, ...]) -> Any:
        """The values, with as many dimensions as the field."""
        order = [place.index(d) if d in place else None for d in range(len(shape))]
        return lazy.arranged(self.along(shape[place[0]]), order)


@dataclass(frozen=True)
class FieldLayout:
    places: dict[str, Place]  # for each coordinate
    counted: dict[int, str]  # RUN or COMPONENT, for the other dimensions

    @property
    def order(self) -> list[str]:
        """A name for each dimension, as `--axes` takes them."""
        names = dict(self.counted)
        for name, place in sorted(self.places.items(), key=lambda item: len(item[1])):
            names.setdefault(next((d for d in place if d not in names), place[0]), name)
        return [names[d] for d in sorted(names)]


@dataclass
class FieldGrid:
    """One set of points: the field whose dimensions it has, its coordinates' labels, and all fields on it."""

    field: FieldShape
    coords: dict[str, str]
    layout: FieldLayout
    fields: dict[str, str]

    def along(self, kind: str) -> list[int]:
        return [d for d, counted in sorted(self.layout.counted.items()) if counted == kind]


def layouts(axes: Mapping[str, AxisValues], field: FieldShape, order: Sequence[str] | None) -> list[FieldLayout]:
    """Every way to give each dimension a coordinate, with the fewest left over. `order` names each dimension."""
    order = order if len(field.shape) > 1 else None
    if order is not None and (len(order) != len(field.shape) or not set(order) <= {*axes, RUN, COMPONENT}):
        return []
    options = product(*(axis.places(name, field) for name, axis in axes.items()))
    ways = [dict(zip(axes, way, strict=True)) for way in options]
    if order is not None:
        counted = {d: name for d, name in enumerate(order) if name not in axes}
        ways = [way for way in ways if all(d in way.get(name, (d,)) for d, name in enumerate(order))]
        return [FieldLayout(way, counted) for way in ways if _fits(way, counted, axes, field)]
    along = {axis.dims for axis in axes.values()}
    dims = enumerate(field.dims or ())
    stated = {d: kind for d, dim in dims if (dim,) not in along and (kind := naming.counted(dim))}
    found = [
        FieldLayout(way, guess | stated)
        for way in ways
        for guess in _guesses(way, field)
        if _fits(way, guess | stated, axes, field) and not guess.keys() & stated
    ]
    fewest = min((len(way.counted) for way in found), default=0)
    return [way for way in found if len(way.counted) == fewest]


def _guesses(way: dict[str, Place], field: FieldShape) -> Iterator[dict[int, str]]:
    """What the first and the last dimension may count, where the file does not say."""
    last = len(field.shape) - 1
    free = [not (field.dims and (naming.axis(field.dims[d]) or field.dims[d] == "sensor")) for d in (0, last)]
    short = [field.shape[d] <= MOST_COMPONENTS for d in (0, last)]
    before_time = any(naming.coordinate(name) == "t" and 1 in place for name, place in way.items())
    has_space = len(way) > 1
    tails: list[dict[int, str]] = [{}, {last: COMPONENT}] if last and free[1] and short[1] else [{}]
    for tail in tails:
        yield tail
        if last and free[0]:
            if ((has_space or tail) and (before_time or short[0])) or any(p[0] == 0 < len(p) - 1 for p in way.values()):
                yield {0: RUN} | tail
            elif short[0] and naming.is_state(field.label):
                yield {0: COMPONENT}


def _fits(way: dict[str, Place], counted: dict[int, str], axes: Mapping[str, AxisValues], field: FieldShape) -> bool:
    core = set(range(len(field.shape))) - set(counted)
    meshes = [(axes[name].values.shape, axes[name].dims, place) for name, place in way.items() if len(place) > 1]
    return (
        core <= {d for place in way.values() for d in place}
        and len(core) <= len(way)
        and all(core & set(place) and COMPONENT not in map(counted.get, place) for place in way.values())
        and len(set(meshes)) == len({mesh[:2] for mesh in meshes})  # Meshes of one shape lie alike.
    )


def layout(axes: Mapping[str, AxisValues], field: FieldShape, order: Sequence[str] | None) -> FieldLayout:
    """The one way, or an error that says what to pass."""
    ways = layouts(axes, field, order)
    if len(ways) == 1:
        return ways[0]
    subject = f"{field.label!r} has shape {_described(field.shape, field.dims)}"
    if ways:
        raise ValueError(
            f"{subject}, and nothing in the file says which dimension is which coordinate. Give their order: "
            f"{' or '.join('--axes ' + ','.join(way.order) for way in ways[:2])} (in Python, axes=[...])."
        )
    if order is not None and (len(order) != len(field.shape) or not set(order) <= {*axes, RUN, COMPONENT}):
        raise ValueError(
            f"axes is {list(order)}, but must name one of {[*axes, RUN, COMPONENT]} for each dimension that is longer "
            f"than 1. {subject}."
        )
    lengths = ", ".join(
        f"{name} {'a range' if axis.values is None else _described(axis.values.shape, axis.dims)}"
        for name, axis in axes.items()
    )
    raise ValueError(
        f"{subject}, which does not match the coordinates: {lengths or 'none'}. Name the right arrays with --coord and "
        f"--field, or give a missing axis with --coord, --range or --step. In --axes, '{RUN}' marks a dimension of "
        f"experiments, and '{COMPONENT}' one of fields."
    )


def _described(shape: tuple[int, ...], dims: tuple[str, ...] | None) -> str:
    return f"{tuple(shape)}" + (f" on ({', '.join(dims)})" if dims else "")
