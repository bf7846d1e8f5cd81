"""How well the unknowns are known."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from pdejet.inference.evidence import Estimate, Evidence, Fitted
from pdejet.inference.unknowns.collinearity import trades, undelayed
from pdejet.inference.unknowns.starts import differences
from pdejet.problem.parameterisation import ActiveParameters
from pdejet.problem.problem import Problem
from pdejet.quadratic import Subspace, squares
from pdejet.tuning import TUNING

UNSEEN = 100  # times its typical size: the standard error of a direction that changes no coefficient
FAINT = 1e-5  # an unknown's part in such a direction that is only rounding


def refitted_unknowns(problem: Problem, estimate: Estimate) -> Estimate:
    """The estimate with the unknowns that its coefficients imply, if those are functions of any."""
    return replace(estimate, unknowns=fitted(problem, estimate)) if isinstance(problem.subspace, Subspace) else estimate


def fitted(problem: Problem, estimate: Estimate) -> Fitted:
    """The unknowns and their covariance, from the estimate of the coefficients and their parameterisation."""
    subspace, solution, fit = problem.subspace, problem.solution, estimate.evidence
    assert isinstance(subspace, Subspace)
    assert problem.parameters is not None
    assert solution is not None
    parameters, reading = problem.parameters.under(fit.mask), subspace.reading[:, fit.mask.flatten()].numpy()
    names = [problem.parameters.names[j] for j in parameters.free]
    if not names:
        return Fitted([], np.zeros(0), np.zeros((0, 0)), 0.0, [], [], {})
    unbounded = solution.values[parameters.free] + parameters.typical * (
        reading @ (fit.coefficients - subspace.origin)[fit.mask].numpy()
    )
    values = unbounded.clip(parameters.low, parameters.high)

    unseen = np.eye(len(names)) - reading @ subspace.basis[fit.mask].numpy()
    unseen[np.abs(unseen) < FAINT] = 0
    spreads = np.hstack([UNSEEN * unseen, *([trades(problem, subspace.basis, fit)] if problem.is_stated else [])])
    # The scale of a hidden field has no curvature but rounding. Its variance must be bounded, or the rounding of its
    # direction would pass a part of that variance on to all other unknowns.
    seen = reading @ estimate.covariance.numpy() @ reading.T
    seen = np.linalg.solve(np.eye(len(names)) + seen * subspace.damping.numpy(), seen)
    covariance = (seen + spreads @ spreads.T) * np.outer(parameters.typical, parameters.typical)
    errors = np.sqrt(np.abs(covariance.diagonal()))

    shares = _shares(parameters, values, covariance, _mattering(problem, subspace, fit) * parameters.typical)
    # However far a value has run along an unseen direction, or past its bound, it has not become known.
    shares[(unseen.diagonal() > FAINT**0.5) | (np.abs(unbounded - values) > TUNING.chance * errors)] = np.inf
    if undelayed(problem, solution, fit).min() < TUNING.loose**2:
        shares[np.isin(names, list(problem.parameters.unknowns.lags))] = np.inf

    margins = np.full(len(solution.values), np.inf)
    margins[parameters.free] = TUNING.chance * errors + TUNING.noise_floor * np.abs(values)
    seconds = (
        differences(problem.parameters, solution, other, margins) for gap, other in solution.others if gap < TUNING.tie
    )
    labels = np.array([name.partition("#")[0] for name in names])
    return Fitted(
        names,
        values,
        covariance,
        float(np.nan_to_num(shares, nan=np.inf).max()),
        list(dict.fromkeys(labels[~(shares < TUNING.loose)].tolist())),
        labels[parameters.is_at_bound(values)].tolist(),
        next(filter(None, seconds), {}),
    )


def _mattering(problem: Problem, subspace: Subspace, fit: Evidence) -> np.ndarray:
    """The change of each unknown, in its typical sizes, whose effect is as large as a left-hand side."""
    assert fit.gram is not None
    effects = torch.einsum("eck,cd,edk->ek", subspace.basis, fit.gram, subspace.basis)
    sides = squares(fit.gram, problem.base)[:, None].clamp(min=1e-300)
    return (effects / sides).amax(0).clamp(min=UNSEEN**-4).rsqrt().numpy()


def _shares(
    parameters: ActiveParameters, values: np.ndarray, covariance: np.ndarray, matters: np.ndarray
) -> np.ndarray:
    """Each standard error over the unknown's value, or, if that is small, over one at which it would matter."""
    known, errors = parameters.whole.unknowns, np.sqrt(np.abs(covariance.diagonal()))
    is_nonlinear = parameters.is_nonlinear | parameters.monomials.is_bent
    least = np.where(
        is_nonlinear, np.minimum(matters, TUNING.least_share * parameters.typical), matters / TUNING.changes
    )
    has_no_zero = np.isin(np.array(parameters.whole.names)[parameters.free], [*known.places, *known.phases])
    shares = errors / np.where(has_no_zero, np.minimum(matters, parameters.typical), np.maximum(np.abs(values), least))
    for (
        basis,
        weights,
    ) in parameters.shapes:  # A function is judged where it is known fairly well, as its ends seldom are.
        grid = basis.grid(0 if len(basis.low) < 3 else basis.highest)
        table = basis(*grid).reshape(-1, len(weights))
        spread = np.sqrt(np.abs((table @ covariance[np.ix_(weights, weights)] * table).sum(1)))
        size = max(float(np.sqrt(np.mean((table @ values[weights]) ** 2))), matters[weights[0]] / TUNING.changes)
        shares[weights], shares[weights[0]] = 0, np.median(spread) / size
    return shares
