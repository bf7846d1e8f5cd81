"""NetCDF files and xarray's objects. Variables stay on disk until they are sliced."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdejet.data import cf, lazy
from pdejet.data.hdf5 import CHUNK_CACHE
from pdejet.data.source import DataSource


def read_netcdf(path: Path) -> DataSource:
    import h5netcdf  # noqa: F401  Without it xarray raises an error of another kind.
    import h5py
    import xarray

    # One by one, since open_groups ignores decode_cf=False.
    raw: dict[str, Any] = dict.fromkeys(["mask_and_scale", "decode_times", "decode_timedelta", "cache"], False)
    if not h5py.is_hdf5(path):
        return _source({"": xarray.open_dataset(path, **raw)}, {})
    file = h5py.File(path, **CHUNK_CACHE)
    return _source(xarray.open_groups(path, engine="h5netcdf", phony_dims="sort", **raw), file)


def from_xarray(dataset: Any) -> DataSource:
    whole = dataset if hasattr(dataset, "data_vars") else dataset.to_dataset(name=dataset.name or "values")
    return _source({"": whole}, {})


def _source(groups: Mapping[str, Any], stored: Mapping[str, Any]) -> DataSource:
    """`stored` is the file as HDF5. Its datasets keep their cache of chunks, which h5netcdf drops after each read."""
    source, attrs, coordinates = DataSource({}), {}, set()
    for group, dataset in groups.items():
        for name, variable in dataset.variables.items():
            label = f"{group}/{name}".lstrip("/")
            attrs[label] = _attributes(variable)
            if (values := _values(variable, name == "Times" and "XTIME" not in dataset)) is None:
                continue
            direct: Any = stored.get(label)  # Along an unlimited dimension it may be short, and only h5netcdf pads it.
            source.arrays[label] = (
                direct if getattr(direct, "shape", None) == values.shape and direct.dtype == values.dtype else values
            )
            if not any(str(dim).startswith("phony_dim") for dim in variable.dims):
                source.dims[label] = tuple(map(str, variable.dims[: len(values.shape)]))
            if name in dataset.coords or (name == "Times" and values.dtype.kind == "M"):
                coordinates.add(label)
            if _is_truncated(variable):
                source.faults[label] = (
                    f"xarray has unpacked {label!r} into {variable.dtype}, the type of its scale_factor, which may "
                    "not hold its values. Pass the file's path, or open it with mask_and_scale=False."
                )
    return cf.described(source, attrs, coordinates)


def _is_truncated(variable: Any) -> bool:
    """Whether xarray has unpacked a variable into integers that may have lost its fractions, or overflowed."""
    encoding, dtype = variable.encoding, variable.dtype
    if dtype.kind not in "iu" or "scale_factor" not in encoding:
        return False
    return not np.can_cast(encoding.get("dtype", dtype), dtype) or (encoding["scale_factor"] != 1 and dtype != np.int64)


def _attributes(variable: Any) -> cf.Attributes:
    """With what xarray moved to `encoding` if it has decoded the variable, and the valid range to match."""
    attrs, encoding = cf.attributes(variable.attrs), variable.encoding
    attrs |= {key: encoding[key] for key in ("units", "bounds", "coordinates") if encoding.get(key)}
    if any(key in encoding for key in cf.PACKING):
        for key in ("valid_range", "valid_min", "valid_max"):
            if np.asarray(attrs.get(key)).dtype.kind in "iu":  # Half a step wider, for the rounding in unpacking.
                margin = {"valid_range": np.array([-0.5, 0.5]), "valid_min": -0.5, "valid_max": 0.5}[key]
                attrs[key] = (attrs[key] + margin) * encoding.get("scale_factor", 1) + encoding.get("add_offset", 0)
    is_from_file = "dtype" in encoding  # One that was built in memory has no unwritten records.
    return cf.with_default_fill(attrs, variable.dtype) if is_from_file else attrs


def _values(variable: Any, is_wrf_time: bool) -> Any:
    """Numbers, dates or durations; None for anything else."""
    if variable.dtype.kind in "iufcMm":
        return lazy.Lazy(variable.shape, lambda block: variable[block].values, variable.dtype)
    if is_wrf_time:
        stamps = [np.asarray(row).tobytes().decode() for row in variable.values]
        return pd.to_datetime(stamps, format="%Y-%m-%d_%H:%M:%S").to_numpy()
    if variable.dtype == object and variable.size and hasattr(variable.values.flat[0], "calendar"):
        dates = variable.values
        return np.asarray(dates - dates.min()).astype("m8[us]")
    return None
