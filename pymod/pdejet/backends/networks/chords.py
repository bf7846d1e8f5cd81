"""A network's valleys are curved, so a straight step climbs their side. Evaluations cost far less than a factorisation,
so the step is bent back by chord iterations on the same factor, with Anderson mixing."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from pdejet.backends.networks.normal import SUMMING_ERROR, Elimination
from pdejet.ops import chords
from pdejet.surrogates.batch import Fused
from pdejet.tuning import TUNING

LOOKS = (0, 1, 3)  # the corrections before which the host asks whether any patch still needs one


def corrected(normal: Elimination, weights: Tensor, mix: Tensor | None, enough: Tensor) -> tuple[Tensor, Tensor]:
    """From the weights after a straight step, each patch's best weights and their cost. A cost of `enough` will do."""
    linear, objective = normal.linear, normal.linear.state.objective
    batch, samples, start = objective.batch, objective.measurements, linear.state.weights
    is_plain = linear.moved is None and samples.nodes is samples.points
    if not (is_plain and isinstance(batch, Fused) and (mix is None or objective.terms.is_polynomial)):
        return _in_torch(normal, weights, mix, enough)
    blocks = [part.linear.block(batch.patches(part.points, start)) for part in (samples, objective.roughness) if part]
    if mix is not None:
        blocks.append(objective.terms.block(batch.patches(objective.quadrature.points, start), mix, linear.slopes))
    prior = objective.prior.decay, 0 * start[0] if objective.prior.anchor is None else objective.prior.anchor
    return chords.followed(
        blocks, prior, normal.factors, normal.added, weights, enough, TUNING.few_rounds, SUMMING_ERROR
    )


def _in_torch(normal: Elimination, best: Tensor, mix: Tensor | None, enough: Tensor) -> tuple[Tensor, Tensor]:
    """The core's twin, for any device, network, term and window. All patches take each round together."""
    linear, objective, start = normal.linear, normal.linear.state.objective, normal.linear.state.weights
    now = objective.values(best)
    least = objective.costs(now, residuals := objective.residuals(now, mix))
    active, gradients, targets = least < math.inf, [], []
    for done in range(TUNING.few_rounds):
        active = active & (least > enough)
        if done in LOOKS and not active.any():
            break
        damped = linear.gradient(now, residuals, active) + normal.added * linear.taken(now.weights - start)
        gradients.append(normal.whiten(damped))
        targets.append(linear.shifted(now.weights, -normal.steps(gradients[-1][:, None])[:, 0]))
        now = objective.values(_anderson(gradients, targets), active)
        cost = objective.costs(now, residuals := objective.residuals(now, mix))
        better = active & (cost < least)
        best, least = now.weights.where(better[:, None], best), cost.where(better, least)
        active = better if done else active
    return best, least


def _anderson(gradients: list[Tensor], targets: list[Tensor]) -> Tensor:
    """For each patch, the targets in the proportions, summing to 1, that make the shortest sum of the gradients."""
    if len(targets) == 1:
        return targets[0]
    stacked = torch.stack(gradients, dim=1).double()
    gram = stacked @ stacked.mT
    gram.diagonal(dim1=1, dim2=2).mul_(1 + SUMMING_ERROR)
    proportions = torch.linalg.solve_ex(gram, gram.new_ones(*gram.shape[:2], 1))[0]
    return ((proportions / proportions.sum(1, keepdim=True)).float() * torch.stack(targets, dim=1)).sum(1)
