"""The shapes of one experiment's random effects: offsets and gains of sensors or frames, drifts, and process noise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pdejet.backends.splines.space.sampling import Domain, Normal, Scan
from pdejet.tuning import TUNING

# The kinds of each field. Offsets and gains come for each frame and then for each position, and drifts by octaves of
# their wavenumber. Faster ones only show the level at which the rest of the errors act as independent noise. The slower
# quarter of the process noise's cosines have a size of their own.
OFFSET, GAIN, DRIFT, COHERENT, FASTER, PROCESS, KINDS = 0, 2, 4, 9, 14, 15, 17
OF_SENSORS = OFFSET + 1, GAIN + 1
SAMPLES_A_DRIFT = 8  # at least, so that the faster ones are still far from one for each sample


class Loadings(NamedTuple):
    """How the amplitudes move the weighted readings, or the equations.

    All but `shapes` are by the amplitudes of all fields. Those of process noise come last.
    """

    shapes: Sequence[np.ndarray]  # (readings, amplitudes) for each field
    kinds: np.ndarray  # counted on from field to field
    places: np.ndarray  # the level that an offset or a gain belongs to
    pulls: np.ndarray  # their products with the B-splines, ...
    square: np.ndarray  # ... with each other, ...
    targets: np.ndarray  # ... and with the readings
    forces: np.ndarray  # (equations, amplitudes): the size of the cosine that each adds to a right-hand side ...
    modes: np.ndarray  # (2, amplitudes): ... and its half waves in time and in space

    @staticmethod
    def of(
        domain: Domain,
        scans: Sequence[Scan],
        normals: Sequence[Normal],
        signals: Sequence[np.ndarray],
        has_drifts: bool,
    ) -> Loadings:
        """Gains scale the fitted `signals`; on the readings they would shrink the noise."""
        drifts = TUNING.most_drifts // len(scans) if has_drifts else 0
        parts = [_shapes(domain, scan, signal, drifts) for scan, signal in zip(scans, signals, strict=True)]
        shapes, kinds, places = zip(*parts, strict=True)
        pulls = block_diag(*(n.tiles.times(shape, transposed=True) for n, shape in zip(normals, shapes, strict=True)))
        return Loadings(
            shapes,
            np.concatenate([part + f * KINDS for f, part in enumerate(kinds)]),
            np.concatenate(places),
            pulls.reshape(len(scans), len(normals[0].pull), -1).swapaxes(0, 1).reshape(pulls.shape),
            block_diag(*(shape.T @ shape for shape in shapes)),
            np.concatenate([normal.targets @ shape for normal, shape in zip(normals, shapes, strict=True)]),
            np.zeros((0, pulls.shape[1])),
            np.zeros((2, pulls.shape[1])),
        )

    def with_process_noise(self, detail: np.ndarray, sizes: np.ndarray, states: Sequence[int]) -> Loadings:
        """With the slowest cosines in each equation, whose left-hand sides have these sizes and fields.

        The field has so much `detail` along each axis, and a cosine is slow beside that.
        """
        count = TUNING.slow_modes
        modes = np.indices((count, count)).reshape(2, -1)
        modes = modes[:, np.argsort(np.hypot(*modes / detail[:, None]), kind="stable")[:count]]
        kinds, added = PROCESS + (np.arange(count) >= count / 4), (0, count * len(states))
        return Loadings(
            self.shapes,
            np.concatenate([self.kinds, *(kinds + f * KINDS for f in states)]),
            np.pad(self.places, added, constant_values=np.nan),
            np.pad(self.pulls, ((0, 0), added)),
            np.pad(self.square, added),
            np.pad(self.targets, added),
            np.hstack([np.zeros((len(states), len(self.kinds))), np.repeat(np.diag(sizes), count, axis=1)]),
            np.hstack([self.modes, np.tile(modes, len(states))]),
        )

    @property
    def is_process_noise(self) -> np.ndarray:
        return self.kinds % KINDS >= PROCESS

    def process_noise(self, domain: Domain, lines: Sequence[np.ndarray]) -> np.ndarray:
        """(points, equations, its amplitudes): what each adds to the right-hand sides on a grid."""
        time, space = (
            np.cos(np.pi * np.outer((line - levels[0]) / np.ptp(levels), modes[self.is_process_noise]))
            for line, levels, modes in zip(lines, domain.levels, self.modes, strict=True)
        )
        return (time[:, None] * space).reshape(len(time) * len(space), 1, -1) * self.forces[:, self.is_process_noise]

    def scaled(self, sizes: np.ndarray) -> Loadings:
        """For amplitudes in multiples of these sizes by kind, and without those of size 0."""
        at, scales, fields = np.flatnonzero(sizes[self.kinds]), sizes[self.kinds], self._moved_fields
        shapes = [
            shape[:, scales[fields == f] > 0] * scales[(fields == f) & (scales > 0)]
            for f, shape in enumerate(self.shapes)
        ]
        square, pulls = (self.square * scales * scales[:, None])[np.ix_(at, at)], self.pulls[:, at] * scales[at]
        targets, forces = (self.targets * scales)[at], (self.forces * scales)[:, at]
        return Loadings(shapes, self.kinds[at], self.places[at], pulls, square, targets, forces, self.modes[:, at])

    @property
    def _moved_fields(self) -> np.ndarray:
        """The field whose readings each amplitude moves; −1 for process noise."""
        return np.where(self.is_process_noise, -1, self.kinds // KINDS)

    def reweighted(self, factors: np.ndarray) -> Loadings:
        """With each field's weights times its factor."""
        shapes, squares = list(map(np.multiply, self.shapes, factors)), factors[self.kinds // KINDS] ** 2
        return self._replace(
            shapes=shapes, pulls=self.pulls * squares, square=self.square * squares, targets=self.targets * squares
        )

    def errors(self, amplitudes: np.ndarray) -> list[np.ndarray]:
        """What these amplitudes add to each field's weighted readings."""
        return [shape @ amplitudes[self._moved_fields == f] for f, shape in enumerate(self.shapes)]


def _shapes(domain: Domain, scan: Scan, signal: np.ndarray, drifts: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One field's shapes, kinds and places, with at most so many drifts besides the faster ones."""
    numbers = [np.searchsorted(*both) for both in zip(domain.levels, scan.places, strict=True)]
    shapes, kinds, places = [], [], []
    for axis in np.flatnonzero(domain.has_lines):
        lines = numbers[axis][:, None] == np.arange(domain.counts[axis])
        # A gain that all share cannot be measured, and could stand for the whole field.
        shapes += [lines, (lines - 1 / lines.shape[1]) * signal[:, None]]
        kinds += [np.full(lines.shape[1], kind + axis) for kind in (OFFSET, GAIN)]
        places += [domain.levels[axis]] * 2
    cosines, drift_kinds = _drifts(domain, numbers, min(drifts, len(signal) // SAMPLES_A_DRIFT))
    whole = np.hstack([*shapes, cosines])
    whole *= scan.weights[:, None]
    return whole, np.concatenate([*kinds, drift_kinds]), np.concatenate([*places, np.full(len(drift_kinds), np.nan)])


def _drifts(domain: Domain, numbers: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Twice so many of the slowest cosines (readings, drifts), and their kinds.

    Few sensors or frames may each drift apart, so all cosines across them count as slow. The smoother half of those
    have sizes of their own, since what an equation lacks moves neighbours together.
    """
    is_few = (np.arange(2) == domain.across) & domain.has_lines & (domain.counts <= TUNING.coarse_levels)
    most = 2 * count // domain.counts.min() if is_few.any() else int(2 * count**0.5) + 1
    waves = [
        np.arange(levels if few else min(most + 1, levels)) for levels, few in zip(domain.counts, is_few, strict=True)
    ]
    speeds = np.hypot(waves[0][:, None] * ~is_few[0], waves[1] * ~is_few[1])
    modes = np.unravel_index(np.argsort(speeds, axis=None, kind="stable")[: 2 * count], speeds.shape)
    time, space = (
        np.cos(np.pi * (np.arange(levels)[:, None] + 0.5) / levels * along).take(mode, 1).take(number, 0)
        for levels, along, mode, number in zip(domain.counts, waves, modes, numbers, strict=True)
    )
    octaves = np.minimum(np.log2(speeds[modes].clip(2)).astype(int) - 1, COHERENT - DRIFT - 1)
    kinds = octaves + np.where(is_few.any() & (modes[domain.across] < domain.counts.min() / 2), COHERENT, DRIFT)
    time *= space
    return time, np.where(np.arange(len(kinds)) < len(kinds) / 2, kinds, FASTER)
