"""What a fitted result supplies by default, and its band."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy import cos, exp, sin

from pdejet import Data, Library, Result, discover, fit
from pdejet.expressions.curves import Cosines, Curve
from pdejet.results.answer import Uncertainty

T = np.linspace(0, 4, 200)


def noisy(values, seed=0):
    return values + np.random.default_rng(seed).normal(0, 0.01, values.shape)


@pytest.fixture(scope="module")
def burgers():
    return Result.load(Path(__file__).parents[1] / "results" / "burgers-format-1.pdejet")


@pytest.mark.parametrize("is_given", [False, True])
def test_the_band_is_that_of_the_rate(is_given):
    data = Data({"t": T}, {"u": noisy(exp(-T))})
    result = fit(data, "tau*u_t = -u") if is_given else discover(data, library=Library(terms=["u"]))
    found = result.simulate(2 * T, initial={"u": 3}, band=True)
    ends = [3 * exp(2 * T * rate) for rate in result.intervals["u_t"]["u"]]
    np.testing.assert_allclose(np.ptp(found.band["u"], axis=0), np.ptp(ends, axis=0), rtol=0.04, atol=1e-6)


def test_a_function_has_its_share_of_the_band():
    result = fit(Data({"t": T}, {"u": noisy(sin(T))}), "u_t = s(t)")
    low, high = result.simulate(T, initial={"u": 0}, band=True).band["u"]
    assert 0.002 < (high - low)[100] < 0.03


def test_a_forecast_needs_its_inputs():
    result = fit(Data({"t": T}, {"f": 2 * cos(T), "u": noisy(sin(T) + cos(T))}), "u_t = f - k*u")
    with pytest.raises(ValueError, match="Pass inputs="):
        result.simulate(3 * T)
    found = result.simulate(3 * T, inputs={"f": lambda t: 2 * cos(t)})
    np.testing.assert_allclose(found.fields["u"], sin(3 * T) + cos(3 * T), atol=0.01)
    with pytest.raises(ValueError, match="before the data"):
        result.simulate(T - 1)


def test_a_hidden_start_is_found_in_the_other_run():
    result = fit(Data({"t": T}, {"u": noisy(sin(2 * T))}), ["u_t = z", "z_t = -k*u"])
    check = result.validate(Data({"t": T + 7}, {"u": noisy(3 * cos(2 * T + 1), 1)}))
    assert list(check.errors) == ["u"]
    assert check.errors["u"] < 0.015


def test_each_run_of_a_list_gets_its_own_values():
    runs = [Data({"t": T}, {"u": noisy(exp(-k * T), k)}) for k in (1, 2)]
    result = fit(runs, "u_t = -k*u", each=["k"])
    assert all(check.errors["u"] < 0.06 for check in result.validate(runs))
    assert result.validate(runs[1]).errors["u"] > 0.2


def test_the_data_cannot_serve_another_box(burgers):
    with pytest.raises(ValueError, match="Pass boundary="):
        burgers.simulate(initial={"u": 0}, box={"x": (0, 9)})
    with pytest.raises(ValueError, match="Pass initial="):
        burgers.simulate(box={"x": (0, 9)}, boundary="zero-flux")
    heat = replace(burgers, coefficients={"u_t": {"u_xx": 1}}).simulate([0.5, 50], boundary="zero-flux").fields["u"]
    np.testing.assert_allclose(heat[1], heat[0].mean(), rtol=2e-3)


def test_steady_edges_are_held_and_moving_ones_cannot_serve_a_forecast():
    t, x = np.random.default_rng(0).uniform(0, np.pi, (2, 600))
    steady, moving = (fit(Data({"t": t, "x": x}, {"u": x + exp(-t) * f(x)}), "u_t = D*u_xx") for f in (sin, cos))
    found = steady.simulate([20])
    np.testing.assert_allclose(found.fields["u"], found.coords["x"], atol=0.01)
    assert "held" in found.notes[0]
    with pytest.raises(ValueError, match=r"not steady.*Pass boundary="):
        moving.simulate([20])


def test_a_hole_in_the_data_stays_one():
    t, x, y = np.random.default_rng(0).uniform(-1, 1, (3, 1500))
    u = np.where(np.hypot(x, y) > 0.5, exp(-t) * sin(x + 1) * cos(y), np.nan)
    result = fit(Data({"t": t, "x": x, "y": y}, {"u": u}), "u_t = D*lap(u)")
    found = result.simulate([0.9])
    t, x, y = found.coords.values()
    radius, errors = np.hypot(x, y), found.fields["u"] - exp(-t) * sin(x + 1) * cos(y)
    assert np.isnan(errors[radius < 0.45]).all()
    assert np.abs(errors[radius > 0.65]).max() < 0.01


def test_a_profile_s_mean_has_its_share_of_the_band(burgers):
    curve = Curve(Cosines(("x",), (-3.0,), (4.0,), 1), np.array([-1.0, 0]), np.eye(2))
    uncertainty = Uncertainty(["u_t: u", "u_t: u#1"], np.diag([1e-6, 0]))
    result = replace(burgers, coefficients={"u_t": {"u": -1}}, profiles={"u_t": {"u": curve}}, uncertainty=uncertainty)
    low, high = result.simulate([0, 1], initial={"u": 1}, band=True).band["u"]
    np.testing.assert_allclose((high - low)[1], 2 * 1.96e-3 / np.e, rtol=0.01)
