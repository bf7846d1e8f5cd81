"""Errors that are not independent noise: one model for instruments, and for physics beyond the equation.

An error is a sum of variance components. Each is a stationary random field, so it is a variance for each mode; it may
be added to a field, multiply it, or enter an equation as process noise. A sensor's offset is the additive component
that is constant in time and white in space, and flicker is the multiplying one that is the other way round. Their
levels are estimated from the weak residuals by restricted maximum likelihood, which sets most of them to zero.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from functools import reduce
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.weak.axis import along
from pdejet.backends.weak.covariance import Adjoint, Factor, Order
from pdejet.backends.weak.window import Window
from pdejet.tuning import TUNING

WHITE, CONSTANT = math.inf, 0.0  # as bandwidths
BY_POSITION = "for each position"  # ends the name of an error that is constant in time
NEGLIGIBLE = 1e-4  # of a component's largest variance


class ErrorSource(NamedTuple):
    """Where an error enters."""

    is_process_noise: bool
    number: int  # of the equation, or of the field
    factor: int | None = None  # the field that it multiplies


class Component(NamedTuple):
    source: ErrorSource
    time: float  # bandwidths, as shares of the modes that the tests see
    space: float

    @property
    def is_independent(self) -> bool:
        return not self.source.is_process_noise and self.time == self.space == WHITE

    def __str__(self) -> str:
        if self.source.is_process_noise:
            return "process noise (a force that the equation lacks)"
        if self.is_independent:
            return "independent noise"
        if self.time == CONSTANT:
            return f"{'an offset' if self.source.factor is None else 'a gain'} {BY_POSITION}"
        return "flicker from frame to frame" if self.space == CONSTANT else "noise that neighbours share"


def components(fields: int, lhs_fields: Sequence[int], has_space: bool) -> list[Component]:
    widths = WHITE, *TUNING.bandwidths
    even = [(width, width if has_space else WHITE) for width in widths]
    calibration = [(CONSTANT, WHITE), (WHITE, CONSTANT)] if has_space else []
    found = []
    for f in range(fields):
        found += [
            Component(ErrorSource(False, f), *pair)
            for pair in (*(product(widths, widths) if has_space else even), *calibration)
        ]
        found += [Component(ErrorSource(False, f, f), *pair) for pair in (even[0], *calibration)]
    for e, f in enumerate(lhs_fields):
        found += [Component(ErrorSource(True, e, factor), *pair) for factor in (None, f) for pair in even]
    return found


class Loaded(Factor):
    """A dense factor, and the `loadings` (residuals, modes) of each source in the instrument."""

    def __init__(self, covariance: Tensor, loadings: dict[ErrorSource, Tensor]) -> None:
        super().__init__(torch.nn.functional.pad(covariance, (len(covariance), 0)))
        self.loadings = loadings

    def release(self) -> None:
        del self.loadings


class CorrelatedWindow(Window):
    """A window with a model of its errors. Its tests are few, so its covariance is dense.

    signal (fields, *points): what errors multiply. It must obey the equation: a gain on the samples themselves would
    account for any residual. variances: of each mode of each source in the instrument.
    """

    signal: Tensor
    variances: dict[ErrorSource, Tensor]
    process_covariance: Tensor

    def with_signal(self, field: Tensor) -> CorrelatedWindow:
        other = copy(self)
        other.signal = self._evaluated(field, (0,) * len(self.axes))
        return other

    def under(self, components: Sequence[Component], levels: Tensor, covariances: Tensor) -> CorrelatedWindow:
        other, is_process = (
            copy(self),
            levels.new_tensor([component.source.is_process_noise for component in components]),
        )
        other.variances, other.process_covariance = {}, torch.tensordot(levels * is_process, covariances, 1)
        for component, level in zip(components, (levels * (1 - is_process)).tolist(), strict=True):
            if level:
                before = other.variances.get(component.source, 0)
                other.variances[component.source] = before + level * self.spectrum(component)
        return other

    @property
    def _modes(self) -> list[Tensor]:
        return [axis.splines[0] @ axis.modes()[0] for axis in self.axes]

    def spectrum(self, component: Component) -> Tensor:
        """The variance of each mode at level 1."""
        shapes = []
        for i, (axis, tests) in enumerate(zip(self.axes, self.layout.counts, strict=True)):
            width = max(tests * (component.space if i else component.time), NEGLIGIBLE**0.5)
            shapes.append((1 + (axis.modes()[1] / width).square() / TUNING.rolloff) ** -TUNING.rolloff)
        return reduce(torch.kron, shapes)

    def loadings(self, adjoint: Adjoint, source: ErrorSource) -> Tensor:
        """How each mode of a source moves each residual."""
        counts, ones = self.layout.counts, self.measured.new_ones(self.shape)
        parts: list[tuple[tuple[int, Order], Tensor]] = [((source.number, (0,) * len(counts)), ones)]
        if not source.is_process_noise:
            parts = [(key, by_field[source.number]) for key, by_field in adjoint.items() if source.number in by_field]
        (first, *others), (modes, *more) = self.axes, self._modes
        sizes = [basis.shape[1] for basis in self._modes]
        total = self.measured.new_zeros(self.layout.equations, *counts, *sizes)
        groups: dict[tuple[int, int], Tensor] = {}
        for (e, order), slope in parts:  # Along space first, where the arrays are still small.
            products = [
                (a.tests[n][:, None] * (m.T * a.weights)).flatten(0, 1)
                for a, n, m in zip(others, order[1:], more, strict=True)
            ]
            rest = along(products, slope if source.factor is None else slope * self.signal[source.factor]).view(
                len(modes), -1
            )
            groups[e, order[0]] = rest + groups[e, order[0]] if (e, order[0]) in groups else rest
        paired = [n for pair in zip(counts, sizes, strict=True) for n in pair]
        for (e, n), rest in groups.items():
            tests = first.tests[n] * first.weights
            left, right = ((tests[:, None] * modes.T).flatten(0, 1), rest) if others else (tests * rest.T, modes)
            integrals = ops.product(left, right)
            total[e] += integrals.view(paired).permute(*range(0, len(paired), 2), *range(1, len(paired), 2))
        return total.movedim(1 + self.layout.lead, 0).reshape(self.layout.total, -1)

    def factor(self, adjoint: Adjoint) -> Loaded:
        """The factor of the residuals' covariance. A residual that touches a hole gets no weight."""
        loadings = {source: self.loadings(adjoint, source) for source in self.variances}
        covariance = sum(
            (_square(loading, self.variances[s]) for s, loading in loadings.items()), self.process_covariance
        )
        return Loaded(covariance + (covariance.diagonal() * ~self.seen / NEGLIGIBLE**2).diag(), loadings)

    def corrected(self, adjoint: Adjoint, factor: Factor, residuals: Tensor) -> Tensor:
        """Process noise is part of what happened, so only the instrument's share of the residuals is taken out."""
        assert isinstance(factor, Loaded)
        multipliers, errors = factor.returned(residuals)[0], torch.zeros_like(self.doubt)
        for source, loadings in factor.loadings.items():
            sizes = (multipliers @ loadings * self.variances[source]).view([m.shape[1] for m in self._modes])
            errors[source.number] += along(self._modes, sizes) * (
                1 if source.factor is None else self.signal[source.factor]
            )
        return self.measured - self._refitted(errors)

    def covariances(self, adjoint: Adjoint, components: Sequence[Component]) -> Tensor:
        """The covariance of each component at level 1, as lower triangles.

        A component that the equation is blind to, as `u_t = 1` is to offsets, gets 0, or its level would fit rounding.
        """
        loadings = {source: self.loadings(adjoint, source) for source in {c.source for c in components}}
        reach = {source: loading.square().sum(0) for source, loading in loadings.items()}
        spectra = [(c.source, self.spectrum(c)) for c in components]
        return torch.stack(
            [_square(loadings[s], power) * (reach[s] @ power > NEGLIGIBLE**2 * reach[s].sum()) for s, power in spectra]
        )


def _square(loadings: Tensor, variances: Tensor) -> Tensor:
    if not (used := variances > NEGLIGIBLE**2 * variances.max()).all():
        loadings, variances = loadings[:, used], variances[used]
    return ops.lower_square((loadings * variances.sqrt()).contiguous())


class Levels(NamedTuple):
    levels: Tensor
    shares: Tensor  # of the residuals' degrees of freedom that each component accounts for


def estimated(covariances: Sequence[Tensor], rows: Sequence[Tensor], seen: Sequence[Tensor] = ()) -> Levels:
    """For each window: its components' covariances, rows of its residuals and then the regressors, and which count.

    Each round multiplies a level by the ratio of what the residuals show of it to what they would if it were right.
    """
    if not all(kept.all() for kept in seen):
        covariances = [stack[:, kept][:, :, kept] for stack, kept in zip(covariances, seen, strict=True)]
        rows = [block[:, kept] for block, kept in zip(rows, seen, strict=True)]
    sizes = torch.stack([stack.diagonal(dim1=1, dim2=2).sum(1) for stack in covariances]).sum(0)
    levels = (sum(block[0] @ block[0] for block in rows) / sizes / len(sizes)).nan_to_num(0.0, 0.0)
    for _ in range(TUNING.most_steps):
        inverses = [_inverse(torch.tensordot(levels, stack, 1)) for stack in covariances]
        solved = [block @ inverse for block, inverse in zip(rows, inverses, strict=True)]
        normal = torch.stack([weighted @ other.T for weighted, other in zip(solved, rows, strict=True)]).sum(0)
        scales = normal.diagonal()[1:].clamp(min=1e-300).rsqrt()
        fit = torch.linalg.pinv(normal[1:, 1:] * scales * scales[:, None], hermitian=True) * scales * scales[:, None]
        shown, due = torch.zeros_like(levels), torch.zeros_like(levels)
        for lower, inverse, weighted in zip(covariances, inverses, solved, strict=True):
            left = weighted[0] - normal[0, 1:] @ fit @ weighted[1:]
            both = torch.stack([torch.outer(left, left), inverse - weighted[1:].T @ fit @ weighted[1:]])
            sums = (2 * both - both.diagonal(dim1=1, dim2=2).diag_embed()).flatten(1) @ lower.flatten(1).T
            shown, due = shown + sums[0], due + sums[1]
        shares, ratios = levels * due / (levels @ due), (shown / due).nan_to_num(0.0, 0.0).clamp(min=0)
        levels = levels * ratios
        if shares @ (ratios - 1).abs() < TUNING.settled_share:
            break
    return Levels(levels * (shares > TUNING.negligible), shares)


def _inverse(lower: Tensor) -> Tensor:
    factor = ops.cholesky(lower[None], 1e-10 * lower.diagonal()[None])
    root = ops.substitute(factor, torch.eye(len(lower)).to(lower)[None])[0]
    return root @ root.T
