"""An equation that the networks were trained under, and what its fit says."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from pdejet import ops
from pdejet.discovery import noise
from pdejet.discovery.proposals import lookalikes, propose
from pdejet.library.problem import Problem
from pdejet.training.gauss_newton import GaussNewton
from pdejet.training.patch import Tangent

STEADY_DAMPING = 1e-6  # the same for all candidates, so that their freedom can be compared
MOST_ROWS = 20_000
TWIN = 0.03  # a relative residual


@dataclass(eq=False)
class Candidate:
    problem: Problem
    fit: GaussNewton
    freedom: float  # parameters of the networks that the samples determine
    # The cost by all allowed coefficients, with the weights following. None if the refit was abandoned before the
    # equation was fully enforced; the cost is then a lower bound.
    quadratic: tuple[Tensor, Tensor] | None

    @staticmethod
    def of(problem: Problem, fit: GaussNewton) -> Candidate:
        blocks = [fit.eliminate(Tangent(state, fit.mix), STEADY_DAMPING, problem.allowed) for state in fit.states]
        return Candidate(problem, fit, sum(block.freedom() for block in blocks), fit.reduced(blocks, problem.allowed))

    def __post_init__(self) -> None:
        assert self.fit.equation is not None
        self.mask = self.fit.equation.mask
        self.size = int(self.mask.sum())
        self.cost = self.fit.misfit + self.fit.violation
        self.fit.forget()

    @cached_property
    def proposals(self) -> list[tuple[float, Tensor]]:
        """Good masks of each size, with the change of cost that each is expected to bring."""
        return propose(self.problem, self.mask, self.fit.coefficients, *self.quadratic) if self.quadratic else []

    @cached_property
    def lookalikes(self) -> list[Tensor]:
        return lookalikes(self.problem, self.fit.gram, self.mask)

    @cached_property
    def pattern(self) -> float:
        """The part of the misfit that is not noise: what freed networks would remove, or what neighbours share, beyond
        four standard deviations of chance."""
        states = self.fit.states
        gain, freedom = map(sum, zip(*map(noise.release, states), strict=True))
        loose = max(freedom - self.freedom, 0)
        pairs = [(*noise.correlation(state), state.misfit) for state in states]
        shared = sum(alike * misfit for alike, _, misfit in pairs)
        chance = math.sqrt(sum(misfit**2 / count for _, count, misfit in pairs))
        return max(gain - loose - 4 * math.sqrt(2 * loose + 1), shared - 4 * chance, 0)

    def rows(self) -> list[Tensor]:
        """For each patch, the rows of the library at its samples; at an even share of them if there are many."""
        share = MOST_ROWS / sum(len(patch.inputs) for patch in self.fit.patches)
        found = []
        for state in self.fit.states:
            patch = state.patch
            points = patch.inputs[: math.ceil(share * len(patch.inputs))]
            found.append(patch.rows(patch.jets(state.weights, points), points, points.new_ones(len(points)).double()))
        return found

    def is_twin(self, other: Candidate) -> bool:
        """Whether, on either surface, the other's terms reproduce each of these terms that it lacks."""
        equations, lacking = (self.mask & ~other.mask).nonzero().T.contiguous()
        return any(
            (ops.solve(gram, other.mask[equations], lacking)[1] < TWIN**2 * gram.diagonal()[lacking]).all()
            for gram in (self.fit.gram, other.fit.gram)
        )
