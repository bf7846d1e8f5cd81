"""An equation as text, LaTeX and SymPy."""

from __future__ import annotations

from typing import Any

from pdejet.expressions.latex import latex_number, latex_term
from pdejet.expressions.parsing import is_sum
from pdejet.expressions.spelling import signed
from pdejet.expressions.symbolic import sympy_term
from pdejet.library.terms import Equations, Names


def as_text(equations: Equations) -> list[str]:
    """A line for each equation, such as `u_t = -1.002 u*u_x + 0.0998 u_xx`."""
    return [
        f"{side} = " + signed([(c, f"{abs(c):.4g}", _factor(text)) for text, c in terms.items()], " ")
        for side, terms in equations.items()
    ]


def as_latex(equations: Equations, names: Names) -> list[str]:
    def part(text: str, coefficient: float) -> tuple[float, str, str]:
        return coefficient, latex_number(abs(coefficient)), latex_term(names.parse(text), names, follows=True)

    return [
        f"{latex_term(names.parse(side), names)} = " + signed([part(*item) for item in terms.items()], r"\,")
        for side, terms in equations.items()
    ]


def as_sympy(equations: Equations, names: Names) -> list[Any]:
    """Built from the parsed terms. No text is ever evaluated."""
    import sympy  # A dependency of torch.

    def term(text: str) -> Any:
        return sympy_term(names.parse(text), names)

    return [
        sympy.Eq(term(side), sympy.Add(*(c * term(text) for text, c in terms.items())))
        for side, terms in equations.items()
    ]


def _factor(text: str) -> str:
    """A term as it may stand after a coefficient."""
    return f"({text})" if is_sum(text) or (text != "1" and text[0] in ".0123456789") else text
