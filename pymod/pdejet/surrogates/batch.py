"""The networks of many patches, as one function of a (patches, weights) matrix. Nothing here waits for the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.surrogates.flat import Compiled, Network, Orders

LARGEST_JACOBIAN = 1 << 23  # entries held at once for a network too large to move all its weights


@dataclass(frozen=True)
class Points:
    """Every patch's points in one array, and the derivatives that are wanted at them."""

    inputs: Tensor  # (points, axes), each in the frame of its own patch
    starts: list[int]  # (patches + 1)
    orders: Orders

    @staticmethod
    def joined(parts: Sequence[np.ndarray], orders: Orders, device: torch.device) -> Points:
        inputs = np.concatenate([np.empty((0, len(orders[0])), np.float32), *parts])
        return Points(torch.from_numpy(inputs).to(device), np.cumsum([0, *map(len, parts)]).tolist(), orders)

    @cached_property
    def runs(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.starts)]

    @cached_property
    def _offsets(self) -> Tensor:
        return torch.tensor(self.starts, device=self.inputs.device)

    def sums(self, values: Tensor) -> Tensor:
        """Of values (points), over each patch."""
        return torch.segment_reduce(values, "sum", offsets=self._offsets, unsafe=True) if self.runs else values

    def squares(self, residuals: Tensor) -> Tensor:
        """The float64 sum of the squares of residuals (rows, points), for each patch."""
        return self.sums(residuals.square().sum(0).double())


class Batch:
    """Runs any networks on any device, by a launch for each. The methods are those of `ops.patch_*`, and their twins.

    Results for a patch that is not `active` are not to be used.
    """

    def __init__(self, networks: Sequence[Network], outputs: int) -> None:
        self.networks, self.outputs = networks, outputs

    def jets(self, points: Points, weights: Tensor, active: Tensor | None = None) -> Tensor:
        out = weights.new_empty(self.outputs, len(points.orders), len(points.inputs))
        for network, run, patch_weights in zip(self.networks, points.runs, weights, strict=True):
            out[..., run] = network.jets(points.inputs[run], patch_weights, points.orders)
        return out

    def backward(self, points: Points, weights: Tensor, cotangent: Tensor, active: Tensor | None = None) -> Tensor:
        out = torch.empty_like(weights)
        for network, run, patch_weights, row in zip(self.networks, points.runs, weights, out, strict=True):
            row.copy_(
                network.backward(points.inputs[run], patch_weights, points.orders, cotangent[..., run].contiguous())
            )
        return out

    def curvature(
        self,
        points: Points,
        weights: Tensor,
        slopes: Tensor,
        columns: Tensor,
        start: Tensor | None,
        moved: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """By the weights that `moved` (patches, few) lists, or by all; in the dtype of `columns`."""
        inputs, weights, slopes = (tensor.to(columns.dtype) for tensor in (points.inputs, weights, slopes))
        size = (weights if moved is None else moved).shape[1]
        lower = columns.new_zeros(len(weights), size, size) if start is None else start.clone()
        coupling = columns.new_zeros(len(weights), len(slopes), len(columns), size)
        most = max(LARGEST_JACOBIAN // weights.shape[1], 1)
        for p, (network, run) in enumerate(zip(self.networks, points.runs, strict=True)):
            for first in range(run.start, run.stop, most):
                part = slice(first, min(first + most, run.stop))
                for r, cotangent in enumerate(slopes[..., part]):
                    jacobian = network.jacobian(inputs[part], weights[p], points.orders, cotangent.contiguous())
                    jacobian = jacobian if moved is None else jacobian[moved[p]]
                    lower[p] += ops.lower_square(jacobian)
                    coupling[p, r] += columns[:, part] @ jacobian.T
        return lower, coupling


class Fused(Batch):
    """Compiled networks on the CPU, where one call spreads the patches over the threads."""

    def __init__(self, networks: Sequence[Compiled]) -> None:
        self.widths = networks[0].widths
        super().__init__(networks, self.widths[-1])
        self.sine = torch.tensor([network.activation == "sin" for network in networks])
        self.every = torch.ones_like(self.sine)

    def patches(self, points: Points, weights: Tensor, active: Tensor | None = None) -> ops.Perceptrons:
        inputs, active = points.inputs.to(weights.dtype), self.every if active is None else active
        return ops.Perceptrons(inputs, weights, self.sine, active, self.widths, points.orders, points.starts)

    def jets(self, points: Points, weights: Tensor, active: Tensor | None = None) -> Tensor:
        return ops.patch_jets(self.patches(points, weights, active))

    def backward(self, points: Points, weights: Tensor, cotangent: Tensor, active: Tensor | None = None) -> Tensor:
        return ops.patch_backward(self.patches(points, weights, active), cotangent)

    def curvature(
        self,
        points: Points,
        weights: Tensor,
        slopes: Tensor,
        columns: Tensor,
        start: Tensor | None,
        moved: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        if moved is not None:
            return super().curvature(points, weights, slopes, columns, start, moved)
        patches = self.patches(points, weights.to(columns.dtype))
        return ops.patch_curvature(patches, slopes.to(columns.dtype), columns, start)


def batched(networks: Sequence[Network], outputs: int, device: torch.device) -> Batch:
    """The quickest way to run networks of one shape."""
    compiled = [network for network in networks if isinstance(network, Compiled)]
    return Fused(compiled) if compiled and device.type == "cpu" else Batch(networks, outputs)
