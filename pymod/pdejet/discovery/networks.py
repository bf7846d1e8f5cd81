"""Evidence from networks that are refitted under each equation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.discovery.enforcing import Enforcer, effort, is_strained, is_tested, opened
from pdejet.discovery.evidence import Estimate, Evidence
from pdejet.discovery.survey import Surveyed
from pdejet.fitting import laplace, noise
from pdejet.fitting.blocks import Quadrature, Terms
from pdejet.fitting.collocation import collocated
from pdejet.fitting.equation import definite
from pdejet.fitting.objective import State
from pdejet.fitting.patches import Setup, balanced, pieces
from pdejet.fitting.solver import Solver, Stop
from pdejet.library.problem import Problem
from pdejet.results.surface import Piece
from pdejet.tuning import TUNING

MOST_ROWS = 20_000  # samples that a user's estimator sees


class Fit(NamedTuple):
    """`Evidence.fit`. Every rank has all the pieces, so that an interrupted search needs no more from the others."""

    state: State
    pieces: list[list[Piece]]
    volume: float  # the sum of the quadrature weights
    is_tested: bool  # whether the sensors or frames are enough, and close enough, to refute the equation


@dataclass
class Networks:
    """A `Source`."""

    allowed: Tensor
    enforcer: Enforcer
    count: int
    effort: float
    opening: Evidence
    patience: float = math.inf

    @staticmethod
    def of(problem: Problem, setup: Setup, solver: Solver, surveyed: Sequence[Surveyed]) -> Networks:
        parts = [item.part._replace(damping=TUNING.restart_damping) for item in surveyed]
        edf = float(setup.ranks.add(np.array([sum(item.edf for item in surveyed)], float))[0])
        state = State.of(balanced(parts, setup), setup)
        state = collocated(state.with_noise(noise.pooled(state, edf)))
        problem.columns.require_finite(torch.where(state.undefined() > 0, torch.nan, state.whole_gram))
        state, enforcer = opened(problem, solver, state)
        return Networks(
            problem.allowed, enforcer, state.objective.samples, effort(state), _expanded(state, problem.allowed)
        )

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        state = self.enforcer.moved(origin.fit.state, mask, bound)
        return _evidence(state) if state.evidence > bound else _expanded(state, self.allowed)

    def matured(self, evidence: Evidence) -> Evidence:
        return _expanded(self.enforcer.matured(evidence.fit.state, evidence.mask).state, self.allowed)

    def pattern(self, evidence: Evidence) -> float:
        """What freed networks would remove from the misfit, or what neighbours share of it, beyond chance."""
        state: State = evidence.fit.state
        (gain, edf), (alike, pairs) = laplace.released(state), noise.correlations(state)
        misfits, loose = state.misfits.cpu().numpy(), max(edf - evidence.edf, 0)
        shared, variance = state.objective.setup.ranks.add(np.array([alike @ misfits, (misfits**2 / pairs).sum()]))
        return max(gain - loose - TUNING.chance * math.sqrt(2 * loose + 1), shared - TUNING.chance * variance**0.5, 0)

    def estimate(self, winner: Evidence) -> Estimate:
        """Polish the winner under its own estimate of the noise, and more tightly if the networks have room."""
        state, enforcer = winner.fit.state, self.enforcer
        state = state.with_noise(noise.pooled(state, winner.edf + winner.size))
        if state.violation < TUNING.room and enforcer.tightness < TUNING.tightest:
            enforcer = replace(enforcer, tightness=10 * enforcer.tightness)
        solution = enforcer.matured(state, winner.mask)
        state = solution.state
        polished, (covariance, bias) = replace(_evidence(state), edf=winner.edf), laplace.posterior(state)
        pattern, unbiased = self.pattern(polished), state.coefficients - enforcer.equation(winner.mask).placed(bias)
        size = (noise.mean_square(state) * min(pattern / max(state.misfit, 1e-9), 1)) ** 0.5
        covariance = (
            covariance * (1 + pattern / max(winner.edf + winner.size, 1)) + (TUNING.bias_error * bias).square().diag()
        )
        return replace(
            self._estimate(replace(polished, coefficients=unbiased), covariance),
            pattern=pattern,
            pattern_size=size if pattern > state.violation and size > TUNING.visible else 0.0,
            undefined={column: share for column, share in enumerate(state.undefined().tolist()) if share},
            stalled=solution.stop is Stop.STALLED,
        )

    def sketch(self, evidence: Evidence) -> Estimate:
        """The same with no more work."""
        assert evidence.quadratic is not None
        active = evidence.mask[self.allowed]
        return self._estimate(evidence, torch.linalg.inv(definite(evidence.quadratic.hessian[active][:, active])))

    def _estimate(self, evidence: Evidence, covariance: Tensor) -> Estimate:
        """The residual that is left widens the covariance too."""
        state, residuals = evidence.fit.state, self.enforcer.residuals(evidence.fit.state)
        biases = TUNING.residual_bias * residuals.square() * self.enforcer.lhs_squares
        blocks = [
            b * torch.linalg.inv(definite(state.gram[row][:, row]))
            for b, row in zip(biases, evidence.mask, strict=True)
        ]
        dof = max(self.count - evidence.edf - evidence.size, 1)
        widened = covariance + torch.block_diag(*blocks)
        return Estimate(evidence, widened, dof, residuals, float(residuals.max()), is_tested=evidence.fit.is_tested)

    def rows(self, evidence: Evidence) -> list[Tensor]:
        """The rows of the library at the samples; at an even share of them if there are many."""
        state, objective, setup = evidence.fit.state, evidence.fit.state.objective, evidence.fit.state.objective.setup
        share = MOST_ROWS * len(setup.columns.names.fields) / self.count
        points = [(p.region, p.region.inputs[: math.ceil(share * len(p.region.inputs))]) for p in objective.patches]
        quadrature = Quadrature([(region, inputs, np.ones(len(inputs))) for region, inputs in points], setup)
        rows = Terms.every(quadrature).rows(objective.batch.jets(quadrature.points, state.weights))
        return [torch.from_numpy(np.concatenate(setup.ranks.gather(rows.T.cpu().numpy())).T.copy())]


def _evidence(state: State) -> Evidence:
    assert state.objective.equation is not None
    setup = state.objective.setup
    volume = float(setup.ranks.sum(state.objective.quadrature.roots.square().sum()))
    fit = Fit(state, pieces(state.parts(), setup), volume, is_tested(state))
    # Roughness is no more noise than the violation is: a false term can soak up some of either.
    numbers = state.objective.equation.mask, state.coefficients, state.misfit, state.violation + state.roughness
    return Evidence(*numbers, gram=state.whole_gram, strained=is_strained(state), fit=fit)


def _expanded(state: State, allowed: Tensor) -> Evidence:
    quadratic, edf = laplace.expansion(state, allowed)
    return replace(_evidence(state), quadratic=quadratic, edf=edf)
