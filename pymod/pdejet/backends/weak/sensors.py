"""Single sensors that read high or low."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pdejet.backends.weak.differences import differences
from pdejet.data.lattice import Lattice
from pdejet.problem.terms import Names
from pdejet.tuning import TUNING

ORDER = 4  # of the differences between sensors, which leave little of a field that they resolve


def odd_sensors(values: np.ndarray) -> dict[tuple[int, ...], float]:
    """The few positions of one field (frames, *positions) that stand out from their neighbours, and by how much.

    They are picked one at a time, and their offsets are those that leave the mean in time smoothest. An offset must
    also come back from each part of the record, which the field's own detail seldom does.
    """
    means = np.array(
        [np.ma.masked_invalid(slab).mean(0).filled(np.nan) for slab in np.array_split(values, TUNING.slabs)]
    )
    bends = differences(np.ones(values.shape[1:], bool), ORDER)
    parts = bends @ means.reshape(len(means), -1).T
    is_known = np.isfinite(parts).all(1)
    bends, parts = bends[is_known].tocsc(), parts[is_known]
    squares, whole = np.asarray(bends.power(2).sum(0)).ravel(), parts.mean(1)
    scores, picked, found = np.abs(whole @ bends) / np.sqrt(squares.clip(1)), [], {}
    for _ in range(min(TUNING.odd_sensors, len(whole) // (2 * ORDER))):
        picked.append(int(scores.argmax()))
        basis, root = np.linalg.qr(bends[:, picked].toarray())
        solver, left = np.linalg.pinv(root), whole - basis @ (basis.T @ whole)
        offsets = solver @ basis.T @ parts
        scores = np.abs(left @ bends) / np.sqrt((squares - np.square(basis.T @ bends).sum(0)).clip(1e-6))
        doubt = np.maximum(scores.max() * np.linalg.norm(solver, axis=1), offsets.std(1))
        if (np.abs(offsets.mean(1)) > TUNING.standing_out * doubt).all():
            found = dict(zip(picked, offsets.mean(1).tolist(), strict=True))
    return {tuple(map(int, np.unravel_index(place, values.shape[1:]))): offset for place, offset in found.items()}


def remarks(names: Names, lattices: Sequence[Lattice]) -> Iterator[str]:
    """A sentence for each odd sensor, in the data's own units."""
    for number, lattice in enumerate(lattices, 1):
        for field, values in zip(names.fields, lattice.values, strict=True):
            for index, offset in odd_sensors(values).items():
                axes = zip(names.axes[1:], lattice.axes[1:], index, strict=True)
                place = ", ".join(f"{name} = {levels[i]:.4g}" for name, levels, i in axes)
                if len(lattices) > 1:
                    place += f" in experiment {number}"
                yield f" The sensor of {field} at {place} reads {abs(offset):.2g} {'high' if offset > 0 else 'low'}."
