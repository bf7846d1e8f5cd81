"""Surrogates as plain functions of one flat vector of weights, which is how Gauss-Newton steps see them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor, nn

from pdejet import ops
from pdejet.ops import reference
from pdejet.surrogates.derivatives import compiled_form, weight_parts

Orders = Sequence[Sequence[int]]


class Network(Protocol):
    """As the ops of the same names. All tensors are float32, but those of `jacobian` may all be float64."""

    def jets(self, points: Tensor, weights: Tensor, orders: Orders) -> Tensor: ...

    def backward(self, points: Tensor, weights: Tensor, orders: Orders, cotangent: Tensor) -> Tensor: ...

    def jacobian(self, points: Tensor, weights: Tensor, orders: Orders, cotangent: Tensor) -> Tensor: ...

    def cpu(self) -> Network: ...


@dataclass(frozen=True)
class Compiled:
    widths: Sequence[int]
    activation: str

    def cpu(self) -> Network:
        return self

    def jets(self, points: Tensor, weights: Tensor, orders: Orders) -> Tensor:
        return ops.jets(points, weights, self.widths, self.activation, orders)

    def backward(self, points: Tensor, weights: Tensor, orders: Orders, cotangent: Tensor) -> Tensor:
        return ops.jets_backward(points, weights, self.widths, self.activation, orders, cotangent)

    def jacobian(self, points: Tensor, weights: Tensor, orders: Orders, cotangent: Tensor) -> Tensor:
        return ops.jets_jacobian(points, weights, self.widths, self.activation, orders, cotangent)


@dataclass(frozen=True, eq=False)
class Restricted:
    """A compiled network with frozen, absent or shared weights. Those that remain to train are its own."""

    inner: Compiled
    fixed: Tensor  # all of the inner network's weights, as they were at first
    places: Tensor  # which of those are trained,
    sources: Tensor  # and by which of its own weights

    def cpu(self) -> Network:
        return Restricted(self.inner, self.fixed.cpu(), self.places.cpu(), self.sources.cpu())

    def filled(self, weights: Tensor) -> Tensor:
        """The inner network's weights."""
        return self.fixed.to(weights.dtype).index_copy(0, self.places, weights[self.sources])

    def _by_trained_weights(self, slopes: Tensor, weights: Tensor) -> Tensor:
        return slopes.new_zeros(len(weights), *slopes.shape[1:]).index_add_(0, self.sources, slopes[self.places])

    def jets(self, points: Tensor, weights: Tensor, orders: Orders) -> Tensor:
        return self.inner.jets(points, self.filled(weights), orders)

    def backward(self, points: Tensor, weights: Tensor, orders: Orders, cotangent: Tensor) -> Tensor:
        return self._by_trained_weights(self.inner.backward(points, self.filled(weights), orders, cotangent), weights)

    def jacobian(self, points: Tensor, weights: Tensor, orders: Orders, cotangent: Tensor) -> Tensor:
        return self._by_trained_weights(self.inner.jacobian(points, self.filled(weights), orders, cotangent), weights)


class Autograd:
    """Any module. The weights are its trainable parameters, in their order."""

    def __init__(self, module: nn.Module) -> None:
        self.module = deepcopy(module).float().eval()
        self.shapes = {name: p.shape for name, p in self.module.named_parameters() if p.requires_grad}
        self.module.requires_grad_(False)

    def cpu(self) -> Network:
        moved = deepcopy(self)
        moved.module.cpu()
        return moved

    def _call(self, weights: Tensor, points: Tensor) -> Tensor:
        parts = weights.split([shape.numel() for shape in self.shapes.values()])
        named = {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}
        return torch.func.functional_call(self.module, named, points)

    def jets(self, points: Tensor, weights: Tensor, orders: Orders) -> Tensor:
        return reference.derivatives(partial(self._call, weights), points, orders)

    def backward(self, points: Tensor, weights: Tensor, orders: Orders, cotangent: Tensor) -> Tensor:
        with torch.enable_grad():
            weights = weights.detach().requires_grad_()
            return torch.autograd.grad(self.jets(points, weights, orders), weights, cotangent)[0]

    def jacobian(self, points: Tensor, weights: Tensor, orders: Orders, cotangent: Tensor) -> Tensor:
        """In float32 on every device, since a module may hold or make float32 tensors that no cast reaches."""

        def share(flat: Tensor, point: Tensor, cotangent: Tensor) -> Tensor:
            return (_at_point(lambda x: self._call(flat, x[None])[0], point, orders) * cotangent).sum()

        by_point = torch.func.vmap(torch.func.grad(share), (None, 0, 2))
        return by_point(weights.float(), points.float(), cotangent.float()).T.contiguous().to(weights.dtype)


def _at_point(function: Callable[[Tensor], Tensor], point: Tensor, orders: Orders) -> Tensor:
    """Derivatives (fields, channels) at one point, in a form that `torch.func` can batch."""

    def along(inner: Callable[[Tensor], Tensor], axis: int) -> Callable[[Tensor], Tensor]:
        """From derivatives 0 to n along an axis, to 0 to n + 1."""

        def outer(x: Tensor) -> Tensor:
            values, slopes = torch.func.jvp(inner, (x,), (torch.eye(len(x), dtype=x.dtype, device=x.device)[axis],))[:2]
            return torch.cat([values, slopes[-1:]])

        return outer

    found: dict[tuple[int, ...], Tensor] = {}
    for order in reversed(orders):
        if tuple(order) not in found:
            path, chain = [(0,) * len(point)], lambda x: function(x)[None]
            for axis in (axis for axis, count in enumerate(order) for _ in range(count)):
                path.append(tuple(n + (i == axis) for i, n in enumerate(path[-1])))
                chain = along(chain, axis)  # type: ignore[assignment]
            found.update(zip(path, chain(point), strict=True))
    return torch.stack([found[tuple(order)] for order in orders], dim=1)


def flatten(module: nn.Module) -> tuple[Network, Tensor]:
    """A built module as a function, and its present weights. The module itself is left alone."""
    if not (form := compiled_form(module)):
        require_trainable(module)
        return Autograd(module), torch.cat(
            [p.detach().float().flatten() for p in module.parameters() if p.requires_grad]
        )
    inner, weights = Compiled(*form[1:]), form[0].detach().float().clone()
    parts = weight_parts(module)
    starts: dict[int, int] = {}
    origins: list[Tensor] = []  # where each weight first occurs, or −1 if it is not trained
    for part in parts:
        start = starts.setdefault(id(part), sum(map(len, origins)))
        origins.append(start + torch.arange(part.numel()) if part.requires_grad else torch.full((part.numel(),), -1))
    origin = torch.cat(origins).to(weights.device)
    places = (origin >= 0).nonzero()[:, 0]
    trained, sources = origin[places].unique(return_inverse=True)
    return inner if len(trained) == len(weights) else Restricted(inner, weights, places, sources), weights[trained]


def require_trainable(*modules: nn.Module) -> None:
    if not any(parameter.requires_grad for module in modules for parameter in module.parameters()):
        raise ValueError("The surrogate has no parameters to train. Give it some, unfreeze some, or use pdejet.MLP.")
