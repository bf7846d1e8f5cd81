"""Readings that are means over a window."""

import numpy as np
import pytest
from scipy.integrate import quad

import pdejet
from pdejet.problem import blur

WIDTH = 0.35


def front(t, x):
    """Cole and Hopf's solution of Burgers' equation at a viscosity of 0.1, as the logarithm whose slope it is."""
    return -0.2 * np.logaddexp.reduce(
        [-c * (x - x0) / 0.2 + c * c * t / 0.4 for c, x0 in ((1, -1), (0, 0), (-0.5, 1.5))]
    )


def blurred(width=WIDTH, **options):
    t, x = np.meshgrid(np.linspace(0, 4, 50), np.linspace(-3, 3, 100), indexing="ij")
    means = (front(t, x + width / 2) - front(t, x - width / 2)) / width
    return pdejet.Data({"t": t, "x": x}, {"u": np.random.default_rng(0).normal(means, 0.005)}, **options)


def test_the_nodes_and_the_series_give_a_mean():
    mean = quad(np.exp, -0.2, 0.2)[0] / 0.4
    offsets, weights = blur.nodes(np.array([0, 0.4]))
    assert weights @ np.exp(offsets.sum(1)) == pytest.approx(mean, rel=1e-7)
    assert blur.series(np.array([0, 0.4**2 / 12]), 4)[1].sum() == pytest.approx(mean, rel=1e-7)


@pytest.mark.parametrize("backend", ["weak", "splines", "networks"])
def test_a_stated_window_leaves_no_bias(backend):
    result = pdejet.fit(blurred(window={"x": WIDTH}), "u_t = -u*u_x + nu*u_xx", backend=backend)
    assert result.status == "found"
    assert result.parameters["nu"] == pytest.approx(0.1, rel=0.015)


def test_an_unstated_window_does_bias_the_viscosity():
    assert pdejet.fit(blurred(), "u_t = -u*u_x + nu*u_xx").parameters["nu"] > 0.105


def test_a_window_wider_than_the_fronts_makes_no_false_claim():
    result = pdejet.discover(blurred(1.2, window={"x": 1.2}))
    assert result.status in ("ambiguous", "unexplained") or set(result.coefficients["u_t"]) == {"u*u_x", "u_xx"}


@pytest.mark.parametrize(("window", "cause"), [({"z": 1}, "by coordinate"), ({"x": 0}, "above 0"), ({"x": 7}, "span")])
def test_an_impossible_window_is_refused(window, cause):
    with pytest.raises(ValueError, match=cause):
        pdejet.discover(blurred(window=window))
