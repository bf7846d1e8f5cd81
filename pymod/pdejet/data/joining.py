"""One experiment from several pieces: files of one sensor or frame each, or fields on different points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdejet.data import lazy, times
from pdejet.data.experiment import RawExperiment


def joined(pieces: Sequence[RawExperiment], labels: Sequence[str]) -> RawExperiment:
    """A grid if the pieces line up along one axis, and else scattered samples. What a piece lacks is not measured."""
    if len(pieces) == 1:
        return pieces[0]
    units = _shared_units(pieces, labels)
    if (axis := _seam(pieces)) is None:
        axis, pieces = 0, [p.each(lambda array, p=p: lazy.flat(lazy.spread(array, p.shape))) for p in pieces]  # type: ignore[misc]

    def whole(kind: str, name: str) -> Any:
        gap = np.full([1] * len(pieces[0].shape), 1.0 if kind == "sigma" else np.nan)
        arrays = [getattr(piece, kind).get(name, gap) for piece in pieces]
        if kind == "coords" and arrays[0].shape[axis] == 1 and _alike(arrays):
            return arrays[0]
        across = np.broadcast_shapes(*((*a.shape[:axis], 1, *a.shape[axis + 1 :]) for a in arrays))
        shapes = [(*across[:axis], piece.shape[axis], *across[axis + 1 :]) for piece in pieces]
        values = lazy.joined(list(map(lazy.spread, arrays, shapes)), axis)
        return lazy.loaded(values) if kind == "coords" and lazy.size(values) <= lazy.MOST_LOADED else values

    coords, fields, sigma = (
        {name: whole(kind, name) for name in dict.fromkeys(name for piece in pieces for name in getattr(piece, kind))}
        for kind in ("coords", "fields", "sigma")
    )
    return replace(pieces[0], coords=coords, fields=fields, sigma=sigma, units=units, rows=None)


def _shared_units(pieces: Sequence[RawExperiment], labels: Sequence[str]) -> dict[str, str]:
    """The first unit stated for each name. Times are converted to it."""
    units: dict[str, str] = {}
    for piece, label in zip(pieces, labels, strict=True):
        for name, unit in piece.units.items():
            if (ratio := times.ratio(unit, units.setdefault(name, unit))) is None:
                raise ValueError(f"{name!r} is in {unit} for {label}, but in {units[name]} before. Save them alike.")
            piece.multiply(name, ratio)
    for name in pieces[0].coords:
        if len({kind if (kind := piece.coords[name].dtype.kind) in "Mm" else "" for piece in pieces}) > 1:
            raise ValueError(f"{name!r} is not written alike in all: numbers, dates and clocks are mixed.")
    return units


def _seam(pieces: Sequence[RawExperiment]) -> int | None:
    """The axis along which the pieces can be laid end to end: the first where they have length 1, or differ."""
    if len({len(piece.shape) for piece in pieces}) > 1:
        return None
    lengths = np.array([piece.shape for piece in pieces])
    if len(uneven := np.flatnonzero(np.ptp(lengths, axis=0))) > 1:
        return None
    if (lengths[:, 0] == 1).all():
        return None if len(uneven) else 0
    moved = (pieces[0].axis(name) for name in pieces[0].coords if not _alike([p.coords[name] for p in pieces]))
    return int(uneven[0]) if len(uneven) else next(moved, 0) or 0


def _alike(arrays: Sequence[Any]) -> bool:
    return all(isinstance(array, np.ndarray) and np.array_equal(array, arrays[0]) for array in arrays)
