"""The sharp field behind samples that are means over an instrument's window.

The weak form is that of the mean field, whose noise is the samples' own. Only fluxes that are not linear need the sharp
one, since their mean is not the flux of the mean.
"""

from __future__ import annotations

from collections.abc import Sequence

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
        analyses, sharpenings, self.means = zip(
            *(axis.blurring(width) for axis, width in zip(axes, widths, strict=True)), strict=True
        )
        amplitudes = along(analyses, measured)
        shares = passed(amplitudes.square().cpu().numpy(), variances.cpu().numpy())
        self.sharp = along(sharpenings, amplitudes * torch.from_numpy(shares).to(amplitudes))
        change = along([axis.splines[0] for axis in axes], self.sharp - along(self.means, self.sharp))
        is_outer, volume = change.new_zeros((), dtype=torch.bool), change.new_ones(())
        for axis, width in zip(axes, widths, strict=True):
            inset = (axis.points - axis.samples[0]).minimum(axis.samples[-1] - axis.points)
            is_outer, volume = is_outer[..., None] | (inset < width / 2), volume[..., None] * axis.spacing.clamp(width)
        # The windows near an edge reach past it, where the field is only guessed.
        self.doubt = (change * torch.where(is_outer, TUNING.bias_error, TUNING.slight)).square() * volume
