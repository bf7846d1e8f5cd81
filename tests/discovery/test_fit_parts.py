"""The parts of `fit`, each against an oracle."""

import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear
from scipy.stats import multivariate_normal

import pdejet
from pdejet.discovery.job import Job
from pdejet.expressions.curves import Cosines
from pdejet.inference.unknowns.local import descended
from pdejet.inference.unknowns.smoothness import eliminated, smoothest
from pdejet.problem.stated import Stated
from pdejet.quadratic import Quadratic, Subspace

T = np.linspace(0, 10, 50)
WAVE = 2 + np.sin(T)


def stated(model, time=T, field=WAVE, guess=None):
    job = Job(pdejet.Data({"t": time}, {"u": field}), None, None, None, 0, "cpu", False)
    return Stated(job.data, [model] if isinstance(model, str) else model, job.summaries, [], {}, guess or {})


def differenced(function, values):
    steps = 1e-6 * np.eye(len(values))
    return np.column_stack([function(values + step) - function(values - step) for step in steps]) / 2e-6


@pytest.mark.parametrize(
    "model",
    ["u_t = r*u*(1 - u/K)", "(a + b)*u_t = exp(-c/a)*u + b^2", "u_t = V*u^n/(K^n + u^n) - V*K*u", "u_t = a*f(t)*u"],
)
def test_slopes_of_the_coefficients_match_finite_differences(model):
    problem = stated(model)
    parameters, rng = problem.parameters.under(problem.allowed), np.random.default_rng(0)
    values, bound = rng.uniform(0.5, 2, (2, len(parameters.free)))
    for function in (lambda x: parameters.monomials(x, problem.columns), lambda x: parameters(x, bound)):
        expected = differenced(lambda x, function=function: function(x)[0], values)
        np.testing.assert_allclose(function(values)[1], expected, rtol=1e-5, atol=1e-7 * np.abs(expected).max())


def test_ties_match_a_dense_solve():
    rng = np.random.default_rng(0)
    design, target, basis = rng.normal(size=(30, 5)), rng.normal(size=30), rng.normal(size=(5, 3))
    origin, now, centre, precision = rng.normal(size=5), rng.normal(size=5), rng.normal(size=3), np.array([2.0, 0, 0])
    held, mask = np.array([False, False, True]), torch.ones(1, 5, dtype=torch.bool)
    subspace = Subspace(*map(torch.from_numpy, (origin[None], basis[None], precision, centre, held, np.zeros(3))))
    quadratic = Quadratic(*map(torch.from_numpy, (design.T @ design, design.T @ (target - design @ now))))

    rows = np.vstack([design @ basis, np.diag(precision**0.5)])
    best = np.linalg.lstsq(rows[:, ~held], np.r_[target - design @ origin, precision**0.5 * centre])[0]
    moved = now + subspace.step(quadratic, torch.from_numpy(now[None]), mask).numpy()
    np.testing.assert_allclose(moved, origin + basis[:, ~held] @ best, rtol=1e-7)
    np.testing.assert_allclose(
        subspace.inverse(quadratic.hessian, mask), basis @ np.linalg.inv(rows.T @ rows) @ basis.T
    )
    assert subspace.cost(torch.from_numpy(moved[None])) == pytest.approx(2 * (best[0] - centre[0]) ** 2)


@pytest.mark.parametrize(("unit", "second"), [(1e-9, 1), (1e9, 1e-3)])
def test_typical_sizes_follow_the_units(unit, second):
    model = "u_t = r*u*(1 - u/K) - V*u/(H + u) + A*sin(w*t)"
    plain, other = (stated(model, T * s, WAVE * u).parameters.unknowns for u, s in ((1, 1), (unit, second)))
    ratios = {name: other.typical[name] / size for name, size in plain.typical.items()}
    rate = unit / second
    assert ratios == pytest.approx(
        {"r": 1 / second, "K": unit, "V": rate, "H": unit, "A": rate, "w": 1 / second}, abs=0, rel=1e-6
    )


def test_an_offset_does_not_change_a_typical_rate():
    sizes = [
        stated("u_t = -k*(u - a)", field=offset + np.sin(T)).parameters.unknowns.typical["k"] for offset in (2, 300)
    ]
    assert sizes[0] == pytest.approx(sizes[1])


def test_a_guess_sets_the_typical_size():
    assert stated("u_t = -k*u", guess={"k": 50}).parameters.unknowns.typical["k"] == pytest.approx(50, rel=1e-3)


@pytest.mark.parametrize(("angle", "value"), [("w*t + p", 2 * np.pi), ("2*pi*w*t", 1), ("2*pi*(t - 3)/w", 1)])
def test_frequencies_are_recognised(angle, value):
    cycles, power = stated(f"u_t = sin({angle})").parameters.unknowns.waves["w"]
    assert cycles * value**power == pytest.approx(10)


def test_the_smoothness_evidence_is_the_gaussian_likelihood():
    basis, x = Cosines(("x",), (0.0,), (10.0,), 12), T
    design, samples = basis(x)[:, 1:] / 0.1, np.random.default_rng(0).normal(np.sin(x), 0.1) / 0.1
    variances, cost, _ = smoothest(basis, design.T @ design, design.T @ samples)

    def dense(variances):
        return -2 * multivariate_normal(cov=np.eye(len(x)) + design * variances @ design.T).logpdf(samples)

    assert cost == pytest.approx(dense(variances) - dense(0 * variances), rel=1e-6)
    assert dense(variances) < min(dense(10 * variances), dense(variances / 10))


def test_elimination_keeps_the_minimum():
    rng = np.random.default_rng(0)
    design, pull, kept = rng.normal(size=(20, 6)), rng.normal(size=6), np.array([1, 4])
    hessian, side, constant = eliminated(design.T @ design, pull, kept)
    best = np.linalg.solve(design.T @ design, pull)
    np.testing.assert_allclose(np.linalg.solve(hessian, side), best[kept], rtol=1e-6)
    assert constant - side @ best[kept] == pytest.approx(-pull @ best)


def test_descent_within_bounds_matches_scipy():
    rng = np.random.default_rng(0)
    design, target, limit = rng.normal(size=(20, 5)), 10 * rng.normal(size=20), np.ones(5)

    def at(x):
        return np.square(design @ x - target).sum(), (design @ x - target) @ design, design.T @ design

    found, expected = descended(at, np.zeros(5), -limit, limit, limit < 0)[0], lsq_linear(design, target, (-1, 1))
    assert expected.active_mask.any()
    np.testing.assert_allclose(found, expected.x, atol=1e-2)


def test_a_divisor_passes_through_infinity():
    def at(x):
        residual, slope = 100 * (1 / x - 0.5), -100 / x**2
        return residual @ residual, residual * slope, np.diag(slope**2)

    far = np.full(1, np.inf)
    assert descended(at, np.array([-3.0]), -far, far, far > 0)[0] == pytest.approx(2, rel=1e-3)
