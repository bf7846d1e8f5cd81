"""The samples that the search works on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdejet.data.container import Data, Samples

SEARCH_SAMPLES = 100_000


def draw(listed: Sequence[Data], count: int | None, seed: int) -> list[Samples]:
    """The samples that the search uses, with each field's sigma relative to its typical value."""
    for name, value, least in (("samples", 1 if count is None else count, 1), ("seed", seed, 0)):
        if not (isinstance(value, int | np.integer) and value >= least):
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    drawn = [item.sample(min(count or SEARCH_SAMPLES, SEARCH_SAMPLES), seed) for item in listed]
    for number, (item, part) in enumerate(zip(listed, drawn, strict=True), 1):
        where = f" in experiment {number}" if len(listed) > 1 else ""
        fewest = 10 * len(item.coords) ** 2
        for name, values in zip(item.fields, part.values.T, strict=True):
            if (have := np.count_nonzero(~np.isnan(values))) < fewest:
                raise ValueError(
                    f"Too few samples: {name!r} has {have}{where}, and {len(item.coords)} coordinates need at least "
                    f"{fewest}. Measure more points."
                )
        for name, along in zip(item.coords, part.points.T, strict=True):
            if (levels := len(np.unique(along))) < 3:
                raise ValueError(f"Too few samples: {name!r} takes {levels} values{where}, and at least 3 are needed.")
        if set(item.sigma) != set(listed[0].sigma):
            raise ValueError(
                f"sigma is given for {list(item.sigma)}{where}, but for {list(listed[0].sigma)} in the first."
            )
    joined = Samples.joined(drawn)
    if joined.sigma is None:
        return drawn
    typical = np.nanmedian(np.where(np.isnan(joined.values), np.nan, joined.sigma), axis=0)
    return [replace(part, sigma=part.sigma / typical) for part in drawn]
