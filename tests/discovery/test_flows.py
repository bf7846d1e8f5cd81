"""Flows whose pressure was not measured, against exact solutions of the Navier-Stokes equations."""

import numpy as np
import pytest

import pdejet

FLOW = "u_t = -u*u_x - v*u_y - p_x + nu*lap(u); v_t = -u*v_x - v*v_y - p_y + nu*lap(v); u_x + v_y = 0"
INSIDE = dict(zip("txy", np.meshgrid([1, 1.5, 2], np.linspace(0.5, 3.5, 7), [0.6, 1, 3.2], indexing="ij"), strict=True))


def vortices(t, x, y):
    """Taylor and Green's, in a stream, at a viscosity of 0.1."""
    x, decay = x - 0.5 * t, np.exp(-0.2 * t)
    flow = {"u": 0.5 - np.cos(x) * np.sin(y) * decay, "v": np.sin(x) * np.cos(y) * decay}
    return flow, -(np.cos(2 * x) + np.cos(2 * y)) * decay**2 / 4


def measured(coords, flow, noise=0.01):
    rng, is_post = np.random.default_rng(0), np.hypot(coords["x"] - 2, coords["y"] - 2) < 0.4
    return pdejet.Data(coords, {f: np.where(is_post, np.nan, rng.normal(u, noise)) for f, u in flow.items()})


def film():
    coords = dict(zip("txy", np.meshgrid(*(np.linspace(0, end, 32) for end in (3, 4, 4)), indexing="ij"), strict=True))
    return measured(coords, vortices(**coords)[0])


def particles():
    coords = dict(zip("txy", np.random.default_rng(1).uniform(0, [3, 4, 4], (2500, 3)).T, strict=True))
    return measured(coords, vortices(**coords)[0])


def pressure_error(found, true, axes):
    return np.sqrt(np.var(found - true, axis=axes).mean() / np.var(true, axis=axes).mean())


@pytest.mark.parametrize(("data", "path"), [(film, "weak"), (particles, "compiled")])
def test_velocities_give_the_viscosity_and_the_pressure(data, path, tmp_path):
    result = pdejet.fit(data(), FLOW, hidden=["p"])
    assert (result.status, result.path) == ("found", path)
    assert result.parameters["nu"] == pytest.approx(0.1, abs=np.ptp(result.parameter_intervals["nu"]))
    assert np.ptp(result.parameter_intervals["nu"]) < 0.004
    assert max(result.residual.values()) < 0.1
    assert result.statistics["rms"] == pytest.approx({"u": 0.01, "v": 0.01}, rel=0.1)
    pressure = result.predict(INSIDE)["p"]
    assert pressure_error(pressure, vortices(**INSIDE)[1], (1, 2)) < 0.03
    result.save(tmp_path / "flow.pdejet")
    np.testing.assert_allclose(pdejet.Result.load(tmp_path / "flow.pdejet").predict(INSIDE)["p"], pressure, atol=1e-6)


def test_a_steady_flow_gives_its_viscosity():
    """Kovasznay's wake, at a Reynolds number of 10."""
    x, y = np.meshgrid(np.linspace(-0.3, 0.7, 60), np.linspace(0, 1.5, 60), indexing="ij")
    rate = 5 - np.hypot(5, 2 * np.pi)
    u, v = 1 - np.exp(rate * x) * np.cos(2 * np.pi * y), rate / (2 * np.pi) * np.exp(rate * x) * np.sin(2 * np.pi * y)
    model = FLOW.replace("u_t", "0").replace("v_t", "0")
    result = pdejet.fit(measured({"x": x, "y": y}, {"u": u, "v": v}, 0.002), model, hidden=["p"])
    assert result.parameters["nu"] == pytest.approx(0.1, rel=0.05)
    inside = np.s_[10:-10, 10:-10]
    pressure = result.predict({"x": x[inside], "y": y[inside]})["p"]
    assert pressure_error(pressure, -np.exp(2 * rate * x[inside]) / 2, (0, 1)) < 0.1


def test_a_flow_without_its_viscosity_is_refuted():
    model = FLOW.replace(" + nu*lap(u)", "").replace(" + nu*lap(v)", "").replace("u*u_x", "a*u*u_x")
    assert pdejet.fit(film(), model, hidden=["p"]).status == "unexplained"


@pytest.mark.parametrize(("hidden", "cause"), [([], "hidden="), (["u"], "is in the data"), (["p", "q"], "q")])
def test_a_wrong_list_of_hidden_fields_is_named(hidden, cause):
    with pytest.raises(ValueError, match=cause):
        pdejet.fit(film(), FLOW, hidden=hidden)
