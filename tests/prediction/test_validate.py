"""Predictions of runs that were not fitted."""

import json

import numpy as np
import pytest
from numpy import cos, exp, sin
from scipy.integrate import solve_ivp

from pdejet import Data, datasets

BURGERS = "u_t = -u*u_x + 0.1*u_xx"
T = np.linspace(0, 10, 400)


def noisy(values, level=0.02):
    return values + level * np.nanstd(values) * np.random.default_rng(0).standard_normal(values.shape)


@pytest.mark.parametrize("samples", [None, 3000, 6000])
def test_the_true_equation_leaves_the_noise_and_a_wrong_one_more(stated, samples):
    data = datasets.burgers(samples, noise=0.05)
    check = stated(BURGERS).validate(data)
    assert 0.048 < check.errors["u"] < 0.06
    assert len(check.residuals["u"]) == data.count
    assert np.sqrt(np.mean(check.residuals["u"] ** 2)) == pytest.approx(check.errors["u"] * data.statistics["u"].std)
    assert stated("u_t = -u*u_x + 0.2*u_xx").validate(data).errors["u"] > 0.15
    assert not check.horizons


def test_dispersive_waves_follow_noisy_edges(stated):
    assert stated("u_t = -6*u*u_x - u_xxx").validate(datasets.kdv(noise=0.01)).errors["u"] < 0.02


@pytest.mark.parametrize("boundary", [None, "periodic"])
def test_a_fourth_order_equation_follows_a_spectral_solution(stated, boundary):
    check = stated("u_t = -u*u_x - u_xx - u_xxxx").validate(datasets.kuramoto_sivashinsky(), boundary=boundary)
    assert check.errors["u"] < 1e-3


def test_the_interior_is_not_used(stated):
    data = datasets.burgers(noise=0.02)
    u = data.fields["u"].copy()
    u[1:, 1:-1] *= 0.5
    one, other = stated(BURGERS).validate([data, Data(data.coords, {"u": u})])
    np.testing.assert_allclose(*(check.residuals["u"] + check.measured["u"] for check in (one, other)), atol=1e-4)


@pytest.mark.parametrize("count", [64, 65])
def test_a_periodic_grid_may_leave_out_its_last_node(stated, count):
    t, x = T[::10, None], np.arange(count) * 2 * np.pi / 64
    data = Data({"t": t, "x": x}, {"u": noisy(sin(x - t), 0.005)})
    assert stated("u_t = -u_x").validate(data, boundary="periodic").errors["u"] < 0.007


def test_a_wave_gets_its_first_speed_from_the_opening_frames(stated):
    t, x = T[:100, None], np.linspace(0, 4, 80)
    data = Data({"t": t, "x": x}, {"u": noisy(sin(2 * (x - t)), 0.01)})
    assert stated("u_tt = u_xx").validate(data).errors["u"] < 0.05


def test_an_input_is_taken_from_the_run_and_not_across_a_gap(stated):
    result, heater = stated("u_t = f - u", axes="t", fields="fu"), 1.0 * (T > 3)
    u = 2 * exp(-T) + 1 - exp(-(T - T[T > 3][0] + T[1] / 2).clip(0))
    assert result.validate(Data({"t": T}, {"f": heater, "u": u})).errors["u"] < 1e-3
    check = result.validate(Data({"t": T}, {"f": np.where(abs(T - 3) < 1, np.nan, heater), "u": u}))
    assert check.errors["u"] < 1e-3
    assert abs(check.points["u"] - 3).min() >= 1
    assert "afresh" in str(check)


def test_a_few_samples_for_each_cycle_give_a_start(stated):
    def rates(_, s):
        return s[0] * (1 - s[1]), s[1] * (s[0] - 1)

    t = np.arange(20.0)
    states = solve_ivp(rates, (0, 19), (1, 0.1), t_eval=t, rtol=1e-9, atol=1e-9).y
    check = stated("u_t = u - u*v", "v_t = u*v - v", axes="t", fields="uv").validate(
        Data({"t": t}, {"u": states[0], "v": states[1]})
    )
    assert max(check.errors.values()) < 0.01
    dots, line = check.plot().axes[0].lines
    assert len(line.get_xdata()) > 4 * len(dots.get_xdata())


@pytest.mark.parametrize(("sensors", "first"), [(7, "x = 0"), (40, "t = 0")])
def test_the_overlay_has_traces_for_sensors_and_profiles_for_a_line(stated, sensors, first):
    t, x = T[:60, None], np.linspace(0, 2, sensors)
    check = stated("u_t = u_xx").validate(Data({"t": t, "x": x}, {"u": exp(-t) * cos(x)}, units={"u": "K"}))
    assert check.errors["u"] < 0.01
    axes = check.plot().axes[0]
    assert (axes.get_legend().texts[0].get_text(), axes.get_ylabel()) == (first, "u (K)")


def test_a_delay_takes_its_history_from_the_opening(stated):
    data = Data({"t": T}, {"u": noisy(sin(np.pi * T / 2 + 1))})
    assert stated("u_t = -pi/2*delay(u, 1)", axes="t").validate(data).errors["u"] < 0.03


def test_a_hole_is_not_solved_through(stated):
    """A source in the hole keeps up the logarithm."""
    t, x, y = np.linspace(0, 1, 11)[:, None, None], np.linspace(-1, 1, 40)[:, None], np.linspace(-1, 1, 40)
    u = np.where(np.hypot(x, y) > 0.35, np.log(np.hypot(x, y)) + exp(-t) * sin(x), np.nan)
    check = stated("u_t = lap(u)", axes="txy").validate(Data({"t": t, "x": x, "y": y}, {"u": u}))
    assert check.errors["u"] < 0.03
    assert "holes" in str(check)
    assert len(check.plot().axes) == 4


def test_chaos_is_judged_by_horizon(stated):
    def lorenz(_, s):
        return 10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]

    t = np.linspace(0, 12, 1200)
    states = solve_ivp(lorenz, (0, 12), (-8, 7, 27), t_eval=t, rtol=1e-9, atol=1e-9).y
    data = Data({"t": t}, dict(zip("uvw", noisy(states, 0.02), strict=True)))
    right, wrong = (
        stated("u_t = 10*(v - u)", f"v_t = u*({r} - w) - v", "w_t = u*v - 8/3*w", axes="t", fields="uvw")
        for r in (28, 24)
    )
    check = right.validate(data)
    assert check.errors["u"] > 0.3
    assert check.errors_by_horizon["u"][0] < 0.06
    assert wrong.validate(data, horizon=check.horizons[-1]).errors_by_horizon["u"][0] > 2 * 0.06
    assert json.loads(json.dumps(check.to_dict()))["horizons"] == check.horizons
    assert "restart" in check.plot().axes[1].get_xlabel()


def test_a_blow_up_is_an_infinite_error_with_its_cause(stated):
    check = stated("u_t = u^2", axes="t").validate(Data({"t": T}, {"u": 1 + T}))
    assert check.errors == {"u": np.inf}
    assert "blew up" in str(check)
    assert check.to_dict()["errors"] == {"u": None}
    assert "blew up" in check.plot().axes[1].get_title()


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ("run.csv", {}, "takes a Data"),
        (Data({"t": T}, {"v": T}), {}, "no field 'u'"),
        (Data({"t": T, "x": T}, {"u": T}), {}, "coordinates"),
        (Data({"t": T}, {"u": cos(T)}), {"horizon": -1}, "above 0"),
        (Data({"t": T}, {"u": cos(T)}), {"horizon": 1e-4}, "Lengthen"),
        (Data({"t": T}, {"u": cos(T)}), {"boundary": "periodic"}, "no space"),
        (Data({"t": T}, {"u": cos(T)}), {"inputs": 3}, "must be a dict"),
    ],
)
def test_unsuitable_runs_are_refused(stated, other, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        stated("u_t = -u", axes="t").validate(other, **options)
