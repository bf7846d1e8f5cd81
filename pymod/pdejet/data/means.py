"""The means of fields over the cells of a lattice, and what is known of where each cell's samples lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdejet.data.samples import Samples, check_draw

EQUAL = 1e-9  # weights that differ by this share differ by the rounding of their sums
CENTRED = 1e-9  # likewise a centroid this far from its centre, as a share of the samples' spread about the centres


@dataclass(frozen=True)
class Lattice:
    """Fields on a product of axes, in memory, in float64 and the data's own units.

    Centroids and blur weigh a sample by the sum of its fields' weights.
    """

    axes: tuple[np.ndarray, ...]  # the cells' centres, strictly rising, time first
    values: np.ndarray  # (fields, *shape), C-contiguous: each cell's weighted mean, NaN if it is empty
    weights: np.ndarray | None  # like values: the sum of relative 1/σ², 0 if empty; None if all are equal and not 0
    blur: tuple[np.ndarray, ...]  # like axes: the mean square distance of the samples from the centre
    offsets: np.ndarray | None  # (axes, *shape): centroid minus centre, 0 if empty; None if all are 0
    count: int  # the measured values that went into it, over all fields

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    def __getitem__(self, index: tuple[slice, ...]) -> Lattice:
        """A window. Its `count` is an estimate where cells differ both in sigma and in their number of samples."""
        is_slices = isinstance(index, tuple) and all(isinstance(part, slice) and (part.step or 1) > 0 for part in index)
        if not is_slices or len(index) != len(self.axes):
            raise ValueError(f"A window needs {len(self.axes)} rising slices, not {index!r}.")
        at = (slice(None), *index)
        values = np.ascontiguousarray(self.values[at])
        if not values.size:
            raise ValueError(f"The window {index} holds none of the {self.shape} cells.")
        weights, share = None, values.size / self.values.size
        if self.weights is not None:
            weights = np.ascontiguousarray(self.weights[at])
            tally = self.weights if self.weights.sum() == self.count else self.weights > 0
            share = tally[at].sum() / max(tally.sum(), 1)
        axes, blur = (
            tuple(a[part] for a, part in zip(vectors, index, strict=True)) for vectors in (self.axes, self.blur)
        )
        offsets = (
            np.ascontiguousarray(self.offsets[at]) if self.offsets is not None and self.offsets[at].any() else None
        )
        return Lattice(axes, values, unless_equal(weights), blur, offsets, round(share * self.count))

    def binned(self, factors: Sequence[int]) -> Lattice:
        """So many cells to one along each axis. Those left over at the end go, so that an even axis stays even."""
        if len(factors) != len(self.shape) or not all(
            isinstance(f, int | np.integer) and 1 <= f <= n for f, n in zip(factors, self.shape, strict=True)
        ):
            raise ValueError(f"factors must be whole numbers from 1 up to the shape {self.shape}, not {factors}.")
        if max(factors) == 1:
            return self
        kept = tuple(slice(n - n % f) for n, f in zip(self.shape, factors, strict=True))
        fine = self[kept] if any(n % f for n, f in zip(self.shape, factors, strict=True)) else self
        axes = tuple(along.reshape(-1, f).mean(1) for along, f in zip(fine.axes, factors, strict=True))
        gaps = [old - np.repeat(new, f) for old, new, f in zip(fine.axes, axes, factors, strict=True)]
        if self.weights is None and fine.offsets is None:
            blur = tuple(_summed(b + gap**2, [f]) / f for b, gap, f in zip(fine.blur, gaps, factors, strict=True))
            return Lattice(axes, _summed(fine.values, factors) / math.prod(factors), None, blur, None, fine.count)
        weights = np.ones(fine.values.shape) if self.weights is None else self.weights[:, *kept]
        mass, moments, squares = weights.sum(0), [], []
        for axis, gap in enumerate(np.ix_(*gaps)):
            offset = 0.0 if fine.offsets is None else fine.offsets[axis]
            moments.append(_summed(mass * (gap + offset), factors))
            square = fine.blur[axis].reshape(gap.shape) + gap * (gap + 2 * offset)
            squares.append(_summed(marginal(mass * square, axis), [factors[axis]]))
        sums = _summed(weights * np.where(weights > 0, fine.values, 0.0), factors)
        return from_sums(axes, sums, _summed(weights, factors), np.array(moments), squares, fine.count)

    def samples(self, count: int, seed: int) -> Samples:
        """At most `count` of the cells that hold something, in a random order and at their centroids."""
        check_draw(count, seed)
        filled = None if self.weights is None else np.flatnonzero(self.weights.any(0))
        total = math.prod(self.shape) if filled is None else len(filled)
        chosen = np.random.default_rng(seed).choice(total, min(count, total), replace=False)
        at: Any = np.unravel_index(chosen if filled is None else filled[chosen], self.shape)
        points = np.column_stack([along[i] for along, i in zip(self.axes, at, strict=True)])
        if self.offsets is not None:
            points += self.offsets[:, *at].T
        if self.weights is None:
            return Samples(points, self.values[:, *at].T)
        weights = self.weights[:, *at].T
        return Samples(points, self.values[:, *at].T, np.where(weights > 0, weights, 1.0) ** -0.5)

    def frames(self, count: int, most: int) -> list[Samples]:
        """So many frames, evenly in time, and thinned in space to about `most` cells in all, or fewer."""
        times, space = self.axes[0], len(self.axes) - 1
        levels = np.unique(np.abs(times - np.linspace(times[0], times[-1], count)[:, None]).argmin(1))
        step = math.ceil((len(levels) * math.prod(self.shape[1:]) / most) ** (1 / space))
        return [self[slice(k, k + 1), *[slice(None, None, step)] * space].samples(most, 0) for k in levels]


def from_sums(
    axes: Sequence[np.ndarray],
    sums: np.ndarray,
    weights: np.ndarray,
    moments: np.ndarray | None,
    squares: Sequence[np.ndarray],
    count: int,
) -> Lattice:
    """From each cell's sums of w·u, w and w·d, and each level's of w·d², for distances d from the centre."""
    values = np.divide(sums, weights, out=np.full(sums.shape, np.nan), where=weights > 0)
    blur, offsets = tuple(np.zeros(len(along)) for along in axes), None
    if moments is not None:
        mass = weights.sum(0)
        blur = tuple(_ratio(square, marginal(mass, axis)) for axis, square in enumerate(squares))
        offsets = _ratio(moments, mass)
        if all(np.abs(offset).max() <= CENTRED * np.sqrt(b.max()) for offset, b in zip(offsets, blur, strict=True)):
            offsets = None
    return Lattice(tuple(axes), values, unless_equal(weights), blur, offsets, count)


def without_empty_levels(lattice: Lattice, along: Sequence[int]) -> Lattice:
    """Without the levels of these axes at which nothing was measured, such as lost frames and dead sensors."""
    if lattice.weights is None:
        return lattice
    mass = lattice.weights.sum(0)
    kept = [(marginal(mass, axis) > 0) | (axis not in along) for axis in range(mass.ndim)]
    if all(is_kept.all() for is_kept in kept):
        return lattice
    at: Any = (slice(None), *np.ix_(*kept))
    axes, blur = (tuple(a[k] for a, k in zip(vectors, kept, strict=True)) for vectors in (lattice.axes, lattice.blur))
    values, weights = (np.ascontiguousarray(array[at]) for array in (lattice.values, lattice.weights))
    offsets = None if lattice.offsets is None else np.ascontiguousarray(lattice.offsets[at])
    return Lattice(axes, values, unless_equal(weights), blur, offsets, lattice.count)


def unless_equal(weights: np.ndarray | None) -> np.ndarray | None:
    return None if weights is None or weights.min() > (1 - EQUAL) * weights.max() else weights


def marginal(array: np.ndarray, axis: int) -> np.ndarray:
    """The sum over all other axes."""
    return array.sum(tuple(d for d in range(array.ndim) if d != axis))


def _ratio(sums: np.ndarray, mass: np.ndarray) -> np.ndarray:
    return sums / np.where(mass > 0, mass, 1.0)


def _summed(array: np.ndarray, factors: Sequence[int]) -> np.ndarray:
    """Over runs of so many along each of the last axes."""
    for axis, factor in enumerate(factors, array.ndim - len(factors)):
        if factor > 1:
            runs = array.reshape(*array.shape[:axis], -1, factor, *array.shape[axis + 1 :])
            # NumPy's sum is slow along a short last axis.
            array = runs @ np.ones(factor) if axis == array.ndim - 1 else runs.sum(axis + 1)
    return array
