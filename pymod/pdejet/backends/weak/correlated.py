"""Evidence from the weak form where the errors are not independent noise."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.weak.axis import along
from pdejet.backends.weak.instrument import CONSTANT, WHITE, Component, CorrelatedWindow, ErrorSource, Levels, estimated
from pdejet.backends.weak.source import WeakForm, spread
from pdejet.inference.evidence import Discrepancy, Estimate, Evidence
from pdejet.inference.proposals import gains
from pdejet.inference.widening import leaked, widened
from pdejet.tuning import TUNING


class CorrelatedForm(WeakForm):
    """A `Source`, once it is `calibrated`. The windows of an experiment share their errors' levels."""

    windows: Sequence[CorrelatedWindow]
    components: Sequence[Component]
    levels: Sequence[Levels]

    def calibrated(self, evidence: Evidence, components: Sequence[Component]) -> CorrelatedForm:
        """The source with the variance components of the errors that an equation leaves.

        What any allowed term could account for is left out of them, or process noise would grow to hide a missing term.
        """
        used, experiments = (evidence.mask | (self.choices.base != 0)).any(0), [w.experiment for w in self.windows]
        mix, integrands = (self.choices.base - evidence.coefficients)[:, used], self.integrands.subset(used)
        covariances: list[list[Tensor]] = [[] for _ in set(experiments)]
        rows: list[list[Tensor]] = [[] for _ in covariances]
        seen = [[w.seen for w, n in zip(self.windows, experiments, strict=True) if n == k] for k in range(len(rows))]
        is_roomy = self.choices.allowed.sum() < self.residual_count / len(rows) / 2
        projected = (
            self.choices.allowed if is_roomy and len(components) > len(evidence.fit.fields[0]) else evidence.mask
        )
        for window, field, observed, number in zip(
            self.windows, evidence.fit.fields, self.observed, experiments, strict=True
        ):
            covariances[number].append(window.covariances(window.adjoint(field, integrands, mix), components))
            regressors = spread(window, window.columns(field, self.integrands), projected)
            rows[number].append(torch.cat([self.residuals(window, observed, evidence.coefficients), regressors]))
        other = copy(self)
        other.components, other.levels = components, list(map(estimated, covariances, rows, seen))
        other.residual_count = sum(int(window.seen.sum()) for window in self.windows)
        each = [iter(stacks) for stacks in covariances]
        other.windows = [
            w.under(components, other.levels[n].levels, next(each[n]))
            for w, n in zip(self.windows, experiments, strict=True)
        ]
        return other

    def started(self, mask: Tensor) -> tuple[CorrelatedForm, Evidence]:
        """The source whose signal is the field that obeys these terms, and the fit that gave that field."""
        other, fit = copy(self), self._solution(mask, 1)
        other.windows = [window.with_signal(field) for window, field in zip(self.windows, fit.fit.fields, strict=True)]
        other.rounds, other.patience, other.is_clean = TUNING.alternations, math.inf, False
        return other, fit

    def _solution(self, mask: Tensor, rounds: int) -> Evidence:
        """The *best solution* of these terms: the nearest to the samples, as if all errors were independent noise."""
        start, fields = self.plain(mask), range(len(self.windows[0].measured))
        other = self.calibrated(start, [Component(ErrorSource(False, f), WHITE, WHITE) for f in fields])
        other.rounds, other.is_clean = rounds, False
        return other.refit(start, mask)

    @property
    def _follows_field(self) -> bool:
        """Whether there is process noise that scales with the field, as an error in the equation itself would."""
        shares, process_shares = torch.stack([levels.shares for levels in self.levels]).mean(0).tolist(), [0.0, 0.0]
        for component, share in zip(self.components, shares, strict=True):
            process_shares[component.source.factor is not None] += share * component.source.is_process_noise
        return process_shares[1] > max(process_shares[0], TUNING.most_lacking)

    def completed(self, evidence: Evidence) -> Tensor:
        """The evidence's mask, with a further term that both the fit and the equation's best solution call for.

        Process noise that scales with the field grows to hide a term that shows mainly at large scales.
        """
        mask, net_gains = evidence.mask.clone(), self._gains(evidence) - self.choices.complexity
        if self._follows_field and net_gains.max() > TUNING.tie:
            solution = self._solution(evidence.mask, 1)
            gain, best = (net_gains * (self._gains(solution) > TUNING.confirming * solution.cost)).flatten().max(0)
            mask.view(-1)[best] |= gain > TUNING.tie
        return mask

    def _best_solution(self, estimate: Estimate) -> Estimate:
        """The estimate with the best solution's values, for process noise that scales with the field.

        The fit takes process noise for independent of the field, and noise that is not shrinks a diffusion. The
        covariance is widened, so that the fit's values stay within two standard errors.
        """
        evidence = estimate.evidence
        values = self._solution(evidence.mask, self.rounds).coefficients
        half = (values - evidence.coefficients)[evidence.mask] / 2
        covariance = estimate.covariance + torch.outer(half, half)
        return replace(
            estimate,
            evidence=replace(evidence, coefficients=values),
            covariance=covariance,
            remark="The values are those of the equation's best solution.",
        )

    def lack_of_fit(self, evidence: Evidence) -> float:
        """The errors are only roughly as modelled, and a false term can absorb a share of the difference."""
        if not evidence.fit.factors:
            return super().lack_of_fit(evidence)
        return TUNING.correlated_lack_of_fit + super().lack_of_fit(evidence)

    def estimate(self, winner: Evidence) -> Estimate:
        """The covariance is the model's, or where it is larger, that from the differences between parts of the data."""
        estimate = super().estimate(winner)
        winner, left = estimate.evidence, self._process_share(estimate.evidence)
        covariance = widened(estimate.covariance, self._slabs(winner), winner, self.choices)
        estimate = replace(
            estimate, covariance=covariance + leaked(winner, self.choices, left), dof=TUNING.discrepancy_dof
        )
        addition = float(self._gains(winner).max()) / max(TUNING.decisive, TUNING.variance_error * self.residual_count)
        discrepancy = Discrepancy(1 - float(left.max()), estimate.uncertainty, self._causes(), addition)
        if left.max() > TUNING.visible:
            solution = zip(self.windows, self._solution(winner.mask, 1).fit.fields, strict=True)
            errors = np.mean([window.errors(field) - window.sample_noise for window, field in solution], axis=0)
            discrepancy = discrepancy._replace(unfollowed=float(errors.max()))
        estimate = replace(
            estimate, residuals=left.sqrt(), lack_of_fit_size=0.0, stalled=False, discrepancy=discrepancy
        )
        return (
            self._best_solution(estimate)
            if self._follows_field and discrepancy.instability > TUNING.unstable
            else estimate
        )

    def _causes(self) -> list[str]:
        """The errors that account for much of the residuals that they can reach, the largest first."""
        counts, shares = self.windows[0].layout.counts, torch.stack([levels.shares for levels in self.levels]).mean(0)
        totals: dict[str, float] = defaultdict(float)
        for component, share in zip(self.components, shares.tolist(), strict=True):
            # An error that is constant along an axis reaches only one test along it.
            reach = (
                counts[0] if component.time == CONSTANT else math.prod(counts[1:]) if component.space == CONSTANT else 1
            )
            totals[str(component)] += share * reach * (not component.is_independent)
        first, *others = sorted(totals, key=lambda name: -totals[name])
        if not totals[first] > TUNING.most_lacking:
            return []
        return [first, *(name for name in others if totals[name] > TUNING.confirming)]

    def _gains(self, evidence: Evidence) -> Tensor:
        """What each further term would gain, as (equations, columns)."""
        assert evidence.quadratic is not None
        allowed = self.choices.allowed
        found = torch.zeros_like(evidence.coefficients).masked_scatter(
            allowed, gains(evidence.quadratic, evidence.mask[allowed])
        )
        return found if self.choices.shares is None else found * (self.choices.shares == 1)

    def _process_share(self, evidence: Evidence) -> Tensor:
        """For each equation, the share of its left-hand side's slow modes that the fit leaves to process noise."""
        sums = torch.zeros(2, len(evidence.mask), dtype=torch.float64)
        mix = self.choices.base - evidence.coefficients
        for window, factor, observed in zip(self.windows, evidence.fit.factors, self.observed, strict=True):
            multipliers = factor.returned(factor.whitened(self.residuals(window, observed, evidence.coefficients)))
            process = window.layout.shaped(
                multipliers @ (window.process_covariance + window.process_covariance.tril(-1).T)
            )[0]
            terms = torch.tensordot((self.choices.base - mix).to(observed.device), observed, 1)
            sums += torch.stack(
                [
                    along(window.smoothing, part.contiguous()).flatten(1).square().sum(1)
                    for part in (process, process + terms)
                ]
            ).cpu()
        return (sums[0] / sums[1].clamp(min=1e-300)).clamp(max=1)

    def _slabs(self, evidence: Evidence) -> Tensor:
        """For each axis, and each slab along it, the Gram matrix of the whitened residuals and regressors.

        The symmetric root of the covariance whitens the residuals and leaves each where it was.
        """
        used = (evidence.mask | (self.choices.base != 0)).any(0)
        rows, places = [], []
        for number, (window, field, factor, observed) in enumerate(
            zip(self.windows, *evidence.fit[:2], self.observed, strict=True)
        ):
            regressors = spread(window, window.columns(field, self.integrands.subset(used)), evidence.mask[:, used])
            root = factor.diagonal[0][0]
            sizes = root.square().sum(1).sqrt()
            values, vectors = torch.linalg.eigh((root / sizes[:, None]) @ (root / sizes[:, None]).T)
            both = torch.cat([self.residuals(window, observed, evidence.coefficients), regressors]) / sizes
            rows.append((both @ vectors * values.clamp(min=1e-14).rsqrt() @ vectors.T).cpu())
            grid = torch.stack(
                torch.meshgrid([(torch.arange(n) + 0.5) / n for n in window.layout.counts], indexing="ij")
            )
            grid[0] = (grid[0] + number) / len(self.windows)
            places.append(window.layout.flattened(grid[:, None].expand(-1, len(evidence.mask), *grid.shape[1:])))
        whole, slabs = torch.cat(rows, dim=1), (torch.cat(places, dim=1) * TUNING.slabs).long()
        parts = [[whole[:, along == slab] for slab in range(TUNING.slabs)] for along in slabs]
        return torch.stack([torch.stack([block @ block.T for block in row]) for row in parts])
