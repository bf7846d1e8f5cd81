"""A digest of settings, the same in every process. A `repr` would leave things out, or hold an address."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np


def fingerprint(value: object, within: tuple[int, ...] = ()) -> bytes:
    """32 bytes from the class and content of `value`. `within` has the ids of what holds it, to cut cycles."""
    digest = hashlib.sha256(type(value).__qualname__.encode())
    if isinstance(value, bytes):
        digest.update(value)
    elif isinstance(value, int | float | complex | str | None):
        digest.update(repr(value).encode())
    elif id(value) not in within:
        for part in _parts(value):
            digest.update(fingerprint(part, (*within, id(value))))
    return digest.digest()


def _parts(value: Any) -> Iterable[object]:
    torch = sys.modules.get("torch")
    match value:
        case list() | tuple():
            return value
        case Mapping():
            return value.items()
        case Set():
            return sorted(map(fingerprint, value))
        case np.ndarray():
            return str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()
        case _ if torch and torch.is_tensor(value):
            return str(value.dtype), value.shape, value.detach().cpu().flatten().view(torch.uint8).numpy()
        case type():
            return value.__module__, value.__qualname__
        case FunctionType():
            return value.__qualname__, value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
    try:
        if isinstance(value, CellType):
            return [value.cell_contents]
        recipe = value.__reduce_ex__(4)  # What `copy` would rebuild it from.
    except Exception:  # What cannot be copied, such as a module or an open file, is known by its class and name.
        return [getattr(value, "__name__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]
