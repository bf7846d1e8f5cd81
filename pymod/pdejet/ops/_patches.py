"""The jets' ops over many small networks in one call, on the CPU. `surrogates.batch` has their twins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pdejet.ops._backend import FLOATS, address, core, kernels_for, register
from pdejet.ops._jets import Orders, flat_orders, jets_shape, network_call, weight_count

_PATCHES = "Tensor points, Tensor weights, Tensor sine, Tensor active, int[] widths, int[] orders, int[] starts"


class Perceptrons(NamedTuple):
    """Networks of one shape. Patch p owns the points from starts[p] to starts[p + 1]."""

    points: Tensor  # (points, widths[0])
    weights: Tensor  # (patches, weights)
    sine: Tensor  # bool (patches): sine or tanh
    active: Tensor  # bool (patches): the others are skipped, and get zeros
    widths: Sequence[int]
    orders: Orders
    starts: Sequence[int]

    def arguments(self) -> tuple[Any, ...]:
        return *self[:4], list(self.widths), flat_orders(self.orders, self.widths), list(self.starts)


def patch_jets(patches: Perceptrons) -> Tensor:
    """`jets` of each patch at its own points, as (outputs, channels, points). There is no gradient."""
    return _jets(*patches.arguments())


def patch_backward(patches: Perceptrons, cotangent: Tensor) -> Tensor:
    """`jets_backward` of each patch, as (patches, weights)."""
    return _backward(*patches.arguments(), cotangent)


def patch_curvature(
    patches: Perceptrons, slopes: Tensor, columns: Tensor, start: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Gauss-Newton products of the Jacobians J (weights, points) of residuals, which are never stored.

    slopes (residuals, outputs, channels, points): each residual's derivative by the jets at its point.
    Returns start + Σ J Jᵀ, lower triangles (patches, weights, weights), and columns Jᵀ (patches, residuals, columns,
    weights).
    """
    return _curvature(*patches.arguments(), slopes, columns, start)


def patches_call(
    points: Tensor,
    weights: Tensor,
    sine: Tensor,
    active: Tensor,
    widths: list[int],
    orders: list[int],
    starts: list[int],
) -> Any:
    count = len(starts) - 1
    network = network_call(points, weights, widths, "tanh", orders, count)
    flags = address("sine", sine, (torch.bool,), count), address("active", active, (torch.bool,), count)
    return core.Patches(network, starts, *flags, weight_count(widths))


def _call(name: str, patches: tuple[Any, ...], others: tuple[Tensor, ...], *arguments: int) -> None:
    checked, (kernels, how) = patches_call(*patches), kernels_for(*patches[:4], *others)
    if not kernels.has_patches:
        raise ValueError(f"pdejet::{name} runs on the CPU alone. On {patches[0].device}, call the jets for each patch.")
    getattr(kernels, name)(checked, *arguments, how)


def _shape(patches: tuple[Any, ...]) -> tuple[int, int, int]:
    return jets_shape(patches[0], *patches[4:6])


def _empty_jets(*patches: Any) -> Tensor:
    return patches[0].new_empty(_shape(patches))


def _run_jets(*patches: Any) -> Tensor:
    out = _empty_jets(*patches)
    _call("patch_jets", patches, (), out.data_ptr())
    return out


def _empty_gradients(points: Tensor, weights: Tensor, *_: Any) -> Tensor:
    return weights.new_empty(weights.shape)


def _run_backward(*arguments: Any) -> Tensor:
    patches, cotangent, out = arguments[:-1], arguments[-1], _empty_gradients(*arguments)
    source = address("cotangent", cotangent, (patches[0].dtype,), *_shape(patches))
    _call("patch_backward", patches, (cotangent,), source, out.data_ptr())
    return out


def _empty_products(*arguments: Any) -> tuple[Tensor, Tensor]:
    weights, slopes, columns = arguments[1], arguments[7], arguments[8]
    count, size = weights.shape
    return weights.new_empty(count, size, size), weights.new_empty(count, slopes.shape[0], columns.shape[0], size)


def _run_curvature(*arguments: Any) -> tuple[Tensor, Tensor]:
    patches, (slopes, columns, start) = arguments[:7], arguments[7:]
    address("weights", patches[1], FLOATS, None, None)
    dtype = (patches[0].dtype,)
    by_jets = address("slopes", slopes, dtype, None, *_shape(patches)), len(slopes)
    others = address("columns", columns, dtype, None, len(patches[0])), len(columns)
    lower, coupling = _empty_products(*arguments)
    first = 0 if start is None else address("start", start, dtype, *lower.shape)
    tensors = slopes, columns, lower if start is None else start
    _call("patch_curvature", patches, tensors, *by_jets, *others, first, lower.data_ptr(), coupling.data_ptr())
    return lower, coupling


_jets = register(f"patch_jets({_PATCHES}) -> Tensor", _run_jets, _empty_jets)
_backward = register(f"patch_backward({_PATCHES}, Tensor cotangent) -> Tensor", _run_backward, _empty_gradients)
_curvature = register(
    f"patch_curvature({_PATCHES}, Tensor slopes, Tensor columns, Tensor? start) -> (Tensor, Tensor)",
    _run_curvature,
    _empty_products,
)
