"""Dates and clock times that are written as text. Where the order of their parts is in doubt, the user gives it."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from pdejet.data import stamps

_PARTS = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)((?:[T ,_].*)?)$"
_NAMED = r"\d\d?[- ]\w{3,9}\.?[- ]\d{2,4}|\w{3,9} \d\d?,? \d{4}"  # 5 Jan 2024, or Jan 5, 2024
_MONTH = r"(18|19|2\d)\d\d[-/](0[1-9]|1[0-2])"
DATE = re.compile(rf"(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|{_NAMED})([T ,_].*)?|\d{{8}}[T _]\d\d:?\d\d[\d:.+Z-]*|{_MONTH}")
CLOCK = re.compile(r"\d+:\d\d(:\d\d)?([.,]\d+)?( ?[AP]M)?", re.IGNORECASE)
_NOON = pd.Timedelta(hours=12)


def dates(text: pd.Series, place: str, orders: Sequence[str]) -> pd.Series:
    """In UTC, with NaT for what is no date."""
    if not re.match(_PARTS, text.dropna().iloc[0]):
        return _parsed(text.mask(text.str.match(_PARTS).fillna(False)))
    parts = text.str.extract(_PARTS)
    is_short = bool(parts[2].str.len().max() == 2)
    possible = ["ymd", "dmy", "mdy"] if is_short else ["dmy", "mdy"]
    digits = pd.to_numeric(parts[0] + parts[1].str.zfill(2) + parts[2]).to_numpy(float, na_value=float("nan"))
    readings = {}
    for order in [order for order in possible if order in orders] or possible:
        spelling = next(
            form for form in stamps.SPELLINGS[order] if len(form) == (6 if is_short else 8) and "h" not in form
        )
        readings[order] = pd.Series(stamps.decoded(digits, spelling, stamps.STATED_YEARS), text.index)
    most = max(days.count() for days in readings.values())
    readings = {order: days for order, days in readings.items() if days.count() == most}
    days, *others = readings.values()
    for other in others:
        if len(differing := text[days.ne(other) & days.notna()]):
            raise ValueError(
                f"Row {differing.index[0]} has {differing.iloc[0]!r} in {place}: "
                f"{'the year, ' if 'ymd' in readings else ''}the day or the month could come first. "
                f"{stamps.question(list(readings))}"
            )
    if is_short:
        stamps.check_century(days.to_numpy(), place)
    return days + (_parsed("2000-01-01" + parts[3]) - pd.Timestamp("2000-01-01"))


def _parsed(text: pd.Series) -> pd.Series:
    return pd.to_datetime(text.str.replace("_", " "), format="mixed", errors="coerce", utc=True).dt.tz_convert(None)


def clocks(text: pd.Series, place: str, orders: Sequence[str]) -> pd.Series:
    """As durations since midnight, with NaT for what is no time."""
    half = text.str[-2:].str.upper()
    twelve, after_noon = half.isin(["AM", "PM"]), half.isin(["PM"])
    bare = text.mask(twelve, text.str[:-2]).str.strip().str.replace(",", ".")
    if (short := bare.str.count(":").isin([1])).any():
        if "ms" in orders:
            bare = bare.mask(short, "0:" + bare)
        elif "hm" in orders or twelve[short].all():
            bare = bare.mask(short, bare + ":00")
        else:
            raise ValueError(
                f"Row {text[short].index[0]} has {text[short].iloc[0]!r} in {place}: that could be hours and minutes, "
                f"or minutes and seconds. {stamps.question(['hm', 'ms'])}"
            )
    values = pd.to_timedelta(bare, errors="coerce")
    return values.mask(twelve, values % _NOON + after_noon.astype(int) * _NOON)
