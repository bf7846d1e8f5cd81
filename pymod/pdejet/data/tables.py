"""Readers for tables: text, spreadsheets, Parquet and DataFrames, long or as a matrix."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdejet.data import comsol, naming
from pdejet.data.cells import HEAD, is_error, is_gap, is_value, matching
from pdejet.data.columns import Table
from pdejet.data.source import Source, listed

SEPARATORS = ("\t", ";", "|", ",", " ")
TEXT = {"encoding": "utf-8-sig", "errors": "replace"}  # Only names can hold other bytes.
Row = Sequence[Any]


def read_text(path: Path, dates: Sequence[str]) -> Source:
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
    header, _ = _header(rows[:first], rows[first:])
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
        keep_default_na=False,  # Its list would hide #N/A, and a run named None.
        na_values=["", "NA", "NaN", "nan"],
        encoding=TEXT["encoding"],
        encoding_errors=TEXT["errors"],
    )
    body.index += first + 1
    _refuse_cut_off(path, separator, rows[first:], body)
    if first and comsol.is_header(lines[first - 1]):
        return comsol.read(lines[:first], body, decimal)
    return _source(rows, first, body, decimal, dates)


def read_spreadsheet(path: Path, dates: Sequence[str]) -> Source:
    """With openpyxl itself, since pandas turns error values into blanks."""
    from openpyxl import load_workbook

    sources = {}
    with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            cells = pd.DataFrame(dict(enumerate(zip_longest(*sheet.values))), dtype=object)
            cells = cells.mask(cells.eq(""))
            rows = cells.head(HEAD).where(cells.notna(), "").to_numpy().tolist()
            if _tableness(rows):
                first = _first_values(rows)
                cells.index += 1
                sources[sheet.title] = _source(rows, first, cells.iloc[first:].infer_objects(), ".", dates)
    if len(sources) == 1:
        return next(iter(sources.values()))
    book = Source({})
    for name, sheet in sources.items():
        book.adopt(sheet, {f"{name}/{label}": label for label in sheet.columns})
        book.notes += [f"in sheet {name!r}, {note}" for note in sheet.notes]
    return book


def from_frame(frame: pd.DataFrame, dates: Sequence[str]) -> Source:
    """A long table, or a matrix whose index and columns are coordinates."""
    if all(map(is_value, frame.columns)) and not isinstance(frame.columns, pd.RangeIndex):
        header = [f"{frame.index.name or ''}\\{frame.columns.name or ''}", *frame.columns]
        frame = frame.reset_index()
    else:
        named = any(frame.index.names) or frame.index.dtype.kind in "Mm" or isinstance(frame.index, pd.PeriodIndex)
        frame = frame.reset_index(drop=not named, allow_duplicates=True)
        header = ["time" if label == "index" and named else f" {label}".strip() for label in frame.columns]
    table = Table(header, [cells for _, cells in frame.items()], dates=dates)
    return table.without(frame.isna().all(axis=1).to_numpy()).source() if frame.size else Source({})


def _cells(line: str, separator: str) -> list[str]:
    line = line.rstrip("\r\n").strip(" ")
    if separator == " ":
        line = line.replace("\t", " ").strip()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _is_comment(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().startswith(("%", "```", "#")) and not is_error(cell)


def _count(row: Row) -> int:
    """The values in a row. A spreadsheet's error stands in the place of one."""
    return sum(is_value(cell) or is_error(cell) for cell in row)


def _is_values(row: Row) -> bool:
    """Whether a row belongs to the table's body: it has two values, and is no comment."""
    return _count(row) > 1 and not _is_comment(row[0])


def _tableness(rows: Sequence[Row]) -> float:
    """The number of rows that are mostly values."""
    return sum(_is_values(row) and 2 * _count(row) >= sum(cell != "" for cell in row) for row in rows) + (
        1e-3 * sum(map(_is_values, rows))
    )


def _first_values(rows: Sequence[Row]) -> int:
    """The first row of the body: it is at least half as full of values as is usual, and so is the next."""
    counts = [_count(row) if _is_values(row) else 0 for row in rows]
    if not any(counts):
        raise ValueError(f"its first {HEAD} lines hold no table with two or more columns of numbers")
    usual = np.median([count for count in counts if count])
    filled = [i for i, row in enumerate(rows) if any(cell != "" for cell in row)]
    following = dict(zip(filled, [*filled[1:], filled[-1]], strict=True))
    first = next((i for i in filled if min(counts[i], counts[following[i]]) * 2 >= usual), counts.index(max(counts)))
    # Rows with gaps or slips between the names and that row are of the body too.
    used = _used(rows[first:])
    names = [i for i in filled if i < first and not _is_patchy(rows[i], used)]
    is_header = names and sum(cell != "" for cell in rows[names[-1]]) >= usual and not counts[names[-1]]
    return following[names[-1]] if is_header else first


def _is_patchy(row: Row, used: Sequence[int]) -> bool:
    """Whether a row above the full ones is of their kind: it has no words in their columns, or starts with a value."""
    cells = [row[i] for i in used if i < len(row)]
    if _is_comment(row[0]) or not _count(cells):
        return False
    return bool(_count(cells[:1])) or all(is_value(cell) or is_gap(cell) for cell in cells)


def _used(body: Sequence[Row]) -> list[int]:
    """The columns that hold values."""
    return sorted(
        {i for row in body if _is_values(row) for i, cell in enumerate(row) if is_value(cell) or is_error(cell)}
    )


def _header(above: Sequence[Row], body: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Of the last rows above the body that name its columns, the one with the most usual names; and their units."""
    used = _used(body)
    rows, comments = [], []
    for row in filter(lambda row: any(cell != "" for cell in row), above):
        cells = [str(cell).strip() for cell in row]
        if all(not cell or _is_comment(cell) for cell in cells) and not cells[0]:
            continue
        comments.append(_is_comment(cells[0]))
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


def _source(head: Sequence[Row], first: int, body: pd.DataFrame, decimal: str, dates: Sequence[str]) -> Source:
    """`head` holds the file's leading rows, and `body` all from the `first` row of values on."""
    header, units = _header(head[:first], head[first:])
    header, units = ([*row, *[""] * (body.shape[1] - len(row))] for row in (header, units))
    body = body.set_axis(range(body.shape[1]), axis=1).dropna(how="all")
    notes, lead = [], body[0]
    if not pd.api.types.is_numeric_dtype(lead):
        comments = matching(lead, _is_comment)
        is_bare = body.iloc[:, 1:].isna().all(axis=1)
        if len(noted := body.index[comments & ~is_bare]):
            notes.append(f"row {listed(noted.tolist(), str)} is a comment: dropped")
        body = body[~comments & ~(is_bare & lead.astype(str).str.strip().eq(""))]
    used = _used(head[first:])
    for number, row in enumerate(head[:first], 1):
        is_header = [str(cell).strip() for cell in row] == header[: len(row)]
        if len(row) > used[-1] and _count([row[i] for i in used]) and not is_header and not _is_comment(row[0]):
            notes.append(f"row {number} has a value, but is taken as part of the heading")
    kept = [i for i in body.columns if not i or header[i] != "" or body[i].notna().any()]
    header, units, columns = ([row[i] for i in kept] for row in (header, units, body))
    return Table(header, columns, body.index.to_numpy(), dates, decimal, units, notes).source()
