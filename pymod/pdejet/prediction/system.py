"""A result's equations in first-order form, as functions of NumPy arrays."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdejet.expressions.tree import (
    ONE,
    Call,
    Coordinate,
    Custom,
    Delay,
    Derivative,
    Factor,
    Parts,
    Power,
    called,
    factors_in,
    grouped,
    inside,
    merged,
    sole,
    times,
)
from pdejet.problem.terms import Functions, Names

Formula = Callable[[list[Any]], Any]  # of the values of `Dynamics.leaves`
NO_TIME = "(time)"  # the first axis of a steady system, which no coordinate can be named


class Dynamics:
    """state: each field that has an equation, and its derivatives in time below the highest.
    tops: those highest derivatives, one for each equation.
    leaves: the coordinates, jets and delays that the formulas read, in the order of their values.
    solved: what each top equals, where its equation gives it alone.
    formulas: give the tops if `is_solved`, and otherwise what is left of each equation.
    size: how many products the formulas compute.
    switches: the argument of each `sign`. It turns over its entry in `widths`, so that a solver can follow sticking.
    is_steady: whether there are several axes and no time. `names` then gains one, and each equation gives a rate.
    takes: the place in `names.axes` of each coordinate that the user's functions take.
    """

    def __init__(
        self, equations: list[tuple[Parts, Parts]], names: Names, functions: Functions, hidden: Collection[str] = ()
    ) -> None:
        self.is_steady = names.time is None
        self.takes = {axis: k for k, axis in enumerate(names.axes, self.is_steady)}
        names = replace(names, axes=(NO_TIME, *names.axes), is_steady=False) if self.is_steady else names
        self.names, self.functions, self.time = names, functions, names.axes[0]
        self.leaves: list[Factor] = []
        self._shared: dict[Factor, Formula] = {}
        self.switches: dict[Factor, Formula] = {}
        self.widths: dict[Factor, float] = {}
        whole = [merged(left + times(right, ONE, -1)) for left, right in equations]
        if not all(np.isfinite(weight) for parts in whole for _, weight in parts):
            raise ValueError("The equation has a coefficient that is not finite, so it cannot be simulated.")
        self.tops = self._tops([left for left, _ in equations], whole, hidden)
        self.fields = [top.field for top in self.tops]
        self.state = [Derivative(top.field, top.axes[:n]) for top in self.tops for n in range(len(top.axes))]
        self.solved = [
            parts if self.is_steady else self._solved(parts, top) for parts, top in zip(whole, self.tops, strict=True)
        ]
        self.is_solved = None not in self.solved
        self.formulas = [self._sum(parts or ()) for parts in (self.solved if self.is_solved else whole)]
        self.size = sum(map(len, whole)) + sum(len(inside(factor)) for factor in self._shared)
        self.lags = {leaf: float(self._sum(leaf.lag.parts)([])) for leaf in self.leaves if isinstance(leaf, Delay)}
        jets = [
            leaf.jet if isinstance(leaf, Delay) else leaf for leaf in self.leaves if not isinstance(leaf, Coordinate)
        ]
        self.jets = [jet for jet in jets if isinstance(jet, Derivative)]
        self.inputs = sorted({jet.field for jet in self.jets} - set(self.fields))
        if neutral := [delay for delay in self.lags if delay.jet in self.tops]:
            raise ValueError(f"{names.spell_factor(neutral[0])} delays a highest derivative, and cannot be simulated.")
        for axis, k in self.takes.items() if self.is_steady else ():
            if loose := [field for field in self.fields if self.highest(k, field) not in (2, 4)]:
                raise ValueError(
                    f"A steady field is solved for from its edges, which needs a second or fourth derivative along "
                    f"each axis as the highest, and {loose[0]} has none along {axis}. Use predict instead, or fit "
                    "with time= naming an axis to march along."
                )

    def orders(self, jet: Derivative) -> tuple[int, ...]:
        return tuple(map(jet.axes.count, self.names.axes))

    def in_time(self, jet: Derivative) -> Derivative:
        """Without its derivatives in space."""
        return Derivative(jet.field, (self.time,) * jet.axes.count(self.time))

    def highest(self, axis: int, field: str | None = None) -> int:
        """The highest derivative along that axis, of one field or of any that has an equation."""
        fields = self.fields if field is None else [field]
        return max((self.orders(jet)[axis] for jet in self.jets if jet.field in fields), default=0)

    def _tops(self, lefts: list[Parts], whole: list[Parts], hidden: Collection[str]) -> list[Derivative]:
        """Each equation gets a field of its own that it differentiates in time, and must hold that field's highest.

        Fields on its left side are preferred, and then higher derivatives. The other fields are inputs.
        In a steady system, second and higher derivatives in space take the place of those in time.
        """
        fields = sorted(self.names.fields)

        def order(jet: Derivative) -> int:
            return len(jet.axes) // 2 if self.is_steady else jet.axes.count(self.time)

        def orders(parts: Parts) -> list[int]:
            """The highest of each field, or −1 for one that is absent."""
            jets = _jets(parts)
            return [max((order(jet) for jet in jets if jet.field == f), default=-1) for f in fields]

        held, on_left = np.array(list(map(orders, whole))), np.array(list(map(orders, lefts)))
        ranks = np.stack(np.broadcast_arrays(held > 0, on_left + 1, held + 1, np.arange(len(fields))))
        scores = np.ravel_multi_index(tuple(ranks), (len(whole) * ranks.max() + 1,) * len(ranks)) * (held > 0)
        chosen = dict(zip(*linear_sum_assignment(scores, maximize=True), strict=True))
        if free := [name for name in hidden if name not in (fields[f] for e, f in chosen.items() if held[e, f] > 0)]:
            raise ValueError(
                f"The hidden field {free[0]} has no equation of its own, as a pressure under a constraint has none, "
                "and such a system cannot be solved here. Use predict for the fitted fields. To check another run, "
                "fit it too, and compare the values."
            )
        for e, left in enumerate(lefts):
            if e not in chosen or held[e, chosen[e]] < max(1, held[:, chosen[e]].max()):
                kind = "second" if self.is_steady else "time"
                raise ValueError(
                    f"Only {kind} derivatives can be integrated, and the equation of "
                    f"{self.names.spell(grouped(left)[0])[:80]} is a constraint: it lacks the highest {kind} "
                    "derivative of a field of its own. Use predict instead, or fit the other equations without it."
                )
        return [Derivative(fields[f], (self.time,) * (1 if self.is_steady else held[e, f])) for e, f in chosen.items()]

    def _solved(self, parts: Parts, top: Derivative) -> Parts | None:
        """What the top equals, if it stands alone and no other is in the equation."""
        weight = sum(weight for term, weight in parts if sole(term) == top)
        rest = tuple(part for part in parts if sole(part[0]) != top)
        is_alone = weight and not any(self.in_time(jet) in self.tops for jet in _jets(rest))
        return times(rest, ONE, -1 / weight) if is_alone else None

    def _sum(self, parts: Parts) -> Formula:
        terms = [(w, [(self._formula(f), p) for f, p in self.names.ordered(term)]) for term, w in parts]

        def total(values: list[Any]) -> Any:
            found: Any = np.float64(0)
            for product, factors in terms:
                for factor, power in factors:
                    product = product * (factor(values) if power == 1 else _power(factor(values), power))
                found = found + product
            return found

        return total

    def _formula(self, factor: Factor) -> Formula:
        """One for each factor, however often the chain rule repeats it."""
        if factor not in self._shared:
            formula = self._factor(factor)
            self._shared[factor] = _remembering(formula) if inside(factor) else formula
        return self._shared[factor]

    def _factor(self, factor: Factor) -> Formula:
        if isinstance(factor, Coordinate | Derivative | Delay):
            if factor not in self.leaves:
                self.leaves.append(factor)
            return itemgetter(self.leaves.index(factor))
        if isinstance(factor, Custom):
            return self._custom(factor)
        if isinstance(factor, Power):
            base, exponent, logs = self._sum(factor.base.parts), self._sum(factor.exponent.parts), factor.logs
            return lambda v: np.where((b := base(v)) > 0, b ** exponent(v) * np.log(b) ** logs, 0.0)[()]
        inner = self._sum(inside(factor))
        if not isinstance(factor, Call):
            return inner
        if factor.function == "sign":
            return self._sign(factor, inner)
        if factor.function == "sqrt":
            return lambda values: _power(inner(values), 0.5)
        return lambda values: called(np, factor.function, inner(values))

    def _sign(self, factor: Factor, inner: Formula) -> Formula:
        self.switches[factor] = inner

        def sign(values: list[Any]) -> Any:
            width = self.widths.get(factor)
            return np.tanh(inner(values) / width) if width else np.sign(inner(values))

        return sign

    def _custom(self, factor: Custom) -> Formula:
        import torch

        if (function := self.functions.get(factor.key)) is None:
            raise ValueError(
                f"The function {factor.key!r} was not saved. Pass it again: Result.load(path, functions=...)."
            )
        plain = self.names.bare()
        wanted = [p.name for p in inspect.signature(function).parameters.values() if p.default is p.empty]
        formulas = [self._sum(((plain.parse(name), 1),)) for name in wanted]

        def call(values: list[Any]) -> Any:
            given = np.broadcast_arrays(*(formula(values) for formula in formulas))
            found = function(**{name: torch.tensor(np.ravel(array)) for name, array in zip(wanted, given, strict=True)})
            return found.detach().numpy().reshape(given[0].shape)[()]

        return call


def _remembering(formula: Formula) -> Formula:
    """It is computed once for each list of values."""
    last: list[Any] = [None, None]

    def remembered(values: list[Any]) -> Any:
        if last[0] is not values:
            last[:] = values, formula(values)
        return last[1]

    return remembered


def _jets(parts: Parts) -> list[Derivative]:
    return [factor for factor in factors_in(parts) if isinstance(factor, Derivative)]


def _power(base: Any, power: float) -> Any:
    """A root is 0 below 0, where a solver steps on its way to an empty tank or a dry front."""
    if power > 0 and power != int(power):
        return np.maximum(base, 0.0) ** power
    return base * base * base if power == 3 else base**power  # NumPy's cube of an array is many times slower.
