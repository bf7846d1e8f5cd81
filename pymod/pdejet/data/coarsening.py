"""How far to bin each axis of a lattice that is too large, judged from a small pilot."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdejet.data.levels import CellAxis

MOST_CELLS = 1 << 22  # 32 MB a field: far more than the noise in any coefficient asks for, and quick to sum over
PILOT = 1 << 17  # cells in one window of the pilot: 50 a side in three dimensions, enough to see a slope under noise
PILOT_SHARE = 0.01  # of all cells, at most, in one window
PLACES = (0.5, 0.2, 0.8)  # of the pilot's windows along the diagonal, as a field may be flat in any one
ENOUGH = 256  # cells along an axis, which leave room for test functions at several scales
FAR_MORE = 2  # times as many cells as another axis has, beyond which that one is not binned below ENOUGH
SURE = 6.0  # over the root of their number: the share by which a mean of squared noise differences may stray


def windows(shape: Sequence[int]) -> list[tuple[slice, ...]]:
    """The pilot. Compact windows touch few pages, chunks and frames, where lines would touch them all."""
    sides, spare = list(shape), max(1.0, min(PILOT, PILOT_SHARE * math.prod(shape)))
    for done, axis in enumerate(np.argsort(shape)):
        sides[axis] = max(1, min(shape[axis], int(spare ** (1 / (len(shape) - done)))))
        spare /= sides[axis]
    corners = ([int(place * (n - side)) for n, side in zip(shape, sides, strict=True)] for place in PLACES)
    return [tuple(slice(at, at + side) for at, side in zip(corner, sides, strict=True)) for corner in corners]


def coarsened(axes: Sequence[CellAxis], pilot: np.ndarray) -> list[CellAxis]:
    """With factors that leave at most MOST_CELLS, and smear the fields about equally along each axis.

    pilot: (fields, windows, *cells) values, NaN where there are none.
    """
    lengths, factors = np.array([len(axis.levels) for axis in axes]), np.ones(len(axes), dtype=int)
    roughness = sum((_roughness(field) for field in pilot), np.full(len(axes), np.finfo(float).eps))
    while math.prod((cells := lengths // factors).tolist()) > MOST_CELLS:
        allowed = (lengths // (factors + 1) >= min(ENOUGH, cells.max() / FAR_MORE)) | (cells == cells.max())
        factors[np.where(allowed, roughness * (factors + 1) ** 2, np.inf).argmin()] += 1
    return [replace(axis, factor=int(factor)) for axis, factor in zip(axes, factors, strict=True)]


def _roughness(field: np.ndarray) -> np.ndarray:
    """Along each axis, the mean square change from cell to cell without the noise's, over the field's variance.

    At a lag of k cells the mean square difference is 2σ² + k²·slope² until it levels off, so the steepest rise from
    lag 1 is the slope. Where none is sure, the least that would have been stands in.
    """
    found, known = np.zeros(field.ndim - 1), np.isfinite(field)
    if not known.any() or not (size := np.abs(field[known]).max()):
        return found
    field = np.where(known, field / size, np.nan)
    if not (variance := field[known].var()):
        return found
    for axis in range(len(found)):
        lines, first = np.moveaxis(field, axis + 1, 0), None
        for lag in (1 << power for power in range((len(lines) - 1).bit_length())):
            squares = (lines[lag:] - lines[:-lag]) ** 2
            if count := np.count_nonzero(~np.isnan(squares)):
                mean = np.nansum(squares) / count
                if first is None:
                    first = mean
                    continue
                doubt = SURE * first / math.sqrt(count)
                rise = max(mean - first - doubt, doubt * (lag / len(lines)) ** 2)
                found[axis] = max(found[axis], rise / (lag**2 - 1))
    return found / variance
