"""Read a file into `Data`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from pdejet.data import arrays
from pdejet.data.container import Data
from pdejet.data.identify import Choices, Identifier

READERS = {".mat": arrays.read_matlab, ".npz": arrays.read_numpy}


def load(
    path: str | PathLike[str],
    *,
    coords: Mapping[str, str] | None = None,
    fields: Mapping[str, str] | None = None,
    sigma: Mapping[str, str] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    axes: Sequence[str] | None = None,
) -> Data:
    """Read measurements from a file. `notes` on the result says how it was read.

    Time, space and fields are found by their usual names. The options settle what names do not:

    coords, fields, sigma: from a name in the equation to the array in the file, as in `{"t": "Time"}`.
    ranges: the first and last value of an evenly spaced coordinate that the file lacks.
    axes: the coordinate of each dimension of a grid, where their lengths do not tell.
    """
    path = Path(path)
    if path.suffix.lower() not in READERS:
        raise ValueError(f"{path}: cannot read {path.suffix!r} files. Save it as one of {', '.join(READERS)}.")
    path.stat()
    try:
        source = READERS[path.suffix.lower()](path)
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        raise ValueError(f"{path} cannot be read; it may be empty, cut off or of another format: {error}") from error
    try:
        return Identifier(source, Choices(coords or {}, fields or {}, sigma or {}, ranges or {}, axes)).data()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
