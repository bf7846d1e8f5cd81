"""The Climate and Forecast conventions, which NetCDF and HDF5 files share: packing, gaps, units and axes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pdejet.data import lazy
from pdejet.data.source import Source

Attributes = dict[str, Any]
PACKING = ("scale_factor", "add_offset")
DECODED = (*PACKING, "_FillValue", "missing_value", "_Unsigned")  # what xarray acts on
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
_DEGREES = {"x": ("east", "e"), "y": ("north", "n")}


def attributes(raw: Mapping[str, Any]) -> Attributes:
    """With text as str, and one value as a scalar."""

    def plain(value: Any) -> Any:
        value = value.flat[0] if isinstance(value, np.ndarray) and value.size == 1 else value
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {key: plain(value) for key, value in raw.items()}


def described(source: Source, attrs: Mapping[str, Attributes], coordinates: set[str]) -> Source:
    """Decode a source's arrays, and note what their attributes say. `coordinates` are known to be such."""

    def named(key: str) -> set[str]:
        found = ((label.rpartition("/")[0], str(own.get(key, ""))) for label, own in attrs.items())
        return {f"{group}/{name}".lstrip("/") for group, names in found for name in names.split()}

    coordinates = coordinates | named("coordinates")
    source.aside |= named("bounds") | named("climatology") | named("edges")
    for label, array in source.arrays.items():
        own = attrs.get(label, {})
        if array.dtype.kind in "iuf":
            source.arrays[label] = decoded(array, own)
        if isinstance(unit := own.get("units", own.get("unit")), str) and unit.strip():
            source.units[label] = unit.strip()
        is_coordinate = label in coordinates or source.dims.get(label) == (label.rpartition("/")[2],)
        if (role := _role(own, is_coordinate, len(array.shape))) or label in coordinates:
            source.roles.setdefault(label, role)
    return source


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


def decoded(array: Any, attrs: Attributes) -> Any:
    """Unpacked, with NaN for fill values and outside the valid range. xarray knows no range or default fill."""
    coding = {key: attrs[key] for key in DECODED if key in attrs and not (key != "_Unsigned" and _is_text(attrs[key]))}
    fill = None if "_FillValue" in coding else DEFAULT_FILL.get(array.dtype.str[1:])
    if np.isnan(coding.get("_FillValue", 0)):  # xarray's own mark, which needs no decoding.
        del coding["_FillValue"]
    pair: Any = attrs.get("valid_range")
    limits = pair if np.shape(pair) == (2,) else (attrs.get("valid_min"), attrs.get("valid_max"))

    def unpacked(raw: Any) -> np.ndarray:
        if not coding:
            return raw
        import xarray

        stored = xarray.Dataset({"v": ([f"d{d}" for d in range(raw.ndim)], raw, coding)})
        return xarray.decode_cf(stored, decode_times=False, decode_coords=False)["v"].values

    def decode(raw: np.ndarray) -> np.ndarray:
        values = unpacked(raw)
        gaps = np.zeros((), bool) if fill is None else raw == raw.dtype.type(fill)
        for limit, beyond in zip(limits, (np.less, np.greater), strict=True):
            if limit is not None and not _is_text(limit):
                gaps = gaps | beyond(*_comparable(np.asarray(limit), raw, values, coding))
        values = values.astype(dtype, copy=False)
        return np.where(gaps, np.nan, values) if gaps.any() else values

    dtype = unpacked(np.zeros(1, array.dtype)).dtype
    dtype = dtype.newbyteorder("=") if dtype.kind == "f" else np.dtype(float)
    return replace(lazy.mapped(decode, array), dtype=dtype)


def _comparable(limit: np.ndarray, raw: np.ndarray, values: np.ndarray, coding: Attributes) -> tuple[Any, Any]:
    """A limit holds for the stored numbers, unless it is a fraction's type and they are integers."""
    if limit.dtype.kind == "f" and raw.dtype.kind != "f":
        return values, limit
    if str(coding.get("_Unsigned")).lower() == "true" and raw.dtype.kind == "i":
        return raw.astype(unsigned := f"u{raw.itemsize}"), limit.astype(unsigned)
    return raw, limit.astype(raw.dtype) if raw.dtype.kind == "f" else limit


def _is_text(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "OSU"
