"""Which arrays are a field's coordinates. What the file says comes first, and then the usual names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.choices import LoadChoices
from pdejet.data.source import PEEK, DataSource, listed
from pdejet.data.units import same_unit
from pdejet.expressions.geometry import radial

SMOOTH = 0.5  # A path's steps have less than this share of its spread; unrelated positions have 1.4.
GLOBE = {"x": "lon", "y": "lat"}


class Coordinates:
    """`given` holds the labels that the user named as coordinates, and `fields` those named as anything else.

    `has_temperature` says that an array named T is no time.
    """

    def __init__(
        self,
        source: DataSource,
        choices: LoadChoices,
        given: Mapping[str, str],
        fields: Collection[str],
        has_temperature: bool,
    ) -> None:
        self.source, self.choices, self.given, self.fields = source, choices, given, fields
        self.has_temperature = has_temperature or choices.steady or source.is_steady
        self.stated = {label for label in source.arrays if label in source.roles or self._is_dimension(label)}
        free = [label for label in source.arrays if label not in {*given.values(), *fields} | source.aside]
        self.roles = {label: role for label in free if (role := self.role(label)) is not None}
        self.vectors = {label: naming.staggered(label) for label in free if len(source.arrays[label].shape) == 1}
        self.taken = {naming.coordinate(name) or name for name in (*given, *choices.even)}
        self.times = [label for label, role in self.roles.items() if role == "t"]
        self.may_be_steady = choices.steady or not (self.times or choices.has_time(given))
        self._is_state = cache(self._follows_a_path)

    def role(self, label: str) -> str | None:
        """The axis that an array could give; "" for a coordinate that goes by its own name."""
        if label in self.stated or label in self.source.roles:
            return self.source.roles.get(label) or naming.axis(label) or ""
        is_warmth = any(same_unit(self.source.units.get(label, ""), unit) for unit in ("K", "°C"))
        if naming.plain(label) == "T" and (self.has_temperature or is_warmth):
            return None
        values = self.source.arrays[label] if label in self.source.arrays else self.source.scalars[label]
        return naming.coordinate(label) or ("t" if values.dtype.kind == "M" else "" if naming.is_polar(label) else None)

    def is_geographic(self, label: str) -> bool:
        unit = self.source.units.get(label, "").lower()
        return bool(naming.geographic(label)) or (unit.startswith("degree") and self.role(label) in ("x", "y"))

    @property
    def could_have_temperature(self) -> bool:
        """Whether the only time is one that is named T."""
        are_bare = all(naming.plain(label) == "T" and label not in self.stated for label in self.times)
        return bool(self.times) and are_bare and not self.choices.has_time(self.given)

    def of(self, field: str) -> dict[str, str]:
        """From each coordinate's name to its label."""
        pool = [label for label in self.roles if label != field and self._lies_on(label, field)]
        found, shape = dict(self.given), self.source.arrays[field].shape
        for axis in dict.fromkeys([*"txyz", *filter(None, map(self.roles.get, pool))]):
            rivals = [label for label in pool if self.roles[label] == axis and axis not in self.taken]
            if rivals and len(shape) > 1 and field not in self.source.dims:  # Only their lengths can tell them apart.
                rivals = [*dict.fromkeys([*rivals, *(rival for rival in self.vectors if self.vectors[rival] == axis)])]
                rivals = [rival for rival in rivals if set(self.source.arrays[rival].shape) <= set(shape)] or rivals[:1]
            if rivals := [label for label in rivals if not self._is_spare(label, field, pool, rivals)]:
                best = min(map(self._rank, rivals))
                if len(rivals := [label for label in rivals if self._rank(label) == best]) > 1:
                    faults = "".join(f" {self.source.faults[rival]}" for rival in rivals if rival in self.source.faults)
                    raise ValueError(
                        f"{listed(rivals)} could each be {axis}. Choose with --coord {axis}={rivals[0]}.{faults}"
                    )
                found[GLOBE.get(axis, axis) if self.is_geographic(rivals[0]) else axis] = rivals[0]
        time = next((label for name, label in found.items() if naming.coordinate(name) == "t"), None)
        if time and len(shape) == 1:
            found = {
                n: column
                for n, column in found.items()
                if n in self.given or column == time or not self._is_state(column, time)
            }
        polar = self._polar(pool, field, found, time)
        for label in sorted(pool, key=self._rank):
            if not self.roles[label] and (label in polar or self._is_lacking(label, field, found)):
                found[naming.plain(label)] = label
        return found

    def _polar(self, pool: list[str], field: str, found: Mapping[str, str], time: str | None) -> list[str]:
        """The arrays such as r and theta that place each sample. Beside x or y, or on a path, they were measured."""
        arrays = self.source.arrays
        named = [label for label in pool if naming.is_polar(label) and arrays[label].shape == arrays[field].shape]
        named = [label for label in named if naming.plain(label) not in self.taken]
        if self.choices.geometry in ("polar", "spherical"):
            return named
        space = [*map(naming.plain, named), *(name for name in found if naming.is_polar(name))]
        is_on_path = time and any(self._is_state(label, time) for label in named)
        is_enough = len(space) > 1 or (radial(space) and not time)
        return named if is_enough and not is_on_path and not {"x", "y"} & set(map(naming.coordinate, found)) else []

    def _is_dimension(self, label: str) -> bool:
        return self.source.dims.get(label) == (label.rpartition("/")[2],)

    def _is_index(self, label: str) -> bool:
        """Whether a dimension's coordinate only numbers its points."""
        if not self._is_dimension(label) or label in self.source.units:
            return False
        values = lazy.loaded(self.source.arrays[label], (slice(PEEK),))
        return values.dtype.kind in "iuf" and bool((values == np.round(values)).all())

    def _rank(self, label: str) -> tuple[bool, ...]:
        """The least is the best. Beside a better name, T is a temperature and X a meshgrid."""
        guessed = label not in self.stated
        return (
            bool(self.source.scopes) and label not in self.source.scopes,
            guessed and not (naming.coordinate(label) or naming.staggered(label)),
            guessed and naming.plain(label) in "TXYZ",
            self._is_index(label),
            not self._is_dimension(label),
            self.is_geographic(label),
            guessed,
        )

    def _lies_on(self, label: str, field: str) -> bool:
        if not self.source.share_points(label, field):
            return False
        label_dims, dims = self.source.dims.get(label), self.source.dims.get(field)
        if not (label_dims and dims):
            return True
        counted = {dim for dim, name in zip(dims, self.choices.axes or (), strict=False) if naming.counted(name)}
        return set(label_dims) <= set(dims) and not set(label_dims) <= counted

    def _is_spare(self, label: str, field: str, pool: list[str], rivals: list[str]) -> bool:
        """Whether better coordinates already place every point of the array, as they do for a field named z."""
        arrays, dims = self.source.arrays, self.source.dims
        others = [other for other in (*pool, *self.given.values()) if other != label]
        if not (label in dims and field in dims):
            vectors = Counter(arrays[other].shape[0] for other in others if len(arrays[other].shape) == 1)
            return len(arrays[label].shape) > 1 and Counter(arrays[field].shape) <= vectors
        trusted = label in self.stated or self.is_geographic(label)
        if len(dims[field]) == 1 or self._is_dimension(label) or (trusted and any(map(self._is_index, rivals))):
            return False
        firm = [
            other
            for other in others
            if (self._is_dimension(other) and (self.role(other) or not self._is_index(other)))
            or (not trusted and other in self.stated and self.role(other))
        ]
        return set(dims[label]) <= {dim for other in firm for dim in dims.get(other, ())}

    def _is_lacking(self, label: str, field: str, found: Mapping[str, str]) -> bool:
        """Whether a vector such as r runs along a dimension of the field that nothing else does."""
        arrays, dims = self.source.arrays, self.source.dims
        shape, label_shape = arrays[field].shape, arrays[label].shape
        if len(label_shape) > 1 or naming.counted(label) or naming.plain(label) in self.taken:
            return False
        if (
            label not in self.stated and label_shape == shape
        ):  # In a table, it takes the same few values again and again.
            times = [name for name in found if naming.coordinate(name) == "t"]
            return bool(times) and all(_repeats(arrays[column]) for column in (label, *map(found.__getitem__, times)))
        keys = (lambda a: dims.get(a, ())) if label in dims and field in dims else (lambda a: arrays[a].shape)
        bare = Counter(keys(field)) - Counter(key for other in found.values() for key in keys(other))
        bare = Counter(key for key in bare.elements() if not naming.counted(str(key)))
        leads = keys(label) == keys(field)[:1] and len(found) > 1 and not naming.is_polar(label)
        numbers_runs = leads and self._is_index(label) and (np.diff(lazy.loaded(arrays[label])) == 1).all()
        return keys(label)[0] in bare and bare.total() > len(self.choices.even) and not numbers_runs

    def _follows_a_path(self, label: str, time: str) -> bool:
        """Whether a column named like space follows one smooth path in time, as a variable of an ODE does."""
        if not (
            self.source.arrays[label].shape == self.source.arrays[time].shape == self.source.arrays[time].shape[:1]
        ):
            return False
        t, values = (lazy.loaded(self.source.numbers(column), (slice(PEEK),)) for column in (time, label))
        kept = np.isfinite(t) & np.isfinite(values)
        t, values = t[kept], np.real(values[kept]).astype(float)
        if len(t) < 3 or len(np.unique(t)) < len(t):
            return False
        others = [other for other in self.source.arrays if not (naming.coordinate(other) or naming.is_counter(other))]
        return not (set(others) - {time} or self.fields) or np.diff(values[t.argsort()]).std() < SMOOTH * values.std()


def _repeats(column: np.ndarray) -> bool:
    values = lazy.loaded(column, (slice(PEEK),))
    return 2 * len(np.unique(values)) <= len(values)
