"""A box of a lattice, whose weak residuals are independent of those of all other boxes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import product

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.weak.axis import Axis, along
from pdejet.backends.weak.blur import Blur
from pdejet.backends.weak.covariance import Adjoint, Factor, Order, ResidualLayout
from pdejet.backends.weak.integrands import Integrands, unbiased, values
from pdejet.backends.weak.variances import Noise
from pdejet.errors.variance import CHI_SQUARE_MEDIAN
from pdejet.tuning import TUNING


class Window:
    """A *field* here is the coefficients (fields, *functions) of a spline; `measured` is that of the `samples`."""

    def __init__(self, axes: Sequence[Axis], samples: Tensor, noise: Noise, modes: np.ndarray, equations: int) -> None:
        self.axes, self.layout, self.samples, self.noise = axes, ResidualLayout(axes, equations), samples, noise
        self.measured = along([axis.fit for axis in axes], samples)
        self.shape, cells = [len(axis.points) for axis in axes], [axis.cell for axis in axes]
        self.sizes = _at(noise.variances.sqrt(), cells).flatten(1)
        self.doubt = _at(noise.doubt, cells) * _outer([axis.spacing for axis in axes])
        self.sample_noise = noise.density * noise.variances.flatten(1).mean(1).cpu().numpy()
        self.is_clean = bool(noise.variances.flatten(1).median(1).values.max() < TUNING.noise_floor**2)
        self.smoothing = [axis.smoothing(mode) for axis, mode in zip(axes, modes, strict=True)]
        self.experiment = 0
        self.blur: Blur | None = None

    @cached_property
    def seen(self) -> Tensor:
        """The residuals whose test functions touch no hole."""
        in_hole = _at(self.noise.doubt - self.noise.variances, [axis.cell for axis in self.axes]).amax(0)
        touched = along([axis.tests[0] for axis in self.axes], (in_hole > 2 * TUNING.noise_floor**2).to(in_hole))
        return self.layout.flattened(touched.expand(1, self.layout.equations, *touched.shape))[0] == 0

    @cached_property
    def _points(self) -> Tensor:
        return self._mesh([axis.points for axis in self.axes])

    def _mesh(self, axes: Sequence[Tensor]) -> Tensor:
        """The coordinates of each point, and last the experiment's number."""
        return torch.stack(torch.meshgrid([*axes, axes[0].new_full((1,), self.experiment)], indexing="ij")).flatten(1).T

    def _evaluated(self, field: Tensor, order: Order) -> Tensor:
        return along([axis.splines[n] for axis, n in zip(self.axes, order, strict=True)], field)

    def _refitted(self, values: Tensor) -> Tensor:
        return along([axis.refit for axis in self.axes], values)

    def jets(self, field: Tensor, integrands: Integrands) -> Tensor:
        return torch.stack([self._evaluated(field, order).flatten(1) for order in integrands.fluxes.orders], dim=1)

    def columns(self, field: Tensor, integrands: Integrands, is_lenient: bool = False) -> Tensor:
        """The integrals (columns, *tests) of a field. If it `is_lenient`, a flux counts as 0 where it is undefined."""
        fluxes = values(integrands.fluxes, self.jets(field, integrands), self._points)
        return self._integrated(fluxes.nan_to_num_(0.0, 0.0, 0.0) if is_lenient else fluxes, integrands)

    def observed(self, integrands: Integrands) -> Tensor:
        """The integrals of the samples, without the bias that noise puts into fluxes that are not linear.

        A plain flux is taken of the samples and then smoothed, so it stays right across a shock.
        """
        orders, directions = integrands.fluxes.orders, []
        roots = [axis.scatter(max(most)) for axis, most in zip(self.axes, zip(*orders, strict=True), strict=True)]
        for source in orders:
            parts = [[root[n, m] for root, n, m in zip(roots, order, source, strict=True)] for order in orders]
            directions.append(torch.stack([_outer(factors).flatten() for factors in parts]))
        fluxes = unbiased(integrands.fluxes, self.jets(self.measured, integrands), self._points, directions, self.sizes)
        if self.noise.is_pointwise and integrands.plain.any():
            sizes = _at(self.noise.variances.sqrt(), [axis.sample_cell for axis in self.axes]).flatten(1)
            jets, points = self.samples.flatten(1)[:, None], self._mesh([axis.samples for axis in self.axes])
            plain = unbiased(
                integrands.plain_fluxes, jets, points, [sizes.new_ones(1, 1).expand(1, len(points))], sizes
            )
            smooth = along([axis.fit for axis in self.axes], plain.view(-1, *self.samples.shape[1:]))
            fluxes[integrands.plain] = self._evaluated(smooth, orders[0]).flatten(1)
        return self._integrated(fluxes + self._subgrid(self.blur, integrands) if self.blur else fluxes, integrands)

    def take_as_means(self, widths: np.ndarray) -> None:
        """Take each sample as a mean over a box. What is in doubt of the sharp field then counts as noise."""
        self.blur = Blur(self.axes, widths, self.measured, self.noise.variances.flatten(1).mean(1))
        self.doubt = self.doubt + self.blur.doubt

    def _subgrid(self, blur: Blur, integrands: Integrands) -> Tensor:
        """The mean of each flux, less the flux of the mean field. It is 0 for a flux that is linear."""
        sharp, blurred = (
            values(integrands.fluxes, self.jets(field, integrands), self._points).view(-1, *self.shape)
            for field in (blur.sharp, along(blur.means, blur.sharp))
        )
        fitted = along(blur.means, self._refitted(sharp.nan_to_num(0.0, 0.0, 0.0)))
        return (self._evaluated(fitted, (0,) * len(self.axes)) - blurred).flatten(1).nan_to_num(0.0, 0.0, 0.0)

    def errors(self, field: Tensor) -> np.ndarray:
        """For each field, the variance of a sample's error: the white noise, or what this fit leaves if more."""
        left = self._evaluated(self.measured - field, (0,) * len(self.axes)).square()
        return np.maximum(self.sample_noise, left.flatten(1).median(1).values.cpu().numpy() / CHI_SQUARE_MEDIAN)

    def _integrated(self, fluxes: Tensor, integrands: Integrands) -> Tensor:
        fluxes = fluxes.view(-1, *self.shape)
        total = fluxes.new_zeros(integrands.count, math.prod(self.layout.counts))
        for order, mix in integrands.mixes.items():
            matrices = [axis.integrals[n] for axis, n in zip(self.axes, order, strict=True)]
            for used in np.ma.clump_unmasked(np.ma.masked_equal(mix.any(0).numpy(), False)):
                integrals = along(matrices, fluxes[used])
                ops.product(mix[:, used].to(total.device), integrals.flatten(1), total, is_added=True)
        return total.view(-1, *self.layout.counts)

    def adjoint(self, field: Tensor, integrands: Integrands, mix: Tensor) -> Adjoint:
        """The adjoint of the equations mix · columns, linearised at a field. Derivatives move by Leibniz's rule."""
        found: dict[tuple[int, Order], dict[int, Tensor]] = defaultdict(dict)
        jets = self.jets(field, integrands)
        for (e, outer), slopes in integrands.slopes(jets, self._points, mix).items():
            for f, channel in slopes.any(2).nonzero().tolist():
                inner, slope = integrands.fluxes.orders[channel], slopes[f, channel].view(self.shape)
                spline = self._refitted(slope) if any(inner) else slope
                for moved in product(*(range(n + 1) for n in inner)):
                    left = tuple(n - m for n, m in zip(inner, moved, strict=True))
                    weight = (-1) ** (sum(outer) + sum(inner)) * math.prod(map(math.comb, inner, moved))
                    by_field = found[e, tuple(map(sum, zip(outer, moved, strict=True)))]
                    by_field[f] = by_field.get(f, 0) + weight * (self._evaluated(spline, left) if any(left) else slope)
        if self.noise.is_pointwise and integrands.plain.any():
            self._add_squares(found, jets[:, :1], integrands, mix)
        return found

    def _add_squares(
        self, adjoint: dict[tuple[int, Order], dict[int, Tensor]], jets: Tensor, integrands: Integrands, mix: Tensor
    ) -> None:
        """The products of two errors in a plain flux are further white noises, numbered after the fields' own.

        The spline's own noise has already put a part of them into the slopes.
        """
        weight = max(0.5 - self.measured.numel() / self.samples.numel(), 0) ** 0.5
        noisy = [h for h, noise in enumerate(self.sample_noise) if weight * noise**0.5 > TUNING.minor]
        before = integrands.slopes(jets, self._points, mix, plain=True) if noisy else {}
        for h in noisy:
            moved = jets.clone()
            moved[h, 0] += weight * self.sizes[h]
            for key, slopes in integrands.slopes(moved, self._points, mix, plain=True).items():
                for f, change in enumerate((slopes - before[key]).view(len(jets), *self.shape)):
                    adjoint[key][f + len(jets) * (h + 1)] = (-1) ** sum(key[1]) * change

    def factor(self, adjoint: Adjoint) -> Factor:
        """The Cholesky factor of the residuals' covariance."""
        variances = list(self.doubt * _outer([axis.weights for axis in self.axes]))
        return Factor(self.layout.assembled(adjoint, variances * (len(variances) + 1)))

    def corrected(self, adjoint: Adjoint, factor: Factor, residuals: Tensor) -> Tensor:
        """The field nearest to the measured one that obeys the linearised equations, from their whitened residuals."""
        shaped, errors = self.layout.shaped(factor.returned(residuals))[0], torch.zeros_like(self.doubt)
        for (e, order), by_field in adjoint.items():
            tests = along([axis.tests[n].T for axis, n in zip(self.axes, order, strict=True)], shaped[e].contiguous())
            for f in by_field.keys() & range(len(errors)):
                errors[f].addcmul_(by_field[f], tests)
        return self.measured - self._refitted(errors * self.doubt)


def _at(cells: Tensor, indices: Sequence[Tensor]) -> Tensor:
    for dim, index in enumerate(indices, 1):
        cells = cells.index_select(dim, index)
    return cells


def _outer(vectors: Sequence[Tensor]) -> Tensor:
    return reduce(lambda whole, vector: whole[..., None] * vector, vectors)
