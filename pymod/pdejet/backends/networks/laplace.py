"""The cost near a minimum, as a quadratic in the coefficients with the weights free to follow (Laplace's method)."""

from __future__ import annotations

import torch
from torch import Tensor

from pdejet.backends.networks.normal import Elimination, Linearisation
from pdejet.backends.networks.objective import State
from pdejet.quadratic import Quadratic
from pdejet.tuning import TUNING

UNDAMPED = 1e-9  # what a float64 factorisation of float32 weights' curvature needs
NUDGE = 0.02  # of a standard error of the weights: well above float32's rounding, and all but linear


def expansion(state: State, free: Tensor, has_modes: bool = False) -> tuple[Quadratic, float]:
    """The quadratic in the `free` coefficients, active or not, and the networks' effective degrees of freedom.

    The modes of a function are all but dependent, so float32 would leave their quadratic indefinite.
    """
    dtype = torch.float64 if has_modes else torch.float32
    normal = Elimination(Linearisation(state, free, dtype), TUNING.steady_damping)
    return normal.reduced, normal.edf


def posterior(state: State) -> tuple[Tensor, Tensor]:
    """The covariance of the active coefficients, which is far wider than a regression would say, and their bias.

    Errors in the surface are errors in the regressors, so least squares shrinks the coefficients. Their part of the
    coefficients' gradient is estimated from draws of two kinds: the surface's response to new noise, and the
    directions that only the equation holds. Those stand for what the networks cannot resolve, which is the rest of
    the equation's residual.
    """
    normal = Elimination(Linearisation(state, None, torch.float64), UNDAMPED)
    objective = state.objective
    assert objective.equation is not None
    covariance = objective.equation.subspace.inverse(normal.reduced.hessian, objective.equation.mask)
    generator, samples = torch.Generator().manual_seed(objective.setup.seed), objective.measurements

    def draw(like: Tensor) -> Tensor:
        return objective.setup.sent(torch.randn(like.shape, generator=generator))

    def by_noise() -> Tensor:
        gradient = objective.batch.backward(samples.nodes, state.weights, samples.cotangent(draw(samples.values)))
        return normal.whiten(normal.linear.taken(gradient))

    draws = range(TUNING.error_draws)
    noise, noisy = _attenuation(normal, torch.stack([by_noise() for _ in draws], dim=1))
    unresolved, residual = _attenuation(normal, torch.stack([draw(normal.added) for _ in draws], dim=1))
    return covariance, covariance @ (noise + unresolved * max(state.penalty - noisy, 0) / max(residual, 1e-9))


def _attenuation(normal: Elimination, whitened: Tensor) -> tuple[Tensor, float]:
    """What errors in the weights add on average to the active coefficients' descent and to the equation's residual."""
    state, objective = normal.linear.state, normal.linear.state.objective
    equation, terms = objective.equation, objective.terms
    assert equation is not None
    assert state.mix is not None

    def columns(step: Tensor) -> Tensor:
        jets = objective.batch.jets(objective.quadrature.points, normal.linear.shifted(state.weights, step))
        return terms.values(terms.rows(jets))

    steps = (NUDGE * normal.steps(whitened)).unbind(1)
    errors = torch.cat([columns(step) - columns(-step) for step in steps], dim=1) / (2 * NUDGE)
    gram = terms.widened(objective.setup.ranks.sum(errors @ errors.T).cpu()) / len(steps)
    descent = equation.stiffness[:, None] * ((equation.base - state.coefficients) @ gram)
    return descent[equation.mask], equation.penalty(gram, state.coefficients)


def released(state: State, is_exact: bool) -> tuple[float, float]:
    """How far the misfit would fall, to first order, if nothing but the prior held the networks; and how far noise
    alone would let it fall. Unlike a fit with no equation, this cannot overfit by more than is known.

    Unless it `is_exact`, the fall is too large where the curvature's samples have missed a small feature.
    """
    objective = state.objective
    # Rounding in float32 can cost the count tens of parameters.
    linear = Linearisation(state.unconstrained(), None, torch.float64, is_exact)
    linear.sides -= linear.taken(objective.prior.gradient(state.weights))[:, None]
    normal = Elimination(linear, TUNING.steady_damping)
    gains, samples = normal.whitened.square().sum((1, 2)), objective.measurements
    counts = samples.points.sums(samples.inverse_sigma.count_nonzero(0).double())
    variances = (state.misfits - gains) / (counts - normal.edfs).clamp(min=1)
    # Noise that is larger in one patch than elsewhere is still noise.
    return float(objective.setup.ranks.sum((gains / variances.clamp(min=1)).sum())), normal.edf
