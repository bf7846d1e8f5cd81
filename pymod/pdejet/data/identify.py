"""From a file's named arrays to `Data`: which is time, which are space, and which are fields."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pdejet.data import naming
from pdejet.data.container import Data
from pdejet.data.layout import Axis, layout, layouts
from pdejet.data.source import Source

MOST_UNNAMED_FIELDS = 6
MOST_COMPONENTS = 6
PEEK = 100_000  # leading values that are looked at to tell what a column is


@dataclass
class Choices:
    """What the user said. See `pdejet.load`."""

    coords: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, str] = field(default_factory=dict)
    sigma: Mapping[str, str] = field(default_factory=dict)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    axes: Sequence[str] | None = None


class Identifier:
    def __init__(self, source: Source, choices: Choices) -> None:
        self.source, self.choices, self.notes = source, choices, list(source.notes)
        self.arrays = {label: _squeezed(a) for label, a in source.arrays.items() if math.prod(a.shape) > 1}
        self.coords, self.fields, self.sigma = (
            {name: self._find(text) for name, text in chosen.items()}
            for chosen in (choices.coords, choices.fields, choices.sigma)
        )

    def data(self) -> Data:
        if not self.arrays:
            raise ValueError("It holds no arrays or columns of numbers.")
        self._find_coords()
        if not self.fields:
            self._find_fields()
        axes = self._axes()
        for name, label in list(self.fields.items()):
            self._split_components(name, label, axes)
        first = next(iter(self.fields.values()))
        shape, dims = self.arrays[first].shape, self.source.dims.get(first)
        places = layout(first, axes, shape, dims, self.choices.axes)
        for name, place in places.items():
            origin = repr(self.coords[name]) if name in self.coords else "the given range"
            along = f", along dimension {place}" if len(shape) > 1 and place is not None else ""
            self.notes.append(f"coordinate {name}: {origin}{along}")
        data = Data(
            {name: axis.placed(places[name], shape) for name, axis in axes.items()},
            {name: self._aligned(f"field {name}", label, first) for name, label in self.fields.items()},
            {name: self._aligned(f"sigma of {name}", label, first) for name, label in self.sigma.items()},
            time=next(name for name in axes if naming.coordinate(name) == "t"),
        )
        if unused := self._unclaimed():
            self.notes.append(f"not used: {_listed(unused)}")
        data.notes = self.notes
        return data

    def _unclaimed(self) -> list[str]:
        claimed = {*self.coords.values(), *self.fields.values(), *self.sigma.values()}
        return [label for label in self.arrays if label not in claimed]

    def _contents(self) -> str:
        shapes = _listed([f"{label} {tuple(array.shape)}" for label, array in self.arrays.items()], str)
        return "; ".join([f"It has {shapes}", *self.source.notes]) + "."

    def _find(self, text: str) -> str:
        """The label that the user means: as written, in any case and without units, or with [row] or [:,column]."""
        match = re.fullmatch(r"(.+)\[(:, ?)?(\d+)\]", text)
        for form in (str, str.casefold, str if match else lambda label: naming.plain(label).casefold()):
            if len(found := [label for label in self.arrays if form(label) == form(text)]) == 1:
                return found[0]
        if match:
            array, axis, index = self.arrays[self._find(match[1])], int(bool(match[2])), int(match[3])
            if len(array.shape) > 1 and index < array.shape[axis]:
                self.arrays[text] = array[:, index] if axis else array[index]
                return text
        raise ValueError(f"It has no single array or column of numbers named {text!r}. {self._contents()}")

    def _numbers(self, label: str) -> Any:
        if label in self.source.faults:
            raise ValueError(self.source.faults[label])
        array = self.arrays[label]
        if array.dtype.kind in "Mm":
            start = np.nanmin(array)
            seconds = (array - start) / np.timedelta64(1, "s")
            unit, length = ("days", 86400) if np.nanmax(seconds) > 2 * 86400 else ("seconds", 1)
            self.notes.append(f"{label!r} is counted in {unit} since {start}")
            array = self.arrays[label] = seconds / length
        return array

    def _axes(self) -> dict[str, Axis]:
        axes = {
            name: Axis(self._numbers(label), dims=self.source.dims.get(label)) for name, label in self.coords.items()
        }
        return axes | {name: Axis(ends=ends) for name, ends in self.choices.ranges.items()}

    def _find_coords(self) -> None:
        given = {naming.coordinate(name) for name in (*self.coords, *self.choices.ranges)}
        for axis in (axis for axis in "txyz" if axis not in given):
            found = [label for label in self._unclaimed() if naming.coordinate(label) == axis]
            found = found or [
                label for label in self._unclaimed() if axis == "t" and self.arrays[label].dtype.kind == "M"
            ]
            if len(found) > 1:  # Beside a better name, T is a temperature or a meshgrid.
                found = [label for label in found if naming.plain(label) != axis.upper()] or found
            if len(found) > 1:
                raise ValueError(f"{_listed(found)} could each be {axis}. Choose with --coord {axis}={found[0]}.")
            if found:
                self.coords[axis] = found[0]
        if "t" not in given and "t" not in self.coords:
            raise ValueError(
                "Nothing in it is named like time. Name it with --coord t=NAME, or give an even range with --range "
                f"t=START:STOP (in Python, coords= or ranges=). {self._contents()}"
            )
        for axis in "xyz":
            if axis not in given and axis in self.coords and self._is_state(self.coords[axis]):
                del self.coords[axis]

    def _is_state(self, label: str) -> bool:
        """Whether a column named like space follows one smooth path in time, as a variable of an ODE does."""
        time = next((own for name, own in self.coords.items() if naming.coordinate(name) == "t"), None)
        shapes = {array.shape for array in self.arrays.values()}
        if time is None or len(shapes) > 1 or len(shapes.pop()) > 1:
            return False
        t, values = (np.real(self._numbers(name)[:PEEK]).astype(float) for name in (time, label))
        t, values = t[np.isfinite(t + values)], values[np.isfinite(t + values)]
        if len(t) < 3 or len(np.unique(t)) < len(t):
            return False
        others = [other for other in self.arrays if not (naming.coordinate(other) or naming.is_counter(other))]
        return not (others or self.fields) or np.diff(values[t.argsort()]).std() < 0.5 * values.std()

    def _find_fields(self) -> None:
        axes = self._axes()
        labels = [label for label in self._unclaimed() if not naming.is_counter(label) and not self._is_mesh(label)]
        found = [label for label in labels if layouts(axes, self.arrays[label].shape, self.source.dims.get(label))]
        found = found or [label for label in labels if self._component_axis(label, axes) is not None]
        found = found or sorted(labels, key=lambda label: math.prod(self.arrays[label].shape))[-1:]  # For its error.
        errors = {label: of for label in found if len(found) > 1 and (of := naming.sigma_of(label)) is not None}
        found = [label for label in found if label not in errors]
        found = [label for label in found if not _is_constant(self.arrays[label])] or found
        names = [naming.field(label) for label in found]
        names = names if len(set(names)) == len(names) else [naming.plain(label) for label in found]
        if not 0 < len(found) <= MOST_UNNAMED_FIELDS or len(set(names)) < len(names):
            raise ValueError(
                f"It is not clear what was measured. Name each field with --field u=NAME. {self._contents()}"
            )
        self.fields = dict(zip(names, found, strict=True))
        for label, of in errors.items():
            if (of := of or (names[0] if len(names) == 1 else "")) in names:
                self.sigma.setdefault(of, label)

    def _is_mesh(self, label: str) -> bool:
        """Whether an array only repeats a coordinate over the grid."""
        own = self.coords.get(naming.coordinate(label) or "")
        return own is not None and bool(np.isin(self.arrays[label], self.arrays[own]).all())

    def _component_axis(self, label: str, axes: Mapping[str, Axis]) -> int | None:
        """The short first or last dimension, if any, without which an array fits the coordinates."""
        shape = self.arrays[label].shape
        rests = ((-1, shape[:-1]), (0, shape[1:])) if len(shape) > 1 and not layouts(axes, shape, None) else ()
        return next((d for d, rest in rests if shape[d] <= MOST_COMPONENTS and layouts(axes, rest, None)), None)

    def _split_components(self, name: str, label: str, axes: Mapping[str, Axis]) -> None:
        if (axis := self._component_axis(label, axes)) is not None:
            del self.fields[name]
            for index, part in enumerate(np.moveaxis(np.asarray(self.arrays.pop(label)), axis, 0)):
                self.fields[f"{name}{index}"] = own = f"{label}[{'...,' * -axis}{index}]"
                self.arrays[own] = part

    def _aligned(self, role: str, label: str, first: str) -> Any:
        """A field's values, with its dimensions in the order of the first field's."""
        values, dims, wanted = self._numbers(label), self.source.dims.get(label), self.source.dims.get(first)
        if dims and wanted and dims != wanted and set(dims) == set(wanted):
            values = np.transpose(values, [dims.index(dim) for dim in wanted])
        if values.shape != self.arrays[first].shape:
            raise ValueError(
                f"{label!r} has shape {values.shape}, but {first!r} has {self.arrays[first].shape}. Save them alike, "
                "or choose with --field."
            )
        self.notes.append(f"{role}: {label!r} {tuple(values.shape)}")
        return values


def _squeezed(array: Any) -> Any:
    return np.squeeze(array) if 1 in array.shape else array


def _is_constant(array: Any) -> bool:
    return len(array.shape) == 1 and len(array) <= PEEK and len(np.unique(array[:])) == 1


def _listed(labels: Sequence[str], show: Any = repr, most: int = 24) -> str:
    return ", ".join(map(show, labels[:most])) + (f" and {len(labels) - most} more" if len(labels) > most else "")
