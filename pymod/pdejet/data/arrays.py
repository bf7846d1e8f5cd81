"""Readers for files of named arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pdejet.data.source import Refusal, Source


def nested(content: Any) -> Source:
    """The numeric arrays in nested dicts and lists, as `struct/field` and `cell[0]`."""
    return Source(dict(_flatten("", content)))


def _flatten(label: str, item: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Mapping):
        for key, inner in item.items():
            if not str(key).startswith(("__", "#")):
                yield from _flatten(f"{label}/{key}".lstrip("/"), inner)
    elif hasattr(item, "detach") or hasattr(item, "to_numpy"):
        yield from _flatten(label, np.asarray(item.detach().cpu() if hasattr(item, "detach") else item))
    elif isinstance(item, np.ndarray) and item.dtype == object and not item.ndim:
        yield from _flatten(label, item.item())
    elif isinstance(item, list | tuple) and all(np.isscalar(inner) for inner in item):
        yield from _flatten(label, np.array(item))
    elif isinstance(item, list | tuple) or getattr(item, "dtype", None) == np.dtype(object):
        for index, inner in enumerate(
            item.flat if isinstance(item, np.ndarray) else item if isinstance(item, list | tuple) else ()
        ):
            yield from _flatten(f"{label}[{index}]", inner)
    elif hasattr(item, "dtype") and item.dtype.names:
        yield from _flatten(label, {name: item[name] for name in item.dtype.names})
    elif hasattr(item, "dtype") and item.dtype.kind in "iufcMm":
        yield label or "values", item


def read_matlab(path: Path) -> Source:
    from scipy.io import loadmat
    from scipy.io.matlab import matfile_version

    with path.open("rb") as file:
        is_hdf5 = matfile_version(file)[0] == 2
    if is_hdf5:
        from pymatreader import read_mat

        return nested(read_mat(path))
    return nested(loadmat(path, simplify_cells=True))


def read_numpy(path: Path, allow_pickle: bool = False) -> Source:
    """A plain .npy is mapped, not read."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".npz":
                return nested(dict(np.load(file, allow_pickle=allow_pickle)))
            np.lib.format.read_magic(file)
        return nested(np.load(path, mmap_mode="r"))
    except ValueError as error:
        if "Python objects" not in str(error) and "Object arrays" not in str(error):
            raise
        if not allow_pickle:
            raise Refusal(
                "it holds pickled Python objects, and opening those can run any code. If you trust the file, pass "
                "--allow-pickle (in Python, allow_pickle=True)."
            ) from None
    return nested(np.load(path, allow_pickle=True))


def read_hdf5(path: Path) -> Source:
    """Datasets stay on disk until they are read in batches. Dimension scales and labels name the dimensions."""
    import h5py

    datasets: dict[str, Any] = {}
    h5py.File(path).visititems(
        lambda label, item: datasets.update({label: item} if isinstance(item, h5py.Dataset) else {})
    )
    source = nested(datasets)
    for label, dataset in datasets.items():
        if dataset.is_scale:
            source.dims[label] = (label.rpartition("/")[2],)
        elif dataset.ndim and all(dim.label or len(dim) for dim in dataset.dims):
            source.dims[label] = tuple(
                dim[0].name.rpartition("/")[2] if len(dim) else dim.label for dim in dataset.dims
            )
    named = {dim for dims in source.dims.values() for dim in dims}
    source.dims |= {label: (name,) for label in datasets if (name := label.rpartition("/")[2]) in named}
    return source


def read_netcdf(path: Path) -> Source:
    import h5netcdf  # noqa: F401  Without it xarray raises an error of another kind.
    import xarray

    with xarray.open_dataset(path, decode_timedelta=False) as dataset:
        return from_xarray(dataset)


def from_xarray(dataset: Any) -> Source:
    if not hasattr(dataset, "data_vars"):
        dataset = dataset.to_dataset(name=dataset.name or "values")
    variables = {str(label): variable.squeeze() for label, variable in dataset.variables.items()}
    source = nested({label: v.values for label, v in variables.items() if v.dtype.kind != "O"})
    source.dims = {label: tuple(map(str, variable.dims)) for label, variable in variables.items()}
    return source
