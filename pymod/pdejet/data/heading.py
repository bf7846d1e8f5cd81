"""Where a table's heading ends and its values begin, and which row of the heading names the columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdejet.data import naming
from pdejet.data.cells import HEAD, is_error, is_gap, is_value

Row = Sequence[Any]
RUN_NUMBER = r"^\s*#\s*(?=\d+\s*$)"  # matches the sign alone


def is_comment(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().startswith(("%", "```", "#")) and not is_error(cell)


def with_run_numbers(rows: Sequence[Row]) -> list[Row]:
    """The rows without the sign before runs numbered as #1, which would make comments of them.

    Beside plain numbers in that column, the sign does comment a row out.
    """
    firsts = [str(row[0]).strip() for row in rows if len(row) > 1]
    if not any(map(naming.is_label, firsts)) or any(map(is_value, firsts)):
        return list(rows)
    return [[re.sub(RUN_NUMBER, "", str(row[0])), *row[1:]] if row else row for row in rows]


def count_values(row: Row) -> int:
    """The values in a row. A spreadsheet's error stands in the place of one."""
    return sum(is_value(cell) or is_error(cell) for cell in row)


def is_values(row: Row) -> bool:
    """Whether a row belongs to the table's body: it has two values, and is no comment."""
    return count_values(row) > 1 and not is_comment(row[0])


def tableness(rows: Sequence[Row]) -> tuple[int, int]:
    """The number of rows that are mostly values, and to break a tie, of all rows of values."""
    body = list(filter(is_values, rows))
    return sum(2 * count_values(row) >= sum(cell != "" for cell in row) for row in body), len(body)


def first_values(rows: Sequence[Row]) -> int:
    """The first row of the body: it is at least half as full of values as is usual, and so is the next."""
    counts = [count_values(row) if is_values(row) else 0 for row in rows]
    if not any(counts):
        raise ValueError(f"its first {HEAD} lines hold no table with two or more columns of numbers")
    usual = np.median([count for count in counts if count])
    filled = [i for i, row in enumerate(rows) if any(cell != "" for cell in row)]
    following = dict(zip(filled, [*filled[1:], filled[-1]], strict=True))
    first = next((i for i in filled if min(counts[i], counts[following[i]]) * 2 >= usual), counts.index(max(counts)))
    # Rows with gaps or slips between the names and that row are of the body too.
    used = used_columns(rows[first:])
    names = [i for i in filled if i < first and not _is_patchy(rows[i], used)]
    is_header = names and sum(cell != "" for cell in rows[names[-1]]) >= usual and not counts[names[-1]]
    return following[names[-1]] if is_header else first


def _is_patchy(row: Row, used: Sequence[int]) -> bool:
    """Whether a row above the full ones is of their kind: it has no words in their columns, or starts with a value."""
    cells = [row[i] for i in used if i < len(row)]
    if is_comment(row[0]) or not count_values(cells):
        return False
    return bool(count_values(cells[:1])) or all(is_value(cell) or is_gap(cell) for cell in cells)


def used_columns(body: Sequence[Row]) -> list[int]:
    """The columns that hold values."""
    return sorted(
        {i for row in body if is_values(row) for i, cell in enumerate(row) if is_value(cell) or is_error(cell)}
    )


def names_and_units(above: Sequence[Row], body: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Of the last rows above the body that name its columns, the one with the most usual names; and their units."""
    used = used_columns(body)
    rows, comments = [], []
    for row in filter(lambda row: any(cell != "" for cell in row), above):
        cells = [str(cell).strip() for cell in row]
        if all(not cell or is_comment(cell) for cell in cells) and not cells[0]:
            continue
        comments.append(is_comment(cells[0]))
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
