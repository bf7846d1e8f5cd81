"""Results that hold unknowns, functions, profiles, delays and hidden fields."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sympy

from pdejet import Data, Library, Result, discover, fit
from pdejet.expressions.curves import Cosines, Curve

T = np.linspace(0, 6, 150)
RATES = (0.5, 1.5)
TIME = sympy.Symbol("t", real=True)


def noisy(values, seed=0):
    return values + np.random.default_rng(seed).normal(0, 0.003, len(values))


@pytest.fixture(scope="module")
def runs():
    """Solutions of u_t = -k*u + sin(t)."""
    solved = [2 * np.exp(-k * T) + (k * np.sin(T) - np.cos(T)) / (1 + k * k) for k in RATES]
    data = [Data({"t": T}, {"u": noisy(u, seed)}) for seed, u in enumerate(solved)]
    return fit(data, "u_t = s(t) - k*u", each=["k"])


@pytest.fixture(scope="module")
def delayed():
    u = (np.sin(2 * (T - 0.4)) - 2 * np.cos(2 * (T - 0.4))) / 5 + np.exp(-T)
    return fit(Data({"t": T}, {"h": np.sin(2 * T), "u": noisy(u)}), "u_t = delay(h, tau) - k*u", bounds={"tau": (0, 1)})


@pytest.fixture(scope="module")
def hidden():
    return fit(Data({"t": T}, {"u": noisy(np.sin(2 * T))}), ["u_t = z", "z_t = -k*u"])


@pytest.fixture
def varying(result):
    """Burgers' equation, as if its viscosity varied."""
    curve = Curve(Cosines(("x",), (-3.0,), (4.0,), 2), np.array([0.1, 0.05, 0.01]), 0.001 * np.eye(3))
    return replace(result, profiles={"u_t": {"u_xx": curve}})


def test_the_model_is_shown_as_written_with_its_values(runs):
    first, second = str(runs).splitlines()[:2]
    assert first == "u_t = s(t) - k*u"
    assert second.startswith("with k[0] = {:.5g}, k[1] = {:.5g}, s(t) from ".format(*runs.parameters["k"]))
    assert "  k[1]  {:.5g} to {:.5g}\n  s(t)  ±".format(*runs.parameter_intervals["k"][1]) in str(runs)
    assert r"u_{t} &= s(t) - k\,u \\ k &= " in runs._repr_markdown_()


def test_values_of_one_run_carry_its_name(runs, tmp_path):
    assert "run" not in runs.table()
    replace(runs, settings=runs.settings | {"runs": ["=warm", "a/long/way/down/the/tree/cold$.csv"]}).save(
        tmp_path / "r"
    )
    named = Result.load(tmp_path / "r")
    table = named.table()
    assert table["run"].tolist()[:3] == ["=warm", "a/long/way/down/the/tree/cold$.csv", ""]
    assert table.drop(columns="run").equals(runs.table())
    assert named.to_csv().splitlines()[1].endswith(",'=warm")
    assert "  k[0]  {:.5g} to {:.5g}  (run =warm)\n".format(*runs.parameter_intervals["k"][0]) in str(named)
    figure = named.plot()
    assert figure.get_suptitle().replace("\n", " ").endswith("experiment 0; run =warm)")
    labels = [label.get_text() for label in figure.axes[-1].get_yticklabels()]
    assert [label.partition(" (run ")[2] for label in labels] == ["=warm)", r"…down/the/tree/cold\$.csv)"]


def test_covariance_matches_the_intervals(runs):
    found = discover(Data({"t": T}, {"u": noisy(1 + np.exp(-T))}), library=Library(2))
    for result, labels, intervals in (
        (runs, ["k[0]", "k[1]"], runs.parameter_intervals["k"]),
        (found, ["u_t: 1", "u_t: u"], list(found.intervals["u_t"].values())),
    ):
        assert list(result.covariance.index) == list(result.covariance.columns) == labels
        np.testing.assert_allclose(2 * 1.97 * np.diag(result.covariance) ** 0.5, np.ptp(intervals, axis=1), rtol=0.01)


@pytest.mark.parametrize("experiment", [0, 1])
def test_each_experiment_gets_its_own_values(runs, experiment):
    k, source = runs.parameters["k"][experiment], runs.parameters["s"]
    assert k == pytest.approx(RATES[experiment], rel=0.02)
    found = runs.predict({"t": T}, ["u", "k*u", "s(t)", "d(s(t), t)"], experiment=experiment)
    np.testing.assert_allclose(found["k*u"], k * found["u"])
    np.testing.assert_allclose(found["s(t)"], source(T), atol=1e-12)
    np.testing.assert_allclose(found["d(s(t), t)"], (source(T + 1e-5) - source(T - 1e-5)) / 2e-5, atol=1e-7)
    rate = runs.to_sympy(experiment)[0].rhs.subs(sympy.Function("u")(TIME), 3)
    np.testing.assert_allclose(sympy.lambdify(TIME, rate)(T), source(T) - 3 * k)
    np.testing.assert_allclose(runs.simulate(T, experiment=experiment).fields["u"], found["u"], atol=1e-3)
    with pytest.raises(ValueError, match="from 0 to 1"):
        runs.to_sympy(2)


def test_functions_are_tabulated_with_bands(runs):
    answer = json.loads(runs.to_json())
    table = answer["parameters"]["s"]
    np.testing.assert_allclose(table["values"], np.sin(table["at"]["t"]), atol=0.06)
    np.testing.assert_allclose([table["low"], table["high"]], runs.parameter_intervals["s"](table["at"]["t"]))
    assert (answer["model"], answer["parameters"]["k"]) == (runs.model, runs.parameters["k"])
    assert answer["covariance"]["matrix"] == runs.covariance.to_numpy().tolist()


def test_a_delay_is_predicted_and_simulated(delayed):
    lag = delayed.parameters["tau"]
    assert lag == pytest.approx(0.4, abs=0.01)
    found = delayed.predict({"t": T}, "delay(h, tau)")["delay(h, tau)"]
    np.testing.assert_allclose(found, np.sin(2 * np.maximum(T - lag, 0)), atol=1e-3)
    exact = (np.sin(2 * (T - 0.4)) - 2 * np.cos(2 * (T - 0.4))) / 5 + np.exp(-T)
    np.testing.assert_allclose(delayed.simulate(T).fields["u"], exact, atol=0.01)


def test_a_hidden_field_is_predicted_simulated_and_plotted(hidden):
    for fields in (hidden.predict({"t": T}), hidden.simulate(T).fields):
        np.testing.assert_allclose(fields["z"], 2 * np.cos(2 * T), atol=0.01)
    assert {"z: fit", "z: not measured"} <= {axes.get_title() for axes in hidden.plot().axes}


def test_a_profile_is_never_replaced_by_its_mean(varying):
    curve, drift = varying.profiles["u_t"]["u_xx"], varying.coefficients["u_t"]["u*u_x"]
    assert "+ c1(x) u_xx\nwith c1(x) from " in str(varying)
    assert r"c_{1}(x)\,u_{xx}" in varying.to_latex()
    x = sympy.Symbol("x", real=True)
    rate = varying.to_sympy()[0].rhs.subs(sympy.Function("u")(TIME, x), x**2).doit()
    assert float(rate.subs(x, 1)) == pytest.approx(2 * curve(1) + 2 * drift)
    level = replace(curve, weights=np.array([0.3, 0, 0]))
    one = replace(varying, profiles={"u_t": {"u_xx": level}})
    other = replace(varying, profiles={}, coefficients={"u_t": {"u*u_x": drift, "u_xx": 0.3}})
    np.testing.assert_allclose(*(version.simulate([1], points=32).fields["u"] for version in (one, other)), atol=1e-6)


@pytest.mark.parametrize("name", ["runs", "delayed", "hidden", "varying"])
def test_saving_and_pickling_keep_everything(name, request, tmp_path):
    result = request.getfixturevalue(name)
    result.save(tmp_path / "fit.pdejet")
    for again in (Result.load(tmp_path / "fit.pdejet"), pickle.loads(pickle.dumps(result))):
        assert (again.to_dict(), str(again), again.to_sympy()) == (result.to_dict(), str(result), result.to_sympy())
        assert again.parameter_intervals.get("k") == result.parameter_intervals.get("k")
        np.testing.assert_array_equal(again.uncertainty.matrix, result.uncertainty.matrix)
        at = dict.fromkeys(result.names.axes, 1 + T / 3)
        np.testing.assert_equal(again.predict(at), result.predict(at))
    assert again.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_second_format_opens_whole():
    """The file holds `runs`. It is never written again."""
    result = Result.load(Path(__file__).with_name("runs-format-2.pdejet"))
    assert (result.model, result.path, result.covariance.shape) == (["u_t = s(t) - k*u"], "spline", (2, 2))
    assert result.parameters["k"] == pytest.approx(RATES, rel=0.02)
    low, high = result.parameter_intervals["s"](2.0)
    assert low < result.parameters["s"](2.0) == pytest.approx(np.sin(2), abs=0.01)
    assert 0 < high - low < 0.05
    assert result.predict({"t": 0}, experiment=1)["u"] == pytest.approx(2 - 1 / 3.25, abs=0.01)
