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
    elif isinstance(item, int | float):
        yield label or "values", np.array(item)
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
