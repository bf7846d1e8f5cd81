"""Samples in memory, and their statistics."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdejet.ranks import Ranks

MOST_SORTED = 1_000_000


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


@dataclass(frozen=True)
class Statistics:
    """One coordinate or field, over the samples."""

    count: int
    min: float
    max: float
    mean: float
    std: float

    @staticmethod
    def of(values: np.ndarray) -> Statistics:
        values = values[~np.isnan(values)]
        if not values.size:
            return Statistics(0, math.inf, -math.inf, 0.0, 0.0)
        low, high = float(values.min()), float(values.max())
        span = high - low
        unit = (values - low) / (span or 1.0)
        return Statistics(values.size, low, high, low + span * float(unit.mean()), span * float(unit.std()))

    def __add__(self, other: Statistics) -> Statistics:
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        rest = math.sqrt(1 - share)
        std = math.hypot(rest * self.std, math.sqrt(share) * other.std, math.sqrt(share) * rest * gap)
        return Statistics(count, min(self.min, other.min), max(self.max, other.max), self.mean + share * gap, std)
