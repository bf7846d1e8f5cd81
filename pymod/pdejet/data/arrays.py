"""Readers for files of named arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pdejet.data import naming, simulink
from pdejet.data.source import DataSource, Refusal


def nested(content: Any, dates: Sequence[str] = ()) -> DataSource:
    """The arrays in nested dicts and lists, as `struct/field` and `cell[0]`. Text counts where it is a column."""
    items = dict(_flatten("", content))
    source = DataSource({label: item for label, item in items.items() if _is_numbers(item)})
    shapes = {(label.rpartition("/")[0], array.shape) for label, array in source.arrays.items()}
    texts = {}
    for label, item in items.items():
        if isinstance(item, str):
            texts[label] = item
        elif label in source.arrays:
            continue
        elif hasattr(item, "to_numpy") or naming.coordinate(label) or (label.rpartition("/")[0], item.shape) in shapes:
            import_module("pdejet.data.columns").add_column(source, label, item[:], dates)
        elif isinstance(item, np.ndarray):
            texts |= {f"{label}[{index}]": str(text) for index, text in enumerate(item)}
    source.signals = simulink.signals(source.arrays, texts)
    return source


def _is_numbers(item: Any) -> bool:
    return isinstance(getattr(item, "dtype", None), np.dtype) and item.dtype.kind in "iufcMm"


def _is_single(item: Any) -> bool:
    return np.isscalar(item) or isinstance(item, date | time | timedelta)


def _is_cells(item: Any) -> bool:
    """Whether it is a vector of text or dates, or one of pandas' own types."""
    if len(getattr(item, "shape", ())) != 1 or _is_numbers(item) or item.shape[0] < 2:
        return False
    if isinstance(item, np.ndarray) and item.dtype == object:
        kinds = set(map(type, item))
        has_cells = any(issubclass(kind, str | bytes | date | time | timedelta) for kind in kinds)
        return has_cells and not any(issubclass(kind, np.ndarray | Mapping | list | tuple) for kind in kinds)
    return (
        item.dtype.kind in "US"
        or hasattr(item, "to_numpy")
        or (hasattr(item, "asstr") and item.dtype.kind == "O" and isinstance(item[0], bytes))
    )


def _flatten(label: str, item: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Mapping):
        for key, inner in item.items():
            if not str(key).startswith(("__", "#")):
                yield from _flatten(f"{label}/{key}".lstrip("/"), inner)
    elif hasattr(item, "to_pandas") and not hasattr(item, "dims"):
        yield from _flatten(label, item.to_pandas())
    elif isinstance(item, str) or (hasattr(item, "dtype") and not hasattr(item, "detach") and _is_cells(item)):
        yield label or "values", item
    elif hasattr(item, "detach") or hasattr(item, "to_numpy"):
        yield from _flatten(label, np.asarray(item.detach().cpu() if hasattr(item, "detach") else item))
    elif isinstance(item, np.ndarray) and item.dtype == object and not item.ndim:
        yield from _flatten(label, item.item())
    elif isinstance(item, list | tuple) and all(map(_is_single, item)):
        yield from _flatten(label, np.array(item))
    elif isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
        for index, inner in enumerate(item.flat if isinstance(item, np.ndarray) else item):
            yield from _flatten(f"{label}[{index}]", inner)
    elif isinstance(item, int | float):
        yield label or "values", np.array(item)
    elif hasattr(item, "dtype") and item.dtype.names:
        yield from _flatten(label, {name: item[name] for name in item.dtype.names})
    elif hasattr(item, "dtype") and item.dtype.kind in "iufcMm":
        yield label or "values", item


def read_matlab(path: Path, dates: Sequence[str]) -> DataSource:
    from scipy.io import loadmat
    from scipy.io.matlab import matfile_version

    with path.open("rb") as file:
        is_hdf5 = matfile_version(file)[0] == 2
    if is_hdf5:
        from pymatreader import read_mat

        return nested(_sorted(read_mat(path)), dates)
    return nested(loadmat(path, simplify_cells=True), dates)


def _sorted(item: Any) -> Any:
    """With each struct's members in natural order. pymatreader takes them from a set, whose order changes."""
    if isinstance(item, dict):
        return {key: _sorted(item[key]) for key in sorted(item, key=lambda key: (naming.natural(key), key))}
    return list(map(_sorted, item)) if isinstance(item, list) else item


def read_numpy(path: Path, dates: Sequence[str], allow_pickle: bool) -> DataSource:
    """A plain .npy is mapped, not read."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".npz":
                return nested(dict(np.load(file, allow_pickle=allow_pickle)), dates)
            np.lib.format.read_magic(file)
        return nested(np.load(path, mmap_mode="r"), dates)
    except ValueError as error:
        if "Python objects" not in str(error) and "Object arrays" not in str(error):
            raise
        if not allow_pickle:
            raise Refusal(
                "it holds pickled Python objects, and opening those can run any code. If you trust the file, pass "
                "--allow-pickle (in Python, allow_pickle=True)."
            ) from None
    return nested(np.load(path, allow_pickle=True), dates)
