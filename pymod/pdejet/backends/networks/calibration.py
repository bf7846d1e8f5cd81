"""The variances of the random effects, by restricted maximum likelihood in the problem linearised at a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.networks import noise
from pdejet.backends.networks.faults import DRIFT, GAIN, KINDS, Faults, SensorRecord, records
from pdejet.backends.networks.normal import Elimination, Linearisation
from pdejet.backends.networks.objective import State
from pdejet.quadratic import Quadratic, definite
from pdejet.ranks import Ranks
from pdejet.tuning import TUNING


class Posterior(NamedTuple):
    deviance: float  # −2 log likelihood with the amplitudes integrated out, but for a constant
    sizes: Tensor
    amplitudes: Tensor  # (patches, rows)
    coefficients: Tensor  # all the free ones
    quadratic: Quadratic  # in those, about 0


@dataclass(frozen=True)
class Joint:
    """The cost aᵀ·hessian·a + 2 aᵀ·cross·ξ − 2 descent·a + shared(ξ) in amplitudes a and coefficients ξ, with the
    weights free to follow. All but `shared` have a row for each patch, and all are on the host."""

    hessian: Tensor
    cross: Tensor
    descent: Tensor
    shared: Quadratic
    kinds: Tensor  # (patches, rows): which size each amplitude has
    count: int  # of the sizes
    ranks: Ranks

    @staticmethod
    def at(state: State, free: Tensor) -> Joint:
        """The cost near a state with random effects, whose sizes may be 0."""
        objective, whitened = state.objective, state.objective.measurements.whitened
        assert whitened is not None
        (sensors, sizes), errors = whitened.faults, state.values.errors * whitened.inverse_sigma
        now = whitened.stacked(state.values.amplitudes) * sizes[whitened.kinds]
        plain = objective.measurements.under(Faults(sensors, 0 * sizes))
        linear = Linearisation(replace(state, objective=replace(objective, measurements=plain)), free, torch.float64)
        assert linear.sampled is not None
        normal = Elimination(linear, TUNING.steady_damping)
        coupling, sides = normal.whiten_rows(linear.by_faults).cpu(), normal.whitened.cpu()
        by_amplitudes, products = linear.sampled.gram.cpu() - coupling @ coupling.mT, coupling @ sides.mT
        descent = whitened.stacked([r.shapes @ errors[r.field, r.samples] for r in sensors]) - products[..., 0]
        cross, values, ranks = -products[..., 1:], state.coefficients[free], objective.setup.ranks
        hessian, shared = normal.reduced
        shared = shared + hessian @ values + ranks.sum(torch.einsum("pr,prc->c", now, cross))
        descent += (by_amplitudes @ now[..., None])[..., 0] + cross @ values
        # A gain that all records share cannot be measured, and would be rewarded for shrinking the equation's residual.
        kinds = whitened.kinds
        alike = ((kinds[:, None] == kinds[..., None]) & (kinds % KINDS == GAIN)[..., None]).double()
        apart = torch.eye(kinds.shape[1]) - alike / alike.sum(2, keepdim=True).clamp(min=1)
        parts = apart @ by_amplitudes @ apart, apart @ cross, (apart @ descent[..., None])[..., 0]
        return Joint(*parts, Quadratic(hessian, shared), kinds, len(sizes), ranks)

    def posterior(self, active: Tensor, sizes: Tensor) -> tuple[Posterior, Tensor]:
        """The posterior with only the `active` coefficients free, and how far the data determine each amplitude."""
        scale = sizes[self.kinds]
        factor = torch.linalg.cholesky(self.hessian * scale[:, None] * scale[..., None] + torch.eye(scale.shape[1]))
        inverse = torch.cholesky_inverse(factor)
        sides = torch.cat([self.descent[..., None], self.cross], dim=2) * scale[..., None]
        solved = inverse @ sides
        products = self.ranks.sum(torch.einsum("pra,prb->ab", sides, solved))
        logs = 2 * self.ranks.sum(factor.diagonal(dim1=1, dim2=2).log().sum())
        quadratic = Quadratic(self.shared.hessian - products[1:, 1:], self.shared.descent - products[0, 1:])
        covariance = torch.linalg.inv(definite(quadratic.hessian[active][:, active]))
        values, follow = covariance @ quadratic.descent[active], solved[..., 1:][..., active]
        deviance = float(logs - products[0, 0] - values @ quadratic.descent[active])
        coefficients = torch.zeros_like(quadratic.descent).masked_scatter(active, values)
        determined = 1 - inverse.diagonal(dim1=1, dim2=2) - (follow @ covariance * follow).sum(2)
        return Posterior(
            deviance, sizes, scale * (solved[..., 0] - follow @ values), coefficients, quadratic
        ), determined

    def without_faults(self, active: Tensor) -> Posterior:
        return self.posterior(active, torch.zeros(self.count, dtype=torch.float64))[0]

    def best(self, active: Tensor) -> Posterior:
        """The posterior under the most likely sizes of the random effects."""
        sizes = torch.full((self.count,), (TUNING.largest_fault * TUNING.least_calibration) ** 0.5, dtype=torch.float64)
        for _ in range(TUNING.size_rounds):
            found, determined = self.posterior(active, sizes)
            rows = torch.stack([found.amplitudes.square(), determined]).flatten(1)
            squares, counts = self.ranks.sum(rows.new_zeros(2, self.count).index_add(1, self.kinds.flatten(), rows))
            sizes = (squares / counts.clamp(min=1e-9)).sqrt().clamp(max=TUNING.largest_fault)
        return min(found, self.without_faults(active), key=lambda item: item.deviance)


def with_faults(state: State, sizes: Tensor | None = None) -> State:
    """The state with random effects shaped by its present surface. By default their sizes stay, or are 0 if new."""
    objective, samples = state.objective, state.objective.measurements
    signal = objective.batch.jets(samples.points, state.weights)[:, 0].cpu().numpy()
    if sizes is None:
        sizes = state.faults.sizes if state.faults else torch.zeros(len(signal) * KINDS, dtype=torch.float64)
    return state.with_faults(Faults(records(objective.patches, signal, objective.setup), sizes))


def calibrated(state: State, edf: float, lacks_fit: bool = False) -> State:
    """The state under new estimates of the noise, and of the random effects if they are evident or it `lacks_fit`."""
    assert state.objective.equation is not None
    old, ranks, mask = state.objective.measurements, state.objective.setup.ranks, state.objective.equation.mask
    sigmas = noise.pooled(state, edf + (float(ranks.add(np.array([old.whitened.edf()]))[0]) if old.whitened else 0))
    plain = state.with_noise(sigmas)
    if state.objective.setup.noise or not (lacks_fit or old.faults or noise.mean_square(plain) > TUNING.visible**2):
        return plain
    state = with_faults(plain)
    assert state.faults is not None
    slow, fast = _powers(state, shapes := state.faults.records)
    if not (lacks_fit or old.faults or (slow > 1).any() or (fast > 1).any()):
        return plain
    # What is correlated over less than the shortest cosine acts as so much more independent noise.
    if is_correlated := bool((fast > 1).any()):
        state = state.with_noise([weights / np.sqrt(fast, dtype=np.float32)[:, None] for weights in sigmas])
    joint, active = Joint.at(state, mask), mask[mask]
    found = joint.best(active)
    is_evident = joint.without_faults(active).deviance - found.deviance > TUNING.chance**2
    if not (lacks_fit or is_correlated or (is_evident and spread(joint, found).sum() > TUNING.visible**2)):
        return plain.with_faults(None)
    least = TUNING.least_calibration * (torch.arange(joint.count) % KINDS <= GAIN)
    return state.with_faults(Faults(shapes, found.sizes.maximum(least)))


def spread(joint: Joint, found: Posterior) -> Tensor:
    """The mean square of the offsets, the gains and the drift that the fit leaves, as shares of the variance."""
    kinds = joint.kinds % KINDS
    parts = [(found.amplitudes.square() * (kinds.clamp(max=DRIFT) == kind)).sum() for kind in range(DRIFT + 1)]
    *squares, count = joint.ranks.sum(torch.stack([*parts, (kinds == GAIN).sum()]))
    return torch.stack(squares) / count.clamp(min=1) / torch.tensor([1, 1, 2])


def _powers(state: State, sensors: Sequence[SensorRecord]) -> tuple[np.ndarray, np.ndarray]:
    """The errors' mean power along each kind of row, and for each field along the next cosines. That of independent
    noise is 1, and so is any that chance could give."""
    inverse_sigma, errors = state.objective.measurements.inverse_sigma, state.values.errors
    slow = len(errors) * KINDS
    sums = np.zeros((2, slow + len(errors)))
    for record in sensors:
        shapes = torch.cat([record.shapes, record.faster]) * inverse_sigma[record.field, record.samples]
        powers = (shapes @ errors[record.field, record.samples]).square() / shapes.square().sum(1).clamp(min=1e-30)
        kinds = np.r_[record.kinds, [slow + record.field] * len(record.faster)]
        sums += [np.bincount(kinds, weights, sums.shape[1]) for weights in (powers.cpu().numpy(), None)]
    totals, counts = state.objective.setup.ranks.add(sums)
    means = np.where(totals > counts + TUNING.suspect * np.sqrt(2 * counts), totals / np.maximum(counts, 1), 1)
    return means[:slow], means[slow:]
