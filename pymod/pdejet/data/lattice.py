"""Any `Data` on a lattice in memory: a grid as it is, a table on its levels, and scattered samples in even cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pdejet.data import coarsening
from pdejet.data.binning import MOST_LEVELS, Bins, GridLines, typical_sigma, weights_of
from pdejet.data.blocks import Reader, SampleBlock
from pdejet.data.container import BATCH, Data
from pdejet.data.levels import axes_for, levels_of
from pdejet.data.means import Lattice, unless_equal, without_empty_levels
from pdejet.ranks import ALONE, Ranks

__all__ = ["Lattice", "lattice_of"]

WIDEST = 1e100  # of a coordinate's range; weighted squares of distances then stay within float64


def lattice_of(data: Data, ranks: Ranks = ALONE) -> Lattice:
    """The data on at most `coarsening.MOST_CELLS` cells, the same on every rank.

    A large grid was binned while its statistics were taken, and is not read again. A large table is read for its
    levels, for a pilot if it must be binned, and for its sums. Rows that were saved twice count once only in data
    small enough to be held; in larger data they leave the means as they are, and add weight.
    """
    summary = data.summary(ranks)
    for name in data.coords:
        if (width := summary[name].max - summary[name].min) > WIDEST:
            raise ValueError(f"Coordinate {name!r} spans {width:g}; the limit is {WIDEST:g}. Give it in a larger unit.")
    if ranks in data.lattices:
        return data.lattices[ranks]
    reader, spans = data.reader, [(summary[name].min, summary[name].max) for name in data.coords]
    if math.prod(data.shape) <= coarsening.MOST_CELLS:  # Each rank does all of this sooner than they could share it.
        whole = reader.unchecked(reader.whole)
        if lattice := _of_grid(reader, whole):
            return lattice
        rows = SampleBlock.of(whole.samples().without_copies())
        return _of_rows(lambda: [rows], rows.shape[0], spans, len(data.fields), typical_sigma([rows]), ALONE)

    def blocks() -> Iterator[SampleBlock]:
        return (SampleBlock.of(reader.unchecked(index).samples()) for index in reader.indices(BATCH, ranks))

    typical = typical_sigma([*map(reader.unchecked, coarsening.windows(data.shape))]) if data.sigma else []
    data.lattices[ranks] = _of_rows(blocks, summary[min(data.coords)].count, spans, len(data.fields), typical, ranks)
    return data.lattices[ranks]


def _of_grid(reader: Reader, whole: SampleBlock) -> Lattice | None:
    """None unless each point is a cell of its own."""
    grid = GridLines.of(reader)
    if not grid or math.prod(len(axis.levels) for axis in grid.axes) < math.prod(reader.shape):
        return None
    if not grid.fitted(whole, reader.whole):
        return None

    def stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([grid.arranged(array, grid.lines) for array in arrays], order="C")

    values, axes = stacked(whole.values), tuple(axis.levels for axis in grid.axes)
    weights = stacked(weights_of(whole, typical_sigma([whole]))) if whole.sigma or not whole.is_complete else None
    count = values.size if weights is None else int(np.count_nonzero(weights))
    lattice = Lattice(axes, values, unless_equal(weights), tuple(map(np.zeros_like, axes)), None, count)
    return without_empty_levels(lattice, range(len(axes)))


def _of_rows(
    blocks: Callable[[], Iterable[SampleBlock]],
    count: int,
    spans: Sequence[tuple[float, float]],
    fields: int,
    typical: Sequence[float],
    ranks: Ranks,
) -> Lattice:
    """blocks: a new pass over this rank's share of the `count` rows."""
    axes = axes_for(_levels(blocks(), len(spans), ranks), spans, count, coarsening.MOST_CELLS)
    shape = [len(axis.levels) for axis in axes]
    if math.prod(shape) > coarsening.MOST_CELLS:
        window = coarsening.windows(shape)[0]  # One only, since each costs as much as the lattice.
        pilot = Bins([replace(a, window=(s.start, s.stop)) for a, s in zip(axes, window, strict=True)], fields, typical)
        for block in blocks():
            pilot.add(block)
        axes = coarsening.coarsened(axes, pilot.total(ranks).values[:, None])
    bins = Bins(axes, fields, typical)
    for block in blocks():
        bins.add(block)
    return bins.lattice(ranks)


def _levels(blocks: Iterable[SampleBlock], axes: int, ranks: Ranks) -> list[np.ndarray | None]:
    """Those of each coordinate, or None if it takes more than MOST_LEVELS values."""
    seen: list[list[np.ndarray]] = [[np.empty(0)] for _ in range(axes)]  # the values merged so far, then new ones
    for block in blocks:
        for parts, along in zip(seen, block.coords, strict=True):
            if len(parts[0]) <= MOST_LEVELS:
                parts.append(np.unique(along))
                if sum(map(len, parts[1:])) > len(parts[0]):  # Merging at each doubling keeps the cost near one sort.
                    parts[:] = [_merged(parts)]
        if all(len(parts[0]) > MOST_LEVELS for parts in seen):
            break
    distinct = (_merged(ranks.gather(_merged(parts)[: MOST_LEVELS + 1])) for parts in seen)
    return [levels_of(values) if len(values) <= MOST_LEVELS else None for values in distinct]


def _merged(parts: Sequence[np.ndarray]) -> np.ndarray:
    filled = [part for part in parts if len(part)]
    return filled[0] if len(filled) == 1 else np.unique(np.concatenate(parts))
