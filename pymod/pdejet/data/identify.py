"""From a file's named arrays to experiments: each field is laid on its coordinates, and runs are told apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pdejet.data import angles, arrays, lazy, naming, steady, times
from pdejet.data.choices import LoadChoices
from pdejet.data.coordinates import GLOBE, Coordinates
from pdejet.data.experiment import RawExperiment
from pdejet.data.fields import Finder
from pdejet.data.groups import ONE
from pdejet.data.joining import joined
from pdejet.data.layout import FieldGrid
from pdejet.data.naming import COMPONENT, RUN
from pdejet.data.repeats import refuse_hidden_runs
from pdejet.data.runs import chosen_runs
from pdejet.data.source import DataSource, listed
from pdejet.data.stamps import read_stamps


def identified(source: DataSource, choices: LoadChoices) -> list[RawExperiment]:
    """A T with no better time beside it is a temperature if the data are then plainly steady, and else the time."""
    identifier = Identifier(source, choices)
    if identifier.coordinates.could_have_temperature:
        with suppress(ValueError):
            return Identifier(source, choices, has_temperature=True).experiments()
    return identifier.experiments()


class Identifier:
    def __init__(self, source: DataSource, choices: LoadChoices, has_temperature: bool = False) -> None:
        vectors = {name: values for name, values in choices.coords.items() if not isinstance(values, str)}
        vectors_read = arrays.nested(vectors, choices.dates)
        source.adopt(vectors_read, {label: label for label in vectors_read.columns})
        source.units = {label: unit for label, unit in source.units.items() if label not in vectors}
        largest = max(source.arrays.values(), key=lazy.size, default=np.empty(0)).shape
        if choices.axes and len(choices.axes) == len(largest):  # They may name the dimensions of length 1 too.
            choices = replace(choices, axes=[name for name, n in zip(choices.axes, largest, strict=True) if n > 1])
        self.source, self.choices, self.notes = source.squeezed(), choices, [*source.notes, *source.text_notes()]
        if not self.source.arrays:
            raise ValueError("It holds no arrays or columns of numbers.")
        given, self.fields, self.sigma = (
            {name: self._find(text) for name, text in chosen.items()}
            for chosen in ({**choices.coords, **{name: name for name in vectors}}, choices.fields, choices.sigma)
        )
        stated = [label for name, label in given.items() if naming.coordinate(name) == "t"]
        stated += [label for label, role in self.source.roles.items() if role == "t"]
        self.notes += read_stamps(self.source, stated, choices.dates)
        self.notes += times.join_date_and_clock(self.source)
        self.known = {*self.fields.values(), *self.sigma.values()}
        self.fields = self.fields or {n: label for n, label in self.source.named.items() if label not in self.known}
        measured = [*self.fields.values(), *self.sigma.values()]
        self.coordinates = Coordinates(self.source, choices, given, measured, has_temperature)
        self.finder = Finder(self.coordinates)

    def experiments(self) -> list[RawExperiment]:
        if not self.fields:
            self.fields, sigma = self.finder.fields()
            self.sigma = {name: label for name, label in sigma.items() if name not in self.choices.exact} | self.sigma
        grids = self._grids()
        if not (self.choices.steady or self.choices.has_time(grids[0].coords)):
            for cause in steady.doubts(self.source, self.choices, grids[0], list(self.fields.values()), self.known):
                raise steady.no_time(self.source, grids[0].field.label, cause)
            if self.source.is_steady:
                self.notes.append("it holds one solution, so the data are steady; --stack t joins frames")
            else:
                self.notes.append("nothing is named like time, so the data are steady; --coord t=NAME names one")
        if self.choices.geometry is None:
            self._refuse_flattening(grids[0])
        used = {
            *self.fields.values(),
            *self.sigma.values(),
            *(label for g in grids for label in g.coords.values()),
        }
        parts = [list(self._experiments(grid)) for grid in grids]
        if self.choices.run != [ONE] and not self.source.named:
            self._refuse_hidden_runs(grids[0])
        if len(grids) > 1:
            self.notes.append("the fields lie on different points, and each is read on its own")
        if unused := [label for label in self.source.arrays if label not in used | self.source.aside]:
            self.notes.append(f"not used: {listed(unused)}")
        labels = [repr(grid.field.label) for grid in grids]
        found = [joined(together, labels) for together in zip(*parts, strict=True)]
        for experiment in found:
            experiment.notes = list(dict.fromkeys(self.notes))
        return found

    def _refuse_flattening(self, grid: FieldGrid) -> None:
        flat = "pass --geometry flat (in Python, geometry='flat')"
        if self.source.curvature:
            raise ValueError(f"{self.source.curvature}. Save it in coordinates along its surface, or {flat}.")
        for name, label in (grid.coords | {name: name for name in self.choices.even}).items():
            if name not in GLOBE.values() and self.coordinates.is_geographic(label):
                raise ValueError(
                    f"{label!r} is an angle on the globe, but is named {name}. Name it lat or lon, or {flat}."
                )

    def _refuse_hidden_runs(self, grid: FieldGrid) -> None:
        """For a field with a row for each time, and perhaps a column for each sensor."""
        along_rows = [name for name, place in grid.layout.places.items() if place == (0,)]
        if any(naming.coordinate(name) == "t" for name in along_rows) and set(along_rows) <= set(grid.coords):
            certain = {*self.known, *self.sigma.values(), *grid.coords.values()}
            certain |= {label for label in self.source.aside if not naming.is_label(label)}
            certain |= set(self.fields.values()) if len(self.fields) == 1 else set()
            refuse_hidden_runs(self.source, [grid.coords[name] for name in along_rows], certain)

    def _find(self, text: str | Sequence[str]) -> str:
        return self.source.find(text) if isinstance(text, str) else self.source.sensors(text)

    def _grids(self) -> list[FieldGrid]:
        """The fields, grouped by their points. A staggered field has points of its own."""
        grids: list[FieldGrid] = []
        for name, label in sorted(self.fields.items(), key=lambda item: -len(self.source.arrays[item[1]].shape)):
            grid = next((grid for grid in grids if self._order(label, grid) is not None), None)
            if grid is None:
                grids.append(grid := self.finder.grid(label))
            grid.fields[name] = label
        if unknown := set(self.sigma) - set(self.fields):
            raise ValueError(f"sigma names {min(unknown)!r}, which is not one of the fields {list(self.fields)}.")

        def kind(grid: FieldGrid) -> tuple[Any, ...]:
            dims: Sequence[Any] = grid.field.dims or grid.field.shape
            even = [dims[grid.layout.places[name][0]] for name in self.choices.even]
            return set(grid.coords), even, [grid.field.shape[d] for d in grid.along(RUN)]

        if other := next((grid for grid in grids if kind(grid) != kind(grids[0])), None):
            raise ValueError(
                f"{other.field.label!r} does not have the dimensions of {grids[0].field.label!r}, nor coordinates of "
                f"its own for them. Save them alike, or choose with --field. {self.source.contents()}"
            )
        return grids

    def _order(self, label: str, grid: FieldGrid) -> list[int | None] | None:
        """The array's own dimension for each of the grid's, if it lies on the grid."""
        array, field = self.finder.shaped(label), grid.field
        if not self.source.share_points(label, field.label):
            return None
        if array.dims and field.dims:
            inside = set(array.dims) <= set(field.dims)
            return [array.dims.index(dim) if dim in array.dims else None for dim in field.dims] if inside else None
        if array.shape == field.shape:
            return list(range(len(array.shape)))
        if sorted(array.shape) == sorted(field.shape) == sorted(set(field.shape)):
            return [array.shape.index(length) for length in field.shape]
        core = [d for d in range(len(field.shape)) if d not in grid.along(COMPONENT)]
        if array.shape == tuple(field.shape[d] for d in core):
            return [core.index(d) if d in core else None for d in range(len(field.shape))]
        return None

    def _on(self, grid: FieldGrid, role: str, label: str) -> Any:
        shape = self.finder.shaped(label).shape
        if (order := self._order(label, grid)) is None:
            raise ValueError(
                f"{label!r} has shape {shape}, but {grid.field.label!r} has {grid.field.shape}. Save them alike, or "
                "choose with --field."
            )
        self.notes.append(f"{role}: {label!r} {shape}")
        return lazy.arranged(self.source.numbers(label), order)

    def _coords(self, grid: FieldGrid) -> dict[str, Any]:
        found, shape = {}, grid.field.shape
        for name, axis in self.finder.axes(grid.coords).items():
            place, label = grid.layout.places[name], grid.coords.get(name)
            values = axis.placed(place, shape)
            stays = label and label not in self.source.clocks and self.source.stays_on_disk(label)
            found[name] = values if stays else lazy.loaded(values)
            along = f", along dimension {' and '.join(map(str, place))}" if len(place) < len(shape) else ""
            self.notes.append(f"coordinate {name}: {repr(label) if label else 'evenly spaced, as given'}{along}")
            is_longitude = label and self.coordinates.is_geographic(label) and self.coordinates.role(label) == "x"
            if is_longitude and isinstance(found[name], np.ndarray):
                found[name] = angles.unbroken(found[name])
        for name, label in grid.coords.items():
            if label in self.source.clocks:
                found[name] = times.past_midnight(found[name], [other for n, other in found.items() if n != name])
        return found

    def _experiments(self, grid: FieldGrid) -> Iterator[RawExperiment]:
        """One for each index of the grid's dimensions of runs."""
        shape, runs, parts = grid.field.shape, grid.along(RUN), grid.along(COMPONENT)
        whole = RawExperiment(
            self._coords(grid), {}, {}, rows=self.source.rows, scalars=self.source.scalars, name=self.source.name
        )
        is_globe = bool(set(GLOBE.values()) & set(whole.coords))  # A map may state the globe's radius too.
        whole.domain = {key: value for key, value in self.source.domain.items() if key != "radius" or is_globe}
        labels = dict(grid.coords)
        stack = self.choices.stack
        if stack and stack not in whole.coords:  # A frame or a sensor may state its own time or place.
            role = naming.geographic(stack) or stack
            for label in [label for label in self.source.scalars if self.coordinates.role(label) == role][:1]:
                whole.coords[stack], labels[stack] = self.source.scalars[label].reshape([1] * len(shape)), label
        for name, label in grid.fields.items():
            values = self._on(grid, f"field {name}", label)
            sigma = self._on(grid, f"sigma of {name}", self.sigma[name]) if name in self.sigma else None
            split = [d for d in parts if values.shape[d] > 1]
            for index in np.ndindex(*(shape[d] for d in split)):
                part, at = name + "".join(map(str, index)), dict(zip(split, index, strict=True))
                whole.fields[part], labels[part] = _component(values, at), label
                if sigma is not None:
                    whole.sigma[part] = _component(sigma, at)
            if split:
                self.notes.append(f"{label!r} is split along dimension {listed(split)} into {name}0 and so on")
        whole.units = {
            name: self.source.units[origin] for name, origin in labels.items() if origin in self.source.units
        }
        indices = list(np.ndindex(*(shape[d] for d in runs)))
        if runs:
            self.notes.append(f"dimension {listed(runs)} counts {len(indices)} experiments; --axes can say otherwise")
            indices = chosen_runs(indices, self.choices)
        for index in indices:
            experiment = whole.picked(dict.fromkeys(parts, 0) | dict(zip(runs, index, strict=True)))
            names = [whole.name, *(self._run_name(grid, d, i) for d, i in zip(runs, index, strict=True))]
            yield replace(experiment, name=", ".join(filter(None, names)) or None)

    def _run_name(self, grid: FieldGrid, dimension: int, index: int) -> str:
        """The value of the dimension's coordinate if it has one, and else the index."""
        label = grid.field.dims[dimension] if grid.field.dims else ""
        if self.source.dims.get(label) != (label,):
            return str(index)
        return str(lazy.loaded(self.source.arrays[label], (slice(index, index + 1),))[0]).removesuffix(".0")


def _component(array: Any, at: dict[int, int]) -> Any:
    for axis, index in at.items():
        array = lazy.taken(array, axis, range(index, index + 1)) if array.shape[axis] > 1 else array
    return array
