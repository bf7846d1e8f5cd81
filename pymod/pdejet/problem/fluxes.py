"""Terms as derivatives of other terms, so that a weak form can move those derivatives onto its test functions."""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import product as combinations

from pdejet.expressions.calculus import SLOPES
from pdejet.expressions.tree import (
    REMEMBERED,
    Call,
    Coordinate,
    Derivative,
    Differential,
    Factor,
    Parts,
    Run,
    Sum,
    Term,
    Unknown,
    alone,
    inside,
    leaves,
    merged,
    product,
    sole,
    times,
)
from pdejet.problem.terms import Names

Flux = tuple[float, tuple[int, ...], Term]
MOST_PARTS = 64  # A product of sums that has more is not multiplied out.


@lru_cache(REMEMBERED)
def fluxes(term: Term, names: Names) -> list[Flux]:
    """The term as a sum of weight * d^order(inner), in raw units, with as many derivatives outside as is exact.

    Each order counts derivatives along `names.axes`. Sums are split into their parts. A term that is no derivative is
    its own inner, with order zero.
    """
    for factor, power in term:
        if isinstance(factor, Differential) and factor.along and power == 1:
            constant = _constant(term, sum(factor.along, ()))
            if term - constant == alone(factor):
                return _outside(times(factor.inner.parts, constant), factor.along, names)
    if (parts := _multiplied(term, names)) is not None:
        return _outside(parts, ((),), names)
    for axis in names.axes:
        if parts := _primitive(term, axis):
            return _outside(parts, ((axis,),), names)
    return [(1.0, (0,) * len(names.axes), term)]


def _outside(parts: Parts, along: tuple[tuple[str, ...], ...], names: Names) -> list[Flux]:
    """The fluxes of the sum of d(parts, *axes), for the axes in `along`."""
    found = merged(
        ((tuple(n + axes.count(axis) for n, axis in zip(order, names.axes, strict=True)), inner), weight * share)
        for term, weight in parts
        for share, order, inner in fluxes(term, names)
        for axes in along
    )
    return [(weight, order, inner) for (order, inner), weight in found]


def _multiplied(term: Term, names: Names) -> Parts | None:
    """The term with its sums multiplied out, or else its differentials. None if it has none, or too many parts."""
    for kind in (Sum, Differential):
        opened = [(f, p) for f, p in names.ordered(term) if isinstance(f, kind) and _opens(f, p)]
        if opened and (sole(term) or _count(term) <= MOST_PARTS):
            rest = term.difference(opened)
            return merged(
                (product([*rest, *(item for part, _ in chosen for item in part)]), math.prod(w for _, w in chosen))
                for chosen in combinations(*(inside(f) for f, p in opened for _ in range(int(p))))
            )
    return None


def _opens(factor: Factor, power: float) -> bool:
    return isinstance(factor, Sum | Differential) and power > 0 and power == int(power)


def _count(term: Term) -> int:
    """How many parts the term has when multiplied out, counted up to one more than the limit."""
    counts = (sum(_count(part) for part, _ in inside(f)) ** int(p) for f, p in term if _opens(f, p))
    return min(math.prod(counts), MOST_PARTS + 1)


def _constant(term: Term, axes: tuple[str, ...]) -> Term:
    """The factors that do not vary along the axes."""
    return frozenset(
        (factor, power)
        for factor, power in term
        if all(
            isinstance(leaf, Unknown | Run) or (isinstance(leaf, Coordinate) and leaf.name not in axes)
            for leaf in leaves(alone(factor))
        )
    )


def _primitive(term: Term, axis: str) -> Parts:
    """What the term is the derivative of, if it is g(f) * d(f, axis) for a jet f. Empty otherwise."""
    constant = _constant(term, (axis,))
    for slope, power in term:
        if power == 1 and isinstance(slope, Derivative) and axis in slope.axes:
            place = slope.axes.index(axis)
            jet = Derivative(slope.field, slope.axes[:place] + slope.axes[place + 1 :])
            (factor, exponent), *others = term - constant - alone(slope) or [(jet, 0)]
            if not others and (parts := _integral(factor, exponent, jet)):
                return times(parts, constant)
    return ()


def _integral(factor: Factor, power: float, jet: Derivative) -> Parts:
    """The integral of factor^power by the jet. It is empty if it is not known."""
    if factor == jet and power != -1:
        return ((alone(jet, power + 1), 1 / (power + 1)),)
    if isinstance(factor, Call) and sole(factor.argument) == jet:
        for function, (weight, *slope) in SLOPES.items():
            if slope == [factor.function, power]:
                return ((alone(Call(function, factor.multiple, factor.argument)), 1 / (weight * factor.multiple)),)
    return ()
