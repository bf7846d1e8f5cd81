"""The residuals of many small networks, and the chord iterations of a step on them, on the CPU and in float32.

They are plain calls with no gradient. The networks' solver has their twins.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pdejet.ops._backend import address, launch
from pdejet.ops._patches import Perceptrons, patches_call

SINGLE, DOUBLE = (torch.float32,), (torch.float64,)


class ResidualBlock(NamedTuple):
    """The residuals mix · terms. Each term is a product of rows: first the converted jets, and then the constants."""

    patches: Perceptrons
    conversions: Tensor  # float64 (patches, 2, jets): the gain and the offset of each jet
    constants: Tensor  # float64 (rows, points)
    factors: Tensor  # as for `combine`
    mix: Tensor  # float64 (residuals, terms)
    slopes: Tensor | None = None  # (residuals, outputs, channels, points), by the jets

    def call(self) -> tuple[Any, ...]:
        patches, count = self.patches, len(self.patches.points)
        shape = patches.widths[-1], len(patches.orders)
        address("points", patches.points, SINGLE, None, None)
        constants = address("constants", self.constants, DOUBLE, None, count)
        factors = address("factors", self.factors, (torch.int32,), None, None)
        return (
            patches_call(*patches.arguments()),
            (constants, factors, shape[0] * shape[1] + len(self.constants), *self.factors.shape, count),
            address("conversions", self.conversions, DOUBLE, len(patches.weights), 2, shape[0] * shape[1]),
            address("mix", self.mix, DOUBLE, None, len(self.factors)),
            0 if self.slopes is None else address("slopes", self.slopes, SINGLE, len(self.mix), *shape, count),
            len(self.mix),
        )


def _launch(blocks: Sequence[ResidualBlock], *others: Tensor) -> tuple[Any, Any]:
    tensors = [part for block in blocks for part in (*block.patches, *block) if isinstance(part, Tensor)]
    if not tensors[0].is_cpu:
        raise ValueError(f"These kernels run on the CPU alone, but the points are on {tensors[0].device}.")
    return launch(*tensors, *others)


def residuals(block: ResidualBlock) -> Tensor:
    """As float64 (residuals, points), and 0 in a patch that is not active."""
    (backend, how), out = _launch([block]), block.mix.new_zeros(len(block.mix), len(block.patches.points))
    backend.patch_residuals(block.call(), out.data_ptr(), how)
    return out


def followed(
    blocks: Sequence[ResidualBlock],
    prior: tuple[Tensor, Tensor],
    factors: Tensor,
    added: Tensor,
    weights: Tensor,
    enough: Tensor,
    rounds: int,
    ridge: float,
) -> tuple[Tensor, Tensor]:
    """Lower Σ residuals² + decay |weights − anchor|² in each patch, and return the best weights and their costs.

    The blocks hold the weights at which the step began, and their slopes there. prior: the decays (patches, 1) and the
    anchor (weights). factors: Cholesky's, of the curvature with the damping `added`. weights: after the straight step.
    A patch stops at the cost `enough`, or after so many rounds. `ridge` steadies Anderson's mixing.
    """
    count, size = weights.shape
    if not blocks or any(block.slopes is None or block.patches.weights.shape != weights.shape for block in blocks):
        raise ValueError(f"There must be blocks, each with slopes and with weights of shape {(count, size)}.")
    backend, how = _launch(blocks, *prior, factors, added, weights, enough)
    best, costs = weights.clone(), enough.new_empty(count)
    backend.patch_chords(
        [block.call() for block in blocks],
        (address("factors", factors, SINGLE, count, size, size), count, size),
        address("added", added, SINGLE, count, size),
        address("anchor", prior[1], SINGLE, size),
        address("decays", prior[0], SINGLE, count, 1),
        address("enough", enough, DOUBLE, count),
        rounds,
        ridge,
        address("weights", best, SINGLE, count, size),
        costs.data_ptr(),
        how,
    )
    return best, costs
