"""Measurements as the user holds them: arrays that broadcast to one shape, read in batches."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from pdejet.data.binning import GridBins
from pdejet.data.blocks import Reader, tiles
from pdejet.data.means import Lattice
from pdejet.data.samples import MOST_SORTED, Samples, Statistics
from pdejet.data.sentinels import FieldScan, Screen, Span
from pdejet.expressions.geometry import EARTH, SPACE, Geometry, implied, limits, periods, require_suited
from pdejet.ranks import ALONE, Ranks

BATCH = 1 << 18
MOST_COORDS = 4
OVERSHOOT = 1e-6  # of a pole or a whole turn, which rounding to float32 may cause
NEGLIGIBLE_IMAGINARY = 1e-4  # of the largest real part


class Data:
    """One experiment: fields measured at points in time and space.

    All arrays broadcast to one shape, so `t[None, :]`, `x[:, None]` and `u` describe a grid, and equal vectors describe
    scattered samples. They are neither expanded nor copied. NaN in a field means that it was not measured there.
    So do sentinels such as −9999 and isolated wild values, which `dropped` counts.

    coords: one to four coordinates by name. Time is `t`, unless `time` names another. The data are steady if `time` is
        None, or if all have names of space: x, y, z, r, theta, phi, lat or lon.
    fields: the measured quantities. A complex field `u` becomes `re(u)` and `im(u)`.
    sigma: for any field, the standard deviation of each sample. It is an error bar, unless `noise` says otherwise.
        The number 0 says that an input is exact. A zero among others is taken as their median.
    units: for any coordinate or field, its unit as text. They label the answer, and nothing is converted.
    name: what the run is called. `load` takes it from the run's group, sheet or struct, or from a column of runs.
    geometry: "flat", "polar" or "spherical", which sets what `lap` means. By default it follows from the names: r with
        an angle is polar, and lat, lon, or theta with phi are spherical. lat and lon are in degrees, and theta and phi
        in radians. On a sphere, theta is the angle from the pole.
    radius: of the sphere or ring, where r is no coordinate. The default is the Earth's 6371 km under lat, and else 1.
    window: for any coordinate, the width of the window that each reading is a mean over, as of a pixel or an exposure.
    """

    def __init__(
        self,
        coords: Mapping[str, Any],
        fields: Mapping[str, Any],
        sigma: Mapping[str, Any] | None = None,
        time: str | None = "t",
        units: Mapping[str, str] | None = None,
        name: str | None = None,
        *,
        geometry: Geometry | None = None,
        radius: float | None = None,
        window: Mapping[str, float] | None = None,
    ) -> None:
        self.name = name
        if isinstance(coords, Mapping) and set(coords) <= SPACE and (time == "t" or [time] == list(coords)):
            time = None
        _check_names(coords, fields, sigma or {}, time)
        space = sorted(set(coords) - {time})
        self.is_steady, self.geometry = time is None, implied(space) if geometry is None else geometry
        require_suited(self.geometry, space)
        usual = EARTH if self.geometry == "spherical" and {"lat", "lon"} & set(space) else 1.0
        self.radius = usual if radius is None else _checked_length("radius", radius)
        self.window = _checked_window({} if window is None else window, list(coords))
        stated = _checked_units({} if units is None else units, [*coords, *fields])
        self.units = {name: unit for name, unit in stated.items() if name in coords}
        self.time = time or (space[0] if len(space) == 1 else None)
        self._totals: dict[Ranks, dict[str, Statistics]] = {}
        self._screens: dict[str, Screen] = {}
        self._for_zeros: dict[str, float] = {}
        self._dropped: dict[str, int] = {}
        self.lattices: dict[Ranks, Lattice] = {}  # Those of large data, which `lattice_of` need not read again.
        self.notes: list[str] = []  # How a file was read.
        self.coords: dict[str, Any] = {}
        self.fields: dict[str, Any] = {}
        self.sigma: dict[str, Any] = {}
        self.exact: set[str] = set()
        for name in filter(None, (time, *space)):
            parts = _real_parts(name, _numeric(name, coords[name]))
            if name not in parts:
                raise ValueError(f"Coordinate {name!r} is complex. Pass its real and imaginary parts separately.")
            self.coords[name] = parts[name]
        for name in fields:
            for part, values in _real_parts(name, _numeric(name, fields[name])).items():
                self.fields[part] = values
                if name in stated:
                    self.units[part] = stated[name]
                if sigma and isinstance(sigma.get(name), Real) and sigma[name] == 0:
                    self.exact.add(part)
                elif sigma and name in sigma:
                    self.sigma[part] = _numeric(f"sigma of {name}", sigma[name])
        self.fields = dict(sorted(self.fields.items()))
        self.shape = _common_shape(self.coords, self.fields, self.sigma)

    def __repr__(self) -> str:
        return f"Data(coords={list(self.coords)}, fields={list(self.fields)}, shape={self.shape})"

    @property
    def widths(self) -> np.ndarray:
        """Of the window along each coordinate, and 0 where there is none."""
        return np.array([self.window.get(name, 0.0) for name in self.coords])

    @property
    def reader(self) -> Reader:
        """The arrays by blocks. It drops sentinels once `statistics` or `summary` has found them."""
        return Reader(self.coords, self.fields, self.sigma, self.shape, self._screens, self._for_zeros)

    def batches(self, size: int = BATCH, ranks: Ranks = ALONE) -> Iterator[Samples]:
        """Read the points at which some field was measured, at most `size` at a time. Ranks take turns."""
        self._scanned(ranks)
        if ranks.size > 1:
            size = min(size, math.prod(self.shape) // (8 * ranks.size) + 1)
        for index in tiles(self.shape, size, ranks):
            yield self.reader.read(index).samples()

    def thinned(self, share: float, seed: int, ranks: Ranks = ALONE) -> Iterator[Samples]:
        """The batches, with each sample kept by chance. The first is empty, so that there is always one."""
        rng = np.random.default_rng([seed, ranks.rank])
        values = np.empty((0, len(self.fields)))
        yield Samples(np.empty((0, len(self.coords))), values, values if self.sigma else None)
        for batch in self.batches(ranks=ranks):
            yield batch if share >= 1 else batch[rng.random(len(batch)) < share]

    @property
    def statistics(self) -> dict[str, Statistics]:
        """Every coordinate and field by name. The first use reads all of the data, and so checks it."""
        return self.summary(ALONE)

    def summary(self, ranks: Ranks, is_lenient: bool = False) -> dict[str, Statistics]:
        """`statistics`, with each rank reading its own part.

        Under stated conditions it `is_lenient`: one sensor is enough, and a run need not measure every field.
        """
        totals = self._scanned(ranks)
        self._require_within(totals)
        if is_lenient and totals[min(self.coords)].count:
            return totals
        for name in self.fields:
            if not totals[name].count:
                cause = f"NaN or {self._screens[name]}" if name in self._screens else "NaN"
                raise ValueError(f"Field {name!r} has no measured values: all are {cause}. Leave it out.")
        for name in self.coords:
            if 0 < (span := totals[name].max - totals[name].min) <= self.window.get(name, 0):
                raise ValueError(
                    f"The window of {name} is {self.window[name]:g} wide, but the samples span only {span:g}. Give it "
                    f"in the unit of {name}, and not in pixels."
                )
            if not span:
                raise ValueError(
                    f"Coordinate {name!r} is {totals[name].min:g} in all {totals[name].count} samples, so nothing "
                    "can be differentiated along it. Leave it out, or add samples at other values."
                )
        return totals

    def _require_within(self, totals: Mapping[str, Statistics]) -> None:
        """Angles in another unit would give a wrong metric, and nothing else would show it."""
        space = list(self.coords)[not self.is_steady :]
        ends = {
            axis: (totals[axis].min, totals[axis].min + turn) for axis, turn in periods(self.geometry, space).items()
        }
        for axis, (low, high) in (ends | limits(self.geometry, space)).items():
            found, slack = totals[axis], OVERSHOOT * abs(high if high < math.inf else 0)
            is_degrees = axis in ("theta", "phi") and self.units.get(axis, "").lower().startswith(("deg", "°"))
            if found.count and (found.min < low - slack or found.max > high + slack or is_degrees):
                raise ValueError(
                    f"{axis} runs from {found.min:g} to {found.max:g} {self.units.get(axis, '')}".rstrip()
                    + f", but in a {self.geometry} geometry r is not negative, lat and lon are in degrees, theta and "
                    "phi are in radians, and no angle passes a pole or a whole turn. Convert it, or pass "
                    "geometry='flat'."
                )

    @property
    def count(self) -> int:
        """The number of points at which some field was measured."""
        return self.summary(ALONE, True)[min(self.coords)].count

    @property
    def dropped(self) -> dict[str, int]:
        """For each field that has any, how many sentinels and wild values are taken as missing."""
        self._scanned(next(iter(self._totals), ALONE))
        return self._dropped

    def sample(self, count: int | None = None, seed: int = 0, ranks: Ranks = ALONE) -> Samples:
        """Up to `count` samples in a random order, the same on every rank."""
        total = self.summary(ranks, True)[min(self.coords)].count
        share = 1.0 if count is None or total <= MOST_SORTED else (count + 6 * count**0.5 + 30) / total
        return Samples.joined(list(self.thinned(share, seed, ranks))).gathered(ranks).shuffled(seed)[:count]

    def block(self, index: tuple[slice, ...], dtype: Any = np.float64) -> np.ndarray:
        """The fields in a slice of each dimension, as (fields, *block): NaN where missing, masked or a sentinel.

        The first use reads all of the data, unless `statistics` or `summary` has done so.
        """
        if len(index) != len(self.shape) or np.dtype(dtype).kind != "f":
            raise ValueError(f"block needs {len(self.shape)} slices and a float dtype, not {index} and {dtype}.")
        self._scanned(next(iter(self._totals), ALONE))
        return np.array(self.reader.values(index), dtype, order="C")

    def _scanned(self, ranks: Ranks) -> dict[str, Statistics]:
        """The statistics without sentinels. One pass takes both; only if it finds some is there another."""
        if ranks in self._totals:
            return self._totals[ranks]
        scans, self._screens, self._for_zeros = {name: FieldScan() for name in self.fields}, {}, {}
        bad_sigma: list[ValueError] = []  # A sentinel's sigma is often one too, so these wait for the screens.
        with np.errstate(over="ignore", invalid="ignore"):  # The largest float is a sentinel too.
            totals = first = self._pass(ranks, scans, bad_sigma)
            self._screens = {name: screen for name, scan in scans.items() if (screen := scan.screen(ranks))}
        notes = self._replace_zeros(ranks) if self.sigma and ranks.add(np.array([len(bad_sigma)]))[0] else []
        if self._screens or self._for_zeros:
            totals = self._pass(ranks, {}, None)
        elif bad_sigma:
            raise bad_sigma[0]
        self._dropped = {name: first[name].count - totals[name].count for name in self._screens}
        for name, count in self._dropped.items():
            notes.append(
                f"field {name}: {count:,} of {first[name].count:,} values taken as missing ({self._screens[name]})"
            )
        self.notes += [note for note in notes if note not in self.notes]
        self._totals[ranks] = totals
        return totals

    def _replace_zeros(self, ranks: Ranks) -> list[str]:
        """Give each sigma of 0 the field's median, and say so.

        Replicates that agree by chance, or a point that the rest were divided by, are no more exact than the others.
        The smallest sigma would give them the largest weight. Large data give the median of their blocks' medians.
        """
        reader, notes, found = self.reader, [], [np.empty((0, len(self.fields), 2))]
        for index in reader.indices(BATCH, ranks):
            block = reader.unchecked(index)
            pairs = zip(block.values, block.sigma, strict=True)
            bars = [np.broadcast_to(sigma, block.shape)[~np.isnan(values)] for values, sigma in pairs]
            found.append(np.array([[(np.sum(s == 0), np.median(s[s > 0]) if (s > 0).any() else 0) for s in bars]]))
        by_field = np.concatenate(ranks.gather(np.concatenate(found))).transpose(1, 2, 0)
        for name, (zeros, medians) in zip(self.fields, by_field, strict=True):
            if zeros.any() and medians.any():
                self._for_zeros[name] = median = float(np.median(medians[medians > 0]))
                notes.append(
                    f"sigma of {name}: 0 in {zeros.sum():,.0f} of its values, taken as the median, {median:.3g}"
                )
        return notes

    def _pass(
        self, ranks: Ranks, scans: dict[str, FieldScan], bad_sigma: list[ValueError] | None
    ) -> dict[str, Statistics]:
        """Over whole batches however many ranks there are, so that each value is judged among the same neighbours.

        A large grid is binned on the way.
        """
        totals = dict.fromkeys([*self.coords, *self.fields], nothing := Statistics.of(np.empty(0)))
        bins = GridBins.of(reader := self.reader)
        for index in reader.indices(BATCH, ranks):
            block = reader.read(index, bad_sigma)
            found = dict(zip(totals, block.statistics(), strict=True))
            totals = {name: total + found[name] for name, total in totals.items()}
            for field, (name, scan) in enumerate(scans.items()):
                scan.add(block.values[field], Span(found[name].min, found[name].max), partial(block.measured, field))
            if bins:
                bins.add(block, index)
        self.lattices.pop(ranks, None)
        if bins and (lattice := bins.lattice(ranks)):
            self.lattices[ranks] = lattice
        for name, local in totals.items():
            parts = ranks.gather(np.array(astuple(local)))
            totals[name] = sum((Statistics(int(part[0]), *part[1:].tolist()) for part in parts), nothing)
        return totals


def _check_names(coords: Mapping[str, Any], fields: Mapping[str, Any], sigma: Mapping[str, Any], time: Any) -> None:
    for argument, arrays in (("coords", coords), ("fields", fields)):
        if not isinstance(arrays, Mapping) or not arrays:
            raise ValueError(f"{argument} must be a dict of at least one array, such as {{'{argument[0]}': values}}.")
    for name in (*coords, *fields):
        if not (isinstance(name, str) and re.sub(r"^(?:re|im)\((.*)\)$", r"\1", name).isidentifier()):
            raise ValueError(f"{name!r} cannot be written in an equation. Name it with letters, digits and '_' only.")
    if time is not None and time not in coords:
        raise ValueError(
            f"No coordinate is named {time!r}. Pass time= with one of {list(coords)}, or time=None for steady data."
        )
    if len(coords) + (time is None) > MOST_COORDS:
        raise ValueError(f"There are {len(coords)} coordinates; the limit is {MOST_COORDS}: time and three in space.")
    if both := set(coords) & set(fields):
        raise ValueError(f"{min(both)!r} is both a coordinate and a field. Rename one of them.")
    if unknown := set(sigma) - set(fields):
        raise ValueError(f"sigma names {min(unknown)!r}, which is not one of the fields {list(fields)}.")


def _checked_length(what: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"The {what} must be a number above 0, not {value!r}.")
    return float(value)


def _checked_window(window: Mapping[str, float], axes: list[str]) -> dict[str, float]:
    if not isinstance(window, Mapping) or not set(window) <= set(axes):
        raise ValueError(f"window must be a dict of widths by coordinate, among {axes}, not {window!r}.")
    return {axis: _checked_length(f"window of {axis}", width) for axis, width in window.items()}


def _checked_units(units: Mapping[str, str], names: list[str]) -> dict[str, str]:
    """Without the blank ones, which state nothing."""
    if not isinstance(units, Mapping) or not all(isinstance(unit, str) for unit in units.values()):
        raise TypeError(f"units must be a dict of texts, such as {{'t': 's'}}, not {units!r}.")
    if unknown := [name for name in units if name not in names]:
        raise ValueError(f"units names {unknown[0]!r}, which is not one of the coordinates and fields {names}.")
    return {name: unit.strip() for name, unit in units.items() if unit.strip()}


def _numeric(name: str, array: Any) -> Any:
    """The array itself where it can be sliced like NumPy's, as memory maps and HDF5 datasets can."""
    if hasattr(array, "detach"):
        array = array.detach().cpu().numpy()
    elif not isinstance(getattr(array, "dtype", None), np.dtype) or hasattr(array, "to_numpy"):
        array = np.asarray(array)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name!r} has dtype {array.dtype}, but must hold numbers. Convert it with .astype(float).")
    return array


def _real_parts(name: str, array: Any) -> dict[str, Any]:
    if array.dtype.kind != "c":
        return {name: array}
    array = np.asanyarray(array)
    parts = (np.ma.filled(part, 0) for part in (array.real, array.imag))
    real, imaginary = (np.fmax(np.fmax.reduce(part, None), -np.fmin.reduce(part, None)) for part in parts)
    if imaginary > NEGLIGIBLE_IMAGINARY * real:
        return {f"re({name})": array.real, f"im({name})": array.imag}
    return {name: array.real}


def _common_shape(coords: dict[str, Any], fields: dict[str, Any], sigma: dict[str, Any]) -> tuple[int, ...]:
    arrays = coords | fields | {f"sigma of {name}": array for name, array in sigma.items()}
    shapes = ", ".join(f"{name} {tuple(array.shape)}" for name, array in arrays.items())
    remedy = "Give scattered samples as equal vectors, or each grid axis a dimension, as in t[None, :] and x[:, None]."
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()), (1,))
    except ValueError:
        raise ValueError(f"The shapes {shapes} do not broadcast to one. {remedy}") from None
    if 0 in shape:
        raise ValueError(f"There are no samples: the shapes are {shapes}.")
    for group in (coords, fields):
        spanned = np.broadcast_shapes(*(array.shape for array in group.values()), (1,))
        if math.prod(spanned) != math.prod(shape):
            raise ValueError(f"The shapes {shapes} do not give each point of {shape} its own values. {remedy}")
    return shape
