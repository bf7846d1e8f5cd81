"""Columns that sort rows into a few kinds, such as the run or the subject that each is from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pdejet.data import lazy

STRIDE = 1 << 18  # rows that are looked at together, so that a large column is never held


@dataclass(frozen=True)
class Labels:
    """codes: for each row, its place in `names`, or -1 where it is blank."""

    codes: np.ndarray
    names: list[str]

    @staticmethod
    def of(column: Any, most: float = np.inf) -> Labels | None:
        """From numbers or dates, in rising order; None if there are more than `most` kinds."""
        parts = [(slice(start, start + STRIDE),) for start in range(0, column.shape[0], STRIDE)]
        values = np.empty(0, column.dtype)
        for part in parts:
            if len(values := np.union1d(values, (block := lazy.loaded(column, part))[~np.isnan(block)])) > most:
                return None
        codes = np.empty(column.shape, np.min_scalar_type(-1 - len(values)))
        for part in parts:
            codes[part] = np.where(np.isnan(block := lazy.loaded(column, part)), -1, np.searchsorted(values, block))
        if values.dtype.kind == "M":
            return Labels(codes, np.datetime_as_string(values, "auto").tolist())
        return Labels(codes, [str(value).removesuffix(".0") for value in values])

    def __getitem__(self, rows: range | np.ndarray) -> Labels:
        return Labels(lazy.taken(self.codes, 0, rows), self.names)

    def __and__(self, other: Labels) -> Labels:
        """A kind for each pair of kinds that occurs."""
        pairs = self.codes.astype(np.int64) * len(other.names) + other.codes
        pairs[(self.codes < 0) | (other.codes < 0)] = -1
        found, codes = np.unique(np.append(pairs, -1), return_inverse=True)  # A blank is added, so that it comes first.
        places = (divmod(int(pair), len(other.names)) for pair in found[1:])
        return Labels(codes[:-1] - 1, [f"{self.names[i]}, {other.names[j]}" for i, j in places])

    def rows(self) -> dict[int, range | np.ndarray]:
        """For each code that occurs, from the first on, its rows: a range if they are evenly spaced."""
        changes = self.codes[1:] != self.codes[:-1]
        if np.count_nonzero(changes) <= len(self.names):
            starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
            if len(set(codes := self.codes[starts].tolist())) == len(starts):
                return dict(zip(codes, map(range, starts, [*starts[1:], len(self.codes)]), strict=True))
        codes, firsts = np.unique(self.codes, return_index=True)
        return {code: _compact(np.flatnonzero(self.codes == code)) for code in codes[firsts.argsort()].tolist()}


def _compact(rows: np.ndarray) -> range | np.ndarray:
    even = range(rows[0], rows[-1] + 1, rows[1] - rows[0] if len(rows) > 1 else 1)
    return even if (np.diff(rows) == even.step).all() else rows
