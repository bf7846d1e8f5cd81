"""Parquet files. A large one stays on disk, and is read as its batches are asked for."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pdejet.data import naming
from pdejet.data.source import Source
from pdejet.data.tables import from_frame

MOST_LOADED = 2_000_000  # rows


def read_parquet(path: Path) -> Source:
    file = pq.ParquetFile(path)
    if file.metadata.num_rows <= MOST_LOADED:
        return from_frame(file.read(use_pandas_metadata=True).to_pandas())
    kinds = {field.name: field.type for field in file.schema_arrow}
    numeric = [name for name, kind in kinds.items() if pa.types.is_floating(kind) or pa.types.is_integer(kind)]
    dates = [name for name, kind in kinds.items() if pa.types.is_timestamp(kind) or pa.types.is_date(kind)]
    arrays = {name: Column(path, name) for name in numeric} | {n: file.read([n])[0].to_numpy() for n in dates}
    return Source(arrays, units={name: unit for name in arrays if (unit := naming.unit(name))})


class Column:
    """A numeric column that takes slices, and is quick when each starts at or after the end of the last."""

    dtype = np.dtype(float)

    def __init__(self, path: Path, name: str) -> None:
        self.file, self.name = pq.ParquetFile(path, buffer_size=1 << 20), name
        self.shape = (self.file.metadata.num_rows,)
        self._starts = np.cumsum(
            [0, *(self.file.metadata.row_group(i).num_rows for i in range(self.file.num_row_groups))]
        )
        self._seek(0)

    def __len__(self) -> int:
        return self.shape[0]

    def _seek(self, group: int) -> None:
        self._at, self._held = int(self._starts[group]), np.empty(0)
        groups = range(group, self.file.num_row_groups)
        self._batches: Iterator[Any] = self.file.iter_batches(columns=[self.name], row_groups=groups, use_threads=False)

    def __getitem__(self, index: slice | tuple[slice, ...]) -> np.ndarray:
        start, stop, step = ((*index, slice(None))[0] if isinstance(index, tuple) else index).indices(len(self))
        group = int(np.searchsorted(self._starts, start, side="right")) - 1
        if start < self._at or self._starts[group] > self._at + len(self._held):
            self._seek(group)
        parts = []
        while True:
            parts.append(self._held[max(start - self._at, 0) : stop - self._at])
            if self._at + len(self._held) >= stop:
                return np.concatenate(parts, dtype=float)[::step]
            self._at += len(self._held)
            self._held = next(self._batches)[0].to_numpy(zero_copy_only=False)
