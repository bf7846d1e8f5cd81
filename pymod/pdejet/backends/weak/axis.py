"""One axis of a window: a spline that carries the field, test functions, and Gauss points at which they meet."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from functools import cache

import numpy as np
import torch
from scipy.interpolate import BSpline
from torch import Tensor

from pdejet import ops
from pdejet.ops import splines
from pdejet.problem.blur import of_modes
from pdejet.tuning import TUNING

END_PIECES = 1.5  # The first and last piece are wider than so many others, or the points could not fix their shape.
DEALIASING = 3 / 2  # points for each spline: by Orszag's rule, products of two then do not alias
MOST_GAUSS = 5  # points in a rule: more would leave gaps in the middle that are wider than a piece of the spline
RIDGE = 1e-12  # of the diagonal, which keeps rounding from breaking a factorisation


def along(matrices: Sequence[Tensor], values: Tensor) -> Tensor:
    """Apply a matrix along each of the last dimensions."""
    shape = list(values.shape)
    for dim in sorted(range(-len(matrices), 0), key=lambda dim: len(matrices[dim]) / shape[dim]):  # Shrink first.
        if dim == -1:
            values = ops.product(values.reshape(-1, shape[dim]), matrices[dim].T)
        else:
            values = ops.product(matrices[dim], values.reshape(-1, shape[dim], math.prod(shape[dim + 1 :])))
        shape[dim] = len(matrices[dim])
    return values.view(shape)


def b_splines(edges: np.ndarray, degree: int, x: np.ndarray, most: int) -> np.ndarray:
    """The clamped B-splines on these cells and their derivatives up to order `most`, as (orders, functions, points)."""
    firsts, values = splines.basis(np.pad(edges, degree, "edge"), degree, x, most)
    out = np.zeros((most + 1, len(edges) - 1 + degree, len(x)))
    out[:, firsts[:, None] + np.arange(degree + 1), np.arange(len(x))[:, None]] = values.swapaxes(0, 1)
    return out


class Axis:
    """A spline of so many `pieces` carries the field, and the test functions are a spline on so many `cells`.

    points, weights (Q): where fluxes are evaluated. spacing (Q): that of the samples there.
    cell (Q), sample_cell (samples): the test cell of each.
    fit (functions, samples): from samples to the spline's coefficients, by least squares. refit: the same from points.
    splines (orders, Q, functions): the spline's derivatives at the points.
    tests (orders, tests, Q): those of the test functions, which vanish at the ends with all but their last derivative.
    integrals (orders, tests, Q): from a flux at the points to the integrals of its derivatives times the tests. They
        are exact for the spline, whose noise the points alone would alias.
    is_steady: whether the spline's ends must pass no more noise than its middle, at some cost in resolution.
    """

    def __init__(
        self,
        x: np.ndarray,
        blur: np.ndarray,
        pieces: int,
        cells: int,
        order: int,
        device: torch.device,
        is_steady: bool = True,
    ) -> None:
        def at(index: np.ndarray) -> np.ndarray:
            return np.interp(index, np.arange(len(x)), x)

        def sent(table: np.ndarray) -> Tensor:
            return torch.from_numpy(table).to(device).contiguous()

        def tests(points: np.ndarray) -> Tensor:
            return sent(b_splines(edges, self.degree, points, order)[:, order : cells + self.degree - order])

        last, self.order, self.degree = len(x) - 1, order, order + TUNING.spare_degree
        degree = min(max(TUNING.spline_degree, order + 1), last)
        inner = np.linspace(0, last, min(pieces, last) + 1)
        # An end piece with less than a sample for each degree would amplify their noise.
        clear = max(degree if is_steady else degree / 2, END_PIECES * inner[1])
        knots = at(np.r_[0, inner[(inner > clear) & (inner < last - clear)], last])
        self.edges = np.linspace(0, last, cells + 1)  # in samples
        edges, wanted = at(self.edges), DEALIASING * (len(inner) + degree) / cells
        parts = math.ceil(wanted / MOST_GAUSS)
        self.each = parts * math.ceil(wanted / parts)
        points, weights = _gauss(
            np.interp(np.arange(cells * parts + 1) / parts, np.arange(cells + 1), edges), self.each // parts
        )
        self.samples, self.points, self.weights, self.tests = sent(x), sent(points), sent(weights), tests(points)
        self.cell, self.sample_cell = (sent(np.arange(len(places)) * cells // len(places)) for places in (points, x))
        self.spacing = sent(np.diff(edges) / np.diff(self.edges))[self.cell]
        self.splines = sent(b_splines(knots, degree, points, order).transpose(0, 2, 1))
        sampled = b_splines(knots, degree, x, 2 if blur.any() else 0)
        self._root, self.fit = _least_squares(sent(sampled[0] + blur / 2 * sampled[-1]))  # A cell holds a mean.
        self.refit = (
            _least_squares((self.splines[0] * self.weights.sqrt()[:, None]).T.contiguous())[1] * self.weights.sqrt()
        )
        points, weights = _gauss(np.union1d(knots, edges), (degree + self.degree) // 2 + 1)
        exact = along([sent(b_splines(knots, degree, points, 0)[0] * weights)], tests(points))
        self.integrals = along([self.refit.T], exact * sent((-1.0) ** np.arange(order + 1))[:, None, None])
        self.scatter, self.modes, self.smoothing = cache(self._scatter), cache(self._modes), cache(self._smoothing)
        self._spline, self.blurring = (np.pad(knots, degree, "edge"), degree, x), cache(self._blurring)

    def moved_to(self, first: float) -> Axis:
        """A copy with its first sample at `first`. It shares the tables that are computed on demand."""
        other, shift = copy(self), first - self.samples[0]
        other.samples, other.points = self.samples + shift, self.points + shift
        return other

    def _scatter(self, most: int) -> Tensor:
        """(orders, orders, Q): a triangular root of the covariance of the spline's derivatives, under unit noise."""
        whitened = along([self._root.T], self.splines[: most + 1]).transpose(0, 1)
        covariances = whitened @ whitened.mT
        return ops.cholesky(covariances, RIDGE * covariances.diagonal(dim1=1, dim2=2) + 1e-200).permute(1, 2, 0)

    def _modes(self) -> tuple[Tensor, Tensor]:
        """Splines (functions, modes) that are orthonormal over the samples, and how many half waves each has."""
        basis = torch.linalg.solve_triangular(self._root, self.fit, upper=True)
        steps = basis.diff(dim=1)
        values, vectors = torch.linalg.eigh(steps @ steps.T)
        return self._root @ vectors, (values.clamp(0, 4).sqrt() / 2).asin() * 2 * basis.shape[1] / math.pi

    def _blurring(self, width: float, faintest: float) -> tuple[Tensor, Tensor, Tensor]:
        """Under a window: the maps from a spline's coefficients to the amplitudes of its modes; from those to the
        coefficients of the spline whose means they are; and from a spline's coefficients to those of its means."""
        modes = self.modes()[0]
        (knots, degree, x), analysis = self._spline, torch.linalg.inv(modes)
        curves = BSpline(knots, modes.cpu().numpy(), degree)
        both = of_modes(curves, x, width, faintest) if width else [np.eye(len(modes))] * 2
        mean, inverse = (modes @ torch.from_numpy(matrix).to(modes) for matrix in both)
        return analysis, inverse, mean @ analysis

    def _smoothing(self, mode: float) -> Tensor:
        """(tests, tests): takes integrals to modes, slowest first, and damps those that are faster than `mode` so
        that the noise in the highest derivative does not grow with their speed."""
        mass, roughness = ((derivative * self.weights) @ derivative.T for derivative in (self.tests[0], self.tests[-1]))
        root = torch.linalg.inv(torch.linalg.cholesky(mass))
        values, vectors = torch.linalg.eigh(root @ roughness @ root.T)
        length = self.weights.sum() / (math.pi * mode)
        return (1 + values.clamp(min=0) * length ** (2 * self.order)).rsqrt()[:, None] * (vectors.T @ root)


def _least_squares(design: Tensor) -> tuple[Tensor, Tensor]:
    """For (functions, values): a root of the inverse Gram matrix, and the map from values to coefficients."""
    gram = ops.lower_square(design)[None]
    factor = ops.cholesky(gram, RIDGE * gram.diagonal(dim1=1, dim2=2) + 1e-200)
    root = ops.substitute(factor, torch.eye(len(design), dtype=design.dtype, device=design.device)[None])[0]
    return root, ops.product(ops.product(root, root.T), design)


def _gauss(edges: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights of Gauss's rule on each of these cells."""
    (points, weights), halves = _legendre(count), np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (points + 1)).ravel(), (halves * weights).ravel()


_legendre = cache(np.polynomial.legendre.leggauss)
