"""Derivatives of expressions along the axes, by the product and chain rules."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import (
    ONE,
    Call,
    Coordinate,
    Custom,
    Derivative,
    Differential,
    Factor,
    Parts,
    Sum,
    alone,
    inside,
    merged,
    product,
    times,
)

MOST_FACTORS = 5000  # in a derivative that is worked out
SLOPES = {  # f'(a) = weight * g(a)^power, as (weight, g, power)
    "abs": (1, "sign", 1),
    "cos": (-1, "sin", 1),
    "cosh": (1, "sinh", 1),
    "exp": (1, "exp", 1),
    "sign": (0, "sign", 0),
    "sin": (1, "cos", 1),
    "sinh": (1, "cosh", 1),
    "sqrt": (0.5, "sqrt", -1),
    "tan": (1, "cos", -2),
    "tanh": (1, "cosh", -2),
}


class NoDerivative(ValueError):
    """Its text is the cause."""


def differential(inner: Parts, along: tuple[tuple[str, ...], ...], symbols: Symbols) -> Differential:
    parts: Parts = ()
    for axes in along:
        own = inner
        for axis in axes:
            own = differentiate(own, axis, symbols)
            if next(islice(_factors(own), MOST_FACTORS, None), None):
                raise NoDerivative(f"its derivative has more than {MOST_FACTORS} factors; lower the order")
        parts += own
    return Differential(Sum(inner), along, merged(parts))


def differentiate(parts: Parts, axis: str, symbols: Symbols) -> Parts:
    return merged(
        part
        for term, weight in parts
        for factor, power in symbols.ordered(term)
        for part in times(_slope(factor, axis, symbols), product([*term, (factor, -1)]), weight * power)
    )


def _slope(factor: Factor, axis: str, symbols: Symbols) -> Parts:
    if isinstance(factor, Derivative):
        return ((alone(factor.along(axis)), 1),)
    if isinstance(factor, Coordinate):
        return ((ONE, 1),) if factor.name == axis else ()
    if isinstance(factor, Custom):
        raise NoDerivative(f"your function {factor.name!r} has no known derivative; write out its formula instead")
    inner = differentiate(inside(factor), axis, symbols)
    if not isinstance(factor, Call):
        return inner
    if factor.function == "log":
        return times(inner, product((own, -power) for own, power in factor.argument), 1 / factor.multiple)
    weight, function, power = SLOPES[factor.function]
    return times(inner, alone(Call(function, factor.multiple, factor.argument), power), weight)


def _factors(parts: Parts) -> Iterator[Factor]:
    """At every depth."""
    for term, _ in parts:
        for factor, _ in term:
            yield factor
            yield from _factors(inside(factor))
