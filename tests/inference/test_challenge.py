"""The score tests against refits and simulation, and the claims that they stop."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pdejet
from pdejet import Data
from pdejet.inference import report
from pdejet.inference.challenge import largest_gain_chance


def record(rate, start, end, count, noise, seed=0):
    t = np.linspace(0, end, count)
    states = solve_ivp(lambda _, state: rate(*state), (0, end), start, t_eval=t, rtol=1e-9, atol=1e-12).y
    states = np.random.default_rng(seed).normal(states, noise * states.std(1, keepdims=True))
    return Data({"t": t}, dict(zip("uv", states, strict=False)))


@pytest.fixture
def challenges(monkeypatch):
    seen, challenged = [], report.challenged
    monkeypatch.setattr(report, "challenged", lambda *given: seen.append(challenged(*given)) or seen[-1])
    return seen


@pytest.mark.parametrize("spare", [8, np.inf])
@pytest.mark.parametrize("spread", [0.05, 0.5, 100])
def test_the_chance_of_the_largest_gain_is_a_close_bound(spare, spread):
    rng, count = np.random.default_rng(0), 8 if spare == 8 else 200
    terms = np.cumsum(spread * rng.normal(size=(30, count)), axis=0) + rng.normal(size=count)
    terms /= np.linalg.norm(terms, axis=1, keepdims=True)
    errors = rng.normal(size=(count, 20_000))
    gains = np.square(terms @ errors).max(0) / (np.square(errors).mean(0) if spare == 8 else 1)
    assert 0.018 < largest_gain_chance(np.quantile(gains, 0.98), terms @ terms.T, spare) < 0.06


def test_a_score_is_the_gain_of_a_refit(challenges):
    data = record(lambda u: [-u - 0.1 * u * u], [1], 4, 200, 0.005)
    data = Data(dict(data.coords), dict(data.fields), sigma={"u": 0.005 * data.fields["u"].std()})
    short = pdejet.fit(data, "u_t = -k*u", noise="given")
    addition = challenges[0].addition
    longer = pdejet.fit(data, f"u_t = -k*u + c*({addition.term})", noise="given")
    assert addition.gain == pytest.approx(2 * (longer.log_likelihood - short.log_likelihood), rel=0.03)
    assert -addition.shifts[0] / 2 == pytest.approx(longer.parameters["k"] - short.parameters["k"], rel=0.1)


def test_a_replacement_costs_what_a_refit_does(challenges):
    data = record(lambda u: [-u * np.log(u)], [0.2], 6, 100, 0.01)
    data = Data(dict(data.coords), dict(data.fields), sigma={"u": 0.01 * data.fields["u"].std()})
    logistic = pdejet.discover(data, library=pdejet.Library(terms=["u", "u^2"]), noise="given")
    rival = challenges[0].replacement
    gompertz = pdejet.fit(data, "u_t = a*u + b*u*log(u)", noise="given")
    assert (rival.term, logistic.status) == ("u*log(u)", "unexplained")
    assert rival.gap == pytest.approx(2 * (logistic.log_likelihood - gompertz.log_likelihood), rel=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_ten_samples_refute_a_line_and_seldom_the_right_law(seed):
    data = record(lambda u: [-u], [1], 2.5, 10, 0.02, seed)
    assert pdejet.fit(data, "u_t = c").status == "unexplained"
    assert pdejet.fit(data, "u_t = -k*u").status != "unexplained"


def test_process_noise_does_not_hide_a_small_damping():
    result = pdejet.fit(record(lambda u, v: [v, -u - 0.05 * v], [1, 0], 30, 300, 0.05), ["u_t = v", "v_t = -a*u"])
    assert (result.status, "lacks something" in result.message) == ("unexplained", True)


@pytest.mark.parametrize("seed", range(3))
def test_no_model_of_the_errors_hides_a_term_that_each_equation_lacks(seed):
    data = record(lambda u, v: [u - u * v, u * v - v], [1.6, 1], 14, 200, 0.1, seed)
    assert pdejet.fit(data, ["u_t = a - b*v", "v_t = c*u - k"]).status == "unexplained"


@pytest.mark.parametrize("unit", [1, 180 / np.pi])
def test_a_pendulum_has_a_sine_in_radians_and_in_degrees(unit):
    result = pdejet.discover(record(lambda u, v: [v, -unit * np.sin(u / unit) - 0.1 * v], [2 * unit, 0], 15, 200, 0.01))
    assert result.status == "found"
    assert [term[:3] for term in sorted(result.coefficients["v_t"])] == ["sin", "v"]


def test_a_saturating_law_is_not_taken_for_a_polynomial():
    result = pdejet.discover(record(lambda u: [-u / (0.3 + u)], [1], 2.5, 150, 0.003))
    assert (result.status, list(result.parameters.values())) == ("found", [pytest.approx(0.3, rel=0.05)])


@pytest.mark.parametrize(
    ("profile", "rival"),
    [
        (lambda z: np.cosh(z) ** -2, "u_xxx"),
        (lambda z: 1 - np.tanh(z), "u_xx"),
        (lambda z: np.exp(-(z**2)) + 0.6 * np.exp(-3 * (z - 2) ** 2), None),
    ],
    ids=["soliton", "shock", "any shape"],
)
def test_a_scattered_wave_of_constant_shape_is_only_carried_if_no_law_gives_that_shape(profile, rival):
    rng = np.random.default_rng(0)
    t, x = rng.uniform(0, 2, 2000), rng.uniform(-5, 7, 2000)
    result = pdejet.discover(Data({"t": t, "x": x}, {"u": rng.normal(profile(x - t), 0.01)}))
    assert result.coefficients == {"u_t": {"u_x": pytest.approx(-1, rel=0.01)}}
    assert result.status == ("ambiguous" if rival else "found")
    assert (rival or "no rival") in result.message


def test_one_soliton_obeys_too_many_equations():
    t, x = np.linspace(0, 2, 50)[:, None], np.linspace(-5, 7, 90)
    result = pdejet.discover(
        Data({"t": t, "x": x}, {"u": np.random.default_rng(0).normal(np.cosh(x - t) ** -2, 0.005)})
    )
    assert (result.status, "u_xxx" in result.message) == ("ambiguous", True)


def test_a_stated_equation_is_challenged_with_a_higher_derivative():
    t, x = np.linspace(1, 2, 50)[:, None], np.linspace(-2, 5, 60)
    u = np.random.default_rng(0).normal(np.exp(-((x - t) ** 2) / (0.4 * t)) / t**0.5, 0.02)
    result = pdejet.fit(Data({"t": t, "x": x}, {"u": u}), "u_t = -v*u_x - k*u")
    assert (result.status, "such as u_xx" in result.message) == ("unexplained", True)


def test_samples_are_counted_over_all_runs_against_the_unknowns():
    runs = [record(lambda u: [-u], [start], 2, 3, 0.01, start) for start in (1, 2, 3)]
    assert pdejet.fit(runs, "u_t = -k*u").parameters["k"] == pytest.approx(1, rel=0.05)
    with pytest.raises(ValueError, match=r"Too few samples: there are 3.*at least 5"):
        pdejet.fit(runs[0], "u_t = -k*u")
