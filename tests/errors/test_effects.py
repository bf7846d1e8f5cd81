"""Random effects, against dense generalised least squares and SciPy's optimiser."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize

from pdejet.errors.effects import Effects

KINDS = np.repeat([0, 1], 12)


@pytest.fixture(scope="module")
def blocks():
    """Two blocks of readings, regressors and shapes."""
    rng, found = np.random.default_rng(0), []
    for _ in range(2):
        regressors, shapes = rng.normal(size=(80, 2)), rng.normal(0, 20, (80, len(KINDS)))
        amplitudes = rng.normal(0, np.array([0.05, 0.01])[KINDS])
        found.append((regressors @ [1, -2] + shapes @ amplitudes + rng.normal(size=80), regressors, shapes))
    return found


def effects_of(blocks):
    return Effects([whole.T @ whole for whole in map(np.column_stack, blocks)], [KINDS] * 2, 2)


def dense(blocks, sizes):
    """The deviance, the amplitudes, and the restricted deviance."""
    readings, regressors = (np.concatenate([block[k] for block in blocks]) for k in (0, 1))
    shapes, prior = block_diag(*(block[2] for block in blocks)), np.tile(sizes[KINDS], 2) ** 2
    precision = np.linalg.inv(np.eye(len(readings)) + shapes * prior @ shapes.T)
    hessian = regressors.T @ precision @ regressors
    left = readings - regressors @ np.linalg.solve(hessian, regressors.T @ precision @ readings)
    deviance = left @ precision @ left - np.linalg.slogdet(precision)[1]
    return deviance, prior * (shapes.T @ precision @ left), deviance + np.linalg.slogdet(hessian)[1]


@pytest.mark.parametrize("sizes", [[0.03, 0.02], [0.03, 0], [0, 0]])
def test_the_posterior_is_that_of_the_whole_covariance(blocks, sizes):
    posterior = effects_of(blocks).posterior(np.eye(2), np.array(sizes, float))
    deviance, amplitudes, _ = dense(blocks, np.array(sizes, float))
    assert posterior.deviance == pytest.approx(deviance, rel=1e-4)
    np.testing.assert_allclose(posterior.amplitudes, amplitudes, atol=1e-5)


def test_the_likeliest_sizes_minimise_the_restricted_deviance(blocks):
    start = np.full(2, 0.03)
    oracle = minimize(lambda logs: dense(blocks, np.exp(logs))[2], np.log(start), method="Nelder-Mead")
    np.testing.assert_allclose(effects_of(blocks).likeliest(np.eye(2), start).sizes, np.exp(oracle.x), rtol=0.03)
