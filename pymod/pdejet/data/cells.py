"""From a table's cells to numbers or dates. What could be read in two ways is an error."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from itertools import islice
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from pdejet.data.dates import CLOCK, DATE, clocks, dates
from pdejet.data.labels import STRIDE, Labels

HEAD = 200  # lines, within which the numbers must begin; and cells that are looked at to tell text from numbers
MISSING = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "<na>", "nan", "-nan", "nat", "null", "none"}
MISSING |= {"1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"}  # as C programs on Windows print NaN
# A spreadsheet's error values in any language, such as #DIV/0!, #WERT! or LibreOffice's Err:502.
ERROR = re.compile(
    r"#[\u00a1\u00bf]?[^\W\d][\w/.]*[!?]|#(N/[ADB]|N[AV]|GETTING_DATA|DIV/0)|#{3,}|Err:\d{3}", re.IGNORECASE
)
_NUMBER = re.compile(r"[-+\u2212]?((\d[\d,.'\u00a0\u202f]*|[.,]\d+)([ed][-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_DURATION = re.compile(r"-?\d+ days?,? \+?\d+:\d\d:[\d.]+")  # as Python and pandas print one


def is_value(cell: Any) -> bool:
    """Whether a cell looks like a number, a date or a time of day."""
    if not isinstance(cell, str):
        return isinstance(cell, Number | date | time | timedelta | np.datetime64) and not pd.isna(cell)
    return any(pattern.fullmatch(cell.strip()) for pattern in (_NUMBER, DATE, CLOCK, _DURATION))


def is_error(cell: Any) -> bool:
    return isinstance(cell, str) and bool(ERROR.fullmatch(cell.strip()))


def is_gap(cell: Any) -> bool:
    """Whether a cell stands for a value that was not measured."""
    return is_error(cell) or (isinstance(cell, str) and cell.strip().lower() in MISSING)


def is_moment(cell: Any) -> bool:
    """Whether a cell looks like a date or a time of day."""
    return is_value(cell) and not (isinstance(cell, Number) or _NUMBER.fullmatch(str(cell).strip()))


def is_text(cells: pd.Series) -> bool:
    """Whether a column is mostly words."""
    if cells.dtype.kind in "biufcMm" or isinstance(cells.dtype, pd.PeriodDtype):
        return False
    parts = (cells.iloc[start : start + STRIDE].dropna() for start in range(0, len(cells), STRIDE))
    head = list(islice((cell for part in parts for cell in part if not is_gap(cell)), HEAD))
    return 2 * sum(map(is_value, head)) < len(head)


def matching(cells: pd.Series, test: Callable[[str], bool]) -> pd.Series:
    """Which cells are words that pass a test. Each is tested once, and plain numbers and dates not at all."""
    if cells.dtype.kind in "biufcMm":
        return pd.Series(False, cells.index)
    text = cells if isinstance(cells.dtype, pd.CategoricalDtype) else cells.astype("string")
    kinds = pd.Series(text.unique()).dropna().astype("string")
    return text.isin(list(filter(test, kinds[~kinds.str.fullmatch(r"[-+\d\s.,:/eETZ]+")])))


def as_labels(cells: pd.Series) -> Labels:
    """With the names in the order in which they first occur."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype("string").astype("category")
    codes, texts = cells.array.codes, [str(name).strip() for name in cells.cat.categories]
    used = (texts[code] for code in pd.unique(codes) if code >= 0)
    names = {
        name: code for code, name in enumerate(dict.fromkeys(word for word in used if word and not is_error(word)))
    }
    return Labels(np.array([*(names.get(text, -1) for text in texts), -1], codes.dtype)[codes], list(names))


def as_numbers(cells: pd.Series, place: str, decimal: str, orders: Sequence[str] = ()) -> np.ndarray:
    """Floats, datetime64 or timedelta64, with gaps as NaN. The index of `cells` holds their rows' numbers.

    orders: those in which the user says that dates are written.
    """
    if isinstance(cells.dtype, pd.CategoricalDtype):  # Each kind of cell is read once.
        kinds = cells.drop_duplicates()
        plain = pd.Series(kinds.astype(object), dtype=object).infer_objects()
        places = np.zeros(len(cells.cat.categories) + 1, np.int32)
        places[kinds.array.codes] = range(len(kinds))
        return as_numbers(plain, place, decimal, orders)[places[cells.array.codes]]
    if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind in "Mm":
        cells = cells.array.__arrow_array__().to_pandas(date_as_object=False).set_axis(cells.index)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_convert(None)
    if cells.dtype.kind in "biufcMm":
        numbers = cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.to_numpy(float, na_value=np.nan)
        if numbers.dtype.kind != "f" or not np.isinf(numbers).any():
            return numbers
    text = cells.astype("string").str.strip()
    text = text.mask(text.str.lower().isin(MISSING) | matching(text, is_error))
    present = text.dropna()
    first = present.iloc[0] if len(present) else ""
    if DATE.fullmatch(first):
        values = dates(text, place, orders)
    elif CLOCK.fullmatch(first):
        values = clocks(text, place, orders)
    elif _DURATION.fullmatch(first):
        values = pd.to_timedelta(text, errors="coerce")
    else:
        values = _decimals(text, place, decimal)
    if len(unread := text[text.notna() & values.isna()]):
        raise ValueError(
            f"Row {unread.index[0]} has {unread.iloc[0]!r} in {place}. Write a finite number there, or leave it empty "
            "if it was not measured."
        )
    return values.to_numpy()


def _decimals(text: pd.Series, place: str, decimal: str) -> pd.Series:
    """Numbers with a decimal point or comma, and perhaps with marks between thousands. What is none becomes NaN."""
    present = text.dropna()
    plain = text.str.replace("\u2212", "-").str.replace("(?<=[\\d.])[dD](?=[-+\\d])", "e", regex=True)
    plain = plain.str.replace("(?<=\\d)[ '\u00a0\u202f](?=\\d{3})", "", regex=True)
    if decimal == "," or (present.str.contains(",").any() and not present.str.contains(".", regex=False).any()):
        _refuse_thousands(present, place, decimal)
        has_thousands = plain.str.fullmatch(r"-?\d{1,3}(\.\d{3})+,\d+").fillna(False)
        plain = plain.mask(has_thousands, plain.str.replace(".", ""))
        plain = plain.mask(plain.str.contains(".", regex=False).fillna(False), "?").str.replace(",", ".")
    else:
        has_thousands = plain.str.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d+)?").fillna(False)
        plain = plain.mask(has_thousands, plain.str.replace(",", ""))
    return pd.to_numeric(plain, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)


def _refuse_thousands(text: pd.Series, place: str, decimal: str) -> None:
    with_comma = text[text.str.contains(",")]
    if decimal == "." and with_comma.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+").all():
        raise ValueError(
            f"Row {with_comma.index[0]} has {with_comma.iloc[0]!r} in {place}: the comma could mark thousands or "
            "decimals. Save the numbers without thousands separators, and with a decimal point."
        )
