import numpy as np
import pytest

from pdejet.weak.censoring import uncensored

RNG = np.random.default_rng(0)
LEVELS = np.linspace(0, 1, 200)[:, None] + np.zeros(400)


def test_floored_readings_lose_their_bias_and_deeply_saturated_ones_are_missing():
    floored = RNG.normal(LEVELS, 0.05).clip(0, 0.7)
    readings = uncensored(floored)
    assert (floored - LEVELS)[:8].mean() > 0.01
    assert (readings - LEVELS)[:8].mean() == pytest.approx(0, abs=0.003)
    assert np.nanmean((readings - LEVELS)[130:142]) == pytest.approx(0, abs=0.003)
    assert np.isnan(readings[170:]).all()
    assert readings[60:80] == pytest.approx(floored[60:80])


@pytest.mark.parametrize(
    "values",
    [RNG.normal(LEVELS, 0.05), RNG.poisson(3 * LEVELS).astype(float), LEVELS.round(), np.sin(9 * LEVELS).clip(0)],
    ids=["noise", "counts", "a step", "a clean plateau"],
)
def test_other_fields_are_left_alone(values):
    assert (uncensored(values) == values).all()
