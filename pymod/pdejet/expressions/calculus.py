"""Derivatives of expressions along the axes or by an unknown, by the product and chain rules."""

from __future__ import annotations

from functools import reduce

from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import (
    ONE,
    Applied,
    Call,
    Coordinate,
    Custom,
    Delay,
    Derivative,
    Differential,
    Factor,
    Parts,
    Power,
    Sum,
    Unknown,
    alone,
    inside,
    leaves,
    length,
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
    "max": (1, "step", 1),
    "step": (0, "step", 0),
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
    def derived(parts: Parts, axis: str) -> Parts:
        if length(derivative := differentiate(parts, axis, symbols)) > MOST_FACTORS:
            raise NoDerivative(f"its derivative has more than {MOST_FACTORS} factors; lower the order")
        return derivative

    parts: Parts = sum((reduce(derived, axes, inner) for axes in along), ())
    lengths, volume = symbols.metric
    for axis, (step, size) in () if along else lengths.items():  # The divergence of the gradient.
        flux = times(derived(inner, axis), product([*volume, *((f, -2 * p) for f, p in step)]), size**-2)
        parts += times(derived(flux, axis), product((f, -p) for f, p in volume))
    return Differential(Sum(inner), along, merged(parts), () if along else (*lengths.items(), volume))


def differentiate(parts: Parts, by: str | Unknown, symbols: Symbols) -> Parts:
    """By an axis, or an unknown."""
    return merged(
        part
        for term, weight in parts
        for factor, power in symbols.ordered(term)
        for part in times(_slope(factor, by, symbols), product([*term, (factor, -1)]), weight * power)
    )


def _slope(factor: Factor, by: str | Unknown, symbols: Symbols) -> Parts:
    def through(parts: Parts, *outer: tuple[Factor, float], weight: float = 1) -> Parts:
        return times(differentiate(parts, by, symbols), product(outer), weight)

    if factor in (by, Coordinate(str(by))):
        return ((ONE, 1),)
    if isinstance(by, Unknown) and by not in leaves(alone(factor)):
        return ()
    match factor:
        case Derivative():
            return ((alone(factor.along(str(by))), 1),)
        case Custom():
            raise NoDerivative(f"your function {factor.name!r} has no known derivative; write out its formula instead")
        case Differential() if isinstance(by, Unknown):
            return ((alone(differential(through(factor.inner.parts), factor.along, symbols)), 1),)
        case Delay(jet, lag):
            later = Delay(jet.along(symbols.axes[0]), lag)
            return ((alone(later), 1),) if by == symbols.axes[0] else through(lag.parts, (later, 1), weight=-1)
        case Applied(name, arguments, along):
            slopes = (Applied(name, arguments, tuple(sorted((*along, i)))) for i in range(len(arguments)))
            return sum((through((part,), (slope, 1)) for part, slope in zip(inside(factor), slopes, strict=True)), ())
        case Power(base, exponent, logs):
            lower = Sum(merged([*exponent.parts, (ONE, -1)]))
            by_base = through(base.parts, (exponent, 1), (Power(base, lower, logs), 1))
            by_logs = through(base.parts, (Power(base, lower, logs - 1), 1), weight=logs) if logs else ()
            return by_base + by_logs + through(exponent.parts, (Power(base, exponent, logs + 1), 1))
    inner = differentiate(inside(factor), by, symbols)
    if not isinstance(factor, Call):
        return inner
    if factor.function == "log":
        return times(inner, product((base, -power) for base, power in factor.argument), 1 / factor.multiple)
    weight, function, power = SLOPES[factor.function]
    return times(inner, alone(Call(function, factor.multiple, factor.argument), power), weight)
