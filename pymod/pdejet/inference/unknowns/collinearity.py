"""Collinear terms, which imitate others and so make a fit look better or surer than it is."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pdejet.inference.evidence import Evidence
from pdejet.problem.parameterisation import Solution
from pdejet.problem.problem import Problem
from pdejet.quadratic import definite, squares
from pdejet.tuning import TUNING


def undelayed(problem: Problem, solution: Solution, fit: Evidence) -> Tensor:
    """For each equation, the share of its left-hand side's mean square that the lags leave, to first order in them.

    As τ shrinks, u_t = (u − delay(u, τ)) / τ holds ever better for any smooth u, and this goes to 0.
    """
    parameters, mix = problem.parameters, problem.base.clone()
    assert parameters is not None
    assert fit.gram is not None
    if not parameters.unknowns.lags:
        return mix.new_ones(len(mix))
    for k, tangents in parameters.tangents.items():
        for j, to in tangents.items():
            if parameters.names[j] in parameters.unknowns.lags:
                mix[:, to] -= solution.values[j] * fit.coefficients[:, k] * problem.to_raw[:, k] / problem.to_raw[:, to]
    left, whole = (squares(fit.gram, weights) for weights in (mix, problem.base))
    return (left / whole).nan_to_num(1.0).clamp(TUNING.noise_floor**2, 1)


def trades(problem: Problem, basis: Tensor, fit: Evidence) -> np.ndarray:
    """(unknowns, any): changes, in the parameterisation's `basis`, that trade a derivative for collinear terms.

    On a single mode in space, u_xx is a multiple of u. A fitted surface also follows some noise, on which they differ,
    and the cost's curvature takes that for knowledge. Each change is as large as the left-hand side.
    """
    parameters, gram = problem.parameters, fit.gram
    assert parameters is not None
    assert gram is not None
    is_number = np.ones(basis.shape[2], bool)
    for _, weights in parameters.under(fit.mask).shapes:
        is_number[weights] = False
    is_tested = basis[..., is_number].any(2) & problem.is_spatial & ~parameters.is_tangent
    # Each column counts in multiples of its equation's left-hand side.
    basis = basis / squares(gram, problem.base).clamp(min=1e-300).sqrt()[:, None, None]
    effects = (basis * gram.diagonal().sqrt()[:, None])[is_tested]
    changes = torch.linalg.solve(definite((basis.mT @ gram @ basis).sum(0)), effects.T)
    inflations = (effects.T * changes).sum(0)
    return (changes / inflations)[:, inflations > TUNING.blurred**-2].numpy()
