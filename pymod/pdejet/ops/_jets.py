"""A perceptron's value and derivatives, pushed through all layers at once (Taylor mode)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise, product
from typing import Any

import torch
from torch import Tensor

from pdejet.ops._backend import FLOATS, address, core, is_tracing, kernels_for, launch, register, run

Orders = Sequence[Sequence[int]]
_NETWORK = "Tensor points, Tensor weights, int[] widths, str activation, int[] orders"
_SPARE: dict[str, Tensor] = {}  # The last record's memory. Faulting in new pages would cost what a record saves.


def closure(orders: Iterable[Sequence[int]]) -> list[tuple[int, ...]]:
    """The given multi-indices and all those below them, in the order that `jets` runs fastest on."""
    below = {lower for order in orders for lower in product(*(range(n + 1) for n in order))}
    return sorted(below, key=lambda order: (sum(order), order))


def weight_count(widths: Sequence[int]) -> int:
    """The number of weights and biases in a perceptron with these widths, input and output included."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


def jets(points: Tensor, weights: Tensor, widths: Sequence[int], activation: str, orders: Orders) -> Tensor:
    """Derivatives of a perceptron, as (outputs, len(orders), points). Differentiable once, by `weights`.

    points: (points, widths[0]).
    weights: flat; for each layer, its (outputs, inputs) matrix and then its bias.
    activation: "tanh" or "sin", after every layer but the last.
    orders: multi-indices, each after all those below it; see `closure`.
    """
    return _jets(points, weights, widths, activation, flat_orders(orders, widths))


def jets_backward(
    points: Tensor, weights: Tensor, widths: Sequence[int], activation: str, orders: Orders, cotangent: Tensor
) -> Tensor:
    """The gradient of sum(cotangent * jets) by the weights."""
    return _backward(points, weights, widths, activation, flat_orders(orders, widths), cotangent)


def jets_jacobian(
    points: Tensor, weights: Tensor, widths: Sequence[int], activation: str, orders: Orders, cotangent: Tensor
) -> Tensor:
    """The same gradient for each point on its own, as (weights, points)."""
    return _jacobian(points, weights, widths, activation, flat_orders(orders, widths), cotangent)


def flat_orders(orders: Orders, widths: Sequence[int]) -> list[int]:
    if widths and set(map(len, orders)) - {widths[0]}:
        raise ValueError(f"Each multi-index in orders must have {widths[0]} entries, one for each coordinate.")
    return list(chain.from_iterable(orders))


def network_call(
    points: Tensor, weights: Tensor, widths: list[int], activation: str, orders: list[int], *batch: int
) -> Any:
    if len(widths) < 2 or min(widths) < 1:
        raise ValueError(f"widths must be positive and include the input and the output, but are {widths}.")
    if activation not in ("tanh", "sin"):
        raise ValueError(f"activation must be 'tanh' or 'sin', not {activation!r}.")
    return core.Network(
        address("points", points, FLOATS, None, widths[0]),
        address("weights", weights, (points.dtype,), *batch, weight_count(widths)),
        points.shape[0],
        widths,
        activation == "sin",
        orders,
    )


def jets_shape(points: Tensor, widths: list[int], orders: list[int]) -> tuple[int, int, int]:
    return widths[-1], len(orders) // widths[0], points.shape[0]


def _empty_jets(points: Tensor, weights: Tensor, widths: list[int], activation: str, orders: list[int]) -> Tensor:
    return points.new_empty(jets_shape(points, widths, orders))


def _run_jets(points: Tensor, weights: Tensor, widths: list[int], activation: str, orders: list[int]) -> Tensor:
    network = network_call(points, weights, widths, activation, orders)
    out = _empty_jets(points, weights, widths, activation, orders)
    run("jets", (points, weights), network, 0, out.data_ptr())
    return out


def _register_pull_back(name: str, per_point: bool) -> Any:
    def empty(points: Tensor, weights: Tensor, *_: Any) -> Tensor:
        return weights.new_empty(weights.shape + points.shape[:per_point])

    def kernel(
        points: Tensor, weights: Tensor, widths: list[int], kind: str, orders: list[int], cotangent: Tensor
    ) -> Tensor:
        network = network_call(points, weights, widths, kind, orders)
        source = address("cotangent", cotangent, (points.dtype,), *jets_shape(points, widths, orders))
        out = empty(points, weights)
        run(name, (points, weights, cotangent), network, 0, source, out.data_ptr())
        return out

    return register(f"{name}({_NETWORK}, Tensor cotangent) -> Tensor", kernel, empty)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.settings = inputs[2:]


def run_recording(
    ctx: Any, points: Tensor, weights: Tensor, widths: list[int], activation: str, orders: list[int]
) -> Tensor:
    """Also record the activations for `pull_back`, where the kernels find that quicker than recomputing them."""
    network, (kernels, how) = network_call(points, weights, widths, activation, orders), kernels_for(points, weights)
    out, record = _empty_jets(points, weights, widths, activation, orders), None
    if size := kernels.record_bytes(network):
        record = _SPARE.pop("record", None)
        if record is None or record.numel() < size:
            record = points.new_empty(size, dtype=torch.uint8)
        ctx.recorded = kernels, record
    kernels.jets(network, 0 if record is None else record.data_ptr(), out.data_ptr(), how)
    _save(ctx, (points, weights, widths, activation, orders), out)
    return out


def pull_back(ctx: Any, points: Tensor, weights: Tensor, cotangent: Tensor) -> Tensor:
    """The gradient by the weights of the jets that `run_recording` gave."""
    recorded = vars(ctx).pop("recorded", None)  # A second backward pass recomputes.
    if recorded is None or type(cotangent) is not Tensor or torch.is_grad_enabled() or is_tracing():
        return _backward(points, weights, *ctx.settings, cotangent)
    (kernels, record), gradient = recorded, torch.empty_like(weights)
    network, how = network_call(points, weights, *ctx.settings), launch(points, weights, cotangent)[1]
    source = address("cotangent", cotangent, (points.dtype,), *jets_shape(points, *ctx.settings[::2]))
    kernels.jets_backward(network, record.data_ptr(), source, gradient.data_ptr(), how)
    _SPARE["record"] = record
    return gradient


def _differentiate(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
    if ctx.needs_input_grad[0]:
        raise NotImplementedError(
            "pdejet::jets has no gradient by the points. Detach them, and ask for the derivative in `orders`."
        )
    points, weights = ctx.saved_tensors
    return None, pull_back(ctx, points, weights, cotangent.contiguous()), None, None, None


_jets = register(f"jets({_NETWORK}) -> Tensor", _run_jets, _empty_jets, _differentiate, _save, run_recording)
_backward = _register_pull_back("jets_backward", per_point=False)
_jacobian = _register_pull_back("jets_jacobian", per_point=True)
