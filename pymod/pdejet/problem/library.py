"""The user's choice of candidate terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import combinations_with_replacement, islice
from itertools import product as pairs
from numbers import Integral, Real
from typing import Any

from pdejet.expressions.geometry import radial
from pdejet.expressions.parsing import HIGHEST_POWER
from pdejet.expressions.tree import ONE, Coordinate, alone, inside, is_plain, leaves
from pdejet.problem.terms import Derivative, Names, Term, product

MOST_TERMS = 500
HIGHEST_ORDER = 8


@dataclass(frozen=True)
class Library:
    """The terms that may appear on the right-hand side.

    `Library(degree, order)` is every monomial of the fields up to `degree`, times 1 or one spatial derivative of any
    field up to `order`. Left out, they are 3 and 4 for one field in one space dimension, and less for larger problems.
    Under a left-hand side such as u_tt, it also has u_t, and along a radius, u_r/r. In a curved geometry, `lap` takes
    the place of the second derivatives.

    extra: more terms, such as "sin(u)", "x*u_x", "u*(1 - u/1700)", "d(u^2, x, x)" or "lap(u)".
    terms: exactly these terms, in place of `degree` and `order`.
    keep: terms that are always in the equation.
    known: terms whose coefficient is given.
    functions: terms computed by torch functions, by name. A function's parameters name its inputs, which come in the
        data's own units: `{"uptake": lambda u, x: u / (1 + x * x)}`. Other terms may use the name as a factor.
    unknowns: names in the terms that are numbers to fit, such as "K" in "u/(K + u)".
    varying: coordinates along which a coefficient may vary. It does only where the data demand it.
    """

    degree: int | None = None
    order: int | None = None
    extra: Sequence[str] = ()
    _: KW_ONLY
    terms: Sequence[str] | None = None
    keep: Sequence[str] = ()
    known: Mapping[str, float] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    unknowns: Sequence[str] = ()
    varying: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, value, most in (("degree", self.degree, HIGHEST_POWER), ("order", self.order, HIGHEST_ORDER)):
            if value is not None and not (isinstance(value, Integral) and 0 <= value <= most):
                raise ValueError(f"{name} must be a whole number from 0 to {most}, not {value!r}.")
            if value is not None and self.terms is not None:
                raise ValueError(f"Give either terms or {name}. To add terms to a polynomial library, use extra.")
        for name in ("extra", "terms", "keep", "unknowns", "varying"):
            if isinstance(text := getattr(self, name), str):
                raise TypeError(f"{name} must be a list. Write {name}=[{text!r}].")
        for name in self.unknowns:
            if not (isinstance(name, str) and name.isidentifier()):
                raise TypeError(f"unknowns must list plain names, but has {name!r}.")
        for term, coefficient in self.known.items():
            if not (isinstance(coefficient, Real) and math.isfinite(coefficient)):
                raise ValueError(f"The known coefficient of {term!r} must be a finite number, not {coefficient!r}.")
        for name, function in self.functions.items():
            if not (name.isidentifier() and callable(function)):
                raise TypeError(f"functions must map plain names to functions, but has {name!r}: {function!r}.")

    def expand(self, names: Names, rates: Sequence[Term] = (), side: Term = ONE) -> list[Term]:
        """Every term once, simplest first. `rates` are the derivatives in time below those on the left `side`."""
        listed = [*(self.terms or ()), *self.extra, *self.functions, *self.keep, *self.known]
        terms = [*self._polynomial(names), *rates] if self.terms is None else []
        terms = [term for term in terms if not repeats(term, side, names)]
        terms = list(dict.fromkeys(terms + [names.parse(text) for text in listed]))
        if not terms:
            raise ValueError("The library has no terms. List some in terms, or give degree and order.")
        if len(terms) > MOST_TERMS:
            raise ValueError(f"The library has {len(terms)} terms; the limit is {MOST_TERMS}. List fewer terms.")
        return terms

    def _polynomial(self, names: Names) -> list[Term]:
        fields, space = names.fields, names.space
        order = self.order
        if order is None:
            order = 4 if len(fields) == len(space) == 1 and not names.is_curved else 2
        slopes = list(islice(_slopes(names, order), MOST_TERMS))

        def size(degree: int) -> int:
            return math.comb(len(fields) + degree, degree) * (1 + len(slopes))

        degree = self.degree
        if degree is None:
            degree = next((d for d in (3, 2) if size(d) <= (70 if space else 20)), 1)
        if size(degree) > MOST_TERMS:
            raise ValueError(
                f"degree={degree} and order={order} give {size(degree)} terms for {len(fields)} fields in "
                f"{len(space)} space dimensions; the limit is {MOST_TERMS}. Lower degree or order, or list terms."
            )
        monomials = [m for d in range(degree + 1) for m in combinations_with_replacement(map(Derivative, fields), d)]
        terms = (product([*((f, 1) for f in monomial), *slope]) for slope in [ONE, *slopes] for monomial in monomials)
        return [term if is_plain(term) else names.parse(names.spell(term)) for term in terms]


def repeats(term: Term, side: Term, names: Names) -> bool:
    """Whether it holds the highest derivative of a steady equation's left side. Such terms could add up to that."""
    jets = [] if names.time else [leaf for leaf in leaves(side) if isinstance(leaf, Derivative)]
    return bool(jets) and min(jets, key=lambda jet: (-len(jet.axes), jet.axes, jet.field)) in leaves(term)


def _slopes(names: Names, order: int) -> Iterator[Term]:
    """The fields' derivatives in space. In a curved geometry, they are those along each axis, the same by distance
    instead of by angle, and powers of the Laplacian. A radius also gets the slope of a flow from its centre."""
    out = radial(names.space)
    for n in range(1, (min(order, 1) if names.is_curved else order) + 1):
        for axes, name in pairs(combinations_with_replacement(names.space, n), names.fields):
            yield alone(Derivative(name, axes))
    for axis, name in pairs(names.space if order else (), names.fields):
        step = alone(Coordinate(axis)) if axis == out else names.metric.lengths[axis][0]
        if step:
            yield product([(Derivative(name, (axis,)), 1), *((factor, -power) for factor, power in step)])
    for n, name in pairs(range(1, order // 2 + 1) if names.is_curved and names.space else (), names.fields):
        (whole, _), *_ = names.parse("lap(" * n + name + ")" * n)
        yield inside(whole)[0][0]
