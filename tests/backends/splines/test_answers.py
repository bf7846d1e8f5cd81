"""What the splines find, against SciPy and the truth."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from scipy.signal import lfilter

from pdejet import Data, Library, discover, fit
from pdejet.tuning import TUNING

T = np.linspace(0, 20, 400)
SPRING = Library(terms=["1", "q", "q_t", "q^2", "q^3"])


def solved(rate, start, **options):
    return solve_ivp(rate, T[[0, -1]], start, "DOP853", T, **({"rtol": 1e-10, "atol": 1e-12} | options)).y


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(0, size, len(T))


def spring(start=(1, 0), push=lambda t: 0, **options):
    return solved(lambda t, s: [s[1], push(t) - 4 * s[0] - 0.2 * s[1]], start, **options)[0]


def check_spring(data, status):
    result = discover(data, library=SPRING, lhs=["q_tt"])
    assert (result.path, result.status, len(result.history)) == ("spline", status, 0), result.message
    assert set(result.coefficients["q_tt"]) == {"q", "q_t"}
    for term, true in (("q", -4), ("q_t", -0.2)):
        assert abs(result.coefficients["q_tt"][term] - true) < np.ptp(result.intervals["q_tt"][term]) < -0.5 * true
    return result


def test_a_tight_fit_is_least_squares_around_a_solver():
    def pendulum(values):
        return solved(lambda _, s: [s[1], -values[0] * np.sin(s[0]) - values[1] * s[1]], values[2:])[0]

    angle = pendulum([3, 0.15, 2, 0]) + noise(0.03)
    oracle = least_squares(lambda values: pendulum(values) - angle, [3, 0.15, 2, 0], diff_step=1e-6, x_scale=1.0)
    covariance = np.linalg.inv(oracle.jac.T @ oracle.jac)[:2, :2] * 2 * oracle.cost / (len(T) - 4)
    result = fit(Data({"t": T}, {"a": angle}), "a_tt = -g*sin(a) - c*a_t")
    assert result.status == "found"
    apart = np.array(list(result.parameters.values())) - oracle.x[:2]
    assert apart @ np.linalg.solve(covariance, apart) < TUNING.fine_gain  # the χ² at which the steps end
    np.testing.assert_allclose(result.covariance, covariance, rtol=0.05)


def test_a_stepped_input_is_taken_as_logged():
    heater = 1.0 * (np.sin(1.3 * T) > 0)
    steps = (T[1:] + T[:-1]) / 2
    rises = 1 - np.exp(-0.5 * (T[:, None] - steps).clip(0))
    u = 6 * rises @ np.diff(heater) + noise(0.02)
    result = discover(Data({"t": T}, {"h": heater, "u": u}), library=Library(terms=["1", "h", "u", "h*u"]), lhs=["u_t"])
    assert result.status == "found"
    assert result.coefficients["u_t"] == pytest.approx({"h": 3, "u": -0.5}, rel=0.005)
    np.testing.assert_allclose(result.simulate(T).fields["u"], result.predict({"t": T})["u"], atol=0.01)
    np.testing.assert_allclose(result.predict({"t": T})["h"], heater, atol=1e-12)


def test_the_equation_need_not_hold_in_a_gap():
    q = np.where(T < 10, spring(), spring((0, 5))) + noise(0.01)
    check_spring(Data({"t": T}, {"q": np.where(abs(T - 10) < 2, np.nan, q)}), "found")


def test_experiments_keep_their_own_starts_and_clocks():
    starts = ((1, 0), (0, 3))
    runs = [Data({"t": T + 100 * k}, {"q": spring(start) + noise(0.01, k)}) for k, start in enumerate(starts)]
    result = check_spring(runs, "found")
    np.testing.assert_allclose(result.predict({"t": T + 100}, experiment=1)["q"], spring(starts[1]), atol=0.01)


def test_correlated_noise_is_named_and_buys_no_term():
    errors = lfilter([1], [1, -0.7], noise(0.01))
    assert "neighbours share" in check_spring(Data({"t": T}, {"q": spring() + errors}), "approximate").message


def test_an_unmeasured_force_gives_approximate():
    force = noise(0.15, 1)
    q = spring((2, 0), lambda t: np.interp(t, T, force), rtol=1e-6, atol=1e-8) + noise(0.002)
    assert "process noise" in check_spring(Data({"t": T}, {"q": q}), "approximate").message


@pytest.mark.parametrize("per_cycle", [3.3, 5])
def test_many_cycles_with_few_samples_in_each_are_followed(per_cycle):
    t = np.arange(int(200 * per_cycle)) * 2 * np.pi / per_cycle
    p = np.cos(t) * np.exp(-0.001 * t) + np.random.default_rng(0).normal(0, 0.02, len(t))
    result = discover(Data({"t": t}, {"p": p}), lhs=["p_tt"], library=Library(3, 0, ["p_t"]))
    assert result.coefficients == {"p_tt": pytest.approx({"p": -1, "p_t": -0.002}, rel=0.03)}
