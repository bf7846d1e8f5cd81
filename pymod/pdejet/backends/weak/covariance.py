"""The covariance of the weak residuals under white noise, and its Cholesky factor.

Noise ε in a field moves the residual of test function φ by ∫ ε Σ_β a_β ∂^β φ, where the a_β come from the linearised
equation. So the covariance is a sum of integrals of a_β a_γ ∂^β φ ∂^γ ψ. The test functions are products along the
axes, so those are taken one axis at a time. They are also local, so the matrix is block-tridiagonal along one axis.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.weak.axis import Axis

Order = tuple[int, ...]
Adjoint = Mapping[tuple[int, Order], Mapping[int, Tensor]]  # a_β at the points, by (equation, β) and then by field
CHUNK = 12  # test functions whose pairs share one dense product: about twice as many as overlap
LEAST_BLOCK = 96  # residuals: the calls on smaller blocks would cost more than their arithmetic
RIDGE = 1e-10  # of the diagonal, which keeps rounding from breaking the factorisation


def work(counts: Sequence[int], degrees: Sequence[int], equations: int) -> float:
    """The operations of a factorisation, up to a factor."""
    total = equations * math.prod(counts)
    return total * (total * min(min(degree / count for count, degree in zip(counts, degrees, strict=True)), 0.5)) ** 2


class ResidualLayout:
    """The order of the residuals: by the leading axis, then by equation, then by the other axes."""

    def __init__(self, axes: Sequence[Axis], equations: int) -> None:
        self.axes, self.equations, self.counts = axes, equations, [axis.tests.shape[1] for axis in axes]
        self.lead = lead = max(range(len(axes)), key=lambda i: self.counts[i] / axes[i].degree)
        self.total, self.others = equations * math.prod(self.counts), math.prod(self.counts) // self.counts[lead]
        self.reach = max(axes[lead].degree, min(LEAST_BLOCK // (equations * self.others), self.counts[lead]))
        self.size = size = self.reach * equations * self.others  # of a block
        self._made: dict[tuple[int, int, int], list[tuple[slice, Tensor]]] = {}
        self.pairs: list[tuple[np.ndarray, np.ndarray]] = []
        places, stride = [], 1
        for i in reversed(range(len(axes))):
            apart = np.subtract.outer(*[np.arange(self.counts[i])] * 2)
            rows, columns = np.nonzero((apart <= axes[i].degree) & (apart >= (0 if i == lead else -axes[i].degree)))
            self.pairs.insert(0, (rows, columns))
            if i == lead:  # A row of blocks holds the block before the diagonal, and the one on it.
                places.append((rows * 2 * size + columns) * equations * self.others - (rows // self.reach - 1) * size)
            else:
                places.append((rows * 2 * size + columns) * stride)
                stride *= self.counts[i]
        self.places = torch.from_numpy(sum(np.ix_(*places))).flatten().to(axes[0].points.device)

    def flattened(self, residuals: Tensor) -> Tensor:
        """The residuals as rows in this order, from (rows, equations, *counts)."""
        return residuals.movedim(2 + self.lead, 1).reshape(len(residuals), self.total)

    def shaped(self, flat: Tensor) -> Tensor:
        others = [count for i, count in enumerate(self.counts) if i != self.lead]
        return flat.view(len(flat), -1, self.equations, *others).movedim(1, 2 + self.lead)

    def assembled(self, adjoint: Adjoint, variances: Sequence[Tensor]) -> Tensor:
        """The lower band, as (residuals, two blocks). `variances` are each field's, times the quadrature weights."""
        # Time has the fewest derivatives, so it gains most from being integrated last.
        turned = {key: {f: _reversed(a) for f, a in by_field.items()} for key, by_field in adjoint.items()}
        weights = {f: _reversed(variances[f]) for f in {f for by_field in turned.values() for f in by_field}}
        integrands: dict[tuple[Any, ...], Tensor] = {}
        for (e, beta), by_field in turned.items():
            left = {f: a * weights[f] for f, a in by_field.items()}
            for (d, gamma), right in turned.items():
                if shared := [f for f in left if f in right]:
                    values = left[shared[0]] * right[shared[0]]
                    for f in shared[1:]:
                        values.addcmul_(left[f], right[f])
                    self._add(integrands, (e, d, *zip(beta, gamma, strict=True)), values)
        for _ in self.axes[1:]:
            earlier, integrands = integrands, {}
            for key, values in earlier.items():
                self._add(integrands, key, values)
        band = variances[0].new_zeros(self.total * 2 * self.size)
        for (e, d), values in integrands.items():
            band[(e * 2 * self.size + d) * self.others :].index_copy_(0, self.places, values.flatten())
        return band.view(self.total, -1)

    def _add(self, sums: dict[tuple[Any, ...], Tensor], key: tuple[Any, ...], values: Tensor) -> None:
        """Integrate along the first dimension, with the derivatives that end `key`. Its pairs become the last."""
        i = len(key) - 3
        values, chunks = values.view(len(self.axes[i].points), -1), self._products(i, *key[-1])
        if not (is_added := key[:-1] in sums):
            sums[key[:-1]] = values.new_empty(values.shape[1], len(self.pairs[i][0]))
        parts = sums[key[:-1]].split([len(products) for _, products in chunks], dim=1)
        for part, (span, products) in zip(parts, chunks, strict=True):
            ops.product(values[span].T, products.T, part, is_added=is_added)

    def _products(self, i: int, left: int, right: int) -> list[tuple[slice, Tensor]]:
        """For a few pairs of tests at a time: the points where they overlap, and their derivatives' product there."""
        if (i, left, right) not in self._made:
            axis, (rows, columns), chunks = self.axes[i], self.pairs[i], []
            for first in range(0, self.counts[i], CHUNK):
                pairs = slice(*np.searchsorted(rows, [first, first + CHUNK]))
                span = slice(
                    max(first + axis.order - axis.degree, 0) * axis.each, (first + CHUNK + axis.order) * axis.each
                )
                chunks.append((span, axis.tests[left, rows[pairs], span] * axis.tests[right, columns[pairs], span]))
            self._made[i, left, right] = chunks
        return self._made[i, left, right]


def _reversed(values: Tensor) -> Tensor:
    return values.permute(*reversed(range(values.dim()))).contiguous()


class Factor:
    """The Cholesky factor L of a band of `ResidualLayout`. All vectors are rows."""

    def __init__(self, band: Tensor) -> None:
        self.size = size = band.shape[1] // 2
        self.diagonal: list[Tensor] = []
        self.below: list[Tensor] = []
        for rows in band.split(size):
            block = rows[:, size : size + len(rows)]
            ridge = RIDGE * block.diagonal()[None]
            if self.diagonal:
                self.below.append(ops.substitute(self.diagonal[-1], rows[None, :, :size].contiguous())[0])
                block = block - ops.lower_square(self.below[-1])
            self.diagonal.append(ops.cholesky(block[None].contiguous(), ridge))

    def release(self) -> None:
        """Drop whatever only the correction of a field needs. A search keeps the factor of every fit."""

    def whitened(self, rows: Tensor) -> Tensor:
        """L⁻¹ times each row."""
        parts: list[Tensor] = []
        for k, block in enumerate(rows.split(self.size, dim=1)):
            block = block - ops.product(parts[-1], self.below[k - 1].T) if k else block
            parts.append(ops.substitute(self.diagonal[k], block[None].contiguous())[0])
        return torch.cat(parts, dim=1)

    def returned(self, rows: Tensor) -> Tensor:
        """L⁻ᵀ times each row."""
        parts: list[Tensor] = []
        for k, block in reversed(list(enumerate(rows.split(self.size, dim=1)))):
            block = block - ops.product(parts[0], self.below[k]) if parts else block
            parts.insert(0, ops.substitute(self.diagonal[k], block[None].contiguous(), True)[0])
        return torch.cat(parts, dim=1)

    def transposed(self, rows: Tensor) -> Tensor:
        """Lᵀ times each row."""
        blocks = rows.split(self.size, dim=1)
        parts = [ops.product(block, factor[0]) for block, factor in zip(blocks, self.diagonal, strict=True)]
        for part, block, below in zip(parts, blocks[1:], self.below, strict=False):
            ops.product(block, below, part, is_added=True)
        return torch.cat(parts, dim=1)
