"""An unknown function has as many modes as the data support."""

import numpy as np
import pytest

import pdejet
from pdejet.tuning import TUNING


@pytest.mark.parametrize(("waves", "is_refined"), [(1, False), (9, True)])
def test_a_source_gets_the_waves_that_it_has(waves, is_refined):
    t, x = np.meshgrid(np.linspace(0, 2, 50), np.linspace(0, 2 * np.pi, 200), indexing="ij")
    rate = 0.02 * waves**2
    u = np.sin(waves * x) * (1 - np.exp(-rate * t)) / rate + np.cos(4 * x) * np.exp(-0.32 * t)
    data = pdejet.Data({"t": t, "x": x}, {"u": np.random.default_rng(0).normal(u, 0.01)})
    result, places = pdejet.fit(data, "u_t = D*u_xx + s(x)"), np.linspace(0.5, 5.8, 200)
    assert result.status == "found"
    assert result.parameters["D"] == pytest.approx(0.02, rel=0.03)
    np.testing.assert_allclose(result.parameters["s"](places), np.sin(waves * places), atol=0.04)
    assert (result.parameters["s"].basis.highest > TUNING.curve_modes[0]) == is_refined
