"""Where nothing was measured, so that an equation need not hold."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np
from scipy.spatial import KDTree

from pdejet.data.samples import Samples
from pdejet.prediction.curved import evened
from pdejet.prediction.grid import distinct, mesh
from pdejet.problem.terms import Names

PROBES = {1: 1021, 2: 61, 3: 17}  # along each axis; primes, so that they do not line up with a grid
EMPTY = 72  # times the volume of the lower quartile of empty balls: random samples leave one such in a billion
GAP = 30  # median steps: random times leave one such gap in a billion


def occupied(samples: Samples, names: Names, fields: Collection[str]) -> np.ndarray:
    """The points at which one of the fields was measured, or all if none was. An input may be known in a hole too."""
    wanted = [name in fields for name in names.fields[: samples.values.shape[1]]]
    is_seen = ~np.isnan(samples.values[:, wanted]).all(1)
    return samples.points[is_seen] if is_seen.any() else samples.points


def holes(places: np.ndarray, box: np.ndarray, names: Names) -> Callable[[np.ndarray], np.ndarray] | None:
    """The test of whether places lie in a hole: a ball with no sample, far larger than is usual between them."""
    if not (space := places.shape[1]):
        return None
    low, high = evened(names, names.space, box)

    def scaled(at: np.ndarray) -> np.ndarray:
        return (evened(names, names.space, at) - low) / (high - low)

    probes = mesh([(np.arange(PROBES[space]) + 0.5) / PROBES[space]] * space)
    tree = KDTree(scaled(distinct(places)))
    radii = tree.query(probes)[0]
    cores = radii > np.quantile(radii, 0.25) * EMPTY ** (1 / space)
    if not cores.any():
        return None
    # With this height as one more coordinate, a place is in some ball if it is within the largest radius of a centre.
    largest = radii.max()
    balls = KDTree(np.c_[probes[cores], np.sqrt(largest**2 - radii[cores] ** 2)])
    return lambda at: balls.query(np.c_[scaled(at), np.zeros(len(at))])[0] < largest * (1 - 1e-9)


def gaps(times: np.ndarray) -> np.ndarray:
    """The two ends of each long pause in a record, as rows."""
    times = np.unique(times)
    at = np.flatnonzero(np.diff(times) > GAP * np.median(np.diff(times))) if len(times) > 1 else np.empty(0, int)
    return np.c_[times[at], times[at + 1]]
