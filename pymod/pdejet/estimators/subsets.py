"""The best few subsets of each size, by a beam search on a Gram matrix."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from pdejet import ops

MOST_NEIGHBOURS = 4000  # tried for each size; the beam narrows to keep to it
Ranked = list[tuple[float, np.ndarray]]  # squared residual and mask, best first


def best_subsets(
    gram: np.ndarray, keep: np.ndarray, most: int, *, beam: int = 16, starts: Sequence[np.ndarray] = ()
) -> dict[int, Ranked]:
    """For each size up to `most`, the `beam` best masks that were met. Each holds all of `keep`.

    gram has the target as its last column. The search adds terms, drops them and adds them again, which finds groups
    of terms that are of no use one by one. The neighbours of each mask in `starts` are always tried.
    """
    count = len(keep)
    beam = min(beam, max(MOST_NEIGHBOURS // (count + 1), 3))
    matrix = torch.from_numpy(np.ascontiguousarray(gram))
    single = np.eye(count, dtype=bool)
    best: dict[int, Ranked] = {}
    seen: set[bytes] = set()

    def consider(masks: Sequence[np.ndarray]) -> None:
        fresh = {key: mask for mask in masks if (key := np.packbits(mask).tobytes()) not in seen}
        if not fresh:
            return
        seen.update(fresh)
        stacked = np.array(list(fresh.values()))
        padded = torch.from_numpy(np.pad(stacked, ((0, 0), (0, 1))))
        values = ops.solve(matrix, padded, torch.full((len(stacked),), count))[1].numpy()
        sizes = stacked.sum(1)
        for size in np.unique(sizes).tolist():
            chosen = np.flatnonzero(sizes == size)
            chosen = chosen[np.argsort(values[chosen], kind="stable")[:beam]]
            merged = best.get(size, []) + [(float(values[i]), stacked[i]) for i in chosen]
            best[size] = sorted(merged, key=lambda item: item[0])[:beam]

    def grown(mask: np.ndarray) -> list[np.ndarray]:
        return list(mask | single[~mask])

    def shrunk(mask: np.ndarray) -> list[np.ndarray]:
        return list(mask & ~single[mask & ~keep])

    consider([keep, *starts])
    for start in starts:
        consider([*grown(start), *shrunk(start), *(swap for less in shrunk(start) for swap in grown(less))])
    sizes = range(int(keep.sum()), min(most + 2, count))
    for order, neighbours, offset in ((sizes, grown, 0), (sizes[::-1], shrunk, 1), (sizes, grown, 0)):
        for size in order:
            consider([other for _, mask in best[size + offset] for other in neighbours(mask)])
    return {size: best[size] for size in sorted(best) if size <= max(most, keep.sum())}
