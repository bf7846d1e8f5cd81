"""Cholesky factors of many matrices at once, and what follows from them. A GPU runs the twins. No op has a gradient."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pdejet.ops import reference
from pdejet.ops._backend import FLOATS, address, kernels_for, register


def cholesky(lower: Tensor, diagonals: Tensor) -> Tensor:
    """The factors L of lower (count, size, size) plus diagonals (count, size). Only lower triangles are read.

    Where a matrix is not positive definite, the last entry of its factor is NaN.
    """
    return _cholesky(lower, diagonals)


def substitute(factors: Tensor, sides: Tensor, transposed: bool = False) -> Tensor:
    """L⁻¹, or L⁻ᵀ, times each row of sides (count, rows, size)."""
    return _substitute(factors, sides, transposed)


def inverse_trace(factors: Tensor, lower: Tensor) -> Tensor:
    """tr((L Lᵀ)⁻¹ S) in float64, for the symmetric matrices S whose lower triangles are given."""
    return _inverse_trace(factors, lower)


def _triangles(name: str, matrices: Tensor) -> tuple[int, int, int]:
    address(name, matrices, FLOATS, None, None, None)
    return address(name, matrices, FLOATS, None, *matrices.shape[-1:] * 2), *matrices.shape[:2]  # type: ignore[return-value]


def _run(name: str, inputs: tuple[Any, ...], out: Tensor, *arguments: Any) -> Tensor:
    kernels, how = kernels_for(*inputs[:2])
    if not kernels.has_patches:
        return getattr(reference, name)(*inputs).contiguous()
    getattr(kernels, name)(*arguments, out.data_ptr(), how)
    return out


def _empty_factors(lower: Tensor, diagonals: Tensor) -> Tensor:
    return lower.new_empty(lower.shape)


def _run_cholesky(lower: Tensor, diagonals: Tensor) -> Tensor:
    checked = _triangles("lower", lower), address("diagonals", diagonals, (lower.dtype,), *lower.shape[:2])
    return _run("cholesky", (lower, diagonals), _empty_factors(lower, diagonals), *checked)


def _empty_sides(factors: Tensor, sides: Tensor, transposed: bool) -> Tensor:
    return sides.new_empty(sides.shape)


def _run_substitute(factors: Tensor, sides: Tensor, transposed: bool) -> Tensor:
    matrices, inputs = _triangles("factors", factors), (factors, sides, transposed)
    source = address("sides", sides, (factors.dtype,), len(factors), None, factors.shape[1])
    return _run("substitute", inputs, _empty_sides(*inputs), matrices, source, sides.shape[1], transposed)


def _empty_traces(factors: Tensor, lower: Tensor) -> Tensor:
    return factors.new_empty(factors.shape[0], dtype=torch.float64)


def _run_inverse_trace(factors: Tensor, lower: Tensor) -> Tensor:
    checked = _triangles("factors", factors), address("lower", lower, (factors.dtype,), *factors.shape)
    return _run("inverse_trace", (factors, lower), _empty_traces(factors, lower), *checked)


_cholesky = register("cholesky(Tensor lower, Tensor diagonals) -> Tensor", _run_cholesky, _empty_factors)
_substitute = register(
    "substitute(Tensor factors, Tensor sides, bool transposed) -> Tensor", _run_substitute, _empty_sides
)
_inverse_trace = register("inverse_trace(Tensor factors, Tensor lower) -> Tensor", _run_inverse_trace, _empty_traces)
