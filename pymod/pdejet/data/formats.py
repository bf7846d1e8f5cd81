"""Which reader takes which file or object."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from pdejet.data import arrays
from pdejet.data.source import DataSource, Refusal

# Suffixes, their reader, and the packages that it may need.
_READERS = {
    ".csv .tsv .txt .dat .tab .asc .out": ("tables.read_text", ""),
    ".mat": ("arrays.read_matlab", "pymatreader"),
    ".npy .npz": ("arrays.read_numpy", ""),
    ".h5 .hdf5 .hdf": ("hdf5.read_hdf5", "h5py"),
    ".nc .nc4 .cdf": ("netcdf.read_netcdf", "xarray h5netcdf h5py"),
    ".parquet .pq": ("parquet.read_parquet", "pyarrow"),
    ".xlsx .xlsm": ("tables.read_spreadsheet", "openpyxl"),
    ".tif .tiff": ("images.read_image", "tifffile imagecodecs"),
    ".png .jpg .jpeg .bmp .pgm": ("images.read_image", "pillow imagecodecs"),
    ".vtk .vtu .vtp .vti .vtr .vts .vtm .pvtu .pvd .series .xdmf .xmf": ("meshes.read_mesh", "pyvista h5py"),
}
READERS = {suffix: entry for suffixes, entry in _READERS.items() for suffix in suffixes.split()}


def wrap(source: Any, dates: Sequence[str]) -> DataSource:
    if hasattr(source, "dims") and hasattr(source, "coords"):
        return import_module("pdejet.data.netcdf").from_xarray(source)
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if hasattr(source, "reset_index"):
        return import_module("pdejet.data.tables").from_frame(source.to_frame() if source.ndim == 1 else source, dates)
    return arrays.nested(source, dates)


def read(path: Path, allow_pickle: bool, dates: Sequence[str]) -> DataSource:
    with reading(path) as name:
        module, function = name.split(".")
        reader = getattr(import_module(f"pdejet.data.{module}"), function)
        if reader is arrays.read_numpy:
            return reader(path, dates, allow_pickle)
        return reader(path, dates) if module in ("tables", "parquet", "arrays") else reader(path)


@contextmanager
def reading(path: Path) -> Iterator[str]:
    """Give the name of a file's reader, and turn its errors into ones that name the file and a remedy."""
    path.open("rb").close()
    if path.suffix.lower() not in READERS:
        raise ValueError(f"{path}: cannot read {path.suffix!r} files. Save it as one of {' '.join(READERS)}.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty. It may have been cut off; export it again.")
    name, packages = READERS[path.suffix.lower()]
    try:
        yield name
    except ImportError as error:
        raise ImportError(f"Reading {path} needs another package: pip install {packages}") from error
    except Refusal as refusal:
        raise ValueError(f"{path} was not opened: {refusal}") from None
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        raise ValueError(f"{path} cannot be read, and may be cut off or damaged: {str(error).strip()}") from error
