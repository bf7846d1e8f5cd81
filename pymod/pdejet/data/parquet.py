"""Parquet files. A large one stays on disk, and is read as its batches are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pdejet.data import lazy
from pdejet.data.columns import Table
from pdejet.data.source import DataSource
from pdejet.data.tables import from_frame

MOST_LOADED = 2_000_000  # rows
BUFFER = 1 << 20  # bytes


def read_parquet(path: Path, dates: Sequence[str]) -> DataSource:
    file = pq.ParquetFile(path)
    if (length := file.metadata.num_rows) <= MOST_LOADED:
        return from_frame(file.read(use_pandas_metadata=True).to_pandas(), dates)
    schema = file.schema_arrow
    columns: dict[str, Any] = {}
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            columns[index] = None  # It comes first, as in a DataFrame.
        elif index["name"]:
            columns[index["name"]] = _evenly(range(index["start"], index["stop"], index["step"]))
    for name, kind in zip(schema.names, schema.types, strict=True):
        columns[name] = _column(path, name, kind)
    if (index := columns.pop("__index_level_0__", None)) is not None and index.dtype.kind in "Mm":
        columns = {"time": index} | columns
    source = Table(list(columns), list(columns.values()), dates=dates).source()
    source.clocks |= {field.name for field in schema if pa.types.is_time(field.type)} & source.arrays.keys()
    if length > lazy.MOST_LOADED:  # A coordinate with blanks is loaded, so that their rows can be dropped.
        source.on_disk = dict.fromkeys(source.arrays, True) | dict.fromkeys(_with_blanks(file.metadata), False)
    return source


def _streamed(path: Path) -> pq.ParquetFile:
    """By default, pyarrow reads each row group whole, and keeps all that it has read."""
    return pq.ParquetFile(path, buffer_size=BUFFER, pre_buffer=False)


def _evenly(values: range) -> lazy.Lazy:
    def read(block: lazy.Block) -> np.ndarray:
        part = values[block[0]]
        return np.arange(part.start, part.stop, part.step, dtype=float)

    return lazy.Lazy((len(values),), read, np.dtype(float))


def _column(path: Path, name: str, kind: pa.DataType) -> Any:
    """Numbers and times stay on disk. Text is held as a small code for each row."""
    numeric = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    if pa.types.is_temporal(kind) or any(test(kind) for test in numeric):
        column = Column(path, name)
        return lazy.Lazy((column.length,), column.read, _as_numpy(pa.array([], kind)).dtype)
    names: dict[Any, int] = {}
    parts = []
    for batch in _streamed(path).iter_batches(columns=[name], use_threads=False):
        cells = pa.repeat(str(kind), len(batch)) if pa.types.is_nested(kind) else batch[0].cast(pa.large_string())
        cells = cells.dictionary_encode()
        codes = [names.setdefault(text, len(names)) for text in cells.dictionary.to_pylist()]
        lookup = np.array([*codes, -1], np.min_scalar_type(-1 - len(names)))
        parts.append(lookup[cells.indices.fill_null(-1).to_numpy()])
    return pd.Series(pd.Categorical.from_codes(np.concatenate(parts), list(names)))


def _with_blanks(metadata: pq.FileMetaData) -> set[str]:
    chunks = (
        metadata.row_group(i).column(j) for i in range(metadata.num_row_groups) for j in range(metadata.num_columns)
    )
    return {chunk.path_in_schema for chunk in chunks if chunk.statistics and chunk.statistics.null_count}


def _as_numpy(values: pa.Array) -> np.ndarray:
    """Floats, datetime64 in UTC, or timedelta64."""
    if pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    elif not pa.types.is_temporal(values.type):
        values = values.cast(pa.float64(), safe=False)
    return values.to_numpy(zero_copy_only=False)


class Column:
    """A column that is read in slices, and quickly when each starts at or after the end of the last."""

    def __init__(self, path: Path, name: str) -> None:
        self.file, self.name = _streamed(path), name
        self.length = self.file.metadata.num_rows
        self._starts = np.cumsum(
            [0, *(self.file.metadata.row_group(i).num_rows for i in range(self.file.num_row_groups))]
        )
        self._seek(0)

    def _seek(self, group: int) -> None:
        self._at, self._held = int(self._starts[group]), np.empty(0)
        groups = range(group, self.file.num_row_groups)
        self._batches: Iterator[Any] = self.file.iter_batches(columns=[self.name], row_groups=groups, use_threads=False)

    def read(self, block: lazy.Block) -> np.ndarray:
        start, stop, step = block[0].indices(self.length)
        group = int(np.searchsorted(self._starts, start, side="right")) - 1
        if start < self._at or self._starts[group] > self._at + len(self._held):
            self._seek(group)
        parts = []
        while True:
            if len(part := self._held[max(start - self._at, 0) : stop - self._at]):
                parts.append(part[(start - max(start, self._at)) % step :: step])
            if self._at + len(self._held) >= stop:
                return np.concatenate(parts)
            self._at += len(self._held)
            self._held = _as_numpy(next(self._batches)[0])
