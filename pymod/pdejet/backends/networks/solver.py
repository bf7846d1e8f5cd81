"""Levenberg-Marquardt steps on all patches and the coefficients that they share.

A step waits for the device at most five times, however many patches there are: once for the reduced quadratic, up to
three times to see whether any patch needs another correction, and once for the new cost.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.networks.chords import corrected
from pdejet.backends.networks.normal import SUMMING_ERROR, Elimination, Linearisation
from pdejet.backends.networks.objective import State
from pdejet.checkpoint import Checkpoint
from pdejet.quadratic import Quadratic
from pdejet.tuning import TUNING


class Stop(Enum):
    CONVERGED = "the cost no longer falls by much"
    STALLED = "no step lowered the cost, though the linearisation promised more"
    STEPS = "the steps ran out"


class DampedStep(NamedTuple):
    state: State  # if the cost would have risen: the old weights, with more damping
    gain: float
    promised: float
    normal: Callable[[], Elimination]  # those that it was taken on. After a checkpoint, they are made if asked for.


class Minimisation(NamedTuple):
    last: DampedStep
    stop: Stop

    @property
    def state(self) -> State:
        return self.last.state


@dataclass(frozen=True)
class Solver:
    """`watch` sees the state after each step. Steps that `journal` holds are recalled, and the others are added."""

    watch: Callable[[State], None] = lambda _: None
    journal: Checkpoint | None = None

    def minimise(self, state: State, steps: int, tolerance: Callable[[State], float] = lambda _: 0.0) -> Minimisation:
        """Step until the cost falls by less than `tolerance`. The first step may be too damped to tell."""
        for done in range(steps):
            last = self._advance(state, tolerance(state))
            self.watch(state := last.state)
            if not last.gain:
                return Minimisation(last, Stop.CONVERGED if last.promised < tolerance(state) else Stop.STALLED)
            if done and last.gain < tolerance(state):
                return Minimisation(last, Stop.CONVERGED)
        return Minimisation(last, Stop.STEPS)

    def _advance(self, state: State, tolerance: float) -> DampedStep:
        """A step, retried with more damping while it fails, if it promised enough."""
        state.objective.setup.counter.steps += 1
        if self.journal and (last := _recalled(self.journal, state)):
            return last
        first = last = step(state)
        for _ in range(TUNING.few_rounds):
            if last.gain or first.promised < tolerance:
                break
            last = step(last.state, last.normal().linear)
        last = last._replace(promised=first.promised)
        if self.journal:
            arrays = last.state.weights, last.state.damping, last.normal().damping
            self.journal.append(state.cost, [np.array([last.gain, last.promised]), *(a.cpu().numpy() for a in arrays)])
        return last


def _recalled(journal: Checkpoint, state: State) -> DampedStep | None:
    """The next step on file, if every rank has it."""
    objective = state.objective
    if objective.setup.ranks.add(np.array([not journal.holds(state.cost)], int)).any():
        return None
    numbers, *arrays = journal.recall()
    weights, damping, used = (torch.from_numpy(array).to(objective.setup.device) for array in arrays)
    (gain, promised), normal = numbers.tolist(), cache(lambda: Elimination(Linearisation(state), used))
    return DampedStep(objective.at(objective.values(weights), damping), gain, promised, normal)


def step(state: State, linear: Linearisation | None = None) -> DampedStep:
    """One attempt. `linear` is that of a failed attempt from the same weights."""
    objective, equation = state.objective, state.objective.equation
    normal = Elimination(linear or Linearisation(state), state.damping)
    change, mix = state.gram.new_empty(0), None
    if equation is not None:
        hessian, descent = normal.reduced
        steadied = Quadratic(hessian + (SUMMING_ERROR * normal.linear.fixed.hessian.diagonal()).diag(), descent)
        change = equation.subspace.step(steadied, state.coefficients, equation.mask)
        mix = objective.terms.mix(equation.mix(state.coefficients + equation.placed(change)))
    weights, damping = _move(normal, change, mix)
    trial, promised = (
        objective.at(objective.values(weights), damping),
        normal.gain + float(change @ normal.reduced.descent),
    )
    if trial.cost < state.cost:
        return DampedStep(trial, state.cost - trial.cost, promised, lambda: normal)
    return DampedStep(
        replace(state, damping=damping.maximum(TUNING.backoff * normal.damping)), 0.0, promised, lambda: normal
    )


def _move(normal: Elimination, change: Tensor, mix: Tensor | None) -> tuple[Tensor, Tensor]:
    """Step each patch, and adapt its damping to how much of the promised gain came."""
    linear, state = normal.linear, normal.linear.state
    objective, start = state.objective, state.weights
    whitened = objective.setup.sent(change) @ normal.whitened[:, 1:] - normal.whitened[:, 0]
    first = normal.steps(whitened[:, None])[:, 0]
    unmoved = objective.costs(state.values, objective.residuals(state.values, mix))
    expected = unmoved - whitened.square().sum(1) - (normal.added * first.square()).sum(1)
    promised = ((unmoved if mix is None else objective.costs(state.values, state.residuals)) - expected).abs() + 1e-9
    enough = expected + promised / 2 / TUNING.backoff

    best, least = corrected(normal, linear.shifted(start, first), mix, enough)
    shortfall = ((least - expected) / promised).nan_to_num(math.inf)
    # The damping stays as it is where half of the promise was kept.
    factor = (2 * shortfall).clamp(1 / TUNING.backoff, TUNING.backoff).to(normal.damping)
    return best.where((least < unmoved)[:, None], start), (normal.damping * factor).clamp(
        min=torch.finfo(start.dtype).eps
    )
