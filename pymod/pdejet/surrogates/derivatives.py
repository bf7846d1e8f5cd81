"""Derivatives of any surrogate: by the compiled core where it knows the network, and by autograd otherwise."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from pdejet import ops
from pdejet.ops import reference
from pdejet.surrogates.networks import Perceptron


def is_compiled(module: nn.Module) -> bool:
    """Whether the core computes exactly this module's function."""
    if any(part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part) for part in module.modules()):
        return False
    if isinstance(module, Perceptron):
        return type(module).forward is Perceptron.forward
    if type(module) is not nn.Sequential or len(module) % 2 == 0:
        return False
    return all(type(layer) is (nn.Linear, nn.Tanh)[i % 2] for i, layer in enumerate(module))


def compiled_form(module: nn.Module) -> tuple[Tensor, list[int], str] | None:
    """The weights, widths and activation that `ops.jets` takes, if it can compute this module."""
    if not is_compiled(module):
        return None
    if isinstance(module, Perceptron):
        return module.flat(), module.widths, module.activation
    parts = weight_parts(module)
    widths = [parts[0].shape[1], *map(len, parts[1::2])]
    return torch.cat([part.flatten() for part in parts]), widths, "tanh"


def weight_parts(module: nn.Module) -> list[Tensor]:
    """The tensors behind the weights of `compiled_form`, in their order. Zeros stand for an absent bias."""
    if isinstance(module, Perceptron):
        return [module.weights]
    layers = list(cast(Iterable[nn.Linear], module))[::2]
    return [
        part for n in layers for part in (n.weight, n.weight.new_zeros(n.out_features) if n.bias is None else n.bias)
    ]


def jets(module: nn.Module, points: Tensor, orders: Sequence[Sequence[int]]) -> Tensor:
    """The module's derivatives, as (fields, len(orders), points)."""
    form = compiled_form(module)
    return ops.jets(points, *form, orders) if form else reference.derivatives(module, points, orders)


def prepare(
    module: nn.Module, axes: int, fields: int, orders: Sequence[Sequence[int]], seed: int | None = None
) -> None:
    """Size a built-in network. Raise unless the module maps coordinates to fields, with the derivatives needed."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"surrogate must be a torch.nn.Module such as pdejet.MLP([30] * 5), not {module!r}.")
    if isinstance(module, Perceptron) and not module.widths:
        module.build(axes, fields, None if seed is None else torch.Generator().manual_seed(int(seed)))
    points = 2 * torch.rand(64, axes, generator=torch.Generator().manual_seed(0)) - 1
    points = points.to(next(module.parameters(), points))
    wanted = (len(points), fields)
    try:
        with torch.no_grad():
            out = module(points)
    except RuntimeError as error:
        raise ValueError(f"The surrogate must take (points, {points.shape[1]}) coordinates, but: {error}") from error
    if not isinstance(out, Tensor) or out.shape != wanted:
        got = tuple(out.shape) if isinstance(out, Tensor) else type(out).__name__
        raise ValueError(f"The surrogate must return a tensor of shape (points, fields) = {wanted}, but gave {got}.")
    if is_compiled(module):
        return
    with torch.no_grad():
        sizes = jets(module, points, orders).abs().amax((0, 2))
        alone = module(points[: len(points) // 2])
    if not torch.allclose(
        alone, out[: len(alone)], rtol=1e-3, atol=1e-4 * float(out.nan_to_num().abs().max()), equal_nan=True
    ):
        raise ValueError(
            "The surrogate's output at one point is random or depends on others. Remove dropout and batch norm."
        )
    if sizes[0] > 0 and (vanishing := [sum(order) for order, size in zip(orders, sizes, strict=True) if size == 0]):
        raise ValueError(
            f"The surrogate's derivatives of order {min(vanishing)} vanish everywhere, as a ReLU network's do, but the "
            "library needs them. Use a smooth activation such as Tanh, SiLU or Softplus."
        )
