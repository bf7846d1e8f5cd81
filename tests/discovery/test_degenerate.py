"""Data and models that break a fit. Each gets an answer in finite numbers, or an error that names the remedy."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso

import pdejet
from pdejet import Data, Library

TIMES = np.linspace(0, 10, 200)
DECAY = np.random.default_rng(0).normal(np.exp(-0.4 * TIMES), 0.01)
T, X = np.linspace(0, 2, 60)[:, None], np.linspace(-9, 9, 160)


def test_a_step_without_noise_gets_no_claim():
    result = pdejet.discover(Data({"t": TIMES}, {"u": 1.0 * (TIMES > 5)}))
    assert result.status in ("unexplained", "ambiguous")
    assert np.isfinite([*result.coefficients["u_t"].values()]).all()


@pytest.mark.parametrize("place", [1, 100, 199])
@pytest.mark.parametrize("factor", [100, -1e4, 1e9])
def test_one_mistyped_time_does_not_move_the_rate(place, factor):
    times = np.where(np.arange(200) == place, factor * TIMES, TIMES)
    assert pdejet.fit(Data({"t": times}, {"u": DECAY}), "u_t = -k*u").parameters["k"] == pytest.approx(0.4, rel=0.02)


def test_a_logarithm_serves_where_only_the_fit_dips_below_zero():
    # A Gaussian solves diffusion with Gompertz growth: log(u) = a(t) - b(t) x², where b' = -4 D b² - r b.
    diffusion, rate = 0.3, 0.5
    inverse = (1 + 4 * diffusion / rate) * np.exp(rate * T) - 4 * diffusion / rate
    level = -np.exp(-rate * T) * np.log(inverse) * 2 * diffusion / (rate + 4 * diffusion)
    data = Data({"t": T, "x": X}, {"u": np.exp(level - X**2 / inverse)})
    result = pdejet.discover(data, library=Library(2, 2, ["u*log(u)"]))
    assert result.coefficients["u_t"] == pytest.approx({"u_xx": diffusion, "u*log(u)": -rate}, rel=1e-3)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_a_field_beyond_the_range_of_floats_is_refused(size):
    with pytest.raises(ValueError, match=r"Field 'u' has size 1e.200.*unit"):
        pdejet.discover(Data({"t": TIMES}, {"u": size * DECAY}))


def test_a_term_whose_coefficient_would_overflow_is_named():
    with pytest.raises(ValueError, match=r"coefficient of u\^4 would overflow"):
        pdejet.discover(Data({"t": TIMES}, {"u": 1e90 * DECAY}), library=Library(4, 0))


def test_a_huge_field_is_fitted():
    result = pdejet.fit(Data({"t": TIMES}, {"u": 1e90 * (DECAY + 2)}), "u_t = -k*(u - A)")
    assert result.parameters == pytest.approx({"k": 0.4, "A": 2e90}, rel=0.02)


def test_a_fit_that_diverges_from_every_start_says_so():
    with pytest.raises(FloatingPointError, match=r"diverged.*guess"):
        pdejet.fit(Data({"t": TIMES}, {"u": DECAY}), "u_t = c/(u - a)^n", guess={"n": 300, "a": 0.5})


@pytest.mark.parametrize(
    "module",
    [
        {"surrogate": pdejet.MLP([8, 8])},
        {"constraint": pdejet.Ridge(1e-6)},
        {"estimator": Lasso(0.01)},
        {"training": pdejet.Paper()},
    ],
    ids=lambda module: next(iter(module)),
)
def test_a_delay_is_refused_with_a_module_of_the_users(module):
    with pytest.raises(ValueError, match=r"delay.*(needs? the default search|Modules act on networks)"):
        pdejet.discover(Data({"t": TIMES}, {"u": DECAY}), library=Library(terms=["u", "delay(u, 2)"]), **module)
