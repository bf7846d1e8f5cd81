"""Faults are eliminated exactly: the misfit and its curvature are those of the dense covariance."""

import numpy as np
import pytest
import torch

from pdejet import Data, Library
from pdejet.backends.networks.calibration import with_faults
from pdejet.backends.networks.faults import KINDS
from pdejet.backends.networks.normal import Linearisation
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import Setup
from pdejet.backends.networks.solver import Solver
from pdejet.backends.networks.survey import Survey
from pdejet.problem.problem import Problem


@pytest.fixture(scope="module")
def states():
    """Without and with faults, for two fields at four sensors. One sensor lacks a field."""
    rng, (t, x) = np.random.default_rng(0), np.meshgrid(np.linspace(0, 3, 40), np.arange(4.0), indexing="ij")
    u, v = rng.normal([np.sin(t - x / 2), np.where(x == 2, np.nan, t * x / 9)], 0.05)
    data = Data({"t": t, "x": x}, {"u": u, "v": v})
    setup = Setup(Problem([data], Library(1, 1)).columns)
    with torch.no_grad():
        plain = State.of([item.part for item in Survey(setup, Solver()).cover({0: data.sample()})], setup)
        return plain, with_faults(plain, torch.linspace(0.01, 0.1, 2 * KINDS, dtype=torch.float64))


def precision(state):
    """Of the whitened errors, flattened."""
    inverse_sigma, rows = state.objective.measurements.inverse_sigma.double(), []
    for record in state.faults.records:
        loadings = torch.zeros(len(record.kinds), *inverse_sigma.shape, dtype=torch.float64)
        loadings[:, record.field, record.samples] = record.shapes * state.faults.sizes[record.kinds, None]
        rows.append((loadings * inverse_sigma).flatten(1))
    shapes = torch.cat(rows)
    return torch.linalg.inv(torch.eye(inverse_sigma.numel()) + shapes.T @ shapes)


def test_the_misfit_is_that_of_generalised_least_squares(states):
    plain, faulty = states
    errors = plain.values.errors.double().flatten()
    assert len(faulty.faults.records) == 7
    assert faulty.misfit == pytest.approx(float(errors @ precision(faulty) @ errors), rel=1e-5)
    assert faulty.misfit < plain.misfit


def test_the_curvature_is_that_of_generalised_least_squares(states):
    _, state = states
    samples, (patch,) = state.objective.measurements, state.objective.patches
    slopes = torch.eye(2)[:, :, None, None] * samples.inverse_sigma[:, None]
    points = samples.points
    jacobian = torch.cat([patch.network.jacobian(points.inputs, state.weights[0], points.orders, s) for s in slopes], 1)
    expected = (jacobian.double() @ precision(state) @ jacobian.double().T).tril()
    found = Linearisation(state, dtype=torch.float64).measured[0].tril()
    assert (found - expected).norm() < 1e-4 * expected.norm()
