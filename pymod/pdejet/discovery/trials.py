"""Fits under an equation: how tightly it is enforced, where, and for how long."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pdejet.discovery import noise
from pdejet.discovery.cutting import halves
from pdejet.discovery.nodes import PROBES, Pool
from pdejet.discovery.survey import Surveyed
from pdejet.discovery.watch import Watch
from pdejet.library.problem import Problem
from pdejet.training.gauss_newton import Elimination, Equation, GaussNewton
from pdejet.training.loop import train
from pdejet.training.patch import Patch, State

# At tightness 1, a residual of 1% of the left-hand side costs as much as an error of 1% in the field.
TIGHTNESSES = (0.003, 0.03, 0.3, 3.0)
TIGHTEST = 30.0
CLOSE = 0.007  # a relative residual at which the equation counts as enforced
STRAIN = 80.0  # a violation in one patch that shows its network to be at its limit
# Below this violation of all patches together, the equation is tightened further. What the networks cannot obey
# shrinks the coefficients, by an amount that grows with the whole violation.
ROOM = 20.0
MOST_CUTS = 3  # rounds; two more at the last tightness, if the fit is still near the data
NEAR = 0.02  # of a field's spread
MATURING_WORK = 50  # rounds of one patch
MOST_PATCHES = 64
SHRINKAGE = 0.1  # the cost of a term as large as the left-hand side


class Trials:
    """What all candidate equations share: the patches' pools of nodes, and the price of a residual."""

    def __init__(self, problem: Problem, surveyed: Sequence[Surveyed], seed: int, watch: Watch) -> None:
        self.problem, self.watch = problem, watch
        self.rng, self.generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        states = [item.state for item in surveyed]
        patches = noise.reweighted(states, sum(item.freedom for item in surveyed))
        self.count = sum(int(patch.trust.count_nonzero()) for patch in patches)
        self.pools = [Pool(patch, len(problem.frames), self.rng) for patch in patches]
        self.free = GaussNewton(states, damping=1e-4, journal=watch.journal)
        self.free.repatch([pool.drawn(p.at(s.weights)) for pool, p, s in zip(self.pools, patches, states, strict=True)])
        problem.columns.require_finite(self.free.gram)
        self.tightness = TIGHTNESSES[0]
        self._calibrate(self.free)

    def residuals(self, fit: GaussNewton) -> Tensor:
        """The root mean square of each equation's residual, as a share of its left-hand side's."""
        mix = self.problem.base - fit.coefficients
        return ((mix @ fit.gram * mix).sum(1) / self.lhs_squares).clamp(min=0).sqrt()

    def open(self, mask: Tensor) -> GaussNewton:
        """Tighten the equation with all of `mask` step by step. This sets the tightness, patches and noise for all."""
        fit, cuts = self.free.fork(), 0
        for self.tightness in TIGHTNESSES:
            last = self.tightness == TIGHTNESSES[-1]
            while True:
                self._calibrate(fit)
                self._converge(fit, mask, self.tightness, 1, gain=3)
                if self.is_strained(fit):
                    self._converge(fit, mask, self.tightness, 1 + last, gain=3)
                fit.repatch(noise.reweighted(fit.states, sum(block.freedom() for block in fit.blocks)))
                close = bool(self.residuals(fit).max() < CLOSE)
                most = MOST_CUTS + 2 * (last and _mean_square(fit) < 1.5 * _mean_square(self.free) + NEAR**2)
                if close or cuts >= most or not self._cut(fit, STRAIN if last else 8 * STRAIN):
                    break
                cuts += 1
            if close and self.is_strained(fit) and self.tightness > TIGHTNESSES[0]:
                break
        self._calibrate(fit)
        fit.constrain(self._equation(mask, self.tightness))
        if fit.violation < 0.4 * ROOM:
            self.tightness = TIGHTEST
        return fit

    def refit(self, origin: GaussNewton, mask: Tensor, bound: float = math.inf) -> GaussNewton:
        """Move a copy of `origin` to another equation, loosely at first if it is far.

        Gives up once misfit and violation cannot get below `bound`; tightening would only raise them.
        """
        fit = origin.fork()
        fit.constrain(self._equation(mask, self.tightness))
        strain = fit.violation / (300 * len(fit.states) + 3 * origin.violation)
        decades = min(math.ceil(math.log10(max(strain, 1.0))), 3)
        fit.damping = [max(damping, 1e-6 * 10**decades) for damping in fit.damping]
        for decade in range(decades, 0, -1):
            self._settle(fit, mask, self.tightness / 10**decade, 3, 3)
            if fit.misfit + fit.violation - 3 * fit.gain > bound:
                return fit
        self._converge(fit, mask, self.tightness, 3, 1, bound)
        return fit

    def polish(self, fit: GaussNewton, mask: Tensor, freedom: float) -> GaussNewton:
        """The winner, under its own estimate of the noise, trained until the networks have little more to give."""
        fit = fit.fork()
        fit.repatch(noise.reweighted(fit.states, freedom))
        if fit.violation < ROOM and self.tightness < TIGHTEST:
            self.tightness *= 10
        self.mature(fit, mask)
        return fit

    def mature(self, fit: GaussNewton, mask: Tensor) -> None:
        rounds = max(3, round(MATURING_WORK / fit.effort))
        self._converge(fit, mask, self.tightness, min(rounds, 12), 0.3, share=0.003)

    def _calibrate(self, fit: GaussNewton) -> None:
        """Price the residual from the size of the left-hand sides and from what the samples know of their fields."""
        squares = fit.gram.diagonal()
        self.lhs_squares = squares[self.problem.targets].clamp(min=1e-3)
        self._shrinkage = SHRINKAGE * squares / self.lhs_squares[:, None]
        information = torch.stack([_information(patch) for patch in fit.patches]).sum(0)
        self._price = information[self.problem.lhs_fields] / self.lhs_squares

    def _equation(self, mask: Tensor, tightness: float) -> Equation:
        return Equation(self.problem.base, mask, tightness * self._price, self._shrinkage)

    def is_strained(self, fit: GaussNewton) -> bool:
        return fit.violation > STRAIN * len(fit.states)

    def _settle(
        self, fit: GaussNewton, mask: Tensor, tightness: float, steps: int, gain: float, share: float = 0.02
    ) -> bool:
        """Step until the cost falls by less than `gain` for each patch plus `share` of the violation."""

        def settled(fit: GaussNewton, done: int = steps) -> bool:
            return done > 1 and fit.gain < gain * len(fit.states) + share * fit.violation

        fit.constrain(self._equation(mask, tightness))
        train(fit, steps, [self.watch, settled])
        return settled(fit)

    def _converge(
        self,
        fit: GaussNewton,
        mask: Tensor,
        tightness: float,
        rounds: int,
        gain: float,
        bound: float = math.inf,
        share: float = 0.02,
    ) -> None:
        """Alternate steps and new nodes, until neither changes much."""
        for _ in range(rounds):
            settled = self._settle(fit, mask, tightness, 4, gain, share)
            if fit.misfit + fit.violation - 5 * fit.gain > bound:
                return
            before = fit.violation
            probes = [self._probes(*pair) for pair in zip(fit.states, fit.blocks, strict=True)]
            fit.repatch([p.drawn(s, fit.mix, d) for p, s, d in zip(self.pools, fit.states, probes, strict=True)])
            if settled and fit.violation < 1.5 * before + len(fit.states):
                return

    def _probes(self, state: State, block: Elimination) -> list[Tensor]:
        """Weights drawn from the fit's own uncertainty, a tenth as wide."""
        draws = torch.randn(len(block.factor), PROBES, generator=self.generator).to(state.weights)
        return [block.tangent.shifted(state.weights, 0.1 * step) for step in block.steps(draws)]

    def _cut(self, fit: GaussNewton, strain: float) -> bool:
        """Halve the patches that are at their limit, and say whether there were any."""
        kept: list[tuple[State, Pool, float]] = []
        room = MOST_PATCHES - len(fit.states)
        for state, pool, damping in zip(fit.states, self.pools, fit.damping, strict=True):
            parts = halves(state) if room > 0 and state.violation(fit.mix) > strain else []
            room -= bool(parts)
            for part in parts:
                pool = Pool(part.patch, len(self.problem.frames), self.rng)
                kept.append((pool.drawn(part).at(part.weights), pool, max(damping, 1e-4)))
            if not parts:
                kept.append((state, pool, damping))
        grown = len(kept) > len(fit.states)
        fit.states, self.pools, fit.damping = (list(column) for column in zip(*kept, strict=True))
        fit.constrain(fit.equation)
        return grown


def _mean_square(fit: GaussNewton) -> float:
    return float(np.average([*map(noise.mean_square, fit.states)], weights=[len(p.inputs) for p in fit.patches]))


def _information(patch: Patch) -> Tensor:
    """For each field, the misfit of an error as large as its spread."""
    spreads = torch.from_numpy(patch.columns.scale.spread / patch.frame.spread)
    return patch.precision.double().square().sum(1).cpu() * spreads**2
