"""Writing files so that none is lost or left half written."""

from __future__ import annotations

import errno
import glob
import io
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np


def refuse_existing(path: Path) -> None:
    if path.exists() and path.stat().st_size:
        raise FileExistsError(f"{path} exists. Choose another place, or pass --overwrite (in Python, overwrite=True).")


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """An error in writing names `path`: the system's own names a temporary file, or none."""
    try:
        yield
    except OSError as error:
        remedy = "Make room" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check the place"
        named = type(error)(f"Cannot write {path}: {error.strerror or error}. {remedy}, and try again.")
        named.errno = error.errno
        raise named from error


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    with writing(path):
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Remove what `atomically` had written of `path` when it was killed."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.part"):
        partial.unlink(missing_ok=True)


def packed(arrays: Sequence[np.ndarray]) -> bytes:
    """A run of .npy arrays, with no pickle."""
    buffer = io.BytesIO()
    for array in arrays:
        np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def unpacked(content: bytes) -> list[np.ndarray]:
    buffer, arrays = io.BytesIO(content), []
    while buffer.tell() < len(content):
        arrays.append(np.load(buffer, allow_pickle=False))
    return arrays
