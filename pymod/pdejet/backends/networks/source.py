"""Evidence from networks that are refitted under each equation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.networks import laplace, noise
from pdejet.backends.networks.blocks import Quadrature, Terms
from pdejet.backends.networks.collocation import collocated
from pdejet.backends.networks.enforcing import (
    Enforcer,
    absorbed,
    effort,
    has_large_penalty,
    is_tested,
    opened,
)
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import Setup, balanced, pieces
from pdejet.backends.networks.solver import Solver, Stop
from pdejet.backends.networks.survey import Surveyed
from pdejet.inference.equation import Equation
from pdejet.inference.evidence import Choices, Discrepancy, Estimate, Evidence, Nearest
from pdejet.inference.proposals import gains
from pdejet.inference.unknowns.starts import started
from pdejet.inference.widening import aligned
from pdejet.problem.columns import Columns
from pdejet.problem.probes import Probes
from pdejet.problem.problem import Problem
from pdejet.quadratic import FREE, Quadratic
from pdejet.results.surface import Piece
from pdejet.tuning import TUNING

MOST_ROWS = 20_000  # samples at which the terms are computed, for a user's estimator and the last check


class NetworkFit(NamedTuple):
    """`Evidence.fit`. Every rank has all the pieces, so that an interrupted search needs no more from the others."""

    state: State
    pieces: list[list[Piece]]
    volume: float  # the sum of the quadrature weights
    is_tested: bool  # whether the sensors or frames are enough, and close enough, to refute the equation


@dataclass
class Networks:
    """A `Source`."""

    problem: Problem
    enforcer: Enforcer
    count: int
    effort: float
    full_fit: Evidence
    patience: float = math.inf
    most_probes: int = TUNING.most_probes

    @staticmethod
    def of(problem: Problem, setup: Setup, solver: Solver, surveyed: Sequence[Surveyed]) -> Networks:
        parts = [item.part._replace(damping=TUNING.restart_damping) for item in surveyed]
        edf = float(setup.ranks.add(np.array([sum(item.edf for item in surveyed)], float))[0])
        state = State.of(balanced(parts, setup), setup)
        state = collocated(state.with_noise(noise.pooled(state, edf)))
        if problem.parameters:
            problem = started(problem, partial(_products, state), setup.seed)
            state = _rebound(state, problem.columns)
        problem.columns.require_finite(torch.where(state.undefined() > 0, torch.nan, state.whole_gram))
        state, enforcer = opened(problem, solver, state)
        full_fit, work = _expanded(state, problem), effort(state)
        if absorbed(state) > 1:  # Many equations then fit any data, and there is little point in choosing among them.
            work = max(work, TUNING.work / TUNING.fewest_refits)
        return Networks(problem, enforcer, state.objective.samples, work, full_fit)

    @property
    def choices(self) -> Choices:
        return Choices.of(self.problem)

    def under(self, problem: Problem) -> Networks:
        return replace(self, problem=problem, enforcer=replace(self.enforcer, subspace=problem.subspace))

    def _state(self, evidence: Evidence) -> State:
        return _rebound(evidence.fit.state, self.problem.columns)

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        state = self.enforcer.moved(self._state(origin), mask, bound)
        return _evidence(state) if state.evidence > bound else _expanded(state, self.problem)

    def matured(self, evidence: Evidence) -> Evidence:
        return _expanded(self.enforcer.matured(self._state(evidence), evidence.mask).state, self.problem)

    def lack_of_fit(self, evidence: Evidence, is_exact: bool = False) -> float:
        """The lack of fit: what freed networks would remove from the misfit, or its correlated part, beyond chance."""
        state: State = evidence.fit.state
        gain, edf = laplace.released(state, is_exact)
        loose = max(edf - evidence.edf, 0)
        return max(gain - loose - TUNING.chance * math.sqrt(2 * loose + 1), _shared(state))

    def estimate(self, winner: Evidence) -> Estimate:
        """Polish the winner under its estimate of the noise, and at a higher penalty weight if the networks can.

        A small lack of fit that neighbours share counts as correlated noise, all of which may lie along the terms.
        """
        state = self._state(winner)
        state = state.under(self.enforcer.equation(winner.mask)) if self.problem.parameters else state
        estimate = self._polished(state.with_noise(noise.pooled(state, winner.edf + winner.size)), winner)
        state, lack = estimate.evidence.fit.state, estimate.lack_of_fit
        if not (0 < estimate.lack_of_fit_size < TUNING.most_lacking and _shared(state) > TUNING.confirming * lack):
            return estimate
        assert winner.quadratic is not None
        gain = max(gains(winner.quadratic, winner.mask[self.problem.allowed]).tolist(), default=0)
        addition = gain / (1 + lack / (winner.edf + winner.size + 1)) / TUNING.tie * (self.problem.subspace is FREE)
        explained = 1 - estimate.lack_of_fit_size**2 - estimate.unenforced**2
        discrepancy = Discrepancy(explained, estimate.uncertainty, [], addition, noise.mean_square(state))
        estimate = replace(estimate, discrepancy=discrepancy, nearest=Nearest(estimate.evidence, lack))
        return replace(estimate, dof=TUNING.discrepancy_dof, lack_of_fit_size=0.0)

    def _polished(self, state: State, winner: Evidence) -> Estimate:
        enforcer = self.enforcer
        if state.penalty < TUNING.decisive:  # A heavier weight then shrinks no coefficient.
            enforcer = replace(enforcer, penalty_weight=10 * enforcer.penalty_weight)
        if absorbed(state) < 1:
            solution = enforcer.matured(state, winner.mask)
        else:  # No training could make it a tested equation.
            solution = enforcer.converge(state, winner.mask, 1, TUNING.refit_gain)
        state = solution.state
        polished, (covariance, bias) = replace(_evidence(state), edf=winner.edf), laplace.posterior(state)
        lack_of_fit = self.lack_of_fit(polished) and self.lack_of_fit(polished, is_exact=True)
        unbiased = state.coefficients - enforcer.equation(winner.mask).placed(bias)
        covariance = (
            covariance * (1 + lack_of_fit / max(winner.edf + winner.size, 1))
            + (TUNING.bias_error * bias).square().diag()
        )
        return replace(
            self._estimate(replace(polished, coefficients=unbiased), covariance),
            lack_of_fit=lack_of_fit,
            lack_of_fit_size=_size(state, lack_of_fit),
            undefined={column: share for column, share in enumerate(state.undefined().tolist()) if share},
            stalled=solution.stop is Stop.STALLED,
        )

    def scores(self, evidence: Evidence, probes: Probes) -> tuple[Quadratic, Tensor]:
        state: State = evidence.fit.state
        assert state.objective.equation is not None
        # With the fitted terms moved to the left, all free coefficients are 0.
        rest = probes.placed(self.problem.base - state.coefficients)
        equation = Equation(rest, torch.zeros_like(probes.free), state.objective.equation.stiffness, 0 * rest)
        wide = State.of(state.parts(), replace(state.objective.setup, columns=probes.columns), equation)
        return laplace.expansion(wide, probes.free, has_modes=True)[0], wide.whole_gram

    def _estimate(self, evidence: Evidence, covariance: Tensor) -> Estimate:
        """The estimate, with a covariance that is widened by the equation's remaining residual."""
        residuals = self.enforcer.residuals(evidence.fit.state)
        dof, widened = (
            max(self.count - evidence.edf - evidence.size, 1),
            covariance + self._passing(evidence, residuals),
        )
        unenforced = max(float(residuals.max()), self._residual_at_samples(evidence))
        return Estimate(evidence, widened, dof, residuals, unenforced, is_tested=evidence.fit.is_tested)

    def _passing(self, evidence: Evidence, residuals: Tensor) -> Tensor:
        """The covariance from the part of these relative residuals that may pass for the terms."""
        biases, gram = TUNING.bias_error**2 * residuals.square() * self.enforcer.lhs_squares, evidence.fit.state.gram
        return aligned(gram, evidence.mask, self.choices, biases)

    def _residual_at_samples(self, evidence: Evidence) -> float:
        """The relative residual that most samples stay within. The equation is enforced evenly over the domain, so it
        can go untested where samples crowd into a corner, as they do on a logarithmic clock."""
        state: State = evidence.fit.state
        terms, jets = self._at_samples(state, state.objective.terms.used)
        mix = terms.mix(self.problem.base - state.coefficients)
        residuals = terms.residuals(terms.rows(jets), mix).abs().T.cpu().numpy()
        most = np.quantile(np.concatenate(state.objective.setup.ranks.gather(residuals)), TUNING.most, axis=0)
        return float((most * (evidence.fit.volume / self.enforcer.lhs_squares.numpy()) ** 0.5).max())

    def _at_samples(self, state: State, used: Tensor) -> tuple[Terms, Tensor]:
        """These columns and the jets, at the samples; at an even share of them if there are many."""
        objective, setup = state.objective, state.objective.setup
        share = MOST_ROWS * len(setup.columns.names.fields) / self.count
        points = [(p.region, p.region.inputs[: math.ceil(share * len(p.region.inputs))]) for p in objective.patches]
        quadrature = Quadrature([(region, inputs, np.ones(len(inputs))) for region, inputs in points], setup)
        return Terms(quadrature, used), objective.batch.jets(quadrature.points, state.weights)

    def rows(self, evidence: Evidence) -> list[Tensor]:
        """The rows of the library at the samples."""
        state: State = evidence.fit.state
        terms, jets = self._at_samples(state, torch.ones_like(state.objective.terms.used))
        rows = state.objective.setup.ranks.gather(terms.rows(jets).T.cpu().numpy())
        return [torch.from_numpy(np.concatenate(rows).T.copy())]


def _products(state: State, columns: Columns) -> Tensor:
    rows = state.objective.quadrature.rows(state.jets, columns).nan_to_num(0.0, 0.0, 0.0)
    return state.objective.setup.ranks.sum(ops.gram(rows, columns.weighted_factors.to(rows.device))).cpu()


def _rebound(state: State, columns: Columns) -> State:
    """The state with the values that these columns give their unknowns."""
    objective = state.objective
    if objective.setup.columns.values == columns.values:
        return state
    return State.of(state.parts(), replace(objective.setup, columns=columns), objective.equation)


def _shared(state: State) -> float:
    """The part of the misfit that is correlated between neighbours, beyond chance."""
    (alike, pairs), misfits = noise.correlations(state), state.misfits.cpu().numpy()
    shared, variance = state.objective.setup.ranks.add(np.array([alike @ misfits, (misfits**2 / pairs).sum()]))
    return max(shared - TUNING.chance * variance**0.5, 0)


def _size(state: State, lack_of_fit: float) -> float:
    """The root mean square of the lack of fit, as a share of the fields' spread; 0 if it is negligible."""
    size = (noise.mean_square(state) * min(lack_of_fit / max(state.misfit, 1e-9), 1)) ** 0.5
    return size if lack_of_fit > state.penalty and size > TUNING.visible else 0.0


def _evidence(state: State) -> Evidence:
    assert state.objective.equation is not None
    setup = state.objective.setup
    volume = float(setup.ranks.sum(state.objective.quadrature.roots.square().sum()))
    fit = NetworkFit(state, pieces(state.parts(), setup), volume, is_tested(state))
    # Neither the roughness penalty nor the equation's residual is noise: a false term can absorb some of either.
    numbers = state.objective.equation.mask, state.coefficients, state.misfit, state.penalty + state.roughness
    return Evidence(*numbers, gram=state.whole_gram, is_undertrained=has_large_penalty(state), fit=fit)


def _expanded(state: State, problem: Problem) -> Evidence:
    quadratic, edf = laplace.expansion(state, problem.allowed, bool(problem.parameters and problem.parameters.shapes))
    return replace(_evidence(state), quadratic=quadratic, edf=edf)
