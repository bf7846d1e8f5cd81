"""Where to enforce the equation: at few points, placed where a network is most free to break it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.networks.blocks import Terms
from pdejet.backends.networks.laplace import NUDGE
from pdejet.backends.networks.normal import Elimination
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import EnforcedPoints, Patch
from pdejet.tuning import TUNING

PHASES = 16  # of the systematic draw: so few that the points that are needed most tend to stay
CAPPINGS = 4  # rounds of sharing out the chance above 1, which leave a fraction of a point


def collocated(state: State) -> State:
    """The state with points, where the surface is steep, for the patches that have none."""
    objective = state.objective
    jets = objective.batch.jets(objective.pool.points, state.weights)
    drawn = _drawn(state, [jets.flatten(0, 1).double().square()])
    return state.with_collocation(
        [old if old.collocation else new for old, new in zip(objective.patches, drawn, strict=True)]
    )


def redrawn(state: State, normal: Elimination) -> State:
    """The state with new points. One is likely to be drawn where the residual is large, and where it changes most when
    the weights move in the directions that the present points and samples leave free."""
    objective, mix = state.objective, state.mix
    assert mix is not None
    terms, shape = (
        Terms(objective.pool, objective.terms.used),
        (len(state.weights), TUNING.error_draws, state.moved_count),
    )
    draws = torch.from_numpy(_generator(state).standard_normal(shape, np.float32)).to(state.weights.device)
    probes = [normal.linear.shifted(state.weights, step) for step in normal.steps(NUDGE * draws).unbind(1)]
    residual, *moved = (terms.residuals_at(objective.batch, weights, mix) for weights in (state.weights, *probes))
    return state.with_collocation(_drawn(state, [residual.square(), (torch.stack(moved) - residual).square().sum(0)]))


def _generator(state: State) -> np.random.Generator:
    """A generator seeded by how often the points were drawn, so that rounding and other states cannot move it."""
    draws = max((patch.collocation.draws for patch in state.objective.patches if patch.collocation), default=0)
    return np.random.default_rng([state.objective.setup.seed, draws])


def _drawn(state: State, measures: list[Tensor]) -> list[Patch]:
    """`measures` are (rows, points of the pools). A point's need is its mean share of its patch's part of a row."""
    objective, count = state.objective, int(TUNING.points_per_weight * state.moved_count)
    squares = (torch.cat(measures).nan_to_num(0.0, 0.0) + 1e-100).cpu().numpy()
    phases, patches = _generator(state).integers(PHASES, size=len(objective.patches)) / PHASES, []
    for patch, run, phase in zip(objective.patches, objective.pool.points.runs, phases, strict=True):
        need = np.einsum("r,rp->p", 1 / (len(squares) * squares[:, run].sum(1)), squares[:, run])
        need = (need + patch.collocation.need) / 2 if patch.collocation else need
        chances = (1 - TUNING.even_share) * need + TUNING.even_share / len(need)
        for _ in range(CAPPINGS):
            chances = np.minimum(chances * count / chances.sum(), 1) if count < len(need) else np.ones_like(need)
        # The pool's first points are themselves evenly spread, so a threshold that rises along it keeps that evenness.
        chosen = np.flatnonzero(chances > np.roll(np.arange(len(need)) / len(need), -round(phase * len(need))))
        draws = patch.collocation.draws + 1 if patch.collocation else 1
        patches.append(replace(patch, collocation=EnforcedPoints(chosen, chances[chosen], need, draws)))
    return patches
