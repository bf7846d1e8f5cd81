import math
from dataclasses import replace

import numpy as np
import pytest

from pdejet import Data, Result, fit
from pdejet.expressions.curves import Cosines, Curve
from pdejet.expressions.equations import read
from pdejet.problem.terms import Names
from pdejet.results.tables import as_csv, digits, rounded

HEAT = {"t": "s", "x": "mm", "u": "K"}


def stated(model, units):
    """A result that holds only the equations. A unit of "" is that of a measured field that states none."""
    axes = tuple(name for name in "txy" if name in units)
    measured = Names(axes, tuple(name for name in units if name not in axes))
    names = read(texts := model.split(";"), measured)[0]
    settings = {"hidden": list(names.fields[len(measured.fields) :])}
    return Result({}, {}, "found", "", names, model=texts, settings=settings, units=units)


@pytest.mark.parametrize(
    ("model", "units", "expected"),
    [
        ("u_t = D*lap(u) + r*u*(1 - u/C)", HEAT | {"u": "cells/µm^2"}, {"D": "mm²/s", "r": "1/s", "C": "cells/µm²"}),
        ("u_t = D*u_xx + s", HEAT | {"u": ""}, {"D": "mm²/s", "s": ""}),
        ("u_t = D*u_xx - k*u", HEAT | {"x": ""}, {"D": "", "k": "1/s"}),
        ("u_t = D*lap(u)", HEAT | {"y": "m"}, {"D": ""}),
        ("u_t + u*u_x = D*u_xx", HEAT, {"D": "mm²/s"}),
        ("u_t = -c*u*u_x", HEAT | {"x": "metres", "u": "m s-1"}, {"c": "1"}),
        ("u_t = d(D(u)*u_x, x) + s(x)", HEAT | {"u": "degC"}, {"D": "mm²/s", "s": "°C/s"}),
        ("M*q_tt = f - Fv*q_t - Fc*sign(q_t)", {"t": "s", "q": "m", "f": "N"}, {"M": "N·s²/m", "Fc": "N"}),
        ("M*q_tt = f - q_t", {"t": "s", "q": "m", "f": "N"}, {"M": ""}),
        ("u_t = k*u_xx + k*u", HEAT, {"k": ""}),
        ("u_t = a*(u_xx + u)", HEAT, {"a": ""}),
        ("u_t = a*b*u", HEAT, {"a": "", "b": ""}),
        ("u_t = -k*(u - 20) + r*u*(1 - u/1700)", HEAT, {"k": "1/s", "r": "1/s"}),
        ("q_tt = -9.81/L*sin(q) - g*sin(q)", {"t": "s", "q": "rad"}, {"L": "", "g": "rad/s²"}),
        ("u_t = A*sin(2*pi*f*t + p)*exp(-E/u)", HEAT, {"A": "K/s", "f": "1/s", "p": "1", "E": "K"}),
        ("u_t = -k*u^n", HEAT, {"k": "", "n": "1"}),
        ("u_t = V*u^n/(C^n + u^n)", HEAT | {"u": "%"}, {"V": "%/s", "C": "%"}),
        ("u_t = V/(1 + (u/C)^n)", HEAT, {"V": "K/s", "C": "K"}),
        ("h_t = -k*sqrt(h) + g*delay(h, tau)", {"t": "min", "h": "m"}, {"k": "m^(1/2)/min", "tau": "min"}),
        ("S_t = -b*S*I;I_t = b*S*I - g*I", {"t": "days", "I": "people"}, {"b": "1/(people·day)", "S": "people"}),
        ("u_t = s + k*u^2", HEAT | {"u": "J/kg K"}, {"s": "(J/kg K)/s", "k": "1/((J/kg K)·s)"}),
        ("u_t = s", HEAT | {"u": "W/(m K)"}, {"s": "W/(K·m·s)"}),
        ("u_t = s", HEAT | {"u": "a.u."}, {"s": "(a.u.)/s"}),
        ("u_t = s", HEAT | {"u": "ppm CO2"}, {"s": "(ppm CO2)/s"}),
        ("u_t = s", HEAT | {"u": "1e3 cells"}, {"s": "(1e3 cells)/s"}),
    ],
)
def test_a_unit_follows_from_the_equation_or_is_left_blank(model, units, expected):
    result = stated(model, units)
    assert {name: result.unit(name) for name in expected} == expected


@pytest.fixture
def heat():
    coefficients, intervals = {"u_xx": 0.100412345, "u": -2.345678e-7}, [(0.09812, 0.10271), (-2.9e-7, -1.8e-7)]
    bounds = {"u_t": dict(zip(coefficients, intervals, strict=True))}
    return Result({"u_t": coefficients}, bounds, "found", "", Names(("t", "x"), ("u",)), units=HEAT)


def test_values_carry_their_units_in_every_form(heat, tmp_path):
    assert str(heat).startswith("u_t = (0.1004 mm²/s) u_xx - (2.346e-07 1/s) u\n")
    assert "0.09812 to 0.10271 mm²/s" in str(heat)
    assert r"(0.1004\ \mathrm{mm}^{2}/\mathrm{s})\,u_{xx} - (2.35 \times 10^{-7}\ 1/" in heat._repr_markdown_()
    assert heat.to_dict()["coefficient_units"] == {"u_t": {"u_xx": "mm²/s", "u": "1/s"}}
    assert [heat.labelled(name) for name in ("x", "u_t: u_xx", "v")] == ["x (mm)", "u_t: u_xx (mm²/s)", "v"]
    heat.save(tmp_path / "heat.pdejet")
    assert Result.load(tmp_path / "heat.pdejet").units == HEAT


def test_tables_have_the_digits_that_the_intervals_support(heat):
    assert heat.table().loc["u_t: u_xx"].to_dict() == {"value": 0.1004, "low": 0.0981, "high": 0.1027, "unit": "mm²/s"}
    assert heat.to_csv().splitlines()[2] == "u_t: u,-2.35e-7,-2.90e-7,-1.80e-7,1/s"
    assert r"$u_{t}\colon u_{xx}$ & $0.1004$ & $[0.0981,\ 0.1027]$ & $\mathrm{mm}^{2}/\mathrm{s}$ \\" in heat.to_tex()


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ((1712.3, 1400.0, 2031.0), ["1710", "1400", "2030"]),
        ((2.0, 2.0, 2.0), ["2", "2", "2"]),
        ((1.23456, 0.0, math.inf), ["1.235", "0", "Infinity"]),
        ((1e-9, -3.0, 3.0), ["0.0", "-3.0", "3.0"]),
    ],
)
def test_rounding(numbers, expected):
    assert list(map(digits, rounded(*numbers))) == expected


def test_a_function_is_listed_at_a_few_places_with_its_unit():
    curve = Curve(Cosines(("x",), (0.0,), (4.0,), 1), np.array([0.5, 0.0]), np.array([[0.01], [0.0]]))
    result = replace(stated("u_t = D(x)*u_xx", HEAT), parameters={"D": curve}, parameter_intervals={"D": curve.band})
    assert list(result.table().index) == [f"D(x = {x})" for x in range(5)]
    assert list(result.table().iloc[1]) == [0.5, 0.49, 0.51, "mm²/s"]
    assert "D(x) from 0.5 to 0.5 mm²/s" in str(result)
    assert r"$D\mathrm{(x{=}1)}$ & $0.500$ & $[0.490,\ 0.510]$ & $\mathrm{mm}^{2}/" in result.to_tex()


def test_a_unit_from_a_file_stays_text():
    result = stated("u_t = k*(C - u)", HEAT | {"u": "=1+1 \\input{a}$%<b>\n"})
    result.parameters, result.parameter_intervals = {"C": 2.0}, {"C": (1.0, 3.0)}
    for text in (result.to_tex(), result._repr_markdown_()):
        assert r"\backslash{}input\{a\}\$\%{<}b{>}" in text
        assert r"\input" not in text
    assert result.to_csv().splitlines()[1] == r"C,2.0,1.0,3.0,(=1+1 \input{a}$%<b>)"
    assert as_csv(["=a", "b"], [["@c", -1.0]]) == "'=a,b\n'@c,-1.0\n"


def test_a_fit_takes_its_units_from_the_data():
    t = np.linspace(0, 5, 200)
    u = 20 + 60 * np.exp(-0.7 * t) + np.random.default_rng(0).normal(0, 0.1, t.size)
    result = fit(Data({"t": t}, {"u": u}, units={"t": "min", "u": "°C"}), "u_t = -k*(u - room)")
    assert result.table()["unit"].to_dict() == result.to_dict()["parameter_units"] == {"k": "1/min", "room": "°C"}
    assert result.to_dict()["coefficient_units"] == {"u_t": {"u": "1/min", "1": "°C/min"}}
