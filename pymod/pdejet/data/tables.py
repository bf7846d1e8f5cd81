"""Readers for tables: text, spreadsheets, Parquet and DataFrames, long or as a matrix."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdejet.data import comsol, naming
from pdejet.data.cells import MISSING, as_numbers, is_moment, is_value
from pdejet.data.source import Source

HEAD = 200  # lines, within which the numbers must begin
SEPARATORS = ("\t", ";", "|", ",", " ")
COMMENT = r"%|```|#(?![A-Z/0]+[!?]?$)"  # A spreadsheet's errors, such as #DIV/0!, are no comments.
TEXT = {"encoding": "utf-8-sig", "errors": "replace"}  # Only names can hold other bytes.
Row = Sequence[Any]


def read_text(path: Path) -> Source:
    with path.open(**TEXT) as file:  # type: ignore[call-overload]
        lines = list(islice(file, HEAD))
    if any("\0" in line for line in lines):
        raise ValueError("it is not UTF-8 text. Save it as 'CSV UTF-8'")
    comsol.refuse_other_formats(lines)
    heads = {separator: [_cells(line, separator) for line in lines] for separator in SEPARATORS}
    separator = max(heads, key=lambda key: _tableness(heads[key]))
    rows = heads[separator]
    first = _first_values(rows)
    decimal = (
        ","
        if separator != "," and any(re.fullmatch(r"-?[\d.]*,\d+(e.*)?", c, re.I) for r in rows[first:] for c in r)
        else "."
    )
    width = max(map(len, rows[first:]))
    header, units = _header(rows[:first], rows[first:])
    body = pd.read_csv(
        path,
        sep=r"\s+" if separator == " " else separator,
        header=None,
        names=range(max(width, len(header))),
        skiprows=first,
        decimal=decimal,
        skipinitialspace=True,
        skip_blank_lines=False,
        index_col=False,
        low_memory=False,
        encoding=TEXT["encoding"],
        encoding_errors=TEXT["errors"],
    )
    body.index += first + 1
    _refuse_cut_off(path, separator, rows[first:], body)
    if first and comsol.is_header(lines[first - 1]):
        return comsol.read(lines[:first], body, decimal)
    return _table(header, body, decimal, units)


def read_spreadsheet(path: Path) -> Source:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object)
    sources = {}
    for name, cells in sheets.items():
        rows = cells.head(HEAD).where(cells.notna(), "").to_numpy().tolist()
        if _tableness(rows):
            first = _first_values(rows)
            cells.index += 1
            header, units = _header(rows[:first], rows[first:])
            sources[name] = _table(header, cells.iloc[first:].infer_objects(), ".", units)
    if len(sources) == 1:
        return next(iter(sources.values()))
    book = Source({})
    for name, sheet in sources.items():
        book.adopt(sheet, {f"{name}/{label}": label for label in sheet.arrays})
    return book


def from_frame(frame: pd.DataFrame) -> Source:
    """A long table, or a matrix whose index and columns are coordinates."""
    if all(map(is_value, frame.columns)) and not isinstance(frame.columns, pd.RangeIndex):
        corner = f"{frame.index.name or ''}\\{frame.columns.name or ''}"
        return replace(_table([corner, *frame.columns], frame.reset_index(), "."), rows=None)
    named = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex)
    frame = frame.reset_index(allow_duplicates=True) if named else frame
    header = ["time" if label == "index" and named else f" {label}".strip() for label in frame.columns]
    return replace(_table(header, frame, "."), rows=None)


def _cells(line: str, separator: str) -> list[str]:
    line = line.rstrip("\r\n").strip(" ")
    if separator == " ":
        line = line.replace("\t", " ").strip()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _is_values(row: Row) -> bool:
    """Whether a row belongs to the table's body: it has two values, and is no comment."""
    return sum(map(is_value, row)) > 1 and not re.match(COMMENT, str(row[0]))


def _tableness(rows: Sequence[Row]) -> float:
    """The number of rows that are mostly values."""
    return sum(_is_values(row) and 2 * sum(map(is_value, row)) >= sum(cell != "" for cell in row) for row in rows) + (
        1e-3 * sum(map(_is_values, rows))
    )


def _first_values(rows: Sequence[Row]) -> int:
    """The first row of the body: it is at least half as full of values as is usual, and so is the next."""
    counts = [sum(map(is_value, row)) if _is_values(row) else 0 for row in rows]
    if not any(counts):
        raise ValueError(f"its first {HEAD} lines hold no table with two or more columns of numbers")
    usual = np.median([count for count in counts if count])
    filled = [i for i, row in enumerate(rows) if any(cell != "" for cell in row)]
    following = dict(zip(filled, [*filled[1:], filled[-1]], strict=True))
    first = next((i for i in filled if min(counts[i], counts[following[i]]) * 2 >= usual), counts.index(max(counts)))
    # Rows with gaps between the names and that row are of the body too.
    names = [i for i in filled if i < first and not all(cell == "" or is_value(cell) for cell in rows[i])]
    is_header = names and sum(cell != "" for cell in rows[names[-1]]) >= usual and not counts[names[-1]]
    return following[names[-1]] if is_header else first


def _header(above: Sequence[Row], body: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Of the last rows above the body that name its columns, the one with the most usual names; and their units."""
    used = sorted({i for row in body if _is_values(row) for i, cell in enumerate(row) if is_value(cell)})
    rows, comments = [], []
    for row in filter(lambda row: any(cell != "" for cell in row), above):
        cells = [str(cell).strip() for cell in row]
        if all(not cell or re.match(COMMENT, cell) for cell in cells) and not cells[0]:
            continue
        comments.append(bool(re.match(COMMENT, cells[0])))
        if comments[-1]:
            cells[0] = cells[0].lstrip("#% ")
            cells = cells if cells[0] or len(cells) == used[-1] + 1 else cells[1:]
        if len(cells) > used[-1] + 1:  # Split at spaces, a unit stands apart from its name.
            cells = re.sub(r"\0(?=[(\[][^\0]*[)\]](\0|$))", " ", "\0".join(cells)).split("\0")
        rows.append(cells)
    full = [i for i, cells in enumerate(rows) if len(cells) > used[-1] and all(cells[j] for j in used[1:])]
    if not full:
        return [], []
    best = max(reversed(full[-3:]), key=lambda i: sum(bool(naming.coordinate(cell)) for cell in rows[i]))
    has_units = comments[best + 1 : best + 2] == [comments[best]] and len(rows[best + 1]) > used[-1]
    below = rows[best + 1] if has_units else []
    return rows[best], [re.sub(r"^[(\[](.*)[)\]]$", r"\1", cell) for cell in below]


def _refuse_cut_off(path: Path, separator: str, rows: Sequence[Row], body: pd.DataFrame) -> None:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - (1 << 20), 0))
        text = file.read().decode(**TEXT).replace("\r", "\n").rpartition("\n")[2]
    last, usual = _cells(text, separator), int(np.median([len(row) for row in rows if _is_values(row)]))
    if last and is_value(last[0]) and len(last) < usual:
        raise ValueError(f"line {body.index[-1]} ends after {len(last)} of {usual} values. Remove or complete it")


def _table(header: Sequence[Any], body: pd.DataFrame, decimal: str, units: Sequence[str] = ()) -> Source:
    labels = [header[i] if i < len(header) and header[i] != "" else "" for i in range(body.shape[1])]
    body = body.set_axis(range(len(labels)), axis=1).dropna(how="all")
    body = body.drop(columns=[i for i, label in enumerate(labels) if label == "" and body[i].isna().all() and i])
    if not pd.api.types.is_numeric_dtype(lead := body.iloc[:, 0]):
        text = lead.astype(str).str.strip()
        body = body[
            ~text.map(lambda cell: bool(re.match(COMMENT, str(cell))))
            & ~(text.eq("") & body.iloc[:, 1:].isna().all(axis=1))
        ]
    labels = [labels[i] for i in body.columns]

    def numbers(cells: Any, label: str) -> np.ndarray:
        return as_numbers(cells, label, decimal)

    if not any(label != "" for label in labels) and _is_mixed(body):
        labels = [f"values[:,{number}]" for number in range(len(labels))]
    if not any(label != "" for label in labels) or _along_header(labels[1:]) is not None:
        return _matrix(labels, body, numbers)
    source = Source({}, rows=body.index.to_numpy())
    for number, (label, (column, cells)) in enumerate(zip(labels, body.items(), strict=True)):
        label = str(label) or f"unnamed {number}"
        label += f" {number}" * (label in source.arrays)
        if unit := naming.unit(label) or (column < len(units) and units[column] not in MISSING and units[column]):
            source.units[label] = unit
        try:
            source.arrays[label] = numbers(cells, f"column {label!r}")
            if source.arrays[label].dtype.kind == "m" != cells.dtype.kind:
                source.clocks.add(label)
        except ValueError as fault:
            if not _is_text(cells):
                source.arrays[label], source.faults[label] = np.arange(len(cells), dtype=float), str(fault)
            elif naming.is_run(label):
                source.arrays[label] = pd.factorize(cells)[0]
            else:
                source.notes.append(f"column {label!r} is text, such as {cells.dropna().iloc[0]!r}, and left out")
    return source


def _is_text(cells: pd.Series) -> bool:
    head = cells.dropna().iloc[:HEAD]
    return 2 * sum(map(is_value, head)) < len(head)


def _is_mixed(body: pd.DataFrame) -> bool:
    """Whether a table with no header has columns of text or dates, and so is no matrix."""
    has_dates = is_value(body.iat[0, 0]) and any(map(is_moment, body.iloc[0]))
    return has_dates or any(_is_text(cells) for _, cells in body.select_dtypes(exclude="number").items())


def _along_header(labels: Sequence[Any]) -> tuple[str, list[Any]] | None:
    """The name and values of a coordinate that runs along the header, as in 0, 0.5, 1 or t=0, t=0.5, t=1."""
    parts = [re.fullmatch(r"(?:(\w+) ?= ?)?(.*)", str(label).strip(), re.DOTALL) for label in labels]
    if len(parts) > 1 and all(part and is_value(part[2]) for part in parts):
        return parts[0][1] or "", [part[2] for part in parts if part]  # type: ignore[index]
    return None


def _matrix(labels: list[Any], body: pd.DataFrame, numbers: Callable[[Any, str], np.ndarray]) -> Source:
    """A matrix, with or without coordinates along its top and left edges."""
    if not any(label != "" for label in labels) and not is_value(body.iat[0, 0]):
        labels, body = ["" if pd.isna(cell) else cell for cell in body.iloc[0]], body.iloc[1:]
    columns = [numbers(cells, f"column {number + 1}") for number, (_, cells) in enumerate(body.items())]
    if (top := _along_header(labels[1:])) is None:
        return Source({"values": np.column_stack(columns)}, rows=body.index.to_numpy())
    down, _, across = re.sub(r"(?<=\w) ?/ ?(?=\w+$)", r"\\", str(labels[0])).partition("\\")
    down, across = down.strip() or "rows", top[0] or across.strip() or "columns"
    if (down == "rows") != (across == "columns"):  # One edge is named, so the other is the other coordinate.
        other = "x" if "t" in map(naming.coordinate, (down, across)) else "t"
        down, across = other if down == "rows" else down, other if across == "columns" else across
    arrays = {
        down: columns[0],
        across: numbers(pd.Series(top[1]), "the header"),
        "values": np.column_stack(columns[1:]),
    }
    source = Source(arrays, {down: ("down",), across: ("across",), "values": ("down", "across")})
    source.rows, source.clocks = body.index.to_numpy(), {name for name in arrays if arrays[name].dtype.kind == "m"}
    source.units = {name: unit for name in (down, across) if (unit := naming.unit(name))}
    source.roles = {name: "" for name in (down, across) if naming.is_polar(name)}
    return source
