"""From a lattice to windows: how far to bin it, where to cut it, and how fine the splines and test functions are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import torch

from pdejet.data.lattice import Lattice
from pdejet.library.columns import Frame
from pdejet.tuning import TUNING
from pdejet.weak.axis import Axis
from pdejet.weak.censoring import uncensored
from pdejet.weak.covariance import work
from pdejet.weak.filling import filled, holes
from pdejet.weak.instrument import RoughWindow
from pdejet.weak.spectrum import Modes, Spectrum
from pdejet.weak.window import Noise, Window

Made = dict[tuple[int, ...], list[tuple[np.ndarray, Axis]]]  # axes and their samples' places, by their sizes
SAME_PLACE = 1e-3  # of a step, to which two axes must agree to count as one
DIFFERENCES = 4  # along every axis, which leave next to nothing of a field that the lattice resolves
OVERLAP = 2.0  # along each axis: how many of those differences are worth one independent sample of their variance


class Needs(NamedTuple):
    """What the equations ask of a window."""

    scale: Frame
    orders: Sequence[int]  # the highest derivative along each axis
    equations: int
    device: torch.device
    is_rough: bool = False  # whether the errors are more than independent noise
    windows: int = 1  # that share the work


class Whole(NamedTuple):
    """A lattice with a value in every cell, in scaled units."""

    values: np.ndarray
    empty: np.ndarray | None  # its holes
    spectrum: Spectrum


def windows(lattice: Lattice, needs: Needs, most: int) -> list[Window]:
    """At most so many, evenly spread. None if the lattice is too coarse or too sparse for the weak form."""
    boxes = list(product(*map(_stretches, lattice.axes)))
    if len(boxes) > 1:
        share = max(most // len(boxes), 1)
        return [window for box in _spread(boxes, most) for window in windows(lattice[box], needs, share)]
    if (whole := _whole(lattice, needs)) is None:
        return []
    shape, spectrum = np.array(whole.values.shape[1:]), whole.spectrum
    visible = np.minimum(spectrum.visible, TUNING.rough_band * spectrum.typical) if needs.is_rough else spectrum.visible
    factors = np.where(shape > TUNING.longest_axis, shape // (TUNING.oversampling * visible), 1).astype(int)
    factors = np.clip(factors, 1, -(-shape // TUNING.longest_axis))
    tiles = np.ceil(np.maximum(shape // factors / TUNING.longest_axis, visible / TUNING.most_pieces)).astype(int)
    while _is_dear(
        np.maximum(_fewest(needs), TUNING.cells_per_typical * spectrum.typical / tiles), needs, TUNING.most_work
    ):
        gains = (shape // factors // (tiles + 1) > TUNING.samples_per_cell * _fewest(needs)) * spectrum.typical / tiles
        if TUNING.cells_per_typical * gains.max() <= TUNING.fewest_cells:
            break
        tiles[gains.argmax()] += 1
    if (factors * tiles == 1).all():
        return [_window(lattice, whole, needs, {})]
    lattice = lattice.binned(factors.tolist())
    cuts = [pairwise(np.linspace(0, len(x), n + 1).astype(int)) for x, n in zip(lattice.axes, tiles, strict=True)]
    boxes = [tuple(slice(*ends) for ends in box) for box in product(*cuts)]
    parts = [lattice[box] for box in _spread(boxes, most)]
    wholes = [(part, own) for part in parts if (own := _whole(part, needs))]
    if not wholes:
        return []
    # With one resolution for all, tiles of one size can share their axes.
    bands = {
        name: np.max([getattr(own.spectrum, name) for _, own in wholes], axis=0)
        for name in ("visible", "strong", "typical")
    }
    made: Made = {}
    needs = needs._replace(windows=len(wholes))
    return [_window(part, own._replace(spectrum=replace(own.spectrum, **bands)), needs, made) for part, own in wholes]


def _stretches(x: np.ndarray) -> list[slice]:
    """Of an otherwise even axis, between its gaps: a spline would swing freely across those."""
    steps = np.diff(x)
    usual, high = np.quantile(steps, [0.5, TUNING.ungapped]) if len(steps) else (1, 1)
    gaps = np.flatnonzero((steps > TUNING.gap * usual) & (high < TUNING.gap * usual / 2)) + 1
    return [slice(*ends) for ends in pairwise([0, *gaps, len(x)])]


def _spread(boxes: Sequence[tuple[slice, ...]], most: int) -> list[tuple[slice, ...]]:
    return [boxes[i] for i in np.linspace(0, len(boxes) - 1, min(most, len(boxes))).astype(int)]


def _fewest(needs: Needs) -> np.ndarray:
    """Test cells along each axis."""
    return np.maximum(TUNING.fewest_cells, needs.orders)


def _whole(lattice: Lattice, needs: Needs) -> Whole | None:
    fewest = TUNING.samples_per_cell * _fewest(needs)
    if (np.array(lattice.values.shape[1:]) <= fewest).any() or np.isnan(lattice.values).all(
        tuple(range(1, len(fewest) + 1))
    ).any():
        return None
    values, modes = lattice.values / needs.scale.spread.reshape(-1, *[1] * len(fewest)), Modes(lattice.axes)
    if lattice.weights is None and lattice.offsets is None:
        values = np.stack([uncensored(own) for own in values])
        if needs.is_rough and np.isnan(values).any():
            return None
    if lattice.weights is None and lattice.offsets is None and np.isfinite(values).all():
        return Whole(values, None, Spectrum.of(modes(values)))
    empty = holes(np.isfinite(lattice.values)) | (np.isnan(values) & np.isfinite(lattice.values))
    if needs.is_rough and empty.any():  # Its model of the errors has no place for them.
        return None
    found = filled(lattice, values, empty, modes)
    return None if found is None else Whole(found, empty, Spectrum.of(modes(found)))


def _is_dear(cells: np.ndarray, needs: Needs, budget: float) -> bool:
    orders = np.array(needs.orders)
    tests = np.maximum(cells + TUNING.test_smoothness - orders, 1)
    if needs.is_rough:
        return needs.equations * tests.prod() > min(TUNING.rough_tests, TUNING.rough_total / needs.windows)
    return work(tests, orders + TUNING.test_smoothness, needs.equations) > budget


def _window(lattice: Lattice, whole: Whole, needs: Needs, made: Made) -> Window:
    """Test functions resolve the strong modes if the work allows, and the spline resolves those and the visible."""
    shape, spectrum = np.array(whole.values.shape[1:]), whole.spectrum
    fewest, finest = _fewest(needs), np.minimum(shape, TUNING.pieces_per_mode * TUNING.most_pieces)
    cells = np.clip(
        TUNING.cells_per_mode * (spectrum.visible if needs.is_rough else spectrum.strong),
        fewest,
        np.minimum((shape - 1) / TUNING.samples_per_cell, finest / min(TUNING.pieces_per_cell)),
    )
    budget = np.clip(TUNING.work_per_value * whole.values.size, TUNING.least_work, TUNING.most_work)
    while _is_dear(cells, needs, budget) and (cells > fewest).any():
        cells[np.argmax((cells > fewest) * cells / spectrum.typical)] -= 1
    cells = np.maximum(cells.round(), fewest).astype(int)
    least = np.minimum(TUNING.pieces_per_cell[len(shape) > 2 or needs.is_rough] * cells, finest)
    pieces = np.clip(
        TUNING.pieces_per_mode * spectrum.visible, least, np.minimum(finest, 2 * least) if needs.is_rough else finest
    )
    while pieces.prod() > (TUNING.rough_spline if needs.is_rough else TUNING.largest_spline) and (pieces > least).any():
        pieces = np.maximum(0.9 * pieces, least)
    axes, frame = [], needs.scale
    for i, (x, blur) in enumerate(zip(lattice.axes, lattice.blur, strict=True)):
        scaled, counts = (x - frame.centre[i]) / frame.half[i], (math.ceil(pieces[i]), int(cells[i]), needs.orders[i])
        form, alike = np.r_[x - x[0], np.sqrt(blur)] / frame.half[i], made.setdefault((len(x), *counts), [])
        axis = next(
            (axis for other, axis in alike if np.abs(form - other).max() < SAME_PLACE * np.ptp(scaled) / len(x)), None
        )
        if axis is None:
            alike.append(
                (form, axis := Axis(scaled, blur / frame.half[i] ** 2, *counts, needs.device, not needs.is_rough))
            )
        axes.append(axis.moved_to(scaled[0]))
    noise = _local_variances(whole, axes, np.isfinite(lattice.values).mean())
    doubt = noise + TUNING.noise_floor**2
    if whole.empty is not None:  # A hole's error is as large as the field, and is shared by all its cells.
        doubt = (
            doubt + _cell_means(whole.empty.astype(float), axes, 0)[0] * math.prod(shape / cells) * TUNING.hole_variance
        )
    samples, variances, floored = (torch.from_numpy(table).to(needs.device) for table in (whole.values, noise, doubt))
    is_pointwise = whole.empty is None and not any(blur.any() for blur in lattice.blur)
    model = Noise(variances, floored, lattice.count / whole.values.size, is_pointwise)
    return (RoughWindow if needs.is_rough else Window)(
        axes, samples, model, TUNING.smoothing_mode * spectrum.typical, needs.equations
    )


def _local_variances(whole: Whole, axes: Sequence[Axis], density: float) -> np.ndarray:
    """The noise in each test cell: the same for all, but where the fastest wiggles are clearly larger or smaller."""
    rough = whole.values.astype(np.float32) if whole.spectrum.variances.min() > TUNING.resolved**2 else whole.values
    for axis in range(1, rough.ndim):
        rough = np.diff(rough, DIFFERENCES, axis)
    local, counts = _cell_means(
        np.square(rough) / math.comb(2 * DIFFERENCES, DIFFERENCES) ** len(axes), axes, DIFFERENCES // 2
    )
    usual = np.median(local.reshape(len(local), -1), axis=1).reshape(-1, *[1] * len(axes))
    chance = np.sqrt((2 * OVERLAP ** len(axes) + 3 / density - 3) / counts)
    ratios = (local + 1e-30) / (usual + 1e-30)
    differs = np.abs(np.cbrt(ratios) - 1) > TUNING.chance * chance / 3  # The cube root of χ² is all but normal.
    shared = (local * ~differs).sum(tuple(range(1, local.ndim))) / (~differs).sum(tuple(range(1, local.ndim))).clip(1)
    is_even = differs.mean(tuple(range(1, local.ndim))) < TUNING.uneven_cells
    return np.where(
        differs,
        local,
        np.where(is_even, whole.spectrum.variances.clip(None, 1.2 * shared), shared).reshape(usual.shape),
    )


def _cell_means(values: np.ndarray, axes: Sequence[Axis], margin: int) -> tuple[np.ndarray, np.ndarray]:
    """Over each test cell, of values that lack so many samples at each end; and how many went into each."""
    counts = np.ones(())
    for dim, axis in enumerate(axes, 1):
        starts = np.clip(axis.edges[:-1].round().astype(int) - margin, 0, values.shape[dim] - 1)
        values = np.add.reduceat(values, starts, dim)
        counts = counts[..., None] * np.diff(starts, append=round(axis.edges[-1]) + 1 - 2 * margin).clip(1)
    return values.astype(float) / counts, counts
