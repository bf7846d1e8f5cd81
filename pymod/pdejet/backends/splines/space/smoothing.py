"""Fit the samples with no equation, and so choose the first knots.

Each field is a penalised spline, whose penalty is estimated by MacKay's rule. An axis gains pieces while that pays, and
they move to where the field is rough.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pdejet.backends.splines.space.mesh import ROUGHNESS_ORDER, Mesh, SplineAxis, degrees_of_freedom, diagonal
from pdejet.backends.splines.space.sampling import Domain, Scan
from pdejet.inference.task import DeclinedError
from pdejet.ops.splines import Band, stencil_times
from pdejet.tuning import TUNING

RIDGE = 1e-9  # of the samples' mean weight on a coefficient: it holds what neither they nor the penalty do


class SmoothField(NamedTuple):
    coefficients: np.ndarray  # (time, space, 1)
    errors: np.ndarray  # of the samples, times their weights
    edf: float
    penalty: float  # the weight that the next fit should give to roughness

    @property
    def score(self) -> float:
        """−2 log likelihood, with a charge for each degree of freedom. Errors below the floor gain nothing."""
        count = len(self.errors)
        spare = max(1 - self.edf / count, TUNING.rare)
        return count * np.log(self.errors @ self.errors / count + 1e-300) + TUNING.edf_charge * self.edf / spare


class Smooth(NamedTuple):
    mesh: Mesh
    fields: Sequence[SmoothField]

    @property
    def score(self) -> float:
        return sum(field.score for field in self.fields)

    @property
    def coefficients(self) -> np.ndarray:
        return np.concatenate([field.coefficients for field in self.fields], axis=2)

    @property
    def detail(self) -> np.ndarray:
        """About how many features the samples resolve along each axis."""
        return np.array(self.mesh.shape) * math.sqrt(
            max(field.edf for field in self.fields) / math.prod(self.mesh.shape)
        )


def alikeness(errors: np.ndarray) -> float:
    """The correlation of successive errors, less what chance could give. Signs keep outliers from hiding it."""
    signs = np.sign(errors)
    return float(np.sin(np.pi / 2 * max(signs[1:] @ signs[:-1] / len(signs) - TUNING.chance / len(signs) ** 0.5, 0)))


def smoothed(mesh: Mesh, scans: Sequence[Scan], penalties: Sequence[float]) -> Smooth:
    return Smooth(mesh, [_field(mesh, *given) for given in zip(scans, penalties, strict=True)])


def _field(mesh: Mesh, scan: Scan, penalty: float) -> SmoothField:
    normal, tiling, roughness = scan.normal(mesh), mesh.tiling(), mesh.roughness[0] + mesh.roughness[1]
    usual, count = diagonal(tiling, normal.stencil).mean(), len(scan.values)
    for _ in range(TUNING.alternations):
        stencil = normal.stencil + penalty * roughness
        diagonal(tiling, stencil)[:] += RIDGE * usual
        unknowns = (band := Band.of(tiling, stencil)).solve(normal.pull)
        edf, errors = (
            degrees_of_freedom(band, stencil, normal.stencil),
            normal.targets - normal.tiles.times(unknowns)[:, 0],
        )
        rough = float(np.vdot(unknowns, stencil_times(tiling, roughness, unknowns)))
        better = errors @ errors / max(count - edf, 1) * max(edf - ROUGHNESS_ORDER**2, 1) / (rough + 1e-300)
        before, penalty = penalty, np.clip(better, RIDGE * usual, usual / RIDGE**0.5)
        if abs(np.log(penalty / before)) < np.log(TUNING.backoff):
            break
    return SmoothField(mesh.coefficients(unknowns), errors, edf, penalty)


def needs(axis: SplineAxis, sizes: np.ndarray, power: float) -> np.ndarray:
    """For each piece, the factor that would even out errors of these squared sizes, which lie evenly along the axis and
    grow with that power of the pieces' length."""
    sizes = np.interp(np.arange(axis.pieces) + 0.5, np.linspace(0, axis.pieces, len(sizes)), sizes)
    sizes = np.convolve(np.pad(sizes, 1, "edge"), [1 / 4, 1 / 2, 1 / 4], "valid")
    factors = (sizes / (sizes.mean() + 1e-300) + TUNING.rare) ** (1 / (2 * power + 1))
    return np.convolve(np.pad(factors, 1, "edge"), [1 / 4, 1 / 2, 1 / 4], "valid")


def regraded(smooth: Smooth, scans: Sequence[Scan], pieces: Sequence[int]) -> Mesh:
    """An axis whose number of pieces changes also moves them to where the fields are rough.

    Detail that the surface has missed counts as the roughest that the pieces can hold. Else they would all gather
    where it has begun to follow the samples.
    """
    axes, mesh = [], smooth.mesh
    for k, rough in enumerate(mesh.differences(smooth.coefficients)):
        axis, count = mesh.axes[k], pieces[k]
        sizes = np.square(rough).sum((1, 2)) / mesh.axes[1 - k].pieces
        for field, scan in zip(smooth.fields, scans, strict=True):
            at = (axis.index(scan.places[k]) / axis.pieces * len(sizes)).astype(int).clip(max=len(sizes) - 1)
            missed = np.bincount(at, np.square(field.errors / scan.weights), len(sizes))
            sizes += 4**ROUGHNESS_ORDER * alikeness(field.errors) * missed / np.bincount(at, None, len(sizes)).clip(1)
        axes.append(axis if count == axis.pieces else axis.graded(needs(axis, sizes, ROUGHNESS_ORDER), count))
    return Mesh(axes)


def first_smooth(domain: Domain, scans: Sequence[Scan], degrees: Sequence[int]) -> Smooth:
    """On a few pieces that each hold as many of a coordinate's values."""
    shares = np.linspace(0, 1, TUNING.fewest_pieces + 1)
    mesh = Mesh([SplineAxis(np.quantile(along, shares), p) for along, p in zip(domain.levels, degrees, strict=True)])
    return smoothed(mesh, scans, list(map(_light_penalty, scans)))


def _light_penalty(scan: Scan) -> float:
    """MacKay's rule must set out from one. Under a heavy penalty the detail passes for noise, which keeps it heavy."""
    return float(np.mean(scan.weights**2)) * TUNING.rare


def grown(smooth: Smooth, domain: Domain, scans: Sequence[Scan], tick: Callable[[], None]) -> Smooth:
    """With more pieces along one axis at a time. Detail that is far finer than the pieces gains nothing from a few
    more, but leaves large errors that neighbours share; both axes then grow on trust."""
    best = smooth

    def finer(factors: np.ndarray) -> Smooth:
        now = np.array([axis.pieces for axis in smooth.mesh.axes])
        pieces = np.maximum(np.minimum(np.ceil(now * factors).astype(int), domain.counts), now)
        if (pieces == now).all() or pieces.prod() > max(len(scan.values) for scan in scans):
            return smooth
        mesh = regraded(smooth, scans, pieces.tolist())
        if mesh.work(len(scans)) * TUNING.finer**4 > TUNING.most_mesh_work:
            if any(map(_has_missed, smooth.fields, scans)):
                raise DeclinedError("The samples have more detail than splines can follow in good time.")
            return smooth
        tick()
        pairs = zip(smooth.fields, scans, strict=True)
        return smoothed(mesh, scans, [_light_penalty(s) if _has_missed(f, s) else f.penalty for f, s in pairs])

    while not all(map(_is_exact, smooth.fields, scans)):
        start = smooth
        for factors in 1 + (TUNING.finer - 1) * np.eye(2):
            other = finer(factors)
            smooth = other if other.score + _due(other, scans) < smooth.score else smooth
        if smooth is start and any(map(_has_missed, smooth.fields, scans)):
            smooth = finer(np.full(2, TUNING.finer))
        best = min(best, smooth, key=lambda item: item.score)
        if smooth is start:
            break
    return best


def _due(smooth: Smooth, scans: Sequence[Scan]) -> float:
    """What finer pieces must gain. Of small errors that neighbours share they must remove much, as they do of a field's
    detail but not of correlated noise."""
    small = [field.errors for field, scan in zip(smooth.fields, scans, strict=True) if not _has_missed(field, scan)]
    return TUNING.tie + TUNING.split_gain * sum(len(errors) * alikeness(errors) for errors in small)


def _has_missed(field: SmoothField, scan: Scan) -> bool:
    """Whether neighbours share more of their errors than an instrument's would."""
    return bool(alikeness(field.errors) * np.mean(np.square(field.errors / scan.weights)) > TUNING.most_lacking**2)


def _is_exact(field: SmoothField, scan: Scan) -> bool:
    return bool(np.mean(np.square(field.errors / scan.weights)) < TUNING.noise_floor**2)
