"""The sharp field behind samples that are means over an instrument's window.

The weak form is that of the mean field, whose noise is the samples' own. Only fluxes that are not linear need the sharp
one, since their mean is not the flux of the mean.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.weak.axis import Axis, along
from pdejet.backends.weak.filling import passed
from pdejet.tuning import TUNING


class Blur:
    """sharp: the spline's coefficients, sharpened after a Wiener filter has taken out each field's noise.
    means: for each axis, the map from a spline's coefficients to those of its means.
    doubt (fields, *points): the variance of the sharp field's error, times the volume over which that is shared.
    """

    def __init__(self, axes: Sequence[Axis], widths: np.ndarray, measured: Tensor, variances: Tensor) -> None:
        def maps(faintest: float) -> Iterator[Sequence[Tensor]]:
            return zip(*(axis.blurring(width, faintest) for axis, width in zip(axes, widths, strict=True)), strict=True)

        (analyses, sharpenings, self.means), (_, cautious, _) = maps(TUNING.slight), maps(TUNING.least_share)
        amplitudes = along(analyses, measured)
        amplitudes *= torch.from_numpy(passed(amplitudes.square().cpu().numpy(), variances.cpu().numpy())).to(measured)
        self.sharp, values = along(sharpenings, amplitudes), [axis.splines[0] for axis in axes]
        change = along(values, self.sharp - along(self.means, self.sharp))
        # The waves that the window has erased are taken to be as large as those that it has left faint.
        erased = along(values, self.sharp - along(cautious, amplitudes))
        is_outer, volume = change.new_zeros((), dtype=torch.bool), change.new_ones(())
        for axis, width in zip(axes, widths, strict=True):
            inset = (axis.points - axis.samples[0]).minimum(axis.samples[-1] - axis.points)
            is_outer, volume = is_outer[..., None] | (inset < width / 2), volume[..., None] * axis.spacing.clamp(width)
        # The windows near an edge reach past it, where the field is only guessed.
        self.doubt = (erased.square() + (TUNING.bias_error * change * is_outer).square()) * volume
