"""Penalised splines through noisy samples, as smooth as restricted maximum likelihood makes them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline, NdBSpline
from scipy.linalg import eigh

from pdejet.prediction.signals import Orders

MOST_ON_AXIS = 300  # B-splines along an axis of a grid: the cost goes as their cube
MOST_SCATTERED = {1: 300, 2: 600, 3: 1000, 4: 1500}  # the same in all, by the number of axes, for scattered samples
ACROSS = 5  # B-splines across a thin slab of scattered samples
PENALTY = 3  # the order of the penalised differences: values, slopes and curvatures are free at an end
WEIGHTS = np.logspace(-10, 8, 55)  # of the penalty, from interpolating to fitting a parabola


def smooth(points: np.ndarray, values: np.ndarray, thin: int | None) -> Callable[[np.ndarray, Orders], np.ndarray]:
    """The function of points and a derivative's orders. `thin` is the axis across the samples, if they are a slab."""
    axes, places = zip(*(np.unique(coordinate, return_inverse=True) for coordinate in points.T), strict=True)
    shape, mean = tuple(map(len, axes)), values.mean()
    used = [k for k, n in enumerate(shape) if n > 1]
    if not used:
        return lambda at, orders: np.full(len(at), 0.0 if any(orders) else mean)
    is_grid = math.prod(shape) <= len(values)
    if is_grid:
        cells = np.ravel_multi_index(places, shape)
        is_grid = bool((repeats := np.bincount(cells, minlength=math.prod(shape))).all())
    if is_grid:
        table = (np.bincount(cells, values - mean) / repeats).reshape([shape[k] for k in used])
        spline = _on_grid([axes[k] for k in used], table)
    else:
        wide = [k for k in used if k != thin] or used
        budget = min(MOST_SCATTERED[len(used)], len(values)) / ACROSS ** (len(used) - len(wide))
        counts = [min(shape[k], max(ACROSS, int(budget ** (1 / len(wide)))) if k in wide else ACROSS) for k in used]
        spline = _scattered(points[:, used], values - mean, counts)
    low, high = points.min(0)[used], points.max(0)[used]

    def evaluate(at: np.ndarray, orders: Orders) -> np.ndarray:
        if sum(used_orders := [orders[k] for k in used]) < sum(orders):
            return np.zeros(len(at))
        return spline(at[:, used].clip(low, high), nu=used_orders) + mean * (not any(orders))

    return evaluate


def _knots(nodes: np.ndarray, count: int, degree: int) -> tuple[np.ndarray, int]:
    degree = min(degree, count - 1)
    shares = np.arange(-degree, count + 1) / (count - degree)
    return nodes.min() + np.ptp(nodes) * shares, degree


def _penalty(count: int) -> np.ndarray:
    differences = np.diff(np.eye(count), min(PENALTY, count), axis=0)
    return differences.T @ differences


def _on_grid(axes: Sequence[np.ndarray], table: np.ndarray) -> NdBSpline:
    """One axis after another."""
    found, bases = table, [_knots(nodes, min(len(nodes), MOST_ON_AXIS), 5) for nodes in axes]
    for k, (nodes, basis) in enumerate(zip(axes, bases, strict=True)):
        design = BSpline.design_matrix(nodes, *basis, extrapolate=True)
        lines, count = np.moveaxis(table, k, 0).reshape(len(nodes), -1), design.shape[1]
        inverse = _inverse(design, _penalty(count), min(PENALTY, count), lines)
        found = np.moveaxis(np.tensordot((design @ inverse).T, found, (1, k)), 0, k)
    knots, degrees = zip(*bases, strict=True)
    return NdBSpline(knots, found, degrees)


def _scattered(points: np.ndarray, values: np.ndarray, counts: list[int]) -> NdBSpline:
    knots, degrees = zip(*map(_knots, points.T, counts, [3] * len(counts)), strict=True)
    matrix = NdBSpline.design_matrix(np.ascontiguousarray(points), knots, degrees)
    design = sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (len(points), math.prod(counts)))
    penalty: Any = sum(
        reduce(np.kron, [_penalty(n) if j == k else np.eye(n) for j, n in enumerate(counts)])
        for k in range(len(counts))
    )
    inverse = _inverse(design, penalty, math.prod(min(PENALTY, n) for n in counts), values[:, None])
    return NdBSpline(knots, (inverse @ (design.T @ values)).reshape(counts), degrees)


def _inverse(design: Any, penalty: np.ndarray, free: int, lines: np.ndarray) -> np.ndarray:
    """(BᵀB + λP)⁻¹ at the likeliest λ for the columns of `lines`. P leaves `free` directions unpenalised."""
    gram = (design.T @ design).toarray()
    size = gram.diagonal().mean()
    shares, vectors = eigh(gram, gram + size * (penalty + 1e-10 * np.eye(len(gram))))
    shares, total = shares.clip(0, 1), np.sum(lines**2)
    diagonals = shares + WEIGHTS[:, None] * (1 - shares)
    left = total - (1 / diagonals) @ np.sum((vectors.T @ (design.T @ lines)) ** 2, axis=1)
    scores = max(len(lines) - free, 0) * np.log(np.maximum(left, 1e-13 * total + 1e-300)) + np.log(diagonals).sum(1)
    best = np.argmin(scores - (len(gram) - free) * np.log(WEIGHTS)) if len(lines) > free else 0
    return (vectors / diagonals[best]) @ vectors.T
