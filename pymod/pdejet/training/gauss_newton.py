"""Levenberg-Marquardt steps on the weights of several patches and the coefficients that they share.

Patches meet only through the coefficients, so the normal equations are block-diagonal with a thin border. Each patch
is factorised alone and eliminated; what is left is a small quadratic in the coefficients. The cost of a step is linear
in the number of patches.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.checkpoint import Checkpoint
from pdejet.training.patch import Patch, State, Tangent

CORRECTIONS = 5
RETRIES = 6
LEAST_DAMPING = 1e-7  # The curvature is summed in float32.
DAMPING_FACTORS = ((0.1, 0.25), (0.3, 0.5), (0.5, 1), (1, 2))  # by the share of the promised gain that did not come


@dataclass(frozen=True)
class Equation:
    """The cost Σₑ stiffness[e] · mean ((base[e] − ξ[e]) · columns)² + Σ shrinkage · ξ², for ξ in `mask`."""

    base: Tensor
    mask: Tensor
    stiffness: Tensor
    shrinkage: Tensor

    def mix(self, coefficients: Tensor) -> Tensor:
        return (self.base - coefficients) * self.stiffness.sqrt()[:, None]

    def prior(self, coefficients: Tensor) -> float:
        return float((self.shrinkage * coefficients.square()).sum())

    def quadratic(self, gram: Tensor, coefficients: Tensor, free: Tensor) -> tuple[Tensor, Tensor]:
        """Half the Hessian and minus half the gradient of that cost by the coefficients in `free`."""
        blocks = [stiffness * gram[row][:, row] for stiffness, row in zip(self.stiffness, free, strict=True)]
        descent = self.stiffness[:, None] * ((self.base - coefficients) @ gram) - self.shrinkage * coefficients
        return torch.block_diag(*blocks) + self.shrinkage[free].diag(), descent[free]

    def solve(self, gram: Tensor) -> Tensor:
        """The least-squares coefficients."""
        zero = torch.zeros_like(self.base)
        return zero.masked_scatter(self.mask, minimiser(*self.quadratic(gram, zero, self.mask)))


def bordered(hessian: Tensor, descent: Tensor, value: float) -> Tensor:
    """The Gram matrix, target last, whose squared residual is value − 2 descent·x + x·hessian·x."""
    gram = hessian.new_full((len(descent) + 1,) * 2, value)
    gram[:-1, :-1], gram[-1, :-1], gram[:-1, -1] = hessian, descent, descent
    return gram


def minimiser(hessian: Tensor, descent: Tensor) -> Tensor:
    size = len(descent)
    columns = torch.arange(size + 1, device=descent.device)
    return ops.solve(bordered(hessian, descent, 0.0), columns[None] < size, columns[size:])[0][0, :-1]


class Elimination:
    """One patch's damped normal equations, factorised, with its weights solved for in terms of the coefficients."""

    def __init__(self, tangent: Tangent, pull: Tensor, coupling: Tensor, damping: float) -> None:
        self.tangent = tangent
        # Halfway, in logarithms, between damping all weights alike and each by its own curvature.
        diagonal = tangent.curvature.diagonal()
        size = (diagonal.mean() * (diagonal + 1e-3 * diagonal.mean())).sqrt()
        while True:
            matrix = tangent.curvature.clone()
            matrix.diagonal().add_(damping * size + tangent.state.patch.decay)
            self.factor, failed = torch.linalg.cholesky_ex(matrix)
            if not failed:
                break
            if not damping < 1e6:
                raise FloatingPointError(
                    "The fit diverged: its curvature is not finite. Check the library's functions."
                )
            damping = max(4 * damping, torch.finfo(matrix.dtype).eps)
        self.damping, self.added = damping, (damping * size).float()
        whitened = self.whiten(torch.cat([pull[:, None], coupling], dim=1)).double()
        self.gradient, self.coupling = whitened[:, 0], whitened[:, 1:]

    def whiten(self, sides: Tensor) -> Tensor:
        """L⁻¹ sides, for the factor L."""
        return torch.linalg.solve_triangular(self.factor, sides.to(self.factor.dtype), upper=False)

    def steps(self, whitened: Tensor) -> Tensor:
        """L⁻ᵀ whitened, as rows."""
        return torch.linalg.solve_triangular(self.factor.mT, whitened.to(self.factor.dtype), upper=True).T.float()

    def freedom(self) -> float:
        """How many parameters the samples, and not the prior or the equation, determine."""
        products = torch.cholesky_inverse(self.factor.double()).mT * self.tangent.data
        return max(float(2 * products.sum() - products.trace()), 0.0)  # Rounding can overshoot.


class GaussNewton:
    """A fit in progress. With no equation, the patches are fitted to their samples alone."""

    def __init__(
        self,
        states: Sequence[State],
        equation: Equation | None = None,
        damping: float = 1e-2,
        journal: Checkpoint | None = None,
    ) -> None:
        self.states = list(states)
        self.damping = [damping] * len(self.states)
        self.gain = math.inf  # of the last step
        self.journal = journal
        self._blocks: list[Elimination] | Callable[[], list[Elimination]] = []
        self.constrain(equation)

    @property
    def patches(self) -> list[Patch]:
        return [state.patch for state in self.states]

    @property
    def gram(self) -> Tensor:
        return torch.stack([state.gram for state in self.states]).sum(0).cpu()

    @property
    def misfit(self) -> float:
        return sum(state.misfit for state in self.states)

    @property
    def violation(self) -> float:
        return sum(state.violation(self.mix) for state in self.states)

    @property
    def blocks(self) -> list[Elimination]:
        """The factorisations of the last step. For one that came from the journal, they are made only if asked for."""
        if callable(self._blocks):
            self._blocks = self._blocks()
        return self._blocks

    def forget(self) -> None:
        """Free the memory of `blocks`."""
        self._blocks = []

    @property
    def effort(self) -> float:
        """The cost of a step, where that of one patch of 500 weights is 1."""
        return sum((state.moved_count / 500) ** 2 for state in self.states)

    def fork(self) -> GaussNewton:
        return copy(self)

    def repatch(self, patches: Sequence[Patch]) -> None:
        """Keep the weights, under new noise levels, priors or nodes."""
        self.states = [patch.at(state.weights) for patch, state in zip(patches, self.states, strict=True)]
        self.constrain(self.equation)

    def constrain(self, equation: Equation | None) -> None:
        """Set the equation, and its coefficients by least squares."""
        self.equation, self.cost = equation, 0.0
        self.mix: Tensor | None = None
        if equation is not None:
            self.coefficients = equation.solve(self.gram)
            self.mix, self.cost = self._mix(self.coefficients), equation.prior(self.coefficients)
        self.cost += sum(state.cost(self.mix) for state in self.states)

    def eliminate(self, tangent: Tangent, damping: float, free: Tensor | None) -> Elimination:
        """`free` says which coefficients may move."""
        pull = tangent.pull(tangent.state, self.mix)
        coupling = [pull.new_empty(len(pull), 0)]
        if self.equation is not None and free is not None:
            sizes = self.equation.stiffness.sqrt().tolist()
            coupling = [size * block[:, row] for size, block, row in zip(sizes, tangent.coupling, free, strict=True)]
        return Elimination(tangent, pull, torch.cat(coupling, dim=1), damping)

    def reduced(self, blocks: Iterable[Elimination], free: Tensor) -> tuple[Tensor, Tensor]:
        """`Equation.quadratic`, once the weights are allowed to follow the coefficients."""
        assert self.equation is not None
        hessian, descent = self.equation.quadratic(self.gram, self.coefficients, free)
        for block in blocks:
            hessian = hessian - (block.coupling.T @ block.coupling).cpu()
            descent = descent - (block.coupling.T @ block.gradient).cpu()
        return hessian, descent

    def step(self) -> None:
        before = self.fork()
        before.forget()
        if self.journal and (entry := self.journal.recall(self.cost)):
            (used, self.damping), weights = entry[0].tolist(), torch.from_numpy(entry[1])
            self._blocks = lambda: before._factorise(before._tangents(), used)
            self.states = [state.patch.at(w.to(state.weights)) for state, w in zip(self.states, weights, strict=True)]
            self.constrain(self.equation)
        else:
            self._descend()
            if self.journal:
                damping = np.array([[block.damping for block in self.blocks], self.damping])
                weights = torch.stack([state.weights for state in self.states])
                self.journal.append(before.cost, [damping, weights.cpu().numpy()])
        self.gain = before.cost - self.cost

    def _tangents(self) -> list[Tangent]:
        return [Tangent(state, self.mix) for state in self.states]

    def _factorise(self, tangents: Sequence[Tangent], damping: Sequence[float]) -> list[Elimination]:
        free = None if self.equation is None else self.equation.mask
        return [self.eliminate(*pair, free) for pair in zip(tangents, damping, strict=True)]

    def _descend(self) -> None:
        self.forget()
        tangents = self._tangents()
        for _ in range(RETRIES):
            self._blocks = self._factorise(tangents, self.damping)
            trial = self._trial()
            if trial.cost < self.cost:
                vars(self).update(vars(trial))
                return
            self.damping = [max(new, 3 * old.damping) for new, old in zip(trial.damping, self.blocks, strict=True)]

    def _mix(self, coefficients: Tensor) -> Tensor:
        assert self.equation is not None
        return self.equation.mix(coefficients).to(self.states[0].weights.device)

    def _trial(self) -> GaussNewton:
        change, mix = torch.empty(0, dtype=torch.float64), None
        if (equation := self.equation) is not None:
            hessian, descent = self.reduced(self.blocks, equation.mask)
            rounding = 1e-6 * equation.quadratic(self.gram, self.coefficients, equation.mask)[0].diagonal()
            change = minimiser(hessian + rounding.diag(), descent)
            mix = self._mix(self.coefficients + torch.zeros_like(equation.base).masked_scatter(equation.mask, change))
        trial = self.fork()
        moved = [self._move(block, change.to(block.coupling), mix) for block in self.blocks]
        trial.states, trial.damping = [state for state, _ in moved], [damping for _, damping in moved]
        trial.constrain(equation)
        return trial

    def _move(self, block: Elimination, change: Tensor, mix: Tensor | None) -> tuple[State, float]:
        """Step one patch, and adapt its damping to how much of the promised gain came.

        A network's valleys are curved, so a straight step climbs their side. Evaluations cost far less than a
        factorisation: the step is bent back by chord iterations on the same factor, with Anderson mixing.
        """
        tangent, start = block.tangent, block.tangent.state
        whitened = block.coupling @ change - block.gradient
        step = block.steps(whitened[:, None])[0]
        expected = start.cost(mix) - float(whitened @ whitened) - float(block.added * step @ step)
        promised = abs(start.cost(self.mix) - expected) + 1e-9
        best = now = start.patch.at(tangent.shifted(start.weights, step))
        pulls, targets = [], []
        for _ in range(CORRECTIONS):
            if not 0.1 * promised < best.cost(mix) - expected < math.inf:
                break
            pull = tangent.pull(now, mix) + block.added * (now.weights - start.weights)[tangent.moved]
            pull = block.whiten(pull[:, None])
            pulls.append(pull.double())
            targets.append(tangent.shifted(now.weights, -block.steps(pull)[0]))
            now = start.patch.at(_anderson(torch.cat(pulls, dim=1)) @ torch.stack(targets))
            if now.cost(mix) < best.cost(mix):
                best = now
            elif len(pulls) > 1:
                break
        shortfall = (best.cost(mix) - expected) / promised
        factor = next((factor for most, factor in DAMPING_FACTORS if shortfall < most), 4)
        return best if best.cost(mix) < start.cost(mix) else start, max(block.damping * factor, LEAST_DAMPING)


def _anderson(pulls: Tensor) -> Tensor:
    """The weights, summing to 1, of the shortest combination of the columns."""
    gram = pulls.T @ pulls
    weights = torch.linalg.solve_ex(gram + 1e-6 * gram.diagonal().diag(), gram.new_ones(len(gram)))[0]
    return (weights / weights.sum()).float()
