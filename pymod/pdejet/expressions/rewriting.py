"""Expressions with something put in place of their unknowns, and as coefficients times columns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product as combinations

from pdejet.expressions.calculus import differential
from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import (
    ONE,
    Applied,
    Call,
    Delay,
    Derivative,
    Differential,
    Factor,
    Parts,
    Power,
    Run,
    Sum,
    Term,
    Unknown,
    alone,
    grouped,
    is_constant,
    leaves,
    merged,
    product,
    sole,
    times,
)

MOST_PARTS = 2000  # of an expression that is multiplied out


def substituted(parts: Parts, new: Callable[[Factor], Parts | None], symbols: Symbols) -> Parts:
    """With `new(leaf)` in place of each leaf for which that is not None."""

    def rewritten(factor: Factor) -> Parts:
        if (given := new(factor)) is not None:
            return given
        if all(new(leaf) is None for leaf in leaves(alone(factor))):
            return ((alone(factor), 1),)
        match factor:
            case Call(function, multiple, argument):
                term, weight = grouped(substituted(((argument, multiple),), new, symbols))
                factor = Call(function, weight, term)
            case Power(base, exponent, _):
                factor = replace(factor, base=Sum(rewritten(base)), exponent=Sum(rewritten(exponent)))
            case Delay(jet, lag):
                factor = Delay(jet, Sum(rewritten(lag)))
            case Differential():
                return derived(rewritten(factor.inner), factor.along, symbols)
            case Sum():
                return substituted(factor.parts, new, symbols)
        return ((alone(factor), 1),)

    found = []
    for term, weight in parts:
        factors: list[tuple[Factor, float]] = []
        for factor, power in symbols.ordered(term):
            new_term, size = grouped(inner := rewritten(factor))
            if power != int(power) and (size < 0 or not sole(new_term)):
                new_term, size = alone(Sum(inner)), 1
            factors += [(part, power * exponent) for part, exponent in new_term]
            weight *= size**power
        found.append((product(factors), weight))
    return merged(found)


def expanded(parts: Parts, symbols: Symbols, is_wanted: Callable[[Factor], bool] = is_constant) -> Parts:
    """Multiplied out, as far as that brings unknowns to the front. Derivatives let the wanted factors through."""

    def opened(factor: Factor, power: float) -> list[Parts]:
        holds = any(isinstance(leaf, Unknown | Applied) for leaf in leaves(alone(factor)))
        if not (holds and isinstance(factor, Sum | Differential) and power == int(power) > 0) or is_constant(factor):
            return [((alone(factor, power), 1),)]
        if isinstance(factor, Sum):
            return [expanded(factor.parts, symbols, is_wanted)] * int(power)
        inner = expanded(factor.inner.parts, symbols, is_wanted)
        pulled = [(split(term, lambda f: is_wanted(f) or isinstance(f, Run)), weight) for term, weight in inner]
        outside = (times(derived(((rest, 1),), factor.along, symbols), front, w) for (front, rest), w in pulled)
        return [sum(outside, ())] * int(power)

    found = []
    for term, weight in parts:
        sums = [opened_sum for item in symbols.ordered(term) for opened_sum in opened(*item)]
        if math.prod(map(len, sums)) > MOST_PARTS:
            raise ValueError(f"Multiplied out, {symbols.spell(term)[:60]} has over {MOST_PARTS} parts. Simplify it.")
        for chosen in combinations(*sums):
            whole = product(item for part, _ in chosen for item in part)
            runs = {factor for factor, _ in whole if isinstance(factor, Run)}
            if len(runs) < 2:
                whole = frozenset((f, 1 if f in runs else p) for f, p in whole)
                found.append((whole, weight * math.prod(w for _, w in chosen)))
    return merged(found)


def split(term: Term, is_first: Callable[[Factor], bool] = is_constant) -> tuple[Term, Term]:
    """Its coefficient and its column."""
    first = frozenset(item for item in term if is_first(item[0]))
    return first, term - first


def derived(inner: Parts, along: tuple[tuple[str, ...], ...], symbols: Symbols) -> Parts:
    """As `differential`, but a plain derivative of a field stays plain."""
    term, weight = grouped(inner)
    if isinstance(jet := sole(term), Derivative) and len(along) == 1:
        return ((alone(jet.along(*along[0])), weight),)
    factor = differential(inner, along, symbols)
    return ((alone(factor), 1),) if factor.parts and term != ONE else ()
