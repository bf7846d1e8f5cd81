"""Whole equations: which names are unknowns, and the calculus on them against SymPy."""

import pytest
import sympy

from pdejet.expressions.calculus import differentiate
from pdejet.expressions.equations import read
from pdejet.expressions.latex import latex_sum
from pdejet.expressions.rewriting import expanded, substituted
from pdejet.expressions.symbolic import sympy_term
from pdejet.expressions.tree import ONE, Sum, Unknown, alone
from pdejet.problem.terms import Names

PDE, ODE = Names(("t", "x"), ("u", "v")), Names(("t",), ("N", "T", "prey"))
ORDINARY = "k1 D_eff T0 T_amb tau gamma lambda U Km Vmax mu E I S u0 u_max prey0 x0 e d λ"


def right(text, names=PDE):
    symbols, [(_, parts)] = read([f"{names.fields[0]}_t = {text}"], names)
    return symbols, parts


@pytest.mark.parametrize("name", ORDINARY.split())
def test_ordinary_names_are_unknowns(name):
    assert right(f"{name}*u_x")[0].unknowns == right(f"{name}*T", ODE)[0].unknowns == (name,)


def test_functions_hidden_fields_and_exponents():
    symbols, _ = read(["N_t = decay(t)*z + delta(T)/(1 + (N/K)^n)", "d(z, t) = -gamma(t)*delay(z, tau)"], ODE)
    assert (symbols.fields[3:], symbols.curves) == (("z",), ("decay", "delta", "gamma"))
    assert symbols.unknowns == ("K", "n", "tau")


@pytest.mark.parametrize(
    ("names", "text", "place", "cause"),
    [
        (PDE, "u_t = D*uxx", "uxx", "derivative u_xx"),
        (PDE, "u_t = D*U_xx", "U_xx", "no field 'U'"),
        (PDE, "u_t = D*u_yy", "u_yy", "no coordinate 'y'"),
        (PDE, "u_t = D*u_", "u_", "without its axis"),
        (PDE, "u_t = r*u*(1 - U/K)", "U", "the field 'u'"),
        (PDE, "u_t = r*u(1 - u)", "u", r"put \*"),
        (PDE, "u_t = a*sni(u)", "sni", "not one of the functions"),
        (PDE, "u_t = a*ln(u)", "ln", "not one of the functions"),
        (PDE, "u_t = a*sinu", "sinu", "brackets"),
        (PDE, "u_t = e^(-k*t)", "e", "exp"),
        (PDE, "du/dt = D*u_xx", "du", "u_t"),
        (PDE, "u_t = D*d2u/dx2", "d2u", "u_t"),
        (PDE, "u_t = a*u²", "u²", r"with \^"),
        (PDE, "u_t = (-2)^n*u", "-2", "positive"),
        (PDE, "u_t = D()*u", "D", "needs arguments"),
        (PDE, "u_t = D(x + 1)", "x + 1", "only coordinates and fields"),
        (PDE, "u_t = D(x)*u + D", "D", "function elsewhere"),
        (PDE, "u_t = delay(u, 1)", "delay", "only coordinate is time"),
        (PDE, "u_t = v_t = u", "=", "exactly one ="),
        (PDE, "u_t = __import__('os')", "'", "unexpected"),
        (ODE, "T' = -k*T", "'", "u_t"),
        (ODE, "T_t = a*pray", "pray", "'prey'"),
        (ODE, "Prey_t = a*T", "Prey_t", "'prey'"),
        (ODE, "T_t = dealy(T, tau)", "dealy", "not one of the functions"),
        (ODE, "T_t = delay(T, -1)", "-1", "positive"),
    ],
)
def test_a_slip_is_refused_at_its_place(names, text, place, cause):
    with pytest.raises(ValueError, match=cause) as error:
        read([text], names)
    shown, marks = str(error.value).splitlines()[2:4]
    assert shown[marks.index("^") : len(marks)] == place


def test_a_declared_name_is_an_unknown_whatever_it_looks_like():
    assert read(["u_t = D_x*u_xx + U"], PDE, {"D_x", "U"})[0].unknowns == ("D_x", "U")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-" * 550 + "u", "20 deep"),
        ("u^" * 250 + "n", "20 deep"),
        ("(" * 200 + "u" + ")" * 200, "20 deep"),
        ("9^9^9^9*u", "too large"),
        ("lap(" * 19 + "a*tanh(u)" + ")" * 19, "5000 factors"),
        ("*".join(f"(a{k} + u)" for k in range(50)), "2000 parts"),
    ],
    ids=range(6),
)
def test_huge_text_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        expanded(*right(text)[::-1])


def value(expression):
    """For made-up fields and unknowns, at one point."""
    t, x = sympy.symbols("t x", real=True)
    for name, field in (("u", lambda t, x=1: 2 + sympy.sin(x + t)), ("v", lambda t, x=1: 1 + t * x**2)):
        expression = expression.replace(sympy.Function(name), field)
    numbers = {sympy.Symbol("a"): 0.7, sympy.Symbol("K"): 1.3, sympy.Symbol("n"): 2.4, t: 0.9, x: 0.6}
    return float(expression.doit().subs(numbers))


@pytest.mark.parametrize(
    "text",
    [
        "a*u*(1 - u/K)*(v - n)^2",
        "a/(1 + (u/K)^n)",
        "exp(-a/u)*sin(K*x + n) + log(a*v) + sqrt(u + K)",
        "d((a + K*u^2)*u_x, x) - n*lap(u*v)",
        "d(u^n*tanh(a*v), x)/(a + K)",
        "a/u^n + (v^K)^2 + u^(-n)",
        "(a*u)^1.5 + K^(n*a)*u",
    ],
)
def test_derivatives_expansions_and_values_agree_with_sympy(text):
    symbols, parts = right(text)

    def symbolic(summands):
        return sympy_term(alone(Sum(summands)), symbols)

    whole, numbers = symbolic(parts), {Unknown("a"): ((ONE, 0.7),), Unknown("K"): ((ONE, 1.3),)}
    filled = symbolic(substituted(parts, numbers.get, symbols))
    assert not filled.has(*sympy.symbols("a K"))
    for same in (filled, symbolic(expanded(parts, symbols)), symbolic(right(symbols.spell_sum(parts))[1])):
        assert value(same) == pytest.approx(value(whole), rel=1e-12)
    for name in ("a", "K", "n"):
        slope = symbolic(differentiate(parts, Unknown(name), symbols))
        assert value(slope) == pytest.approx(value(whole.doit().diff(sympy.Symbol(name))), rel=1e-12)


def test_latex():
    symbols, parts = right("k1*T^n/(K_half + T) - gamma(t)*delay(N, tau)", ODE)
    latex = r"\frac{k_{1}\,T^{n}}{K_{\mathrm{half}} + T} - {\gamma}(t)\,N(t - {\tau})"
    assert latex_sum(parts, symbols) == latex
