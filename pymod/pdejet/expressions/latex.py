"""Terms as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pdejet.expressions.letters import GREEK, latex_text
from pdejet.expressions.spelling import Symbols, signed
from pdejet.expressions.tree import (
    ONE,
    Applied,
    Call,
    Coordinate,
    Delay,
    Derivative,
    Differential,
    Factor,
    Parts,
    Power,
    Run,
    Sum,
    Term,
    Unknown,
    alone,
    bare,
    inside,
    leaves,
    product,
    sole,
    times,
)


def latex_number(value: float, digits: int = 4) -> str:
    return latex_digits(f"{value:.{digits}g}")


def latex_digits(number: str) -> str:
    mantissa, _, exponent = number.partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def latex_term(term: Term, symbols: Symbols, *, follows: bool = False) -> str:
    """If it `follows` a coefficient, a sum keeps its brackets."""
    if isinstance(whole := sole(term), Sum) and not (follows and (len(whole.parts) > 1 or whole.parts[0][1] != 1)):
        return latex_sum(whole.parts, symbols)
    if any(isinstance(leaf, Unknown | Applied) for leaf in leaves(term)) and any(power < 0 for _, power in term):
        above, below = (product((f, sign * p) for f, p in term if sign * p > 0) for sign in (1, -1))
        return rf"\frac{{{latex_term(above, symbols)}}}{{{latex_term(below, symbols)}}}"
    texts = []
    for factor, power in symbols.ordered(term):
        text = _factor(factor, symbols)
        text = rf"\left({text}\right)" if isinstance(factor, Differential | Power) and power != 1 else text
        texts.append(text if power == 1 else f"{text}^{{{power:g}}}")
    return r"\,".join(texts) or "1"


def _name(name: str) -> str:
    if name in GREEK.values():
        return f"{{\\{name}}}"
    return name if re.fullmatch("[A-Za-z0-9]", name) else latex_text(name)


def latex_unknown(name: str) -> str:
    """`k1` and `D_eff` get a subscript, and `alpha` its letter."""
    head = re.split(r"(?<=.)(?:_.+|\d+)$", name)[0]
    tail = name[len(head) :].removeprefix("_")
    return _name(head) + (f"_{{{_name(tail)}}}" if tail else "")


def latex_call(name: str, arguments: Iterable[str]) -> str:
    return f"{latex_unknown(name)}({', '.join(map(_name, arguments))})"


def _subscript(axes: tuple[str, ...]) -> str:
    gap = "," if any(len(axis) > 1 for axis in axes) else ""
    return "_{" + gap.join(map(_name, axes)) + "}" if axes else ""


def _factor(factor: Factor, symbols: Symbols) -> str:
    if isinstance(factor, Call):
        argument = latex_sum(inside(factor), symbols) if factor.multiple != 1 else latex_term(factor.argument, symbols)
        return rf"\mathrm{{{factor.function}}}({argument}{', 0' if factor.function == 'max' else ''})"
    if isinstance(factor, Sum):
        return rf"\left({latex_sum(factor.parts, symbols)}\right)"
    if isinstance(factor, Differential):
        operator = r"\nabla^{2}" if len(factor.along) != 1 else r"\partial" + _subscript(factor.along[0])
        return operator + _factor(factor.inner, symbols)
    if isinstance(factor, Derivative):
        return _name(factor.field) + _subscript(factor.axes)
    if isinstance(factor, Power):
        return f"{_factor(bare(factor.base), symbols)}^{{{latex_sum(factor.exponent.parts, symbols)}}}"
    if isinstance(factor, Delay):
        earlier = latex_sum(((alone(Coordinate(symbols.axes[0])), 1), *times(factor.lag.parts, ONE, -1)), symbols)
        return f"{_factor(factor.jet, symbols)}({earlier})"
    if isinstance(factor, Applied):
        return latex_call(factor.name, map(symbols.spell_factor, factor.arguments))
    assert not isinstance(factor, Run)
    return latex_unknown(factor.name) if isinstance(factor, Unknown) else _name(factor.name)


def latex_sum(parts: Parts, symbols: Symbols) -> str:
    def part(term: Term, weight: float) -> tuple[float, str, str]:
        size, divisor = latex_number(abs(weight), 10), latex_number(1 / abs(weight), 10)
        if term and len(size) > len(divisor) + 4:  # u/1700 reads better than its decimals.
            return weight, "", rf"\frac{{{latex_term(term, symbols)}}}{{{divisor}}}"
        return weight, "" if size == "1" else size, latex_term(term, symbols, follows=True)

    return signed([part(*item) for item in parts], r"\,")
