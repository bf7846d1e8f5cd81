"""A fit, its validation and its simulation see the same input between the samples."""

import numpy as np
import pytest
from scipy.signal import lsim

from pdejet import Data, fit

COUNT, FINE, NOISE = 200, 10, 0.01
T = np.arange(COUNT) / 10
BETWEEN = np.arange((COUNT - 1) * FINE + 1) * T[1] / FINE
HELD = {
    "square": lambda rng: np.sign(np.sin(T + rng.random())),
    "binary": lambda rng: np.cumsum(np.arange(COUNT) * 0.618 % 1 < 0.55) % 2 * (1 + rng.random()),
    "pulses": lambda _: 1.0 * (np.arange(COUNT) == 150) + 0.05 * (np.arange(COUNT) == 90),
}
CONTINUOUS = {
    "smooth": lambda rng: np.sin(BETWEEN + rng.random()) + np.cos(2.3 * BETWEEN),
    "random": lambda rng: np.cos(BETWEEN[:, None] * rng.uniform(0, 11, 40) + rng.uniform(0, 7, 40)).sum(1) / 4,
    "unresolved": lambda rng: np.interp(BETWEEN, T, rng.normal(size=COUNT)),
}


def run(kind, seed=0, system=([3], [1, 3]), input_noise=0, **options):
    rng, nearest = np.random.default_rng(seed), (np.arange(len(BETWEEN)) + FINE // 2) // FINE
    force = HELD[kind](rng)[nearest] if kind in HELD else CONTINUOUS[kind](rng)
    f, u = force[::FINE], lsim(system, force, BETWEEN, interp=kind not in HELD)[1][::FINE]
    noisy = {"f": f + input_noise * rng.normal(size=COUNT), "u": u + NOISE * u.std() * rng.normal(size=COUNT)}
    return Data({"t": T}, noisy, **options)


def errors(kind, seed=1, **options):
    """Of the fit, of its validation on the run with that seed, and of its simulation."""
    data = run(kind, **options)
    result, u = fit(data, "u_t = g*f - k*u"), data.fields["u"]
    simulated = np.std(result.simulate(T).fields["u"] - u) / np.std(u)
    return result.misfit["u"], result.validate(run(kind, seed, **options)).errors["u"], simulated


@pytest.mark.parametrize("options", [{}, {"sigma": {"f": 0}}, {"input_noise": 0.005}], ids=str)
@pytest.mark.parametrize("kind", ["smooth", "square", "random"])
def test_the_right_model_leaves_the_noise(kind, options):
    assert max(errors(kind, **options)[1:]) < 1.3 * NOISE


def test_a_binary_input_steps_as_it_did_in_the_fit():
    assert max(errors("binary")) < 1.2 * NOISE


@pytest.mark.parametrize(("kind", "input_noise"), [("unresolved", 0), ("binary", 0.005)])
def test_what_the_samples_do_not_resolve_costs_no_more_than_in_the_fit(kind, input_noise):
    misfit, *predicted = errors(kind, seed=0, input_noise=input_noise)
    assert max(predicted) < 1.1 * misfit


def test_the_derivative_of_a_step_is_an_impulse():
    data = run("square", system=([1, 0], [1, 1]))
    result = fit(data, "u_t = g*f_t - k*u")
    assert result.validate(data).errors["u"] < 1.2 * NOISE
    assert np.std(result.simulate(T).fields["u"] - data.fields["u"]) < 1.2 * NOISE * np.std(data.fields["u"])


def test_no_brief_pulse_is_missed(stated):
    assert stated("u_t = 3*f - 3*u", axes="t", fields="fu").validate(run("pulses")).errors["u"] < 1.2 * NOISE


def test_repeated_readings_count_as_their_mean(stated):
    data = run("smooth")
    f, u = (np.tile(data.fields[name], 2) for name in "fu")
    twice = Data({"t": np.tile(T, 2)}, {"f": f + np.repeat([-0.5, 0.5], COUNT), "u": u})
    assert stated("u_t = 3*f - 3*u", axes="t", fields="fu").validate(twice).errors["u"] < 1.3 * NOISE
