"""One training step of the paper's model (loss, backward, Adam), in pdejet and in its peers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

import pdejet
from pdejet.ops import reference

Step = Callable[[], Any]
RATE = 1e-4


@dataclass(frozen=True)
class Shape:
    points: int
    width: int
    depth: int
    order: int
    sine: bool = False
    axes: int = 2
    fields: int = 1

    def __str__(self) -> str:
        network = f"{self.depth}x{self.width}-{'siren' if self.sine else 'tanh'}"
        size = "" if self.size == (2, 1) else f"-{self.axes}axes-{self.fields}fields"
        return f"{self.points}-{network}-order{self.order}{size}"

    @property
    def size(self) -> tuple[int, int]:
        return self.axes, self.fields

    @property
    def widths(self) -> list[int]:
        return [self.axes, *[self.width] * self.depth, self.fields]

    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        points = np.random.default_rng(0).uniform(-1, 1, (self.points, self.axes))
        return points, np.sin(3 * points.sum(1, keepdims=True) + np.arange(self.fields))

    def model(self, device: str = "cpu") -> pdejet.Model:
        points, values = self.samples()
        data = pdejet.Data(dict(zip("txyz", points.T, strict=False)), dict(zip("uvw", values.T, strict=False)))
        torch.manual_seed(0)
        network = (pdejet.Siren if self.sine else pdejet.MLP)([self.width] * self.depth)
        return pdejet.Model(data, network, pdejet.Library(2, self.order), device=device)

    def flop(self) -> float:
        """Of the matrix products: four passes where the activations do not fit in cache, and three otherwise."""
        channels = len(self.model().problem.columns.orders)
        passes = 4 if self.points > 2000 else 3
        return passes * 2.0 * channels * self.points * sum(a * b for a, b in pairwise(self.widths))


STANDARD = [Shape(2000, 30, 5, 3), Shape(100_000, 30, 5, 3), Shape(25_000, 50, 8, 4, sine=True)]


def adam_step(module: torch.nn.Module, loss: Callable[[], torch.Tensor]) -> Step:
    optimizer = torch.optim.Adam(module.parameters(), lr=RATE, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def pdejet_step(shape: Shape, device: str = "cpu") -> Step:
    model = shape.model(device)
    if device == "cpu":
        return adam_step(model, model.loss)
    return pdejet.training.Descent(model, torch.optim.Adam(model.parameters(), RATE, fused=True, capturable=True)).step


def autograd_step(shape: Shape, device: str = "cpu") -> Step:
    """The same loss in plain PyTorch, with nested autograd and the normal equations."""
    model = shape.model(device)
    part, columns, size = model.parts[0], model.problem.columns, int(model.mask[0].sum())
    factors = columns.factors.to(device)

    def loss() -> torch.Tensor:
        jets = reference.derivatives(part.surrogate, part.points, columns.orders)
        terms = reference.terms(jets.flatten(0, 1), factors)
        theta, target = terms[:size], terms[size:]
        fixed = theta.detach().double()
        coefficients = torch.linalg.solve_ex(fixed @ fixed.T, fixed @ target.detach().double().T)[0].float()
        return (jets[:, 0] - part.wanted[-shape.fields :]).square().mean() + (
            target - coefficients.T @ theta
        ).square().mean()

    return adam_step(model, loss)


def deepymod_model(shape: Shape) -> Any:
    from deepymod import DeepMoD
    from deepymod.model import constraint, func_approx, library, sparse_estimators

    network = (func_approx.Siren if shape.sine else func_approx.NN)(2, [shape.width] * shape.depth, 1)
    terms = library.Library1D(poly_order=2, diff_order=shape.order)
    return DeepMoD(network, terms, sparse_estimators.Threshold(0.1), constraint.LeastSquares())


def deepymod_step(shape: Shape) -> Step:
    model = deepymod_model(shape)
    points, values = (torch.tensor(array, dtype=torch.float32) for array in shape.samples())

    def loss() -> torch.Tensor:
        prediction, (target,), (theta,) = model(points)
        (coefficients,) = model.constraint_coeffs(scaled=False, sparse=True)
        return (prediction - values).square().mean() + (target - theta @ coefficients).square().mean()

    return adam_step(model, loss)


def jax_step(shape: Shape) -> Step:
    """Taylor mode along x, forward mode along t, and the whole step in one compiled function."""
    import jax
    import jax.numpy as jnp
    from jax.experimental.jet import jet

    points, values = (jnp.asarray(array, jnp.float32) for array in shape.samples())
    flat = jnp.asarray(shape.model().parts[0].surrogate.flat().detach().numpy())
    ends = np.cumsum([n for a, b in pairwise(shape.widths) for n in (a * b, b)])
    pieces = jnp.split(flat, ends[:-1])
    layers = [(w.reshape(len(b), -1).T, b) for w, b in zip(pieces[::2], pieces[1::2], strict=True)]

    def loss(layers: Any, points: Any, values: Any) -> Any:
        def network(x: Any) -> Any:
            for matrix, bias in layers[:-1]:
                x = (jnp.sin if shape.sine else jnp.tanh)(x @ matrix + bias)
            return (x @ layers[-1][0] + layers[-1][1])[:, 0]

        zero = jnp.zeros_like(points)
        u, slopes = jet(network, (points,), ([zero.at[:, 1].set(1), *[zero] * (shape.order - 1)],))
        u_t = jax.jvp(network, (points,), (zero.at[:, 0].set(1),))[1]
        theta = jnp.stack([u**power * slope for power in range(3) for slope in (jnp.ones_like(u), *slopes)])
        gram = theta @ theta.T
        coefficients = jnp.linalg.solve(gram + 1e-6 * jnp.diag(jnp.diag(gram)), theta @ u_t)
        return jnp.mean((u - values[:, 0]) ** 2) + jnp.mean((u_t - jax.lax.stop_gradient(coefficients) @ theta) ** 2)

    @jax.jit
    def update(state: Any, points: Any, values: Any) -> Any:
        layers, mean, square = state
        with jax.default_matmul_precision("highest"):
            gradient = jax.grad(loss)(layers, points, values)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)
        return jax.tree.map(lambda w, m, s: w - RATE * m / (jnp.sqrt(s) + 1e-8), layers, mean, square), mean, square

    states = [(layers, *[jax.tree.map(jnp.zeros_like, layers)] * 2)]

    def step() -> None:
        states[0] = jax.block_until_ready(update(states[0], points, values))

    return step


STEPS = {"pdejet": pdejet_step, "autograd": autograd_step, "deepymod": deepymod_step, "jax": jax_step}
