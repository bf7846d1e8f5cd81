"""Columns and fluxes of known fields, against SymPy and finite differences."""

import numpy as np
import pytest
import sympy
import torch

from pdejet import ops
from pdejet.expressions.symbolic import sympy_term
from pdejet.expressions.tree import FUNCTIONS
from pdejet.problem.columns import Columns, Frame
from pdejet.problem.fluxes import fluxes
from pdejet.problem.terms import Names

NAMES = Names(("t", "x", "y"), ("u", "w"))
T, X, Y = AXES = sympy.symbols("t x y", real=True)
FIELDS = {"u": 0.8 + sympy.sin(X + 2 * Y - T) / 3, "w": sympy.exp(X * Y / 2 - T)}
POINTS = np.random.default_rng(0).uniform(0.2, 1, (20, 3))
SCALE = Frame(np.array([0.5, 1, 2]), np.array([2, 0.5, 3]), np.array([1, -2]), np.array([0.25, 7]))
TERMS = [
    *(f"d({function}(1.2*u), x)" for function in FUNCTIONS if function not in ("sign", "step", "max")),
    *(f"{function}(2*u)*u_y" for function in FUNCTIONS if function != "max"),
    "d(max(u, w), x)",
    "min(u, 1)*u_y",
    "d(u*sign(u) + log(x*u^2), x, t)",
    "lap(u^3 - u)",
    "d(u*u_x, x)",
    "d(x*u, x)",
    "y*d(u^2, x, x)",
    "w*d(u^2, x, y)",
    "d(w*d(u^2, x), y)^2",
    "u*(1 - u/1700)",
    "(1 + u)^2*u_x",
    "(1 + u + w)^5",
    "d(1/(1 + u^2), x, x)",
    "d((u^2 + w)^1.5, y)",
    "u_x/u",
    "u_x/sqrt(u)",
    "y*u_xy",
    "u_x*u_xy",
]


def values(expression, points=POINTS):
    known = expression.subs({sympy.Function(name)(*AXES): field for name, field in FIELDS.items()}).doit()
    known = known.replace(sympy.DiracDelta, lambda *_: 0)
    return np.broadcast_to(sympy.lambdify(AXES, known)(*points.T), len(points))


def column(term, points=POINTS, scale=SCALE):
    columns, raw = Columns([term], NAMES, {}, scale), Frame.identity(NAMES)
    jets = [
        [values(field.diff(*zip(AXES, order, strict=True)), points) for order in columns.orders]
        for field in FIELDS.values()
    ]
    rows = columns.rows(torch.tensor(np.array(jets)), columns.conversion(raw), torch.from_numpy(points), raw)
    return ops.terms(rows, columns.factors).numpy()[0] * columns.units[0]


@pytest.mark.parametrize("text", TERMS)
def test_a_column_and_its_fluxes_agree_with_sympy(text):
    term = NAMES.parse(text)
    expected = values(sympy_term(term, NAMES))
    np.testing.assert_allclose(column(term), expected, rtol=1e-9)
    parts = [w * sympy_term(inner, NAMES).diff(*zip(AXES, n, strict=True)) for w, n, inner in fluxes(term, NAMES)]
    np.testing.assert_allclose(values(sum(parts)), expected, rtol=1e-9)


@pytest.mark.parametrize(
    "text", ["d(tanh(u*w)/(x + u), x)", "lap(u^3 - u)", "u^2*u_x", "d((u^12/9 + w/3)^6, x)", "d(u*u_x, y) + u*u_xx"]
)
def test_differences_of_the_fluxes_give_the_column(text):
    def difference(inner, order, points, step=1e-3):
        if not any(order):
            return column(inner, points)
        unit = np.eye(3, dtype=int)[np.flatnonzero(order)[0]]
        ahead, behind = (difference(inner, order - unit, points + sign * step * unit) for sign in (1, -1))
        return (ahead - behind) / (2 * step)

    term = NAMES.parse(text)
    total = sum(weight * difference(inner, order, POINTS) for weight, order, inner in fluxes(term, NAMES))
    np.testing.assert_allclose(total, column(term), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u_xx", [(1, (0, 2, 0), "u")]),
        ("u^2*u_x", [(1 / 3, (0, 1, 0), "u^3")]),
        ("cos(2*u)*u_t", [(0.5, (1, 0, 0), "sin(2*u)")]),
        ("y*u_x", [(1, (0, 1, 0), "y*u")]),
        ("d(u^2,x,y)", [(1, (0, 1, 1), "u^2")]),
        ("y*d(u^2, x, x)", [(1, (0, 2, 0), "y*u^2")]),
        ("lap(u^3)", [(1, (0, 2, 0), "u^3"), (1, (0, 0, 2), "u^3")]),
        ("d(u*u_x, x)", [(0.5, (0, 2, 0), "u^2")]),
        ("d(w*u_x, x)", [(1, (0, 1, 0), "w*u_x")]),
        ("u*(1 - u/4)", [(1, (0, 0, 0), "u"), (-0.25, (0, 0, 0), "u^2")]),
        ("1/(1 + u^2)", [(1, (0, 0, 0), "(1 + u^2)^-1")]),
        *((text, [(1, (0, 0, 0), text)]) for text in ("u*u_xx", "u*w_x", "x*u_x", "sin(u)", "1", "f*u_x")),
    ],
)
def test_as_many_derivatives_as_is_exact_stand_outside(text, expected):
    names = Names(NAMES.axes, NAMES.fields, ("f",))
    assert [(w, order, names.spell(inner)) for w, order, inner in fluxes(names.parse(text), names)] == expected


@pytest.mark.parametrize("text", ["d(u^2, x, x)", "lap(u^3 - u)", "u*(1 - u/1700)", "1/(1 + u^2)", "d(x*u, x)"])
def test_a_column_is_of_about_unit_size_in_any_units(text):
    scale = Frame(np.array([0, 50, 0]), np.array([1e3, 1e-4, 1e-2]), np.array([3e6, 0]), np.array([1e5, 1]))
    columns, random = Columns([NAMES.parse(text)], NAMES, {}, scale), torch.Generator().manual_seed(0)
    jets = torch.randn(2, len(columns.orders), 1000, generator=random, dtype=torch.float64)
    rows = columns.rows(jets, columns.conversion(scale), torch.zeros(1000, 3), scale)
    assert 0.3 < ops.terms(rows, columns.factors).square().mean().sqrt() < 3
