"""Readers for tables: text, spreadsheets and DataFrames, long or as a matrix."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from pdejet.data import comsol, naming
from pdejet.data.cells import HEAD, is_value, matching
from pdejet.data.columns import Table
from pdejet.data.heading import (
    RUN_NUMBER,
    Row,
    count_values,
    first_values,
    is_comment,
    is_values,
    names_and_units,
    tableness,
    used_columns,
    with_run_numbers,
)
from pdejet.data.source import DataSource, listed

SEPARATORS = ("\t", ";", "|", ",", " ")
TEXT = {"encoding": "utf-8-sig", "errors": "replace"}  # Only names can hold other bytes.


def read_text(path: Path, dates: Sequence[str]) -> DataSource:
    with path.open(**TEXT) as file:  # type: ignore[call-overload]
        lines = list(islice(file, HEAD))
    if any("\0" in line for line in lines):
        raise ValueError("it is not UTF-8 text. Save it as 'CSV UTF-8'")
    comsol.refuse_other_formats(lines)
    heads = {separator: with_run_numbers([_cells(line, separator) for line in lines]) for separator in SEPARATORS}
    separator = max(heads, key=lambda key: tableness(heads[key]))
    rows = heads[separator]
    first = first_values(rows)
    has_commas = any(re.fullmatch(r"-?[\d.]*,\d+(e.*)?", cell, re.I) for row in rows[first:] for cell in row)
    decimal = "," if has_commas and separator != "," else "."
    width = max(map(len, rows[first:]))
    header, _ = names_and_units(rows[:first], rows[first:])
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
    return comsol.described(_source(rows, first, body, decimal, dates), lines[:first])


def read_spreadsheet(path: Path, dates: Sequence[str]) -> DataSource:
    """With openpyxl itself, since pandas turns error values into blanks."""
    from openpyxl import load_workbook

    sources = {}
    with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            cells = pd.DataFrame(dict(enumerate(zip_longest(*sheet.values))), dtype=object)
            cells = cells.mask(cells.eq(""))
            rows = with_run_numbers(cells.head(HEAD).where(cells.notna(), "").to_numpy().tolist())
            if any(map(is_values, rows)):
                first = first_values(rows)
                cells.index += 1
                sources[sheet.title] = _source(rows, first, cells.iloc[first:].infer_objects(), ".", dates)
    if len(sources) == 1:
        return next(iter(sources.values()))
    book = DataSource({})
    for name, sheet in sources.items():
        book.adopt(sheet, {f"{name}/{label}": label for label in sheet.columns})
        book.notes += [f"in sheet {name!r}, {note}" for note in sheet.notes]
    return book


def from_frame(frame: pd.DataFrame, dates: Sequence[str]) -> DataSource:
    """A long table, or a matrix whose index and columns are coordinates."""
    if all(map(is_value, frame.columns)) and not isinstance(frame.columns, pd.RangeIndex):
        header = [f"{frame.index.name or ''}\\{frame.columns.name or ''}", *frame.columns]
        frame = frame.reset_index()
    else:
        named = any(frame.index.names) or frame.index.dtype.kind in "Mm" or isinstance(frame.index, pd.PeriodIndex)
        frame = frame.reset_index(drop=not named, allow_duplicates=True)
        header = ["time" if label == "index" and named else f" {label}".strip() for label in frame.columns]
    table = Table(header, [cells for _, cells in frame.items()], dates=dates)
    return table.without(frame.isna().all(axis=1).to_numpy()).source() if frame.size else DataSource({})


def _cells(line: str, separator: str) -> list[str]:
    line = line.rstrip("\r\n").strip(" ")
    if separator == " ":
        line = line.replace("\t", " ").strip()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _refuse_cut_off(path: Path, separator: str, rows: Sequence[Row], body: pd.DataFrame) -> None:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - (1 << 20), 0))
        text = file.read().decode(**TEXT).replace("\r", "\n").rpartition("\n")[2]
    last, usual = _cells(text, separator), int(np.median([len(row) for row in rows if is_values(row)]))
    if last and is_value(last[0]) and len(last) < usual:
        raise ValueError(f"line {body.index[-1]} ends after {len(last)} of {usual} values. Remove or complete it")


def _source(head: Sequence[Row], first: int, body: pd.DataFrame, decimal: str, dates: Sequence[str]) -> DataSource:
    """`head` holds the file's leading rows, and `body` all from the `first` row of values on."""
    header, units = names_and_units(head[:first], head[first:])
    header, units = ([*row, *[""] * (body.shape[1] - len(row))] for row in (header, units))
    body = body.set_axis(range(body.shape[1]), axis=1).dropna(how="all")
    notes, lead = [], body[0]
    if not pd.api.types.is_numeric_dtype(lead):
        if naming.is_label(str(header[0])) and not any(map(is_value, lead.dropna().unique())):
            body[0] = lead = lead.replace(RUN_NUMBER, "", regex=True)
        comments = matching(lead, is_comment)
        is_bare = body.iloc[:, 1:].isna().all(axis=1)
        if len(noted := body.index[comments & ~is_bare]):
            notes.append(f"row {listed(noted.tolist(), str)} is a comment: dropped")
        body = body[~comments & ~(is_bare & lead.astype(str).str.strip().eq(""))]
    used = used_columns(head[first:])
    for number, row in enumerate(head[:first], 1):
        is_header = [str(cell).strip() for cell in row] == header[: len(row)]
        if len(row) > used[-1] and count_values([row[i] for i in used]) and not is_header and not is_comment(row[0]):
            notes.append(f"row {number} has a value, but is taken as part of the heading")
    kept = [i for i in body.columns if not i or header[i] != "" or body[i].notna().any()]
    header, units, columns = ([row[i] for i in kept] for row in (header, units, body))
    return Table(header, columns, body.index.to_numpy(), dates, decimal, units, notes).source()
