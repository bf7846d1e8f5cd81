"""The axes of a lattice: the levels that a coordinate takes, or even cells where it is scattered."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

ROUNDING = 4 * float(np.finfo(np.float32).eps)  # of the largest coordinate: what a few float32 operations leave
TIGHT = 0.05  # of the distance between levels: the most that is put down to rounding
# Rounding gives a level few forms. More may be a burst of readings on a clock that starts in 1970, and must be tighter.
FEW_FORMS, TIGHTER = 3, 1e-3
CELLS_PER_SAMPLE = 3  # for scattered samples: most then have a cell of their own
SPARSEST = 20  # cells a sample, up to which a table stays on its own lattice: a tenth of one, with room to spare
SHARED = 1.5  # samples a level, below which a coordinate has no levels to speak of
FEW_LEVELS = 2  # times its fair share of cells, up to which an axis keeps its levels among scattered ones
REGULAR = 0.25  # the least gap over the median gap; for n levels at random it is about 1/n


@dataclass(frozen=True)
class CellAxis:
    """Levels, of which `factor` make a cell. Those outside `window` or left over at its end are in none."""

    levels: np.ndarray
    is_exact: bool = True  # Samples lie on the levels, not just nearest to them.
    factor: int = 1
    window: tuple[int, int] | None = None

    @cached_property
    def centres(self) -> np.ndarray:
        levels = self.levels[slice(*self.window)] if self.window else self.levels
        return levels[: len(levels) - len(levels) % self.factor].reshape(-1, self.factor).mean(1)

    @property
    def is_sharp(self) -> bool:
        """Whether all samples lie at the centres."""
        return self.is_exact and self.factor == 1

    @cached_property
    def _step(self) -> float | None:
        return _even_step(self.levels, TIGHT)

    @cached_property
    def _edges(self) -> np.ndarray:
        return self.levels[:-1] + np.diff(self.levels) / 2

    def locate(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cell of each coordinate, or -1, and the distance from its centre."""
        if self._step:
            level = ((along - self.levels[0]) / self._step + 0.5).astype(np.intp).clip(0, len(self.levels) - 1)
        else:
            level = np.searchsorted(self._edges, along)
        cell = level
        if self.window or self.factor > 1:
            cell = (level - (self.window[0] if self.window else 0)) // self.factor
            cell[(cell < 0) | (cell >= len(self.centres))] = -1
        if self.is_sharp:
            return cell, np.zeros(cell.shape)
        return cell, (self.levels[level] if self.is_exact else along) - self.centres[cell]


def levels_of(distinct: np.ndarray) -> np.ndarray:
    """Rising values, less what float32 rounding did to them: split one level into several, or make even ones uneven."""
    rounding, gaps = ROUNDING * np.abs(distinct[[0, -1]]).max(), np.diff(distinct)
    apart = gaps > rounding
    if 2 <= np.count_nonzero(apart) < len(apart):
        first, last = np.flatnonzero(np.r_[True, apart]), np.flatnonzero(np.r_[apart, True])
        widths = distinct[last] - distinct[first]
        share = TIGHT if (last - first).max() < FEW_FORMS else TIGHTER
        if widths.max() <= min(2 * rounding, share * gaps[apart].min()):
            return _evened(distinct[first] + widths / 2, rounding)
    with np.errstate(over="ignore"):
        return _evened(distinct, rounding) if (distinct.astype(np.float32) == distinct).all() else distinct


def axes_for(
    levels: Sequence[np.ndarray | None], spans: Sequence[tuple[float, float]], count: int, most: int
) -> list[CellAxis]:
    """For `count` samples, given each coordinate's levels (None if they are too many to list) and range.

    Even cells are cut so that there are at most `most` in all; axes that keep their levels may have more.
    """
    sizes = [math.inf if axis_levels is None else len(axis_levels) for axis_levels in levels]
    if len(sizes) == 1 or (math.prod(sizes) <= SPARSEST * count and SHARED * max(sizes) <= count):
        kept = [axis for axis, axis_levels in enumerate(levels) if axis_levels is not None]
    else:
        kept = _with_few_levels(levels, sizes, count)
    cells = 0
    if cut := len(sizes) - len(kept):
        spare = CELLS_PER_SAMPLE * count / math.prod(sizes[axis] for axis in kept)
        cells = max(2, min(round(spare ** (1 / cut)), int(most ** (1 / cut))))
    return [
        CellAxis(axis_levels) if axis_levels is not None and axis in kept else _cut(*span, cells)
        for axis, (axis_levels, span) in enumerate(zip(levels, spans, strict=True))
    ]


def _with_few_levels(levels: Sequence[np.ndarray | None], sizes: Sequence[float], count: int) -> list[int]:
    """The axes that keep their levels although the samples fill no lattice."""
    kept, finest = [], levels[1 + int(np.argmax(sizes[1:]))]
    if finest is not None and sizes[0] * len(finest) <= FEW_LEVELS * count:
        gaps = np.diff(finest)
        if len(gaps) and gaps.min() < REGULAR * np.median(gaps):
            kept.append(0)  # Fixed sensors or a curvilinear grid, each point with its record in time.
    for axis in sorted(set(range(len(sizes))) - set(kept), key=sizes.__getitem__)[:-1]:
        spare = CELLS_PER_SAMPLE * count / math.prod(sizes[other] for other in kept)
        if sizes[axis] <= FEW_LEVELS * spare ** (1 / (len(sizes) - len(kept))):
            kept.append(axis)
    return kept


def _cut(low: float, high: float, cells: int) -> CellAxis:
    """The centres are fewer than `cells` only where float64 cannot tell them apart."""
    return CellAxis(np.unique(low + (high - low) / cells * (np.arange(cells) + 0.5)), is_exact=False)


def _even_step(levels: np.ndarray, share: float, most: float = math.inf) -> float | None:
    """The step, if no level is further from an even axis than this share of it, or than `most`."""
    if len(levels) < 2:
        return None
    even, step = np.linspace(levels[0], levels[-1], len(levels), retstep=True)
    return float(step) if np.abs(levels - even).max() <= min(share * step, most) else None


def _evened(levels: np.ndarray, rounding: float) -> np.ndarray:
    return np.linspace(levels[0], levels[-1], len(levels)) if _even_step(levels, TIGHT, rounding) else levels
