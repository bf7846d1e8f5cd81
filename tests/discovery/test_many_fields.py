import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pdejet
from pdejet.ops.subsets import best_subsets


def lorenz_96(count, samples=400):
    rng, t = np.random.default_rng(0), np.linspace(0, 10, samples)
    start = rng.normal(8, 1, count)
    rate = lambda _, u: (np.roll(u, -1) - np.roll(u, 2)) * np.roll(u, 1) - u + 8  # noqa: E731
    states = solve_ivp(rate, (0, 10), start, t_eval=t, rtol=1e-9, atol=1e-9).y
    return pdejet.Data({"t": t}, {f"a{k}": rng.normal(u, 0.03 * u.std()) for k, u in enumerate(states)})


def test_the_default_search_finds_products_of_many_fields():
    result = pdejet.discover(lorenz_96(7))
    assert result.status == "found"
    for k in range(7):
        first, second = ("*".join(sorted([f"a{(k - 1) % 7}", f"a{(k + step) % 7}"])) for step in (1, -2))
        assert result.coefficients[f"a{k}_t"] == pytest.approx({"1": 8, f"a{k}": -1, first: 1, second: -1}, rel=0.05)


def test_a_library_that_only_the_splines_can_screen_is_refused_by_the_networks():
    with pytest.raises(ValueError, match="1680 candidate terms in all; the limit is 1500"):
        pdejet.discover(lorenz_96(14), library=pdejet.Library(2), backend="networks")


def test_a_search_near_a_long_start_gives_true_residuals_and_stays_near():
    columns = np.random.default_rng(0).normal(size=(60, 31))
    ranked = best_subsets(columns.T @ columns, np.zeros(30, bool), 22, least=16, starts=[np.arange(30) < 20])
    assert sorted(ranked) == [0, *range(16, 23)]
    for value, mask in (item for items in ranked.values() for item in items):
        assert value == pytest.approx(np.linalg.lstsq(columns[:, :30][:, mask], columns[:, 30])[1][0])
