"""Terms such as u^2*u_x: their parts, their one spelling, and a parser for every other."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

FUNCTIONS = ("abs", "cos", "cosh", "exp", "log", "sign", "sin", "sinh", "sqrt", "tan", "tanh")
LONGEST_TEXT = 300
HIGHEST_POWER = 12
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"{_NUMBER}|\w+|\*\*|\S")

Equations = dict[str, dict[str, float]]  # the coefficient of each term, by left-hand side
Functions = Mapping[str, Callable[..., Any]]  # that the user gave for terms, by name


@dataclass(frozen=True)
class Coordinate:
    name: str


@dataclass(frozen=True)
class Derivative:
    """A field, differentiated along each of `axes` (sorted). With no axes, the field itself."""

    field: str
    axes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Call:
    """function(multiple * argument)."""

    function: str
    multiple: float
    argument: Term


@dataclass(frozen=True)
class Custom:
    """One of the user's own functions, by name. Where equations mean different ones by it, `side` says whose it is."""

    name: str
    side: str = ""

    @property
    def key(self) -> str:
        """Its place in a dict of the functions of all equations."""
        return f"{self.side}/{self.name}" if self.side else self.name


Factor = Coordinate | Derivative | Call | Custom
Term = frozenset[tuple[Factor, float]]  # factors and their powers; empty for the term 1


def product(factors: Iterable[tuple[Factor, float]]) -> Term:
    """Multiply, merging the powers of equal factors."""
    powers: dict[Factor, float] = {}
    for factor, power in factors:
        powers[factor] = powers.get(factor, 0) + power
    return frozenset((factor, power) for factor, power in powers.items() if power)


def leaves(term: Term) -> Iterator[Factor]:
    """The factors of a term, looking inside calls."""
    for factor, _ in term:
        yield from leaves(factor.argument) if isinstance(factor, Call) else [factor]


def scoped(term: Term, side: str, keys: Container[str]) -> Term:
    """The term as the equation of `side` means it: with that equation's own functions, where `keys` has any."""

    def own(factor: Factor) -> Factor:
        if isinstance(factor, Call):
            return replace(factor, argument=scoped(factor.argument, side, keys))
        return mine if isinstance(factor, Custom) and (mine := replace(factor, side=side)).key in keys else factor

    return frozenset((own(factor), power) for factor, power in term)


@dataclass(frozen=True)
class Names:
    """The names that terms may use."""

    axes: tuple[str, ...]  # time first
    fields: tuple[str, ...]
    custom: tuple[str, ...] = ()

    def parse(self, text: str) -> Term:
        if not isinstance(text, str):
            raise TypeError(f"A term must be text such as 'u*u_x', not {text!r}. Pass functions in functions=.")
        return _Parser(self, text).whole()

    def ordered(self, term: Term) -> list[tuple[Factor, float]]:
        def key(item: tuple[Factor, float]) -> tuple[int, int, str]:
            factor = item[0]
            kind = (Coordinate, Derivative, Call, Custom).index(type(factor))
            return len(factor.axes) if isinstance(factor, Derivative) else 0, kind, self.spell_factor(factor)

        return sorted(term, key=key)

    def spell(self, term: Term) -> str:
        parts = [self.spell_factor(f) + ("" if p == 1 else f"^{p:.15g}") for f, p in self.ordered(term)]
        return "*".join(parts) or "1"

    def spell_factor(self, factor: Factor) -> str:
        if isinstance(factor, Call):
            multiple = {1: "", -1: "-"}.get(factor.multiple, f"{factor.multiple:.15g}*")  # type: ignore[call-overload]
            return f"{factor.function}({multiple}{self.spell(factor.argument)})"
        if not isinstance(factor, Derivative):
            return factor.name
        if not factor.axes:
            return factor.field
        short = f"{factor.field}_{''.join(factor.axes)}"
        taken = short in (*self.axes, *self.fields, *self.custom)
        if taken or "_" in factor.field or any(len(axis) > 1 for axis in factor.axes):
            return f"d({', '.join((factor.field, *factor.axes))})"
        return short


class _Parser:
    def __init__(self, names: Names, text: str) -> None:
        self.names, self.text = names, text
        if len(text) > LONGEST_TEXT:
            raise ValueError(f"A term is {len(text)} characters long; the limit is {LONGEST_TEXT}.")
        self.tokens = _TOKEN.findall(text.replace("·", "*"))[::-1]

    def fail(self, cause: str) -> NoReturn:
        raise ValueError(
            f"Cannot read the term {self.text!r}: {cause}. A term is a product such as u^2*u_x, x*u or sin(u), of the "
            f"fields {list(self.names.fields)}, their derivatives, and the coordinates {list(self.names.axes)}."
        )

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in wanted else None

    def next(self) -> str:
        return self.tokens.pop() if self.tokens else self.fail("it ends too soon")

    def expect(self, wanted: str) -> None:
        if (token := self.next()) != wanted:
            self.fail(f"expected {wanted!r} but found {token!r}")

    def whole(self) -> Term:
        multiple, term = self.product()
        if self.tokens:
            self.fail(f"unexpected {self.tokens[-1]!r}")
        if multiple != 1:
            self.fail("it has a coefficient; leave that out, or give it in known=")
        return term

    def product(self) -> tuple[float, Term]:
        multiple, factors = -1.0 if self.take("-") else 1.0, []
        operator: str | None = "*"
        while operator:
            sign, token = 1 if operator == "*" else -1, self.next()
            if re.fullmatch(_NUMBER, token):
                multiple *= (float(token) or self.fail("it is zero")) ** sign
            else:
                factors.append((self.factor(token), sign * self.power()))
            operator = self.take("*", "/")
        term = product(factors)
        if any(abs(power) > HIGHEST_POWER for _, power in term):
            self.fail(f"the highest power allowed is {HIGHEST_POWER}")
        return multiple, term

    def power(self) -> float:
        if not self.take("^", "**"):
            return 1
        sign, token = -1 if self.take("-") else 1, self.next()
        return sign * float(token) if re.fullmatch(_NUMBER, token) else self.fail(f"the power {token!r} is no number")

    def factor(self, name: str) -> Factor:
        if self.take("("):
            return self.call(name)
        if name in self.names.fields:
            return Derivative(name)
        if name in self.names.axes:
            return Coordinate(name)
        if name in self.names.custom:
            return Custom(name)
        field, _, suffix = name.rpartition("_")
        return self.derivative(Derivative(field or name), suffix if field else "")

    def call(self, name: str) -> Factor:
        if name in ("re", "im"):
            field = f"{name}({self.next()})"
            self.expect(")")
            suffix = self.next()[1:] if self.tokens and self.tokens[-1].startswith("_") else ""
            return self.derivative(Derivative(field), suffix)
        if name == "d":
            inner, axes = self.factor(self.next()), []
            while self.take(","):
                axes.append(self.next())
            self.expect(")")
            return self.derivative(inner, axes)
        if name not in FUNCTIONS:
            self.fail(f"{name!r} is not one of the functions {', '.join(FUNCTIONS)}")
        multiple, argument = self.product()
        self.expect(")")
        return Call(name, multiple, argument)

    def derivative(self, of: Factor, axes: Iterable[str]) -> Derivative:
        if not isinstance(of, Derivative):
            self.fail("only fields have derivatives")
        if of.field not in self.names.fields:
            self.fail(f"there is no field {of.field!r}")
        if isinstance(axes, str) and axes in self.names.axes and not set(axes) <= set(self.names.axes):
            axes = [axes]
        for axis in axes:
            if axis not in self.names.axes:
                self.fail(f"there is no coordinate {axis!r}")
        return Derivative(of.field, tuple(sorted((*of.axes, *axes))))
