"""The residual blocks: samples under a noise model, equations under a quadrature, and the prior on the weights.

Each holds all patches' points side by side, and gives its residuals and their slopes by the networks' jets.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.networks.patches import Patch, Region, Setup, threaded
from pdejet.ops import chords
from pdejet.ops.chords import ResidualBlock
from pdejet.problem import blur
from pdejet.problem.columns import Columns, Frame, pulled_back
from pdejet.problem.poles import volumes
from pdejet.surrogates.batch import Batch, Fused, Points


def _joined(parts: Sequence[np.ndarray], rows: int, setup: Setup, dtype: type = np.float32) -> Tensor:
    return torch.from_numpy(np.concatenate([np.empty((rows, 0), dtype), *parts], axis=1, dtype=dtype)).to(setup.device)


class LinearResiduals:
    """The residuals slopes · jets − targets, for the core. Slopes are (residuals, outputs, channels, points)."""

    def __init__(self, slopes: Tensor, targets: Tensor, patches: int) -> None:
        self.slopes, by_jet = slopes, slopes.flatten(1, 2)
        (count, jets, _), (which, jet) = by_jet.shape, by_jet.any(2).nonzero().T
        self.constants = torch.cat([by_jet[which, jet].double(), -targets])
        products = [[j, jets + k] for k, j in enumerate(jet.tolist())] + [[jets + len(jet) + r] for r in range(count)]
        self.factors = ops.factor_table(products)
        self.mix = (torch.cat([which, torch.arange(count)]) == torch.arange(count)[:, None]).double()
        self.conversions = torch.tensor([[1.0], [0.0]], dtype=torch.float64).repeat(patches, 1, jets)

    def block(self, patches: ops.Perceptrons) -> ResidualBlock:
        return ResidualBlock(patches, self.conversions, self.constants, self.factors, self.mix, self.slopes)


class Measurements:
    """The residuals (û − values) / σ, as (fields, samples). Under a window, û is a mean over the `nodes` of each."""

    def __init__(self, patches: Sequence[Patch], setup: Setup) -> None:
        self.patches, self.setup, self.fields = patches, setup, len(setup.columns.names.fields)
        regions, orders = [patch.region for patch in patches], setup.columns.orders[:1]
        self.points = self.nodes = Points.joined([region.inputs for region in regions], orders, setup.device)
        self._widths = setup.widths + np.zeros(len(orders[0]))
        offsets, shares = blur.nodes(self._widths)
        self._shares = setup.sent(torch.from_numpy(shares).float())
        if len(shares) > 1:
            spread = [r.inputs[:, None] + (offsets / r.frame.half).astype(np.float32) for r in regions]
            self.nodes = Points.joined([part.reshape(-1, len(orders[0])) for part in spread], orders, setup.device)
        self.values = _joined([region.values for region in regions], self.fields, setup)
        self.inverse_sigma = _joined([p.inverse_sigma for p in patches], self.fields, setup)
        self._subsets: dict[int, tuple[Points, Tensor]] = {}

    def residuals(self, jets: Tensor) -> Tensor:
        """From the jets at the nodes."""
        means = jets[:, 0] if self.nodes is self.points else jets.view(*self.values.shape, -1) @ self._shares
        return (means - self.values).mul_(self.inverse_sigma)

    def cotangent(self, residuals: Tensor) -> Tensor:
        """Half the derivative of the residuals' squares by those jets."""
        return ((residuals * self.inverse_sigma)[..., None] * self._shares).flatten(1)[:, None]

    @cached_property
    def linear(self) -> LinearResiduals:
        """The same residuals, where there is no window."""
        slopes = torch.eye(self.fields)[..., None, None] * self.inverse_sigma[:, None]
        return LinearResiduals(slopes, self.values.double() * self.inverse_sigma, len(self.patches))

    def subset(self, most: int) -> tuple[Points, Tensor]:
        """At most so many samples of each field in each patch, and their slopes, weighted to stand for all.

        That estimates the curvature well enough, as long as the gradient is exact. So does a short series for a window.
        """
        if most not in self._subsets:
            even, factors = blur.series(blur.UNIT_VARIANCE * self._widths**2, 2)
            orders = tuple(sorted({tuple(row) for row in np.r_[even // 2, even].tolist()}, key=sum))
            channels, inputs, slopes = [orders.index(tuple(row)) for row in even], [], []
            for patch in self.patches:
                chosen = [np.flatnonzero(row)[:most] for row in patch.inverse_sigma]
                inputs.append(patch.region.inputs[np.concatenate(chosen)])
                mean = np.bincount(channels, factors / np.prod(patch.region.frame.half**even, axis=1))
                for unit, row, at in zip(np.eye(self.fields), patch.inverse_sigma, chosen, strict=True):
                    slopes.append(
                        np.outer(np.outer(unit, mean), row[at] * (np.count_nonzero(row) / max(len(at), 1)) ** 0.5)
                    )
            points = Points.joined(inputs, orders, self.setup.device)
            joined = _joined(slopes, self.fields * len(orders), self.setup)
            self._subsets[most] = points, joined.view(1, self.fields, len(orders), len(points.inputs))
        return self._subsets[most]


class Quadrature:
    """Points in each region, and their weights in a mean over the domain."""

    def __init__(self, parts: Sequence[tuple[Region, np.ndarray, np.ndarray]], setup: Setup) -> None:
        self.experiments = [np.full((1, 1), region.experiment) for region, _, _ in parts]
        self.setup, self.frames = setup, [region.frame for region, _, _ in parts]
        self.points = Points.joined([inputs for _, inputs, _ in parts], setup.columns.orders, setup.device)
        self.roots = _joined([weights[None] for _, _, weights in parts], 1, setup, np.float64).sqrt()
        shape = len(parts), 2, len(setup.columns.orders) * len(setup.columns.names.fields)
        self.conversions = np.reshape(
            [[part.numpy() for part in setup.columns.conversion(f)] for f in self.frames], shape
        )
        self._fixed: dict[Any, Tensor] = {}

    @staticmethod
    def pooled(regions: Sequence[Region], setup: Setup) -> Quadrature:
        pools = zip(regions, threaded(lambda region: region.pool, regions), strict=True)
        return Quadrature([(r, inputs, _pool_weights(r, setup)) for r, (inputs, _) in pools], setup)

    @staticmethod
    def drawn(patches: Sequence[Patch], setup: Setup) -> Quadrature:
        parts = [(p.region, *p.collocation[:2]) for p in patches if p.collocation]
        return Quadrature(
            [(r, r.pool[0][chosen], _pool_weights(r, setup)[chosen] / odds) for r, chosen, odds in parts], setup
        )

    def _at_points(self, columns: Sequence[np.ndarray], rows: int) -> Tensor:
        """Spread a (rows, 1) array for each patch over its points. That of a lone patch is left to broadcast."""
        lengths = [1] if len(columns) == 1 else np.diff(self.points.starts).tolist()
        parts = [np.broadcast_to(column, (rows, length)) for column, length in zip(columns, lengths, strict=True)]
        return _joined(parts, rows, self.setup, np.float64)

    @cached_property
    def conversion(self) -> tuple[Tensor, Tensor]:
        gain, offset = (
            self._at_points(list(self.conversions[:, i, :, None]), self.conversions.shape[2]) for i in (0, 1)
        )
        return gain, offset

    @cached_property
    def _coordinates(self) -> Tensor:
        """The coordinates of each point, and last the number of its experiment."""
        axes = self.points.inputs.shape[1]
        centre, half = (
            self._at_points([getattr(f, n)[:, None] for f in self.frames], axes) for n in ("centre", "half")
        )
        numbers = self._at_points(self.experiments, 1).T.expand(len(self.points.inputs), 1)
        return torch.cat([torch.addcmul(centre.T, self.points.inputs, half.T), numbers], dim=1)

    def rows(self, jets: Tensor, columns: Columns) -> Tensor:
        """The float64 rows of `columns`, and last the root of the weights, which their weighted factors apply."""
        where = self._coordinates if columns.is_computed else self.points.inputs
        return torch.cat(
            [columns.rows(jets, self.conversion, where, Frame.identity(columns.names), fixed=self._fixed), self.roots]
        )


def _pool_weights(region: Region, setup: Setup) -> np.ndarray:
    (points, filled), frame = region.pool, region.frame
    each = filled * float(np.prod(frame.half / setup.columns.scale.half)) / setup.experiments / len(points)
    return each * volumes(setup.columns, frame.centre + frame.half * points)


@dataclass(frozen=True, eq=False)
class Terms:
    """Some of the library's columns under a quadrature. The residuals are mix · columns, as (equations, points).

    The other columns are never computed, so one that is undefined somewhere does no harm. One of these that is
    undefined at a point counts as 0 there.
    """

    quadrature: Quadrature
    used: Tensor  # bool (columns), on the host

    @staticmethod
    def every(quadrature: Quadrature) -> Terms:
        return Terms(quadrature, torch.ones(len(quadrature.setup.columns.terms), dtype=torch.bool))

    @cached_property
    def _indices(self) -> Tensor:
        return self.used.nonzero()[:, 0]

    @cached_property
    def _columns(self) -> Columns:
        return self.quadrature.setup.columns.subset(tuple(self._indices.tolist()))

    @cached_property
    def _factors(self) -> Tensor:
        return self._columns.weighted_factors.to(self.quadrature.setup.device)

    def rows(self, jets: Tensor) -> Tensor:
        rows = self.quadrature.rows(jets, self._columns)
        return rows.nan_to_num(0.0, 0.0, 0.0) if self._columns.is_computed else rows

    def undefined(self, jets: Tensor) -> Tensor:
        """For each used column, the quadrature weight of the points at which it is not finite."""
        bad = ~self.quadrature.rows(jets, self._columns).isfinite()
        return torch.nn.functional.pad(bad, (0, 0, 0, 1))[self._factors].any(1).double() @ self.quadrature.roots[0] ** 2

    def mix(self, whole: Tensor) -> Tensor:
        """The used columns of the host's (equations, columns), on the device."""
        return self.quadrature.setup.sent(whole[:, self._indices])

    def residuals(self, rows: Tensor, mix: Tensor) -> Tensor:
        return ops.combine(rows, self._factors, mix)

    @property
    def is_polynomial(self) -> bool:
        return self._columns.is_polynomial

    @cached_property
    def _constants(self) -> Tensor:
        """The rows after the jets', if the terms are polynomial."""
        points, jets = self.quadrature.points, self.quadrature.conversions.shape[2]
        if not self._columns.is_computed:
            return self.quadrature.roots
        return self.rows(torch.zeros(jets // len(points.orders), len(points.orders), len(points.inputs)))[jets:]

    def block(self, patches: ops.Perceptrons, mix: Tensor, slopes: Tensor | None = None) -> ResidualBlock:
        """The residuals of polynomial terms, as the core takes them."""
        return ResidualBlock(
            patches, torch.from_numpy(self.quadrature.conversions), self._constants, self._factors, mix, slopes
        )

    def residuals_at(self, batch: Batch, weights: Tensor, mix: Tensor) -> Tensor:
        if isinstance(batch, Fused) and self.is_polynomial:
            return chords.residuals(self.block(batch.patches(self.quadrature.points, weights), mix))
        return self.residuals(self.rows(batch.jets(self.quadrature.points, weights)), mix)

    def values(self, rows: Tensor) -> Tensor:
        return ops.terms(rows, self._factors)

    def gram(self, rows: Tensor) -> Tensor:
        return ops.gram(rows, self._factors)

    def widened(self, gram: Tensor) -> Tensor:
        """That Gram matrix, on the host, with zeros for the other columns."""
        whole = gram.new_zeros(len(self.used), len(self.used))
        whole[self._indices[:, None], self._indices] = gram.view(len(self._indices), len(self._indices))
        return whole

    def slopes(self, jets: Tensor, rows: Tensor, mix: Tensor) -> Tensor:
        """The derivative of each residual by the jets at its point, as (equations, fields, channels, points)."""
        if not self.is_polynomial:
            with torch.enable_grad():
                rows = self.rows(jets := jets.detach().requires_grad_())
        by_rows = [
            ops.combine_backward(rows.detach(), self._factors, row[None], torch.ones_like(rows[:1])) for row in mix
        ]
        if self.is_polynomial:
            gains, slopes = self.quadrature.conversion[0], jets.new_empty(len(mix), *jets.shape)
            for cotangent, out in zip(by_rows, slopes.flatten(1, 2), strict=True):
                out.copy_(cotangent[: len(gains)].mul_(gains))
            return slopes
        return torch.stack([pulled_back(rows, cotangent, [jets])[0] for cotangent in by_rows]).nan_to_num(0.0, 0.0, 0.0)


class Prior:
    """The residuals √decay · (weights − anchor)."""

    def __init__(self, patches: Sequence[Patch], setup: Setup) -> None:
        self.decay = _joined([np.array([[p.decay]]) for p in patches], 1, setup).T
        self.anchor = setup.surrogate[1] if setup.surrogate else None

    def gradient(self, weights: Tensor) -> Tensor:
        """Half the gradient of the prior's cost."""
        return self.decay * (weights if self.anchor is None else weights - self.anchor)

    def costs(self, weights: Tensor) -> Tensor:
        return (self.gradient(weights).square() / self.decay).sum(1, dtype=torch.float64)
