"""Which arrays are the fields: those on the most dimensions, among all that fit their coordinates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pdejet.data import lazy, naming, steady
from pdejet.data.coordinates import Coordinates
from pdejet.data.layout import AxisValues, FieldGrid, FieldShape, layout, layouts
from pdejet.data.naming import COMPONENT, RUN
from pdejet.data.source import PEEK

MOST_UNNAMED_FIELDS = 6
CORNER = 16  # values along each dimension that are looked at to tell a meshgrid from a field


class Finder:
    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, self.source, self.choices = coordinates, coordinates.source, coordinates.choices

    def shaped(self, label: str) -> FieldShape:
        return FieldShape(label, tuple(self.source.arrays[label].shape), self.source.dims.get(label))

    def axes(self, coords: Mapping[str, str]) -> dict[str, AxisValues]:
        found = {
            name: AxisValues(self.source.numbers(label), self.source.dims.get(label)) for name, label in coords.items()
        }
        return found | self.choices.even

    def grid(self, label: str) -> FieldGrid:
        coords, field = self.coordinates.of(label), self.shaped(label)
        if not (self.choices.has_time(coords) or self.choices.steady):
            if not self.coordinates.may_be_steady:
                raise steady.no_time(self.source, label, "the file does have a time")
            if not layouts(self.axes(coords), field, self.choices.axes):
                raise steady.no_time(self.source, label, f"its coordinates {list(coords)} do not fill its shape")
        grid = FieldGrid(field, coords, layout(self.axes(coords), field, self.choices.axes), {})
        guessed = [(field.shape[d],) for d in grid.along(COMPONENT) if not (field.dims or self.choices.axes)]
        for other, array in self.source.arrays.items():
            if array.shape in guessed and other not in coords.values() and _is_rising(lazy.loaded(array)):
                raise ValueError(
                    f"{label!r} has shape {field.shape}, and {other!r} could be a coordinate of it. Say so with "
                    f"--coord x={other}, or else pass --axes {','.join(grid.layout.order)}."
                )
        return grid

    def _fitting(self, labels: Sequence[str]) -> dict[str, FieldGrid]:
        """The arrays that could be fields, each on its grid."""
        found = {}
        for label in labels:
            with suppress(ValueError):  # It is raised again if nothing better is found.
                coords, field = self.coordinates.of(label), self.shaped(label)
                is_allowed = self.coordinates.may_be_steady or self.choices.has_time(coords)
                if is_allowed and (ways := layouts(self.axes(coords), field, self.choices.axes)):
                    found[label] = FieldGrid(field, coords, ways[0], {})
        return found

    def _candidates(self) -> tuple[list[str], dict[str, FieldGrid]]:
        """The arrays that are no coordinates, and of those the ones that fit theirs."""
        roles = self.coordinates.roles
        claimed = (
            {*self.coordinates.given.values(), *self.coordinates.fields} | self.source.aside | self.coordinates.stated
        )
        labels = [
            label
            for label in self.source.arrays
            if not (label in claimed or naming.is_counter(label) or naming.is_bounds(label) or naming.geographic(label))
            and (roles.get(label) != "t" or naming.plain(label) == "T")
        ]
        fitting: dict[str, FieldGrid] = {}
        for named_like_axes in (False, True):
            fitting |= self._fitting([label for label in labels if (label in roles) == named_like_axes])
            used = {coord for grid in fitting.values() for coord in grid.coords.values()}
            labels = [label for label in labels if label not in used and not self._is_mesh(label, used)]
        return labels, {label: fitting[label] for label in labels if label in fitting}

    def fields(self) -> tuple[dict[str, str], dict[str, str]]:
        """The fields, and the standard deviations of some: from names to labels."""
        labels, fitting = self._candidates()
        size = {label: lazy.size(self.source.arrays[label]) for label in labels}

        def rank(label: str) -> tuple[int, bool, int, list[str]]:
            grid = fitting[label]
            core = len(grid.field.shape) - len(grid.layout.counted)
            return (
                core,
                bool(grid.along(RUN)),
                len(set(map(naming.coordinate, grid.coords)) & set("xyz")),
                sorted(grid.coords),
            )

        found = sorted(labels, key=lambda label: (label not in self.coordinates.roles, size[label]))[-1:]  # Its error.
        if fitting:
            best = max(fitting, key=lambda label: (rank(label)[:3], size[label]))
            larger = [label for label in labels if label not in fitting and size[label] > size[best]]
            larger = [label for label in larger if self._outranks(label, fitting[best])]
            found = sorted(larger, key=size.__getitem__)[-1:] or [
                rival for rival in fitting if rank(rival) == rank(best)
            ]
        errors = {label: of for label in found if len(found) > 1 and (of := naming.sigma_of(label)) is not None}
        found = [label for label in found if label not in errors]
        found = [label for label in found if not _is_constant(self.source.arrays[label])] or found
        names = [naming.field(label) for label in found]
        names = names if len(set(names)) == len(names) else [naming.plain(label) for label in found]
        if not 0 < len(found) <= MOST_UNNAMED_FIELDS or len(set(names)) < len(names):
            raise ValueError(
                "It is not clear what was measured. Name each field with --field u=NAME, or with --field u=A,B,C and "
                f"--coord x=0,1,2 if it has a column for each sensor. {self.source.contents()}"
            )
        meant = {name.casefold(): name for name in names} | {name: name for name in names}
        meant[""] = names[0] if len(names) == 1 else ""
        sigma = {meant.get(of) or meant.get(of.casefold()): label for label, of in errors.items()}
        return dict(zip(names, found, strict=True)), {name: sigma[name] for name in names if name in sigma}

    def _outranks(self, label: str, grid: FieldGrid) -> bool:
        """Whether an array changes in time and has more dimensions than a grid, which then only holds a summary."""
        array, field = self.shaped(label), grid.field
        place = next((place for name, place in grid.layout.places.items() if naming.coordinate(name) == "t"), ())
        timed = all(
            field.dims[d] in array.dims if field.dims and array.dims else field.shape[d] in array.shape for d in place
        )
        return timed and len(array.shape) > len(field.shape) - len(grid.layout.counted)

    def _is_mesh(self, label: str, coords: set[str]) -> bool:
        """Whether an array only repeats a coordinate over the grid."""
        found = self.source.arrays
        vectors = [vector for vector in coords if naming.coordinate(vector) == (naming.coordinate(label) or "")]
        corner = (slice(CORNER),) * len(found[label].shape)
        return any(
            lazy.size(found[vector]) <= lazy.MOST_LOADED
            and found[vector].dtype.kind in "iuf"
            and np.isin(lazy.loaded(found[label], corner), lazy.loaded(found[vector])).all()
            for vector in vectors
        )


def _is_rising(vector: np.ndarray) -> bool:
    return len(vector) > 2 and bool((vector[1:] > vector[:-1]).all())


def _is_constant(array: Any) -> bool:
    return len(array.shape) == 1 and len(array) <= PEEK and len(np.unique(array[:])) == 1
