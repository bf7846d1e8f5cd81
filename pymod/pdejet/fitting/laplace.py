"""The cost near a minimum, as a quadratic in the coefficients with the weights free to follow (Laplace's method)."""

from __future__ import annotations

import torch
from torch import Tensor

from pdejet.fitting.equation import Quadratic, definite
from pdejet.fitting.normal import Elimination, Linearisation
from pdejet.fitting.objective import State
from pdejet.tuning import TUNING

UNDAMPED = 1e-9  # what a float64 factorisation of float32 weights' curvature needs


def expansion(state: State, free: Tensor) -> tuple[Quadratic, float]:
    """The quadratic in the `free` coefficients, active or not, and the networks' effective degrees of freedom."""
    normal = Elimination(Linearisation(state, free), TUNING.steady_damping)
    return normal.reduced, normal.edf


def covariance(state: State) -> Tensor:
    """Of the active coefficients. It is far wider than a regression on the library would say."""
    return torch.linalg.inv(definite(Elimination(Linearisation(state, None, torch.float64), UNDAMPED).reduced.hessian))


def released(state: State) -> tuple[float, float]:
    """How far the misfit would fall, to first order, if nothing but the prior held the networks; and how far noise
    alone would let it fall. Unlike a fit with no equation, this cannot overfit by more than is known."""
    objective = state.objective
    # Rounding in float32 can cost the count tens of parameters.
    linear = Linearisation(state.unconstrained(), None, torch.float64)
    linear.sides -= linear.taken(objective.prior.gradient(state.weights))[:, None]
    normal = Elimination(linear, TUNING.release_damping)
    gains, samples = normal.whitened.square().sum((1, 2)), objective.measurements
    counts = samples.points.sums(samples.inverse_sigma.count_nonzero(0).double())
    variances = (state.misfits - gains) / (counts - normal.edfs).clamp(min=1)
    # Noise that is larger in one patch than elsewhere is still noise.
    return float(objective.setup.ranks.sum((gains / variances.clamp(min=1)).sum())), normal.edf
