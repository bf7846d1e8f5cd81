"""How far to bin a lattice, where to cut it, and how fine its splines and test functions are: from its spectrum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pdejet.backends.weak.covariance import work
from pdejet.backends.weak.spectrum import Spectrum
from pdejet.problem.columns import Frame
from pdejet.tuning import TUNING

MOST_MODES = int(TUNING.longest_axis / TUNING.samples_per_cell)  # visible ones, along an axis of a window
COARSENING = 0.9  # of a spline that is too large, at each try


@dataclass(frozen=True)
class Needs:
    """What the equations ask of a window. All counts below are along each axis."""

    scale: Frame
    orders: Sequence[int]  # the highest derivative
    equations: int
    device: torch.device
    is_correlated: bool = False  # whether the errors are more than independent noise
    is_even: bool = False  # whether the user has said that each field has one level of noise, and no limits
    windows: int = 1  # that share the work

    @property
    def fewest_cells(self) -> np.ndarray:
        return np.maximum(TUNING.fewest_pieces + 1, self.orders)

    def has_room(self, shape: Sequence[int] | np.ndarray) -> np.ndarray:
        """Whether so many samples are enough."""
        return np.array(shape) > TUNING.samples_per_cell * self.fewest_cells

    def cuts(self, shape: np.ndarray, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        """The samples to bin into one, and the tiles. Each tile's tests must be able to follow its typical mode."""
        visible = spectrum.visible
        factors = np.clip(shape // (TUNING.oversampling * visible), 1, -(-shape // TUNING.longest_axis)).astype(int)
        tiles = np.ceil(np.maximum(shape // factors / TUNING.longest_axis, visible / MOST_MODES)).astype(int)
        while True:
            cells = TUNING.per_mode * spectrum.typical / tiles
            spare = cells * self.has_room(shape // factors // (tiles + 1))
            if spare.max() <= self.fewest_cells.min() or not self._is_dear(
                cells.clip(self.fewest_cells), TUNING.most_work
            ):
                return factors, tiles
            tiles[spare.argmax()] += 1

    def resolution(self, shape: np.ndarray, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        """The spline's pieces, and the test cells.

        The tests resolve the strong modes if the work allows, and the spline resolves those and the visible ones.
        Correlated errors are estimated from the residuals themselves, so they need as many tests as possible.
        """
        fewest, finest = self.fewest_cells, np.minimum(shape, TUNING.per_mode * MOST_MODES)
        most = np.minimum((shape - 1) / TUNING.samples_per_cell, finest / min(TUNING.pieces_per_cell))
        cells = np.clip(TUNING.per_mode * (spectrum.visible if self.is_correlated else spectrum.strong), fewest, most)
        values = len(spectrum.variances) * shape.prod()
        budget = np.clip(TUNING.work_per_value * values, TUNING.least_share * TUNING.most_work, TUNING.most_work)
        while self._is_dear(cells, budget) and (cells > fewest).any():
            cells[np.argmax((cells > fewest) * cells / spectrum.typical)] -= 1
        cells = np.maximum(cells.round(), fewest)
        least = np.minimum(TUNING.pieces_per_cell[len(shape) > 2 or self.is_correlated] * cells, finest)
        largest = TUNING.largest_spline
        if self.is_correlated:
            finest, largest = np.minimum(finest, 2 * least), TUNING.correlated_spline
        pieces = np.clip(TUNING.per_mode * spectrum.visible, least, finest)
        while pieces.prod() > largest and (pieces > least).any():
            pieces = np.maximum(COARSENING * pieces, least)
        return np.ceil(pieces).astype(int), cells.astype(int)

    def _is_dear(self, cells: np.ndarray, budget: float) -> bool:
        orders = np.array(self.orders)
        tests = np.maximum(cells + TUNING.spare_degree - orders, 1)
        if self.is_correlated:
            return self.equations * tests.prod() > min(TUNING.correlated_tests, TUNING.correlated_total / self.windows)
        return work(tests, orders + TUNING.spare_degree, self.equations) > budget
