"""Least squares whose normal equations are banded, in time that is linear in their size."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from pdejet.ops._backend import address, launch, register

MOST_COLUMNS = 2**31 - 1


def solve_banded(rows: Tensor, firsts: Tensor, sides: Tensor, size: int, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    """For each column b of `sides`, minimise |Ax − b|² + ridge · |x|². It runs on the CPU, in float64.

    Row r of A has `size` entries. All are zero but rows[r], which begin at column firsts[r].
    rows: (count, width). firsts: int64 (count). sides: (count, problems).
    Returns x (size, problems), the residuals b − Ax, and each row's leverage. There is no gradient.
    """
    return _solve_banded(rows, firsts, sides, size, ridge)


def _empty(rows: Tensor, firsts: Tensor, sides: Tensor, size: int, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    return sides.new_empty(size, sides.shape[1]), sides.new_empty(sides.shape), sides.new_empty(sides.shape[0])


def _run(rows: Tensor, firsts: Tensor, sides: Tensor, size: int, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    matrix = address("rows", rows, (torch.float64,), None, None)
    count, width = rows.shape
    inputs = address("firsts", firsts, (torch.int64,), count), address("sides", sides, (torch.float64,), count, None)
    if not 0 < ridge < math.inf:
        raise ValueError(f"ridge must be finite and above 0, not {ridge}.")
    if not 1 <= width <= size <= MOST_COLUMNS:
        raise ValueError(f"rows has width {width} and size is {size}, but 1 <= width <= size < 2^31 must hold.")
    if rows.device.type != "cpu":
        raise ValueError(f"solve_banded runs on the CPU, but rows is on {rows.device}. Use .cpu().")
    outputs = _empty(rows, firsts, sides, size, ridge)
    addresses = (output.data_ptr() for output in outputs)
    launch(rows, firsts, sides)[0].solve_banded(matrix, *inputs, count, size, width, sides.shape[1], ridge, *addresses)
    return outputs


_solve_banded = register(
    "solve_banded(Tensor rows, Tensor firsts, Tensor sides, int size, float ridge) -> (Tensor, Tensor, Tensor)",
    _run,
    _empty,
)
