"""The model of the readings' errors, against errors that were drawn with known deviations."""

import numpy as np
import pytest

from pdejet.errors.limits import NONE, hidden, limits_of
from pdejet.errors.variance import Errors, inverse_sigmas

SIGNAL = np.geomspace(1e-6, 1, 600)


def estimated(sigma, runs=None, spoil=lambda errors: errors, seed=0):
    errors = spoil(np.random.default_rng(seed).normal(0, sigma, len(SIGNAL)))
    nearby = np.stack([np.roll(errors, shift) for shift in (1, -1, 2, -2, 3)], axis=1)
    return 1 / inverse_sigmas(Errors(errors, nearby, SIGNAL, np.ones(len(SIGNAL))), 1.0, 1e-12, 1e-12, runs)


@pytest.mark.parametrize(
    "sigma",
    [0.01 + 0 * SIGNAL, 0.1 * SIGNAL, 0.1 * SIGNAL**0.5, np.hypot(1e-3, 0.1 * SIGNAL)],
    ids=["even", "proportional", "counts", "both"],
)
def test_deviations_follow_the_signal_over_six_decades(sigma):
    assert np.quantile(np.abs(np.log(estimated(sigma) / sigma)), 0.95) < np.log(1.6)


def test_even_noise_is_seldom_given_a_shape_or_levels():
    runs = np.arange(600) // 100
    spreads = [np.subtract(*np.quantile(estimated(1.0, runs, seed=seed), [0.9, 0.1])) for seed in range(100)]
    assert np.mean(np.array(spreads) > 1e-9) <= 0.05


def test_each_run_gets_its_own_level():
    runs = np.arange(600) % 3
    sigma = np.array([0.001, 0.1, 0.01])[runs]
    assert np.median(np.abs(estimated(sigma, runs) / sigma - 1)) < 0.1


def test_an_outlier_loses_its_weight_and_leaves_the_level():
    found = estimated(1.0, spoil=lambda errors: errors + 100 * (np.arange(600) == 300))
    assert found[300] > 25
    assert np.median(found) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("count", [20, 5000])
def test_a_pile_at_an_extreme_is_a_limit_but_counts_and_rounding_are_not(count):
    values = np.random.default_rng(0).normal(0, 1, count)
    assert limits_of(values) == NONE
    assert limits_of(values.clip(-0.6, 0.7)) == (-0.6, 0.7)
    assert limits_of(np.random.default_rng(0).poisson(0.7, count).astype(float)) == NONE
    assert limits_of(np.round(values)) == NONE


def test_the_readings_that_a_limit_leaves_are_unbiased():
    level = np.linspace(-4, 1, 200_000)
    readings = np.random.default_rng(0).normal(level).clip(max=0)
    assert abs((readings - level)[~hidden(level, 1.0, (-np.inf, 0))].mean()) < 0.015
    assert (readings - level)[readings < 0].mean() < -0.2
