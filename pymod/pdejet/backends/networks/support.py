"""Where the data are. The equation is enforced there alone: not in holes, and not beyond the edges."""

from __future__ import annotations

import numpy as np
import torch
from scipy.spatial import KDTree

from pdejet import ops
from pdejet.tuning import TUNING


def evenly(axes: int, count: int, seed: int) -> np.ndarray:
    """(count, axes): Sobol's points in the unit cube, scrambled. SciPy's would take half a second to import."""
    return torch.quasirandom.SobolEngine(axes, scramble=True, seed=seed).draw(count, dtype=torch.float64).numpy()


def spread_over(points: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """About `count` evenly spread points among `points`, which fill [−1, 1]ⁿ, and the share of that box they stand for.

    A point is kept if a sample is about as near as samples usually are. The space between the lines of a grid, such as
    the time between frames, counts as sampled. Walls and holes mostly stand still, so the same is asked of the places
    of all times together, which draw them more sharply.
    """
    axes = points.shape[1]
    candidates = 2 * evenly(axes, 1 << int(np.ceil(np.log2(count))), int(rng.integers(1 << 31))) - 1
    snapped = np.stack([_snap(candidates[:, axis], np.unique(points[:, axis])) for axis in range(axes)], axis=1)
    inside = _is_near(snapped, points)
    if axes > 2:
        inside &= _is_near(snapped[:, 1:], np.unique(points[:, 1:], axis=0))
    return candidates[inside], float(inside.mean())


def _is_near(candidates: np.ndarray, points: np.ndarray) -> np.ndarray:
    distance = KDTree(points, balanced_tree=False).query(candidates, workers=ops.thread_count())[0]
    # Among uniform samples a distance d is exceeded with probability exp(−c dⁿ): take the 30% point to the 99% point.
    typical = np.quantile(distance[distance > 0], 0.3) if (distance > 0).mean() > 0.5 else 0.0
    if not typical and (distance == 0).mean() < 0.9:
        typical = _grid_reach(points)
    return distance <= typical * (np.log(0.01) / np.log(0.7)) ** (1 / points.shape[1])


def _grid_reach(points: np.ndarray) -> float:
    """On a grid with points missing, the usual distance between samples, halved."""
    return float(np.median(KDTree(points).query(points[:1000], k=2)[0][:, 1])) / 2


def _snap(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Move each value to the nearest level, unless it is in an unusually wide gap."""
    if len(levels) < 2:
        return np.full_like(values, levels[0])
    gaps = np.diff(levels)
    around = np.pad(gaps, 1, mode="reflect")
    wide = gaps > TUNING.gap * np.maximum(around[:-2], around[2:])
    gap = np.clip(np.searchsorted(levels, values) - 1, 0, len(gaps) - 1)
    nearest = levels[gap + (values - levels[gap] > gaps[gap] / 2)]
    return np.where(wide[gap], values, nearest)
