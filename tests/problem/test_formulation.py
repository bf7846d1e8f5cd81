"""What a model's statements mean, and the errors that point at a line."""

import math
import re

import pytest

from pdejet.expressions.statements import definitions, statements
from pdejet.problem.formulating import Formulated
from pdejet.problem.terms import Names

IN_TIME, ON_A_LINE = Names(("t",), ("u",)), Names(("t", "x"), ("u",))
HEAT = "u_t = D*u_xx; u = 0 at t = 0; "


def test_lines_lists_and_semicolons_say_the_same():
    lines = ["u_t = -k*u", "u = 0 at t = 0", "u += min(a, 2) at t = 0, 12"]
    pasted = "\r\n  # One compartment\r\n" + " # a remark\r\n\r\n".join(lines) + ";\n"
    found = statements(lines, ["t"], ["u"])
    assert found == statements([pasted], ["t"], ["u"]) == statements(["; ".join(lines)], ["t"], ["u"])
    assert [item.kind for item in found] == ["equation", "condition", "jump"]
    assert found[2].places == ("0", "12")


def test_at_may_be_in_capitals():
    assert not Formulated(["u_t = -u; u = 2 AT t = 0"], IN_TIME).free


def test_a_statement_may_run_over_several_lines():
    text = "m*u_tt\n + b*u_t =\n f\n - k*u\nu = 1,\n u_t = 0\n at t = 0\nk = 2"
    found = [item.text for item in statements([text], ["t"], ["u"])]
    assert found == ["m*u_tt + b*u_t = f - k*u", "u = 1, u_t = 0 at t = 0", "k = 2"]


def test_named_expressions_may_come_in_any_order():
    found = statements(["b = 2*a; u_t = -b*u; a = k + 1"], ["t"], ["u"])
    assert definitions(found, ["t"]) == {"a": "k + 1", "b": "2*(k + 1)"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u_t = " + "u + " * 10**5, "the limit is 600"),
        ("u_t = u;" * 501, "from 1 to 500"),
        ("u_t = a30*u; " + "; ".join(f"a{k + 1} = a{k} + a{k}" for k in range(30)), "over 20,000 characters"),
    ],
    ids=range(3),
)
def test_huge_text_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        Formulated([text], IN_TIME)


def test_the_roles_of_the_fields():
    model = "f_t = D*f_xx - k*f + q; b_t = k*f; y = f + b; f = 1, b = 0 at t = 0; f_x = 0 at x = 0, inf"
    found = Formulated([model], Names(("t", "x"), ("y", "q", "unused")))
    assert ([state.field for state in found.states], found.orders) == (["f", "b"], [2, 0])
    assert (list(found.observed), found.inputs, found.free) == (["y"], ["q"], [])
    assert found.edges[1].place == math.inf


def test_what_is_not_stated_is_free():
    found = Formulated(["u_t = D*u_xx; u_x = 0 at x = 0"], ON_A_LINE)
    assert found.free == list(found.names.curves) == ["u0", "u_edge2"]
    assert Formulated(["u_tt = -k*u; u = 1 at t = 0"], IN_TIME).free == ["u_t0"]


@pytest.mark.parametrize(
    ("names", "model", "line", "cause"),
    [
        (IN_TIME, "u_t = -u; u = 1 at t = 0; u = 2 at t = 0", "u = 2 at t = 0", "doubles or contradicts"),
        (IN_TIME, "u_t = -u; u = 1 at t = 0; u_t = 2 at t = 0", "u_t = 2 at t = 0", "doubles or contradicts"),
        (IN_TIME, "u_t = -u; u = 1 at x = 0", "u = 1 at x = 0", "no coordinate 'x'"),
        (IN_TIME, "u_t = -u; u = 1 at t = 0; u = 2 at t = 3", "u = 2 at t = 3", "doubles or contradicts"),
        (ON_A_LINE, HEAT + "u = 2 at t = 3", "u = 2 at t = 3", "one start"),
        (IN_TIME, "u_t = -u; u = 1 at t = inf", "u = 1 at t = inf", "one start"),
        (IN_TIME, "u_t = -u; u = 1 at t = u", "u = 1 at t = u", "made of numbers"),
        (IN_TIME, "u_t = -u; w = 1 at t = 0", "w = 1 at t = 0", "no field whose equation"),
        (IN_TIME, "u_t = -u; u = 2 at 0", "u = 2 at 0", "with its coordinate"),
        (IN_TIME, "u_t = -u; u(0) = 2", "u(0) = 2", "with its coordinate"),
        (IN_TIME, "u_t = -u; u = 2", "u = 2", "needs a place"),
        (IN_TIME, "u_t = -u; u = 2 at t =", "u = 2 at t =", "is missing"),
        (IN_TIME, "u_t = -u; u -= 1 at t = 1", "u -= 1 at t = 1", "minus sign"),
        (IN_TIME, "u_t = -u; u += 1", "u += 1", "needs its times"),
        (IN_TIME, "u_t = -k*u; k += 1 at t = 2", "k += 1 at t = 2", "can jump"),
        (IN_TIME, "u_t = -u; u += 1, u = 0 at t = 0", "u += 1, u = 0 at t = 0", "mixes"),
        (IN_TIME, "u_t = -u; u_t = u; u = 1 at t = 0", "u_t = u", "one equation"),
        (IN_TIME, "u_t = -u; w_t = -w; u = 1 at t = 0", "w_t = -w", "nothing that was measured"),
        (IN_TIME, "u_t = -a*u; a = b; b = a", "a = b", "defined by itself"),
        (IN_TIME, "u_t = -a*u; a = 1; a = 2", "a = 2", "defined twice"),
        (IN_TIME, "u_t = -u; u = 1 at t = 0; u_t = -k*(u", "u_t = -k*(u", r"\)"),
        (IN_TIME, "u_t = -u; periodic in t", "periodic in t", "in space"),
        (ON_A_LINE, HEAT + "u = 1 at x = 0; u_x = 0 at x = 0", "u_x = 0 at x = 0", "doubles or contradicts"),
        (ON_A_LINE, HEAT + "u = 0 at x = 0, 1; u = 0 at x = 2", "u = 0 at x = 2", "no such edge"),
        (ON_A_LINE, HEAT + "periodic in x; u = 0 at x = 0", "u = 0 at x = 0", "no such edge"),
        (ON_A_LINE, "u_t = d(step(x - 1)*u_x, x)", "u_t = d(step(x - 1)*u_x, x)", "no derivative where it turns"),
        (ON_A_LINE, HEAT + "u += 1 at x = 0", "u += 1 at x = 0", "can jump"),
        (ON_A_LINE, "u_t = -v*u_x; u = 0 at t = 0", "u_t = -v*u_x", "a condition is missing"),
        (ON_A_LINE, "u_t = -v*u_x; u = 0 at x = 0; u = 1 at x = 1", "u = 1 at x = 1", "doubles or contradicts"),
        (ON_A_LINE, "u_tt = -u_xxxx; u = 0 at x = 0; u = 1 at x = 0", "u = 1 at x = 0", "doubles or contradicts"),
    ],
)
def test_an_error_points_at_its_line(names, model, line, cause):
    with pytest.raises(ValueError, match=cause) as error:
        Formulated([model], names)
    assert re.search(rf"^\s*{re.escape(line)}$", str(error.value), re.MULTILINE)
