"""VTK and XDMF files, through PyVista: for each time, the blocks of a mesh."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyvista as pv

from pdejet.data.source import Refusal

TIMES = ("TimeValue", "TIME")  # in the field data, by VTK's convention and by VisIt's
Step = tuple[float | None, list[Any]]  # the time if the file states it, and the blocks that have points


def steps(path: Path) -> Iterator[Step]:
    with _raising():
        for time, mesh in _xdmf(path) if path.suffix.lower() in (".xdmf", ".xmf") else _vtk(path):
            blocks = list(mesh.recursive_iterator(skip_none=True)) if isinstance(mesh, pv.MultiBlock) else [mesh]
            if time is None:
                stated = (part.field_data[key] for part in (mesh, *blocks) for key in TIMES if key in part.field_data)
                time = next((float(values.flat[0]) for values in stated), None)
            yield time, [block for block in blocks if block.n_points]


@contextmanager
def _raising() -> Iterator[None]:
    """VTK only logs its errors, and for a legacy file that is cut off it only warns."""
    with pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False) as caught:
        try:
            yield
        finally:  # The first error is the cause of any that PyVista raises.
            for event in (*caught.error_events, *caught.warning_events):
                if "error" in str(event).lower():
                    raise ValueError(str(event).strip().splitlines()[:2][-1].rpartition("): ")[2])


def _vtk(path: Path) -> Iterator[tuple[float | None, Any]]:
    reader: Any = pv.get_reader(path)
    for time in reader.time_values if isinstance(reader, pv.TimeReader) else [None]:
        if time is not None:
            reader.set_active_time_value(time)
        yield time, reader.read()


def _xdmf(path: Path) -> Iterator[tuple[float | None, Any]]:
    """With VTK's own reader, since PyVista's wrapper of it fails on a file with no time."""
    from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
    from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

    _require_arrays(path)
    reader = vtkXdmfReader()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    times: Any = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS())
    for time in times or [None]:
        reader.UpdateTimeStep(time or 0.0)
        if (mesh := pv.wrap(reader.GetOutputDataObject(0))) is not None:
            yield time, mesh.copy()  # The reader fills the same object for each time.


def _require_arrays(path: Path) -> None:
    """VTK ends the process if it cannot open an HDF5 array that an XDMF file points to."""
    import h5py

    wanted: dict[str, set[str]] = {}
    for item in ElementTree.parse(path).iter("DataItem"):
        file, _, array = (item.text or "").strip().rpartition(":")
        if item.get("Format", "").upper() == "HDF" and file:
            wanted.setdefault(file, set()).add(array)
    for file, arrays in wanted.items():
        if not (path.parent / file).is_file():
            raise Refusal(f"its values are in {file}, which is missing. Keep the two files together.")
        with h5py.File(path.parent / file) as stored:
            if missing := [array for array in sorted(arrays) if array not in stored]:
                raise ValueError(f"{file} has no array {missing[0]}")
