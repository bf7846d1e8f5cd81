"""Matrix products on the core's threads, which skip the zeros outside a band."""

from __future__ import annotations

from torch import Tensor

from pdejet.ops import reference
from pdejet.ops._backend import FLOATS, is_tracing, kernels_for


def product(left: Tensor, right: Tensor, out: Tensor | None = None, *, is_added: bool = False) -> Tensor:
    """left @ right, for two matrices, or for a matrix and a stack of them on the right.

    It is written to `out`, or added to it. Each of its rows must be dense, and it must not overlap the factors.
    """
    if left.dim() != 2 or right.dim() not in (2, 3) or left.shape[1] != right.shape[-2]:
        raise ValueError(f"Shapes {tuple(left.shape)} and {tuple(right.shape)} are not those of a matrix product.")
    shape = (*right.shape[:-2], left.shape[0], right.shape[-1])
    if out is None:
        out, is_added = right.new_empty(shape), False
    if left.dtype not in FLOATS or not left.dtype == right.dtype == out.dtype:
        raise TypeError(f"The dtypes are {left.dtype}, {right.dtype} and {out.dtype}; convert all to one float type.")
    if out.shape != shape or (out.stride(-1) != 1 and shape[-1] > 1):
        raise ValueError(f"out must have shape {shape} and dense rows, not {tuple(out.shape)} and {out.stride()}.")
    kernels, how = kernels_for(left, right, out)
    if not kernels.has_dense or left.requires_grad or right.requires_grad or out.requires_grad or is_tracing():
        return reference.product(left, right, out, is_added=is_added)
    left, right = left.resolve_neg(), (right if 1 in right.stride()[-2:] else right.contiguous()).resolve_neg()
    sizes = right.shape[0] if right.dim() == 3 else 1, *left.shape, shape[-1]
    kernels.product(_matrices(left), _matrices(right), _matrices(out), *sizes, is_added, how)
    return out


def _matrices(tensor: Tensor) -> tuple[int, ...]:
    """The address, and the steps between matrices, rows and columns."""
    return tensor.data_ptr(), *(0, *tensor.stride())[-3:]
