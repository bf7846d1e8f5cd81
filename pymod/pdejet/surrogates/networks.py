"""The built-in surrogates: perceptrons whose derivatives come from the compiled core."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral

import torch
from torch import Tensor, nn

from pdejet import ops
from pdejet.ops import reference


class Perceptron(nn.Module):
    """A perceptron with the given hidden widths. `Model` gives it its inputs and outputs, through `build`.

    All weights are one flat parameter, laid out as `ops.jets` takes them: a step then costs the optimiser one tensor.
    """

    activation: str

    def __init__(self, hidden: Sequence[int]) -> None:
        super().__init__()
        if not isinstance(hidden, Sequence) or not all(isinstance(n, Integral) and n > 0 for n in hidden):
            raise ValueError(f"hidden must list the width of each layer, such as [30] * 5, but is {hidden!r}.")
        self.hidden = [int(n) for n in hidden]
        self.widths: list[int] = []
        self.weights = nn.Parameter(torch.empty(0))

    def build(self, inputs: int, outputs: int, generator: torch.Generator | None = None) -> None:
        """Size the network and draw its weights."""
        self.widths = [inputs, *self.hidden, outputs]
        parts = []
        for layer, (fan_in, fan_out) in enumerate(pairwise(self.widths)):
            for size, bound in zip((fan_in * fan_out, fan_out), self._bounds(layer, fan_in), strict=True):
                parts.append(torch.empty(size).uniform_(-bound, bound, generator=generator))
        self.weights.data = torch.cat(parts).to(self.weights)

    def flat(self) -> Tensor:
        """The weights that the layers apply."""
        return self.weights

    def forward(self, points: Tensor) -> Tensor:
        if not self.widths:
            raise RuntimeError("This network has no size yet. Pass it to pdejet.Model, or call build(inputs, outputs).")
        return reference.perceptron(points, self.flat(), self.widths, self.activation)

    def extra_repr(self) -> str:
        return str(self.hidden)

    def _bounds(self, layer: int, fan_in: int) -> tuple[float, float]:
        """The largest initial weight and bias of a layer."""
        return fan_in**-0.5, fan_in**-0.5


class MLP(Perceptron):
    """A tanh network, initialised like `torch.nn.Linear`. `MLP([30] * 5)` is the paper's."""

    activation = "tanh"


class Siren(Perceptron):
    """A network of layers sin(ω (W x + b)) (Sitzmann et al. 2020), for fields with many oscillations.

    first_omega is the ω of the first layer, and omega that of the other hidden layers.
    """

    activation = "sin"
    gains: Tensor

    def __init__(self, hidden: Sequence[int], *, first_omega: float = 30.0, omega: float = 30.0) -> None:
        super().__init__(hidden)
        self.first_omega, self.omega = first_omega, omega
        self.register_buffer("gains", torch.empty(0), persistent=False)

    def build(self, inputs: int, outputs: int, generator: torch.Generator | None = None) -> None:
        super().build(inputs, outputs, generator)
        gains = [*[self.first_omega, *[self.omega] * len(self.hidden)][: len(self.hidden)], 1.0]
        sizes = [ops.weight_count(pair) for pair in pairwise(self.widths)]
        self.gains = torch.tensor(gains).repeat_interleave(torch.tensor(sizes)).to(self.weights)

    def flat(self) -> Tensor:
        return self.weights * self.gains

    def _bounds(self, layer: int, fan_in: int) -> tuple[float, float]:
        return math.sqrt(6 / fan_in) / self.omega if layer else 1 / fan_in, fan_in**-0.5
