"""The paper's loss under least squares, from a perceptron's weights, as one autograd node.

On a few thousand points, a node and a checked call for each op would take half as long as the kernels.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pdejet.ops._backend import kernels_for
from pdejet.ops._jets import Orders, flat_orders, pull_back, run_recording
from pdejet.ops._library import mix_call, run_combine_backward, terms_call

# From the Gram matrix and the number of points here: the mix (outputs, terms), and the number of points on all ranks.
# The mix is at a minimum of the loss, so it needs no gradient.
MixOf = Callable[[Tensor, int], tuple[Tensor, int]]


class Regression(NamedTuple):
    """The errors roots · (mix · terms − wanted), whose terms are products of the rows gain · jets + offset."""

    gain: Tensor  # (rows, 1), as is the offset
    offset: Tensor
    factors: Tensor
    columns: int  # the first so many terms make the Gram matrix
    mix_of: MixOf
    wanted: Tensor  # (outputs, points), as are the roots
    roots: Tensor | None  # None stands for 1


class FusedLoss(torch.autograd.Function):
    """These points' part of the mean squared error, summed over outputs. It is differentiable once by the weights."""

    @staticmethod
    def forward(
        ctx: Any, weights: Tensor, network: tuple[Tensor, list[int], str, Orders], regression: Regression
    ) -> Tensor:
        points, widths, activation, orders = network
        gain, offset, factors, columns, mix_of, wanted, roots = regression
        jets = run_recording(ctx, points, weights, widths, activation, flat_orders(orders, widths))
        rows = jets.flatten(0, 1)
        torch.addcmul(offset, rows, gain, out=rows)
        terms, (kernels, how) = terms_call(rows, factors), kernels_for(rows, factors)
        gram, errors = rows.new_empty(columns, columns, dtype=torch.float64), rows.new_empty(wanted.shape)
        kernels.gram((*terms[:3], columns, *terms[4:]), gram.data_ptr(), how)
        mix, ctx.count = mix_of(gram, rows.shape[1])
        mix = mix.to(rows.dtype)
        kernels.combine(terms, *mix_call(rows, factors, mix), errors.data_ptr(), how)
        errors.sub_(wanted)
        weighted = errors if roots is None else errors * roots.square()
        ctx.save_for_backward(points, weights, rows, factors, mix, weighted, gain)
        ctx.shape = jets.shape
        return (errors * weighted).sum() / ctx.count

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None, None]:
        points, weights, rows, factors, mix, weighted, gain = ctx.saved_tensors
        by_jets = run_combine_backward(rows, factors, mix, weighted).mul_(gain).view(ctx.shape)
        return pull_back(ctx, points, weights, by_jets).mul(cotangent).mul_(2 / ctx.count), None, None
