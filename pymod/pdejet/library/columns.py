"""From a surrogate's jets to the rows that the library ops multiply, and between scaled and raw units."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.library.terms import Call, Coordinate, Custom, Derivative, Factor, Functions, Names, Term, leaves, scoped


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
    """

    def __init__(
        self,
        terms: Sequence[Term],
        names: Names,
        functions: Functions,
        scale: Frame,
        orders: Sequence[tuple[int, ...]] = (),
    ) -> None:
        self.terms, self.names, self.functions, self.scale = list(terms), names, functions, scale
        self._arguments = {name: _arguments(name, function, names) for name, function in functions.items()}
        used = [leaf for term in terms for leaf in leaves(term)]
        if missing := [leaf.name for leaf in used if isinstance(leaf, Custom) and leaf.key not in functions]:
            raise ValueError(
                f"The function {missing[0]!r} differs between the equations, so only their own terms can use it. Give "
                "each function a name of its own."
            )
        used += [leaf for inputs in self._arguments.values() for term in inputs.values() for leaf in leaves(term)]
        wanted = [self._order(leaf) for leaf in used if isinstance(leaf, Derivative)]
        self.orders = ops.closure([(0,) * len(names.axes), *wanted, *orders])
        self._subsets: dict[tuple[int, ...], Columns] = {}
        self._jet_units = scale.jet_units(self.orders).ravel()
        self._computed: dict[tuple[Factor, float], int] = {}
        products = [[row for item in names.ordered(term) for row in self._rows(*item)] for term in terms]
        self.factors_and_fields = ops.factor_table(products + [[self._row(Derivative(f))] for f in names.fields])
        self.factors = self.factors_and_fields[: len(terms)]
        last = torch.full((len(terms), 1), len(self._jet_units) + len(self._computed), dtype=torch.int32)
        self.weighted_factors = torch.cat([self.factors, last], dim=1)  # Every term times one more row.
        self.units = np.array([math.prod(self._unit(factor) ** power for factor, power in term) for term in terms])

    @property
    def is_computed(self) -> bool:
        """Whether any row is more than a jet."""
        return bool(self._computed)

    def subset(self, indices: tuple[int, ...]) -> Columns:
        """Those terms alone, from the same jets."""
        if indices not in self._subsets:
            terms = [self.terms[k] for k in indices]
            self._subsets[indices] = Columns(terms, self.names, self.functions, self.scale, self.orders)
        return self._subsets[indices]

    def conversion(self, frame: Frame) -> tuple[Tensor, Tensor]:
        """The gain and offset, each (rows, 1), that take jets in `frame` to rows."""
        offset = np.zeros((len(self.names.fields), len(self.orders)))
        offset[:, 0] = frame.shift / self.scale.spread
        gain = frame.jet_units(self.orders).ravel() / self._jet_units
        return torch.from_numpy(gain[:, None]), torch.from_numpy(offset.reshape(-1, 1))

    def rows(self, jets: Tensor, conversion: tuple[Tensor, Tensor] | None, inputs: Tensor, frame: Frame) -> Tensor:
        """From jets (fields, channels, points) at `inputs`: those, then the coordinates, functions and odd powers."""
        rows = jets.flatten(0, 1)
        rows = rows if conversion is None else torch.addcmul(conversion[1], rows, conversion[0])
        if not self._computed:
            return rows

        def raw(factor: Factor) -> Tensor:
            if isinstance(factor, Derivative):
                return rows[self._row(factor)].double() * self._unit(factor)
            if isinstance(factor, Coordinate):
                axis = self.names.axes.index(factor.name)
                return inputs[:, axis].double() * frame.half[axis] + frame.centre[axis]
            if isinstance(factor, Call):
                return getattr(torch, factor.function)(factor.multiple * raw_term(factor.argument))
            value = self.functions[factor.key](**{k: raw_term(t) for k, t in self._arguments[factor.key].items()})
            if not isinstance(value, Tensor) or value.shape != rows.shape[1:]:
                raise TypeError(f"The function {factor.name!r} must return a torch tensor shaped like its inputs.")
            return value

        def raw_term(term: Term) -> Tensor:
            one = rows.new_ones(rows.shape[1], dtype=torch.float64)
            return math.prod((raw(factor) ** power for factor, power in self.names.ordered(term)), start=one)

        computed = [(raw(factor) / self._unit(factor)) ** power for factor, power in self._computed]
        return torch.cat([rows, torch.stack(computed).to(rows.dtype)])

    def require_finite(self, gram: Tensor) -> None:
        """Raise, naming the term, if a column is not finite."""
        for term, square in zip(self.terms, gram.diagonal().tolist(), strict=False):
            if not math.isfinite(square):
                raise ValueError(
                    f"The term {self.names.spell(term)} is not finite everywhere on the fitted surface. Remove it from "
                    "the library, or rewrite it so that it is defined a little beyond the range of the data."
                )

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
        return float(self.scale.half[self.names.axes.index(factor.name)]) if isinstance(factor, Coordinate) else 1.0


def raw_columns(texts: Sequence[str], names: Names, functions: Functions, sides: Sequence[str] = ()) -> Columns:
    """Terms in the data's own units. `sides` names the equation of each, if they belong to equations."""
    terms = [scoped(names.parse(text), side, functions) for text, side in zip_longest(texts, sides, fillvalue="")]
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
    plain = Names(names.axes, names.fields)
    parameters = inspect.signature(function).parameters.values()
    return {p.name: plain.parse(p.name) for p in parameters if p.default is p.empty}
