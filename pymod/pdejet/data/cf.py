"""The Climate and Forecast conventions, which NetCDF and HDF5 files share: packing, gaps, units and axes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pdejet.data import lazy
from pdejet.data.source import DataSource

Attributes = dict[str, Any]
PACKING = ("scale_factor", "add_offset")
# What NetCDF leaves in unwritten records. Every byte is taken as a value, as its guide advises.
DEFAULT_FILL = {
    **dict.fromkeys(("f4", "f8"), 9.969209968386869e36),
    **{"i2": 1 - 2**15, "i4": 1 - 2**31, "i8": 2 - 2**63, "u2": 2**16 - 1, "u4": 2**32 - 1, "u8": 2**64 - 2},
}
_STANDARD_NAMES = {
    "t": "time",
    "x": "longitude grid_longitude projection_x_coordinate",
    "y": "latitude grid_latitude projection_y_coordinate",
    "z": "depth height altitude air_pressure model_level_number",
}
_UNSIGNED = {"true": "u", "false": "i"}  # the kind of integer that each value of the attribute stands for
_DEGREES = {"x": ("east", "e"), "y": ("north", "n")}


def attributes(raw: Mapping[str, Any]) -> Attributes:
    """With text as str, and one value as a scalar."""

    def plain(value: Any) -> Any:
        value = value.flat[0] if isinstance(value, np.ndarray) and value.size == 1 else value
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {key: plain(value) for key, value in raw.items()}


def with_default_fill(attrs: Attributes, dtype: np.dtype) -> Attributes:
    """The attributes of a NetCDF variable, which has a fill value even if it states none."""
    fill = DEFAULT_FILL.get(dtype.str[1:])
    return attrs if fill is None else {"_FillValue": dtype.type(fill)} | attrs


def described(source: DataSource, attrs: Mapping[str, Attributes], coordinates: set[str]) -> DataSource:
    """Decode a source's arrays, and note what their attributes say. `coordinates` are known to be such."""

    def named(key: str) -> set[str]:
        found = ((label.rpartition("/")[0], str(stated.get(key, ""))) for label, stated in attrs.items())
        return {f"{group}/{name}".lstrip("/") for group, names in found for name in names.split()}

    coordinates = coordinates | named("coordinates")
    source.aside |= named("bounds") | named("climatology") | named("edges")
    for label, array in source.arrays.items():
        stated = attrs.get(label, {})
        if array.dtype.kind in "iufc":
            try:
                source.arrays[label] = _decoded(array, stated)
            except ValueError as error:
                source.faults[label] = f"{label!r} cannot be unpacked: {error}. Correct the attribute."
        if isinstance(unit := stated.get("units", stated.get("unit")), str) and unit.strip():
            source.units[label] = unit.strip()
        elif str(stated.get("standard_name")).endswith(("latitude", "longitude")):
            source.units[label] = "degrees"
        is_coordinate = label in coordinates or source.dims.get(label) == (label.rpartition("/")[2],)
        if (role := _role(stated, is_coordinate, len(array.shape))) or label in coordinates:
            source.roles.setdefault(label, role)
    for label, stated in attrs.items():
        _read_mapping(source, label, stated)
    return source


def _read_mapping(source: DataSource, label: str, attrs: Attributes) -> None:
    """A grid mapping gives the globe's size in metres. An ellipsoid is taken as the sphere of its mean radius."""
    sphere, major, minor, inverse = (
        next(iter(_numbers(attrs.get(key))), 0)
        for key in ("earth_radius", "semi_major_axis", "semi_minor_axis", "inverse_flattening")
    )
    minor = minor or (major * (1 - 1 / inverse) if inverse else major)
    if (radius := sphere or (major and (2 * major + minor) / 3)) > 0:
        source.domain["radius"] = float(radius) / 1000
    if not (mapping := str(attrs.get("grid_mapping_name", "latitude_longitude"))).endswith("latitude_longitude"):
        source.notes.append(f"{label!r} states the projection {mapping}, whose x and y are those of a flat map")


def _role(attrs: Attributes, is_coordinate: bool, rank: int) -> str:
    axis, unit, standard = (str(attrs.get(key, "")).lower() for key in ("axis", "units", "standard_name"))
    if axis in _STANDARD_NAMES:
        return axis
    if " since " in unit and rank <= 1:
        return "t"
    for role, ends in _DEGREES.items():
        if unit.startswith("degree") and unit.removeprefix("degree").lstrip("s_ ") in ends:
            return role
    roles = (role for role, names in _STANDARD_NAMES.items() if standard in names.split())
    return next(roles, "z" if "positive" in attrs else "") if is_coordinate else ""


def _decoded(array: Any, attrs: Attributes) -> Any:
    """Unpacked, with NaN for fill values and outside the valid range.

    xarray is not used, since it unpacks into the type of `scale_factor`, which may be an integer or too narrow.
    """
    scale, offset = _packing(attrs, "scale_factor", 1), _packing(attrs, "add_offset", 0)
    is_packed = (scale, offset) != (1, 0)
    stored = array.dtype.newbyteorder("=")
    dtype = stored if stored.kind in "fc" and not is_packed else np.result_type(stored, float)
    if stored.kind in "iu" and (kind := _UNSIGNED.get(str(attrs.get("_Unsigned")).lower())):
        stored = np.dtype(f"{kind}{stored.itemsize}")

    def as_stored(numbers: np.ndarray) -> np.ndarray:
        """An attribute is rounded as the data were, and changes its sign as they do."""
        changes_sign = stored.kind != array.dtype.kind and numbers.dtype.kind in "iu"
        with np.errstate(over="ignore"):
            return numbers.astype(stored) if stored.kind in "fc" or changes_sign else numbers

    marks = [mark for key in ("_FillValue", "missing_value") for mark in as_stored(_numbers(attrs.get(key)))]
    marks = [mark for mark in marks if not np.isnan(mark)]  # xarray's own mark needs no search.
    pair = _numbers(attrs.get("valid_range"))
    ends = np.split(pair, 2) if len(pair) == 2 else [_numbers(attrs.get(key))[:1] for key in ("valid_min", "valid_max")]
    limits = [(beyond, end) for beyond, end in zip((np.less, np.greater), ends, strict=True) if len(end)]

    def decode(raw: np.ndarray) -> np.ndarray:
        raw = raw.astype(stored, copy=False)
        values = raw.astype(dtype) * scale + offset if is_packed else raw.astype(dtype, copy=False)
        gaps = np.zeros((), bool)
        for mark in marks:
            gaps = gaps | (raw == mark)
        for beyond, end in limits:
            if is_packed and end.dtype.kind == "f" and stored.kind in "iu":  # Its type shows that it is unpacked.
                gaps = gaps | beyond(values.astype(end.dtype), end[0])
            else:
                gaps = gaps | beyond(raw, as_stored(end)[0])
        return np.where(gaps, np.nan, values) if gaps.any() else values

    return replace(lazy.mapped(decode, array), dtype=dtype)


def _packing(attrs: Attributes, key: str, default: float) -> float:
    numbers = _numbers(attrs.get(key, default))
    if len(numbers) != 1 or not np.isfinite(numbers[0]):
        raise ValueError(f"its {key} is {attrs[key]}, but must be one finite number")
    return float(numbers[0])


def _numbers(value: Any) -> np.ndarray:
    """An attribute's numbers as a vector, which is empty if it has none. Some programs write them as text."""
    if (numbers := np.ravel(value)).dtype.kind in "iuf":
        return numbers
    try:
        return numbers.astype(str).astype(float)
    except ValueError:
        return np.empty(0)
