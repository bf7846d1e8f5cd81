"""Training under an equation: with what penalty weight it is enforced, where, and for how long."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.networks import noise
from pdejet.backends.networks.collocation import collocated, redrawn
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import balanced, threaded
from pdejet.backends.networks.solver import Minimisation, Solver, Stop
from pdejet.backends.networks.splitting import halves
from pdejet.inference.equation import Equation
from pdejet.problem.problem import Problem
from pdejet.problem.terms import Derivative, leaves
from pdejet.quadratic import Free, squares
from pdejet.tuning import TUNING


@dataclass(frozen=True)
class Enforcer:
    """The price of a residual, which all candidate equations share, and the ways to train under it."""

    solver: Solver
    base: Tensor
    lhs_squares: Tensor  # the mean square of each left-hand side
    stiffness: Tensor  # at a penalty weight of 1
    shrinkage: Tensor
    penalty_weight: float
    subspace: Free

    @staticmethod
    def calibrated(problem: Problem, solver: Solver, state: State, penalty_weight: float) -> Enforcer:
        """Scale the penalty by the size of the left-hand sides, and by what the samples know of their fields."""
        squares = state.whole_gram.diagonal()
        lhs_squares = squares[problem.targets].clamp(min=TUNING.negligible)
        stiffness = _information(state)[problem.lhs_fields] / lhs_squares
        shrinkage = TUNING.shrinkage * squares / lhs_squares[:, None]
        return Enforcer(solver, problem.base, lhs_squares, stiffness, shrinkage, penalty_weight, problem.subspace)

    def equation(self, mask: Tensor) -> Equation:
        return Equation(self.base, mask, self.penalty_weight * self.stiffness, self.shrinkage, self.subspace)

    def residuals(self, state: State) -> Tensor:
        """The root mean square of each equation's residual, as a share of its left-hand side's."""
        mix = self.base - state.coefficients
        return (squares(state.gram, mix) / self.lhs_squares).clamp(min=0).sqrt()

    def moved(self, origin: State, mask: Tensor, bound: float = math.inf) -> State:
        """Refit under another equation, with a lower penalty weight at first if it is far.

        It gives up once `State.evidence` cannot get below `bound`, since a higher weight would only raise that.
        """
        state = origin.under(self.equation(mask))
        distance = state.penalty / (TUNING.far * state.usual_patches + TUNING.forgiven_penalty * origin.penalty)
        decades = sum(distance > 10**decade for decade in range(len(TUNING.penalty_weights) - 1))
        state = replace(state, damping=state.damping.clamp(min=TUNING.steady_damping * 10**decades))
        for decade in range(decades, 0, -1):
            looser = replace(self, penalty_weight=self.penalty_weight / 10**decade).equation(mask)
            solution = self._settle(state.under(looser), TUNING.alternations, TUNING.coarse_gain)
            if _is_hopeless(solution, bound):
                return solution.state
            state = solution.state
        return self.converge(state, mask, TUNING.alternations, TUNING.refit_gain, bound).state

    def matured(self, state: State, mask: Tensor) -> Minimisation:
        """Train until the networks have little more to give."""
        rounds = min(max(round(TUNING.work / effort(state)), TUNING.alternations), TUNING.rounds)
        return self.converge(state, mask, rounds, TUNING.fine_gain)

    def converge(self, state: State, mask: Tensor, rounds: int, gain: float, bound: float = math.inf) -> Minimisation:
        """Alternate steps and new collocation points, until neither changes much or the coefficients stay."""
        state = state.under(self.equation(mask))
        for _ in range(rounds):
            before, solution = state, self._settle(state, TUNING.alternations + 1, gain)
            if _is_hopeless(solution, bound):
                return solution
            state = redrawn(solution.state, solution.last.normal())
            if solution.stop is Stop.STALLED:
                state = replace(state, damping=state.damping.clamp(max=TUNING.restart_damping))
            elif _is_steady(before, solution, state) or (
                solution.stop is Stop.CONVERGED
                and state.penalty < TUNING.near_factor * solution.state.penalty + state.usual_patches
            ):
                break
        return Minimisation(solution.last._replace(state=state), solution.stop)

    def _settle(self, state: State, steps: int, gain: float) -> Minimisation:
        """Step until the cost falls by less than `gain` for each patch plus a share of the equation's residual."""
        count = state.usual_patches
        return self.solver.minimise(state, steps, lambda now: gain * count + TUNING.settled_share * now.penalty)


def effort(state: State) -> float:
    """The cost of a step, where that of one patch of the usual size is 1."""
    return state.objective.count * (state.moved_count / TUNING.usual_weights) ** 2


def has_large_penalty(state: State) -> bool:
    return state.penalty > TUNING.large_penalty * state.usual_patches


def absorbed(state: State) -> float:
    """`Roughness.absorbed` for the state's equation, over all ranks."""
    objective, columns = state.objective, state.objective.setup.columns
    used = [leaf for term in compress(columns.terms, objective.terms.used.tolist()) for leaf in leaves(term)]
    orders = [[leaf.axes.count(axis) for axis in columns.names.axes] for leaf in used if isinstance(leaf, Derivative)]
    share = objective.roughness.absorbed(np.array(orders)) if objective.roughness else 0.0
    return float(np.concatenate(objective.setup.ranks.gather(np.array([share] if objective.patches else []))).min())


def is_tested(state: State) -> bool:
    """Whether the sampling could have refuted the equation. Some sensors or frames must be left over from its boundary
    conditions, and the fewer there are, the less detail the surface may need between them."""
    ripple = (state.roughness / TUNING.ripple_cost / state.objective.count) ** 0.5
    return ripple < 1 - absorbed(state)


def opened(problem: Problem, solver: Solver, state: State) -> tuple[State, Enforcer]:
    """Fit all allowed terms under a rising penalty weight. This sets the weight, patches and noise for all refits."""
    mask, splits = problem.allowed, 0
    for penalty_weight in TUNING.penalty_weights:
        last = penalty_weight == TUNING.penalty_weights[-1]
        while True:
            enforcer = Enforcer.calibrated(problem, solver, state, penalty_weight)
            solution = enforcer.converge(state, mask, 1, TUNING.coarse_gain)
            if has_large_penalty(solution.state):
                solution = enforcer.converge(solution.state, mask, 1 + last, TUNING.coarse_gain)
            state, edf = solution.state, solution.last.normal().edf
            state = state.with_noise(noise.pooled(state, edf))
            close = bool(enforcer.residuals(state).max() < _tolerated(problem, state))
            limit, most = (TUNING.large_penalty, TUNING.few_rounds) if last else (TUNING.far, TUNING.alternations)
            if close or splits >= most or not (finer := _split(state, limit)):
                break
            state, splits = finer, splits + 1
        if close and has_large_penalty(state) and penalty_weight > TUNING.penalty_weights[0]:
            break
    enforcer = Enforcer.calibrated(problem, solver, state, penalty_weight)
    return state.under(enforcer.equation(mask)), enforcer


def _tolerated(problem: Problem, state: State) -> float:
    """The relative residual at which an equation counts as enforced. A search needs a small one, to tell terms apart.
    Otherwise one within the noise will do, since to enforce more than the networks can obey biases the values."""
    most = TUNING.slight if problem.is_stated else TUNING.close
    return min(max(noise.mean_square(state) ** 0.5, TUNING.close), most)


def _is_steady(before: State, solution: Minimisation, redrawn: State) -> bool:
    """Whether a round left both the coefficients and the cost on fresh points about where they were."""
    assert redrawn.objective.equation is not None
    change = (redrawn.coefficients - before.coefficients)[redrawn.objective.equation.mask]
    is_level = abs(before.evidence - redrawn.evidence) < TUNING.coarse_gain * redrawn.usual_patches
    return is_level and float(change @ solution.last.normal().reduced.hessian @ change) < TUNING.fine_gain


def _is_hopeless(solution: Minimisation, bound: float) -> bool:
    return solution.state.evidence - TUNING.hope * solution.last.gain > bound


def _split(state: State, limit: float) -> State | None:
    """The state with the patches that are at their limit halved, or None if there are none."""
    objective, setup, parts = state.objective, state.objective.setup, state.parts()
    assert state.residuals is not None
    limit *= state.usual_patches / objective.count
    wanted = (objective.quadrature.points.squares(state.residuals) > limit).cpu().numpy() & (not setup.surrogate)
    split = threaded(lambda job: halves(job[0]) if job[1] else [], zip(parts, wanted, strict=True))
    counts = np.concatenate(setup.ranks.gather(np.array([sum(map(bool, split))])))
    is_enough = effort(state) > TUNING.dear_effort and noise.mean_square(state) < TUNING.slight**2
    if not counts.any() or objective.count >= TUNING.most_parts or is_enough:
        return None
    room, finer = TUNING.most_parts - objective.count - counts[: setup.ranks.rank].sum(), []
    for part, both in zip(parts, split, strict=True):
        room -= bool(both)
        restarted = [half._replace(damping=max(half.damping, TUNING.restart_damping)) for half in both]
        finer += restarted if both and room >= 0 else [part]
    return collocated(State.of(balanced(finer, setup), setup))


def _information(state: State) -> Tensor:
    """For each field, the misfit of an error as large as its spread. A hidden field counts as the others do."""
    setup = state.objective.setup
    spread = setup.columns.scale.spread
    by_patch = (
        np.square(p.inverse_sigma).sum(1, dtype=float) * (spread / p.region.frame.spread) ** 2
        for p in state.objective.patches
    )
    found = setup.ranks.add(sum(by_patch, np.zeros(len(spread))))
    found[setup.measured :] = found[: setup.measured].mean()
    return torch.from_numpy(found)
