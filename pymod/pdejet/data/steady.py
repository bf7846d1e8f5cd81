"""Data with no time are steady only if nothing in them could be a time, or the user says so."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from pdejet.data import lazy, naming, times
from pdejet.data.choices import LoadChoices
from pdejet.data.layout import FieldGrid
from pdejet.data.source import PEEK, DataSource, listed
from pdejet.expressions.geometry import SPACE

MOST_ROWS = 1 << 22  # of a table that are looked at, so that a large one is never held


def no_time(source: DataSource, field: str, cause: str) -> ValueError:
    return ValueError(
        f"Nothing that {field!r} varies along is named like time, and {cause}. Name the time with --coord t=NAME, give "
        "it with --range t=START:STOP or --step t=STEP, or join files of one frame each with --stack t. If the data "
        f"are steady, pass --steady (in Python, coords=, ranges=, steps=, stack= or steady=True). {source.contents()}"
    )


def doubts(
    source: DataSource, choices: LoadChoices, grid: FieldGrid, fields: Collection[str], known: Collection[str]
) -> Iterator[str]:
    """The signs of a time. `fields` label all that are read as such, and `known` those that the user named."""
    for name in (*grid.layout.places, *filter(None, [choices.stack])):
        if name.lower() not in SPACE:
            yield f"{name!r} is no name of space"
    for d, kind in grid.layout.counted.items():
        dim = grid.field.dims[d] if grid.field.dims else ""
        has_values = any(dims == (dim,) and not naming.counted(label) for label, dims in source.dims.items())
        if not choices.axes and (has_values or naming.counted(dim) != kind):
            yield f"its dimension {d} could count frames"
    if source.is_steady:
        return
    for label in source.labels:
        if naming.coordinate(label) == "t":
            yield f"{label!r} holds no numbers or dates"
    for label in source.scalars:
        if naming.plain(label) != "T" and "t" in (naming.coordinate(label), source.roles.get(label)):
            yield f"it is of the one moment {label!r}"
    guessed = [label for label in fields if label not in known]
    if len({naming.NUMBER.sub("", label) for label in guessed}) < len(guessed):
        yield f"{listed(guessed)} could be frames"
    if grid.coords and all(place == (0,) for place in grid.layout.places.values()):
        yield from _in_rows(source, list(grid.coords.values()), len(fields) == 1, known)


def _in_rows(source: DataSource, coords: list[str], has_one_field: bool, known: Collection[str]) -> Iterator[str]:
    """In a table, any column could be a time under an odd name."""

    def column(label: str) -> np.ndarray:
        return lazy.loaded(source.arrays[label], (slice(MOST_ROWS),)).real.astype(float)

    order, shape = list(source.arrays), source.arrays[coords[0]].shape
    certain = {*coords, *known, *source.aside, *source.faults}
    others = [label for label in order if label not in certain and source.arrays[label].shape == shape]
    others = [label for label in others if not _is_known_kind(label)]
    for label in others:
        if source.arrays[label].dtype.kind == "m" or times.seconds(source.units.get(label)):
            yield f"{label!r} is in a unit of time"
    points = np.column_stack([column(label) for label in coords])
    kept = np.isfinite(points).all(axis=1)
    if len(points := points[kept]) < 2:
        return
    points /= np.where(spread := points.std(axis=0), spread, 1)
    if 2 * len(np.unique(points @ np.exp(np.arange(len(coords))))) <= len(points):  # Each point has a sum of its own.
        yield "its points repeat, as they would at several times"
    for label in others:
        values = column(label)[kept]
        before = [k for k, coord in enumerate(coords) if order.index(coord) < order.index(label)]
        if source.rows is not None and not before:
            yield f"{label!r} stands before the coordinates, as a time would"
        if (np.diff(values) > 0).all() and not any(_is_monotonic(points[:, k]) for k in before):
            yield f"{label!r} rises from row to row, as a time would"
        if (known or not has_one_field) and _is_unrelated(values, points):
            yield f"{label!r} does not follow the position, so it could be a time"


def _is_known_kind(label: str) -> bool:
    is_field = naming.field(label) in ("u", "v", "w") or naming.sigma_of(label) is not None
    return is_field or naming.is_counter(label) or naming.is_label(label)


def _is_monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_unrelated(values: np.ndarray, points: np.ndarray) -> bool:
    """Whether the mean of all values predicts each better than the value at the nearest point does."""
    from scipy.spatial import KDTree

    rows = np.flatnonzero(np.isfinite(values))[:: len(values) // PEEK + 1]
    if len(rows) < 2:
        return False
    values, points = values[rows], points[rows]
    nearest = KDTree(points).query(points, [2])[1][:, 0]
    return bool(np.mean((values - values[nearest]) ** 2) > values.var())
