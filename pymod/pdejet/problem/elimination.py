"""Equations without a hidden field that enters them linearly, as the curl takes the pressure out of a flow's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pdejet.expressions.rewriting import derived
from pdejet.expressions.spelling import Symbols
from pdejet.expressions.tree import ONE, Derivative, Differential, Parts, Sum, Term, leaves, merged, sole, times

Operator = dict[tuple[str, ...], float]  # the weight of the derivative along each list of axes


class HiddenEquation(NamedTuple):
    """The equation operator(hidden field) + rest = 0."""

    operator: Operator
    rest: Parts


def separated(sums: Sequence[Parts], field: str) -> list[HiddenEquation] | None:
    """Each equation Σ parts = 0; or None unless all have only numbers times derivatives of this field."""
    found = []
    for parts in sums:
        holding = _opened(tuple(part for part in parts if _holds(part[0], field)), field)
        jets = [(sole(term), weight) for term, weight in holding if _holds(term, field)]
        operator = {jet.axes: weight for jet, weight in jets if isinstance(jet, Derivative)}
        if len(operator) < len(jets):
            return None
        found.append(HiddenEquation(operator, tuple(part for part in (*parts, *holding) if not _holds(part[0], field))))
    return found


def eliminated(equations: Sequence[HiddenEquation], symbols: Symbols) -> list[Parts]:
    """Operators with constant weights commute. So the first that holds the field, applied to any other equation, less
    that one's operator applied to the first, leaves none of it. Derivatives that both share are left out."""
    pivot, *others = (equation for equation in equations if equation.operator)
    found = []
    for other in others:
        every = [Counter(axes) for axes in (*pivot.operator, *other.operator)]
        shared = Counter({axis: min(counts[axis] for counts in every) for axis in symbols.axes})
        one, two = (_applied(a.operator, shared, b.rest, symbols) for a, b in ((pivot, other), (other, pivot)))
        found.append(merged(one + times(two, ONE, -1)))
    return [*found, *(equation.rest for equation in equations if not equation.operator)]


def _applied(operator: Operator, without: Counter[str], parts: Parts, symbols: Symbols) -> Parts:
    found: Parts = ()
    for axes, weight in operator.items():
        along = tuple((Counter(axes) - without).elements())
        for part in parts:
            found += times(derived((part,), (along,), symbols) if along else (part,), ONE, weight)
    return found


def _holds(term: Term, field: str) -> bool:
    return any(isinstance(leaf, Derivative) and leaf.field == field for leaf in leaves(term))


def _opened(parts: Parts, field: str) -> Parts:
    """With the sums and differentials that hold the field written out, where they are whole terms."""
    found: Parts = ()
    for term, weight in parts:
        if isinstance(whole := sole(term), Sum | Differential) and _holds(term, field):
            found += times(_opened(whole.parts, field), ONE, weight)
        else:
            found += ((term, weight),)
    return merged(found)
