"""Terms and equations with the fitted values of one experiment put in, so that they hold no unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pdejet.expressions.curves import Curve
from pdejet.expressions.rewriting import substituted
from pdejet.expressions.tree import ONE, Applied, Coordinate, Factor, Parts, Sum, Term, Unknown, alone, times
from pdejet.problem.terms import Names


def with_values(term: Term, names: Names, parameters: Mapping[str, Any], experiment: int) -> Parts:
    @cache
    def value(leaf: Factor) -> Parts | None:
        if not isinstance(leaf, Unknown | Applied):
            return None
        if leaf.name not in parameters:
            raise ValueError(f"This result has no value for {leaf.name!r}. It has values for {list(parameters)}.")
        fitted = fitted[experiment] if isinstance(fitted := parameters[leaf.name], list) else fitted
        return _cosines(fitted, leaf.arguments) if isinstance(leaf, Applied) else ((ONE, fitted),)

    return substituted(((term, 1),), value, names)


def weighted(parts: Parts, coefficient: float | Curve) -> Parts:
    if not isinstance(coefficient, Curve):
        return times(parts, ONE, coefficient)
    return times(parts, alone(Sum(_cosines(coefficient, [*map(Coordinate, coefficient.basis.arguments)]))))


def _cosines(curve: Curve, arguments: Sequence[Factor]) -> Parts:
    curve.basis.check(arguments)
    return tuple(zip(curve.basis.terms(arguments), curve.weights.tolist(), strict=True))
