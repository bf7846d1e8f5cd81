"""Which equations are worth a refit, judged from quadratic models of the cost."""

from __future__ import annotations

import torch
from torch import Tensor

from pdejet.estimators.subsets import best_subsets
from pdejet.library.problem import Problem
from pdejet.training.gauss_newton import Equation, bordered

TERMS_PER_EQUATION = 12  # at most, in a first proposal; later ones can grow past it
FROM_EACH_SIZE = 6
LOOKALIKE, MINOR = 0.35, 0.05  # relative residuals


def propose(
    problem: Problem, mask: Tensor, coefficients: Tensor, hessian: Tensor, descent: Tensor
) -> list[tuple[float, Tensor]]:
    """Good masks of each size, with the change of cost that the quadratic in all allowed coefficients expects."""
    allowed = problem.allowed
    now, at = mask[allowed].numpy(), coefficients[allowed]
    if not len(at):
        return [(0.0, allowed)]
    hessian = definite(hessian)
    offset = float(descent @ torch.linalg.solve(hessian, descent)) + 1  # Keeps every value positive.
    gram = bordered(hessian, descent + hessian @ at, offset + float(2 * descent @ at + at @ hessian @ at))
    most = TERMS_PER_EQUATION * len(allowed) if now.all() else int(now.sum()) + 3
    ranked = best_subsets(gram.numpy(), problem.keep[allowed].numpy(), most, starts=[] if now.all() else [now])
    return [
        (value - offset, allowed.masked_scatter(allowed, torch.from_numpy(subset)))
        for items in ranked.values()
        for value, subset in items[:FROM_EACH_SIZE]
    ]


def lookalikes(problem: Problem, gram: Tensor, mask: Tensor) -> list[Tensor]:
    """Other masks that the surface with this Gram matrix nearly obeys as it is.

    One is `mask` without all its minor terms. Those can cancel each other, or prop up a network that is not fully
    trained, and then look needed to the linearised cost. Two more, no longer than `mask`, may lie in other valleys.
    """
    sizes = (problem.base @ gram * problem.base).sum(1).clamp(min=1e-30)
    equation = Equation(problem.base, mask, 1 / sizes, torch.zeros_like(problem.base))
    at = equation.solve(gram)
    found = sorted(propose(problem, mask, at, *equation.quadratic(gram, at, problem.allowed)), key=lambda item: item[0])
    pruned = [m for excess, m in found if excess < MINOR**2 and (m <= mask).all() and not m.equal(mask)]
    others = [m for excess, m in found if excess < LOOKALIKE**2 and m.sum() <= mask.sum() and (m & ~mask).any()]
    return sorted(pruned, key=lambda m: int(m.sum()))[:1] + others[:2]


def definite(hessian: Tensor) -> Tensor:
    """The matrix with the damage of rounding undone: no eigenvalue is zero or negative."""
    size = hessian.diagonal().abs().sqrt().clamp(min=1e-30)
    values, vectors = torch.linalg.eigh(hessian / size / size[:, None])
    return (vectors * values.abs().clamp(min=1e-10)) @ vectors.T * size * size[:, None]
