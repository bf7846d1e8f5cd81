"""Readers for files of named arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pdejet.data.source import Source


def nested(content: Any) -> Source:
    """The numeric arrays in nested dicts and lists, as `struct/field` and `cell[0]`."""
    return Source(dict(_flatten("", content)))


def _flatten(label: str, item: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Mapping):
        for key, inner in item.items():
            if not str(key).startswith(("__", "#")):
                yield from _flatten(f"{label}/{key}".lstrip("/"), inner)
    elif isinstance(item, list | tuple) and all(np.isscalar(inner) for inner in item):
        yield from _flatten(label, np.array(item))
    elif isinstance(item, list | tuple) or getattr(item, "dtype", None) == np.dtype(object):
        for index, inner in enumerate(item.flat if isinstance(item, np.ndarray) else item):
            yield from _flatten(f"{label}[{index}]", inner)
    elif hasattr(item, "dtype") and item.dtype.names:
        yield from _flatten(label, {name: item[name] for name in item.dtype.names})
    elif hasattr(item, "dtype") and item.dtype.kind in "iufcMm":
        yield label or "values", item


def read_matlab(path: Path) -> Source:
    from scipy.io import loadmat

    return nested(loadmat(path, simplify_cells=True))


def read_numpy(path: Path) -> Source:
    with np.load(path) as archive:
        return nested(archive)
