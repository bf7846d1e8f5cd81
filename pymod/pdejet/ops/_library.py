"""Library terms, each a product of rows of one (rows, points) matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pdejet.ops._backend import FLOATS, address, register, run


def factor_table(products: Sequence[Sequence[int]]) -> Tensor:
    """The int32 table (terms, most factors) of row numbers that the ops below take, padded with -1."""
    depth = max(map(len, products), default=0)
    padded = [[*rows, *[-1] * (depth - len(rows))] for rows in products]
    return torch.tensor(padded, dtype=torch.int32).reshape(len(products), depth)


def combine(rows: Tensor, factors: Tensor, mix: Tensor) -> Tensor:
    """mix (sums, terms) times the terms, as (sums, points), without storing the terms: an equation's residual."""
    return _combine(rows, factors, mix)


def combine_backward(rows: Tensor, factors: Tensor, mix: Tensor, cotangent: Tensor) -> Tensor:
    """The gradient of sum(cotangent * combine(...)) by the rows."""
    return _combine_backward(rows, factors, mix, cotangent)


def terms(rows: Tensor, factors: Tensor) -> Tensor:
    """The terms themselves, as (terms, points)."""
    return _combine(rows, factors, _identity(rows, factors))


def gram(rows: Tensor, factors: Tensor) -> Tensor:
    """The float64 matrix (terms, terms) of the terms' inner products, without storing the terms."""
    return _gram(rows, factors)


def _identity(rows: Tensor, factors: Tensor) -> Tensor:
    return torch.eye(factors.shape[0], dtype=rows.dtype, device=rows.device)


def terms_call(rows: Tensor, factors: Tensor) -> tuple[int, ...]:
    return (
        address("rows", rows, FLOATS, None, None),
        address("factors", factors, (torch.int32,), None, None),
        rows.shape[0],
        *factors.shape,
        rows.shape[1],
    )


def mix_call(rows: Tensor, factors: Tensor, mix: Tensor) -> tuple[int, int]:
    return address("mix", mix, (rows.dtype,), None, factors.shape[0]), mix.shape[0]


def _empty_sums(rows: Tensor, factors: Tensor, mix: Tensor) -> Tensor:
    return rows.new_empty(mix.shape[0], rows.shape[1])


def _run_combine(rows: Tensor, factors: Tensor, mix: Tensor) -> Tensor:
    arguments = terms_call(rows, factors), *mix_call(rows, factors, mix)
    out = _empty_sums(rows, factors, mix)
    run("combine", (rows, factors, mix), *arguments, out.data_ptr())
    return out


def _empty_rows(rows: Tensor, *_: Tensor) -> Tensor:
    return rows.new_empty(rows.shape)


def run_combine_backward(rows: Tensor, factors: Tensor, mix: Tensor, cotangent: Tensor) -> Tensor:
    arguments = terms_call(rows, factors), *mix_call(rows, factors, mix)
    source = address("cotangent", cotangent, (rows.dtype,), mix.shape[0], rows.shape[1])
    out = _empty_rows(rows)
    run("combine_backward", (rows, factors, mix, cotangent), *arguments, source, out.data_ptr())
    return out


def _empty_gram(rows: Tensor, factors: Tensor) -> Tensor:
    return rows.new_empty(factors.shape[0], factors.shape[0], dtype=torch.float64)


def _run_gram(rows: Tensor, factors: Tensor) -> Tensor:
    checked = terms_call(rows, factors)
    out = _empty_gram(rows, factors)
    run("gram", (rows, factors), checked, out.data_ptr())
    return out


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate_combine(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
    rows, factors, mix = ctx.saved_tensors
    by_rows = _combine_backward(rows, factors, mix, cotangent.contiguous()) if ctx.needs_input_grad[0] else None
    by_mix = cotangent @ terms(rows, factors).T if ctx.needs_input_grad[2] else None
    return by_rows, None, by_mix


def _differentiate_gram(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None]:
    rows, factors = ctx.saved_tensors
    by_terms = _combine(rows, factors, (cotangent + cotangent.T).to(rows.dtype).contiguous())
    return _combine_backward(rows, factors, _identity(rows, factors), by_terms), None


_TERMS = "Tensor rows, Tensor factors"
_combine = register(
    f"combine({_TERMS}, Tensor mix) -> Tensor", _run_combine, _empty_sums, _differentiate_combine, _save
)
_combine_backward = register(
    f"combine_backward({_TERMS}, Tensor mix, Tensor cotangent) -> Tensor", run_combine_backward, _empty_rows
)
_gram = register(f"gram({_TERMS}) -> Tensor", _run_gram, _empty_gram, _differentiate_gram, _save)
