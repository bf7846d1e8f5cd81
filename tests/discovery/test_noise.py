"""`noise=`, error bars and the likelihood, against SciPy's least squares on the closed form."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit, minimize
from scipy.special import exp1

import pdejet
from pdejet import Data

T = np.repeat(np.linspace(0, 4, 9), 3)  # in triplicate
SIGMA = 0.01 + 0.01 * T
U = np.random.default_rng(0).normal(2 * np.exp(-0.6 * T), SIGMA)
DECAY = "u_t = -k*u"


def decay(t, start, rate):
    return start * np.exp(-rate * t)


def assert_matches(result, values, covariance, factor, log_likelihood):
    low, high = result.parameter_intervals["k"]
    assert result.status == "found", result.message
    assert result.parameters["k"] == pytest.approx(values[1], abs=0.02 * covariance[1, 1] ** 0.5)
    assert (high - low) / 2 == pytest.approx(factor * covariance[1, 1] ** 0.5, rel=0.01)
    assert result.log_likelihood == pytest.approx(log_likelihood, abs=0.01)


def test_given_takes_the_bars_as_they_stand():
    values, covariance = curve_fit(decay, T, U, sigma=2 * SIGMA, absolute_sigma=True)
    result = pdejet.fit(Data({"t": T}, {"u": U}, sigma={"u": 2 * SIGMA}), DECAY, noise="given")
    assert_matches(result, values, covariance, 1.96, stats.norm.logpdf(U, decay(T, *values), 2 * SIGMA).sum())


def test_even_is_plain_least_squares_and_a_sigma_sets_only_ratios():
    values, covariance = curve_fit(decay, T, U, sigma=SIGMA)
    sigma = SIGMA * np.sqrt(np.mean(np.square((U - decay(T, *values)) / SIGMA)))
    result = pdejet.fit(Data({"t": T}, {"u": U}, sigma={"u": SIGMA / 1000}), DECAY, noise="even")
    factor = stats.t.ppf(0.975, len(T) - 2)
    assert_matches(result, values, covariance, factor, stats.norm.logpdf(U, decay(T, *values), sigma).sum())


def test_log_is_least_squares_on_the_logarithms():
    u = np.random.default_rng(1).lognormal(np.log(decay(T, 2, 3)), 0.3)
    values, covariance = curve_fit(lambda t, level, rate: level - rate * t, T, np.log(u))
    fitted = values[0] - values[1] * T
    likelihood = stats.lognorm.logpdf(u, np.std(np.log(u) - fitted), scale=np.exp(fitted)).sum()
    result = pdejet.fit(Data({"t": T}, {"u": u}), DECAY, noise="log")
    assert_matches(result, values, covariance, stats.t.ppf(0.975, len(T) - 2), likelihood)


def test_a_fit_far_outside_the_bars_is_no_claim():
    result = pdejet.fit(Data({"t": T}, {"u": U}, sigma={"u": SIGMA / 5}), DECAY)
    assert result.status == "unexplained"
    assert "outside the error bars" in result.message


def test_bars_weigh_runs_against_each_other():
    rough = np.random.default_rng(2).normal(decay(T, 1, 0.6), 0.3)
    runs = [Data({"t": T}, {"u": U}, sigma={"u": SIGMA}), Data({"t": T}, {"u": rough}, sigma={"u": 0.3})]
    alone, both = (pdejet.fit(data, DECAY).parameter_intervals["k"] for data in (runs[0], runs))
    assert both == pytest.approx(alone, rel=0.005)


def test_proportional_errors_are_found_over_six_decades():
    t = np.linspace(0, 14, 30)
    result = pdejet.fit(Data({"t": t}, {"u": np.random.default_rng(0).lognormal(-t, 0.1)}), DECAY)
    assert (result.status, result.parameters) == ("found", {"k": pytest.approx(1, rel=0.01)})


@pytest.mark.parametrize("sign", [1, -1])
def test_a_clipped_record_gets_the_values_of_tobins_likelihood(sign):
    t = np.linspace(0, 6, 60)
    u = np.random.default_rng(0).normal(decay(t, 2, 0.6), 0.05).clip(max=1.2)

    def deviance(values):
        noise = stats.norm(decay(t, *values[:2]), np.exp(values[2]))
        return -np.where(u < 1.2, noise.logpdf(u), noise.logsf(u)).sum()

    result = pdejet.fit(Data({"t": t}, {"u": sign * u}), DECAY)
    best, half_width = minimize(deviance, [2, 0.6, -3]).x[1], np.ptp(result.parameter_intervals["k"]) / 2
    assert (result.status, result.parameters) == ("found", {"k": pytest.approx(best, abs=0.05 * half_width)})


def scattered(sigma=None, limit=np.inf):
    rng = np.random.default_rng(0)
    t, x = rng.uniform(0.5, 3, 900), rng.uniform(-3, 3, 900)
    u = rng.normal(np.exp(-(x**2) / (1.2 * t)) / t**0.5, 0.01).clip(max=limit)
    return Data({"t": t, "x": x}, {"u": u}, sigma=sigma and {"u": sigma})


def test_clipped_readings_do_not_bend_the_networks():
    result = pdejet.fit(scattered(limit=0.75), "u_t = D*u_xx")
    assert (result.status, result.parameters) == ("found", {"D": pytest.approx(0.3, rel=0.02)})


def test_the_networks_take_the_noise_as_it_is_stated():
    def width(data, noise):
        result = pdejet.fit(data, "u_t = D*u_xx", noise=noise)
        assert result.parameters["D"] == pytest.approx(0.3, rel=0.03)
        return np.ptp(result.parameter_intervals["D"])

    assert width(scattered(0.04), "given") / width(scattered(0.04), "even") == pytest.approx(4, rel=0.3)
    assert "outside the error bars" in pdejet.fit(scattered(0.002), "u_t = D*u_xx").message


def test_a_grid_is_held_to_its_bars_and_may_have_uneven_ones():
    t, x = np.linspace(0.5, 3, 60)[:, None], np.linspace(-3, 3, 70)
    clean = 0.05 + np.exp(-(x**2) / (1.2 * t)) / t**0.5
    u = np.random.default_rng(0).normal(clean, 0.02 * clean)
    right, small = (pdejet.fit(Data({"t": t, "x": x}, {"u": u}, {"u": s * u}), "u_t = D*u_xx") for s in (0.02, 0.004))
    assert (right.status, right.path, right.parameters) == ("found", "weak", {"D": pytest.approx(0.3, rel=0.01)})
    assert (small.status, "outside the error bars" in small.message) == ("unexplained", True)


@pytest.mark.parametrize(
    ("data", "noise", "words"),
    [
        (Data({"t": T}, {"u": U}), "white", "noise must be None, 'given', 'even' or 'log'"),
        (Data({"t": T}, {"u": U}), "given", "needs a sigma for 'u'"),
        (Data({"t": T}, {"u": U - 1}), "log", "readings above 0"),
        (
            Data(dict(zip("txy", np.ix_(T, T, T), strict=True)), {"u": sum(np.ix_(U, U, U))}),
            "log",
            "three or more coordinates",
        ),
    ],
)
def test_a_noise_that_does_not_suit_is_refused(data, noise, words):
    with pytest.raises(ValueError, match=words):
        pdejet.fit(data, DECAY, noise=noise)


def test_no_claim_rests_on_an_equation_that_the_crowded_samples_break():
    """Theis's drawdown on a logarithmic clock: half the samples lie in the first hundredth of the time."""
    t, r = np.geomspace(1e-4, 1, 30), np.array([5, 10, 20, 40, 80])
    drawdown = np.random.default_rng(1).normal(exp1(r**2 / (4e5 * t[:, None])), 0.05)
    result = pdejet.fit(Data({"t": t[:, None], "r": r}, {"s": drawdown}), "s_t = a*(s_rr + s_r/r)")
    assert result.status == "unexplained" or result.parameters["a"] == pytest.approx(1e5, rel=0.2)
