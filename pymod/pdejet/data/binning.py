"""Sums over the cells of a lattice, taken a block at a time, so that the data need never be in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from pdejet.data import coarsening, lazy
from pdejet.data.blocks import Index, Reader, SampleBlock
from pdejet.data.levels import CellAxis, levels_of
from pdejet.data.means import Lattice, from_sums, without_empty_levels
from pdejet.ranks import Ranks

MOST_LEVELS = 1 << 23  # along one axis; listing and sorting more would take more memory than the lattice does
WIDEST_SIGMA = 1e50  # times the typical one, either way; weights and their sums then stay within float64


def typical_sigma(blocks: Sequence[SampleBlock]) -> list[float]:
    """Each field's median sigma where it was measured; none if there is no sigma."""
    found = []
    for field in range(len(blocks[0].sigma)):
        sigma = np.concatenate([np.broadcast_to(b.sigma[field], b.shape)[~np.isnan(b.values[field])] for b in blocks])
        sigma = sigma[np.isfinite(sigma) & (sigma > 0)]
        found.append(float(np.median(sigma)) if len(sigma) else 1.0)
    return found


def weights_of(block: SampleBlock, typical: Sequence[float]) -> list[np.ndarray]:
    """Each value's relative 1/σ², and 0 where it was not measured."""
    found = []
    for field, values in enumerate(block.values):
        relative = (block.sigma[field] / typical[field]).clip(1 / WIDEST_SIGMA, WIDEST_SIGMA) if typical else 1.0
        found.append(np.where(np.isnan(values), 0.0, 1 / (relative * relative)))
    return found


class Bins:
    """The sums that `from_sums` takes, flat, each with one more place at its end for samples that are in no cell."""

    def __init__(self, axes: Sequence[CellAxis], fields: int, typical: Sequence[float]) -> None:
        self.axes, self.typical = axes, typical
        self.shape = tuple(len(axis.centres) for axis in axes)
        self.size, self.count = math.prod(self.shape), 0
        self.sums, self.weights = np.zeros((fields, self.size + 1)), np.zeros((fields, self.size + 1))
        self.moments = None if all(axis.is_sharp for axis in axes) else np.zeros((len(axes), self.size + 1))
        self.squares = [np.zeros(length + 1) for length in self.shape]
        self._lines: dict[int, _Line] = {}  # of the last block

    def add(self, block: SampleBlock, is_grid: bool = False) -> None:
        """is_grid: each coordinate runs along a dimension of its own."""
        for axis, along in enumerate(block.coords):
            if not (is_grid and axis in self._lines and np.array_equal(along, self._lines[axis].along)):
                self._lines[axis] = _Line(self.axes[axis], along)
        cells, gaps, squares = zip(*((line.cell, line.gap, line.square) for line in self._lines.values()), strict=True)
        flat = self._flat(cells)
        if block.is_complete and not self.typical:
            for sums, values in zip(self.sums, block.values, strict=True):
                np.add.at(sums, flat, values.ravel())
            self.count += len(self.sums) * int(np.count_nonzero(flat < self.size))
            if is_grid:  # The weights and moments are products of sums along each axis.
                cells, counts, gaps, squares = zip(*(line.by_cell for line in self._lines.values()), strict=True)
                flat, weight = self._flat(cells), reduce(np.multiply, counts)
            else:
                weight = np.ones(block.shape)
            weights = [weight] * len(self.sums)
        else:
            weights = weights_of(block, self.typical)
            for sums, values, weight in zip(self.sums, block.values, weights, strict=True):
                np.add.at(sums, flat, np.where(weight > 0, weight * values, 0.0).ravel())
                self.count += int(np.count_nonzero((weight > 0).ravel() & (flat < self.size)))
        for total, weight in zip(self.weights, weights, strict=True):
            np.add.at(total, flat, weight.ravel())
        if self.moments is None:
            return
        mass = reduce(np.add, weights) * (flat < self.size).reshape(weights[0].shape)
        for axis, (cell, gap, square) in enumerate(zip(cells, gaps, squares, strict=True)):
            if not self.axes[axis].is_sharp:
                np.add.at(self.moments[axis], flat, (mass * gap).ravel())
                along = mass.sum(tuple(d for d, n in enumerate(cell.shape) if n == 1), keepdims=True)
                np.add.at(self.squares[axis], cell.ravel(), (along * square).ravel())

    def _flat(self, cells: Sequence[np.ndarray]) -> np.ndarray:
        parts = [np.where(cell < 0, self.size, cell * math.prod(self.shape[a + 1 :])) for a, cell in enumerate(cells)]
        flat = reduce(np.add, sorted(parts, key=np.size)).ravel()
        return np.minimum(flat, self.size, out=flat)

    def total(self, ranks: Ranks) -> Lattice:
        """Of all ranks, with every level."""

        def whole(array: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(ranks.add(array)[:, :-1]).reshape(-1, *self.shape)

        moments = None if self.moments is None else whole(self.moments)
        squares, count = [ranks.add(square)[:-1] for square in self.squares], int(ranks.add(np.array([self.count]))[0])
        centres = [axis.centres for axis in self.axes]
        return from_sums(centres, whole(self.sums), whole(self.weights), moments, squares, count)

    def lattice(self, ranks: Ranks) -> Lattice:
        """Without empty levels. Axes that were cut into even cells stay even."""
        return without_empty_levels(self.total(ranks), [a for a, axis in enumerate(self.axes) if axis.is_exact])


class _Line:
    """Where one coordinate of a block falls. Most blocks of a grid share their fastest lines, and so these."""

    def __init__(self, axis: CellAxis, along: np.ndarray) -> None:
        self.along = along
        self.cell, self.gap = axis.locate(along)
        self.square = self.gap * self.gap

    @cached_property
    def by_cell(self) -> list[np.ndarray]:
        """The cells that a grid's line meets, and for each the count and the mean of `gap` and of its square."""
        cell = self.cell.ravel() - (first := self.cell.min())
        met = np.flatnonzero(counts := np.bincount(cell).astype(float))
        means = (np.bincount(cell, moment.ravel())[met] / counts[met] for moment in (self.gap, self.square))
        shape = [-1 if length > 1 else 1 for length in self.cell.shape]
        return [column.reshape(shape) for column in (met + first, counts[met], *means)]


class GridLines:
    """Data whose coordinates each run along a dimension of their own, as far as the lines through one corner tell.

    lines: each coordinate, with all of the data's dimensions. dims: the one along which it runs.
    """

    def __init__(self, reader: Reader, lines: Sequence[np.ndarray]) -> None:
        self.reader, self.lines = reader, lines
        self.dims = [int(np.argmax(line.shape)) for line in lines]
        self.axes = [CellAxis(levels_of(np.unique(line))) for line in lines]

    @staticmethod
    def of(reader: Reader) -> GridLines | None:
        dims = [d for d, length in enumerate(reader.shape) if length > 1]
        if len(dims) != len(reader.coords) or max(reader.shape) > MOST_LEVELS:
            return None
        corner, lines = (slice(0, 1),) * len(reader.shape), []
        for array in reader.coords.values():
            through = (reader.piece(array, (*corner[:d], slice(None), *corner[d + 1 :])) for d in dims)
            varying = [line for line in through if line.min() != line.max()]
            if len(varying) != 1 or not np.isfinite(varying[0]).all():
                return None
            lines.append(varying[0])
        grid = GridLines(reader, lines)
        return grid if sorted(grid.dims) == dims else None

    def fitted(self, block: SampleBlock, index: Index) -> SampleBlock | None:
        """The block with lines for coordinates, or None if its own stray from them."""
        lines = [self.reader.piece(line, index) for line in self.lines]
        if all(along.shape == line.shape for along, line in zip(block.coords, lines, strict=True)):
            return block if all(map(np.array_equal, block.coords, lines)) else None
        is_fit = all((along == line).all() for along, line in zip(block.coords, lines, strict=True))
        return replace(block, coords=lines) if is_fit else None

    def arranged(self, array: np.ndarray, coords: Sequence[np.ndarray]) -> np.ndarray:
        """A block of one field, with its dimensions in the order of the coordinates, and those rising."""
        array = lazy.arranged(array, self.dims)
        for axis, along in enumerate(map(np.ravel, coords)):
            if (along[1:] < along[:-1]).any():
                array = array.take(np.argsort(along), axis)
        return array


class GridBins:
    """The lattice of a large grid, taken from the blocks of a pass that is made anyway."""

    def __init__(self, grid: GridLines) -> None:
        reader, axes, self.grid, self.strays = grid.reader, grid.axes, grid, 0
        is_large = math.prod(len(axis.levels) for axis in axes) > coarsening.MOST_CELLS
        indices = coarsening.windows(reader.shape) if is_large or reader.sigma else []
        pilot = [reader.unchecked(index) for index in indices]
        if is_large:
            lines = [[reader.piece(line, index) for line in grid.lines] for index in indices]
            values = [
                [grid.arranged(v, block_lines) for v in block.values]
                for block, block_lines in zip(pilot, lines, strict=True)
            ]
            axes = coarsening.coarsened(axes, np.swapaxes(np.array(values), 0, 1))
        self.bins = Bins(axes, len(reader.fields), typical_sigma(pilot) if pilot else [])

    @staticmethod
    def of(reader: Reader) -> GridBins | None:
        """None for small data, which are as quickly read again, and of which thousands may be open at once."""
        is_large = math.prod(reader.shape) * len(reader.fields) > coarsening.MOST_CELLS
        return GridBins(grid) if is_large and (grid := GridLines.of(reader)) else None

    def add(self, block: SampleBlock, index: Index) -> None:
        if not self.strays and (fitted := self.grid.fitted(block, index)):
            self.bins.add(fitted, is_grid=True)
        else:
            self.strays += 1

    def lattice(self, ranks: Ranks) -> Lattice | None:
        """None if the data were no grid after all, or held nothing."""
        strays, count = ranks.add(np.array([self.strays, self.bins.count]))
        return self.bins.lattice(ranks) if count and not strays else None
