import json
from dataclasses import replace

import numpy as np
import pytest
import sympy

from pdejet import Data, Library, datasets, discover
from pdejet.problem.terms import Names

EQUATIONS = {"u_t": {"1": -2.5e-7, "u^2*u_x": 1.0, "x*sin(2*cell_count)": -3.0}}


def test_forms(result):
    result = replace(result, coefficients=EQUATIONS, names=Names(("t", "x"), ("cell_count", "u")))
    assert str(result).startswith("u_t = -2.5e-07 + 1 u^2*u_x - 3 x*sin(2*cell_count)\n")
    latex = r"u_{t} = -2.5 \times 10^{-7} + 1\,u^{2}\,u_{x} - 3\,x\,\mathrm{sin}(2\,\mathrm{cell\_count})"
    assert result.to_latex() == latex
    assert latex in result._repr_markdown_()
    assert json.loads(result.to_json())["coefficients"] == EQUATIONS
    t, x = sympy.symbols("t x", real=True)
    u, count = (sympy.Function(name)(t, x) for name in ("u", "cell_count"))
    assert result.to_sympy() == [sympy.Eq(u.diff(t), -2.5e-7 + 1.0 * u**2 * u.diff(x) - 3.0 * x * sympy.sin(2 * count))]


def test_predict_gives_fields_and_derivatives_in_raw_units(result):
    clean = datasets.burgers()
    u, found = clean.fields["u"], result.predict(clean.coords, ["u", "u_x", "x*u"])
    assert (found["u"] - u).std() < 0.01 * u.std()
    assert (found["u_x"] - np.gradient(u, clean.coords["x"], axis=1)).std() < 0.05 * found["u_x"].std()
    np.testing.assert_allclose(found["x*u"], clean.coords["x"] * found["u"], atol=1e-12)
    with pytest.raises(ValueError, match="exactly"):
        result.predict({"t": 1})


def test_simulated_burgers_follows_the_truth_and_a_wrong_equation_does_not(result):
    t = np.array([0.5, 2, 5])
    simulated = result.simulate(t)
    truth = datasets.burgers()
    want = np.interp(simulated.coords["x"][0], truth.coords["x"], truth.fields["u"][-1])
    assert (simulated.fields["u"][-1] - want).std() < 0.02 * want.std()
    wrong = replace(result, coefficients={"u_t": {"u_xx": 0.1}}).simulate(t, points=256)
    assert (wrong.fields["u"][-1] - want).std() > 0.5 * want.std()
    with pytest.raises(FloatingPointError, match="ill-posed"):
        replace(result, coefficients={"u_t": {"u_xx": -0.1}}).simulate(points=32)


def test_systems_simulate_and_plot():
    t, x = np.random.default_rng(0).uniform(0, 3, (2, 500))
    odes = Data({"t": t}, {"a": np.exp(-t), "b": t * np.exp(-t)})
    pdes = Data({"t": t, "x": x}, {"a": np.sin(x + t) + np.cos(2 * (x - t)), "b": np.sin(x + t) - np.cos(2 * (x - t))})
    for data, terms in ((odes, ["a", "b"]), (pdes, ["a_x", "b_x"])):
        result = discover(data, library=Library(terms=terms))
        simulated = result.simulate()
        for name, fitted in result.predict(simulated.coords).items():
            assert (simulated.fields[name] - fitted).std() < 0.01 * fitted.std()
        assert "b: fit" in {axes.get_title() for axes in result.plot().axes}
