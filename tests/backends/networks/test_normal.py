"""The reduced normal equations against one dense Jacobian of all residuals, by autograd on the plain-torch twins."""

from dataclasses import replace

import pytest
import torch

from pdejet.backends.networks import laplace
from pdejet.backends.networks.normal import Elimination, Linearisation
from pdejet.ops import reference
from pdejet.tuning import TUNING


@pytest.fixture(scope="module")
def state(made):
    return made(1, count=300)[1]  # So few samples that the curvature is summed over all of them.


@pytest.fixture(scope="module")
def dense(state):
    """The residuals, their Jacobian by the weights and the active coefficients, and the number of samples."""
    objective, equation = state.objective, state.objective.equation
    columns = objective.setup.columns.subset(tuple(objective.terms.used.nonzero()[:, 0].tolist()))

    def jets(points, weights):
        parts = zip(objective.patches, points.runs, weights, strict=True)
        return torch.cat(
            [
                reference.jets(points.inputs[run].double(), patch_weights, *vars(patch.network).values(), points.orders)
                for patch, run, patch_weights in parts
            ],
            dim=2,
        )

    def residuals(unknowns):
        weights, active = unknowns[: state.weights.numel()].view_as(state.weights), unknowns[state.weights.numel() :]
        samples, quadrature = objective.measurements, objective.quadrature
        errors = (jets(samples.points, weights)[:, 0] - samples.values) * samples.inverse_sigma
        terms = reference.terms(quadrature.rows(jets(quadrature.points, weights), columns), columns.weighted_factors)
        mix = equation.mix(equation.placed(active))[:, objective.terms.used]
        priors = objective.prior.decay.sqrt() * weights, equation.shrinkage[equation.mask].sqrt() * active
        return torch.cat([part.flatten() for part in (errors, mix @ terms, *priors)])

    unknowns = torch.cat([state.weights.flatten().double(), state.coefficients[equation.mask]])
    jacobian = torch.autograd.functional.jacobian(residuals, unknowns, vectorize=True)
    return residuals(unknowns).detach(), jacobian, state.values.errors.numel()


@pytest.fixture(autouse=True)
def all_samples(monkeypatch):
    monkeypatch.setattr("pdejet.backends.networks.normal.TUNING", replace(TUNING, curvature_samples=10**6))


def test_the_cost_and_its_gradient(state, dense):
    residuals, jacobian, _ = dense
    assert state.cost == pytest.approx(float(residuals @ residuals), rel=1e-5)
    gradient = (residuals @ jacobian)[: state.weights.numel()]
    assert (Linearisation(state).sides[:, 0].flatten() - gradient).norm() < 1e-4 * gradient.norm()


def test_the_schur_complement_gives_the_dense_step_and_covariance(state, dense):
    residuals, jacobian, _ = dense
    inverse, reduced = (
        (jacobian.T @ jacobian).inverse(),
        Elimination(Linearisation(state, None, torch.float64), 0).reduced,
    )
    torch.testing.assert_close(reduced.hessian.inverse(), inverse[-3:, -3:], rtol=1e-3, atol=0)
    torch.testing.assert_close(reduced.minimiser(), -(inverse @ jacobian.T @ residuals)[-3:], rtol=1e-2, atol=0)
    torch.testing.assert_close(laplace.posterior(state)[0], inverse[-3:, -3:], rtol=1e-2, atol=0)


def test_effective_degrees_of_freedom_are_the_trace_of_the_hat_matrix(state, dense):
    by_weights, samples = dense[1][:, :-3], dense[2]
    hat = by_weights[:samples] @ (by_weights.T @ by_weights).inverse() @ by_weights[:samples].T
    assert Elimination(Linearisation(state, None, torch.float64), 0).edf == pytest.approx(float(hat.trace()), rel=1e-4)


def test_the_expansion_in_all_terms_holds_that_in_the_active_ones(state):
    mask = state.objective.equation.mask
    free = state.objective.equation.base == 0
    whole, active = laplace.expansion(state, free)[0], laplace.expansion(state, mask)[0]
    torch.testing.assert_close(whole.hessian[mask[free]][:, mask[free]], active.hessian, rtol=1e-3, atol=0)
    assert whole.hessian.isfinite().all()
