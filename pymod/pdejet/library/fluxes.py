"""Terms as derivatives of other terms, so that a weak form can move those derivatives onto its test functions."""

from __future__ import annotations

from pdejet.library.terms import Call, Coordinate, Derivative, Factor, Names, Term, leaves, product

Flux = tuple[float, tuple[int, ...], Term]
PRIMITIVES = {"cos": (1, "sin"), "cosh": (1, "sinh"), "exp": (1, "exp"), "sin": (-1, "cos"), "sinh": (1, "cosh")}


def fluxes(term: Term, names: Names) -> list[Flux]:
    """The term as a sum of weight * d^order(inner), in raw units, with as many derivatives outside as is exact.

    Each order counts derivatives along `names.axes`. A term that is no derivative is its own inner, with order zero.
    """
    for axis in names.axes:
        if found := _primitive(term, axis):
            return _outside(found[0], (axis,), found[1], names)
    return [(1.0, (0,) * len(names.axes), term)]


def _outside(weight: float, axes: tuple[str, ...], term: Term, names: Names) -> list[Flux]:
    """Those of weight * d(term, *axes)."""
    return [
        (weight * own, tuple(n + axes.count(axis) for n, axis in zip(order, names.axes, strict=True)), inner)
        for own, order, inner in fluxes(term, names)
    ]


def _constant(term: Term, axes: tuple[str, ...]) -> Term:
    """The factors that do not vary along the axes."""
    return frozenset(
        item
        for item in term
        if all(isinstance(leaf, Coordinate) and leaf.name not in axes for leaf in leaves(frozenset([item])))
    )


def _primitive(term: Term, axis: str) -> tuple[float, Term] | None:
    """The weight and inner of term = weight * d(inner, axis), where the term is g(f) * d(f, axis) for a jet f."""
    constant = _constant(term, (axis,))
    for slope, power in term:
        if power == 1 and isinstance(slope, Derivative) and axis in slope.axes:
            place = slope.axes.index(axis)
            jet = Derivative(slope.field, slope.axes[:place] + slope.axes[place + 1 :])
            if found := _integral(term - constant - {(slope, power)}, jet):
                return found[0], product([*constant, found[1]])
    return None


def _integral(term: Term, jet: Derivative) -> tuple[float, tuple[Factor, float]] | None:
    """Of a power of the jet, or of a function of it, by the jet."""
    (factor, power), *others = term or [(jet, 0)]
    if others:
        return None
    if factor == jet and power != -1:
        return 1 / (power + 1), (jet, power + 1)
    if isinstance(factor, Call) and factor.function in PRIMITIVES and (factor.argument, power) == ({(jet, 1)}, 1):
        sign, function = PRIMITIVES[factor.function]
        return sign / factor.multiple, (Call(function, factor.multiple, factor.argument), 1)
    return None
