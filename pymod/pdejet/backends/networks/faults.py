"""Random effects, which are errors that many samples share: each record's offset, gain and drift.

A record is what one fixed sensor read of one field in one patch, or one of a few frames. Other samples are all one
record. Its errors are independent noise plus Zᵀa, where the rows of Z are a constant, the signal and the slowest
cosines, and the amplitudes a have a normal prior with a size for each kind of row. The amplitudes are solved for
wherever the errors are computed, which is generalised least squares by Woodbury's identity.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.networks.patches import Patch, Region, Setup
from pdejet.tuning import TUNING

OFFSET, GAIN, DRIFT = range(3)  # kinds of row. From DRIFT on, each is an octave of wavenumbers.
KINDS = 8


class SensorRecord(NamedTuple):
    patch: int
    field: int
    place: np.ndarray  # in the data's units, and NaN along the axes that it runs along
    samples: np.ndarray  # among those of all patches
    shapes: Tensor  # (rows, samples): Z, in the patch's units for amplitudes in the shared ones
    kinds: Tensor  # (rows), counted on from field to field
    faster: Tensor  # like `shapes`: as many of the next cosines


def fixed_axes(region: Region) -> np.ndarray:
    """For each axis, whether it tells records apart: those of space if there are few sensors, or else time."""
    in_space = np.arange(len(region.coarse)) > 0
    for axes in (in_space, ~in_space):
        if axes.any() and region.coarse[axes].all() and len(places(region, axes)[0]) <= TUNING.most_records:
            return axes
    return np.zeros_like(in_space)


def places(region: Region, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of the inputs along these axes, and which of them each sample has."""
    keys = np.zeros(len(region.inputs), int)
    for along in region.inputs.T[axes]:
        keys = keys * len(keys) + np.unique(along, return_inverse=True)[1]
        keys = np.unique(keys, return_inverse=True)[1]
    return region.inputs[np.unique(keys, return_index=True)[1]][:, axes], keys


def records(patches: Sequence[Patch], signal: np.ndarray, setup: Setup) -> list[SensorRecord]:
    """The records of all patches. Gains scale the fitted `signal`; on the readings they would shrink the noise."""
    found, start = [], 0
    for p, region in enumerate(patch.region for patch in patches):
        axes, frame = fixed_axes(region), region.frame
        where, which = places(region, axes)
        count = max(
            min(TUNING.fault_rows, int(np.count_nonzero(region.given)) // TUNING.samples_a_row)
            // len(where)
            // len(signal),
            DRIFT + 1,
        )
        cosines, octaves = _cosines(region.inputs[:, ~axes], 2 * count - DRIFT)
        constant = OFFSET if axes.any() else DRIFT  # A lone record has no other to be calibrated against.
        kinds = torch.tensor([constant, GAIN, *np.minimum(DRIFT + octaves, KINDS - 1)[: count - DRIFT]])
        for field, number in np.ndindex(len(signal), len(where)):
            if len(samples := np.flatnonzero((which == number) & (region.given[field] > 0))):
                unit, place = setup.columns.scale.spread[field] / frame.spread[field], np.full(len(axes), np.nan)
                place[axes] = frame.centre[axes] + frame.half[axes] * where[number]
                gain = signal[field, start + samples] * axes.any()
                rows = np.vstack(
                    [np.full(len(samples), unit), gain, float(unit) * cosines[:, samples]], dtype=np.float32
                )
                shapes, faster = setup.sent(torch.from_numpy(rows)).split(count)
                found.append(SensorRecord(p, field, place, start + samples, shapes, kinds + field * KINDS, faster))
        start += len(region.inputs)
    return found


def _cosines(inputs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The slowest cosines on [−1, 1]ⁿ but the constant (count, samples), and their octaves, the first two as one."""
    axes = inputs.shape[1]
    modes = np.array(list(np.ndindex(*[int(2 * count ** (1 / axes)) + 2] * axes)))
    modes = modes[np.argsort(np.square(modes).sum(1), kind="stable")[1 : count + 1]]
    angles = np.arange(modes.max() + 1, dtype=np.float32)[:, None] * np.float32(np.pi / 2)
    rows = np.prod([np.cos(angles * (along + 1))[mode] for along, mode in zip(inputs.T, modes.T, strict=True)], axis=0)
    return rows, np.maximum(np.log2(np.linalg.norm(modes, axis=1)).astype(int) - 1, 0)


class Faults(NamedTuple):
    records: Sequence[SensorRecord]
    sizes: Tensor  # float64 (fields · KINDS): the amplitudes' standard deviations


class Sampled(NamedTuple):
    """Z at the samples that estimate the curvature. Row j of each patch's matrices is its own j-th amplitude."""

    columns: Tensor  # (rows, points)
    gram: Tensor  # float64 (patches, rows, rows)
    root: Tensor  # the same: R, where the amplitudes take (R Z J)ᵀ(R Z J) from the curvature JᵀJ


@dataclass(frozen=True, eq=False)
class Whitened:
    """The random effects in units of the noise."""

    faults: Faults
    inverse_sigma: Tensor  # (fields, samples)
    patches: int

    @cached_property
    def rows(self) -> list[slice]:
        """Where each record's amplitudes are among its patch's."""
        ends, found = [0] * self.patches, []
        for record in self.faults.records:
            found.append(slice(ends[record.patch], ends[record.patch] + len(record.kinds)))
            ends[record.patch] = found[-1].stop
        return found

    @cached_property
    def kinds(self) -> Tensor:
        """The kind of each amplitude, as (patches, rows)."""
        return self.stacked([record.kinds for record in self.faults.records], torch.long)

    def stacked(self, parts: Sequence[Tensor], dtype: torch.dtype = torch.float64) -> Tensor:
        """Gather a value for each row of each record into (patches, rows) on the host. Rows to spare hold 0."""
        whole = torch.zeros(self.patches, max((rows.stop for rows in self.rows), default=1), dtype=dtype)
        for record, rows, part in zip(self.faults.records, self.rows, parts, strict=True):
            whole[record.patch, rows] = part.cpu()
        return whole

    @cached_property
    def _parts(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each record: its samples, Z times the sizes, and what takes its errors to its amplitudes."""
        found = []
        for record in self.faults.records:
            at = torch.from_numpy(record.samples).to(record.shapes.device)
            sizes = self.faults.sizes[record.kinds, None].to(at.device)
            shapes = record.shapes * self.inverse_sigma[record.field, at] * sizes
            found.append((at, shapes.float(), torch.cholesky_solve(shapes, _factor(shapes @ shapes.T)).float()))
        return found

    def freed(self, errors: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The errors less their most likely random effects, and each record's amplitudes over their sizes."""
        errors, amplitudes = errors.clone(), []
        for record, (at, shapes, solver) in zip(self.faults.records, self._parts, strict=True):
            record_errors = errors[record.field, at]
            amplitudes.append(solver @ record_errors)
            errors[record.field, at] = record_errors - amplitudes[-1] @ shapes
        return errors, amplitudes

    def drawn(self, generator: torch.Generator) -> Tensor:
        """A draw of the random effects from their prior."""
        errors = torch.zeros_like(self.inverse_sigma)
        for record, (at, shapes, _) in zip(self.faults.records, self._parts, strict=True):
            errors[record.field, at] = torch.randn(len(shapes), generator=generator).to(shapes) @ shapes
        return errors

    def edf(self) -> float:
        return float(sum((shapes * solver).sum() for _, shapes, solver in self._parts))

    def sampled(self, samples: np.ndarray, slopes: Tensor) -> Sampled:
        """`samples` says which sample each point is, and `slopes` (fields, points) weighs it."""
        count, taken = self.kinds.shape[1], (slopes != 0).cpu().numpy()
        columns, points = slopes.new_zeros(count, len(samples)), np.full(self.inverse_sigma.shape, -1)
        gram = slopes.new_zeros(self.patches, count, count, dtype=torch.float64)
        for field, is_taken in enumerate(taken):
            points[field, samples[is_taken]] = np.flatnonzero(is_taken)
        for record, rows in zip(self.faults.records, self.rows, strict=True):
            at = points[record.field, record.samples]
            columns[rows, at[at >= 0]] = shapes = record.shapes[:, at >= 0] * slopes[record.field, at[at >= 0]]
            gram[record.patch, rows, rows] = shapes.double() @ shapes.double().T
        sizes = self.faults.sizes[self.kinds].to(gram.device)
        factor = _factor(gram * sizes[:, None] * sizes[..., None])
        return Sampled(columns, gram, torch.linalg.solve_triangular(factor, sizes.diag_embed(), upper=False))


def _factor(gram: Tensor) -> Tensor:
    return torch.linalg.cholesky(gram + torch.eye(gram.shape[-1]).to(gram))
