"""The user's choice of candidate terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import combinations_with_replacement
from numbers import Integral, Real
from typing import Any

from pdejet.expressions.parsing import HIGHEST_POWER
from pdejet.problem.terms import Derivative, Names, Term, product

MOST_TERMS = 500
HIGHEST_ORDER = 8


@dataclass(frozen=True)
class Library:
    """The terms that may appear on the right-hand side.

    `Library(degree, order)` is every monomial of the fields up to `degree`, times 1 or one spatial derivative of any
    field up to `order`. Left out, they are 3 and 4 for one field in one space dimension, and less for larger problems.
    Under a left-hand side such as u_tt, it also has u_t.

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

    def expand(self, names: Names, rates: Sequence[Term] = ()) -> list[Term]:
        """Every term once, simplest first. `rates` are the derivatives in time below those on the left."""
        listed = [*(self.terms or ()), *self.extra, *self.functions, *self.keep, *self.known]
        terms = [*self._polynomial(names), *rates] if self.terms is None else []
        terms = list(dict.fromkeys(terms + [names.parse(text) for text in listed]))
        if not terms:
            raise ValueError("The library has no terms. List some in terms, or give degree and order.")
        if len(terms) > MOST_TERMS:
            raise ValueError(f"The library has {len(terms)} terms; the limit is {MOST_TERMS}. List fewer terms.")
        return terms

    def _polynomial(self, names: Names) -> list[Term]:
        fields, space = names.fields, names.axes[1:]

        def size(degree: int, order: int) -> int:
            derivatives = len(fields) * (math.comb(len(space) + order, order) - 1)
            return math.comb(len(fields) + degree, degree) * (1 + derivatives)

        order = self.order if self.order is not None else 4 if len(fields) == len(space) == 1 else 2
        degree = self.degree
        if degree is None:
            degree = next((d for d in (3, 2) if size(d, order) <= (70 if space else 20)), 1)
        if size(degree, order) > MOST_TERMS:
            raise ValueError(
                f"degree={degree} and order={order} give {size(degree, order)} terms for {len(fields)} fields in "
                f"{len(space)} space dimensions; the limit is {MOST_TERMS}. Lower degree or order, or list terms."
            )
        monomials = [m for d in range(degree + 1) for m in combinations_with_replacement(map(Derivative, fields), d)]
        along = [axes for n in range(1, order + 1) for axes in combinations_with_replacement(space, n)]
        derivatives = [(), *((Derivative(name, axes),) for axes in along for name in fields)]
        return [product((f, 1) for f in (*monomial, *last)) for last in derivatives for monomial in monomials]
