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
    free = np.append(~keep, False)  # Masks have a place for the target, which stays off.
    best: dict[int, Ranked] = {}
    seen: set[bytes] = set()

    def consider(masks: np.ndarray) -> None:
        """All of one size."""
        keys = np.packbits(masks, axis=1).view(f"V{count // 8 + 1}").ravel().tolist()
        fresh = [place for key, place in dict(zip(keys, range(len(keys)), strict=True)).items() if key not in seen]
        if not fresh:
            return
        seen.update(keys)
        masks, size = masks[fresh], int(masks[0].sum())
        values = ops.solve(matrix, torch.from_numpy(masks), torch.full((len(masks),), count))[1].numpy()
        merged = best.get(size, []) + [(float(values[i]), masks[i]) for i in np.argsort(values, kind="stable")[:beam]]
        best[size] = sorted(merged, key=lambda item: item[0])[:beam]

    def changed(masks: np.ndarray, adding: bool) -> np.ndarray:
        rows, terms = np.nonzero((masks != adding) & free)
        others = masks[rows]
        others[np.arange(len(rows)), terms] = adding
        return others

    consider(np.append(keep, False)[None])
    for start in (np.append(own, False)[None] for own in starts):
        for masks in (start, changed(start, True), less := changed(start, False), changed(less, True)):
            consider(masks)
    sizes = range(int(keep.sum()), min(most + 2, count))
    for order, adding in ((sizes, True), (sizes[::-1], False), (sizes, True)):
        for size in order:
            consider(changed(np.array([mask for _, mask in best[size + (not adding)]]), adding))
    return {
        size: [(value, mask[:-1]) for value, mask in best[size]]
        for size in sorted(best)
        if size <= max(most, keep.sum())
    }
