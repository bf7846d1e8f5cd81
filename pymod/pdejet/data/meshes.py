"""A solver's results as samples at the nodes of its mesh, or at the centres of its cells."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pdejet.data import formats, naming, stacks
from pdejet.data.choices import LoadChoices
from pdejet.data.fields import MOST_UNNAMED_FIELDS
from pdejet.data.source import DataSource, Refusal, listed

NODES, CELLS = "nodes", "cells"
_GHOST = 1 | 2  # the bits of vtkGhostType that mark a duplicate point and a hidden one
_VELOCITIES = ("u", "v", "vel", "velocity")


class Sampled(NamedTuple):
    """points: (count, 3). arrays: each (count, components)."""

    points: np.ndarray
    arrays: dict[str, np.ndarray]


class MeshFrame(NamedTuple):
    """kinds: what is given at the NODES and in the CELLS. dimension: the highest of any cell."""

    time: float | None
    kinds: dict[str, Sampled]
    dimension: int


def read_mesh(path: Path) -> DataSource:
    frames = _frames(path)
    return _source(frames, np.array([frame.time for frame in frames], float))


def read_series(paths: Sequence[Path], choices: LoadChoices) -> DataSource:
    """The times are the user's, or else those that the files state, or else the numbers in their names."""
    frames, counts = [], set()
    for path in paths:
        with formats.reading(path):
            frames += (found := _frames(path))
            counts.add(len(found))
    times, note = np.array([frame.time for frame in frames], float), f"coordinate t: from each of {len(paths)} files"
    is_placed = stacks.is_placed("t", choices) or np.isnan(times).any() or np.ptp(times) == 0
    if is_placed and counts != {1}:
        raise ValueError("Each file holds a series with times of its own. Leave out the times that you gave.")
    if is_placed:
        times, note = stacks.positions(paths, "t", choices)
    source = _source(frames, times)
    source.notes.append(note)
    return source


def _frames(path: Path) -> list[MeshFrame]:
    from pdejet.data import vtk

    frames = []
    for time, blocks in vtk.steps(path):
        centres = [block.cell_centers(vertex=False) for block in blocks if block.cell_data.keys()]
        kinds = {kind: sampled for kind, sampled in ((NODES, _sampled(blocks)), (CELLS, _sampled(centres))) if sampled}
        frames.append(MeshFrame(time, kinds, max((block.max_cell_dimensionality for block in blocks), default=0)))
    if not any(frame.kinds for frame in frames):
        raise Refusal("it holds no values at its nodes or in its cells. Export the solution with the mesh.")
    return frames


def _sampled(blocks: Sequence[Any]) -> Sampled | None:
    """Blocks on the same points are fields of one mesh, and others are its parts."""
    parts: list[Sampled] = []
    for block in blocks:
        stored = block.point_data
        arrays = {name: np.asarray(array) for name, array in stored.items() if not name.startswith("vtk")}
        arrays = {name: a.reshape(len(a), -1) for name, a in arrays.items() if a.dtype.kind in "iuf" and a.size}
        if not arrays:
            continue
        points = np.asarray(block.points)
        kept = np.ones(len(points), bool)
        if "vtkGhostType" in stored:
            kept &= (stored["vtkGhostType"] & _GHOST) == 0
        if "vtkValidPointMask" in stored:
            kept &= stored["vtkValidPointMask"] != 0
        if not kept.all():
            points, arrays = points[kept], {name: array[kept] for name, array in arrays.items()}
        if same := next((part for part in parts if np.array_equal(part.points, points)), None):
            same.arrays.update(arrays)
        else:
            parts.append(Sampled(points, arrays))
    return Sampled(np.concatenate([part.points for part in parts]), _joined(parts)) if parts else None


def _joined(parts: Sequence[Sampled]) -> dict[str, np.ndarray]:
    """The arrays end to end. What a part lacks is not measured."""
    widths = {name: array.shape[1] for part in parts for name, array in part.arrays.items()}
    return {
        name: np.concatenate(
            [part.arrays[name] if name in part.arrays else np.full((len(part.points), width), np.nan) for part in parts]
        )
        for name, width in widths.items()
    }


def _source(frames: Sequence[MeshFrame], times: np.ndarray) -> DataSource:
    """The values in cells are read unasked only if there are none at the nodes, and likewise whole numbers."""
    source = DataSource({}, is_steady=len(frames) == 1)
    fields = {kind: _add(source, kind, frames, times) for kind in (NODES, CELLS)}
    choices = [
        [label for label in found.values() if source.arrays[label].dtype.kind == "f"] for found in fields.values()
    ]
    chosen = next(filter(None, [*choices, *(list(found.values()) for found in fields.values())]), [])
    names = {name: label for found in fields.values() for name, label in found.items() if label in chosen}
    source.named = names if len(names) <= MOST_UNNAMED_FIELDS else {}
    if others := [label for found in fields.values() for label in found.values() if label not in chosen]:
        source.notes.append(f"read only if --field names them: {listed(others)}")
    return source


def _add(source: DataSource, kind: str, frames: Sequence[MeshFrame], times: np.ndarray) -> dict[str, str]:
    """Put one kind's coordinates and arrays in the source, and give the labels of those that vary, by name."""
    has_kind = [kind in frame.kinds for frame in frames]
    parts, times = [frame.kinds[kind] for frame in frames if kind in frame.kinds], times[has_kind]
    if not parts:
        return {}

    def put(label: str, values: np.ndarray, dims: tuple[str, ...], role: str | None = None) -> None:
        source.arrays[label], source.dims[label] = values, dims
        if role:
            source.roles[label] = role
        else:
            source.aside.add(label)

    points = parts[0].points
    shape: tuple[int, ...] = (len(parts), len(points))
    dims: tuple[str, ...] = (f"{kind} in time", kind)
    if not all(np.array_equal(part.points, points) for part in parts[1:]):  # The mesh moves, or is refined.
        points, times = np.concatenate([p.points for p in parts]), times.repeat([len(p.points) for p in parts])
        shape, dims = (len(points),), (kind,)
    if not source.is_steady:
        put(f"{kind}/t", times, dims[:1], "t")
    varies = _varies(points)
    for k in np.flatnonzero(varies).tolist():
        put(f"{kind}/{'xyz'[k]}", points[:, k], (kind,), "xyz"[k])
    if 0 < (dimension := max(frame.dimension for frame in frames)) < varies.sum():
        source.curvature = (
            f"Its cells have dimension {dimension}, but are curved or tilted in {varies.sum()} dimensions"
        )
    found: dict[str, str] = {}
    arrays = _joined(parts)
    for stem, values in arrays.items():
        width, prefix = values.shape[1], "" if kind == NODES else f"{CELLS}/"
        names = [naming.plain(stem)] if width == 1 else [f"{naming.plain(stem)}{k}" for k in range(width)]
        rivals = {*found, *(other for other in arrays if other != stem)}
        if width in (2, 3) and stem.lower() in _VELOCITIES and not rivals & set("uvw"):
            names = list("uvw")
        for k, is_varying in enumerate(_varies(values)):
            label = prefix + (stem if width == 1 else f"{stem}[:,{k}]")
            put(label, values[:, k].reshape(shape), dims)
            if is_varying:
                found[names[k] if names[k] not in found else f"{names[k]}{len(found)}"] = label
            else:
                source.notes.append(f"{label!r} is the same everywhere, and left out")
    return found


def _varies(columns: np.ndarray) -> np.ndarray:
    """Whether each component of a vector differs from row to row by more than the rounding of the largest range."""
    spans = np.array([float(np.fmax.reduce(column)) - float(np.fmin.reduce(column)) for column in columns.T])
    return spans > np.finfo(np.float32).eps * np.fmax.reduce(spans)
