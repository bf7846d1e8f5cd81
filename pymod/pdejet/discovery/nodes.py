"""Where to enforce the equation: few nodes, placed where a network is most free to break it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdejet.discovery.support import spread_over
from pdejet.training.patch import Patch, State

NODES_PER_WEIGHT = 1.6
PROBES = 3


class Pool:
    """Many evenly spread points in one patch, from which its nodes are drawn."""

    def __init__(self, patch: Patch, experiments: int, rng: np.random.Generator) -> None:
        self.rng = rng
        axes = patch.inputs.shape[1]
        points, filled = spread_over(patch.inputs.cpu().numpy(), 256 if axes == 1 else 2048 << axes, rng)
        self.points = torch.from_numpy(points).to(patch.inputs)
        self.share = filled * float(np.prod(patch.frame.half / patch.columns.scale.half)) / experiments
        self._need: Tensor | None = None

    def everywhere(self, patch: Patch) -> Patch:
        """The patch with every point of the pool as a node."""
        shares = self.points.new_full(self.points.shape[:1], self.share / len(self.points), dtype=torch.float64)
        return replace(patch, nodes=self.points, shares=shares)

    def drawn(self, state: State, mix: Tensor | None = None, probes: Sequence[Tensor] | None = None) -> Patch:
        """The patch with new nodes, weighted so that sums over them stay unbiased.

        A point is likely to be drawn where the residual is large, and where it changes most at `probes`: weights moved
        in directions that the present nodes and samples leave free. With no equation yet, steep points are.
        """
        patch = self.everywhere(state.patch)
        count = min(int(NODES_PER_WEIGHT * state.moved_count), len(self.points))
        if count == len(self.points):
            return patch
        if mix is None or probes is None:
            need = _normalised(patch.jets(state.weights, self.points).flatten(0, 1).double().square())
        else:
            residual, *moved = (patch.residuals(weights, mix) for weights in (state.weights, *probes))
            need = (_normalised(residual.square()) + _normalised((torch.stack(moved) - residual).square().sum(0))) / 2
        self._need = need if self._need is None else (self._need + need) / 2
        chance = (0.7 * self._need + 0.3 / len(need)).cpu().numpy()
        for _ in range(4):
            chance = np.minimum(chance * count / chance.sum(), 1)
        # The pool's first points are themselves evenly spread, so a threshold that rises along it keeps that evenness.
        chosen = np.flatnonzero(chance > (np.arange(len(chance)) / len(chance) + self.rng.integers(16) / 16) % 1)
        shares = torch.from_numpy(self.share / len(chance) / chance[chosen]).to(self.points.device)
        return replace(patch, nodes=self.points[chosen], shares=shares)


def _normalised(squares: Tensor) -> Tensor:
    """The mean over rows of each point's share of its row."""
    squares = squares.nan_to_num(0.0, 0.0) + 1e-100
    return (squares / squares.sum(1, keepdim=True)).mean(0)
