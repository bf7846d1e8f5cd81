"""The parts of an expression. A term is a product of factors, some of which hold other terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

# `step` is 1 above 0, and else 0. `max` is the larger of its argument and 0; a `max` or `min` of two is reduced to it.
FUNCTIONS = ("abs", "cos", "cosh", "exp", "log", "max", "sign", "sin", "sinh", "sqrt", "step", "tan", "tanh")
Key = TypeVar("Key")


@dataclass(frozen=True)
class Unknown:
    """A number to be fitted."""

    name: str


@dataclass(frozen=True)
class Run:
    """1 in one experiment, and 0 in the others. No text spells it."""

    number: int


@dataclass(frozen=True)
class Coordinate:
    name: str


@dataclass(frozen=True)
class Derivative:
    """A field, differentiated along each of `axes` (sorted). With no axes, the field itself."""

    field: str
    axes: tuple[str, ...] = ()

    def along(self, *axes: str) -> Derivative:
        return Derivative(self.field, tuple(sorted((*self.axes, *axes))))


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


@dataclass(frozen=True)
class Sum:
    """Terms and their weights, in brackets. A whole term that is no plain product is one of these, with its `text`.

    Neither the text nor the order of the parts tells two sums apart.
    """

    parts: Parts = field(compare=False)
    text: str = field(default="", compare=False)
    unordered: frozenset[tuple[Term, float]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "unordered", frozenset(self.parts))


@dataclass(frozen=True)
class Differential:
    """The sum of d(inner, *axes) for the axes in `along`: one entry for `d`, and one for each space axis for `lap`.

    `along` is empty for the `lap` of a curved geometry. `parts` is the same, worked out by the product and chain
    rules.
    """

    inner: Sum
    along: tuple[tuple[str, ...], ...]
    parts: Parts = field(compare=False, repr=False)
    geometry: tuple[Any, ...] = ()  # what tells one curved geometry from another


@dataclass(frozen=True)
class Power:
    """base^exponent · log(base)^logs, for an exponent that holds an unknown. It is 0 where the base is not positive."""

    base: Sum
    exponent: Sum
    logs: int = 0


@dataclass(frozen=True)
class Applied:
    """An unknown function of coordinates or fields, differentiated by the arguments whose places are `along`."""

    name: str
    arguments: tuple[Coordinate | Derivative, ...]
    along: tuple[int, ...] = ()


@dataclass(frozen=True)
class Delay:
    """A field or its derivative, as it was a constant `lag` earlier."""

    jet: Derivative
    lag: Sum


Factor = Unknown | Run | Applied | Coordinate | Derivative | Call | Custom | Power | Delay | Sum | Differential
Term = frozenset[tuple[Factor, float]]  # factors and their powers; empty for the term 1
Parts = tuple[tuple[Term, float], ...]  # terms and their weights; empty for 0
ONE: Term = frozenset()
REMEMBERED = 1 << 14  # terms whose analyses are kept: the modes of a function are asked about again and again


def called(module: Any, function: str, argument: Any) -> Any:
    """One of `FUNCTIONS`, on an array of NumPy or of torch."""
    if function == "step":
        return module.sign(argument).clip(min=0)
    return argument.clip(min=0) if function == "max" else getattr(module, function)(argument)


def merged(items: Iterable[tuple[Key, float]]) -> tuple[tuple[Key, float], ...]:
    """Add up the numbers of equal keys, and drop those that come to 0."""
    totals: dict[Key, float] = {}
    for key, number in items:
        totals[key] = totals.get(key, 0) + number
    return tuple((key, total) for key, total in totals.items() if total)


def product(factors: Iterable[tuple[Factor, float]]) -> Term:
    """Multiply, merging the powers of equal factors."""
    return frozenset(merged(factors))


def alone(factor: Factor, power: float = 1) -> Term:
    return product([(factor, power)])


def sole(term: Term) -> Factor | None:
    """The factor that is the whole term, if there is one."""
    return next((factor for factor, power in term if power == len(term) == 1), None)


def times(parts: Parts, term: Term, weight: float = 1) -> Parts:
    return tuple((product([*part, *term]), weight * share) for part, share in parts)


def grouped(parts: Parts) -> tuple[Term, float]:
    """As one term and its weight."""
    return parts[0] if len(parts) == 1 else (alone(Sum(parts)), 1) if parts else (ONE, 0)


def bare(whole: Sum) -> Factor:
    """The name that it holds, if that is all, and so needs no brackets."""
    term, weight = grouped(whole.parts)
    return factor if weight == 1 and isinstance(factor := sole(term), Unknown | Coordinate | Derivative) else whole


def inside(factor: Factor) -> Parts:
    """What a factor is computed from: its arguments, or the parts of a sum or differential."""
    match factor:
        case Sum() | Differential():
            return factor.parts
        case Call():
            return ((factor.argument, factor.multiple),)
        case Power():
            return factor.base.parts + factor.exponent.parts
        case Applied():
            return tuple((alone(argument), 1) for argument in factor.arguments)
        case Delay():
            return factor.lag.parts
    return ()


def factors_in(parts: Parts) -> Iterator[Factor]:
    """At every depth, and each once. The chain rule repeats whole sums, which are so walked only once."""
    seen: set[Factor] = set()

    def walk(parts: Parts) -> Iterator[Factor]:
        for term, _ in parts:
            for factor, _ in term:
                if factor not in seen:
                    seen.add(factor)
                    yield factor
                    yield from walk(inside(factor))

    return walk(parts)


def length(parts: Parts) -> int:
    """How many factors it has when written out, at every depth and with every repeat."""
    lengths: dict[Factor, int] = {}

    def total(parts: Parts) -> int:
        for factor in (factor for term, _ in parts for factor, _ in term if factor not in lengths):
            lengths[factor] = 1 + total(inside(factor))
        return sum(lengths[factor] for term, _ in parts for factor, _ in term)

    return total(parts)


@lru_cache(REMEMBERED)
def leaves(term: Term) -> tuple[Factor, ...]:
    """The factors that a term is computed from and that have values of their own, at every depth."""
    return tuple(f for f in factors_in(((term, 1),)) if not isinstance(f, Sum | Differential | Call | Power))


def unknowns_in(term: Term) -> list[str]:
    return sorted({leaf.name for leaf in leaves(term) if isinstance(leaf, Unknown)})


def is_constant(factor: Factor) -> bool:
    """Whether it is made of numbers and unknown numbers alone."""
    return all(isinstance(leaf, Unknown) for leaf in leaves(alone(factor)))


def is_plain(term: Term) -> bool:
    """Whether it is a product of coordinates, jets and functions of those."""
    return all(
        is_plain(f.argument) if isinstance(f, Call) else isinstance(f, Coordinate | Derivative | Custom)
        for f, _ in term
    )
