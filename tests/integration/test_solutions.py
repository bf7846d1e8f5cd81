"""The discretised problem against exact solutions and SciPy's, and its sensitivities against exact derivatives."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import erfc, exp1

from pdejet.data.samples import Samples
from pdejet.integration.accuracy import refinements
from pdejet.integration.program import Program
from pdejet.integration.setting import Setting, context_of
from pdejet.problem.columns import Frame
from pdejet.problem.formulating import Formulated
from pdejet.problem.terms import Names


def experiment_of(model, coords, values, inputs=None, field="u"):
    """At the first level. `values` are those of the unknowns, by name."""
    points = np.stack(np.broadcast_arrays(*coords.values()), -1).reshape(-1, len(coords))
    columns = {field: np.zeros(len(points))} | (inputs or {})
    formulation = Formulated([model], Names(tuple(coords), tuple(columns)), values)
    setting = Setting.of(formulation, 0, Samples(points, np.column_stack(list(columns.values()))), {})
    count = len(formulation.names.fields)
    frame = Frame(points.mean(0), np.maximum(np.ptp(points, axis=0), 1) / 2, np.zeros(count), np.ones(count))
    program = Program(formulation, context_of(formulation, [setting], {}, frame), [formulation.observed[field]])
    return setting.experiment(program, points, list(values)), np.array(list(values.values()), float)


def solution(*problem, **options):
    return refinements(*experiment_of(*problem, **options), allowed=1e-2)[-1].readings[:, 0]


T = np.linspace(0.1, 4, 14)
TT, XX = (axis.ravel() for axis in np.meshgrid(T, np.linspace(0, 1, 7)))
PLANE = {"t": TT, "x": XX}


def ogata_banks(t, x, speed, dispersion):
    width = 2 * np.sqrt(dispersion * t)
    return (erfc((x - speed * t) / width) + np.exp(speed * x / dispersion) * erfc((x + speed * t) / width)) / 2


EXACT = {
    "decay": ("u_t = -k*u; u = 2 at t = 0", {"t": T}, {"k": 0.7}, 2 * np.exp(-0.7 * T)),
    "second order": ("u_tt = -w^2*u; u = 0, u_t = w at t = 0", {"t": T}, {"w": 3}, np.sin(3 * T)),
    "mass matrix": (
        "u_t + v_t = -u - v; u_t - v_t = k*(v - u); u = 2, v = 0 at t = 0",
        {"t": T},
        {"k": 3},
        np.exp(-T) + np.exp(-3 * T),
    ),
    "jumps": (
        "u_t = -u; u = 0 at t = 0; u += a at t = 0, late",
        {"t": T},
        {"a": 2, "late": 1.5},
        2 * np.exp(-T) + 2 * (T > 1.5) * np.exp(1.5 - T),
    ),
    "a step in time": ("u_t = step(a - t); u = 0 at t = 0", {"t": T}, {"a": 1.5}, np.minimum(T, 1.5)),
    "a pulse": ("u_t = exp(-((t - a)/0.03)^2); u = 0 at t = 0", {"t": T}, {"a": 2.35}, 0.03 * np.pi**0.5 * (T > 2.35)),
    "a kink": ("u_t = -min(u, a); u = 3 at t = 0", {"t": T}, {"a": 1}, np.where(T < 2, 3 - T, np.exp(2 - T))),
    "an observation": ("c_t = -c; c = 1 at t = 0; u = log(c) + b*t", {"t": T}, {"b": 3}, 2 * T),
    "fixed edges": (
        "u_t = D*u_xx; u = sin(pi*x) at t = 0; u = 0 at x = 0, 1",
        PLANE,
        {"D": 0.05},
        np.sin(np.pi * XX) * np.exp(-0.05 * np.pi**2 * TT),
    ),
    "edges in reverse": (
        "u_t = D*u_xx; u = cos(pi*x/2) at t = 0; u = 0 at x = 1; u_x = 0 at x = 0",
        PLANE,
        {"D": 0.2},
        np.cos(np.pi * XX / 2) * np.exp(-0.05 * np.pi**2 * TT),
    ),
    "a far edge": (
        "u_t = D*u_xx - v*u_x; u = 0 at t = 0; u = 1 at x = 0; u_x = 0 at x = inf",
        PLANE,
        {"D": 0.05, "v": 0.4},
        ogata_banks(TT, XX, 0.4, 0.05),
    ),
    "two far edges": (
        "u_t = D*u_xx; u = exp(-4*x^2) at t = 0; u = 0 at x = -inf, inf",
        PLANE,
        {"D": 0.1},
        np.exp(-4 * XX**2 / (1 + 1.6 * TT)) / np.sqrt(1 + 1.6 * TT),
    ),
    "a patch": (
        "u_t = D*u_xx; u = step(0.2 - abs(x - 0.45)) at t = 0; u = 0 at x = -inf, inf",
        PLANE,
        {"D": 0.05},
        (erfc((XX - 0.65) / np.sqrt(0.2 * TT)) - erfc((XX - 0.25) / np.sqrt(0.2 * TT))) / 2,
    ),
    "a ring": (
        "u_t = D*u_xx - u_x; u = sin(pi*x) at t = 0; periodic in x from 0 to 2",
        PLANE,
        {"D": 0.02},
        np.sin(np.pi * (XX - TT)) * np.exp(-0.02 * np.pi**2 * TT),
    ),
    "a ring of the third order": (
        "u_t = -a*u_xxx; u = sin(pi*x) at t = 0; periodic in x from 0 to 2",
        PLANE,
        {"a": 0.05},
        np.sin(np.pi * XX + 0.05 * np.pi**3 * TT),
    ),
    "advection on a ring": (
        "u_t = -v*u_x; u = sin(pi*x) at t = 0; periodic in x from 0 to 2",
        PLANE,
        {"v": 0.8},
        np.sin(np.pi * (XX - 0.8 * TT)),
    ),
    "advection": (
        "u_t = -v*u_x; u = sin(x) at t = 0; u = sin(-v*t) at x = 0",
        PLANE,
        {"v": 0.8},
        np.sin(XX - 0.8 * TT),
    ),
    "a wave": (
        "u_tt = c^2*u_xx; u = sin(pi*x), u_t = 0 at t = 0; u = 0 at x = 0, 1",
        PLANE,
        {"c": 0.6},
        np.sin(np.pi * XX) * np.cos(0.6 * np.pi * TT),
    ),
    "a beam": (
        "u_tt = -a^2*u_xxxx; u = sin(pi*x), u_t = 0 at t = 0; u = 0, u_xx = 0 at x = 0, 1",
        PLANE,
        {"a": 0.2},
        np.sin(np.pi * XX) * np.cos(0.2 * np.pi**2 * TT),
    ),
    "an edge with a rate": (
        "u_t = u_xx; u = exp(k*x) at t = 0; u_t = k*u_x at x = 0; u_x = k*u at x = 1",
        PLANE,
        {"k": 0.3},
        np.exp(0.3 * XX + 0.09 * TT),
    ),
    "a well": (
        "S*u_t = u_rr + u_r/r; u = 0 at t = 0; r*u_r = -1 at r = 1e-4; u = 0 at r = inf",
        {"t": TT, "r": 1 + XX},
        {"S": 0.5},
        exp1(0.5 * (1 + XX) ** 2 / (4 * TT)) / 2,
    ),
    "a steady line": (
        "u_xx = m^2*u; u = 1 at x = 0; u_x = 0 at x = 4",
        {"x": T},
        {"m": 0.8},
        np.cosh(0.8 * (4 - T)) / np.cosh(3.2),
    ),
    "steady layers": (
        "u_xx = a*step(x - 1); u = 0, u_x = 0 at x = 0",
        {"x": T},
        {"a": 0.2},
        0.1 * np.maximum(T - 1, 0) ** 2,
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_solution(name, isa):
    *problem, exact = EXACT[name]
    np.testing.assert_allclose(solution(*problem), exact, atol=3e-4 * np.abs(exact).max())


def test_a_stiff_system_agrees_with_radau():
    model = """
        a_t = -0.04*a + 1e4*u*c
        u_t = 0.04*a - 1e4*u*c - k*u^2
        c_t = k*u^2
        a = 1, u = 0, c = 0 at t = 0
    """

    def rate(_, y):
        a, u, c = y
        return -0.04 * a + 1e4 * u * c, 0.04 * a - 1e4 * u * c - 3e7 * u**2, 3e7 * u**2

    t = np.geomspace(1e-4, 1e5, 19)
    expected = solve_ivp(rate, (0, t[-1]), [1, 0, 0], "Radau", t, rtol=1e-9, atol=1e-16).y[1]
    np.testing.assert_allclose(solution(model, {"t": t}, {"k": 3e7}), expected, rtol=1e-3)


def test_a_state_that_nearly_vanishes_and_grows_again_keeps_its_digits():
    t = np.linspace(1, 10, 10)
    found = solution("u_t = k*(t - 5)*u; u = 1 at t = 0", {"t": t}, {"k": 1.5})
    np.testing.assert_allclose(found, np.exp(1.5 * t * (t / 2 - 5)), rtol=1e-3)


def test_a_stepped_input_is_followed_with_its_lag():
    t = np.arange(0, 6, 0.1)
    found = solution("u_t = delay(f, lag) - u; u = 0 at t = 0", {"t": t}, {"lag": 0.73}, {"f": 1.0 * (t > 1.95)})
    np.testing.assert_allclose(found, 1 - np.exp(np.minimum(2.68 - t, 0)), atol=1e-4)


def test_variants_in_several_packs_give_the_derivatives(isa):
    """Twelve unknowns fill more than one vector on any instruction set."""
    rates, size = np.random.default_rng(0).uniform(0.3, 2, 12), 12
    lines = [f"{'u' if j == size - 1 else f'v{j}'}_t = -k{j}*{'u' if j == size - 1 else f'v{j}'}" for j in range(size)]
    lines = [line + (f" + k{j - 1}*v{j - 1}" if j else "") for j, line in enumerate(lines)]
    start = "v0 = 1, u = 0, " + ", ".join(f"v{j} = 0" for j in range(1, size - 1)) + " at t = 0"
    t, named = 5 * T, {f"k{j}": rate for j, rate in enumerate(rates)}
    experiment, values = experiment_of("; ".join([*lines, start]), {"t": t}, named)
    variants = np.vstack([values, values + 1e-6 * np.eye(size)])
    found = experiment.at(3, values).readings(variants[None])[0][0, :, :, 0]
    exact = np.array([[expm((np.diag(k[:-1], -1) - np.diag(k)) * now)[-1, 0] for now in t] for k in variants])
    np.testing.assert_allclose((found[1:] - found[0]) / 1e-6, (exact[1:] - exact[0]) / 1e-6, atol=2e-6)


def test_the_time_of_a_jump_has_a_derivative():
    experiment, values = experiment_of("u_t = -u; u = 0 at t = 0; u += 1 at t = late", {"t": T}, {"late": 1.5})
    found = experiment.at(2, values).readings(np.array([[values, values + 1e-6]]))[0][0, :, :, 0]
    np.testing.assert_allclose((found[1] - found[0]) / 1e-6, (T > 1.5) * np.exp(1.5 - T), atol=1e-4)


def test_a_trial_that_blows_up_is_nan_from_then_on_and_spoils_no_other():
    experiment, values = experiment_of("u_t = k*u^2; u = 1 at t = 0", {"t": T}, {"k": 0.5})
    blown, sound = experiment.at(2, values).readings(np.array([[[0.5]], [[-1.0]]]))[0][:, 0, :, 0]
    np.testing.assert_allclose(blown[T < 1.95], 1 / (1 - T[T < 1.95] / 2), rtol=1e-4)
    assert np.isnan(blown[T > 2]).all()
    np.testing.assert_allclose(sound, 1 / (1 + T), rtol=1e-5)


def test_threads_change_no_digit(threads):
    experiment, values = experiment_of(*EXACT["a far edge"][:3])
    trials, found = values * np.linspace(0.5, 2, 9)[:, None, None], []
    for count in (1, 2):
        threads(count)
        found.append(experiment.at(0, values).readings(trials)[0])
    np.testing.assert_array_equal(*found)


def test_the_core_refuses_an_index_out_of_range():
    experiment, values = experiment_of(*EXACT["decay"][:3])
    program = experiment.program
    program.rates = [program.rates[0]._replace(outputs=np.array([len(program.tape)]))]
    with pytest.raises(ValueError, match="must lie in"):
        experiment.readings(values[None, None])
