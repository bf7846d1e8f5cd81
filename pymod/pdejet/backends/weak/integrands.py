"""The library's columns as sums of derivatives of *fluxes*. Those derivatives move onto the test functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import compress, product

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.weak.covariance import Order
from pdejet.problem.columns import Columns, pulled_back
from pdejet.problem.fluxes import fluxes
from pdejet.problem.terms import Custom, Derivative, Term, leaves

PROBES = 64  # points at which a direction of noise is tried, to see whether it biases any flux
IN_CACHE = 1 << 18  # values of the fluxes that are worked on at once


class Integrands:
    """Column k is Σ ∂^order (mixes[order][k] · fluxes), in scaled units."""

    def __init__(self, columns: Columns, device: torch.device) -> None:
        parts = [fluxes(term, columns.names) for term in columns.terms]
        inner: dict[Term, int] = {}
        for column_fluxes in parts:
            for _, _, term in column_fluxes:
                inner.setdefault(term, len(inner))
        self.fluxes = columns.of(list(inner))
        mixes: dict[Order, np.ndarray] = defaultdict(lambda: np.zeros((len(parts), len(inner))))
        for k, column_fluxes in enumerate(parts):
            for weight, order, term in column_fluxes:
                unit = self.fluxes.units[inner[term]] / np.prod(columns.scale.half**order)
                mixes[order][k, inner[term]] += weight * unit / columns.units[k]
        self.mixes = {order: torch.from_numpy(mix) for order, mix in mixes.items()}
        self.device, self._columns, self.count = device, columns, len(parts)
        self._subsets: dict[tuple[int, ...], Integrands] = {}
        # Functions of the fields' values alone can be taken of the samples themselves, however rough those are.
        self.plain = torch.tensor([_is_plain(term) for term in inner], dtype=torch.bool)
        self.plain_fluxes = _part(self.fluxes, self.plain)

    def subset(self, used: Tensor) -> Integrands:
        """The integrands of the columns in a mask, from as few jets as they need."""
        if (indices := tuple(used.nonzero()[:, 0].tolist())) not in self._subsets:
            self._subsets[indices] = Integrands(_part(self._columns, used), self.device)
        return self._subsets[indices].at(self.fluxes.values)

    def at(self, values: Mapping[str, float]) -> Integrands:
        """The integrands at these values of the unknowns."""
        if values == self.fluxes.values:
            return self
        other = copy(self)
        other.fluxes, other.plain_fluxes = self.fluxes.at(values), self.plain_fluxes.at(values)
        return other

    def slopes(self, jets: Tensor, points: Tensor, mix: Tensor, plain: bool = False) -> dict[tuple[int, Order], Tensor]:
        """By equation and order: the derivative by the jets of that part of mix · columns, or of its plain fluxes."""
        fluxes = self.plain_fluxes if plain else self.fluxes
        with torch.enable_grad():
            jets = jets.detach().contiguous().requires_grad_()
            rows = fluxes.rows(jets, None, points, fluxes.scale)
        found, ones, factors = {}, rows.new_ones(1, rows.shape[1]), fluxes.factors.to(self.device)
        for order, flux_mix in self.mixes.items():
            for e, weights in enumerate(mix @ (flux_mix[:, self.plain] if plain else flux_mix)):
                if weights.any():
                    by_rows = ops.combine_backward(rows.detach(), factors, weights[None].to(self.device), ones)
                    found[e, order] = pulled_back(rows, by_rows, [jets])[0]
        return found


def values(fluxes: Columns, jets: Tensor, points: Tensor) -> Tensor:
    """(fluxes, points), from jets (fields, channels, points) and coordinates (points, axes) in scaled units."""
    return ops.terms(fluxes.rows(jets, None, points, fluxes.scale).contiguous(), fluxes.factors.to(jets.device))


def unbiased(fluxes: Columns, jets: Tensor, points: Tensor, directions: Sequence[Tensor], sizes: Tensor) -> Tensor:
    """`values` without the bias from noise, which is each field's `sizes` times each of `directions`.

    The directions are (channels, points), and the bias is half the second difference along each. For products of up to
    three factors that is exact, and gives Hermite polynomials.
    """

    def both(at: slice, f: int, direction: Tensor) -> Tensor:
        step = torch.zeros_like(jets[..., at])
        step[f] = direction[:, at] * sizes[f, at]
        return values(fluxes, jets[..., at] + step, points[at]).add_(values(fluxes, jets[..., at] - step, points[at]))

    few = slice(None, None, len(points) // PROBES + 1)
    twice = 2 * values(fluxes, jets[..., few], points[few])
    shifts = [
        shift for shift in product(range(len(jets)), directions) if not both(few, *shift).allclose(twice, 1e-9, 1e-9)
    ]
    out = jets.new_empty(len(twice), len(points))
    for first in range(0, len(points), size := IN_CACHE // len(twice)):
        at = slice(first, first + size)
        total = values(fluxes, jets[..., at], points[at]).mul_(1 + len(shifts))
        for shift in shifts:
            total.add_(both(at, *shift), alpha=-0.5)
        out[:, at] = total
    return out


def _part(columns: Columns, used: Tensor) -> Columns:
    return columns.of(list(compress(columns.terms, used.tolist())))


def _is_plain(term: Term) -> bool:
    """Whether it has no derivative in it, and is neither constant nor one of the fields."""
    factors = list(leaves(term))
    is_field = len(term) == 1 and all(isinstance(factor, Derivative) and power == 1 for factor, power in term)
    has_derivative = any(isinstance(leaf, Custom) or (isinstance(leaf, Derivative) and leaf.axes) for leaf in factors)
    return any(isinstance(leaf, Derivative) for leaf in factors) and not (has_derivative or is_field)
