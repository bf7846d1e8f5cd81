import numpy as np
import pytest

from pdejet.backends.weak.censoring import uncensored

RNG = np.random.default_rng(0)
LEVELS = np.linspace(0, 1, 200)[:, None] + np.zeros(400)


def test_floored_readings_lose_their_bias_and_deeply_saturated_ones_are_a_hole():
    floored = RNG.normal(LEVELS, 0.05).clip(0, 0.7)
    readings, holes = uncensored(floored)
    assert (floored - LEVELS)[:8].mean() > 0.01
    assert (readings - LEVELS)[:8].mean() == pytest.approx(0, abs=0.003)
    assert (readings - LEVELS)[130:142][~holes[130:142]].mean() == pytest.approx(0, abs=0.003)
    assert holes[170:].all()
    assert not holes[:120].any()
    assert readings[60:80] == pytest.approx(floored[60:80])


@pytest.mark.parametrize(
    "values",
    [RNG.normal(LEVELS, 0.05), RNG.poisson(3 * LEVELS).astype(float), LEVELS.round(), np.sin(9 * LEVELS).clip(0)],
    ids=["noise", "counts", "a step", "a clean plateau"],
)
def test_other_fields_are_left_alone(values):
    readings, holes = uncensored(values)
    assert (readings == values).all()
    assert not holes.any()


def test_a_small_steep_cap_is_a_hole_that_continues_the_field_and_its_noise():
    x = np.linspace(-2, 2, 60)
    field = np.exp(-(x**2) - x[:, None] ** 2)
    noisy = np.random.default_rng(0).normal(field, 0.002)
    readings, holes = uncensored(noisy.clip(None, 0.93))
    assert holes[noisy > 0.93].all()
    assert holes.mean() < 0.04
    assert readings[~holes] == pytest.approx(noisy[~holes])
    assert 0.0015 < np.sqrt(np.mean((readings - field)[holes] ** 2)) < 0.005
