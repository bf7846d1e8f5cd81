"""Where the samples lie, and an order in which they form one record for each field."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pdejet.backends.splines.records import Record, Records, within
from pdejet.backends.splines.space.mesh import Mesh
from pdejet.errors.noise import Noise
from pdejet.inference.task import Condensed
from pdejet.ops.splines import Tiles
from pdejet.problem.blur import series
from pdejet.problem.columns import Frame
from pdejet.tuning import TUNING


class Normal(NamedTuple):
    """One field's misfit on a mesh, as c · stencil · c − 2 pull · c + |targets|²."""

    tiles: Tiles
    stencil: np.ndarray
    pull: np.ndarray
    targets: np.ndarray


class Scan(NamedTuple):
    """One experiment's readings of one field, less its mean and over its spread. `weights` are 1 / σ."""

    places: np.ndarray  # (2, count), in the problem's scaled units
    values: np.ndarray
    weights: np.ndarray
    blur: np.ndarray | None = None  # like places: if each is a mean over a box, the box's variance along each axis

    def normal(self, mesh: Mesh) -> Normal:
        orders, factors = series(np.zeros((2, 1)) if self.blur is None else self.blur, TUNING.highest_order)
        tiles = mesh.at(self.places, int(orders.max())).tiles((factors * self.weights)[None, None], orders)
        targets = self.values * self.weights
        return Normal(tiles, tiles.square(), tiles.times(targets[:, None], transposed=True), targets)


class Domain:
    """Where one experiment was measured.

    levels: the values that each coordinate takes. ranks (2, samples): from 0 to 1, evenly over those.
    across: the axis with fewer levels. order: that of the samples along the other axis, sensor by sensor, frame by
    frame, or in strips. Each is then near the one before it.
    """

    def __init__(self, places: np.ndarray) -> None:
        self.levels, numbers = zip(*(np.unique(along, return_inverse=True) for along in places), strict=True)
        self.counts = np.array([len(along) for along in self.levels])
        self.ranks, self.across = (np.array(numbers) + 0.5) / self.counts[:, None], int(self.counts.argmin())
        strips = (self.ranks[self.across] * min(self.counts.min(), round(places.shape[1] ** 0.5))).astype(int)
        along = self.ranks[1 - self.across]
        self.order = np.argsort(strips + np.where(strips % 2, 1 - along, along), kind="stable")

    @property
    def has_lines(self) -> np.ndarray:
        """For each axis, whether its levels are frames or sensors: few enough to calibrate, each with many readings."""
        return (self.counts <= TUNING.most_drifts / 2) & (self.counts * TUNING.pooled / 2 <= len(self.order))

    @cached_property
    def _gaps(self) -> list[np.ndarray]:
        """Among scattered places a long step may be chance, but not among the many lines of a grid."""
        is_grid = TUNING.coarse_levels < self.counts[1] <= len(self.order) / TUNING.hole_samples**0.5
        pauses = TUNING.pause, TUNING.hole_samples**0.5 if is_grid else TUNING.pause
        return [Record(along, along, along).gaps(pause) for along, pause in zip(self.levels, pauses, strict=True)]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.ranks.T, balanced_tree=False, compact_nodes=False)

    def holds(self, lines: Sequence[np.ndarray]) -> np.ndarray:
        """For each point of a grid, whether it lies in no hole, where a source or a wall could break the equation."""
        time, space = (~within(gaps, along) for gaps, along in zip(self._gaps, lines, strict=True))
        inside = (time[:, None] & space).ravel()
        if len(self.order) >= self.counts.prod():
            return inside
        ranks = [np.searchsorted(along, line) / len(along) for along, line in zip(self.levels, lines, strict=True)]
        reach = max((TUNING.hole_samples / len(self.order)) ** 0.5, 2 / self.counts.min())
        grid = np.stack(np.meshgrid(*ranks, indexing="ij"), axis=-1).reshape(-1, 2)
        return inside & (self._tree.query(grid, distance_upper_bound=reach)[0] < reach)


@dataclass(frozen=True, eq=False)
class Sampling:
    """`given` has the readings as the user weighted them, on a clock that counts through the experiments' samples."""

    domains: Sequence[Domain]
    places: np.ndarray  # (2, samples), by that clock
    blur: np.ndarray  # like places
    given: Records

    @staticmethod
    def of(runs: Sequence[Condensed], frame: Frame, barred: Collection[int], noise: Noise) -> Sampling:
        domains, places, blur, counted = [], [], [], []
        for samples, variances in runs:
            domains.append(domain := Domain(scaled := ((samples.points - frame.centre) / frame.half).T))
            places.append(scaled[:, domain.order])
            blur.append((variances[domain.order] / frame.half**2).T)
            counted.append(replace(samples[domain.order], points=np.arange(len(samples))[:, None] * frame.half[0]))
        given = Records.of(counted, frame, range(len(frame.shift)), barred, noise)
        return Sampling(domains, np.hstack(places), np.hstack(blur), given)

    def scans(self, records: Sequence[Record], experiment: int) -> list[Scan]:
        found, (first, last) = [], self.given.spans[experiment]
        for record in records:
            part = slice(*np.searchsorted(record.clock, [first - 0.5, last + 0.5]))
            at = record.clock[part].round().astype(int)
            blur = self.blur[:, at] if self.blur[:, at].any() else None
            found.append(Scan(self.places[:, at], record.values[part], record.weights[part], blur))
        return found
