"""Few sensors with long records, and few frames."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter1d

from pdejet import Data, Library, discover
from pdejet.discovery.survey import Survey
from pdejet.fitting.objective import State
from pdejet.fitting.patches import Setup
from pdejet.fitting.solver import Solver, step
from pdejet.fitting.splitting import halves
from pdejet.library.problem import Problem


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
    assert step(both).gain > 0
    assert [len(np.unique(half.patch.region.inputs[:, 1])) for half in halves(parts[1])] == [10, 10]
