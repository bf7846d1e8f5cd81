"""What a reader makes of a file: named arrays, and whatever the file itself says of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.labels import Labels
from pdejet.data.units import same_unit

MOST_LISTED = 24  # labels in a message
PEEK = 100_000  # leading values that are looked at to tell what a column is


class Refusal(ValueError):
    """The file is sound, but is not opened."""


class LoggedSignal(NamedTuple):
    """One that Simulink logged: what to call it, its label if it has one, and the block that it came from."""

    name: str
    label: str
    block: str


@dataclass
class DataSource:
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
    labels: columns of text.
    signals: the arrays that are Simulink's signals.
    named: the arrays that the file calls fields, by their names.
    scopes: for arrays that lie on the coordinates of their group alone, that group.
    on_disk: for a large table's columns, whether they stay there when they are coordinates.
    name: the run's, if it is one of several.
    is_steady: whether the format would show a time if there were one, as a solver's results do.
    domain: what the file states of `Data`'s geometry and radius.
    curvature: what shows that the points lie on something curved, which their coordinates do not describe.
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
    labels: dict[str, Labels] = field(default_factory=dict)
    signals: dict[str, LoggedSignal] = field(default_factory=dict)
    named: dict[str, str] = field(default_factory=dict)
    scopes: dict[str, str] = field(default_factory=dict)
    on_disk: dict[str, bool] = field(default_factory=dict)
    name: str | None = None
    is_steady: bool = False
    domain: dict[str, Any] = field(default_factory=dict)
    curvature: str = ""

    @property
    def columns(self) -> list[str]:
        """The labels of the arrays and of the text."""
        return list(self.arrays | self.labels)

    @property
    def length(self) -> int | None:
        """The number of rows, if this is a table: all is vectors of one length, or single values."""
        shapes = {tuple(array.shape) for array in self.arrays.values() if lazy.size(array) > 1}
        shapes |= {labels.codes.shape for labels in self.labels.values()}
        return shape[0] if len(shapes) == 1 and len(shape := shapes.pop()) == 1 else None

    def share_points(self, first: str, second: str) -> bool:
        """False for arrays whose groups each have coordinates of their own."""
        return len({self.scopes[label] for label in (first, second) if label in self.scopes}) < 2

    def stays_on_disk(self, label: str) -> bool:
        """Whether an array is too large to be loaded when it is a coordinate."""
        array = self.arrays[label]
        return self.on_disk.get(label, type(array) is not np.ndarray and lazy.size(array) > lazy.MOST_LOADED)

    def labels_of(self, label: str, most: float) -> Labels | None:
        """A column as kinds of rows; None if there are more than `most`."""
        if label in self.labels:
            return self.labels[label] if len(self.labels[label].names) <= most else None
        return Labels.of(self.arrays[label], most) if lazy.size(self.arrays[label]) > 1 else None

    def place(self, rows: range | np.ndarray) -> str:
        """Some of a table's rows, as the user would look them up."""
        return f"index {listed(rows, str)}" if self.rows is None else f"row {listed(self.rows[rows], str)}"

    def taken(self, rows: range | np.ndarray, without: Collection[str]) -> DataSource:
        """Some of a table's rows, without some of its columns."""
        part = DataSource({}, notes=list(self.notes), on_disk=self.on_disk)
        part.adopt(self, {label: label for label in self.columns if label not in without})
        part.arrays = {label: lazy.taken(a, 0, rows) if lazy.size(a) > 1 else a for label, a in part.arrays.items()}
        part.labels = {label: labels[rows] for label, labels in part.labels.items()}
        return part if self.rows is None else replace(part, rows=lazy.taken(self.rows, 0, rows))

    def adopt(self, other: DataSource, labels: Mapping[str, str]) -> None:
        """Take another's arrays, and all that is said of them. `labels` are from the new to the old."""
        self.domain |= other.domain
        for new, old in labels.items():
            for key in ("arrays", "dims", "faults", "units", "roles", "labels", "signals"):
                if old in getattr(other, key):
                    getattr(self, key)[new] = getattr(other, key)[old]
            for key in ("aside", "clocks"):
                if old in getattr(other, key):
                    getattr(self, key).add(new)

    def squeezed(self) -> DataSource:
        """Without dimensions of length 1."""
        squeezed = replace(self, arrays={}, dims={}, scalars=dict(self.scalars))
        for label, array in self.arrays.items():
            kept = [d for d, length in enumerate(array.shape) if length > 1]
            if lazy.size(array) == 1:
                squeezed.scalars[label] = lazy.loaded(array).reshape(())
            elif lazy.size(array):
                squeezed.arrays[label] = lazy.arranged(array, kept)
                if label in self.dims:
                    squeezed.dims[label] = tuple(self.dims[label][d] for d in kept)
        return squeezed

    def find(self, text: str) -> str:
        """The label that the user means: as written, in any case and without units, or with [row] or [:,column].

        Several with commas between are a column for each sensor, and become one array.
        """
        if text in self.named and text not in self.arrays:
            return self.named[text]
        match = re.fullmatch(r"(.+)\[(:, ?)?(\d+)\]", text)
        parts = [part.strip() for part in re.split(r",(?![^(\[]*[)\]])", text)]
        if (label := _meant(text, self.arrays, loosely=not match and len(parts) == 1)) is not None:
            return label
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

    def find_column(self, text: str) -> str:
        """As `find`, among the columns of text too."""
        return _meant(text, self.columns, loosely=True) or self.find(text)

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
        return "; ".join([f"It has {shapes}", *self.notes, *self.text_notes()]) + "."

    def text_notes(self) -> list[str]:
        words = {label: column.names for label, column in self.labels.items() if label not in self.arrays}
        return [f"column {label!r} is text, such as {names[0]!r}, and left out" for label, names in words.items()]


def _meant(text: str, labels: Collection[str], loosely: bool) -> str | None:
    forms: list[Callable[[str], str]] = [str, str.casefold]
    if loosely:
        forms += [naming.plain, lambda label: naming.plain(label).casefold()]
    for form in forms:
        if len(found := [label for label in labels if form(label) == form(text)]) == 1:
            return found[0]
    return None


def listed(labels: Sequence[Any] | np.ndarray, show: Callable[[Any], str] = repr) -> str:
    rest = len(labels) - MOST_LISTED
    return ", ".join(map(show, labels[:MOST_LISTED])) + (f" and {rest} more" if rest > 0 else "")
