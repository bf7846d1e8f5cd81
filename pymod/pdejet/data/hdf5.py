"""HDF5 files, with the layouts of The Well and PDEBench. Datasets stay on disk until they are sliced."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from pdejet.data import cf, lazy
from pdejet.data.arrays import nested
from pdejet.data.naming import COMPONENT, RUN
from pdejet.data.source import DataSource

# Batches cut across chunks, which would be inflated again for each. The cache fills only as far as it is needed.
CHUNK_CACHE = {"rdcc_nbytes": 1 << 27, "rdcc_nslots": 10_007}
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
NETCDF_MARKS = {"_NCProperties", "_nc3_strict", "_Netcdf4Dimid", "_Netcdf4Coordinates"}  # its library's attributes


def read_hdf5(path: Path) -> DataSource:
    """Dimension scales and labels name the dimensions."""
    import h5py

    file, datasets, attrs = h5py.File(path, **CHUNK_CACHE), {}, {}

    def visit(label: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            attrs[label] = cf.attributes(item.attrs)
            if not str(attrs[label].get("NAME")).startswith(BARE_DIMENSION):
                datasets[label] = item

    file.visititems(visit)
    has_bare_dimension = len(datasets) < len(attrs)
    if has_bare_dimension or any(NETCDF_MARKS.intersection(names) for names in (file.attrs, *attrs.values())):
        attrs |= {label: cf.with_default_fill(attrs[label], dataset.dtype) for label, dataset in datasets.items()}
    source = nested(datasets)
    for label, dataset in datasets.items():
        if dataset.is_scale and dataset.ndim == 1:
            source.dims[label] = (label.rpartition("/")[2],)
        elif any(names := [dim[0].name.rpartition("/")[2] if len(dim) else dim.label for dim in dataset.dims]):
            source.dims[label] = tuple(name or f"dim_{d}" for d, name in enumerate(names))
    if "dimensions" in file and "spatial_dims" in file["dimensions"].attrs:
        _name_the_well(source, attrs, np.atleast_1d(file["dimensions"].attrs["spatial_dims"]).astype(str).tolist())
    _name_pdebench(source)
    named = {dim for dims in source.dims.values() for dim in dims}
    for label, array in source.arrays.items():
        if (name := label.rpartition("/")[2]) in named and len(array.shape) == 1:
            source.dims.setdefault(label, (name,))
    return cf.described(source, attrs, set())


def _name_the_well(source: DataSource, attrs: dict[str, cf.Attributes], space: list[str]) -> None:
    """Fields are (trajectory, time, space..., components...), less what their attributes say they do not vary along."""
    for label, array in source.arrays.items():
        (group, _, name), stated = label.partition("/"), attrs.get(label, {})
        runs = [RUN] if stated.get("sample_varying", group != "dimensions") else []
        if group == "dimensions":
            source.dims[label] = (*runs, name)[-len(array.shape) :]
            source.roles[label] = "t" if name == "time" else name
        elif group in ("t0_fields", "t1_fields", "t2_fields"):
            varying = np.broadcast_to(stated.get("dim_varying", True), len(space))
            before = [*runs, "time"] if stated.get("time_varying", True) else runs
            for middle in (space, [dim for dim, varies in zip(space, varying, strict=True) if varies]):
                if 0 <= (tail := len(array.shape) - len(before) - len(middle)) <= int(group[1]):
                    source.dims[label] = (*before, *middle, *(COMPONENT, f"{COMPONENT}s")[:tail])
                    break
        else:
            source.aside.add(label)


def _name_pdebench(source: DataSource) -> None:
    """Fields are (trajectory, t, x, y, z) beside `x-coordinate`, or `data` (t, x, y, component) beside `grid/x`.

    `t-coordinate` often ends with one more time than was saved.
    """
    arrays = source.arrays
    for label, array in arrays.items():
        group, _, name = label.rpartition("/")
        grouped = name == "data" and f"{group}/grid/t".lstrip("/") in arrays
        pattern = f"{group}/grid/{{}}".lstrip("/") if grouped else "{}-coordinate"
        axes = {axis: coord for axis in "txyz" if (coord := pattern.format(axis)) in arrays}
        dims = (*axes, COMPONENT) if grouped else (RUN, *axes)
        if "t" not in axes or len(axes) < 2 or len(array.shape) != len(dims) or label in source.dims:
            continue
        excess = [lazy.size(arrays[coord]) - array.shape[dims.index(axis)] for axis, coord in axes.items()]
        if (
            excess[0] in (0, 1)
            and not any(excess[1:])
            and all(len(arrays[coord].shape) == 1 for coord in axes.values())
        ):
            source.dims |= {label: dims} | {coord: (axis,) for axis, coord in axes.items()}
            if excess[0]:
                arrays[axes["t"]] = arrays[axes["t"]][:-1]
                source.notes.append(f"{axes['t']!r} has one time more than the fields: the last is dropped")
