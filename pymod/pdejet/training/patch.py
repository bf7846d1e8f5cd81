"""One small network, the samples that it fits, and the nodes at which it must obey the equation."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.library.columns import Columns, Frame
from pdejet.surrogates.flat import Network, Orders

# Samples for each weight that estimate the curvature; the gradient uses all. An equation leaves the samples less to do.
FREE_SAMPLES, CONSTRAINED_SAMPLES = 10, 3
MOST_MOVED = 1600  # weights in one step. Of a larger network, each step moves a random choice.
LARGEST_JACOBIAN = 1 << 23  # entries held at once, before that choice


@dataclass(frozen=True)
class Patch:
    """Its cost is |precision · (û − values)|² + decay · |weights|² + |mix · columns at the nodes|²."""

    experiment: int
    frame: Frame
    network: Network
    columns: Columns
    inputs: Tensor  # (samples, axes), in random order
    neighbours: np.ndarray  # (fields, samples, few): the nearest other samples of the same field, nearest first
    values: Tensor  # (fields, samples)
    trust: Tensor  # like values: 1 / the given sigma, and 0 where not measured
    precision: Tensor  # like values: 1 / the estimated noise
    decay: float
    most_moved: int = MOST_MOVED
    anchor: Tensor | None = None  # A user's network is drawn to its first weights, not to 0, and is never cut.
    nodes: Tensor | None = None  # (nodes, axes)
    shares: Tensor | None = None  # (nodes): the share of the whole domain that each stands for

    @cached_property
    def value_order(self) -> list[tuple[int, ...]]:
        return self.columns.orders[:1]

    @cached_property
    def factors(self) -> Tensor:
        return self.columns.weighted_factors.to(self.inputs.device)

    @cached_property
    def conversion(self) -> tuple[Tensor, Tensor]:
        gain, offset = self.columns.conversion(self.frame)
        return gain.to(self.inputs.device), offset.to(self.inputs.device)

    @property
    def collocation(self) -> tuple[Tensor, Tensor]:
        """The nodes and their shares, once there are any."""
        assert self.nodes is not None
        assert self.shares is not None
        return self.nodes, self.shares

    def stray(self, weights: Tensor) -> Tensor:
        return weights if self.anchor is None else weights - self.anchor

    def predict(self, weights: Tensor) -> Tensor:
        """(fields, samples)."""
        return self.network.jets(self.inputs, weights, self.value_order)[:, 0]

    def jets(self, weights: Tensor, nodes: Tensor) -> Tensor:
        return self.network.jets(nodes, weights, self.columns.orders)

    def rows(self, jets: Tensor, nodes: Tensor, shares: Tensor) -> Tensor:
        """The rows of the columns in float64, and last the root of `shares`, which `factors` applies."""
        gain, offset = self.conversion
        rows = self.columns.complete(torch.addcmul(offset, jets.flatten(0, 1), gain), nodes, self.frame)
        return torch.cat([rows, shares.sqrt()[None]])

    def residuals(self, weights: Tensor, mix: Tensor) -> Tensor:
        """(equations, nodes)."""
        rows = self.rows(self.jets(weights, self.collocation[0]), *self.collocation)
        return ops.combine(rows, self.factors, mix)

    def at(self, weights: Tensor) -> State:
        errors = (self.predict(weights) - self.values) * self.precision
        misfit = float(errors.double().square().sum())
        state = State(self, weights, errors, misfit, self.decay * float(self.stray(weights).square().sum()))
        if self.nodes is not None and self.shares is not None:
            state.jets = self.jets(weights, self.nodes)
            state.rows = self.rows(state.jets, self.nodes, self.shares)
            state.gram = ops.gram(state.rows, self.factors)
        return state


@dataclass
class State:
    """A patch at one value of its weights."""

    patch: Patch
    weights: Tensor
    errors: Tensor  # (fields, samples), in units of the noise
    misfit: float
    prior: float
    jets: Tensor = field(init=False)
    rows: Tensor = field(init=False)
    gram: Tensor = field(init=False)

    @property
    def moved_count(self) -> int:
        return min(len(self.weights), self.patch.most_moved)

    def violation(self, mix: Tensor | None) -> float:
        return 0.0 if mix is None else float((mix @ self.gram * mix).sum())

    def cost(self, mix: Tensor | None) -> float:
        return self.misfit + self.prior + self.violation(mix)

    def residuals(self, mix: Tensor) -> Tensor:
        """(equations, nodes)."""
        return ops.combine(self.rows, self.patch.factors, mix)


class Tangent:
    """A patch's errors and residuals, linearised in its weights. J below is their Jacobian.

    data: the lower triangle of JᵀJ, for the errors alone. curvature: the same for both.
    coupling (equations, weights, columns): Jᵀ columns.
    """

    def __init__(self, state: State, mix: Tensor | None, dtype: torch.dtype = torch.float32) -> None:
        self.state, patch = state, state.patch
        size = state.moved_count
        self.moved: Tensor | slice = slice(None)
        if size < len(state.weights):  # The weights themselves seed the draw, so a fit repeats and each step differs.
            generator = torch.Generator().manual_seed(abs(hash(float(state.weights.sum()))))
            self.moved = torch.randperm(len(state.weights), generator=generator)[:size].to(state.weights.device)
        lower = state.weights.new_zeros(size, size, dtype=dtype)
        most = round((FREE_SAMPLES if mix is None else CONSTRAINED_SAMPLES) * size / len(patch.precision) ** 0.7)
        for f, precision in enumerate(patch.precision):
            measured = precision.nonzero()[:, 0]
            chosen = measured[:most]
            pull = precision.new_zeros(len(patch.precision), 1, len(chosen))
            pull[f, 0] = precision[chosen] * (len(measured) / max(len(chosen), 1)) ** 0.5
            jacobian = self._jacobian(patch.inputs[chosen], patch.value_order, pull)
            lower += ops.lower_square(jacobian.to(dtype))
        self.data = self.curvature = lower
        if mix is None:
            return
        assert patch.nodes is not None
        self._slopes = self._residual_slopes(mix)
        columns = ops.terms(state.rows, patch.factors).to(dtype).T
        coupling = []
        for slopes in self._slopes:
            jacobian = self._jacobian(patch.nodes, patch.columns.orders, slopes).to(dtype)
            self.curvature = ops.lower_square(jacobian).add_(self.curvature)
            coupling.append(jacobian @ columns)
        self.coupling = torch.stack(coupling).double()

    def pull(self, state: State, mix: Tensor | None) -> Tensor:
        """Jᵀ times the errors and residuals of `state`, plus the prior's pull. Half the gradient at first."""
        patch, weights = state.patch, self.state.weights
        total = patch.network.backward(
            patch.inputs, weights, patch.value_order, (state.errors * patch.precision)[:, None]
        )
        if mix is not None and patch.nodes is not None:
            pull = (self._slopes * state.residuals(mix).float()[:, None, None]).sum(0)
            total += patch.network.backward(patch.nodes, weights, patch.columns.orders, pull)
        return (total + patch.decay * patch.stray(state.weights))[self.moved]

    def shifted(self, weights: Tensor, step: Tensor) -> Tensor:
        """`weights`, with a step of those that move."""
        weights = weights.clone()
        weights[self.moved] += step
        return weights

    def _jacobian(self, points: Tensor, orders: Orders, cotangent: Tensor) -> Tensor:
        network, weights = self.state.patch.network, self.state.weights
        if isinstance(self.moved, slice):
            return network.jacobian(points, weights, orders, cotangent)
        count = max(LARGEST_JACOBIAN // len(weights), 1)
        parts = zip(points.split(count), cotangent.split(count, dim=2), strict=True)
        return torch.cat([network.jacobian(x, weights, orders, pull.contiguous())[self.moved] for x, pull in parts], 1)

    def _residual_slopes(self, mix: Tensor) -> Tensor:
        """The derivative of each residual by the jets at its node, as (equations, fields, channels, nodes)."""
        patch = self.state.patch
        with torch.enable_grad():
            jets = self.state.jets.detach().requires_grad_()
            residuals = ops.combine(patch.rows(jets, *patch.collocation), patch.factors, mix)
            return torch.stack([torch.autograd.grad(r.sum(), jets, retain_graph=True)[0] for r in residuals])
