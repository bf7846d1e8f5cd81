"""The unit of each fitted value, by exact dimensional analysis: the parts of a sum are alike, and arguments are pure.

A unit is a linear form: rational powers of the data's symbols and of the units that are sought. Each rule is a form
that must vanish. A written equation may break the rules, as u_t = -u*u_x does in kelvins, since a number that is left
out has a unit too. Rules that contradict each other are dropped, and so are the units that rest on them.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from pdejet.data.units import Powers, factors
from pdejet.expressions.geometry import EARTH, radial
from pdejet.expressions.parsing import Parser
from pdejet.expressions.statements import definitions, statements, written_out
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
    Sum,
    Term,
    Unknown,
    inside,
    leaves,
    product,
)
from pdejet.problem.terms import Names

DEGREES = {"abs": 1, "sqrt": 0.5, "max": 1, "sign": 0, "step": 0}  # of the functions whose argument may have any unit
# Numbers that are taken to have no unit. Any other, such as 9.81, may have one.
PURE = [a / b * math.pi**n for a in range(1, 5) for b in range(1, 5) for n in range(-2, 3)]

ANGLES, RADIUS = ("lat", "lon", "phi", "theta"), "the radius"


class Key(NamedTuple):
    kind: str  # "symbol" of a stated unit, "unstated", "sought", or "rule" to trace a contradiction by
    name: Hashable
    exponents: tuple[Sum, ...] = ()  # the unknown powers that it is raised to


Form = dict[Key, Fraction]


@lru_cache(maxsize=32)
def derived(
    model: Sequence[str],
    equations: Sequence[Sequence[str]],
    names: Names,
    units: Sequence[tuple[str, str]],
    hidden: Collection[str],
) -> dict[str, Powers]:
    """The units that follow: of unknowns and hidden fields by name, and of coefficients by a label such as `u_t: u`.

    `model` has the equations as they were written, and `equations` each left-hand side followed by its terms.
    """
    implied, lengths = _distances(names)
    rules = _Rules(implied | dict(units), names.axes[0], lengths, hidden)
    found = statements(model, names.axes, names.fields) if model else []
    named = definitions(found, names.axes)
    texts = [
        written_out(text, named, names.axes) for item in found if item.kind != "definition" for text in item.equalities
    ]
    for text in [*texts, *(f"{name} = {text}" for name, text in named.items() if name in names.fields)]:
        rules.total(sum(Parser(text, names, True).sides(), ()), leading=1)
    for side, *terms in equations:
        right = [product([*names.parse(term), (Unknown(f"{side}: {term}"), 1)]) for term in terms]
        rules.total(tuple((term, 1) for term in (names.parse(side), *right)), leading=1)
    units_found = {}
    for key, form in _solved([rules.firm, rules.weak]).items():
        rest = {other: -power for other, power in form.items() if other != key and other.kind != "rule"}
        if isinstance(key.name, str) and all(
            other.kind == "symbol" and other.exponents == key.exponents for other in rest
        ):
            units_found[key.name] = {str(other.name): power for other, power in rest.items()}
    return units_found


def _distances(names: Names) -> tuple[dict[str, str], list[str]]:
    """The units that a curved geometry implies, and the names whose units its distances have."""
    space = names.axes[not names.is_steady :] if names.is_curved else ()
    implied = {axis: "°" if axis in ("lat", "lon") else "rad" for axis in space if axis in ANGLES}
    lengths = [axis for axis in space if axis not in ANGLES]
    if names.radius == EARTH and not radial(space):
        return implied | {RADIUS: "km"}, [*lengths, RADIUS]
    return implied, lengths or [RADIUS]


class _Rules:
    """Firm rules hold an unknown or a left-hand side. Weak ones hold only where they contradict nothing."""

    def __init__(self, units: Mapping[str, str], time: str, lengths: Sequence[str], hidden: Collection[str]) -> None:
        """`lengths` are the names whose units a curved geometry's distances have."""
        self.units, self.time, self.lengths, self.hidden = units, time, lengths, hidden
        self.firm: list[Form] = []
        self.weak: list[Form] = []

    def total(self, parts: Parts, leading: int = 0) -> Form:
        if len(parts) == 1:
            return self.part(*parts[0])
        whole = _sought(object())
        for place, (term, weight) in enumerate(parts):
            is_firm = place < leading or any(isinstance(leaf, Unknown | Applied) for leaf in leaves(term))
            if term or abs(weight) == 1:  # The 2 of u - 2 has the unit of u.
                (self.firm if is_firm else self.weak).append(_sum((self.part(term, weight), 1), (whole, -1)))
        return whole

    def part(self, term: Term, weight: float) -> Form:
        is_pure = any(math.isclose(abs(weight), pure) for pure in PURE)
        return _sum(*((self.factor(factor), power) for factor, power in term), (_sought(object()), not is_pure))

    def factor(self, factor: Factor) -> Form:
        match factor:
            case Unknown(name) | Applied(name):
                return _sought(name)
            case Coordinate(name) | Custom(name):
                return self.named(name)
            case Derivative(field, axes):
                return self.per(self.named(field), axes)
            case Sum():
                return self.total(factor.parts)
            case Differential(inner, along):
                each = [self.per({}, axes) for axes in along or [[length] * 2 for length in self.lengths]]
                alike = each[0] if all(per_axes == each[0] for per_axes in each) else _sought(object())
                return _sum((self.total(inner.parts), 1), (alike, 1))
            case Delay(jet, lag):
                self.firm.append(_sum((self.total(lag.parts), 1), (self.named(self.time), -1)))
                return self.factor(jet)
            case Power(base, exponent):
                self.weak.append(self.total(exponent.parts))
                return {
                    key._replace(exponents=(*key.exponents, exponent)): p for key, p in self.total(base.parts).items()
                }
            case Call(function):
                argument = self.total(inside(factor))
                self.weak += [] if function in DEGREES else [argument]
                return _sum((argument, DEGREES.get(function, 0)))
        return {}

    def named(self, name: str) -> Form:
        if name in self.hidden:
            return _sought(name)
        if not self.units.get(name):
            return {Key("unstated", name): Fraction(1)}
        return {Key("symbol", symbol): power for symbol, power in factors(self.units[name]).items()}

    def per(self, form: Form, axes: Sequence[str]) -> Form:
        return _sum((form, 1), *((self.named(axis), -1) for axis in axes))


def _sought(name: Hashable) -> Form:
    return {Key("sought", name): Fraction(1)}


def _sum(*weighted: tuple[Form, float | Fraction]) -> Form:
    total: Form = {}
    for form, weight in weighted:
        for key, power in form.items():
            total[key] = total.get(key, 0) + power * Fraction(weight).limit_denominator(10**6)
    return {key: power for key, power in total.items() if power}


def _solved(tiers: Sequence[Sequence[Form]]) -> dict[Key, Form]:
    """The reduced rows by their pivots. Of rules that contradict each other, all in the latest tier are dropped."""
    rows: dict[Key, Form] = {}
    for tier, forms in enumerate(tiers):
        rules = {Key("rule", (tier, number)): form for number, form in enumerate(forms)}
        while True:
            reduced, blamed = _eliminated(rows, [form | {tag: Fraction(1)} for tag, form in rules.items()])
            if not blamed:
                break
            rules = {tag: form for tag, form in rules.items() if tag not in blamed}
        rows = reduced
    return rows


def _eliminated(rows: dict[Key, Form], forms: Sequence[Form]) -> tuple[dict[Key, Form], set[Key]]:
    """Gauss-Jordan steps. It also gives the keys of what is left of each form that cannot vanish."""
    blamed: set[Key] = set()
    for given in forms:
        form = _sum((given, 1), *((rows[key], -power) for key, power in given.items() if key in rows))
        if pivot := next((key for key in form if key.kind == "sought"), None):
            form = _sum((form, 1 / form[pivot]))
            rows = {key: _sum((row, 1), (form, -row[pivot])) if pivot in row else row for key, row in rows.items()}
            rows[pivot] = form
        elif any(key.kind != "rule" for key in form):
            blamed |= set(form)
    return rows, blamed
