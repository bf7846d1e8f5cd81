"""Samples in memory, and their statistics."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdejet.ranks import Ranks

MOST_SORTED = 1_000_000
COPIES = 0.9  # of the rows at a point seen before: if more are equal in value too, they are no repeated measurements
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, which spreads nearby keys furthest


def check_draw(count: int | None, seed: int) -> None:
    """Raise unless these are fit to be the options `samples` and `seed`."""
    for name, value, least in (("samples", 1 if count is None else count, 1), ("seed", seed, 0)):
        if not (isinstance(value, int | np.integer) and value >= least):
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


@dataclass(frozen=True)
class Samples:
    """Points at which something was measured, in float64 and the data's own units."""

    points: np.ndarray  # (count, axes), time first
    values: np.ndarray  # (count, fields), NaN where not measured
    sigma: np.ndarray | None = None  # like values; 1 for a field that has none

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Samples:
        return Samples(self.points[index], self.values[index], None if self.sigma is None else self.sigma[index])

    @property
    def inverse_sigma(self) -> np.ndarray:
        """Like values: the root of each one's weight, and 0 where it was not measured."""
        return np.where(np.isnan(self.values), 0.0, 1.0 if self.sigma is None else 1 / self.sigma)

    def relative(self) -> Samples:
        """With each field's sigma as a multiple of its typical value. The noise level itself is estimated."""
        if self.sigma is None:
            return self
        return Samples(self.points, self.values, self.sigma / np.nanmedian(self.sigma + 0 * self.values, 0))

    def shuffled(self, seed: int) -> Samples:
        """In a random order which, up to a million samples, does not depend on the order that they came in."""
        order = np.random.default_rng(seed).permutation(len(self))
        return self[np.lexsort([*self.values.T, *self.points.T[::-1]])[order] if len(self) <= MOST_SORTED else order]

    def without_copies(self) -> Samples:
        """Without rows that were saved twice. True repeats differ by their noise, and then all of them stay."""
        keys = _hashed(np.zeros(len(self), np.uint64), self.points)
        ordered = np.sort(keys)
        if not (repeats := np.count_nonzero(ordered[1:] == ordered[:-1])):
            return self
        first = np.unique(_hashed(keys, np.where(np.isnan(self.values), np.inf, self.values)), return_index=True)[1]
        return self[np.sort(first)] if len(self) - len(first) > COPIES * repeats else self

    def gathered(self, ranks: Ranks) -> Samples:
        """With those of all other ranks."""
        points, values = (np.concatenate(ranks.gather(array)) for array in (self.points, self.values))
        return Samples(points, values, None if self.sigma is None else np.concatenate(ranks.gather(self.sigma)))

    @staticmethod
    def joined(parts: list[Samples]) -> Samples:
        sigma = [part.sigma for part in parts if part.sigma is not None]
        return Samples(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate(sigma) if sigma else None,
        )


def _hashed(keys: np.ndarray, table: np.ndarray) -> np.ndarray:
    """64-bit keys with each row mixed in. Sorting them is many times quicker than sorting the rows."""
    for column in table.T:
        keys = keys ^ np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # −0 becomes 0.
        for _ in range(2):  # Round numbers differ only in their high bits, which one round would not spread.
            keys ^= keys >> np.uint64(32)
            keys *= _MIXER
    return keys


@dataclass(frozen=True)
class Statistics:
    """One coordinate or field, over the samples."""

    count: int
    min: float
    max: float
    mean: float
    std: float

    @staticmethod
    def of(values: np.ndarray, counts: np.ndarray | None = None) -> Statistics:
        """Of the values that are not NaN, each taken as often as `counts` says."""
        if counts is not None:
            at = (counts > 0) & ~np.isnan(values)
            values, counts = values[at], counts[at]
        if math.isnan(low := float(values.min()) if values.size else 0.0):
            return Statistics.of(values[~np.isnan(values)])
        if not values.size:
            return Statistics(0, math.inf, -math.inf, 0.0, 0.0)
        high = float(values.max())
        span = high - low
        unit = values - low
        unit /= span or 1.0
        unit -= (mean := float(np.average(unit, weights=counts)))
        std = math.sqrt(np.average(np.square(unit, out=unit), weights=counts))
        return Statistics(
            values.size if counts is None else int(counts.sum()), low, high, low + span * mean, span * std
        )

    def __add__(self, other: Statistics) -> Statistics:
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        rest = math.sqrt(1 - share)
        std = math.hypot(rest * self.std, math.sqrt(share) * other.std, math.sqrt(share) * rest * gap)
        return Statistics(count, min(self.min, other.min), max(self.max, other.max), self.mean + share * gap, std)
