"""From a table's cells to numbers or dates. What could be read in two ways is an error."""

from __future__ import annotations

import re
import warnings
from datetime import date, time
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

MISSING = ("", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "nan", "null", "none", "#n/a")
_NUMBER = re.compile(r"[-+\u2212]?((\d[\d,.'\u00a0\u202f]*|[.,]\d+)([ed][-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_DATE = re.compile(r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]\w{3,9}\.?[- ]\d{2,4}|\w{3,9} \d\d?,? \d{4})([T ,].*)?")
_CLOCK = re.compile(r"\d+:\d\d(:\d\d)?([.,]\d+)?( ?[AP]M)?", re.IGNORECASE)
_NOON = pd.Timedelta(hours=12)


def is_value(cell: Any) -> bool:
    """Whether a cell looks like a number, a date or a time of day."""
    if not isinstance(cell, str):
        return isinstance(cell, Number | date | time | np.datetime64) and not pd.isna(cell)
    return any(pattern.fullmatch(cell.strip()) for pattern in (_NUMBER, _DATE, _CLOCK))


def is_moment(cell: Any) -> bool:
    """Whether a cell looks like a date or a time of day."""
    return is_value(cell) and not (isinstance(cell, Number) or _NUMBER.fullmatch(str(cell).strip()))


def as_numbers(cells: pd.Series, place: str, decimal: str) -> np.ndarray:
    """Floats, datetime64 or timedelta64, with gaps as NaN. The index of `cells` holds their rows' numbers."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_convert(None)
    if cells.dtype.kind in "biufcMm":
        numbers = cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.to_numpy(float, na_value=np.nan)
        if numbers.dtype.kind != "f" or not np.isinf(numbers).any():
            return numbers
    text = cells.astype("string").str.strip()
    text = text.mask(text.str.lower().isin(MISSING))
    present = text.dropna()
    first = present.iloc[0] if len(present) else ""
    if _DATE.fullmatch(first):
        values = _dates(text, place)
    elif _CLOCK.fullmatch(first):
        values = _clocks(text, place)
    else:
        plain = text.str.replace("\u2212", "-").str.replace("(?<=[\\d.])[dD](?=[-+\\d])", "e", regex=True)
        plain = plain.str.replace("(?<=\\d)[ '\u00a0\u202f](?=\\d{3})", "", regex=True)
        if decimal == "," or (present.str.contains(",").any() and not present.str.contains(".", regex=False).any()):
            _refuse_thousands(present, place, decimal)
            plain = plain.mask(
                plain.str.fullmatch(r"-?\d{1,3}(\.\d{3})+,\d+").fillna(False), plain.str.replace(".", "")
            )
            plain = plain.mask(plain.str.contains(".", regex=False).fillna(False), "?").str.replace(",", ".")
        else:
            plain = plain.mask(
                plain.str.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d+)?").fillna(False), plain.str.replace(",", "")
            )
        values = pd.to_numeric(plain, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)
    if len(unread := present[values[present.index].isna()]):
        raise ValueError(
            f"Row {unread.index[0]} has {unread.iloc[0]!r} in {place}. Write a finite number there, or leave it empty "
            "if it was not measured."
        )
    return values.to_numpy()


def _clocks(text: pd.Series, place: str) -> pd.Series:
    if len(short := text[text.str.count(":").isin([1])]):
        raise ValueError(
            f"Row {short.index[0]} has {short.iloc[0]!r} in {place}: that could be hours and minutes, or minutes and "
            "seconds. Write times as 23:59:00."
        )
    half = text.str[-2:].str.upper()
    twelve, after_noon = half.isin(["AM", "PM"]), half.isin(["PM"])
    values = pd.to_timedelta(text.mask(twelve, text.str[:-2]).str.replace(",", "."), errors="coerce")
    return values.mask(twelve, values % _NOON + after_noon.astype(int) * _NOON)


def _refuse_thousands(text: pd.Series, place: str, decimal: str) -> None:
    with_comma = text[text.str.contains(",")]
    if decimal == "." and with_comma.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+").all():
        raise ValueError(
            f"Row {with_comma.index[0]} has {with_comma.iloc[0]!r} in {place}: the comma could mark thousands or "
            "decimals. Save the numbers without thousands separators, and with a decimal point."
        )


def _dates(text: pd.Series, place: str) -> pd.Series:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # pandas remarks on each order that the text contradicts.
        if text.dropna().str.match(r"\d{4}").all():
            return pd.to_datetime(text, format="mixed", errors="coerce", utc=True).dt.tz_convert(None)
        readings = [pd.to_datetime(text, dayfirst=first, errors="coerce", utc=True) for first in (False, True)]
    readings.sort(key=lambda dates: -dates.count())
    if readings[0].count() == readings[1].count() and len(
        differing := text[readings[0].ne(readings[1]) & readings[0].notna()]
    ):
        raise ValueError(
            f"Row {differing.index[0]} has {differing.iloc[0]!r} in {place}: the day or the month could come first. "
            "Write dates as 2024-12-31."
        )
    return readings[0].dt.tz_convert(None)
