"""Steady equations in two and three dimensions, by Newton's method on the rates of `Lines`.

They are given a time from 0 to 1 in which nothing changes, so that all else is as for an equation in time.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse.linalg import splu

from pdejet.prediction.rates import NEWTON_STEPS, Lines, factorable

SPAN = (0.0, 1.0)


def timed(points: np.ndarray, times: float | tuple[float, float] = SPAN[0]) -> np.ndarray:
    """With these times as a first column."""
    return np.insert(points, 0, times, axis=1)


def balanced(lines: Lines, vector: np.ndarray, tolerance: float) -> tuple[np.ndarray | None, int]:
    """The state whose rates vanish, or None if none is found from this guess; and how many matrices were factored.

    A step is halved until the one that would follow it, by the same matrix, is shorter.
    """
    time = SPAN[0]
    for count in range(1, NEWTON_STEPS + 1):
        try:
            inverse = splu(factorable(lines.jacobian(time, vector))).solve
        except (RuntimeError, np.linalg.LinAlgError):
            break
        step = inverse(lines.rate(time, vector))
        for share in 0.5 ** np.arange(NEWTON_STEPS):
            following = inverse(lines.rate(time, moved := vector - share * step))
            state = lines.states(time, moved - following)[: lines.count]
            sizes = np.maximum(np.ptp(state, axis=1), lines.usual[: lines.count])[lines.free // state.shape[1]]
            if np.abs(following / sizes).max() < tolerance:
                return state, count
            if np.linalg.norm(following / sizes) < np.linalg.norm(step / sizes):
                break
        else:
            break
        vector = moved
    return None, count
