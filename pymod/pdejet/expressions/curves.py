"""Smooth functions of coordinates or fields, as sums of cosines."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product as combinations
from typing import Any

import numpy as np

from pdejet.expressions.tree import ONE, Call, Factor, Sum, Term, alone, merged, product
from pdejet.tuning import TUNING

TABLE_POINTS = 41  # along each argument: about three to each half wave


@dataclass(frozen=True)
class Cosines:
    """Cosines on a box somewhat wider than the data's, so that nothing holds the slope at the data's edges.

    The first is the constant, and the others have their mean over the data's box taken off. Under independent priors
    on their weights, they make a stationary Gaussian process.
    """

    arguments: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    highest: int  # the most half waves across the wider box

    @cached_property
    def modes(self) -> np.ndarray:
        """(count, arguments): the half waves of each."""
        every = np.array(list(combinations(range(self.highest + 1), repeat=len(self.low))))
        return every[np.square(every).sum(1) <= self.highest**2]

    @cached_property
    def waves(self) -> tuple[np.ndarray, np.ndarray]:
        """The wider box's corner, and each mode's wavenumbers."""
        width = np.subtract(self.high, self.low)
        return self.low - TUNING.curve_margin * width, math.pi * self.modes / ((1 + 2 * TUNING.curve_margin) * width)

    @cached_property
    def means(self) -> np.ndarray:
        (corner, numbers), low, high = self.waves, np.array(self.low), np.array(self.high)
        means = np.cos(numbers * ((low + high) / 2 - corner)) * np.sinc(numbers * (high - low) / 2 / math.pi)
        return np.r_[0, means.prod(1)[1:]]

    def terms(self, arguments: Sequence[Factor]) -> list[Term]:
        corner, numbers = (array.tolist() for array in self.waves)
        shifted = [
            alone(Sum(merged([(alone(argument), 1), (ONE, -c)]))) for argument, c in zip(arguments, corner, strict=True)
        ]
        waves = [product((Call("cos", k, x), 1) for k, x in zip(row, shifted, strict=True) if k) for row in numbers]
        return [
            alone(Sum(((wave, 1), (ONE, -mean)))) if wave else ONE
            for wave, mean in zip(waves, self.means.tolist(), strict=True)
        ]

    def check(self, given: Sequence[Any]) -> None:
        if len(given) != len(self.low):
            raise TypeError(f"This function takes {', '.join(self.arguments)}, but was given {len(given)} arguments.")

    def __call__(self, *at: Any) -> np.ndarray:
        """(*places, count)."""
        self.check(at)
        corner, numbers = self.waves
        places = np.stack(np.broadcast_arrays(*(np.asarray(values, dtype=float) for values in at)), axis=-1) - corner
        return math.prod(np.cos(places[..., i, None] * numbers[:, i]) for i in range(len(at))) - self.means

    def grid(self, count: int = 0) -> list[np.ndarray]:
        """So many even places along each argument, over the data's range. By default, enough for a table."""
        count = count or (TABLE_POINTS if len(self.low) < 3 else 2 * self.highest + 1)
        return list(np.meshgrid(*map(np.linspace, self.low, self.high, [count] * len(self.low)), indexing="ij"))

    def variances(self, reach: float) -> np.ndarray:
        """Of the weights after the first, for a function of unit variance whose spectrum falls past mode `reach`."""
        squares = np.square(self.modes[1:]).sum(1) / reach**2
        shape = (1 + squares / TUNING.rolloff) ** -TUNING.rolloff
        return shape / shape.sum()


@dataclass(frozen=True, eq=False)
class Curve:
    """A fitted function. Call it on arrays, one for each of `basis.arguments`.

    It means something only within the data's range, `basis.low` to `basis.high`.
    """

    basis: Cosines
    weights: np.ndarray
    root: np.ndarray  # (weights, any): times its transpose, their covariance, scaled up to the 95% level

    def __call__(self, *at: Any) -> np.ndarray:
        return self.basis(*at) @ self.weights

    def band(self, *at: Any) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high end of the 95% interval at each place."""
        half = np.linalg.norm(self.basis(*at) @ self.root, axis=-1)
        return self(*at) - half, self(*at) + half

    def table(self) -> dict[str, Any]:
        """In plain lists: even places `at` along each argument, and the `values`, `low` and `high` on their grid."""
        basis, grid = self.basis, self.basis.grid()
        along = np.linspace(basis.low, basis.high, len(grid[0])).T.tolist()
        columns = zip(("values", "low", "high"), (self(*grid), *self.band(*grid)), strict=True)
        return {"at": dict(zip(basis.arguments, along, strict=True))} | {
            name: column.tolist() for name, column in columns
        }

    def __repr__(self) -> str:
        values = self(*self.basis.grid())
        return f"<a function of {', '.join(self.basis.arguments)}, from {values.min():.4g} to {values.max():.4g}>"


def singly(parameters: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each value and its label: `D[0]` is that of the first experiment."""
    for name, fitted in parameters.items():
        if isinstance(fitted, list):
            yield from ((f"{name}[{k}]", value) for k, value in enumerate(fitted))
        else:
            yield name, fitted
