"""Wider intervals, for errors that are only roughly as modelled."""

from __future__ import annotations

import torch
from torch import Tensor

from pdejet.inference.evidence import Choices, Evidence
from pdejet.quadratic import FREE, Quadratic, squares


def widened(covariance: Tensor, grams: Tensor, evidence: Evidence, choices: Choices) -> Tensor:
    """With standard errors at least those from leaving out a slab of the data at a time, for each way to cut them.

    grams (cuts, slabs, 1 + active, 1 + active): of each slab's whitened residuals and regressors.
    """
    if not len(covariance):
        return covariance
    rests = (grams.sum(1, keepdim=True) - grams).flatten(0, 1)
    steps = torch.stack(
        [
            choices.subspace.solve(Quadratic(rest[1:, 1:], rest[0, 1:]), evidence.coefficients, evidence.mask)
            for rest in rests
        ]
    )
    variances = steps.view(*grams.shape[:2], -1).var(1, correction=0).amax(0) * (grams.shape[1] - 1)
    widening = (variances / covariance.diagonal()).nan_to_num(0.0, 0.0).sqrt().clamp(min=1)
    # Coefficients that depend on the same unknowns can only be uncertain together.
    widening = widening if choices.subspace is FREE else widening.max().expand_as(widening)
    return covariance * widening * widening[:, None]


def aligned(gram: Tensor, mask: Tensor, choices: Choices, squares: Tensor) -> Tensor:
    """The covariance of the bias from errors of these mean `squares` (equations), if they lay along the terms."""
    blocks = [
        gram[row][:, row] / square.clamp(min=1e-30 * gram.max()) for square, row in zip(squares, mask, strict=True)
    ]
    return choices.subspace.inverse(torch.block_diag(*blocks), mask)


def leaked(evidence: Evidence, choices: Choices, left: Tensor) -> Tensor:
    """The same for process noise. A field responds to it, so a part of it lies along the terms and passes for them.

    `left` is each equation's share of its left-hand side's mean square that is put down to process noise.
    """
    assert evidence.gram is not None
    sizes = squares(evidence.gram, choices.base)
    return aligned(evidence.gram, evidence.mask, choices, left.square() * sizes)
