"""The samples that the search works on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from pdejet.data.container import Data
from pdejet.data.samples import Samples
from pdejet.problem.problem import Problem
from pdejet.ranks import Ranks
from pdejet.tuning import TUNING

SEARCH_SAMPLES = 100_000


def draw(listed: Sequence[Data], count: int | None, seed: int, ranks: Ranks) -> list[Samples]:
    """The samples that the search starts from."""
    drawn = [item.sample(min(count or SEARCH_SAMPLES, SEARCH_SAMPLES), seed, ranks).without_copies() for item in listed]
    for number, (item, part) in enumerate(zip(listed, drawn, strict=True), 1):
        where = f" in experiment {number}" if len(listed) > 1 else ""
        # Records in time are counted together, against the unknowns.
        fewest = 10 * len(item.coords) ** 2 if len(item.coords) > 1 else 2
        for name, values in zip(item.fields, part.values.T, strict=True):
            if (have := np.count_nonzero(~np.isnan(values))) < fewest:
                raise ValueError(
                    f"Too few samples: {name!r} has {have}{where}, and {len(item.coords)} coordinates need at least "
                    f"{fewest}. Measure more points."
                )
        for name, along in zip(item.coords, part.points.T, strict=True):
            if (levels := len(np.unique(along))) < (least := min(fewest, 3)):
                raise ValueError(
                    f"Too few samples: {name!r} takes {levels} values{where}, and at least {least} are needed."
                )
        if tied := _dependent_axis(list(item.coords), part.points[:3000]):
            raise ValueError(
                f"{tied!r} follows from the other coordinates{where}, as on one sensor's track, so derivatives along "
                "it cannot be told from the rest. Add samples off that track, or pass it as a field."
            )
    return drawn


def require_spare(problem: Problem, drawn: Sequence[Samples]) -> None:
    """In time alone, the samples of all runs must outnumber what is fitted, or nothing would test the equation."""
    if len(problem.names.axes) > 1:
        return
    measured = [f for f in problem.lhs_fields if f < drawn[0].values.shape[1]]
    count = sum(np.count_nonzero(~np.isnan(samples.values[:, measured])) for samples in drawn)
    starts = len(drawn) * sum(problem.orders.values() if problem.orders else [len(problem.lhs)])
    if problem.is_stated and problem.parameters:  # A function counts as one, since its prior holds the rest.
        unknowns = len(problem.parameters.names) - sum(len(weights) - 1 for _, weights in problem.parameters.shapes)
    else:
        unknowns = 2 * len(problem.lhs)  # A search must be able to set one term against two.
    if count < (fewest := starts + unknowns + TUNING.fewest_spare):
        raise ValueError(
            f"Too few samples: there are {count}, and to fit {unknowns} unknowns and {starts} starting values, and "
            f"test the fit, takes at least {fewest}. Measure more points."
        )


def _dependent_axis(names: list[str], points: np.ndarray) -> str | None:
    """A space coordinate that is all but equal wherever the other coordinates are."""
    points = (points - points.mean(0)) / (points.std(0) + 1e-300)
    for axis in range(1, len(names)):
        others = np.delete(points, axis, 1)
        near = KDTree(others).query(others, k=3)[1]
        if np.quantile(np.ptp(points[near, axis], axis=1), 0.9) < 0.05 + 10 / len(points):
            return names[axis]
    return None
