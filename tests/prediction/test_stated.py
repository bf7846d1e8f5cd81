"""`simulate`, `validate`, pictures and saving for problems with stated conditions."""

import numpy as np
import pytest
from scipy.special import erfc

import pdejet
from pdejet import Data

RNG = np.random.default_rng(0)
T = np.linspace(0.05, 2, 30)


def soaked(t, x, diffusivity=0.2):
    return erfc(x / np.sqrt(4 * diffusivity * t))


@pytest.fixture(scope="module")
def probe():
    return Data({"t": T, "x": 0.5 + 0 * T}, {"c": soaked(T, 0.5) + RNG.normal(0, 0.003, 30)})


@pytest.fixture(scope="module")
def wall(probe):
    return pdejet.fit(probe, "c_t = D*c_xx; c = 0 at t = 0; c = 1 at x = 0; c = 0 at x = inf")


def heated(start, power):
    t = np.linspace(0, 8, 81)
    u = start * np.exp(-t / 2) + power * 4 * (1 - np.exp(-np.maximum(t - 2.05, 0) / 2))
    return Data({"t": t}, {"y": u + 1 + np.random.default_rng(start).normal(0, 0.01, 81), "f": power * (t > 2.05)})


@pytest.fixture(scope="module")
def tank():
    return pdejet.fit(heated(3, 1), "u_t = g*f - k*u; y = u + 1")


def test_simulate_takes_the_stated_conditions_and_has_a_band(wall):
    found = wall.simulate([0.5, 4], points=20, band=True)
    t, x, fitted = found.coords["t"], found.coords["x"], wall.parameters["D"]
    np.testing.assert_allclose(found.fields["c"], soaked(t, x, fitted), atol=3e-4)
    half = soaked(t, x, fitted + 1.96 * wall.covariance.loc["D", "D"] ** 0.5) - soaked(t, x, fitted)
    np.testing.assert_allclose(found.band["c"][1] - found.fields["c"], half, rtol=0.03)


def test_simulate_takes_other_conditions(wall):
    rate = wall.parameters["D"] * np.pi**2
    cases = [
        (
            {"initial": {"c": lambda x: np.sin(np.pi * x)}, "boundary": 0},
            lambda t, x: np.sin(np.pi * x) / np.exp(rate * t),
        ),
        (
            {"initial": {"c": lambda x: np.cos(np.pi * x)}, "boundary": "zero-flux"},
            lambda t, x: np.cos(np.pi * x) / np.exp(rate * t),
        ),
        (
            {"initial": {"c": lambda x: np.sin(2 * np.pi * x)}, "boundary": "periodic"},
            lambda t, x: np.sin(2 * np.pi * x) / np.exp(4 * rate * t),
        ),
        (
            {
                "initial": {"c": lambda x: x**2},
                "boundary": {"x-": lambda t, x: 2 * wall.parameters["D"] * t, "x+": {"slope": 2}},
            },
            lambda t, x: x**2 + 2 * wall.parameters["D"] * t,
        ),
    ]
    for options, exact in cases:
        found = wall.simulate([0, 0.1, 0.3], points=10, box={"x": (0, 1)}, **options)
        np.testing.assert_allclose(found.fields["c"], exact(found.coords["t"], found.coords["x"]), atol=1e-3)


def test_simulate_takes_another_input_and_gives_hidden_fields(tank):
    gain, rate = tank.parameters["g"], tank.parameters["k"]
    found = tank.simulate(T - T[0], initial={"u": 0}, inputs={"f": lambda t: t})
    t = found.coords["t"]
    np.testing.assert_allclose(found.fields["u"], gain * (rate * t - 1 + np.exp(-rate * t)) / rate**2, atol=1e-3)
    np.testing.assert_allclose(found.fields["y"], found.fields["u"] + 1)


def test_validate_fits_a_free_start_and_follows_the_new_input(tank):
    other = heated(1, 2)
    assert tank.validate(other).errors["y"] * other.fields["y"].std() < 0.02


def test_validate_at_one_sensor_elsewhere(wall):
    check = wall.validate(Data({"t": T, "x": 0.9 + 0 * T}, {"c": soaked(T, 0.9)}))
    assert check.errors["c"] < 0.01
    drawn = check.plot().axes[0].lines[-1]
    np.testing.assert_allclose(drawn.get_ydata(), soaked(drawn.get_xdata(), 0.9), atol=3e-3)


def test_validate_fits_a_free_start_in_space():
    t, x = T[:, None], np.linspace(0, 1, 16)[None]

    def run(n):
        exact = np.cos(n * np.pi * x) * np.exp(-0.03 * (n * np.pi) ** 2 * t)
        return Data({"t": t, "x": x}, {"u": exact + np.random.default_rng(n).normal(0, 0.003, exact.shape)})

    result = pdejet.fit(run(1), "u_t = D*u_xx; u_x = 0 at x = 0, 1")
    assert result.validate(run(2)).errors["u"] < 0.03


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"times": [-1, 1]}, "before the start"), ({"initial": {"w": 1}}, "initial"), ({"box": {"x": (1, 0)}}, "box")],
)
def test_bad_conditions_name_their_cause(wall, options, cause):
    with pytest.raises(ValueError, match=cause):
        wall.simulate(**options)


def test_a_fitted_function_is_not_followed_past_its_samples(probe):
    result = pdejet.fit(probe, "c_t = 0.2*c_xx; c = 0 at t = 0; c = g(t) at x = 0; c = 0 at x = inf")
    with pytest.raises(ValueError, match="g is known only from t = 0 to 2"):
        result.simulate([1, 5])
    found = result.simulate([1, 5], boundary={"x-": 1}, points=4)
    np.testing.assert_allclose(found.fields["c"], soaked(found.coords["t"], found.coords["x"]), atol=1e-3)


def test_the_report_has_bars_a_band_and_logarithmic_axes():
    t = np.geomspace(0.01, 8, 15)
    runs = [dose * np.exp(-t + RNG.normal(0, 0.03, 15)) for dose in (1, 5)]
    data = [Data({"t": t}, {"u": u}, sigma={"u": 0.03 * u}) for u in runs]
    result = pdejet.fit(data, "u_t = -k*u; u = dose at t = 0", given={"dose": [1, 5]})
    panel = next(axes for axes in result.plot().axes if "95% band" in axes.get_title())
    assert (panel.get_xscale(), panel.get_yscale()) == ("log", "log")
    assert [bars.has_yerr for bars in panel.containers] == [True, True]
    summary = f"N = 30, χ² = {result.statistics['chi_square']:.4g} on 29 degrees of freedom"
    assert summary in str(result)
    assert all(part in result._repr_markdown_() for part in (summary, result.status, "Low (95%)"))
    assert all(part in result.to_csv() for part in (summary, result.status))


def test_a_saved_result_predicts_the_same(wall, tmp_path):
    wall.save(tmp_path / "wall.pdejet")
    opened, coords = pdejet.Result.load(tmp_path / "wall.pdejet"), {"t": T, "x": 0.2}
    assert (opened.model, opened.statistics, str(opened)) == (wall.model, wall.statistics, str(wall))
    np.testing.assert_array_equal(opened.predict(coords, ["c_x"])["c_x"], wall.predict(coords, ["c_x"])["c_x"])
