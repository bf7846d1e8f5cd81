"""How well the winner is known, and what its errors leave in doubt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.special import chdtri
from torch import Tensor

from pdejet.backends.splines.space.effects import KINDS, PROCESS
from pdejet.backends.splines.space.solver import SheetFit
from pdejet.backends.splines.space.source import Refits, shared
from pdejet.backends.splines.space.system import Reduced, quadratic_of
from pdejet.inference.evidence import Choices, Discrepancy, Estimate, Evidence, Nearest
from pdejet.inference.unknowns.smoothness import ridged
from pdejet.inference.widening import leaked, widened
from pdejet.quadratic import FREE, squares
from pdejet.tuning import TUNING

RATE = np.array([[1, 0]])  # the orders of the first derivative in time


class Solutions(Refits):
    """A `Source`."""

    def estimate(self, winner: Evidence) -> Estimate:
        return _estimated(self, self.matured(winner))


def _estimated(source: Refits, winner: Evidence) -> Estimate:
    solver, fit, mask, choices = source.solver, winner.fit, winner.mask, source.choices
    tangent = solver.tangent(fit, mask)
    reduced = tangent.reduced(tangent.values, mask[:, solver.used(mask)])
    dof, lack = max(source.count - winner.edf - winner.size, 1), source.excess(winner)
    size = source.size(lack)
    # A lack of fit that is too small to report may be the splines' own error, and may lie along the terms.
    scale = 1 + lack / (dof if size else winner.edf + 1) + max(source.defect - 1, 0)
    covariance = choices.subspace.inverse(quadratic_of(reduced).hessian, mask) * scale
    gram = source.products(solver.columns) if size else winner.gram
    assert gram is not None
    parts = zip(fit.sheets, fit.fields, strict=True)
    estimate = Estimate(
        winner,
        covariance + (TUNING.series_floor * fit.coefficients[mask]).square().diag(),
        dof,
        choices.unexplained(gram, fit.coefficients).sqrt(),
        lack_of_fit=lack,
        lack_of_fit_size=size,
        undefined={k: share for k, share in enumerate(solver.values(fit, mask).undefined().tolist()) if share},
        stalled=not fit.is_settled,
        is_tested=bool(size) or any(sheet.can_test(field, solver.orders(mask)) for sheet, field in parts),
        blind_spot=_blind_spot(choices, winner),
        spare=dof,
    )
    return _with_discrepancy(source, estimate, reduced) if source.instrument else estimate


def unexplained(source: Refits, evidence: Evidence) -> float:
    """The largest share of the change that the equation leaves to process noise, or to the instrument."""
    assert evidence.gram is not None
    is_forced = source.instrument and source.instrument.has_process_noise
    forced = float(source.choices.unexplained(evidence.gram, evidence.coefficients).max()) if is_forced else 0
    return forced + _unfitted(source, evidence)


def _unfitted(source: Refits, evidence: Evidence) -> float:
    """The largest share of a field's slow change in time by which the solution differs from the smooth surface.

    A few frames do not show that change, so there it is the share of the variance.
    """
    if any(sheet.domain.counts[0] <= TUNING.coarse_levels for sheet in evidence.fit.sheets):
        return source.survey.left(source.records, source.fitted(evidence.fit, is_net=False))
    solver = source.solver
    sums = np.zeros((2, evidence.fit.fields[0].shape[2]))
    for sheet, field in zip(evidence.fit.sheets, evidence.fit.fields, strict=True):
        grid = sheet.grid(solver.orders(evidence.mask))
        for total, part in zip(sums, (field - sheet.smooth, sheet.smooth), strict=True):
            total += np.square(grid.tested(grid.points.jets(part, RATE)[:, 0])).sum(1)
    return float((sums[0] / (sums[1] + 1e-300))[list(solver.states)].max())


def _blind_spot(choices: Choices, winner: Evidence) -> float:
    """The largest change of an equation, as a share of its left-hand side, that a further term could make unseen."""
    assert winner.quadratic is not None
    assert winner.gram is not None
    active, hessian, gram = winner.mask[choices.allowed].numpy(), winner.quadratic.hessian.numpy(), winner.gram.numpy()
    if active.all() or choices.subspace is not FREE:
        return 0.0
    changes, sides = np.eye(len(active))[:, ~active], squares(winner.gram, choices.base).numpy()
    changes[active] = -ridged(hessian[np.ix_(active, active)], hessian[np.ix_(active, ~active)])
    equations, columns = choices.allowed.nonzero().numpy().T
    shares = gram[np.ix_(columns, columns)] * (equations[:, None] == equations) / sides[equations]
    sizes, seen = ((changes * (matrix @ changes)).sum(0) for matrix in (shares, hessian))
    is_distinct = sizes > TUNING.minor**2 * shares.diagonal()[~active]  # The others are the winner's own terms again.
    return float(np.sqrt(TUNING.tie * sizes[is_distinct] / seen[is_distinct].clip(1e-300)).max(initial=0))


def _with_discrepancy(source: Refits, estimate: Estimate, reduced: Sequence[Reduced]) -> Estimate:
    winner, instrument = estimate.evidence, source.instrument
    assert instrument is not None
    covariance = widened(estimate.covariance, _slabs(winner.fit, reduced), winner, source.choices)
    left = _unfitted(source, winner)
    covariance += leaked(winner, source.choices, torch.full((len(winner.mask),), left, dtype=torch.float64))
    estimate = replace(estimate, covariance=covariance, dof=TUNING.discrepancy_dof)
    solution = winner.fit
    if instrument.has_process_noise:
        unforced = 1.0 * (np.arange(len(source.records) * KINDS) % KINDS < PROCESS)
        start = solution.with_loadings([sheet.loadings.scaled(unforced) for sheet in solution.sheets])
        solution = source.solver.fitted(start, winner.mask)[0]
    discrepancy = Discrepancy(
        1 - unexplained(source, winner),
        estimate.uncertainty,
        instrument.causes(source.solver.columns),
        instrument.addition / chdtri(1, TUNING.doubt**2),
        source.survey.left(source.records, source.fitted(solution, is_net=False)),
    )
    plain = solution.with_loadings([None] * len(reduced))
    gross, net = (sum(float(part @ part) for part in fit.errors()) for fit in (plain, winner.fit))
    nearest = Nearest(
        replace(winner, coefficients=plain.coefficients, fit=plain), max(gross - net, shared(plain.errors()))
    )
    return replace(estimate, discrepancy=discrepancy, nearest=nearest)


def _slabs(fit: SheetFit, reduced: Sequence[Reduced]) -> Tensor:
    """For each axis, and each slab along it, the Gram matrix of what the splines and the random effects leave of the
    residuals and the regressors. The slabs say about as much of the coefficients as each other."""
    grams = np.zeros((2, TUNING.slabs, *reduced[0].gram.shape))
    for sheet, field, part in zip(fit.sheets, fit.fields, reduced, strict=True):
        assert sheet.loadings is not None
        assert part.amplitudes is not None
        effects, errors = sheet.loadings.errors(part.amplitudes), sheet.errors(field)
        grams += part.amplitudes.T @ part.amplitudes / TUNING.slabs  # Their prior belongs to no slab.
        for f, (scan, normal) in enumerate(zip(sheet.scans, sheet.normals, strict=True)):
            rows = effects[f] - normal.tiles.times(part.steps[f :: len(sheet.scans)])
            rows[:, 0] -= errors[f]
            leverages = np.square(np.linalg.qr(rows[:, 1:])[0]).sum(1) + TUNING.negligible / len(rows)
            for cut, levels, along in zip(grams, sheet.domain.levels, scan.places, strict=True):
                shares = np.bincount(numbers := np.searchsorted(levels, along), leverages) / leverages.sum()
                slabs = ((shares.cumsum() - shares / 2) * TUNING.slabs).astype(int)[numbers]
                cut += [rows[slabs == slab].T @ rows[slabs == slab] for slab in range(TUNING.slabs)]
    return torch.from_numpy(grams)
