"""The best few subsets of each size, by a beam search on a Gram matrix."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdejet.ops._backend import core

Ranked = list[tuple[float, np.ndarray]]  # squared residual and mask, best first


def best_subsets(
    gram: np.ndarray,
    keep: np.ndarray,
    most: int,
    *,
    least: int = 0,
    beam: int = 16,
    starts: Sequence[np.ndarray] = (),
    parents: Sequence[int] = (),
) -> dict[int, Ranked]:
    """For each size up to `most`, the `beam` best masks that were met. Each holds all of `keep`.

    gram has the target as its last column. The search adds terms, drops them and adds them again, which finds groups
    of terms that are of no use one by one. The neighbours of each mask in `starts` are always tried. The search
    does not go below `least` terms, so a start must have as many.
    `parents` gives for each term the one without which it may not be chosen, or else its own number.
    """
    kept, *begun = (np.flatnonzero(mask).tolist() for mask in (keep, *starts))
    values, masks = core.best_subsets(gram, len(keep), kept, parents, least, most, beam, begun)
    found: dict[int, Ranked] = {}
    for size, value, mask in zip(masks.sum(1).tolist(), values, masks, strict=True):
        if size <= max(most, len(kept)):
            found.setdefault(size, []).append((value, mask))
    return found
