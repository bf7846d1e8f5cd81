"""The cost near one fit, as a function of the unknowns. It is quadratic in the coefficients, but they are not linear
in the unknowns."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from torch import Tensor

from pdejet.inference.unknowns.smoothness import eliminated, ridged, smoothest
from pdejet.problem.parameterisation import ActiveParameters, Solution
from pdejet.quadratic import ROUNDING, Quadratic
from pdejet.tuning import TUNING

Expansion = tuple[float, np.ndarray, np.ndarray]  # a sum of squares, and half its gradient and Gauss-Newton Hessian


class Local:
    """`quadratic` is by the `allowed` coefficients around `coefficients`, for columns with the unknowns at `bound`.

    All costs are changes from the fit's own, and hold the price of the functions' priors.
    """

    def __init__(
        self, parameters: ActiveParameters, bound: Solution, allowed: Tensor, coefficients: Tensor, quadratic: Quadratic
    ) -> None:
        self.parameters, self.bound = parameters, bound.values[parameters.free]
        active, (hessian, descent) = parameters.mask[allowed].numpy(), (tensor.numpy() for tensor in quadratic)
        dropped, self.now = -coefficients[allowed].numpy() * ~active, coefficients[parameters.mask].numpy()
        hessian, descent, offset = (
            hessian[active][:, active],
            (descent - hessian @ dropped)[active],
            dropped @ (hessian @ dropped - 2 * descent),
        )
        sizes = np.sqrt(np.abs(hessian.diagonal())) + 1e-100
        values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
        roots = np.sqrt(np.maximum(values, ROUNDING))
        self.root, self.target = (
            roots[:, None] * vectors.T * sizes,
            (descent / sizes) @ vectors / roots * (values > ROUNDING),
        )
        self.offset = offset - self.target @ self.target

    def _linearised(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitened residuals, and their slopes by the free unknowns in multiples of their typical sizes."""
        coefficients, slopes = self.parameters(values, self.bound)
        return self.root @ (coefficients - self.now) - self.target, self.root @ slopes * self.parameters.typical

    def distance(self, solution: Solution) -> float:
        """In χ², from the fit's coefficients to the solution's."""
        return float(np.square(self._linearised(solution.values[self.parameters.free])[0] + self.target).sum())

    def smoothed(self, solution: Solution) -> tuple[Solution, float]:
        """The solution with each function's prior in turn at its most likely, and the price of those priors."""
        parameters, variances, price = self.parameters, solution.variances.copy(), 0.0
        if not parameters.shapes:
            return solution, price
        residuals, slopes = self._linearised(values := solution.values[parameters.free])
        hessian, pull = slopes.T @ slopes, slopes.T @ (slopes @ (values / parameters.typical) - residuals)
        for basis, (_, *modes) in parameters.shapes:
            precision = parameters.typical**2 / variances[parameters.free]
            precision[modes] = 0
            found, _, prior_price = smoothest(
                basis, *eliminated(hessian + np.diag(precision), pull, np.array(modes))[:2]
            )
            variances[parameters.free[modes]], price = found * parameters.typical[modes] ** 2, price + prior_price
        return solution._replace(variances=variances), price

    @np.errstate(all="ignore")  # A trial step may run off towards infinity.
    def minimum(self, start: Solution, reach: float) -> tuple[Solution, float]:
        """The minimum within the bounds. The nonlinear parameters stay at `bound` if `reach` is 0, and else within
        about half that share of their size: a step of the whole share costs as much as the best linear step gains."""
        parameters, values = self.parameters, start.values[self.parameters.free]
        values = np.where(parameters.is_nonlinear, self.bound, values).clip(parameters.low, parameters.high)
        moving, typical = ~parameters.is_nonlinear | (reach > 0), parameters.typical
        prior, start_at = typical / np.sqrt(start.variances[parameters.free]), values / typical
        brakes = np.sqrt(parameters.damping(values))

        def at(scaled: np.ndarray) -> Expansion:
            """The expansion of the cost, with the penalty on the step's length."""
            values[moving] = scaled * typical[moving]
            (residuals, slopes), now = self._linearised(values), values / typical
            cost = residuals @ residuals + np.square(prior * now).sum() + np.square(brakes * (now - start_at)).sum()
            gradient = residuals @ slopes + prior**2 * now + brakes**2 * (now - start_at)
            hessian = slopes.T @ slopes + np.diag(prior**2 + brakes**2)
            return cost, gradient[moving], hessian[moving][:, moving]

        scaled, low, high = ((vector / typical)[moving] for vector in (values, parameters.low, parameters.high))
        if reach and (braked := parameters.is_nonlinear & (prior == 0)).any():
            _, gradient, hessian = at(scaled)
            gain = abs(gradient @ ridged(hessian, gradient))
            brakes[braked] = gain**0.5 / reach / np.maximum(abs(start_at[braked]), TUNING.least_share)
        scaled, cost = descended(
            at, scaled, low, high, (parameters.monomials.is_divisor & ~parameters.is_nonlinear)[moving]
        )
        values[moving] = scaled * typical[moving]
        whole = start.values.copy()
        whole[parameters.free] = values.clip(parameters.low, parameters.high)
        return start._replace(values=whole), self.offset + cost - np.square(
            brakes * (values / typical - start_at)
        ).sum()


def descended(
    at: Callable[[np.ndarray], Expansion], x: np.ndarray, low: np.ndarray, high: np.ndarray, is_divisor: np.ndarray
) -> tuple[np.ndarray, float]:
    """The minimum within the bounds, and its cost, by Levenberg-Marquardt steps of those that no bound holds back.

    A divisor steps in its reciprocal. It can then pass through infinity, where it would otherwise be lost for good.
    """
    (cost, gradient, hessian), damping = at(x), 0.0
    for _ in range(TUNING.most_steps):
        free, step = np.where(gradient > 0, x > low, x < high), np.zeros(len(x))
        step[free] = -ridged(hessian[free][:, free], gradient[free], damping)
        if not -gradient @ step > TUNING.negligible:
            break
        there = at(trial := np.where(is_divisor, x * x / (x - step), x + step).clip(low, high))
        if there[0] < cost:
            x, (cost, gradient, hessian), damping = trial, there, damping / TUNING.backoff
        else:
            damping = max(damping * TUNING.backoff**2, TUNING.steady_damping)
    return x, cost
