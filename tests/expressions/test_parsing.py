import random
import re

import pytest

from pdejet.cli.arguments import listed
from pdejet.problem.terms import Derivative, Names, leaves
from pdejet.results.forms import as_latex, as_text

NAMES = Names(("t", "x", "y"), ("u", "v"), ("mine",))
WRITTEN = [
    "d(u^2, x, y)",
    "lap(u)",
    "lap(u^3 - u)",
    "d(u*u_x,x)",
    "d(x*u, x)",
    "u*(1 - u/1700)",
    "u_xx + u_yy",
    "1/(1 + u**2)",
    "(u^2)^0.5",
    "sin(u - v)*mine",
    "d(exp(u)*d(u^2, x), y)/2",
]


@pytest.mark.parametrize("text", WRITTEN)
def test_other_terms_are_spelled_as_written(text):
    assert NAMES.spell(NAMES.parse(f" {text} ")) == text


def test_the_command_line_splits_only_between_terms():
    assert listed(",".join(WRITTEN)) == WRITTEN


@pytest.mark.parametrize(("one", "other"), [("d(u^2, x, y)", "d(u*u,y,x)"), ("u_xx + u_yy", "(u_yy+u_xx)")])
def test_spacing_and_order_do_not_make_another_term(one, other):
    assert len({NAMES.parse(one), NAMES.parse(other)}) == 1


@pytest.mark.parametrize("field", ["lambda", "None", "\u00b5", "\ufb01", "e\u0301", "d", "lap", "sin", "re(w)"])
def test_names_are_not_read_as_python(field):
    names = Names(("t", "x"), (field, "\u03bc", "fi"))
    term = names.parse(f"d({field}*{field}_x, x) + lap({field})")
    assert set(leaves(term)) == {Derivative(field, ("x",) * n) for n in range(3)}


@pytest.mark.parametrize(
    ("text", "cause", "place"),
    [
        ("", "ends too soon", ""),
        ("u*", "ends too soon", ""),
        ("sin(u", "ends too soon", "("),
        ("u*q_x", "no field 'q'", "q_x"),
        ("u^2*u_z", "no coordinate 'z'", "u_z"),
        ("d(u^2, z)", "no coordinate 'z'", "z"),
        ("d(u^2, 2*x)", "name of an axis", "2*x"),
        ("d(u^2)", "needs axes", "d"),
        ("lap(u, x)", "one expression", "lap"),
        ("2*u", "coefficient", "2*u"),
        ("u v", "put an operator", "v"),
        ("u*/v", "unexpected '/'", "/"),
        ("u.real", "unexpected '.'", "."),
        ("u)", "unexpected", ")"),
        ("v*(u, v)", "no expression", "(u, v)"),
        ("(u + 1)(v)", "only a function", "(u + 1)(v)"),
        ("u^v", "no number", "v"),
        ("v + u^99", "highest power", "u^99"),
        ("u + 9^9^9^9", "too large", "9^9^9"),
        ("u/(v - v)", "divides by zero", "v - v"),
        ("u + (-2)^0.5", "negative number", "-2"),
        ("d(x^2, y)", "zero", "d(x^2, y)"),
        ("print(u)", "not one of the functions", "print"),
        ("u + d(mine*u, x)", "'mine' has no known derivative", "d(mine*u, x)"),
        ("u_" + "x" * 13, "highest order", "u_" + "x" * 13),
        ("(" * 21 + "u" + ")" * 21, "deep", "("),
    ],
)
def test_bad_terms_name_their_fault_and_point_at_it(text, cause, place):
    with pytest.raises(ValueError, match=cause) as caught:
        NAMES.parse(text)
    shown, marks = str(caught.value).splitlines()[2:4]
    assert shown[slice(*re.search(r"\^+", marks).span())] == place


@pytest.mark.parametrize(
    ("text", "cause"),
    [("sin(" * 200, "limit is 300"), ("lap(" * 6 + "tanh(u*v)/(1 + u^2)" + ")" * 6, "more than 5000 factors")],
)
def test_huge_terms_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        NAMES.parse(text)


def test_lap_needs_space():
    with pytest.raises(ValueError, match="only time"):
        Names(("t",), ("u",)).parse("lap(u)")


def test_any_text_reads_back_or_is_refused():
    pieces, draw = "u u v_x x 0 2 .5 1e300 + - * / ^ ( ) ) , d( lap( log( ,x) =".split(" "), random.Random(0)  # noqa: SIM905
    terms, errors = [], []
    for _ in range(20_000):
        try:
            terms.append(NAMES.parse("".join(draw.choices(pieces, k=draw.randint(1, 7)))))
        except ValueError as error:
            errors.append(str(error))
    assert len(terms) > 500
    assert all(NAMES.parse(NAMES.spell(term)) == term for term in terms)
    assert all(error.startswith("Cannot read the term") for error in errors)


@pytest.mark.parametrize(
    ("term", "text", "latex"),
    [
        ("u_xx + u_yy", "(u_xx + u_yy)", r"\left(u_{xx} + u_{yy}\right)"),
        ("d(u^2, x, y)", "d(u^2, x, y)", r"\partial_{xy}\left(u^{2}\right)"),
        ("lap(u^3 - u)", "lap(u^3 - u)", r"\nabla^{2}\left(u^{3} - u\right)"),
        ("u*(1 - u/1700)", "u*(1 - u/1700)", r"u\,\left(1 - \frac{u}{1700}\right)"),
        ("1/(1 + 2*u^2)", "(1/(1 + 2*u^2))", r"\left(1 + 2\,u^{2}\right)^{-1}"),
        ("x^-1*exp(-0.25*u)", "x^-1*exp(-0.25*u)", r"x^{-1}\,\mathrm{exp}(-0.25\,u)"),
    ],
)
def test_a_term_after_its_coefficient(term, text, latex):
    assert as_text({"u_t": {term: -3.0}}) == [f"u_t = -3 {text}"]
    assert as_latex({"u_t": {term: -3.0}}, NAMES) == [rf"u_{{t}} = -3\,{latex}"]
