"""Naming the few sensors that stand out."""

import numpy as np
import pytest

from pdejet import Data, Library, discover
from pdejet.backends.weak.sensors import odd_sensors

T, X = np.linspace(0, 3, 100)[:, None], np.linspace(0, 6, 31)
HEAT = sum(np.exp(-0.1 * k * k * T) * np.sin(k * X + k) / k for k in (1, 2, 3))


def read(offsets):
    u = np.random.default_rng(0).normal(HEAT, 0.01)
    u[:, list(offsets)] += list(offsets.values())
    return u


@pytest.mark.parametrize("offsets", [{}, {3: 0.4}, {0: -0.4}, {3: 0.4, 4: -0.2, 25: 0.3}], ids=str)
def test_offsets_are_found_at_an_edge_and_side_by_side(offsets):
    assert odd_sensors(read(offsets)) == pytest.approx({(k,): size for k, size in offsets.items()}, abs=0.02)


def test_missing_readings_and_a_dead_sensor_hide_nothing():
    u = read({20: 0.4})
    u[::7, 18:22], u[:, 5] = np.nan, np.nan
    assert odd_sensors(u) == pytest.approx({(20,): 0.4}, abs=0.02)


def test_a_hot_pixel():
    film = np.random.default_rng(0).normal(HEAT[:, :, None] * np.cos(X[:20]), 0.01)
    film[:, 12, 7] += 0.3
    assert odd_sensors(film) == pytest.approx({(12, 7): 0.3}, abs=0.01)


def test_the_usual_scatter_and_a_passing_spike_name_no_sensor():
    rng, spiked = np.random.default_rng(0), read({})
    spiked[:20, 9] += 1
    assert not odd_sensors(spiked)
    assert not any(odd_sensors(HEAT + rng.normal(0, 0.1, len(X))) for _ in range(30))


def test_the_message_gives_the_place_and_the_size_in_the_units_of_the_data():
    result = discover(Data({"t": T, "x": 10 * X}, {"u": 100 * read({3: -0.4})}), library=Library(1, 2))
    assert (result.status, result.coefficients) == ("approximate", {"u_t": {"u_xx": pytest.approx(10, rel=0.03)}})
    assert result.message.endswith("The sensor of u at x = 6 reads 40 low.")
