"""From a lattice to windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import torch

from pdejet.backends.weak.axis import Axis
from pdejet.backends.weak.censoring import uncensored
from pdejet.backends.weak.filling import Whole, filled, holes, is_whole
from pdejet.backends.weak.instrument import CorrelatedWindow
from pdejet.backends.weak.resolution import Needs
from pdejet.backends.weak.spectrum import Modes, Spectrum
from pdejet.backends.weak.variances import Noise
from pdejet.backends.weak.window import Window
from pdejet.data.lattice import Lattice
from pdejet.problem.columns import Frame
from pdejet.tuning import TUNING

SAME_PLACE = 1e-3  # of a step, to which two axes must agree to count as one


def windows(lattice: Lattice, needs: Needs, most: int) -> list[Window]:
    """At most `most` windows, evenly spread; none if the lattice is too coarse or too sparse for the weak form."""
    boxes = list(product(*map(_stretches, lattice.axes)))
    if len(boxes) > 1:
        share = max(most // len(boxes), 1)
        return [window for box in _spread(boxes, most) for window in windows(lattice[box], needs, share)]
    if not needs.has_room(lattice.shape).all():
        return []
    lattice, hidden = (lattice, None) if needs.is_even else _uncensored(lattice)
    if (whole := _whole(lattice, hidden, needs)) is None:
        return []
    factors, tiles = needs.cuts(np.array(lattice.shape), whole.spectrum)
    parts = [(lattice, whole)]
    if (factors * tiles > 1).any():
        if hidden is not None:
            hidden = replace(lattice, values=hidden.astype(float)).binned(factors.tolist()).values > 0
        lattice = lattice.binned(factors.tolist())
        cuts = [pairwise(np.linspace(0, size, n + 1).astype(int)) for size, n in zip(lattice.shape, tiles, strict=True)]
        boxes = [tuple(slice(*ends) for ends in box) for box in product(*cuts)]
        cut = [(lattice[box], None if hidden is None else hidden[:, *box]) for box in _spread(boxes, most)]
        parts = [(part, tile) for part, unseen in cut if (tile := _whole(part, unseen, needs))]
    if not parts:
        return []
    # With one resolution for all, tiles of one size can share their axes.
    bands = np.max([(tile.spectrum.visible, tile.spectrum.strong, tile.spectrum.typical) for _, tile in parts], axis=0)
    common, axes = Spectrum(whole.spectrum.variances, *bands), Axes(replace(needs, windows=len(parts)))
    kind, modes, found = (
        CorrelatedWindow if needs.is_correlated else Window,
        TUNING.per_mode * common.typical,
        [],
    )
    for part, tile in parts:
        along, samples = axes.of(part, common), torch.from_numpy(tile.values).to(needs.device)
        found.append(kind(along, samples, Noise.of(part, tile, along, needs.is_even), modes, needs.equations))
    return [window for window in found if not needs.is_correlated or window.seen.any()]


class Axes:
    """Makes each axis once, however many tiles have it."""

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self._made: dict[tuple[int, ...], list[tuple[np.ndarray, Axis]]] = {}

    def of(self, lattice: Lattice, spectrum: Spectrum) -> list[Axis]:
        needs, frame = self.needs, self.needs.scale
        counts = np.column_stack([*needs.resolution(np.array(lattice.shape), spectrum), needs.orders]).tolist()
        parts = zip(lattice.axes, lattice.blur, frame.centre, frame.half, counts, strict=True)
        return [self._axis((x - centre) / half, blur / half**2, *sizes) for x, blur, centre, half, sizes in parts]

    def _axis(self, x: np.ndarray, blur: np.ndarray, pieces: int, cells: int, order: int) -> Axis:
        form, alike = np.r_[x - x[0], np.sqrt(blur)], self._made.setdefault((len(x), pieces, cells, order), [])
        for other, axis in alike:
            if np.abs(form - other).max() < SAME_PLACE * np.ptp(x) / len(x):
                return axis.moved_to(x[0])
        alike.append((form, Axis(x, blur, pieces, cells, order, self.needs.device, not self.needs.is_correlated)))
        return alike[-1][1]


def _stretches(x: np.ndarray) -> list[slice]:
    """The stretches between the gaps of an otherwise even axis. A spline would swing freely across a gap."""
    steps = np.diff(x)
    usual, high = np.quantile(steps, [0.5, TUNING.most]) if len(steps) else (1, 1)
    gaps = np.flatnonzero((steps > TUNING.gap * usual) & (high < TUNING.gap * usual / 2)) + 1
    return [slice(*ends) for ends in pairwise([0, *gaps, len(x)])]


def _spread(boxes: Sequence[tuple[slice, ...]], most: int) -> list[tuple[slice, ...]]:
    return [boxes[i] for i in np.linspace(0, len(boxes) - 1, min(most, len(boxes))).astype(int)]


def _uncensored(lattice: Lattice) -> tuple[Lattice, np.ndarray | None]:
    """The lattice with unbiased readings, and the cells that a limit of the instrument hides, if there are any."""
    if lattice.weights is not None or lattice.offsets is not None:
        return lattice, None
    values, hidden = map(np.stack, zip(*map(uncensored, lattice.values), strict=True))
    return replace(lattice, values=values), hidden if hidden.any() else None


def _whole(lattice: Lattice, hidden: np.ndarray | None, needs: Needs) -> Whole | None:
    """The lattice with a value in every cell, or None if it has too few samples for that."""
    measured, cells = np.isfinite(lattice.values), tuple(range(1, len(lattice.shape) + 1))
    if not (needs.has_room(lattice.shape).all() and measured.any(cells).all()):
        return None
    whole = _filled(lattice, hidden, needs.scale)
    return whole if whole.is_sound else None


def whole_of(lattice: Lattice, scale: Frame) -> Whole:
    """The lattice with an unbiased value in every cell, as far as its samples allow."""
    return _filled(*_uncensored(lattice), scale)


def _filled(lattice: Lattice, hidden: np.ndarray | None, scale: Frame) -> Whole:
    values, modes = lattice.values / scale.spread.reshape(-1, *[1] * len(lattice.shape)), Modes(lattice.axes)
    if is_whole(lattice):
        return Whole(values, hidden if hidden is not None and hidden.any() else None, Spectrum.of(modes(values)))
    found, is_sound = filled(lattice, values, empty := holes(np.isfinite(lattice.values)), modes)
    return Whole(found, empty, Spectrum.of(modes(found)), is_sound)
