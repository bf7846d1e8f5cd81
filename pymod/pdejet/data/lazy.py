"""Views of arrays that stay on disk. NumPy's own arrays, masked and mapped ones too, get NumPy's own views."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Block = tuple[slice, ...]
MOST_LOADED = 1 << 22  # values; up to here, reading once into memory costs less than reading in every pass


@dataclass(frozen=True, eq=False, repr=False)
class Lazy:
    """An array that is read as it is sliced. `read` gets a slice for each dimension, in bounds and not empty."""

    shape: tuple[int, ...]
    read: Callable[[Block], Any]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(part, int) or (isinstance(part, slice) and (part.step or 1) > 0) for part in index):
            return self[()][index]
        index += (slice(None),) * (len(self.shape) - len(index))
        kept = [range(length)[part] for length, part in zip(self.shape, index, strict=True)]
        shape = [len(part) for part in kept if isinstance(part, range)]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        return np.reshape(self.read(tuple(_slice([part] if isinstance(part, int) else part) for part in kept)), shape)


def size(array: Any) -> int:
    return math.prod(array.shape)


def loaded(array: Any, block: Block = ()) -> np.ndarray:
    """The array, or a block of it, in memory, with NaN where it is masked."""
    values = array[block]
    return np.ma.filled(values.astype(_inexact(values)), np.nan) if np.ma.isMA(values) else np.asarray(values)


def taken(array: Any, axis: int, rows: range | np.ndarray) -> Any:
    """The given rising indices along one axis."""

    def at(block: Block, part: Any) -> tuple[Any, ...]:
        return (*block[:axis], part, *block[axis + 1 :])

    whole = (slice(None),) * len(array.shape)
    if isinstance(array, np.ndarray) and (isinstance(rows, range) or not isinstance(array, np.memmap)):
        return array[at(whole, _slice(rows) if isinstance(rows, range) else rows)]

    def read(block: Block) -> np.ndarray:
        wanted = rows[block[axis]]
        values = array[at(block, _slice(wanted))]
        return values if isinstance(wanted, range) else values[at(whole, wanted - wanted[0])]

    return Lazy(at(array.shape, len(rows)), read, array.dtype)


def arranged(array: Any, order: Sequence[int | None]) -> Any:
    """With the dimensions in this order. None is a new one, and those left out have length 1."""
    if list(order) == list(range(len(array.shape))):
        return array
    kept = [d for d in order if d is not None]
    if isinstance(array, np.ndarray):
        gone = [d for d in range(array.ndim) if d not in kept]
        index = (*[0] * len(gone), *(None if d is None else slice(None) for d in order), ...)
        return array.transpose(gone + kept)[index]

    def read(block: Block) -> np.ndarray:
        stored_block = tuple(block[order.index(d)] if d in kept else slice(0, 1) for d in range(len(array.shape)))
        return arranged(loaded(array, stored_block), order)

    return Lazy(tuple(1 if d is None else array.shape[d] for d in order), read, array.dtype)


def flipped(array: Any, axis: int) -> Any:
    """Back to front along one axis."""
    if isinstance(array, np.ndarray):
        return np.flip(array, axis)

    def read(block: Block) -> np.ndarray:
        rows = range(array.shape[axis])[::-1][block[axis]][::-1]
        return np.flip(array[(*block[:axis], _slice(rows), *block[axis + 1 :])], axis)

    return Lazy(array.shape, read, array.dtype)


def picked(array: Any, at: dict[int, int]) -> Any:
    """One index along each of some axes, which then go."""
    for axis, index in at.items():
        array = taken(array, axis, range(index, index + 1))
    return arranged(array, [d for d in range(len(array.shape)) if d not in at])


def mapped(function: Callable[..., Any], *arrays: Any, shape: tuple[int, ...] | None = None) -> Lazy:
    """A pointwise function of arrays that have as many dimensions and broadcast, to `shape` if it is given."""

    def read(block: Block) -> np.ndarray:
        indices = ([part if n > 1 else slice(0, 1) for part, n in zip(block, a.shape, strict=True)] for a in arrays)
        values = function(*(loaded(array, tuple(index)) for array, index in zip(arrays, indices, strict=True)))
        lengths = tuple(len(range(part.stop)[part]) for part in block)
        return values if np.shape(values) == lengths else np.broadcast_to(values, lengths).copy()

    return Lazy(shape or np.broadcast_shapes(*(array.shape for array in arrays)), read, _inexact(arrays[0]))


def spread(array: Any, shape: tuple[int, ...]) -> Any:
    return array if tuple(array.shape) == shape else mapped(np.asarray, array, shape=shape)


def joined(arrays: Sequence[Any], axis: int) -> Lazy:
    """End to end along an axis."""
    ends = np.cumsum([0, *(array.shape[axis] for array in arrays)])

    def read(block: Block) -> np.ndarray:
        start, stop, step = block[axis].indices(ends[-1])
        pieces = []
        for i in range(np.searchsorted(ends, start, "right") - 1, np.searchsorted(ends, stop)):
            first = start - ends[i]
            if rows := range(first if first >= 0 else first % step, min(stop, ends[i + 1]) - ends[i], step):
                pieces.append(loaded(arrays[i], (*block[:axis], _slice(rows), *block[axis + 1 :])))
        return np.concatenate(pieces, axis)

    shape = (*arrays[0].shape[:axis], int(ends[-1]), *arrays[0].shape[axis + 1 :])
    return Lazy(shape, read, np.result_type(*map(_inexact, arrays)))


def paged(outer: tuple[int, ...], inner: tuple[int, ...], page: Callable[[int], Any], dtype: np.dtype) -> Lazy:
    """Pages of the shape `inner`, numbered through the dimensions `outer`, as one array."""
    numbers = np.arange(math.prod(outer)).reshape(outer)

    def read(block: Block) -> np.ndarray:
        wanted = np.ravel(numbers[block[: len(outer)]]).tolist()
        return np.array([page(number)[block[len(outer) :]] for number in wanted], dtype)

    return Lazy((*outer, *inner), read, dtype)


def flat(array: Any) -> Lazy:
    """As a vector."""

    def stretch(outer: Block, start: int, stop: int) -> np.ndarray:
        inner = math.prod(array.shape[len(outer) + 1 :])
        first, last = start // inner, -(-stop // inner)
        if inner <= stop - start:
            return loaded(array, (*outer, slice(first, last))).ravel()[start - first * inner : stop - first * inner]
        ends = ((i, max(start - i * inner, 0), min(stop - i * inner, inner)) for i in range(first, last))
        return np.concatenate([stretch((*outer, slice(i, i + 1)), low, high) for i, low, high in ends])

    return Lazy((size(array),), lambda b: stretch((), b[0].start, b[0].stop)[:: b[0].step], _inexact(array))


def _slice(rows: Any) -> slice:
    return slice(int(rows[0]), int(rows[-1]) + 1, getattr(rows, "step", 1))


def _inexact(array: Any) -> np.dtype:
    """A type that holds the array's values, and a mark for a gap."""
    return array.dtype if array.dtype.kind in "fcMm" else np.dtype(float)
