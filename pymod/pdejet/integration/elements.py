"""Piecewise polynomials for the states, and the test functions of their equations.

A state of order k has k − 1 continuous derivatives, and n unknowns in each piece. Its equation is tested there with the
first n Legendre polynomials. That leaves k unknowns free in all, so the exact equation can be met exactly: the
continuous Galerkin method, of order 2n at the knots.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.polynomial.legendre import legder, leggauss, legvander
from torch import Tensor

from pdejet.tuning import TUNING

SPARE_POINTS = 2  # of the quadrature, beyond the tests: for products, and to see what the tests miss
CELLS = 24  # of a piece, over which an input is averaged: four for each point


def located(knots: np.ndarray, clock: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The piece of each time, and its place there from −1 to 1."""
    piece = np.clip(np.searchsorted(knots, clock, "right") - 1, 0, len(knots) - 2)
    return piece, 2 * (clock - knots[piece]) / (knots[piece + 1] - knots[piece]) - 1


def legendre(place: np.ndarray, terms: int, order: int = 0) -> np.ndarray:
    """(*places, terms): that derivative of each polynomial."""
    derivatives = legder(np.eye(terms), order)
    return legvander(place, len(derivatives) - 1) @ derivatives


class Element:
    """One piece, from −1 to 1. Its `width` unknowns are the states' derivatives at its start, their lowest moments, and
    the derivatives at its end, which the next piece shares.

    shapes (states, terms, width): from those to Legendre coefficients. powers (width): the order of each derivative.
    tables (states, channels, points, width): from them to jets at the Gauss points.
    tests (points, n): from values at the points to their integrals with orthonormal polynomials.
    from_cells (CELLS, points): from means over even cells to the nearest polynomial at the points.
    """

    def __init__(self, orders: Sequence[int], channels: int) -> None:
        n, shared = max(TUNING.tests_a_piece, *orders), sum(orders)
        self.terms, self.stride, self.width = n + max(orders), n * len(orders), n * len(orders) + shared
        self.shapes, self.powers = np.zeros((len(orders), self.terms, self.width)), np.zeros(self.width)
        for s, k in enumerate(orders):
            start, inner = sum(orders[:s]) + np.arange(k), shared + n * s - sum(orders[:s]) + np.arange(n - k)
            ends = [legendre(np.array([end]), n + k, j) for end in (-1.0, 1.0) for j in range(k)]
            slots = np.r_[start, self.stride + start, inner]
            self.shapes[s, : n + k][:, slots] = np.linalg.inv(np.vstack([*ends, np.eye(n + k)[: n - k]]))
            self.powers[slots[: 2 * k]] = np.tile(np.arange(k), 2)
        self.points, weights = leggauss(n + SPARE_POINTS)
        jets = np.array([legendre(self.points, self.terms, order) for order in range(channels)])
        self.tables = torch.from_numpy(jets @ self.shapes[:, None])
        every = legvander(self.points, len(weights) - 1)
        orthonormal = torch.from_numpy(every * weights[:, None] * np.sqrt(np.arange(len(weights)) + 0.5))
        self.tests, self.missed = orthonormal[:, :n].contiguous(), orthonormal[:, n:]
        self.tested = (self.tables[..., None, :] * self.tests[..., None]).flatten(0, 2).flatten(1)
        places = (np.arange(CELLS)[:, None] + (self.points + 1) / 2) * 2 / CELLS - 1
        self.from_cells = (every @ np.linalg.pinv(weights / 2 @ legvander(places, len(weights) - 1))).T


element = cache(Element)


class ElementMesh:
    """Unknowns for all pieces, as one vector of `size`."""

    def __init__(self, knots: np.ndarray, orders: Sequence[int], channels: int) -> None:
        self.knots, self.element = knots, (unit := element(tuple(orders), channels))
        self.count, self.halves = len(knots) - 1, np.diff(knots) / 2
        self.size, self.firsts = (self.count - 1) * unit.stride + unit.width, torch.arange(self.count) * unit.stride
        self.scales = torch.from_numpy(self.halves[:, None] ** unit.powers)
        self.rates = torch.from_numpy(self.halves ** -np.arange(channels)[:, None])[..., None]
        self.roots = torch.from_numpy(np.sqrt(self.halves))[:, None]

    def at(self, places: np.ndarray) -> np.ndarray:
        """The clock readings of these places in every piece, as (pieces, places)."""
        return self.knots[:-1, None] + self.halves[:, None] * (places + 1)

    def constant(self, levels: Tensor) -> Tensor:
        """The unknowns of states that stay constant at these levels."""
        unit = self.element
        coefficients = np.outer(levels, np.eye(unit.terms)[0]).ravel()
        local = torch.from_numpy(np.linalg.lstsq(unit.shapes.reshape(-1, unit.width), coefficients)[0])
        return torch.cat([local[: unit.stride].repeat(self.count), local[unit.stride :]])

    def rows(self, state: int, clock: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
        """The piece of each time, and the (*times, width) slopes of that derivative of a state by its unknowns."""
        piece, place = located(self.knots, clock)
        slopes = legendre(place, self.element.terms, order) @ self.element.shapes[state]
        return piece, slopes * self.scales.numpy()[piece] / self.halves[piece, None] ** order

    def local(self, unknowns: Tensor) -> Tensor:
        return unknowns.unfold(0, self.element.width, self.element.stride)

    def jets(self, unknowns: Tensor) -> Tensor:
        """(states, channels, pieces, points)."""
        return (self.local(unknowns) * self.scales) @ self.element.tables.mT * self.rates

    def evaluated(self, unknowns: Tensor, state: int, clock: np.ndarray, order: int = 0) -> np.ndarray:
        """That derivative of a state, at any times."""
        piece, place = located(self.knots, clock)
        coefficients = (self.local(unknowns) * self.scales).numpy() @ self.element.shapes[state].T
        values = np.einsum("...k,...k", coefficients[piece], legendre(place, self.element.terms, order))
        return values / self.halves[piece] ** order

    def integrals(self, values: Tensor) -> Tensor:
        """From (rows, pieces · points) to (rows, pieces, n). White noise of level 1 gives each the variance 1."""
        return values.view(len(values), self.count, -1) @ self.element.tests * self.roots

    def jacobian(self, slopes: Tensor) -> Tensor:
        """The integrals' Jacobian (equations, pieces, n, width), from (equations, states, channels, pieces, points)."""
        by_piece = (slopes * self.rates).permute(0, 3, 1, 2, 4).flatten(2) @ self.element.tested
        return by_piece.view(len(slopes), self.count, -1, self.element.width) * (self.scales * self.roots)[:, None]
