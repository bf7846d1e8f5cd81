"""Stated problems through `fit`, against least squares on their exact solutions."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, minimize_scalar
from scipy.special import erfc

import pdejet
from pdejet import Data
from pdejet.backends.shooting import objective

ORAL = "A_t = -ka*A; B_t = ka*A - ke*B; A = 0, B = 0 at t = 0; A += dose at t = 0; C = B/V"
COLUMN = "c_t = D*c_xx - v*c_x; c = 0 at t = 0; c = 1 at x = 0; c_x = 0 at x = inf"
DECAY = "u_t = -k*u; u = a at t = 0"
HOURS = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24])


def noisy(values, level, seed=0):
    return values + level * np.random.default_rng(seed).standard_normal(np.shape(values))


def bateman(t, ka, ke, volume, dose=100):
    return dose / volume * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


def breakthrough(t, dispersion, speed, x=1):
    width = 2 * np.sqrt(dispersion * t)
    return (erfc((x - speed * t) / width) + np.exp(speed * x / dispersion) * erfc((x + speed * t) / width)) / 2


def assert_covers(result, **truth):
    assert result.status == "found", result.message
    for name, value in truth.items():
        low, high = np.array(result.parameter_intervals[name]).T
        assert np.all(np.abs((high + low) / 2 - value) < (high - low)), (name, low, high)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e7])
def test_one_outlet_gives_least_squares_at_any_scale(unit):
    t = np.linspace(0.1, 3, 40)
    c = noisy(breakthrough(t, 0.05, 0.9), 0.01)
    result = pdejet.fit(Data({"t": t * unit, "x": 1 + 0 * t}, {"c": c}), COLUMN, noise="even")
    best, covariance = curve_fit(breakthrough, t, c, [0.05, 0.9])
    assert (result.status, result.path) == ("found", "shooting")
    for name, value, variance in zip("Dv", best, covariance.diagonal(), strict=True):
        assert result.parameters[name] * unit == pytest.approx(value, abs=variance**0.5 / 20)
        width = np.ptp(result.parameter_intervals[name]) * unit
        assert width == pytest.approx(2 * stats.t.ppf(0.975, 38) * variance**0.5, rel=0.03)
    rms = np.sqrt(np.mean((c - breakthrough(t, *best)) ** 2))
    assert result.statistics["rms"]["c"] == pytest.approx(rms, rel=1e-3)
    assert result.log_likelihood == pytest.approx(stats.norm.logpdf(c, breakthrough(t, *best), rms).sum(), abs=0.05)
    assert f"came back from {result.statistics['returns']} of {result.statistics['starts']} starts" in result.message


def test_logarithms_and_a_half_life():
    c = bateman(HOURS, 1.5, 0.2, 30) * np.exp(noisy(0 * HOURS, 0.05))
    options = {"given": {"dose": 100}, "bounds": {"ka": (0.6, None)}, "noise": "log"}
    result = pdejet.fit(Data({"t": HOURS}, {"C": c}), ORAL, **options)
    best = curve_fit(lambda t, *p: np.log(bateman(t, *p)), HOURS, np.log(c), [1.5, 0.2, 30])[0]
    assert [result.parameters[name] for name in ("ka", "ke", "V")] == pytest.approx(best, rel=1e-3)
    low, high = result.parameter_intervals["ke"]
    assert result.predict("log(2)/ke") == pytest.approx(np.log(2) / np.array([best[1], high, low]), rel=1e-3)
    clearance, logs = (
        result.predict("ke*V"),
        result.covariance.loc[["ke", "V"], ["ke", "V"]] / np.outer(*[best[1:]] * 2),
    )
    half = stats.t.ppf(0.975, 9) * logs.to_numpy().sum() ** 0.5
    assert np.log(clearance.high / clearance.low) == pytest.approx(2 * half, rel=0.05)


@pytest.mark.parametrize("guess", [1e-9, 1e6])
def test_a_guess_that_is_far_off_does_no_harm(guess):
    data = Data({"t": HOURS}, {"u": noisy(2 * np.exp(-0.2 * HOURS), 0.02)})
    plain, guided = pdejet.fit(data, DECAY), pdejet.fit(data, DECAY, guess={"k": guess})
    assert (guided.status, guided.parameters) == (plain.status, pytest.approx(plain.parameters, rel=1e-3))


def test_two_solutions_that_fit_alike_are_no_claim():
    """Absorption and elimination can change places, with another volume."""
    data = Data({"t": HOURS}, {"C": noisy(bateman(HOURS, 1.5, 0.2, 30), 0.03)})
    assert pdejet.fit(data, ORAL, given={"dose": 100}).status == "ambiguous"


def test_given_and_each_by_experiment():
    runs = [
        Data({"t": HOURS}, {"C": noisy(bateman(HOURS, 1.5, 0.2, volume, dose), 0.02, dose)})
        for volume, dose in ((30, 100), (50, 200))
    ]
    bounds = {"ka": (0.6, None)}
    assert_covers(pdejet.fit(runs, ORAL, given={"dose": [100, 200]}, each=["V"], bounds=bounds), V=[30, 50], ke=0.2)
    assert_covers(pdejet.fit(runs, ORAL, given={"dose": [100, "other"], "V": 30}, bounds=bounds), other=120)


def test_an_interval_follows_the_profile_likelihood():
    t, sigma = np.linspace(0.5, 6, 8), 0.12
    u = noisy(np.exp(-0.6 * t), sigma, 3)
    result = pdejet.fit(Data({"t": t}, {"u": u}, sigma={"u": sigma}), DECAY, noise="given")

    def profile(k):
        shape = np.exp(-k * t)
        return (u @ u - (u @ shape) ** 2 / (shape @ shape)) / sigma**2

    best = minimize_scalar(profile, bounds=(0.01, 5))
    low, high = result.parameter_intervals["k"]
    assert high - best.x > 1.4 * (best.x - low)
    assert [profile(low) - best.fun, profile(high) - best.fun] == pytest.approx([1.96**2] * 2, rel=0.04)
    assert result.statistics["chi_square"] == pytest.approx(best.fun, rel=1e-3)


def test_a_rate_too_fast_to_see_is_fixed_from_one_side():
    t = np.linspace(1, 10, 20)
    data = Data({"t": t}, {"u": noisy(0 * t + 2, 0.02, 1)})
    result = pdejet.fit(data, "u_t = k*(top - u); u = 0 at t = 0")
    low, high = result.parameter_intervals["k"]
    assert (result.status, high) == ("ambiguous", np.inf)
    assert 2.5 < low < 8
    assert "fix k from one side only: it is at least" in result.message
    assert result.table().loc["k", "value"] > low


def grid(exact, level, t=(0.05, 2, 25), x=(0.05, 0.95, 10)):
    t, x = np.linspace(*t)[:, None], np.linspace(*x)[None]
    return Data({"t": t, "x": x}, {"u": noisy(exact(t, x), level)})


def modes(t, x):
    return sum(np.cos(n * np.pi * x) * np.exp(-0.04 * (n * np.pi) ** 2 * t) / n for n in (1, 2, 3))


@pytest.mark.parametrize("edges", ["u_x = 0 at x = 0, 1", "u_x = 0 at x = 0"])
def test_a_free_start_and_edge(edges):
    assert_covers(pdejet.fit(grid(modes, 0.01), f"u_t = D*u_xx; {edges}"), D=0.04)


def test_a_periodic_grid_has_one_more_step():
    data = grid(lambda t, x: np.sin(2 * np.pi * (x - 0.7 * t)) * np.exp(-0.4 * t), 0.02, x=(0, 15 / 16, 16))
    result = pdejet.fit(data, "u_t = D*u_xx - v*u_x; u = a*sin(2*pi*x) at t = 0; periodic in x")
    assert_covers(result, D=0.1 / np.pi**2, v=0.7, a=1)


def test_an_unknown_function_at_an_edge():
    def daily(t, x):
        return np.exp(-2 * x) * np.sin(4 * t - 2 * x)

    model = "u_t = D*u_xx; u = -exp(-2*x)*sin(2*x) at t = 0; u = g(t) at x = 0; u = 0 at x = inf"
    result = pdejet.fit(grid(daily, 0.005, (0.05, 3, 60), (0.1, 0.7, 3)), model)
    assert_covers(result, D=0.5)
    times = np.linspace(0.2, 2.6, 9)
    np.testing.assert_allclose(result.parameters["g"](times), np.sin(4 * times), atol=0.02)


def test_an_unknown_function_of_the_field():
    t = np.linspace(0.1, 6, 60)
    data = Data({"t": t}, {"u": noisy(2 * np.arctan(np.tan(1.4) * np.exp(-t)), 0.005, 1)})
    result = pdejet.fit(data, "u_t = -f(u); u = 2.8 at t = 0")
    assert result.status == "found"
    levels = np.linspace(0.2, 2.6, 7)
    np.testing.assert_allclose(result.parameters["f"](levels), np.sin(levels), atol=0.03)


def test_coarse_slopes_give_the_same_fit(monkeypatch):
    data, model = grid(modes, 0.001), "u_t = D*u_xx; u_x = 0 at x = 0, 1"
    exact = pdejet.fit(data, model)
    monkeypatch.setattr(objective, "MOST_WORK", 0)
    assert pdejet.fit(data, model).parameters["D"] == pytest.approx(
        exact.parameters["D"], abs=0.1 * exact.covariance.loc["D", "D"] ** 0.5
    )


def test_a_hidden_field_in_space_is_predicted():
    """The free molecules bind for good, and the instrument sees both kinds."""
    rate = 0.1 * np.pi**2 + 0.5

    def bound(t, x):
        return 0.5 / rate * np.sin(np.pi * x) * (1 - np.exp(-rate * t))

    data = grid(lambda t, x: np.sin(np.pi * x) * np.exp(-rate * t) + bound(t, x), 0.005)
    model = "f_t = D*f_xx - k*f; b_t = k*f; u = f + b; f = sin(pi*x), b = 0 at t = 0; f = 0 at x = 0, 1"
    result = pdejet.fit(data, model)
    assert_covers(result, D=0.1, k=0.5)
    assert result.predict({"t": 1.0, "x": 0.5})["b"] == pytest.approx(bound(1, 0.5), rel=0.02)


def test_a_steady_line():
    x = np.linspace(0.1, 1, 12)
    data = Data({"x": x}, {"T": noisy(5 * np.cosh(2 * (1 - x)) / np.cosh(2), 0.02, 1)})
    model = "T_xx = m*T; T = base at x = 0; T_x = 0 at x = 1"
    assert_covers(result := pdejet.fit(data, model), m=4, base=5)
    assert result.predict({"x": 0.0})["T"] == pytest.approx(result.parameters["base"])


def logistic():
    t = np.linspace(0.2, 8, 40)
    return Data({"t": t}, {"u": noisy(4 / (1 + 39 * np.exp(-t)), 0.02)})


def test_a_model_that_lacks_a_term_is_no_claim_and_the_dots_find_it():
    assert pdejet.fit(logistic(), "u_t = r*u; u = 0.1 at t = 0").status == "unexplained"
    result = pdejet.fit(logistic(), "u_t = r*u + ...; u = 0.1 at t = 0", library=pdejet.Library(3))
    assert result.status == "found"
    assert result.coefficients["u_t"] == pytest.approx({"u": 1, "u^2": -0.25}, rel=0.01)


def test_the_dots_add_nothing_to_a_model_that_is_right():
    result = pdejet.fit(logistic(), "u_t = r*u*(1 - u/K) + ...; u = 0.1 at t = 0", library=pdejet.Library(3))
    assert_covers(result, r=1, K=4)
    assert set(result.coefficients["u_t"]) == {"u", "u^2"}


def test_the_dots_find_an_input():
    t = np.linspace(0, 12, 120)
    data = Data({"t": t}, {"u": noisy(np.sin(t) - np.cos(t) + np.exp(-t), 0.01, 1), "f": np.sin(t)})
    result = pdejet.fit(data, "u_t = -k*u + ...; u = 0 at t = 0")
    assert result.coefficients["u_t"] == pytest.approx({"u": -1, "f": 2}, rel=0.02)
    assert result.predict({"t": 3.0})["u"] == pytest.approx(np.sin(3) - np.cos(3) + np.exp(-3), abs=0.01)


def test_a_polynomial_that_imitates_another_law_is_no_claim():
    t = np.linspace(0.1, 6, 30)
    swing = solve_ivp(lambda _, y: (y[1], -4 * np.sin(y[0])), (0, 6), [1.2, 0], t_eval=t, rtol=1e-9).y[0]
    result = pdejet.fit(Data({"t": t}, {"u": noisy(swing, 0.003, 1)}), "u_tt = -k*u + ...; u = 1.2, u_t = 0 at t = 0")
    assert (result.status, set(result.coefficients["u_tt"])) == ("ambiguous", {"u", "u^3"})
    assert "may only stand in for sin(" in result.message


def test_a_threshold_on_a_field_is_fitted():
    t = np.linspace(0.1, 6, 50)
    u = solve_ivp(lambda _, u: 1 - 0.2 * u - 2 * np.maximum(u - 2, 0), (0, 6), [0], t_eval=t, rtol=1e-9).y[0]
    model = "u_t = 1 - k*u - spill*max(u - brim, 0); u = 0 at t = 0"
    assert_covers(pdejet.fit(Data({"t": t}, {"u": noisy(u, 0.005, 1)}), model), k=0.2, spill=2, brim=2)


def test_a_time_limit_gives_no_claim():
    result = pdejet.fit(logistic(), "u_t = r*u*(1 - u/K); u = a at t = 0", time_limit=1e-9)
    assert result.status == "ambiguous"
    assert "time limit" in result.message


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("u_t = -k*u; u = 1 at t = 1", {}, "before this start"),
        (DECAY, {"given": {"b": 1}}, "given names 'b'"),
        (DECAY, {"given": {"a": [1, 2]}}, "each of the 1 experiments"),
        (DECAY, {"given": {"a": np.nan}}, "finite number"),
        (DECAY, {"given": {"a": "u"}}, "must name an unknown"),
        (DECAY, {"library": pdejet.Library(2)}, "ends with"),
        (DECAY, {"backend": "splines"}, "leave the start and the edges free"),
        ("u_t = -u/a; u = 1 at t = 0", {"given": {"a": 0}}, "divides by zero"),
        ("u_t = -delay(u, 1); u = 1 at t = 0", {}, "only an input"),
        ("u_t^2 = u; u = 1 at t = 0", {}, "linear in that"),
    ],
)
def test_bad_input_names_its_cause(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        pdejet.fit(logistic(), model, **options)


@pytest.mark.parametrize(
    ("edges", "cause"), [("u = 0 at x = 0, 0.5", "enclose all samples"), ("u = 0 at x = 0, L", "cannot be fitted")]
)
def test_an_edge_must_be_known_and_enclose_the_samples(edges, cause):
    with pytest.raises(ValueError, match=cause):
        pdejet.fit(grid(modes, 0.01), f"u_t = D*u_xx; u = 1 at t = 0; {edges}")


@pytest.mark.parametrize(("square", "status"), [(0, "found"), (0.003, "unexplained")])
def test_a_small_missing_term_is_seen_in_precise_data(square, status):
    t = np.linspace(0, 6, 200)
    u = 0.7 / ((0.7 / 2 + square) * np.exp(0.7 * t) - square)
    data = pdejet.Data({"t": t}, {"u": np.random.default_rng(0).normal(u, 1e-5)})
    assert pdejet.fit(data, "u_t = -k*u; u = a at t = 0").status == status


def test_dry_friction_is_not_taken_for_viscous_damping():
    t = np.linspace(0, 10, 200)

    def rates(_, y):
        return y[1], -4 * y[0] - 0.05 * np.tanh(50 * y[1])

    y = solve_ivp(rates, (0, 10), [0.6, 0], t_eval=t, rtol=1e-9, atol=1e-11).y[0]
    model = "y_tt = -k*y - c*y_t; y = a, y_t = 0 at t = 0"
    result = pdejet.fit(Data({"t": t}, {"y": noisy(y, 0.003 * y.std())}), model)
    assert result.status == "unexplained"
    assert "sign(y_t)" in result.message
