"""The normal equations, and their reduction to the shared coefficients.

Patches meet only through the coefficients, so the normal equations are block-diagonal with a thin border. All blocks
are factorised at once and eliminated; what is left, the Schur complement, is a small quadratic in the coefficients.
"""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.networks.blocks import Terms
from pdejet.backends.networks.objective import BlockValues, State
from pdejet.quadratic import Quadratic
from pdejet.tuning import TUNING

SUMMING_ERROR = 1e-6  # of a float32 curvature, relative to its diagonal
MOST_FACTORISATIONS = 24  # Each has four times the damping of the last, so these span all of float32's digits twice.


class Linearisation:
    """A state's residuals, linearised in the weights. J is their Jacobian, and all but `fixed` have a row a patch.

    measured, curvature: the lower triangles of JᵀJ, for the samples alone and for all residuals.
    sides (patches, 1 + free, weights): half the cost's gradient, then Jᵀ times the column of each free coefficient.
    fixed: the quadratic in the free coefficients, with the weights held still.
    Unless it `is_exact`, a few samples for each weight stand for all in the curvature.
    """

    def __init__(
        self, state: State, free: Tensor | None = None, dtype: torch.dtype = torch.float32, is_exact: bool = False
    ) -> None:
        self.state, objective, weights = state, state.objective, state.weights
        self.moved, equation = _moved(state), objective.equation
        most = round(TUNING.curvature_samples * state.moved_count / len(state.values.errors))
        points, slopes = objective.measurements.subset(objective.samples if is_exact else most)
        nothing = weights.new_empty(0, len(points.inputs), dtype=dtype)
        self.curvature = self.measured = objective.batch.curvature(points, weights, slopes, nothing, None, self.moved)[
            0
        ]
        if roughness := objective.roughness:
            nothing = weights.new_empty(0, len(roughness.points.inputs), dtype=dtype)
            self.curvature, _ = objective.batch.curvature(
                roughness.points, weights, roughness.slopes[None], nothing, self.measured, self.moved
            )
        if equation is None or state.mix is None:
            self.fixed = Quadratic(state.gram.new_empty(0, 0), state.gram.new_empty(0))
            self.sides = self.gradient(state.values, None)[:, None].to(dtype)
            return
        self.slopes = objective.terms.slopes(state.values.jets, state.values.rows, state.mix)
        terms, rows, gram = objective.terms, state.values.rows, state.gram
        if free is None:
            free = equation.mask
        else:
            terms, gram = Terms(objective.quadrature, free.any(0)), state.whole_gram
            rows = terms.rows(state.values.jets)
        self.curvature, coupling = objective.batch.curvature(
            objective.quadrature.points, weights, self.slopes, terms.values(rows).to(dtype), self.curvature, self.moved
        )
        which, column = free[:, terms.used].nonzero().T
        sizes = objective.setup.sent(equation.stiffness.sqrt()[which, None].to(dtype))
        coupling = coupling.flatten(1, 2).index_select(1, objective.setup.sent(which * coupling.shape[2] + column))
        gradient = self.gradient(state.values, state.residuals)[:, None].to(dtype)
        self.sides = torch.cat([gradient, coupling * sizes], dim=1)
        self.fixed = equation.quadratic(gram, state.coefficients, free)

    def gradient(self, values: BlockValues, residuals: Tensor | None, active: Tensor | None = None) -> Tensor:
        """Jᵀ times the residuals at other weights. At the state's own, it is half the gradient of the cost."""
        objective, weights = self.state.objective, self.state.weights
        samples, total = objective.measurements, objective.prior.gradient(values.weights)
        total += objective.batch.backward(samples.nodes, weights, samples.cotangent(values.errors), active)
        if roughness := objective.roughness:
            total += objective.batch.backward(roughness.points, weights, roughness.slopes * values.ripples, active)
        if residuals is not None:
            cotangent = (self.slopes * residuals.float()[:, None, None]).sum(0)
            total += objective.batch.backward(objective.quadrature.points, weights, cotangent, active)
        return self.taken(total)

    def taken(self, weights: Tensor) -> Tensor:
        """The weights that a step moves."""
        return weights if self.moved is None else weights.gather(1, self.moved)

    def shifted(self, weights: Tensor, step: Tensor) -> Tensor:
        """`weights`, with a step of those that move."""
        return weights + step if self.moved is None else weights.scatter_add(1, self.moved, step)


def _moved(state: State) -> Tensor | None:
    if state.moved_count == state.weights.shape[1]:
        return None
    generator = torch.Generator().manual_seed(state.objective.setup.counter.steps)
    order = torch.rand(state.weights.shape, generator=generator).argsort(1)
    return state.objective.setup.sent(order[:, : state.moved_count])


class Elimination:
    """The damped normal equations, with each patch's weights solved for in terms of the coefficients.

    damping: what was asked for, or more where a factorisation needed it. added: what that put on the diagonals.
    whitened: L⁻¹ sides, for the factors L. reduced: the quadratic in the coefficients, with the weights following.
    gain: how far the weights alone promise to lower the cost.
    This waits for the device once, unless a factorisation fails.
    """

    def __init__(self, linear: Linearisation, damping: Tensor | float) -> None:
        self.linear, objective = linear, linear.state.objective
        self.damping = torch.zeros_like(linear.state.damping) + damping
        # Halfway, in logarithms, between damping all weights alike and each by its own curvature.
        diagonal = linear.curvature.diagonal(dim1=1, dim2=2)
        mean = diagonal.mean(1, keepdim=True)
        size = (mean * (diagonal + TUNING.negligible * mean)).sqrt()
        self.added = size * self.damping.to(size)[:, None]
        self.factors = ops.cholesky(linear.curvature, self.added + objective.prior.decay)
        for _ in range(MOST_FACTORISATIONS):
            self.whitened = ops.substitute(self.factors, linear.sides).double()
            rows = self.whitened.transpose(0, 1).flatten(1)
            products = objective.setup.ranks.sum(ops.lower_square(rows.contiguous())).cpu()
            products += products.tril(-1).T
            if products.isfinite().all():
                self.reduced = Quadratic(
                    linear.fixed.hessian - products[1:, 1:], linear.fixed.descent - products[0, 1:]
                )
                self.gain = float(products[0, 0])
                return
            failed = self.factors[:, -1, -1].isnan()
            self.damping[failed] = (4 * self.damping[failed]).clamp(min=torch.finfo(size.dtype).eps)
            self.added = size * self.damping.to(size)[:, None]
            self.factors[failed] = ops.cholesky(linear.curvature[failed], (self.added + objective.prior.decay)[failed])
        raise FloatingPointError("The fit diverged: its curvature is not finite. Check the library's functions.")

    def whiten(self, sides: Tensor) -> Tensor:
        """L⁻¹ sides, for (patches, weights)."""
        return ops.substitute(self.factors, sides[:, None].to(self.factors.dtype))[:, 0]

    def steps(self, whitened: Tensor) -> Tensor:
        """L⁻ᵀ whitened, for (patches, rows, weights)."""
        return ops.substitute(self.factors, whitened.to(self.factors.dtype).contiguous(), True).float()

    @cached_property
    def edfs(self) -> Tensor:
        """Each patch's effective degrees of freedom: how many weights the samples, and not the rest, determine."""
        return ops.inverse_trace(self.factors, self.linear.measured).clamp(min=0)  # Rounding can overshoot.

    @cached_property
    def edf(self) -> float:
        return float(self.linear.state.objective.setup.ranks.sum(self.edfs.sum()))
