"""Fields that never change. Each term that held one would be collinear with one without it, so they are left out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import reduce
from operator import add

import numpy as np
from scipy.spatial import KDTree

from pdejet.data.container import Data
from pdejet.data.samples import Samples, Statistics
from pdejet.tuning import TUNING


def constant_fields(data: Sequence[Data], summaries: Sequence[Mapping[str, Statistics]], named: str) -> list[str]:
    """Those that are the same in all experiments, but for noise. None that is `named`, and never all fields."""
    found = []
    for f, name in enumerate(data[0].fields):
        whole = reduce(add, (summary[name] for summary in summaries))
        is_level = whole.std <= TUNING.minor * abs(whole.mean) and len(data[0].fields) > 1
        if is_level and not re.search(rf"(?<!\w){re.escape(name)}(?![^\W_])", named):
            parts = (part for item in data for part in _looks(item))
            if whole.min == whole.max or not any(_has_signal(part, f, whole.mean) for part in parts):
                found.append(name)
    return found if len(found) < len(data[0].fields) else []


def without(data: Data, names: Sequence[str]) -> Data:
    other = copy(data)
    other.fields, other.sigma = (
        {k: v for k, v in arrays.items() if k not in names} for arrays in (data.fields, data.sigma)
    )
    other.lattices = {}
    return other


def _looks(data: Data) -> Iterator[Samples]:
    """Samples that lie together, which show a fast change; and then samples from all over, which show a slow one."""
    yield next(batch for batch in data.batches(TUNING.constancy_samples) if len(batch))
    yield data.sample(TUNING.constancy_samples)


def _has_signal(samples: Samples, field: int, mean: float) -> bool:
    """Whether neighbours lie on the same side of the mean more often than chance would have it."""
    samples = samples[~np.isnan(samples.values[:, field])]
    if len(samples) < TUNING.fewest_samples:
        return True
    steps = np.ptp(samples.points, axis=0) / [len(np.unique(along)) for along in samples.points.T]
    points, values = samples.points / np.where(steps > 0, steps, 1), samples.values[:, field] - mean
    products = values * values[KDTree(points).query(points, 2)[1][:, 1]]
    return bool(abs(products.mean()) > TUNING.chance * (2 / len(values)) ** 0.5 * np.mean(values**2))
