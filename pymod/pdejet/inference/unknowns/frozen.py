"""A quick estimate of the unknowns' cost that takes no fit: least squares on the smoothed samples."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from pdejet.inference.evidence import Choices, Evidence
from pdejet.inference.proposals import regression
from pdejet.inference.unknowns.collinearity import undelayed
from pdejet.problem.columns import Columns
from pdejet.problem.parameterisation import Solution
from pdejet.problem.problem import Problem
from pdejet.quadratic import squares
from pdejet.tuning import TUNING

HUGE = 1e200  # a column whose square is larger, or undefined, counts as 0: its weighted products would overflow


@dataclass(frozen=True)
class Frozen:
    """Plain least squares on a surface that stays as it is. The cost grows as the logarithm of each residual."""

    products: Callable[[Columns], Tensor]
    problem: Problem

    def under(self, problem: Problem) -> Frozen:
        return replace(self, problem=problem)

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        gram, choices = self.products(self.problem.columns), Choices.of(self.problem)
        is_sane = gram.diagonal() < HUGE
        gram = gram.where(is_sane & is_sane[:, None], 0)
        equation, scale = regression(choices, gram, mask), TUNING.quick_cost_scale
        coefficients = replace(equation, stiffness=scale * equation.stiffness / TUNING.minor).solve(gram)
        left, whole = (squares(gram, mix) for mix in (choices.base - coefficients, choices.base))
        left = left.abs() + TUNING.noise_floor**2 * whole + 1e-100
        fit = Evidence(mask, coefficients, scale * float(left.log().sum()), gram=gram)
        if bound == -math.inf:
            return fit
        return replace(
            fit, quadratic=replace(equation, stiffness=scale / left).quadratic(gram, coefficients, choices.allowed)
        )

    def left(self, start: Solution, mask: Tensor, is_tied: bool = False) -> float:
        """The cost at the start's nonlinear parameters, with the best coefficients in the mask."""
        problem = self.problem.at(start, self.problem.allowed, True) if is_tied else copy(self.problem)
        assert problem.parameters is not None
        problem.columns = problem.parameters.bound(start.values)
        fit = self.under(problem).refit(Evidence(mask, problem.base, 0), mask, -math.inf)
        return np.nan_to_num(fit.cost + imitation(problem, start, fit), nan=np.inf)


def imitation(problem: Problem, solution: Solution, fit: Evidence) -> float:
    """What the cost owes to lags that only imitate the left-hand sides, twice over, so that an imitation ranks last."""
    return -2 * TUNING.quick_cost_scale * float(undelayed(problem, solution, fit).log().sum())
