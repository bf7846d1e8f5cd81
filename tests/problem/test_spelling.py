import pytest

from pdejet import Library
from pdejet.problem.terms import Names

NAMES = Names(("t", "theta", "x", "y"), ("cell_density", "im(w)", "re(w)", "u", "v", "v_x"))


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("1", "1"),
        ("u_x * u*u", "u^2*u_x"),
        ("u_x**2", "u_x^2"),
        ("u_yx", "u_xy"),
        ("u_x*x", "x*u_x"),
        ("d(u, x, t)", "u_tx"),
        ("d(u_x,x)", "u_xx"),
        ("u_theta", "d(u, theta)"),
        ("cell_density_xx", "d(cell_density, x, x)"),
        ("v_x", "v_x"),
        ("d(v, x)", "d(v, x)"),
        ("d(v_x, y)", "d(v_x, y)"),
        ("d(re(w), x)*im(w)", "im(w)*re(w)_x"),
        ("u_x*sin(2*u)", "sin(2*u)*u_x"),
        ("exp(-u/4)", "exp(-0.25*u)"),
        ("u_x/x", "x^-1*u_x"),
        ("u^1.5", "u^1.5"),
        ("u^02·u_x", "u^2*u_x"),
        ("u^13/u", "u^12"),
        ("re( w ) _xy", "re(w)_xy"),
        ("(u*v)^2/(x*y)", "x^-1*y^-1*u^2*v^2"),
        ("u^(1/2)", "u^0.5"),
        ("exp(-u^2)", "exp(-u^2)"),
    ],
)
def test_every_term_has_one_spelling_that_reads_back(text, spelling):
    term = NAMES.parse(text)
    assert NAMES.spell(term) == spelling
    assert NAMES.parse(spelling) == term


def spelled(library, axes, fields):
    names = Names(tuple(axes), tuple(fields))
    return [names.spell(term) for term in library.expand(names)]


def test_polynomial_library():
    assert spelled(Library(1, 2, ["u_x*u", "sin(u)"]), "tx", "u") == [
        "1",
        "u",
        "u_x",
        "u*u_x",
        "u_xx",
        "u*u_xx",
        "sin(u)",
    ]
    assert spelled(Library(0, 2), "txy", "u") == ["1", "u_x", "u_y", "u_xx", "u_xy", "u_yy"]
    assert spelled(Library(2, 0), "t", "uv") == ["1", "u", "v", "u^2", "u*v", "v^2"]


def test_default_library_shrinks_for_larger_problems():
    assert spelled(Library(), "tx", "u") == spelled(Library(3, 4), "tx", "u")
    assert spelled(Library(), "txy", "uv") == spelled(Library(2, 2), "txy", "uv")


def test_huge_library_is_refused_before_it_is_built():
    with pytest.raises(ValueError, match="Lower degree or order"):
        spelled(Library(12, 8), "txyz", "abcdefgh")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"degree": -1}, "whole number"),
        ({"order": 1.5}, "whole number"),
        ({"degree": 2, "terms": ["u"]}, "either"),
        ({"extra": "sin(u)"}, "list"),
        ({"known": {"u": float("nan")}}, "finite"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Library(**options)
