"""Terms that are no plain products, from the search to the saved result."""

import numpy as np
import pytest
import sympy

from pdejet import Data, Library, Paper, Result, datasets, discover
from pdejet.problem.problem import Problem
from pdejet.problem.terms import leaves

TIMES = np.linspace(0, 8, 200)
GROWTH = Data({"t": TIMES}, {"u": 1700 / (1 + 30 * np.exp(-TIMES))})


def test_a_flux_is_found_saved_predicted_and_simulated(tmp_path):
    library = Library(terms=["u", "d(u^2,x)", "lap(u)", "1/(1 + u^2)"], keep=["lap( u )"])
    discover(datasets.burgers(1500, noise=0.02), library=library).save(tmp_path / "fit.pdejet")
    result = Result.load(tmp_path / "fit.pdejet")
    assert result.coefficients == {"u_t": pytest.approx({"d(u^2,x)": -0.5, "lap(u)": 0.1}, rel=0.04)}
    assert result.to_sympy()[0].rhs.has(sympy.Derivative)
    simulated = result.simulate()
    fitted = result.predict(simulated.coords, ["u", "u*u_x", "d(u^2, x)"])
    np.testing.assert_allclose(fitted["d(u^2, x)"], 2 * fitted["u*u_x"], atol=1e-9)
    assert np.std(simulated.fields["u"] - fitted["u"]) < 0.03 * np.std(fitted["u"])


def test_expressions_stand_on_both_sides():
    library = Library(terms=["u*(1 - u/1700)", "1/(1 + f)"], functions={"f": lambda u: u * u})
    result = discover(GROWTH, library=library, lhs=["d(log(u), t)*u"])
    assert result.coefficients == {"d(log(u), t)*u": {"u*(1 - u/1700)": pytest.approx(1, rel=0.01)}}
    np.testing.assert_allclose(result.simulate(TIMES).fields["u"], GROWTH.fields["u"], rtol=0.01)


def test_a_sum_holds_its_own_equations_function():
    data = Data({"t": TIMES}, {"a": TIMES, "b": TIMES**2})
    functions = {"a_t": lambda a: a, "b_t": lambda b: b}
    problem = Problem([data], {side: Library(terms=["1 + f"], functions={"f": f}) for side, f in functions.items()})
    sums = [term for term, text in zip(problem.columns.terms, problem.terms, strict=True) if text == "1 + f"]
    assert [leaf.key for term in sums for leaf in leaves(term)] == ["a_t/f", "b_t/f"]


def test_the_papers_procedure_trains_alike_on_a_flux_and_on_its_product():
    data = datasets.burgers(300)
    flux, plain = (
        discover(data, library=Library(terms=[term, "u_xx"]), training=Paper(steps=30)).coefficients["u_t"][term]
        for term in ("d(u^2, x)", "u*u_x")
    )
    assert 2 * flux == pytest.approx(plain, rel=1e-3)


def test_a_term_costs_what_its_dearest_part_does():
    pairs = {"d(u^2, x, x)": "u*u_xx", "lap(lap(u))": "u_xxxx", "u*(1 - u/9)": "u^2", "d(x*u, x)": "x*u_x"}
    problem = Problem([datasets.burgers(200)], Library(terms=[*pairs, *pairs.values()]))
    costs = dict(zip(problem.terms, problem.complexity.tolist(), strict=True))
    assert [costs[term] for term in pairs] == [costs[term] for term in pairs.values()] == [1, 2, 1, 1]
