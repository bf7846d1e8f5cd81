"""Coefficients as functions of unknown numbers, and columns that hold some of those themselves.

An unknown inside a column is a *nonlinear parameter*. Each such column has a *tangent* for it, its derivative by
it, whose coefficient is the column's times the unknown's change. So near any values, all unknowns act through
coefficients alone.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.expressions.calculus import differentiate
from pdejet.expressions.curves import Cosines
from pdejet.expressions.tree import Factor, Sum, Term, Unknown, alone, length, unknowns_in
from pdejet.problem.columns import Columns
from pdejet.problem.terms import Names
from pdejet.quadratic import Subspace

Span = tuple[float, float]
MOST_IN_TANGENTS = 100_000  # factors, of one column: half again those of d(f(u)^k, x)
AT_BOUND = 1e-6  # of an unknown's size: the solver stays just inside its bounds


class Entry(NamedTuple):
    """weight · coefficient · column, on the right-hand side of an equation."""

    equation: int
    weight: float
    coefficient: Term
    column: Term


class Shape(NamedTuple):
    """An unknown function: the unknowns that weigh its basis, the constant's first."""

    basis: Cosines
    weights: list[str]


class Wave(NamedTuple):
    """An unknown that sets a frequency: the wave makes cycles · value^power across the data's box."""

    cycles: float
    power: float


@dataclass
class Unknowns:
    """What is known of the unknowns before any fit. All but `shapes` are by name."""

    typical: dict[str, float] = field(default_factory=dict)  # every one's likely size
    guess: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, Span] = field(default_factory=dict)
    places: dict[str, Span] = field(default_factory=dict)  # ranges to look in
    phases: set[str] = field(default_factory=set)
    lags: set[str] = field(default_factory=set)
    waves: dict[str, Wave] = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)
    copies: dict[str, list[str]] = field(default_factory=dict)  # one for each experiment
    has_hidden: bool = False  # whether they share their equations with an unmeasured field, in time alone


class Solution(NamedTuple):
    """Values for all unknowns, and the variance of each one's prior, which is infinite but for functions' weights."""

    values: np.ndarray
    variances: np.ndarray
    others: tuple[tuple[float, Solution], ...] = ()  # other minima, or starts, and how much more they cost


def tangents(column: Term, names: Names) -> dict[str, Term]:
    found, total = {}, 0
    for name in unknowns_in(column):
        if parts := differentiate(((column, 1),), Unknown(name), names):
            found[name] = alone(Sum(parts))
        if (total := total + length(parts)) > MOST_IN_TANGENTS:
            held = dict.fromkeys(re.split(r"[#\[]", name)[0] for name in unknowns_in(column))
            raise ValueError(
                f"A term nests {', '.join(held)} too deeply: its derivatives by them have over {MOST_IN_TANGENTS:,} "
                "factors. Simplify it; an unknown function can take in its own power, as g(u) does for f(u)^k."
            )
    return found


class Monomials:
    """Sums of weight · coefficient, one for each of `count` cells, and their slopes by the unknowns `free`."""

    def __init__(
        self, entries: Sequence[tuple[int, float, Term]], count: int, free: Sequence[str], names: Names
    ) -> None:
        self.count, self.free = count, list(free)
        atoms: dict[Factor, int] = {Unknown(name): j for j, name in enumerate(free)}
        depth = max((len(term) for _, _, term in entries), default=0)
        self.slots, self.powers = np.zeros((len(entries), depth), int), np.zeros((len(entries), depth))
        for i, (_, _, term) in enumerate(entries):
            for j, (factor, power) in enumerate(names.ordered(term)):
                self.slots[i, j], self.powers[i, j] = atoms.setdefault(factor, len(atoms)), power
        self.cells = np.array([cell for cell, _, _ in entries], int)
        self.weights = np.array([weight for _, weight, _ in entries], float)
        self.compounds = [
            (
                atom,
                {
                    free.index(name): Sum(differentiate(((alone(atom), 1),), Unknown(name), names))
                    for name in unknowns_in(alone(atom))
                },
            )
            for atom in list(atoms)[len(free) :]
        ]
        self.is_bent = np.zeros(len(free), bool)  # whether an unknown acts other than as a plain factor
        self.is_bent[[j for j in self.slots[(self.powers != 0) & (self.powers != 1)] if j < len(free)]] = True
        self.is_bent[[j for _, slopes in self.compounds for j in slopes]] = True
        self.is_divisor = np.array([set(self.powers[self.slots == j]) - {0} == {-1} for j in range(len(free))], bool)
        self.is_linear = not self.is_bent.any() and bool((self.powers.sum(1) <= 1).all())

    def __call__(self, values: np.ndarray, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        chain = np.zeros((len(self.compounds), len(values)))
        if self.compounds:
            columns = columns.at(dict(zip(self.free, values.tolist(), strict=True)))
            for row, (_, slopes) in zip(chain, self.compounds, strict=True):
                row[list(slopes)] = [columns.number(slope) for slope in slopes.values()]
        atoms = np.r_[values, [columns.number(atom) for atom, _ in self.compounds]][self.slots]
        by_atoms = np.zeros((self.count, len(values) + len(chain)))
        with np.errstate(all="ignore"):
            factors = atoms**self.powers
            for j, powers in enumerate(self.powers.T):
                rest = self.weights * np.delete(factors, j, 1).prod(1)
                np.add.at(
                    by_atoms,
                    (self.cells, self.slots[:, j]),
                    np.where(powers, rest * powers * atoms[:, j] ** (powers - 1), 0),
                )
            sums = np.bincount(self.cells, self.weights * factors.prod(1), self.count).astype(float)
            return sums, by_atoms[:, : len(values)] + by_atoms[:, len(values) :] @ chain


class Parameterisation:
    """`to_raw` (equations, columns) is what a scaled coefficient of 1 is in the data's units."""

    def __init__(self, entries: Sequence[Entry], unknowns: Unknowns, columns: Columns, to_raw: Tensor) -> None:
        self.entries, self.unknowns, self.columns, self.to_raw = entries, unknowns, columns, to_raw.numpy()
        self.names, self.typical = list(unknowns.typical), np.array(list(unknowns.typical.values()))
        self.index = {name: j for j, name in enumerate(self.names)}
        self.place = {term: k for k, term in enumerate(columns.terms)}
        self.low, self.high = (
            np.array([unknowns.bounds.get(name, (-np.inf, np.inf)) for name in self.names]).reshape(-1, 2).T
        )
        self.tangents = {
            self.place[column]: {
                self.index[name]: self.place[tangent] for name, tangent in tangents(column, columns.names).items()
            }
            for column in dict.fromkeys(entry.column for entry in entries)
        }
        self.is_nonlinear, self.is_tangent = (
            np.zeros(len(self.names), bool),
            torch.zeros(len(self.place), dtype=torch.bool),
        )
        for by_unknown in self.tangents.values():
            self.is_nonlinear[list(by_unknown)], self.is_tangent[list(by_unknown.values())] = True, True
        self.shapes = [
            (shape.basis, np.array([self.index[name] for name in shape.weights])) for shape in unknowns.shapes.values()
        ]
        cells = {
            name: (entry.equation, self.place[entry.column])
            for entry in entries
            for name in unknowns_in(entry.coefficient)
        }
        # For each function that is a coefficient's profile: its equation, its column, and those of its other modes.
        self.groups = [
            (*cells[first], [cells[name][1] for name in rest])
            for name, (_, (first, *rest)) in unknowns.shapes.items()
            if name == first
        ]
        self._restricted = cache(
            lambda key: ActiveParameters(self, np.frombuffer(key, bool).reshape(self.to_raw.shape))
        )

    def under(self, mask: Tensor) -> ActiveParameters:
        return self._restricted(mask.numpy().tobytes())

    def bound(self, values: np.ndarray) -> Columns:
        return self.columns.at({self.names[j]: float(values[j]) for j in np.flatnonzero(self.is_nonlinear)})

    def completed(self, mask: Tensor) -> Tensor:
        """The mask with the tangents of its columns, and no other tangents."""
        whole = mask & ~self.is_tangent
        for k, by_unknown in self.tangents.items():
            if by_unknown:
                whole[:, list(by_unknown.values())] |= mask[:, k, None]
        return whole


class ActiveParameters:
    """The active coefficients of a mask that holds its tangents, as a function of the unknowns `free` that they use."""

    def __init__(self, whole: Parameterisation, mask: np.ndarray) -> None:
        self.whole, self.mask = whole, torch.from_numpy(mask.copy())
        cell = np.cumsum(mask).reshape(mask.shape) - 1
        entries = [(entry, k) for entry in whole.entries if mask[entry.equation, k := whole.place[entry.column]]]
        used = {name for entry, _ in entries for term in entry[2:] for name in unknowns_in(term)}
        self.free = np.array(sorted(whole.index[name] for name in used), int)
        listed = [
            (cell[entry.equation, k], entry.weight / whole.to_raw[entry.equation, k], entry.coefficient)
            for entry, k in entries
        ]
        self.monomials = Monomials(listed, int(mask.sum()), [whole.names[j] for j in self.free], whole.columns.names)
        links = [
            (cell[e, k], cell[e, to], np.searchsorted(self.free, j), whole.to_raw[e, k] / whole.to_raw[e, to])
            for e, k in dict.fromkeys((entry.equation, k) for entry, k in entries)
            for j, to in whole.tangents[k].items()
        ]
        table = np.array(links).reshape(-1, 4).T
        (self._from, self._to, self._by), self._ratios = table[:3].astype(int), table[3]
        self.is_nonlinear, self.typical = whole.is_nonlinear[self.free], whole.typical[self.free]
        self.is_linear = self.monomials.is_linear and not self.is_nonlinear.any()
        self.low, self.high = whole.low[self.free], whole.high[self.free]
        self.shapes = [
            (basis, np.searchsorted(self.free, indices)) for basis, indices in whole.shapes if indices[-1] in self.free
        ]

    def __call__(self, values: np.ndarray, bound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and their slopes, at the free unknowns' `values`, for columns that hold them at `bound`."""
        coefficients, slopes = self.monomials(values, self.whole.columns)
        if len(self._from):
            changes, held = (values - bound)[self._by] * self._ratios, coefficients[self._from]
            np.add.at(slopes, self._to, slopes[self._from] * changes[:, None])
            np.add.at(slopes, (self._to, self._by), held * self._ratios)
            np.add.at(coefficients, self._to, held * changes)
        return np.nan_to_num(coefficients, nan=1e30, posinf=1e30, neginf=-1e30), np.nan_to_num(
            slopes, posinf=0, neginf=0
        )

    def is_at_bound(self, values: np.ndarray) -> np.ndarray:
        return np.minimum(values - self.low, self.high - values) < AT_BOUND * np.maximum(self.typical, abs(values))

    def damping(self, values: np.ndarray) -> np.ndarray:
        """A χ² of 1 for a step by an unknown's size, which is felt only where the data say nothing. A hidden field
        can make up for any change in some direction, and an undamped step would run off along it."""
        sizes = np.maximum(np.abs(values) / self.typical, 1)
        return self.whole.unknowns.has_hidden * sizes**-2

    def subspace(self, solution: Solution, holds_nonlinear: bool) -> Subspace:
        """The parameterisation to first order around a solution. Changes count in multiples of `typical`."""
        values, variances = solution.values[self.free], solution.variances[self.free]
        coefficients, slopes = self(values, values)
        origin, basis = (torch.zeros(*self.mask.shape, *rest, dtype=torch.float64) for rest in ((), [len(values)]))
        origin[self.mask], basis[self.mask] = torch.from_numpy(coefficients), torch.from_numpy(slopes * self.typical)
        held = self.is_at_bound(values) | (self.is_nonlinear & holds_nonlinear)
        each = self.typical**2 / variances, -values / self.typical, held, self.damping(values)
        return Subspace(origin, basis, *map(torch.from_numpy, each))
