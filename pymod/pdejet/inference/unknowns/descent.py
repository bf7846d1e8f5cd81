"""Fit the unknowns of one equation. The source fits the coefficients under their parameterisation, and the nonlinear
parameters follow by Levenberg-Marquardt steps on the coefficients of the tangents."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Protocol

from torch import Tensor

from pdejet.inference.evidence import Evidence
from pdejet.inference.unknowns.local import Local
from pdejet.problem.parameterisation import Solution
from pdejet.problem.problem import Problem
from pdejet.tuning import TUNING


class Fitter(Protocol):
    """What this needs of a `Source`."""

    def under(self, problem: Problem) -> Fitter: ...

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence: ...


def refitted(
    source: Fitter, problem: Problem, origin: Evidence, solution: Solution, mask: Tensor, bound: float = math.inf
) -> Evidence:
    """Refit at the solution's nonlinear parameters, starting from its coefficients."""
    assert problem.parameters is not None
    parameters, problem = problem.parameters, problem.at(solution, mask, holds_nonlinear=True)
    plain = mask & ~parameters.is_tangent
    start = replace(
        origin, mask=plain, coefficients=parameters.under(mask).subspace(solution, True).origin, quadratic=None
    )
    return replace(source.under(problem).refit(start, plain, bound), mask=mask, solution=solution, extra=0.0)


def settled(
    source: Fitter, problem: Problem, origin: Evidence, start: Solution, mask: Tensor, bound: float = math.inf
) -> Evidence:
    """Fit the unknowns. The quadratic is by the masked coefficients alone, and None if `bound` was out of reach."""
    assert problem.parameters is not None
    parameters, problem = problem.parameters.under(mask), problem.narrowed(mask)
    best, trial, reach, tolerance = None, start, TUNING.first_reach, TUNING.fine_gain
    is_guess = False  # whether the best's cost was extrapolated far from its fit, so that the next fit replaces it
    for _ in range(TUNING.most_steps):
        limit = best.cost + TUNING.tie + best.blur if best and not is_guess else math.inf
        fit = refitted(source, problem, best or origin, trial, mask, limit).checked()
        if fit.quadratic:
            near_fit = Local(parameters, trial, mask, fit.coefficients, fit.quadratic)
            solution, price = near_fit.smoothed(
                near_fit.minimum(trial, 0)[0] if parameters.shapes and not parameters.is_linear else trial
            )
            solution, change = near_fit.minimum(solution, 0)
            fit = replace(fit, solution=solution, extra=change + price)
        elif best is None:
            return fit
        # The first fit of functions was under another prior, and the data's own noise may have been estimated anew.
        if best is None or (fit.quadratic and (is_guess or fit.cost < best.cost + tolerance)):
            gain = abs(best.cost - fit.cost) if best else math.inf
            best, local, extra, reach = fit, near_fit, price, min(2 * reach, TUNING.first_reach)
            distance = local.distance(solution)
            is_off, is_guess = distance > tolerance, distance > TUNING.decisive and change < 0
        elif parameters.is_nonlinear.any():
            reach, is_off = reach / TUNING.backoff, False
        else:
            return best
        trial, change = (
            local.minimum(best.solution, reach)
            if parameters.is_nonlinear.any()
            else (best.solution, best.extra - extra)
        )
        promised = best.extra - extra - change
        if promised < tolerance and (not is_off or gain < tolerance):
            return best
        if best.cost - TUNING.hope * (promised + min(gain, promised if is_off else 0)) > bound:
            return replace(best, quadratic=None)
    assert best is not None
    return replace(best, is_settled=promised < TUNING.tie)
