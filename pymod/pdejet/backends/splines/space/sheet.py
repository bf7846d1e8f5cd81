"""One experiment on one mesh: its misfit, its prior, and the points at which its equations hold."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pdejet.backends.splines.space.effects import Loadings
from pdejet.backends.splines.space.mesh import ROUGHNESS_ORDER, Mesh, MeshPoints, diagonal
from pdejet.backends.splines.space.sampling import Domain, Scan
from pdejet.backends.splines.space.smoothing import Smooth
from pdejet.tuning import TUNING

SLOPE = np.array([[0, 1]], np.int32)  # the orders of the first derivative in space
Orders = tuple[int, ...]  # of derivatives, in time and in space


class Grid(NamedTuple):
    """Points in the order of time. The equations hold at those that are `live`."""

    lines: Sequence[np.ndarray]
    points: MeshPoints
    live: np.ndarray
    inputs: np.ndarray  # (points, 3): the coordinates, and the experiment's number
    tests: Sequence[csr_array]  # (tests, points) for each axis: smooth bumps, times the points' spacing

    def tested(self, values: np.ndarray) -> np.ndarray:
        """From (columns, points) to the integrals (columns, tests) with the bumps."""
        along = (self.tests[1] @ (values * self.live).reshape(-1, len(self.lines[1])).T).reshape(-1, len(self.lines[0]))
        both = (self.tests[0] @ along.T).reshape(-1, len(values))
        return both.T


class SheetSetting(NamedTuple):
    """What stays the same on every mesh. `highest` are the orders that any column may need."""

    number: int
    domain: Domain
    smooth: Smooth
    highest: Orders


class Sheet:
    """The cost without the equations is c · stencil · c − 2 pull · c + squares, in the unknowns c of all fields.

    smooth: the survey's surface on this mesh. roughness: the stencil of a prior that suits that and the `field`.
    information (fields): the samples' mean weight on a B-spline.
    """

    loadings: Loadings | None = None  # of the random effects, in multiples of their sizes

    def __init__(self, experiment: SheetSetting, mesh: Mesh, scans: Sequence[Scan], field: np.ndarray | None = None):
        self.experiment, self.domain, self.mesh, self.scans = experiment, experiment.domain, mesh, scans
        self.tiling, self.normals = mesh.tiling(len(scans)), [scan.normal(mesh) for scan in scans]
        self.smooth = experiment.smooth.mesh.moved(experiment.smooth.coefficients, mesh)
        self.samples = mesh.joined([normal.stencil for normal in self.normals])
        self.information = diagonal(self.tiling, self.samples).reshape(-1, len(scans)).mean(0)
        penalties = np.minimum(
            *(self._penalties(part) for part in (self.smooth, self.smooth if field is None else field))
        )
        held = np.maximum(TUNING.weak_prior * penalties, [0, TUNING.ripple_cost * self._ripple])
        self.roughness, self.stencil = self._prior(penalties), self.samples + self._prior(held)
        if self.domain.counts[1] > TUNING.coarse_levels:  # A few sensors do not show the slope at the edges.
            self.stencil += self._edges()
        self.pull = np.hstack([normal.pull for normal in self.normals]).reshape(-1, 1)
        self.squares = sum(float(normal.targets @ normal.targets) for normal in self.normals)
        self._grids: dict[Orders, Grid] = {}

    def _prior(self, penalties: np.ndarray) -> np.ndarray:
        return self.mesh.joined(list(np.tensordot(penalties, self.mesh.roughness, 1)))

    def _edges(self) -> np.ndarray:
        """The stencil of a prior on the slope at each edge, which is as large as the smooth surface's there."""
        time, space = self.mesh.axes
        points, fields = self.mesh.grid([time.greville(), space.edges[[0, -1]]], (0, 1)), len(self.scans)
        squares = np.square(points.jets(self.smooth, SLOPE)).reshape(fields, -1, 2).sum(1, keepdims=True)
        roots = np.sqrt(self.experiment.smooth.detail[0] / (squares + TUNING.noise_floor**2)).repeat(time.size, 1)
        return points.tiles(np.eye(fields)[..., None, None] * roots.reshape(fields, 1, -1), SLOPE).square()

    def _penalties(self, field: np.ndarray) -> np.ndarray:
        """(fields, 2): MacKay's weights of roughness along each axis. No field counts as smoother than a wave."""
        pieces = np.array([axis.pieces for axis in self.mesh.axes])
        least = TUNING.least_share * pieces.prod() * (2 * np.pi / pieces) ** (2 * ROUGHNESS_ORDER)
        edfs = np.array([part.edf for part in self.experiment.smooth.fields])
        return edfs[:, None] / 2 / (self._roughness(field) + least)

    def _roughness(self, field: np.ndarray) -> np.ndarray:
        return np.array([np.square(part).sum((0, 1)) for part in self.mesh.differences(field)]).T

    @property
    def _ripple(self) -> float:
        """From the roughness in space to the mean square of a ripple that vanishes at all sensors; 0 if they are many.

        Such a ripple costs no misfit, and would let any equation fit each sensor alone.
        """
        (time, space), sensors = (axis.pieces for axis in self.mesh.axes), self.domain.counts[1]
        return (
            (sensors <= TUNING.coarse_levels) * (space / (sensors - 1) / np.pi) ** (2 * ROUGHNESS_ORDER) / time / space
        )

    def can_test(self, field: np.ndarray, orders: Orders) -> bool:
        """Whether the sensors and frames outnumber the edges and the starts, and the field is smooth between them."""
        ripple = self._ripple * self._roughness(field)[:, 1].max()
        return bool((self.domain.counts > orders).all() and ripple < 1)

    @cached_property
    def reached(self) -> np.ndarray:
        """(unknowns, 1): whether each B-spline has its peak among the samples, and not in a hole."""
        inside = self.domain.holds([axis.greville() for axis in self.mesh.axes]).reshape(*self.mesh.shape, 1)
        return self.mesh.unknowns(inside.repeat(len(self.scans), 2).astype(float))

    def with_loadings(self, loadings: Loadings | None) -> Sheet:
        other = copy(self)
        other.loadings = loadings
        return other

    def steadied(self, prior: float) -> Sheet:
        other = copy(self)
        other.stencil = self.stencil + prior * self.roughness
        return other

    def grid(self, orders: Orders) -> Grid:
        """The Greville points of the highest derivatives. They are fewer than the B-splines by just what the start and
        the edges leave free, so the equations can hold exactly, and nothing shrinks their coefficients."""
        if orders not in self._grids:
            lines = [axis.greville(order) for axis, order in zip(self.mesh.axes, orders, strict=True)]
            if orders[0] == 1:
                lines[0] = self.mesh.axes[0].delayed(lines[0])
            self._grids[orders] = self.grid_at(lines, list(map(_bumps, lines, self.experiment.smooth.detail, (1, 0))))
        return self._grids[orders]

    def grid_at(self, lines: Sequence[np.ndarray], tests: Sequence[csr_array] = ()) -> Grid:
        inputs = np.stack(np.meshgrid(*lines, [self.experiment.number], indexing="ij"), axis=-1).reshape(-1, 3)
        return Grid(lines, self.mesh.grid(lines, self.experiment.highest), self.domain.holds(lines), inputs, tests)

    def errors(self, field: np.ndarray) -> list[np.ndarray]:
        """For each field, the readings less the fit, times their weights."""
        return [
            normal.targets - normal.tiles.times(self.mesh.unknowns(field[..., f : f + 1]))[:, 0]
            for f, normal in enumerate(self.normals)
        ]


def _bumps(line: np.ndarray, detail: float, power: int) -> csr_array:
    """Overlapping bumps that each span a few features. They vanish at the ends, where a fit is least sure.

    Each gives a mean, times its length to that power: the samples fix the change over a time, and not its rate.
    """
    reach = min(max(TUNING.test_reach * len(line) / detail, 2), len(line) / 4)
    centres = np.linspace(reach - 0.5, len(line) - 0.5 - reach, int(3 * (len(line) / reach - 2)) + 1)[:, None]
    places = np.ceil(centres - reach).astype(int) + np.arange(int(2 * reach) + 1)
    at = places.clip(0, len(line) - 1)
    bumps = (1 - np.square((places - centres) / reach)).clip(0) ** 4 * np.gradient(line)[at]
    lengths = bumps.sum(1, keepdims=True)
    bumps *= (lengths / lengths.mean()) ** power / lengths / len(bumps) ** 0.5
    return csr_array((bumps.ravel(), at.ravel(), np.arange(len(at) + 1) * at.shape[1]), (len(at), len(line)))
