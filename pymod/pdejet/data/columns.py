"""From a table's columns to arrays, whatever file they came from. Every row that is left out gets a note."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pdejet.data import lazy, naming
from pdejet.data.cells import MISSING, as_labels, as_numbers, is_error, is_moment, is_text, is_value, matching
from pdejet.data.source import DataSource, listed

FOOTER = 8  # rows at a table's end, among which a total may stand under a column of text


@dataclass
class Table:
    """header: each column's name, or "" for none.
    columns: each a Series, whose index numbers the rows; or an array of numbers that stays on disk.
    rows: the number of each row, if the table is from a file that shows them.
    dates: the orders in which the user says that dates are written.
    """

    header: list[Any]
    columns: list[Any]
    rows: np.ndarray | None = None
    dates: Sequence[str] = ()
    decimal: str = "."
    units: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    def source(self) -> DataSource:
        table, is_bare = self._without_totals(), all(label == "" for label in self.header)
        if is_bare and table._is_mixed():
            table, is_bare = replace(table, header=[f"values[:,{i}]" for i in range(len(table.header))]), False
        if is_bare or _along_header(table.header[1:]) is not None:
            return table._matrix()
        source = DataSource({}, rows=table.rows, notes=list(table.notes))
        for number, (label, cells) in enumerate(zip(table.header, table.columns, strict=True)):
            label = str(label) or f"unnamed {number}"
            if label in source.columns:
                label += f" {number}"
            below = table.units[number] if number < len(table.units) else ""
            if unit := naming.unit(label) or (below not in MISSING and below):
                source.units[label] = unit
            table.add(source, label, cells)
        return source

    def add(self, source: DataSource, label: str, cells: Any) -> None:
        """Put one column in a source: as numbers, as text, or with the fault that keeps it from being numbers."""
        if isinstance(cells, pd.Series) and is_text(cells):
            source.labels[label] = as_labels(cells)
            return
        try:
            source.arrays[label] = self._numbers(source, cells, f"column {label!r}")
            if source.arrays[label].dtype.kind == "m" and cells.dtype.kind != "m":
                source.clocks.add(label)
        except ValueError as fault:
            source.arrays[label], source.faults[label] = np.arange(len(cells), dtype=float), str(fault)
            if naming.coordinate(label) is None:
                source.labels[label] = as_labels(cells)

    def without(self, dropped: np.ndarray) -> Table:
        """Without the rows where `dropped` is true."""
        if not dropped.any():
            return self
        kept = np.flatnonzero(~dropped)
        part = range(len(kept)) if len(kept) and kept[-1] == len(kept) - 1 else kept
        columns = [
            cells[~dropped] if isinstance(cells, pd.Series) else lazy.taken(cells, 0, part) for cells in self.columns
        ]
        return replace(self, columns=columns, rows=None if self.rows is None else self.rows[kept])

    def _numbers(self, source: DataSource, cells: Any, place: str) -> Any:
        if not isinstance(cells, pd.Series):
            return cells
        if len(found := cells[matching(cells, is_error)]):
            rows = listed(found.index.tolist(), str)
            source.notes.append(f"{place} has an error such as {found.iloc[0]} in row {rows}: taken as not measured")
        return as_numbers(cells, place, self.decimal, self.dates)

    def _without_totals(self) -> Table:
        """Without rows such as `Total`: anywhere among numbers, and among text if the word stands once, at the end."""
        dropped, notes = np.zeros(len(self.columns[0]), bool), list(self.notes)
        for cells in self.columns:
            if not isinstance(cells, pd.Series) or cells.dtype.kind != "O":
                continue
            if is_text(cells) and not matching(cells.iloc[-FOOTER:], naming.is_summary).any():
                continue
            found = matching(cells, naming.is_summary).to_numpy(copy=True)
            if is_text(cells):
                found[found] = ~cells[found].duplicated(keep=False)
                found[:-FOOTER] = False
            dropped |= found
            notes += [f"row {row} says {word.strip()!r}: dropped" for row, word in cells[found].items()]
        return replace(self.without(dropped), notes=notes)

    def _is_mixed(self) -> bool:
        """Whether a table with no header has columns of text or dates, and so is no matrix."""
        first = [cells.iloc[0] for cells in self.columns]
        return (is_value(first[0]) and any(map(is_moment, first))) or any(map(is_text, self.columns))

    def _matrix(self) -> DataSource:
        """A matrix, with or without coordinates along its top and left edges."""
        header, table = self.header, self
        if all(label == "" for label in header) and not is_value(self.columns[0].iloc[0]):
            header = ["" if pd.isna(cells.iloc[0]) else cells.iloc[0] for cells in self.columns]
            table = self.without(np.arange(len(self.columns[0])) == 0)
        source = DataSource({}, rows=table.rows, notes=list(self.notes))
        columns = [self._numbers(source, cells, f"column {i + 1}") for i, cells in enumerate(table.columns)]
        if (top := _along_header(header[1:])) is None:
            return replace(source, arrays={"values": np.column_stack(columns)})
        down, _, across = re.sub(r"(?<=\w) ?/ ?(?=\w+$)", r"\\", str(header[0])).partition("\\")
        down, across = down.strip() or "rows", top[0] or across.strip() or "columns"
        if (down == "rows") != (across == "columns"):  # One edge is named, so the other is the other coordinate.
            other = "x" if "t" in map(naming.coordinate, (down, across)) else "t"
            down, across = other if down == "rows" else down, other if across == "columns" else across
        values = lazy.joined([lazy.arranged(column, [0, None]) for column in columns[1:]], 1)
        source.arrays = {
            down: columns[0],
            across: self._numbers(source, pd.Series(top[1]), "the header"),
            "values": values if isinstance(columns[1], lazy.Lazy) else np.column_stack(columns[1:]),
        }
        source.dims = {down: ("down",), across: ("across",), "values": ("down", "across")}
        source.clocks = {name for name, array in source.arrays.items() if array.dtype.kind == "m"}
        source.units = {name: unit for name in (down, across) if (unit := naming.unit(name))}
        source.roles = {name: "" for name in (down, across) if naming.is_polar(name)}
        return source


def add_column(source: DataSource, label: str, cells: Any, dates: Sequence[str]) -> None:
    """For a column that stands alone: a Series, or a vector of text or objects."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "SO":
        cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    Table([], [], dates=dates).add(source, label, pd.Series(cells).reset_index(drop=True).infer_objects())


def _along_header(labels: Sequence[Any]) -> tuple[str, list[Any]] | None:
    """The name and values of a coordinate that runs along the header, as in 0, 0.5, 1 or t=0, t=0.5, t=1."""
    parts = [re.fullmatch(r"(?:(\w+) ?= ?)?(.*)", str(label).strip(), re.DOTALL) for label in labels]
    if len(parts) > 1 and all(part and is_value(part[2]) for part in parts):
        return parts[0][1] or "", [part[2] for part in parts if part]  # type: ignore[index]
    return None
