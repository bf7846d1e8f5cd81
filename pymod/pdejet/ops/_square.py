"""A matrix times its own transpose, as far as a Cholesky factorisation reads it."""

from __future__ import annotations

from torch import Tensor

from pdejet.ops import reference
from pdejet.ops._backend import FLOATS, address, kernels_for, register


def lower_square(matrix: Tensor) -> Tensor:
    """The lower triangle of matrix · matrixᵀ, with zeros above it. There is no gradient."""
    return _lower_square(matrix)


def _zeros(matrix: Tensor) -> Tensor:
    return matrix.new_zeros(matrix.shape[0], matrix.shape[0])


def _run(matrix: Tensor) -> Tensor:
    source = address("matrix", matrix, FLOATS, None, None)
    kernels, how = kernels_for(matrix)
    if not kernels.has_dense:
        return reference.lower_square(matrix)
    out = _zeros(matrix)
    kernels.add_square(source, *matrix.shape, out.data_ptr(), how)
    return out


_lower_square = register("lower_square(Tensor matrix) -> Tensor", _run, _zeros)
