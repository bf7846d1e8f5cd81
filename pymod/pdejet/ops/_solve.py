"""Many masked least-squares problems on one Gram matrix."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from pdejet.ops._backend import FLOATS, address, launch, register


def solve(gram: Tensor, masks: Tensor, targets: Tensor, ridge: float = 0.0) -> tuple[Tensor, Tensor]:
    """For each problem, minimise |target − Θc|² + ridge · Σ |Θ_k|² c_k² over the columns in its mask.

    gram: (terms, terms). masks: bool (problems, terms). targets: int64 (problems), the column to explain.
    Returns the coefficients (problems, terms) and the minima (problems). The arithmetic is in float64. A column that is
    zero, or within 1e-6 of the span of the others, gets the coefficient 0. There is no gradient: at the minimum, the
    objective's gradient by Θ is the one with the coefficients held fixed, which `combine` gives.
    """
    return _solve(gram, masks, targets, ridge)


def _empty(gram: Tensor, masks: Tensor, targets: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    return gram.new_empty(masks.shape), gram.new_empty(targets.shape)


def _run(gram: Tensor, masks: Tensor, targets: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    if not 0 <= ridge < math.inf:
        raise ValueError(f"ridge must be finite and at least 0, not {ridge}.")
    chosen = address("masks", masks, (torch.bool,), None, None)
    count, size = masks.shape
    address("gram", gram, FLOATS, size, size)
    wanted = address("targets", targets, (torch.int64,), count)
    double = gram.double()
    coefficients, minima = _empty(double, masks, targets, ridge)
    outputs = coefficients.data_ptr(), minima.data_ptr()
    backend, how = launch(gram, masks, targets)
    backend.solve(double.data_ptr(), chosen, wanted, size, count, ridge, *outputs, how)
    return (coefficients, minima) if double is gram else (coefficients.to(gram.dtype), minima.to(gram.dtype))


_solve = register("solve(Tensor gram, Tensor masks, Tensor targets, float ridge) -> (Tensor, Tensor)", _run, _empty)
