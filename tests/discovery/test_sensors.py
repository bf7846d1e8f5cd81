"""Few sensors with long records, and few frames."""

import re

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from pdejet import Data, Library, discover
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import Setup
from pdejet.backends.networks.solver import Solver
from pdejet.backends.networks.splitting import halves
from pdejet.backends.networks.survey import Survey
from pdejet.problem.problem import Problem


def waves(t, x):
    """u_t = 0.5 u_xx, driven periodically at x = 0."""
    return sum(size * np.exp(1j * w * t - np.sqrt(2j * w) * x).real for size, w in ((1, 0.6), (0.4, 1.7)))


def pulse(t, x):
    """u_t = -0.5 u_x + 0.1 u_xx"""
    return np.exp(-((x - 0.5 * t) ** 2) / (0.4 * (t + 0.5))) / np.sqrt(t + 0.5)


def recorded(field, t, x, lag=None):
    """With noise of 2%, which a sensor smooths over `lag` samples."""
    t, x = np.meshgrid(t, x, indexing="ij")
    u, noise = field(t, x), np.random.default_rng(0).normal(size=t.shape)
    noise = gaussian_filter1d(noise, lag, axis=0) if lag else noise
    return Data({"t": t, "x": x}, {"u": u + 0.02 * u.std() * noise / noise.std()})


def scattered(count):
    rng = np.random.default_rng(0)
    t, x = rng.uniform(0, [[4], [2]], (2, count))
    return Data({"t": t, "x": x}, {"u": pulse(t, x) + rng.normal(0, 0.01, count)})


def surveyed(*data):
    setup = Setup(Problem(data, Library(1, 2)).columns, len(data))
    with torch.no_grad():
        found = Survey(setup, Solver()).cover({number: item.sample() for number, item in enumerate(data)})
    return [item.part for item in found], setup


@pytest.mark.parametrize(
    ("field", "t", "x", "truth"),
    [
        (waves, np.linspace(0, 20, 300), [0, 0.3, 0.8, 1.5, 2.2], {"u_xx": 0.5}),
        (pulse, np.linspace(0, 4, 250), [0.1, 0.7, 1.2, 1.9], {"u_x": -0.5, "u_xx": 0.1}),
        (pulse, [0, 1, 2, 3], np.linspace(-2, 5, 200), {"u_x": -0.5, "u_xx": 0.1}),
    ],
    ids=["five sensors", "four sensors", "four frames"],
)
def test_few_sensors_or_frames_give_the_equation_and_the_field_between_them(field, t, x, truth):
    result = discover(recorded(field, t, x), library=Library(2, 2))
    assert (result.status, result.coefficients) == ("found", {"u_t": pytest.approx(truth, rel=0.02)})
    t, x = np.random.default_rng(1).uniform([[t[0]], [x[0]]], [[t[-1]], [x[-1]]], (2, 500))
    assert np.std(result.predict({"t": t, "x": x})["u"] - field(t, x)) < 0.02 * field(t, x).std()


def faulty(offsets=0.0, gains=1.0, drift=0.0):
    """The pulse at eight sensors, with noise of 1%."""
    rng, (t, x) = np.random.default_rng(0), np.meshgrid(np.linspace(0, 4, 200), np.linspace(0, 2.1, 8), indexing="ij")
    u, slow = pulse(t, x), gaussian_filter1d(rng.normal(size=t.shape), 6, axis=0)
    errors = u.std() * (rng.normal(0, 0.01, t.shape) + drift * slow / slow.std())
    return Data({"t": t, "x": x}, {"u": gains * u + offsets + errors})


def assert_is_roughly_the_pulse(result):
    assert (result.status, set(result.coefficients["u_t"])) == ("approximate", {"u_x", "u_xx"})
    for term, true in {"u_x": -0.5, "u_xx": 0.1}.items():
        low, high = result.intervals["u_t"][term]
        assert low < true < high
        assert high - low < 0.3 * abs(true)


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        (
            {"offsets": 0.08 * (np.arange(8) == 3)},
            r"an offset for each position \(the sensor at x = 0.9 reads 0.0[78]\d* high",
        ),
        (
            {"gains": 1 - 0.1 * (np.arange(8) == 4)},
            r"a gain for each position \(the sensor at x = 1.2 reads (9|10|11)% low",
        ),
        ({"drift": 0.03}, "looks like noise that neighbours share"),
    ],
    ids=["offset", "gain", "drift"],
)
def test_faults_of_sensors_buy_no_terms_or_networks_and_are_named(faults, words):
    result = discover(faulty(**faults), library=Library(2, 2))
    assert_is_roughly_the_pulse(result)
    assert re.search(words, result.message)
    assert len(result.surfaces[0].pieces) == 1


def test_faults_do_not_pass_for_a_term_that_the_library_lacks():
    result = discover(faulty(offsets=np.linspace(-0.02, 0.02, 8) ** 2 * 50), library=Library(terms=["1", "u", "u_x"]))
    assert result.status == "unexplained"


def test_scattered_samples_with_correlated_noise_give_an_approximate_equation():
    rng, (t, x) = np.random.default_rng(0), np.meshgrid(np.linspace(0, 4, 80), np.linspace(-1, 3, 80), indexing="ij")
    noise, kept = gaussian_filter(rng.normal(size=t.shape), 1.5), rng.permutation(t.size)[:1200]
    u = pulse(t, x) + 0.01 * noise / noise.std()
    data = Data({"t": t.ravel()[kept], "x": x.ravel()[kept]}, {"u": u.ravel()[kept]})
    assert_is_roughly_the_pulse(discover(data, library=Library(1, 2)))


def test_an_equation_with_a_boundary_condition_for_every_sensor_is_not_found():
    result = discover(recorded(pulse, np.linspace(0, 4, 200), [0, 0.8, 1.6]), library=Library(terms=["u_xxx"]))
    assert result.misfit["u"] < 0.025
    assert result.status != "found"


def test_errors_that_linger_for_a_few_samples_buy_no_networks():
    parts, _ = surveyed(recorded(waves, np.linspace(0, 20, 2000), np.linspace(0, 2, 5), lag=1))
    assert len(parts) == 1


def test_only_the_coarse_experiment_has_a_roughness_and_its_sensors_stay_together():
    parts, setup = surveyed(scattered(600), recorded(pulse, np.linspace(0, 4, 100), np.linspace(-1, 3, 10)))
    assert State.of(parts[:1], setup).objective.roughness is None
    both = State.of(parts, setup)
    costs = both.objective.roughness.points.squares(both.values.ripples)
    assert costs.tolist() == [0, pytest.approx(both.roughness)]
    assert both.roughness > 0
    assert Solver().minimise(both, 1).last.gain > 0
    assert [len(np.unique(half.patch.region.inputs[:, 1])) for half in halves(parts[1])] == [10, 10]
