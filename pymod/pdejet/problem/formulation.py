"""A stated problem in symbols: its equations, start, edges, jumps and observations. It knows the data only by name."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pdejet.expressions.statements import Statement
from pdejet.expressions.tree import (
    ONE,
    Coordinate,
    Delay,
    Derivative,
    Parts,
    alone,
    factors_in,
    merged,
    times,
)
from pdejet.problem.terms import Names

Place = Parts | float | None  # an expression, an infinity, or where the samples end


class Equality(NamedTuple):
    """left = right. One that stands for a free start or edge has no statement."""

    left: Parts
    right: Parts
    statement: Statement | None = None

    @property
    def residual(self) -> Parts:
        return merged(self.left + times(self.right, ONE, -1))


class StatedEdge(NamedTuple):
    place: Place
    conditions: list[Equality]


class Jump(NamedTuple):
    state: Derivative
    size: Parts
    times: list[Parts]


def jets_in(parts: Parts) -> list[Derivative]:
    found = (factor.jet if isinstance(factor, Delay) else factor for factor in factors_in(parts))
    return [jet for jet in found if isinstance(jet, Derivative)]


@dataclass(eq=False)
class Formulation:
    """time, space: the axes. A steady problem has no time, and its one axis is its space.
    tops: for each equation, the highest derivative in time that it gives; or its field, if it has none.
    states: the fields, and their derivatives in time below the tops. orders: the highest derivative in space of each.
    start: a condition for each state that changes in time. It holds at `origin`.
    observed: the expression for each field of the data that the model gives. inputs: the data's other fields in it.
    """

    names: Names
    time: str | None
    space: str | None
    equations: list[Equality]
    tops: list[Derivative]
    start: dict[Derivative, Equality] = field(default_factory=dict)
    origin: Parts | None = None
    edges: list[StatedEdge] = field(default_factory=list)
    is_periodic: bool = False
    jumps: list[Jump] = field(default_factory=list)
    observed: dict[str, Parts] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)

    @cached_property
    def states(self) -> list[Derivative]:
        return [Derivative(top.field, top.axes[:n]) for top in self.tops for n in range(len(top.axes) or 1)]

    @cached_property
    def orders(self) -> list[int]:
        jets = [jet for equation in self.equations for jet in jets_in(equation.residual)]
        return [max((self.order(jet) for jet in jets if self.state_of(jet) == s), default=0) for s in self.states]

    def state_of(self, jet: Derivative) -> Derivative:
        """Without its derivatives in space."""
        return Derivative(jet.field, tuple(axis for axis in jet.axes if axis == self.time))

    def order(self, jet: Derivative) -> int:
        """In space."""
        return len(jet.axes) - len(self.state_of(jet).axes)

    @property
    def equalities(self) -> list[Equality]:
        return [*self.equations, *self.start.values(), *(item for edge in self.edges for item in edge.conditions)]

    @property
    def sums(self) -> Iterator[Parts]:
        """Sums whose parts are alike in size."""
        yield from (item.residual for item in self.equalities)
        yield from (Equality(((alone(Derivative(name)), 1),), parts).residual for name, parts in self.observed.items())
        yield from (Equality(((alone(jump.state), 1),), jump.size).residual for jump in self.jumps)
        moments = [*(time for jump in self.jumps for time in jump.times), self.origin]
        yield from (((alone(Coordinate(self.time or "")), 1), *parts) for parts in moments if parts)
