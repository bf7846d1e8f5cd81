"""What a reader makes of a file: named arrays, and whatever the file itself says of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.units import same_unit

MOST_LISTED = 24  # labels in a message


class Refusal(ValueError):
    """The file is sound, but is not opened."""


@dataclass
class Source:
    """arrays: by their labels in the file. Each has `shape` and `dtype`, and is sliced like a NumPy array.
    dims: for the arrays whose dimensions have names in the file, those names.
    faults: for an array that should hold numbers and does not, why. It is an error only if the array is used.
    notes: what the user should know about how the file was read.
    units: as the file states them.
    roles: for the arrays that the file calls coordinates, the name of their axis, or "" if it gives none.
    aside: arrays that are neither coordinates nor fields, such as the bounds of cells.
    clocks: columns of times of day.
    rows: for a table, the number of each row, as a spreadsheet shows it.
    scalars: single values, which `squeezed` moves out of `arrays`.
    """

    arrays: dict[str, Any]
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    aside: set[str] = field(default_factory=set)
    clocks: set[str] = field(default_factory=set)
    rows: np.ndarray | None = None
    scalars: dict[str, Any] = field(default_factory=dict)

    def adopt(self, other: Source, labels: Mapping[str, str]) -> None:
        """Take another's arrays, and all that is said of them. `labels` are from the new to the old."""
        for new, old in labels.items():
            for key in ("arrays", "dims", "faults", "units", "roles"):
                if old in getattr(other, key):
                    getattr(self, key)[new] = getattr(other, key)[old]
            for key in ("aside", "clocks"):
                if old in getattr(other, key):
                    getattr(self, key).add(new)

    def squeezed(self) -> Source:
        """Without dimensions of length 1."""
        own = replace(self, arrays={}, dims={}, scalars=dict(self.scalars))
        for label, array in self.arrays.items():
            kept = [d for d, length in enumerate(array.shape) if length > 1]
            if lazy.size(array) == 1:
                own.scalars[label] = lazy.loaded(array).reshape(())
            elif lazy.size(array):
                own.arrays[label] = lazy.arranged(array, kept)
                if label in self.dims:
                    own.dims[label] = tuple(self.dims[label][d] for d in kept)
        return own

    def find(self, text: str) -> str:
        """The label that the user means: as written, in any case and without units, or with [row] or [:,column].

        Several with commas between are a column for each sensor, and become one array.
        """
        match = re.fullmatch(r"(.+)\[(:, ?)?(\d+)\]", text)
        parts = [part.strip() for part in re.split(r",(?![^(\[]*[)\]])", text)]
        forms: list[Callable[[str], str]] = [str, str.casefold]
        if not match and len(parts) == 1:
            forms += [naming.plain, lambda label: naming.plain(label).casefold()]
        for form in forms:
            if len(found := [label for label in self.arrays if form(label) == form(text)]) == 1:
                return found[0]
        if len(parts) > 1:
            return self.sensors(parts)
        if match:
            label, axis, index = self.find(match[1]), int(bool(match[2])), int(match[3])
            if len(shape := self.arrays[label].shape) > 1 and index < shape[axis]:
                self.arrays[text] = lazy.picked(self.arrays[label], {axis: index})
                if dims := self.dims.get(label):
                    self.dims[text] = dims[:axis] + dims[axis + 1 :]
                if label in self.units:
                    self.units[text] = self.units[label]
                self.aside.add(label)
                return text
        raise ValueError(f"It has no single array or column of numbers named {text!r}. {self.contents()}")

    def sensors(self, texts: Sequence[str]) -> str:
        """Put columns side by side, and give the label of the whole."""
        labels = [self.find(text) for text in texts]
        columns, whole = [self.numbers(label) for label in labels], ",".join(labels)
        if len(shapes := {tuple(column.shape) for column in columns}) > 1 or len(shape := shapes.pop()) > 1:
            raise ValueError(f"{listed(labels)} must be columns of one length, one for each sensor. {self.contents()}")
        for unit in (self.units[label] for label in labels if label in self.units):
            if not same_unit(unit, self.units.setdefault(whole, unit)):
                raise ValueError(f"{listed(labels)} are in {self.units[whole]} and {unit}. Save them in one unit.")
        down = self.dims.get(labels[0], ("row",))
        self.dims = {label: down for label, array in self.arrays.items() if array.shape == shape} | self.dims
        self.arrays[whole] = lazy.joined([lazy.arranged(column, [0, None]) for column in columns], 1)
        self.dims[whole] = (*down, "sensor")
        self.aside.update(labels)
        return whole

    def numbers(self, label: str) -> Any:
        if label in self.faults:
            raise ValueError(self.faults[label])
        return self.arrays[label]

    def contents(self) -> str:
        shapes = listed([f"{label} {tuple(array.shape)}" for label, array in self.arrays.items()], str)
        return "; ".join([f"It has {shapes}", *self.notes]) + "."


def listed(labels: Sequence[Any], show: Callable[[Any], str] = repr) -> str:
    rest = len(labels) - MOST_LISTED
    return ", ".join(map(show, labels[:MOST_LISTED])) + (f" and {rest} more" if rest > 0 else "")
