"""An experiment on its way from a file to `Data`: time is counted, and units, scale and crop are applied."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from pdejet.data import lazy, naming, times
from pdejet.data.choices import LoadChoices
from pdejet.data.container import Data
from pdejet.data.source import listed

SLACK = 1e-3  # of the mean spacing: a point this near an end of a crop was meant, and differs only by rounding


@dataclass
class RawExperiment:
    """All arrays have as many dimensions, and broadcast. `rows` numbers the first, and `scalars` are the file's."""

    coords: dict[str, Any]
    fields: dict[str, Any]
    sigma: dict[str, Any]
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rows: np.ndarray | None = None
    scalars: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(array.shape for array in (self.coords | self.fields).values()))

    def each(self, change: Callable[[Any], Any]) -> RawExperiment:
        """With every array changed."""
        coords, fields, sigma = (
            {n: change(a) for n, a in arrays.items()} for arrays in (self.coords, self.fields, self.sigma)
        )
        return replace(self, coords=coords, fields=fields, sigma=sigma, units=dict(self.units), notes=list(self.notes))

    def picked(self, at: dict[int, int]) -> RawExperiment:
        """One index along each of some axes, which then go."""
        part = self.each(lambda array: lazy.picked(array, {d: i if array.shape[d] > 1 else 0 for d, i in at.items()}))
        return replace(part, rows=None) if 0 in at else part

    def taken(self, axis: int, kept: np.ndarray) -> RawExperiment:
        rows = range(kept[0], kept[-1] + 1) if kept[-1] - kept[0] + 1 == len(kept) else kept
        part = self.each(lambda array: lazy.taken(array, axis, rows) if array.shape[axis] > 1 else array)
        return replace(part, rows=self.rows[kept]) if axis == 0 and self.rows is not None else part

    def axis(self, name: str) -> int | None:
        """The one dimension along which a coordinate varies, if it is a vector in memory."""
        along = np.flatnonzero(np.greater(self.coords[name].shape, 1))
        return int(along[0]) if len(along) == 1 and type(self.coords[name]) is np.ndarray else None

    def multiply(self, name: str, factor: float) -> None:
        for arrays, multiplier in ((self.coords, factor), (self.fields, factor), (self.sigma, abs(factor))):
            if name in arrays and multiplier != 1 and arrays[name].dtype.kind not in "Mm":
                product = lazy.mapped(lambda values, by=multiplier: values * np.float64(by), arrays[name])
                product = replace(product, dtype=np.result_type(product.dtype, float))
                arrays[name] = lazy.loaded(product) if type(arrays[name]) is np.ndarray else product

    def without_blanks(self) -> RawExperiment:
        """Without the rows or frames whose coordinate is missing."""
        return reduce(RawExperiment._without_blanks, self.coords, self)

    def adjusted(self, choices: LoadChoices) -> RawExperiment:
        experiment = self.without_blanks()
        experiment._count_times()
        experiment._scale(choices.scale, choices.units)
        crop = {name: ends for name, ends in choices.crop.items() if name != naming.RUN}
        _check_names("crop", crop, experiment.coords)
        for name, (low, high) in crop.items():
            experiment = experiment._cropped(name, -np.inf if low is None else low, np.inf if high is None else high)
        return experiment

    def data(self, exact: Collection[str], in_memory: bool) -> Data:
        experiment = self.each(
            lambda array: lazy.loaded(array) if in_memory and isinstance(array, lazy.Lazy) else array
        )
        coords = {}
        for name, array in experiment.coords.items():
            first = next((d for d, length in enumerate(array.shape) if length > 1), 0)
            coords[name] = lazy.arranged(array, range(first, len(array.shape)))
        time = next(name for name in coords if naming.coordinate(name) == "t")
        data = Data(
            coords,
            experiment.fields,
            experiment.sigma | dict.fromkeys(exact, 0),
            time,
            experiment.units,
            experiment.name,
        )
        data.notes[:0] = experiment.notes
        return data

    def _without_blanks(self, name: str) -> RawExperiment:
        if (axis := self.axis(name)) is None or not (blank := np.isnan(self.coords[name]).ravel()).any():
            return self
        if blank.all():
            raise ValueError(f"Coordinate {name!r} is empty. Name another with --coord.")
        filled = self.taken(axis, np.flatnonzero(~blank))
        where = f"index {listed(np.flatnonzero(blank).tolist(), str)}"
        if axis == 0 and self.rows is not None:
            where = f"row {listed(self.rows[blank], str)}"
        filled.notes.append(f"{name} is blank in {where}: dropped")
        return filled

    def _count_times(self) -> None:
        for arrays in (self.coords, self.fields):
            for name, values in arrays.items():
                if values.dtype.kind in "Mm" or " since " in self.units.get(name, ""):
                    arrays[name], unit, start = times.counted(values, self.units.get(name))
                    self.units[name] = unit
                    self.notes.append(f"{name} is counted in {'seconds' if unit == 's' else unit} since {start}")

    def _scale(self, scale: Mapping[str, float | str], units: Mapping[str, str]) -> None:
        _check_names("scale", scale, self.coords | self.fields)
        _check_names("unit", units, self.coords | self.fields)
        for name, factor in scale.items():
            if isinstance(factor, str) and factor not in self.scalars:
                raise ValueError(f"The scale {factor!r} is no number, nor one of the file's: {list(self.scalars)}.")
            number = float(self.scalars[factor] if isinstance(factor, str) else factor)
            self.multiply(name, number)
            self.units.pop(name, None)
            self.notes.append(f"{name} is multiplied by {number:.10g}")
        for name, unit in units.items():
            old = self.units.get(name, unit)
            if (ratio := times.ratio(old, unit)) is None:
                raise ValueError(f"{name!r} is in {old}, and only times are converted. Give its --scale into {unit}.")
            self.multiply(name, ratio)
            self.units[name] = unit
            if ratio != 1:
                self.notes.append(f"{name} is converted from {old} to {unit}")

    def _cropped(self, name: str, low: float, high: float) -> RawExperiment:
        values, note = self.coords[name], f"{name} is cropped to {low:g}:{high:g}"
        if not low <= high:
            raise ValueError(f"The crop of {name!r} is {low:g}:{high:g}. Give the lower end first.")
        if (axis := self.axis(name)) is None:

            def inside(field: np.ndarray, place: np.ndarray) -> np.ndarray:
                return np.where((low <= place) & (place <= high), field, np.nan)

            fields = {key: lazy.mapped(inside, field, values) for key, field in self.fields.items()}
            return replace(self, fields=fields, notes=[*self.notes, note])
        least, most = float(values.min()), float(values.max())
        slack = SLACK * (most - least) / values.size
        if not len(kept := np.flatnonzero((low - slack <= values) & (values <= high + slack))):
            raise ValueError(
                f"The crop {low:g}:{high:g} keeps nothing of {name!r}, which runs from {least:g} to {most:g}."
            )
        cropped = self.taken(axis, kept)
        if np.ptp(cropped.coords[name]) == 0 and naming.coordinate(name) != "t":
            note += ", and is no longer a coordinate"
            del cropped.coords[name]
            cropped.units.pop(name, None)
            cropped = cropped.picked({axis: 0}) if len(kept) == 1 and len(cropped.shape) > 1 else cropped
        cropped.notes.append(note)
        return cropped


def _check_names(option: str, names: Collection[str], known: Collection[str]) -> None:
    if unknown := set(names) - set(known):
        raise ValueError(f"The {option} names {min(unknown)!r}, which is not one of {list(known)}.")
