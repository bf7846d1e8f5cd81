"""What the splines find in time and one space dimension, against exact solutions."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter1d
from scipy.special import erfc

from pdejet import Data, Library, Result, datasets, discover, fit
from pdejet.inference import task

PULSE = {"u_x": -0.5, "u_xx": 0.1}


def pulse(t, x):
    return np.exp(-((x - 0.5 * t) ** 2) / (0.4 * (t + 0.5))) / np.sqrt(t + 0.5)


def scattered(count, seed=0):
    return np.random.default_rng(seed).uniform([[0], [-2]], [[4], [4]], (2, count))


def noisy(values, size, seed=1):
    return values + np.random.default_rng(seed).normal(0, size, values.shape)


def check(result, truth, rel):
    assert (result.path, result.status) == ("spline", "found"), result.message
    values, intervals = result.parameters or result.coefficients["u_t"], result.parameter_intervals
    assert values == pytest.approx(truth, rel=rel)
    for name, true in truth.items():
        assert abs(values[name] - true) < np.ptp((intervals or result.intervals["u_t"])[name])


def test_the_interval_is_that_of_least_squares_with_a_free_start():
    t, x = np.meshgrid(np.linspace(0, 2, 25), np.linspace(0, 1, 30), indexing="ij")
    u = noisy(np.exp(-0.8 * t) * (2 + np.sin(3 * x)), 0.02)
    result = fit(Data({"t": t, "x": x}, {"u": u}), "u_t = -k*u", backend="splines", noise="even")
    check(result, {"k": 0.8}, 0.01)
    # Each position has a start of its own, so only the part of the slope by k that differs from the decay counts.
    decay, slope = np.exp(-0.8 * t), t * np.exp(-0.8 * t) * (2 + np.sin(3 * x))
    information = np.square(slope - decay * (slope * decay).sum(0) / np.square(decay).sum(0)).sum() / 0.02**2
    assert result.covariance.loc["k", "k"] * information == pytest.approx(1, rel=0.15)


def test_clean_scattered_samples_give_the_short_equation():
    t, x = scattered(2000)
    result = discover(Data({"t": t, "x": x}, {"u": pulse(t, x)}), library=Library(3, 4))
    assert result.status == "found"
    assert result.coefficients == {"u_t": pytest.approx(PULSE, rel=1e-3)}


def test_the_knots_follow_a_logarithmic_clock():
    t, x = np.geomspace(0.01, 100, 40)[:, None], np.linspace(0.2, 3, 8)
    data = Data({"t": t, "x": x}, {"u": noisy(erfc(x / 2 / np.sqrt(0.3 * t)), 0.003)})
    check(fit(data, "u_t = D*u_xx"), {"D": 0.3}, 0.02)


def test_a_source_in_an_unmeasured_strip_is_not_held_against_the_equation():
    t, x = np.linspace(0.1, 3, 30)[:, None], np.linspace(-3, 3, 61)
    x = x[abs(x) > 0.35]
    data = Data({"t": t, "x": x}, {"u": noisy(erfc(abs(x) / 2 / np.sqrt(0.3 * t)), 0.005)})
    check(fit(data, "u_t = D*u_xx", backend="splines"), {"D": 0.3}, 0.03)


def test_errors_in_the_logarithm():
    t, x = scattered(800)
    u = np.exp(noisy(np.log(pulse(t, x) + 0.01), 0.05))
    check(fit(Data({"t": t, "x": x}, {"u": u}), "u_t = D*u_xx - v*u_x", noise="log"), {"D": 0.1, "v": 0.5}, 0.02)


def test_means_over_cells_are_not_taken_for_diffusion(monkeypatch):
    monkeypatch.setattr(task.drawing, "SEARCH_SAMPLES", 1500)
    t, x = np.linspace(0, 4, 200)[:, None], np.linspace(-2, 4, 200)
    data = Data({"t": t, "x": x}, {"u": noisy(pulse(t, x), 0.02)})
    check(fit(data, "u_t = D*u_xx - v*u_x", backend="splines"), {"D": 0.1, "v": 0.5}, 0.005)


@pytest.mark.parametrize("backend", ["weak", "splines"])
def test_the_surface_is_saved_whole(backend, tmp_path):
    result = discover(datasets.burgers(None if backend == "weak" else 1000, 0.05), backend=backend)
    result.save(tmp_path / "fit.pdejet")
    places, again = {"t": np.array([[1.0], [3.0]]), "x": np.linspace(-2, 3, 40)}, Result.load(tmp_path / "fit.pdejet")
    assert again == result
    np.testing.assert_allclose(again.predict(places)["u"], datasets.burgers_solution(**places), atol=0.01)
    np.testing.assert_array_equal(again.predict(places, ["u_xx"])["u_xx"], result.predict(places, ["u_xx"])["u_xx"])


def test_a_random_force_buys_no_term_and_widens_the_intervals():
    """Each wave of the field is carried, damped and driven by smooth noise, which is summed exactly."""
    t, x, waves, rng = np.linspace(0, 4, 401), np.linspace(0, 6, 30), np.arange(1, 5), np.random.default_rng(0)
    forces = gaussian_filter1d(rng.normal(size=(401, 4)) + 1j * rng.normal(size=(401, 4)), 25, axis=0) * 0.2
    rates = -0.1 * waves**2 - 0.5j * waves
    sums = cumulative_trapezoid(forces * np.exp(-rates * t[:, None]), t, axis=0, initial=0)
    u = ((np.exp(1j * waves**2) / waves + sums) * np.exp(rates * t[:, None]) @ np.exp(1j * np.outer(waves, x))).real
    data = Data({"t": t[::10, None], "x": x}, {"u": noisy(u[::10], 0.003)})
    result = discover(data, library=Library(2, 2), backend="splines")
    assert result.status == "approximate", result.message
    assert result.coefficients["u_t"] == pytest.approx(PULSE, rel=0.1)
    for term, interval in result.intervals["u_t"].items():
        assert abs(np.mean(interval) - PULSE[term]) < np.ptp(interval)


@pytest.mark.parametrize("seed", range(4))
def test_noise_as_large_as_the_signal_gives_no_wrong_claim(seed):
    result = discover(datasets.burgers(2000, 1.0, seed), library=Library(2, 3))
    assert set(result.coefficients["u_t"]) == {"u*u_x", "u_xx"} or result.status in ("ambiguous", "unexplained")
