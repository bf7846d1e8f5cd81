"""An experiment on its way from a file to `Data`: time is counted, and units, scale and crop are applied."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from pdejet.data import angles, lazy, naming, times
from pdejet.data.choices import LoadChoices
from pdejet.data.container import OVERSHOOT, Data
from pdejet.data.source import listed
from pdejet.expressions.geometry import Geometry, implied, periods

SLACK = 1e-3  # of the mean spacing: a point this near an end of a crop was meant, and differs only by rounding


@dataclass
class RawExperiment:
    """All arrays have as many dimensions, and broadcast. `rows` numbers the first, and `scalars` are the file's.

    `domain` holds the geometry, the radius and the window, as `Data` takes them.
    """

    coords: dict[str, Any]
    fields: dict[str, Any]
    sigma: dict[str, Any]
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rows: np.ndarray | None = None
    scalars: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    domain: Mapping[str, Any] = field(default_factory=dict)

    @property
    def time(self) -> str | None:
        return next((name for name in self.coords if naming.coordinate(name) == "t"), None)

    @property
    def geometry(self) -> Geometry | None:
        return self.domain.get("geometry") or implied(self.coords)

    @property
    def turns(self) -> dict[str, float]:
        """The period of each angle that goes all the way round and is in memory, in its present unit."""
        found = periods(self.geometry, self.coords)
        names = [name for name in found if type(self.coords[name]) is np.ndarray]
        return {name: found[name] / (angles.ratio(name, self.units.get(name)) or 1) for name in names}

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
        given = {"geometry": choices.geometry, "radius": choices.radius, "window": choices.window}
        experiment.domain = {**self.domain, **{key: value for key, value in given.items() if value is not None}}
        experiment._count_times()
        experiment._scale(choices.scale, choices.units)
        for name, turn in experiment.turns.items():
            is_angle = angles.ratio(name, experiment.units.get(name)) or (name == "lon" and name not in choices.scale)
            experiment = experiment._wrapped(name, turn, bool(is_angle), choices.crop.get(name, (None, None)))
        crop = {name: ends for name, ends in choices.crop.items() if name != naming.RUN}
        _check_names("crop", crop, experiment.coords)
        for name, (low, high) in crop.items():
            experiment = experiment._cropped(name, -np.inf if low is None else low, np.inf if high is None else high)
        if experiment.geometry != "flat":
            experiment._convert_angles()
        return experiment._timeless(experiment.time) if choices.steady and experiment.time else experiment

    def data(self, exact: Collection[str], in_memory: bool) -> Data:
        experiment = self.each(
            lambda array: lazy.loaded(array) if in_memory and isinstance(array, lazy.Lazy) else array
        )
        coords = {}
        for name, array in experiment.coords.items():
            first = next((d for d, length in enumerate(array.shape) if length > 1), 0)
            coords[name] = lazy.arranged(array, range(first, len(array.shape)))
        data = Data(
            coords,
            experiment.fields,
            experiment.sigma | dict.fromkeys(exact, 0),
            self.time,
            experiment.units,
            experiment.name,
            **self.domain,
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

    def _without_coordinate(self, name: str, axis: int | None) -> RawExperiment:
        """`axis` goes with it if it has length 1."""
        part = self.each(lambda array: array)
        del part.coords[name]
        part.units.pop(name, None)
        return part.picked({axis: 0}) if axis is not None and part.shape[axis] == 1 and len(part.shape) > 1 else part

    def _timeless(self, time: str) -> RawExperiment:
        """Samples that were taken at different times stay, but the frames of a film do not."""
        shapes = [array.shape for name, array in self.coords.items() if name != time]
        if not shapes or np.broadcast_shapes(*shapes) != self.shape:
            raise ValueError(
                f"It is said to be steady, but has several values of {time} at each point. Take one with --crop "
                f"{time}=VALUE:VALUE, give the coordinate another name with --coord, or leave --steady out."
            )
        steady = self._without_coordinate(time, self.shape.index(1) if 1 in self.shape else None)
        steady.notes.append(f"{time} is left out, since the data are said to be steady")
        return steady

    def _wrapped(
        self, name: str, turn: float, is_angle: bool, crop: tuple[float | None, float | None]
    ) -> RawExperiment:
        """Within one turn, which holds the crop. `Data` refuses what spans more and is in no known unit."""
        values = self.coords[name]
        if not is_angle and np.ptp(values) > turn * (1 + OVERSHOOT):
            return self
        low, high = crop
        start = np.nanmin(values) if low is None or high is None or np.isinf(high - low) else (low + high - turn) / 2
        wrapped = self.each(lambda array: array)
        wrapped.coords[name] = angles.within_turn(values, turn, start)
        if wrapped.coords[name] is not values:
            wrapped.notes.append(f"{name} is brought within one turn from {start:g}")
        axis = self.axis(name)
        if axis is not None and len(self.shape) > 1 and sum(a.shape[axis] > 1 for a in self.coords.values()) == 1:
            kept = angles.distinct(wrapped.coords[name], turn)
            if len(kept) < values.size:
                wrapped = wrapped.taken(axis, kept)
                wrapped.notes.append(f"{name} repeats {values.size - len(kept)} of its values at the seam: dropped")
        return wrapped

    def _convert_angles(self) -> None:
        for name in self.coords:
            if (ratio := angles.ratio(name, self.units.get(name))) not in (None, 1):
                self.multiply(name, ratio)
                self.notes.append(f"{name} is converted from {self.units[name]} to {angles.UNITS[name]}")
                self.units[name] = angles.UNITS[name]
                window = {
                    axis: width * ratio if axis == name else width for axis, width in self.domain["window"].items()
                }
                self.domain = {**self.domain, "window": window}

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
            cropped = cropped._without_coordinate(name, axis)
        cropped.notes.append(note)
        return cropped


def _check_names(option: str, names: Collection[str], known: Collection[str]) -> None:
    if unknown := set(names) - set(known):
        raise ValueError(f"The {option} names {min(unknown)!r}, which is not one of {list(known)}.")
