"""The least-squares problem, and its immutable states.

    cost = misfit + penalty + prior = |(û − values) / σ|² + |mix · columns|² + decay · |weights|² + shrinkage · ξ²

Where an axis is coarsely sampled, the cost also holds a roughness penalty along it.
Each rank holds its own patches. Totals are over all ranks, so all ranks must make the same calls.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.networks.blocks import Measurements, Prior, Quadrature, Terms
from pdejet.backends.networks.patches import FittedPatch, Patch, Setup
from pdejet.backends.networks.roughness import Roughness
from pdejet.inference.equation import Equation
from pdejet.surrogates.batch import Batch, batched
from pdejet.tuning import TUNING


class BlockValues(NamedTuple):
    """What the blocks make of one value of the weights."""

    weights: Tensor  # (patches, weights)
    errors: Tensor  # (fields, samples), in units of the noise
    ripples: Tensor  # the residuals of the roughness penalty
    jets: Tensor  # at the collocation points
    rows: Tensor  # of the equation's columns there


@dataclass(frozen=True, eq=False)
class PatchObjective:
    """With no `equation`, the patches are fitted to their samples alone."""

    setup: Setup
    patches: Sequence[Patch]
    count: int  # of all ranks' patches
    samples: int  # of their measured values
    batch: Batch
    measurements: Measurements
    prior: Prior
    quadrature: Quadrature
    roughness: Roughness | None
    pools: Callable[[], Quadrature]
    equation: Equation | None = None
    most_moved: int | None = None  # Of more weights than this, each step moves a random choice.

    @property
    def pool(self) -> Quadrature:
        """All points that the collocation points are drawn from. They are made when first asked for."""
        return self.pools()

    @cached_property
    def terms(self) -> Terms:
        assert self.equation is not None
        return Terms(self.quadrature, (self.equation.mask | (self.equation.base != 0)).any(0))

    def values(self, weights: Tensor, active: Tensor | None = None) -> BlockValues:
        errors = self.measurements.residuals(self.batch.jets(self.measurements.nodes, weights, active))
        roughness = self.roughness
        ripples = roughness.residuals(self.batch.jets(roughness.points, weights, active)) if roughness else errors[:0]
        if self.equation is None:
            return BlockValues(weights, errors, ripples, errors[:0], errors[:0])
        jets = self.batch.jets(self.quadrature.points, weights, active)
        return BlockValues(weights, errors, ripples, jets, self.terms.rows(jets))

    def residuals(self, values: BlockValues, mix: Tensor | None) -> Tensor | None:
        return None if mix is None else self.terms.residuals(values.rows, mix)

    def costs(self, values: BlockValues, residuals: Tensor | None) -> Tensor:
        """The cost of each patch, without the coefficients' prior."""
        costs = self.measurements.points.squares(values.errors) + self.prior.costs(values.weights)
        if self.roughness:
            costs += self.roughness.points.squares(values.ripples)
        return costs if residuals is None else costs + self.quadrature.points.squares(residuals)

    def at(self, values: BlockValues, damping: Tensor) -> State:
        """The state with the coefficients at their least-squares values. This waits for the device once."""
        misfits, equation = self.measurements.points.squares(values.errors), self.equation
        ripples = values.ripples.square().sum(dtype=torch.float64)
        totals = [torch.stack([misfits.sum(), ripples, self.prior.costs(values.weights).sum()])]
        totals += [] if equation is None else [self.terms.gram(values.rows).flatten()]
        summed = self.setup.ranks.sum(torch.cat(totals)).cpu()
        (misfit, roughness, prior), gram = summed[:3].tolist(), summed[3:]
        if equation is None:
            return State(self, values, damping, misfits, gram, gram, misfit, roughness, 0.0, prior)
        coefficients = equation.solve(gram := self.terms.widened(gram))
        penalty, prior = equation.penalty(gram, coefficients), prior + equation.prior(coefficients)
        return State(self, values, damping, misfits, gram, coefficients, misfit, roughness, penalty, prior)


@dataclass(frozen=True, eq=False)
class State:
    objective: PatchObjective
    values: BlockValues
    damping: Tensor  # (patches), for the next step
    misfits: Tensor  # (patches)
    gram: Tensor  # mean products of the equation's columns, and 0 for the others
    coefficients: Tensor
    misfit: float
    roughness: float
    penalty: float
    prior: float

    @staticmethod
    def of(
        fits: Sequence[FittedPatch], setup: Setup, equation: Equation | None = None, most_moved: int | None = None
    ) -> State:
        patches = [item.patch for item in fits]
        sizes = len(fits), sum(np.count_nonzero(p.region.given) for p in patches), len(fits[0].weights) if fits else 0
        shapes = np.array(setup.ranks.gather(np.array(sizes)))
        count, samples, _ = shapes.sum(0).tolist()
        batch = batched([patch.network for patch in patches], len(setup.columns.names.fields), setup.device)
        blocks = Measurements(patches, setup), Prior(patches, setup), Quadrature.drawn(patches, setup)
        regions = [patch.region for patch in patches]
        roughness, pools = Roughness.of(regions, setup), cache(lambda: Quadrature.pooled(regions, setup))
        objective = PatchObjective(
            setup, patches, count, samples, batch, *blocks, roughness, pools, equation, most_moved
        )
        weights = np.array([item.weights for item in fits], np.float32).reshape(len(fits), shapes[:, 2].max())
        damping = torch.tensor([item.damping for item in fits], dtype=torch.float64, device=setup.device)
        return objective.at(objective.values(torch.from_numpy(weights).to(setup.device)), damping)

    @property
    def weights(self) -> Tensor:
        return self.values.weights

    @property
    def cost(self) -> float:
        return self.evidence + self.prior

    @property
    def evidence(self) -> float:
        """The part of the cost by which equations are compared."""
        return self.misfit + self.roughness + self.penalty

    @property
    def moved_count(self) -> int:
        """How many weights of each patch a step moves."""
        return min(self.weights.shape[1], self.objective.most_moved or TUNING.most_moved)

    @property
    def usual_patches(self) -> float:
        """The weights that a step moves, in patches of the usual size. What chance alone leaves grows with them."""
        return self.objective.count * max(self.moved_count / TUNING.usual_weights, 1)

    @cached_property
    def mix(self) -> Tensor | None:
        equation = self.objective.equation
        return None if equation is None else self.objective.terms.mix(equation.mix(self.coefficients))

    @cached_property
    def residuals(self) -> Tensor | None:
        return self.objective.residuals(self.values, self.mix)

    @cached_property
    def jets(self) -> Tensor:
        """The jets at the collocation points."""
        objective = self.objective
        return (
            self.values.jets if objective.equation else objective.batch.jets(objective.quadrature.points, self.weights)
        )

    @cached_property
    def whole_gram(self) -> Tensor:
        """The mean products of all columns, active or not."""
        terms = Terms.every(self.objective.quadrature)
        return self.objective.setup.ranks.sum(terms.gram(terms.rows(self.jets))).cpu()

    def undefined(self) -> Tensor:
        """For each column, the share of the domain on which it is not finite."""
        roots = self.objective.quadrature.roots
        sums = self.objective.setup.ranks.sum(
            torch.cat([Terms.every(self.objective.quadrature).undefined(self.jets), roots.square().sum(1)])
        )
        return (sums[:-1] / sums[-1]).cpu()

    def parts(self) -> list[FittedPatch]:
        """This rank's patches."""
        return list(map(FittedPatch, self.objective.patches, self.weights.cpu().numpy(), self.damping.tolist()))

    def under(self, equation: Equation) -> State:
        """The same surface under another equation."""
        objective = replace(self.objective, equation=equation)
        return objective.at(self.values._replace(jets=self.jets, rows=objective.terms.rows(self.jets)), self.damping)

    def unconstrained(self) -> State:
        """The same surface, held by nothing but the samples and the prior on the weights."""
        values = self.values._replace(ripples=self.values.ripples[:0])
        return replace(self.objective, equation=None, roughness=None).at(values, self.damping)

    def with_noise(self, inverse_sigmas: Sequence[np.ndarray]) -> State:
        old = self.objective
        patches = [
            replace(patch, inverse_sigma=weights) for patch, weights in zip(old.patches, inverse_sigmas, strict=True)
        ]
        return self._moved_to(replace(old, patches=patches, measurements=Measurements(patches, old.setup)))

    def with_collocation(self, patches: Sequence[Patch]) -> State:
        old = self.objective
        return self._moved_to(replace(old, patches=patches, quadrature=Quadrature.drawn(patches, old.setup)))

    def _moved_to(self, objective: PatchObjective) -> State:
        return objective.at(objective.values(self.weights), self.damping)
