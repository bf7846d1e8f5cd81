"""Arrays that broadcast to one shape, read and checked a block at a time. Coordinates are never expanded to read."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import islice, product
from typing import Any

import numpy as np

from pdejet.data.samples import Samples, Statistics
from pdejet.data.sentinels import Screen
from pdejet.ranks import Ranks

Index = tuple[slice, ...]
LARGEST_CHUNK = 16  # blocks; a file's chunk up to this size is read whole, so that it is inflated once


@dataclass(frozen=True)
class SampleBlock:
    """In float64. These may be views of the user's arrays, so nothing writes to them."""

    coords: Sequence[np.ndarray]  # each of length 1 along the dimensions that it is broadcast along
    values: Sequence[np.ndarray]  # for each field, of the block's shape; NaN where not measured
    sigma: Sequence[np.ndarray]  # for each field, broadcast like coords; none at all if no field has any

    @staticmethod
    def of(samples: Samples) -> SampleBlock:
        return SampleBlock(
            [*samples.points.T], [*samples.values.T], [] if samples.sigma is None else [*samples.sigma.T]
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values[0].shape

    @cached_property
    def is_complete(self) -> bool:
        return all(np.isfinite(values).all() for values in self.values)

    @cached_property
    def used(self) -> np.ndarray | None:
        """Where some field was measured; None if that is everywhere."""
        if self.is_complete:
            return None
        unused = reduce(np.logical_and, map(np.isnan, self.values))
        return ~unused if unused.any() else None

    def table(self, arrays: Sequence[np.ndarray], dtype: Any = np.float64) -> np.ndarray:
        """Expanded and copied, as (arrays, *block)."""
        out = np.empty((len(arrays), *self.shape), dtype)
        for row, array in zip(out, arrays, strict=True):
            row[...] = array
        return out

    def samples(self) -> Samples:
        groups = (group for group in (self.coords, self.values, self.sigma) if len(group))
        samples = Samples(*(self.table(group).reshape(len(group), -1).T for group in groups))
        return samples if self.used is None else samples[self.used.ravel()]

    def measured(self, field: int) -> tuple[np.ndarray, np.ndarray]:
        """The (count, axes) points at which one field was measured, and its values there."""
        at = ~np.isnan(self.values[field])
        return self.table(self.coords)[:, at].T, self.values[field][at]

    def statistics(self) -> list[Statistics]:
        """Of each coordinate over the points in use, then of each field."""
        found = []
        for along in self.coords:
            if self.used is None:
                found.append(replace(Statistics.of(along), count=math.prod(self.shape)))
            elif spread := tuple(d for d, length in enumerate(self.shape) if along.shape[d] < length):
                found.append(Statistics.of(along, self.used.sum(spread, keepdims=True)))
            else:
                found.append(Statistics.of(along[self.used]))
        return [*found, *map(Statistics.of, self.values)]


@dataclass(frozen=True)
class Reader:
    """The arrays of one experiment, and what to drop from its fields."""

    coords: Mapping[str, Any]
    fields: Mapping[str, Any]
    sigma: Mapping[str, Any]
    shape: tuple[int, ...]
    screens: Mapping[str, Screen]
    for_zeros: Mapping[str, float]  # for some fields, what stands for a sigma of 0

    @property
    def whole(self) -> Index:
        return tuple(slice(0, length) for length in self.shape)

    def indices(self, size: int, ranks: Ranks) -> Iterator[Index]:
        """This rank's blocks of about `size` points, which follow the largest field's layout in memory or on disk."""
        array = max(self.fields.values(), key=lambda array: math.prod(array.shape))
        order = chunk = None
        if tuple(array.shape) == self.shape:
            if isinstance(array, np.ndarray):
                order = sorted(range(array.ndim), key=lambda d: -abs(array.strides[d]))
            chunk = getattr(array, "chunks", None)
            if not (chunk and all(isinstance(n, int) for n in chunk) and math.prod(chunk) <= LARGEST_CHUNK * size):
                chunk = None
        return tiles(self.shape, size, ranks, order, chunk)

    def piece(self, array: Any, index: Index, screen: Screen | None = None) -> np.ndarray:
        """A block of one array, not expanded, with NaN where it is masked or screened."""
        parts_and_lengths = zip(index[len(index) - len(array.shape) :], array.shape, strict=True)
        piece = array[tuple(part if length > 1 else slice(None) for part, length in parts_and_lengths)]
        values, missing = np.ma.getdata(piece), np.ma.getmask(piece)
        if screen:
            missing = missing | screen.drops(values)
        values = np.asarray(np.where(missing, np.float64("nan"), values) if missing.any() else values, np.float64)
        return values[(None,) * (len(index) - values.ndim)]

    def values(self, index: Index) -> list[np.ndarray]:
        shape = [len(range(length)[part]) for length, part in zip(self.shape, index, strict=True)]
        pieces = (self.piece(array, index, self.screens.get(name)) for name, array in self.fields.items())
        return [np.broadcast_to(piece, shape) for piece in pieces]

    def unchecked(self, index: Index) -> SampleBlock:
        sigma = [self.piece(self.sigma.get(name, np.ones(())), index) for name in self.fields if self.sigma]
        for field, name in enumerate(self.fields):
            if name in self.for_zeros:
                sigma[field] = np.where(sigma[field] == 0, self.for_zeros[name], sigma[field])
        return SampleBlock([self.piece(array, index) for array in self.coords.values()], self.values(index), sigma)

    def read(self, index: Index, bad_sigma: list[ValueError] | None = None) -> SampleBlock:
        """A checked block. A fault in sigma is added to `bad_sigma` if that is given, and not raised."""
        block = self.unchecked(index)

        def faults(
            kind: str, names: Iterable[str], arrays: Sequence[np.ndarray], bad: Iterable[np.ndarray], remedy: str
        ) -> Iterator[ValueError]:
            for name, array, where in zip(names, arrays, bad, strict=True):
                if where.any():
                    at = np.unravel_index(np.broadcast_to(where, block.shape).argmax(), block.shape)
                    place = [int(i + part.start) for i, part in zip(at, index, strict=True)]
                    value = np.broadcast_to(array, block.shape)[at]
                    yield ValueError(f"{kind} {name!r} is {value} at index {place}, counting from 0. {remedy}")

        if not block.is_complete:
            remedy = "Use NaN for a value that was not measured."
            for error in faults("Field", self.fields, block.values, map(np.isinf, block.values), remedy):
                raise error
        lost = (~np.isfinite(along) for along in block.coords)
        bad = (where & block.used if block.used is not None and where.any() else where for where in lost)
        for error in faults("Coordinate", self.coords, block.coords, bad, "Give it, or remove that sample."):
            raise error
        if block.sigma and not bad_sigma:
            pairs = zip(block.values, block.sigma, strict=True)
            bad = (~(np.isnan(values) | (np.isfinite(sigma) & (sigma > 0))) for values, sigma in pairs)
            remedy = "It must be positive wherever the field is measured. For an exact input, give the one number 0."
            for error in faults("The sigma of", self.fields, block.sigma, bad, remedy):
                if bad_sigma is None:
                    raise error
                bad_sigma.append(error)
        return block


def tiles(
    shape: tuple[int, ...],
    size: int,
    ranks: Ranks,
    order: Sequence[int] | None = None,
    chunk: Sequence[int] | None = None,
) -> Iterator[Index]:
    """This rank's turns among blocks of whole chunks, and of at most `size` points unless one chunk has more.

    order: the dimensions from the slowest to the fastest.
    """
    order, tile = order or range(len(shape)), list(chunk or [1] * len(shape))
    for d in reversed(order):
        tile[d] = min(shape[d], tile[d] * max(1, size // math.prod(tile)))
    for corner in islice(product(*(range(0, shape[d], tile[d]) for d in order)), ranks.rank, None, ranks.size):
        starts = sorted(zip(order, corner, strict=True))
        yield tuple(slice(start, min(start + tile[d], shape[d])) for d, start in starts)
