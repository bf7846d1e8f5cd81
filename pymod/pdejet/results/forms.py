"""An equation as text, LaTeX and SymPy."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from pdejet.data.units import Powers, spelled
from pdejet.expressions.curves import Curve
from pdejet.expressions.geometry import radial
from pdejet.expressions.latex import latex_call, latex_number, latex_sum, latex_term, latex_unknown
from pdejet.expressions.letters import latex_text
from pdejet.expressions.parsing import TOKEN, Parser, is_sum
from pdejet.expressions.spelling import signed
from pdejet.expressions.statements import FAR, definitions, statements
from pdejet.expressions.symbolic import sympy_term
from pdejet.expressions.tree import Parts, Sum, alone
from pdejet.problem.terms import Equations, Names

Labels = Mapping[tuple[str, str], tuple[str, Curve]]  # by side and term: the name of a profile, and the profile
Units = Callable[[str], Powers | None]  # of a value, by its label


def as_text(equations: Equations, labels: Labels | None = None, units: Units = lambda _: None) -> list[str]:
    """A line for each equation, such as `u_t = -1.002 u*u_x`, with `(0.1 mm²/s)` or `c1(x)` as coefficients too."""

    def part(side: str, text: str, coefficient: float) -> tuple[float, str, str]:
        if labels and (side, text) in labels:
            return 1, _call(*labels[side, text]), _factor(text)
        size = _quantity(f"{abs(coefficient):.4g}", unit := units(f"{side}: {text}"))
        return coefficient, f"({size})" if unit else size, _factor(text)

    return [
        f"{side} = " + signed([part(side, *item) for item in terms.items()], " ") for side, terms in equations.items()
    ]


def as_latex(
    equations: Equations, names: Names, labels: Labels | None = None, units: Units = lambda _: None
) -> list[str]:
    def part(side: str, text: str, coefficient: float) -> tuple[float, str, str]:
        term = latex_term(names.parse(text), names, follows=True)
        if labels and (side, text) in labels:
            name, curve = labels[side, text]
            return 1, latex_call(name, curve.basis.arguments), term
        size = _quantity_as_latex(latex_number(abs(coefficient)), unit := units(f"{side}: {text}"))
        return coefficient, f"({size})" if unit else size, term

    return [
        f"{latex_term(names.parse(side), names)} = " + signed([part(side, *item) for item in terms.items()], r"\,")
        for side, terms in equations.items()
    ]


def model_as_latex(model: Sequence[str], names: Names) -> list[str]:
    found = statements(model, names.axes, names.fields) if model else []
    for name, text in definitions(found, names.axes).items():
        varies = any(token[0].split("_")[0] in (*names.axes, *names.fields) for token in TOKEN.finditer(text))
        if name not in names.fields:
            names = (
                replace(names, fields=(*names.fields, name))
                if varies
                else replace(names, unknowns=(*names.unknowns, name))
            )

    def sides(text: str) -> list[str]:
        return [latex_sum(side, names) for side in Parser(text, names, True).sides()]

    lines = []
    for item in found:
        sign = r" \mathrel{+}= " if item.kind == "jump" else " = "
        line, axis = r",\ ".join(sign.join(sides(text)) for text in item.equalities), latex_unknown(item.axis or "t")
        places = [
            ("-" if "-" in p else "") + r"\infty" if FAR.fullmatch(p) else sides(f"0 = {p}")[1] for p in item.places
        ]
        if item.kind == "periodic":
            line = rf"\text{{periodic in }} {axis}"
        elif places:
            line += rf" \quad \text{{at }} {axis}={', '.join(places)}"
        lines.append(line)
    return lines


def values_as_latex(parameters: Mapping[str, Any], units: Units) -> list[str]:
    """Of the unknown numbers."""
    listed = {name: value if isinstance(value, list) else [value] for name, value in parameters.items()}
    return [
        f"{latex_unknown(name)} = " + _quantity_as_latex(r",\ ".join(map(latex_number, values)), units(name))
        for name, values in listed.items()
        if not callable(values[0])
    ]


def unit_as_latex(powers: Powers | None) -> str:
    def raised(symbol: str, power: Fraction) -> str:
        return latex_text(symbol) if power == 1 else f"{latex_text(symbol)}^{{{power}}}"

    return "" if powers is None else spelled(powers, raised, r"\,")


def label_as_latex(label: str, names: Names) -> str:
    """That of a row of the table: `u_t: u_xx`, `D`, `D[0]` or `D(x = 1)`."""
    side, colon, term = label.partition(": ")
    if colon:
        return r"\colon ".join(latex_term(names.parse(text), names) for text in (side, term))
    name = re.split(r"[(\[]", label)[0]
    if name == label:
        return latex_unknown(name)
    return latex_unknown(name) + latex_text(label[len(name) :].replace(" = ", "="))


def _quantity_as_latex(number: str, powers: Powers | None) -> str:
    return rf"{number}\ {unit_as_latex(powers)}" if powers else number


def _quantity(number: str, powers: Powers | None) -> str:
    return f"{number} {spelled(powers)}" if powers else number


def as_code_span(text: str) -> str:
    """Markdown that shows the text as it is. Only a run of as many backticks ends it, and a blank line would."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"


def as_sympy(equations: Sequence[tuple[Parts, Parts]], names: Names) -> list[Any]:
    """Built from the parsed terms. No text is ever evaluated."""
    import sympy  # A dependency of torch.

    return [
        sympy.Eq(sympy_term(alone(Sum(left)), names), sympy.Add(*(c * sympy_term(term, names) for term, c in right)))
        for left, right in equations
    ]


def geometry_as_text(names: Names) -> str:
    """With the radius, where no coordinate is one."""
    return f"{names.geometry}" if radial(names.axes) else f"{names.geometry}, at a radius of {names.radius:g}"


def value_as_text(name: str, value: float | Curve, unit: Powers | None) -> str:
    if not isinstance(value, Curve):
        return _quantity(f"{name} = {value:.5g}", unit)
    values = value(*value.basis.grid())
    return _quantity(f"{_call(name, value)} from {values.min():.4g} to {values.max():.4g}", unit)


def interval_as_text(name: str, value: float | Curve, interval: Any, unit: Powers | None) -> tuple[str, str]:
    """A label, and what stands beside it."""
    if not isinstance(value, Curve):
        return name, _quantity(f"{interval[0]:.5g} to {interval[1]:.5g}", unit)
    low, high = value.band(*value.basis.grid())
    return _call(name, value), _quantity(f"±{(high - low).mean() / 2:.2g}", unit) + " on average"


def _call(name: str, curve: Curve) -> str:
    return f"{name}({', '.join(curve.basis.arguments)})"


def _factor(text: str) -> str:
    """A term as it may stand after a coefficient."""
    return f"({text})" if is_sum(text) or (text != "1" and text[0] in ".0123456789") else text
