"""The likely size of each unknown, by dimensional analysis: the parts of a sum are alike, and arguments are near 1."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pdejet.expressions.rewriting import expanded
from pdejet.expressions.tree import (
    Applied,
    Call,
    Coordinate,
    Delay,
    Derivative,
    Differential,
    Factor,
    Parts,
    Power,
    Sum,
    Term,
    Unknown,
    alone,
    factors_in,
    inside,
    is_constant,
    sole,
    unknowns_in,
)
from pdejet.problem.columns import Frame
from pdejet.problem.parameterisation import Wave
from pdejet.problem.terms import Names
from pdejet.tuning import TUNING

DEGREES = {"abs": 1, "sqrt": 0.5, "max": 1, "sign": 0, "step": 0}  # of the functions whose argument may have any unit
FIRM, FAINT = 1e3, 1e-3  # weights of a guess, and of what only settles sizes that nothing else does


def typical(
    sums: Sequence[Parts], names: Names, frame: Frame, guess: Mapping[str, float], speed: float = 1
) -> dict[str, float]:
    """The sizes of the unknowns, and of the fields that `frame` lacks, by least squares in their logarithms.

    `speed` multiplies the rate at which the fields are taken to change.
    """
    wanted = [*names.unknowns, *names.curves, *names.fields[len(frame.shift) :]]
    one, *units = np.eye(1 + len(wanted))  # A size is a linear form in 1 and the wanted logarithms.
    logs = dict(zip(wanted, units, strict=True))
    rows: list[np.ndarray] = []  # sizes that should be 1
    peers = partners(sum(sums, ()), names.fields[len(frame.shift) :], names.fields[: len(frame.shift)])
    spreads = dict(zip((*names.axes, *names.fields), (*frame.half / 2, *frame.spread), strict=False))
    centres = dict(zip((*names.axes, *names.fields), (*frame.centre, *frame.shift), strict=False))
    lengths = dict(zip(names.axes, np.log(frame.half / TUNING.changes / speed), strict=True))

    def total(parts: Parts) -> np.ndarray:
        parts = tuple(part for part in parts if part[1])
        sizes = [math.log(abs(w)) * one + sum((p * size(f) for f, p in term), 0 * one) for term, w in parts]
        # A part that acts only beyond a threshold may have any size.
        weights = [FAINT**0.5 if any(getattr(f, "function", "") == "max" for f, _ in term) else 1 for term, _ in parts]
        mean = np.average(sizes, 0, np.square(weights)) if sizes else 0 * one
        rows.extend(weight * (log_size - mean) for weight, log_size in zip(weights, sizes, strict=True))
        return mean

    def size(factor: Factor) -> np.ndarray:
        match factor:
            case Unknown(name) | Applied(name):
                return logs[name]
            case Coordinate(name):
                return math.log(np.hypot(frame.centre, frame.half)[names.axes.index(name)]) * one
            case Derivative(field, axes):
                f = names.fields.index(field := peers.get(field, field))
                of_field = (
                    logs[field]
                    if field in logs
                    else math.log(math.hypot(frame.spread[f], 0 if axes else frame.shift[f])) * one
                )
                return of_field - sum(lengths[axis] for axis in axes) * one
            case Sum():
                whole = total(factor.parts)
                for name, other, weight in _differences(factor):  # An offset, as of kelvins or years, cancels.
                    if (name := peers.get(name, name)) in spreads and (not other or _is_level(other, peers)):
                        gap = 0 if other else weight * centres[name] + dict(factor.parts)[other]
                        return math.log(math.hypot(weight * spreads[name], gap)) * one
                return whole
            case Differential(along=()):
                return total(factor.parts[:1])
            case Differential():
                return total(factor.inner.parts) - sum(lengths[axis] for axis in factor.along[0]) * one
            case Delay(jet, lag):
                rows.append(total(lag.parts) - (lengths[names.axes[0]] - math.log(TUNING.changes)) * one)
                return size(jet)
            case Power(base, exponent):
                of_exponent, of_base = size(exponent), size(base)
                rows.extend([of_exponent - math.log(TUNING.usual_power) * one, of_base * (not is_constant(base))])
                return TUNING.usual_power * of_base
            case Call(function):
                argument = total(inside(factor))
                rows.append(argument * (function not in DEGREES))
                return DEGREES.get(function, 0) * argument
        return 0 * one

    for parts in sums:
        total(parts)
    rows += [FIRM * (logs[name] - math.log(abs(value)) * one) for name, value in guess.items() if value]
    measured = np.log(np.hypot(frame.shift, frame.spread)).mean()
    rows += [FAINT * (logs[name] - measured * one) for name in names.fields if name in logs]
    table = np.array([0 * one, *rows])
    return dict(
        zip(wanted, np.exp(np.linalg.lstsq(table[:, 1:], -table[:, 0])[0].clip(-300, 300)).tolist(), strict=True)
    )


def _variable(term: Term) -> str | None:
    """The name of the coordinate or field that is the whole term."""
    match sole(term):
        case Coordinate(name) | Derivative(name, ()):
            return name
    return None


def _differences(factor: Factor) -> Iterator[tuple[str, Term, float]]:
    """The ways to read it as weight · (coordinate or field − other term), where the other may be any number."""
    if isinstance(factor, Sum) and len(factor.parts) == 2:
        for (term, weight), (other, size) in (factor.parts, factor.parts[::-1]):
            if (name := _variable(term)) and (weight == -size or not other):
                yield name, other, weight


def _is_level(term: Term, peers: Mapping[str, str]) -> bool:
    """Whether it is an unknown or a hidden field, which lies among the values that it is taken from."""
    return isinstance(sole(term), Unknown) or _variable(term) in peers


def places(parts: Parts, ranges: Mapping[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    """The unknowns that mark a place, as `x0` does in x − x0, with the range of what they are taken from."""
    pairs = ((name, sole(other)) for factor in factors_in(parts) for name, other, _ in _differences(factor))
    return {other.name: ranges[name] for name, other in pairs if isinstance(other, Unknown) and name in ranges}


def partners(parts: Parts, hidden: Sequence[str], measured: Sequence[str]) -> dict[str, str]:
    """The measured field that a hidden one is taken from, as in T − W. They share an offset and a spread."""
    pairs = ((name, _variable(other)) for factor in factors_in(parts) for name, other, _ in _differences(factor))
    return {name: other for name, other in pairs if name in hidden and other and other in measured}


def _angles(parts: Parts) -> list[Parts]:
    """The arguments of the sines, cosines and tangents."""
    calls = (
        factor for factor in factors_in(parts) if isinstance(factor, Call) and factor.function in ("sin", "cos", "tan")
    )
    return list(map(inside, calls))


def phases(parts: Parts) -> set[str]:
    """The unknowns that are only added to an angle."""
    sums = [angle.parts for ((term, _),) in _angles(parts) if isinstance(angle := sole(term), Sum)]
    return {
        name
        for summands in sums
        for term, _ in summands
        if all(is_constant(f) for f, _ in term)
        for name in unknowns_in(term)
    }


def waves(parts: Parts, names: Names, frame: Frame) -> dict[str, Wave]:
    """The unknowns that alone multiply or divide a coordinate in an angle."""
    found = {}
    for term, weight in (part for angle in _angles(parts) for part in expanded(angle, names)):
        rising = [(_variable(alone(f)), 1.0) for f, power in term if power == 1]
        rising += [
            (name, size) for f, power in term if power == 1 for name, other, size in _differences(f) if not other
        ]
        rates = [size * frame.half[names.axes.index(name)] for name, size in rising if name in names.axes]
        unknowns = [(f.name, power) for f, power in term if isinstance(f, Unknown)]
        if len(term) == 2 and len(rates) == len(unknowns) == 1:
            ((name, power),) = unknowns
            found[name] = Wave(abs(weight * float(rates[0])) / math.pi, power)
    return found


def lags(parts: Parts) -> list[str]:
    """The unknowns that are a lag."""
    lags = [
        factor.lag.parts for factor in factors_in(parts) if isinstance(factor, Delay) and len(factor.lag.parts) == 1
    ]
    return [unknown.name for ((term, weight),) in lags if isinstance(unknown := sole(term), Unknown) and weight > 0]
