"""From a surrogate's jets to the rows that the library ops multiply, and between scaled and raw units."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import mul
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.expressions.tree import (
    Delay,
    Differential,
    Parts,
    Power,
    Run,
    Sum,
    Unknown,
    alone,
    called,
    factors_in,
    inside,
    is_constant,
    unknowns_in,
)
from pdejet.problem.terms import Call, Coordinate, Custom, Derivative, Factor, Functions, Names, Term, leaves

AS_POWERS = {"sqrt": 0.5, "log": 0}
TINY = 1e-100  # keeps a logarithm, and so its slope, finite


@dataclass(frozen=True)
class Frame:
    """The units of one network: it maps (points − centre) / half to (values − shift) / spread."""

    centre: np.ndarray  # (axes)
    half: np.ndarray
    shift: np.ndarray  # (fields)
    spread: np.ndarray

    @staticmethod
    def identity(names: Names) -> Frame:
        axes, fields = len(names.axes), len(names.fields)
        return Frame(np.zeros(axes), np.ones(axes), np.zeros(fields), np.ones(fields))

    @property
    def is_identity(self) -> bool:
        return not (self.centre.any() or self.shift.any()) and bool((np.r_[self.half, self.spread] == 1).all())

    def inputs(self, points: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray((points - self.centre) / self.half)).to(dtype)

    def outputs(self, values: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        """As (fields, points)."""
        return torch.from_numpy(np.ascontiguousarray(((values - self.shift) / self.spread).T)).to(dtype)

    def jet_units(self, orders: Sequence[Sequence[int]]) -> np.ndarray:
        """What a 1 in each of the network's jets is in raw units, as (fields, channels)."""
        return self.spread[:, None] / np.prod(self.half ** np.array(orders), axis=1)


class Columns:
    """A list of terms as products of rows: first the jets of each field, then whatever is computed from them.

    Rows are in the units of `scale`, without its shifts: shifting a field or a coordinate would change which terms an
    equation has. `units[k]` is what a 1 in column k is in raw units. The jets have at least the given `orders`.
    In the identity frame every unit is 1. `typical` has the values of the unknowns that set the units, and `values`
    those that are used. The `nonnegative` fields have no negative sample. Their fits may still dip below zero, so
    there a root is taken as zero, and a logarithm as that of their size.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        names: Names,
        functions: Functions,
        scale: Frame,
        orders: Sequence[tuple[int, ...]] = (),
        typical: Mapping[str, float] | None = None,
        nonnegative: Collection[Factor] = (),
    ) -> None:
        self.nonnegative = nonnegative
        self.terms, self.names, self.functions, self.scale = list(terms), names, functions, scale
        self.typical = self.values = typical or {}
        self._arguments = {name: _arguments(name, function, names) for name, function in functions.items()}
        used = [leaf for term in terms for leaf in leaves(term)]
        if missing := [leaf.name for leaf in used if isinstance(leaf, Custom) and leaf.key not in functions]:
            raise ValueError(
                f"The function {missing[0]!r} differs between the equations, so only their own terms can use it. Give "
                "each function a name of its own."
            )
        self.unknowns = list(map(unknowns_in, terms))  # of each
        self.delays = sorted({leaf for leaf in used if isinstance(leaf, Delay)}, key=names.spell_factor)
        used += [leaf for inputs in self._arguments.values() for term in inputs.values() for leaf in leaves(term)]
        wanted = [self._order(leaf) for leaf in used if isinstance(leaf, Derivative)]
        self.highest = tuple(np.max([(0,) * len(names.axes), *wanted], axis=0).tolist())  # of the terms' own orders
        self.orders = ops.closure([(0,) * len(names.axes), *wanted, *orders])
        self._subsets: dict[tuple[int, ...], Columns] = {}
        self._jet_units = scale.jet_units(self.orders).ravel()
        self._sizes: dict[Factor, float] = {}
        self._orderings: dict[Term, list[tuple[Factor, float]]] = {}
        self._computed: dict[tuple[Factor, float], int] = {}
        products = [[row for item in self._ordered(term) for row in self._rows(*item)] for term in terms]
        inner = factors_in(tuple((term, 1) for term in terms))
        still = {f for f in inner if all(isinstance(leaf, Coordinate | Run) for leaf in leaves(alone(f)))}
        self._fixed: set[Any] = still | {item for item in self._computed if item[0] in still}
        self.factors_and_fields = ops.factor_table(products + [[self._row(Derivative(f))] for f in names.fields])
        self.factors = self.factors_and_fields[: len(terms)]
        last = torch.full((len(terms), 1), len(self._jet_units) + len(self._computed), dtype=torch.int32)
        self.weighted_factors = torch.cat([self.factors, last], dim=1)  # Every term times one more row.
        with np.errstate(all="ignore"):  # `Problem` refuses units that overflow.
            self.units = np.array([math.prod(np.power(self._unit(f), p) for f, p in term) for term in terms], float)

    @property
    def is_computed(self) -> bool:
        """Whether any row is more than a jet."""
        return bool(self._computed)

    @cached_property
    def is_polynomial(self) -> bool:
        """Whether the terms are so in the jets: no computed row depends on those."""
        return not any(
            isinstance(leaf, Derivative | Custom | Delay) for f, _ in self._computed for leaf in leaves(alone(f))
        )

    def subset(self, indices: tuple[int, ...]) -> Columns:
        """The columns of those terms alone, from the same jets."""
        if indices not in self._subsets:
            terms = [self.terms[k] for k in indices]
            shared = self.names, self.functions, self.scale, self.orders, self.typical, self.nonnegative
            self._subsets[indices] = Columns(terms, *shared)
        return self._subsets[indices].at(self.values)

    def of(self, terms: Sequence[Term]) -> Columns:
        """The columns of other terms, from no more jets than they need."""
        keys = {leaf.key for term in terms for leaf in leaves(term) if isinstance(leaf, Custom)}
        functions = {key: self.functions[key] for key in keys}
        return Columns(terms, self.names, functions, self.scale, (), self.typical, self.nonnegative).at(self.values)

    def at(self, values: Mapping[str, float]) -> Columns:
        """The columns at these values of the unknowns."""
        if values is self.values:
            return self
        other = copy(self)
        other.values = values
        return other

    def conversion(self, frame: Frame) -> tuple[Tensor, Tensor]:
        """The gain and offset, each (rows, 1), that take jets in `frame` to rows."""
        offset = np.zeros((len(self.names.fields), len(self.orders)))
        offset[:, 0] = frame.shift / self.scale.spread
        gain = frame.jet_units(self.orders).ravel() / self._jet_units
        return torch.from_numpy(gain[:, None]), torch.from_numpy(offset.reshape(-1, 1))

    def rows(
        self,
        jets: Tensor,
        conversion: tuple[Tensor, Tensor] | None,
        inputs: Tensor,
        frame: Frame,
        is_ordered: bool = False,
        delayed: Mapping[Delay, Tensor] | None = None,
        fixed: dict[Any, Tensor] | None = None,
    ) -> Tensor:
        """From jets (fields, channels, points) at `inputs`: those, then coordinates, functions, sums and odd powers.

        Where the points are in order along one axis, `sign` is a mean over each one's cell, and so has a slope.
        `delayed` has the raw values of `delays`. A column of `inputs` after the axes' numbers the experiments.
        In `fixed`, a caller keeps what depends on these `inputs` alone, for its next call.
        """
        rows = jets.flatten(0, 1)
        rows = rows if conversion is None else torch.addcmul(conversion[1], rows, conversion[0])
        if not self._computed:
            return rows

        raw, fixed = _Raw(self, rows, inputs, frame, is_ordered), {} if fixed is None else fixed
        raw.update({**fixed, **(delayed or {})})  # type: ignore[dict-item]

        def row(factor: Factor, power: float) -> Tensor:
            scaled = raw.base(factor, power) if (unit := self._unit(factor)) == 1 else raw.base(factor, power) / unit
            return (scaled if power == 1 else scaled**power).expand(rows.shape[1]).to(rows.dtype)

        computed = [fixed[item] if item in fixed else row(*item) for item in self._computed]
        if not self._fixed <= fixed.keys():
            every = raw | dict(zip(self._computed, computed, strict=True))
            fixed.update({key: every[key] for key in self._fixed if key in every})
        return torch.cat([rows, torch.stack(computed)])

    def slopes(self, rows: Tensor, jets: Sequence[Tensor], mix: Tensor) -> list[Tensor]:
        """Of mix · columns by each of the arrays that the rows were computed from, with the equations first."""
        plain, ones = rows.detach().nan_to_num(0.0, 0.0, 0.0), rows.new_ones(1, rows.shape[1])
        found: Any = [[ops.combine_backward(plain, self.factors, row[None].contiguous(), ones)] for row in mix]
        if self.is_computed:
            found = [pulled_back(rows, by_rows[0], jets) for by_rows in found]
        return [torch.stack(by_equation).nan_to_num_(0.0, 0.0, 0.0) for by_equation in zip(*found, strict=True)]

    def number(self, factor: Factor, experiment: int = 0) -> float:
        """The value of a constant factor."""
        place = torch.full((1, len(self.names.axes) + 1), experiment, dtype=torch.float64)
        return float(_Raw(self, place.T[:0], place, self.scale, False)[factor])

    def require_finite(self, gram: Tensor) -> None:
        """Raise, naming the term, if a column is not finite."""
        for term, square in zip(self.terms, gram.diagonal().tolist(), strict=False):
            if not math.isfinite(square):
                raise ValueError(
                    f"The term {self.names.spell(term)} is not finite everywhere on the fitted surface. Remove it from "
                    "the library, or rewrite it so that it is defined a little beyond the range of the data."
                )

    def _ordered(self, term: Term) -> list[tuple[Factor, float]]:
        if term not in self._orderings:
            self._orderings[term] = self.names.ordered(term)
        return self._orderings[term]

    def _order(self, derivative: Derivative) -> tuple[int, ...]:
        return tuple(derivative.axes.count(axis) for axis in self.names.axes)

    def _row(self, derivative: Derivative) -> int:
        channel = self.orders.index(self._order(derivative))
        return self.names.fields.index(derivative.field) * len(self.orders) + channel

    def _rows(self, factor: Factor, power: float) -> list[int]:
        whole = power > 0 and power == int(power)
        if isinstance(factor, Derivative) and whole:
            return [self._row(factor)] * int(power)
        row = self._computed.setdefault((factor, 1 if whole else power), len(self._jet_units) + len(self._computed))
        return [row] * (int(power) if whole else 1)

    def _unit(self, factor: Factor) -> float:
        if isinstance(factor, Derivative):
            return float(self._jet_units[self._row(factor)])
        if isinstance(factor, Sum | Differential | Unknown | Delay | Power) and not self.scale.is_identity:
            if factor not in self._sizes:
                with np.errstate(all="ignore"):  # `Problem` refuses units that overflow.
                    self._sizes[factor] = float(self._size(factor))
            return self._sizes[factor]
        return float(self.scale.half[self.names.axes.index(factor.name)]) if isinstance(factor, Coordinate) else 1.0

    def _size(self, factor: Factor) -> np.floating:
        """A typical value, with the offsets of fields and coordinates, since they decide which part of a sum leads."""
        if isinstance(factor, Sum | Differential):
            parts = [w * np.prod([self._size(f) ** p for f, p in self._ordered(term)]) for term, w in factor.parts]
            return np.hypot.reduce([0.0, *parts])
        if isinstance(factor, Unknown):
            return np.float64(abs(self.typical[factor.name]) or 1)
        if isinstance(factor, Power):
            return (
                self._size(factor.base) ** self.at(self.typical).number(factor.exponent)
                if is_constant(factor.exponent)
                else np.float64(1)
            )
        if isinstance(factor, Delay):
            return self.scale.spread[self.names.fields.index(factor.jet.field)] / self.scale.half[0] ** len(
                factor.jet.axes
            )
        offset = 0.0
        if isinstance(factor, Coordinate):
            offset = self.scale.centre[self.names.axes.index(factor.name)]
        elif isinstance(factor, Derivative) and not factor.axes:
            offset = self.scale.shift[self.names.fields.index(factor.field)]
        return np.hypot(self._unit(factor), offset)


def pulled_back(rows: Tensor, cotangent: Tensor, jets: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """The gradient of sum(rows · cotangent) by the jets. Given the cotangent itself, torch would first import SymPy."""
    with torch.enable_grad():
        return torch.autograd.grad(rows.flatten().dot(cotangent.flatten()), jets, retain_graph=True)


class _Raw(dict[Factor, Tensor]):
    """The float64 values of factors in raw units, each computed once, from the rows of the jets at `inputs`."""

    def __init__(self, columns: Columns, rows: Tensor, inputs: Tensor, frame: Frame, is_ordered: bool) -> None:
        self.columns, self.rows, self.inputs, self.frame, self.is_ordered = columns, rows, inputs, frame, is_ordered

    def __missing__(self, factor: Factor) -> Tensor:
        return self.setdefault(factor, self._factor(factor))

    def base(self, factor: Factor, power: float) -> Tensor:
        """The value to raise to a power, where 0 stands for a logarithm."""
        if (power and power % 1 == 0) or factor not in self.columns.nonnegative:
            return self[factor]
        return (self[factor] if power > 0 else self[factor].abs()).clamp(min=TINY)

    def _factor(self, factor: Factor) -> Tensor:
        columns = self.columns
        if isinstance(factor, Delay):  # Only a caller that holds the past can give it.
            raise ValueError(
                f"{columns.names.spell_factor(factor)} needs the default search on data in time alone. Leave out "
                "surrogate, constraint, estimator and training, or take the delay out of the library."
            )
        if isinstance(factor, Derivative):
            return self.rows[columns._row(factor)].double() * columns._unit(factor)
        if isinstance(factor, Coordinate):
            axis = columns.names.axes.index(factor.name)
            return self.inputs[:, axis].double() * self.frame.half[axis] + self.frame.centre[axis]
        if isinstance(factor, Unknown):
            return self.rows.new_full((1,), columns.values[factor.name], dtype=torch.float64)
        if isinstance(factor, Run):
            return (self.inputs[:, len(columns.names.axes)] == factor.number).double()
        if isinstance(factor, Power):
            logarithm = (base := self[factor.base]).clamp(min=TINY).log()
            return torch.where(base > 0, (logarithm * self[factor.exponent]).exp() * logarithm**factor.logs, 0)
        if not isinstance(factor, Custom):
            total = self._sum(inside(factor), AS_POWERS.get(factor.function, 1) if isinstance(factor, Call) else 1)
            if self.is_ordered and isinstance(factor, Call) and factor.function == "sign" and len(total) > 1:
                return (2 * total / (torch.gradient(total.detach())[0].abs() + 1e-300)).clamp(-1, 1)
            return called(torch, factor.function, total) if isinstance(factor, Call) else total
        arguments = {name: self._sum(((term, 1),)).clone() for name, term in columns._arguments[factor.key].items()}
        value = columns.functions[factor.key](**arguments)
        if not isinstance(value, Tensor) or value.shape != self.rows.shape[1:]:
            raise TypeError(f"The function {factor.name!r} must return a torch tensor shaped like its inputs.")
        return value

    def _sum(self, parts: Parts, outer: float = 1) -> Tensor:
        """The value of a sum, with one entry if it is constant. `outer` is the power that it will be raised to."""
        total = None
        for term, weight in parts:
            bases = [(self.base(f, p * outer if len(parts) == 1 else p), p) for f, p in self.columns._ordered(term)]
            powers = [base if p == 1 else base**p for base, p in bases]
            value = reduce(mul, powers) if powers else self.rows.new_ones(1, dtype=torch.float64)
            total = (
                (value if weight == 1 else value * weight) if total is None else torch.add(total, value, alpha=weight)
            )
        return self.rows.new_zeros(1, dtype=torch.float64) if total is None else total


def raw_columns(given: Sequence[str | Term], names: Names, functions: Functions) -> Columns:
    """The columns of these terms, or of their texts, in the data's own units."""
    terms = [item if isinstance(item, frozenset) else names.parse(item) for item in given]
    used = {leaf.key for term in terms for leaf in leaves(term) if isinstance(leaf, Custom)}
    if missing := used - {*functions, *(key.rpartition("/")[2] for key in functions)}:
        raise ValueError(
            f"The function {min(missing)!r} was not saved. Pass it again: Result.load(path, functions=...)."
        )
    return Columns(terms, names, {key: functions[key] for key in functions if key in used}, Frame.identity(names))


def _arguments(name: str, function: Callable[..., Any], names: Names) -> dict[str, Term]:
    """The inputs of a user's function: one for each parameter that has no default."""
    if name.rpartition("/")[2] in (*names.axes, *names.fields):
        raise ValueError(f"The function {name!r} has the name of a field or coordinate. Rename it.")
    plain = names.bare()
    parameters = inspect.signature(function).parameters.values()
    return {p.name: plain.parse(p.name) for p in parameters if p.default is p.empty}
