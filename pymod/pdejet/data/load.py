"""Read a file, or another library's object, into `Data`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from pdejet.data import arrays
from pdejet.data.container import Data
from pdejet.data.identify import Choices, Identifier
from pdejet.data.source import Refusal, Source
from pdejet.team import launched

# Suffixes, their reader, and the packages that it may need.
READERS = {
    ".csv .tsv .txt .dat .tab .asc .out": ("tables.read_text", ""),
    ".mat": ("arrays.read_matlab", "pymatreader"),
    ".npy .npz": ("arrays.read_numpy", ""),
    ".h5 .hdf5 .hdf": ("arrays.read_hdf5", "h5py"),
    ".nc .nc4 .cdf": ("arrays.read_netcdf", "xarray h5netcdf h5py"),
    ".parquet .pq": ("parquet.read_parquet", "pyarrow"),
    ".xlsx .xlsm": ("tables.read_spreadsheet", "openpyxl"),
}


def load(
    source: str | PathLike[str] | Any,
    *,
    coords: Mapping[str, Any] | None = None,
    fields: Mapping[str, str] | None = None,
    sigma: Mapping[str, str] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    axes: Sequence[str] | None = None,
    allow_pickle: bool = False,
) -> Data:
    """Read measurements from a file, a DataFrame, an xarray object, an array or a dict of arrays or tensors.

    `notes` on the result says how it was read. Time, space and fields are found by their usual names, and the options
    settle what names do not:

    coords, fields, sigma: from a name in the equation to the array or column, as in `{"t": "Time"}`. In `coords`, an
        axis vector may stand in place of a name.
    ranges: the first and last value of an evenly spaced coordinate that the source lacks.
    axes: the coordinate of each dimension of a grid, where their lengths do not tell.
    allow_pickle: open pickled .npy and .npz files. Those can run any code.
    """
    is_file = isinstance(source, str | PathLike)
    content = _read(Path(source), allow_pickle) if is_file else _wrap(source)
    vectors = {name: values for name, values in (coords or {}).items() if not isinstance(values, str)}
    content.arrays |= arrays.nested(vectors).arrays
    labels = {**(coords or {}), **{name: name for name in vectors}}
    try:
        data = Identifier(content, Choices(labels, fields or {}, sigma or {}, ranges or {}, axes)).data()
        if launched()[1] == 1:  # Find bad values now, while the file can be named. Ranks read only their own part.
            _ = data.statistics
    except ValueError as error:
        raise ValueError(f"{source}: {error}" if is_file else str(error)) from None
    return data


def _wrap(source: Any) -> Source:
    if hasattr(source, "dims") and hasattr(source, "coords"):
        return arrays.from_xarray(source)
    if hasattr(source, "reset_index"):
        return import_module("pdejet.data.tables").from_frame(source.to_frame() if source.ndim == 1 else source)
    return arrays.nested(source)


def _read(path: Path, allow_pickle: bool) -> Source:
    path.open("rb").close()
    found = next((entry for suffixes, entry in READERS.items() if path.suffix.lower() in suffixes.split()), None)
    if found is None:
        raise ValueError(f"{path}: cannot read {path.suffix!r} files. Save it as one of {' '.join(READERS)}.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty. It may have been cut off; export it again.")
    module, name = found[0].split(".")
    try:
        reader = getattr(import_module(f"pdejet.data.{module}"), name)
        return reader(path, allow_pickle) if reader is arrays.read_numpy else reader(path)
    except ImportError as error:
        raise ImportError(f"Reading {path} needs another package: pip install {found[1]}") from error
    except Refusal as refusal:
        raise ValueError(f"{path} was not opened: {refusal}") from None
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        raise ValueError(f"{path} cannot be read, and may be cut off or damaged: {str(error).strip()}") from error
