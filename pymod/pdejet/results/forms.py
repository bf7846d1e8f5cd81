"""An equation as text, LaTeX and SymPy."""

from __future__ import annotations

import re
from typing import Any

from pdejet.library.terms import Call, Coordinate, Custom, Equations, Factor, Names, Term


def as_text(equations: Equations) -> list[str]:
    """A line for each equation, such as `u_t = -1.002 u*u_x + 0.0998 u_xx`."""
    return [
        f"{side} = {_sum([(c, f'{abs(c):.4g}', term) for term, c in terms.items()], ' ')}"
        for side, terms in equations.items()
    ]


def as_latex(equations: Equations, names: Names) -> list[str]:
    def term(text: str) -> str:
        return _latex_term(names.parse(text), names)

    return [
        f"{term(side)} = " + _sum([(c, _latex_number(abs(c)), term(text)) for text, c in terms.items()], r"\,")
        for side, terms in equations.items()
    ]


def as_sympy(equations: Equations, names: Names) -> list[Any]:
    """Built from the parsed terms. No text is ever evaluated."""
    import sympy  # A dependency of torch.

    axes = {axis: sympy.Symbol(axis, real=True) for axis in names.axes}

    def factor(part: Factor) -> Any:
        if isinstance(part, Coordinate):
            return axes[part.name]
        if isinstance(part, Custom):
            return sympy.Symbol(part.name)
        if isinstance(part, Call):
            function = sympy.Abs if part.function == "abs" else getattr(sympy, part.function)
            return function(number(part.multiple) * product(part.argument))
        field = sympy.Function(part.field)(*axes.values())
        return sympy.Derivative(field, *(axes[axis] for axis in part.axes)) if part.axes else field

    def number(value: float) -> Any:
        return sympy.Integer(int(value)) if value == int(value) else sympy.Float(value)

    def product(term: Term) -> Any:
        return sympy.Mul(*(factor(part) ** number(power) for part, power in term))

    return [
        sympy.Eq(product(names.parse(side)), sympy.Add(*(c * product(names.parse(text)) for text, c in terms.items())))
        for side, terms in equations.items()
    ]


def _sum(parts: list[tuple[float, str, str]], gap: str) -> str:
    """From each coefficient, its size as text, and its term."""
    signed = [f"{'-' if c < 0 else '+'} {size}{'' if term == '1' else gap + term}" for c, size, term in parts]
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(signed)) or "0"


def _latex_number(value: float) -> str:
    digits, _, exponent = f"{value:.4g}".partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def _latex_name(name: str) -> str:
    return name if len(name) == 1 else r"\mathrm{" + name.replace("_", r"\_") + "}"


def _latex_term(term: Term, names: Names) -> str:
    parts = []
    for factor, power in names.ordered(term):
        if isinstance(factor, Call):
            multiple = {1.0: "", -1.0: "-"}.get(factor.multiple, _latex_number(factor.multiple) + r"\,")
            text = rf"\mathrm{{{factor.function}}}({multiple}{_latex_term(factor.argument, names)})"
        elif isinstance(factor, Coordinate | Custom):
            text = _latex_name(factor.name)
        else:
            gap = "," if any(len(axis) > 1 for axis in factor.axes) else ""
            text = _latex_name(factor.field) + ("_{" + gap.join(map(_latex_name, factor.axes)) + "}") * bool(
                factor.axes
            )
        parts.append(text if power == 1 else f"{text}^{{{power:g}}}")
    return r"\,".join(parts) or "1"
