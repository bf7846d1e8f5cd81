"""A table that holds several runs under a column that nobody named is never read as one run."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from pdejet.data import lazy, naming
from pdejet.data.groups import ONE
from pdejet.data.labels import Labels
from pdejet.data.source import PEEK, DataSource

MOST_SETTINGS = 1000  # A column of numbers with more values than this was measured, and does not label runs.
COMPARED = 20  # kinds of rows; a large table is looked at where each of these begins


def refuse_hidden_runs(source: DataSource, coords: Sequence[str], known: Collection[str]) -> None:
    """`coords` label the coordinates along the rows, and `known` all arrays whose role is certain."""
    shape = source.arrays[coords[0]].shape
    for label in source.columns:
        if label in known or (label in source.arrays and source.arrays[label].shape != shape):
            continue
        is_label = label not in source.arrays or naming.is_label(label)
        if not is_label and (source.length is None or source.arrays[label].dtype.kind == "c"):
            continue
        labels = source.labels_of(label, shape[0] / 2 if is_label else min(shape[0] / 2, MOST_SETTINGS))
        if labels and labels.codes.shape == shape and _repeat(source, coords, labels, is_label):
            coordinate = "" if label in source.labels else f"; if it is a place, pass --coord x={label!r}"
            raise ValueError(
                f"Its times repeat under column {label!r}, which has values such as {labels.names[0]!r} and "
                f"{labels.names[-1]!r}. If those are runs, add it to --run, as in --run {label!r}{coordinate}; if all "
                f"is one run, pass --run {ONE} (in Python, run={label!r} or run={ONE!r})."
            )


def _repeat(source: DataSource, coords: Sequence[str], labels: Labels, is_label: bool) -> bool:
    """Whether rows of different kinds cover the same points."""
    firsts = [int(np.argmax(labels.codes == code)) for code in range(min(len(labels.names), COMPARED))]
    size = PEEK if len(labels.codes) <= PEEK else PEEK // COMPARED
    starts = {0, *(first // size * size + step for first in firsts for step in (0, size))}
    windows = [(slice(start, start + size),) for start in sorted(starts) if start < len(labels.codes)]
    columns = [np.concatenate([lazy.loaded(source.arrays[label], window) for window in windows]) for label in coords]
    codes = np.concatenate([labels.codes[window] for window in windows])
    kept = (codes >= 0) & ~np.any([np.isnan(column) for column in columns], axis=0)
    codes = codes[kept].astype(np.int64)
    ranks = [np.unique(column[kept], return_inverse=True)[1] for column in columns]
    if len(kinds := np.unique(codes)) < 2:
        return False
    points = np.zeros_like(codes)
    for rank in ranks:
        points = np.unique(points * len(codes) + rank, return_inverse=True)[1]
    pairs = np.unique(points * len(labels.names) + codes)
    most_shared = np.bincount(pairs // len(labels.names)).max()
    is_in_blocks = np.count_nonzero(np.diff(codes)) < len(kinds)
    if is_label and most_shared > 1:
        return True
    if not is_label and len(pairs) == len(codes) and most_shared == len(kinds):
        return True
    if not is_in_blocks:
        return False
    # Runs that were sampled at other times share no point, but each block of rows starts again.
    blocks = np.flatnonzero(np.diff(codes, prepend=-1))
    low, high = (bound.reduceat(np.column_stack(ranks), blocks) for bound in (np.minimum, np.maximum))
    return bool((np.maximum(low[1:], low[:-1]) < np.minimum(high[1:], high[:-1])).all(axis=1).any())
