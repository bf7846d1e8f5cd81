"""The splines' parts, each against a plain calculation."""

import numpy as np
import pytest
import torch
from numpy.polynomial.legendre import legval
from scipy.integrate import quad

from pdejet.backends.splines.records import Record, Records
from pdejet.backends.splines.time.system import System
from pdejet.integration.elements import ElementMesh, located
from pdejet.problem.columns import raw_columns
from pdejet.problem.terms import Names

KNOTS = np.array([0, 0.3, 0.45, 0.9, 1.4, 2])
CLOCK = np.linspace(0, 2, 400)


def random(count):
    return torch.from_numpy(np.random.default_rng(0).normal(size=count))


def record(values, clock=CLOCK):
    return Record(clock, values, np.ones(len(clock)))


def test_states_are_as_smooth_as_their_orders_and_jets_are_their_derivatives():
    mesh = ElementMesh(KNOTS, [1, 2], 3)
    unknowns, points = random(mesh.size), mesh.at(mesh.element.points)
    for state, order in ((0, 0), (1, 0), (1, 1)):
        before, after = (mesh.evaluated(unknowns, state, KNOTS[1:-1] + step, order) for step in (-1e-12, 1e-12))
        np.testing.assert_allclose(before, after, atol=1e-6)
        before, after = (mesh.evaluated(unknowns, state, points + step, order) for step in (-1e-7, 1e-7))
        np.testing.assert_allclose(mesh.jets(unknowns)[state, order + 1], (after - before) / 2e-7, rtol=1e-5, atol=1e-4)


def test_integrals_are_those_with_orthonormal_polynomials():
    mesh = ElementMesh(KNOTS, [1], 2)
    found = mesh.integrals(torch.from_numpy(np.exp(mesh.at(mesh.element.points)).reshape(1, -1)))[0]
    for (piece, degree), value in np.ndenumerate(found.numpy()):
        half, start = mesh.halves[piece], KNOTS[piece]
        arguments = (start, half, np.eye(degree + 1)[-1])
        want = quad(lambda s, a, h, c: np.exp(a + h * (s + 1)) * legval(s, c), -1, 1, arguments)[0]
        assert value == pytest.approx(want * ((degree + 0.5) * half) ** 0.5, abs=1e-10)


def test_a_reduced_record_keeps_the_misfit_even_with_few_samples_in_a_piece():
    rng = np.random.default_rng(0)
    clock = np.r_[np.linspace(0, 0.29, 30), 0.4, np.linspace(0.95, 2, 50)]
    record, coefficients = Record(clock, np.sin(5 * clock), rng.uniform(0.5, 2, len(clock))), rng.normal(size=(5, 4))
    (roots, targets, errors), (piece, place) = record.reduced(KNOTS, 4), located(KNOTS, clock)
    direct = (legval(place, coefficients[piece].T, tensor=False) - record.values) * record.weights
    reduced = np.einsum("pij,pj->pi", roots, coefficients) - targets
    assert np.sum(reduced**2) + errors @ errors == pytest.approx(direct @ direct)


def test_steps_gaps_and_scatter():
    stepped = record(1.0 * (CLOCK > 1))
    assert (stepped.steps, stepped.integral(2.0), stepped.scatter) == (
        pytest.approx([1]),
        pytest.approx(1),
        pytest.approx(0, abs=1e-30),
    )
    assert record(np.sin(CLOCK)).steps is None
    noisy = record(np.sin(CLOCK) + 0.1 * random(len(CLOCK)).numpy())
    assert noisy.scatter == pytest.approx(0.1**2 * CLOCK[1], rel=0.25)
    clock = np.r_[CLOCK[:100], CLOCK[250:]]
    np.testing.assert_array_equal(record(clock, clock).gaps(20), [CLOCK[[99, 250]]])


@pytest.mark.parametrize("lagged", ["delay(f, 0.2)*u", "delay(u, 0.2)*v"])
def test_the_jacobian_matches_finite_differences(lagged):
    terms = ["u_t", "v_tt", "u*v_t", "sin(u)*f", "t*v^3", "1/(2 + u^2)", lagged]
    columns = raw_columns(terms, Names(("t",), ("u", "v", "f")), {})
    records = Records([record(np.cos(CLOCK))] * 3, columns.scale, np.zeros(1), np.array([[0.0, 2.0]]))
    system = System(columns, records, {0: 1, 1: 2}, KNOTS)
    mesh, mix = system.mesh, random(2 * len(terms)).view(2, -1)
    unknowns, change = 0.3 * random(2 * mesh.size).view(2, -1)
    linear = system.linearised(unknowns, columns, mix)
    found = torch.einsum("epnw,pw->epn", linear.jacobian, mesh.local(change))
    if linear.earlier is not None:
        width = linear.earlier.shape[3]
        reached = torch.nn.functional.pad(change, (width - mesh.element.width, 0)).unfold(0, width, mesh.element.stride)
        found += torch.einsum("epnw,pw->epn", linear.earlier, reached)
    before, after = (torch.tensordot(mix, system.columns_at(unknowns + step * change), 1) for step in (-1e-6, 1e-6))
    assert found.abs().max() > 1
    torch.testing.assert_close(found, (after - before) / 2e-6, rtol=1e-6, atol=1e-6)
