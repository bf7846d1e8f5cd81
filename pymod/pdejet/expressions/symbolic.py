"""Terms as SymPy expressions, built from their parts. No text is ever evaluated."""

from __future__ import annotations

from functools import partial
from typing import Any

from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import (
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
    Run,
    Term,
    Unknown,
    inside,
)


def sympy_term(term: Term, symbols: Symbols) -> Any:
    """Fields are functions of the axes, and `d` and `lap` are derivatives that `doit()` works out."""
    import sympy  # A dependency of torch, and slow to load.

    axes = {axis: sympy.Symbol(axis, real=True) for axis in symbols.axes}

    def number(value: float) -> Any:
        return sympy.Integer(int(value)) if value == int(value) else sympy.Float(value)

    def derivative(of: Any, along: tuple[str, ...]) -> Any:
        return sympy.Derivative(of, *(axes[axis] for axis in along)) if along else of

    def total(parts: Parts) -> Any:
        return sympy.Add(*(sympy.Mul(number(w), *(factor(f) ** number(p) for f, p in summand)) for summand, w in parts))

    def factor(part: Factor) -> Any:
        if isinstance(part, Coordinate):
            return axes[part.name]
        if isinstance(part, Custom | Unknown):
            return sympy.Symbol(part.name)
        if isinstance(part, Applied):
            return sympy.Function(part.name)(*map(factor, part.arguments))
        if isinstance(part, Power):
            return factor(part.base) ** factor(part.exponent) * sympy.log(factor(part.base)) ** part.logs
        if isinstance(part, Delay):
            time = axes[symbols.axes[0]]
            return factor(part.jet).subs(time, time - factor(part.lag))
        assert not isinstance(part, Run)
        if isinstance(part, Derivative):
            return derivative(sympy.Function(part.field)(*axes.values()), part.axes)
        if isinstance(part, Differential) and part.along:
            return sympy.Add(*(derivative(total(part.inner.parts), along) for along in part.along))
        if isinstance(part, Call):
            others = {"abs": sympy.Abs, "max": partial(sympy.Max, 0), "step": lambda a: sympy.Heaviside(a, 0)}
            return (others.get(part.function) or getattr(sympy, part.function))(total(inside(part)))
        return total(part.parts)

    return total(((term, 1),))
