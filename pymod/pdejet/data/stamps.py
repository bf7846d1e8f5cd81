"""Dates and clock times that are written as one number, such as 20240108."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from pdejet.data import lazy, naming, times
from pdejet.data.source import PEEK, DataSource

NUMBERS = "none"  # as an order of dates: numbers are only numbers
_TAILS = ("", "hh", "hhmm", "hhmmss")
# For each order that the user can name, the ways to write it in digits. W is an ISO week, and J a day of the year.
SPELLINGS = {
    "ymd": [day + tail for day in ("YYYYMMDD", "YYMMDD") for tail in _TAILS],
    "dmy": [day + tail for day in ("DDMMYYYY", "DDMMYY") for tail in _TAILS],
    "mdy": [day + tail for day in ("MMDDYYYY", "MMDDYY") for tail in _TAILS],
    "ym": ["YYYYMM"],
    "yw": ["YYYYWW"],
    "yd": ["YYYYJJJ"],
    "hms": ["hhmmss"],
    "hm": ["hhmm"],
    "ms": ["mmss"],
}
YEARS = (1800, 2200)  # from the first instrumental records to the last projections
STATED_YEARS = (1, YEARS[1])  # where it is certain that the digits are dates
PIVOT = 69  # As in POSIX, a year of two digits lies from 1969 to 2068.
WIDEST_SHORT = np.timedelta64(50 * 366, "D")  # Such years that span more may lie on both sides of the pivot.
DIGITS = 14  # of the longest spelling


def question(orders: Sequence[str]) -> str:
    options = " or ".join(f"--dates {order}" for order in orders)
    return f"Say which with {options} (in Python, dates={orders[0]!r})."


def decoded(numbers: np.ndarray, spelling: str, years: tuple[int, int] = YEARS) -> np.ndarray:
    """As datetime64, or timedelta64 for a clock. A number that does not fit the spelling gives NaT."""
    valid = (numbers >= 0) & (numbers < 10 ** len(spelling))
    rest = np.where(valid, numbers, 0).astype(np.int64)
    part = dict.fromkeys("hms", np.zeros_like(rest))
    for letter, width in groupby(reversed(spelling)):
        rest, part[letter] = np.divmod(rest, 10 ** len(list(width)))
    valid &= (part["h"] < 24) & (part["m"] < 60) & (part["s"] < 60)
    moments = (3600 * part["h"] + 60 * part["m"] + part["s"]).astype("m8[s]")
    if "Y" in part:
        year = part["Y"] if "YYYY" in spelling else 1900 + PIVOT + (part["Y"] - PIVOT) % 100
        first = (year - 1970).astype("M8[Y]")
        if "W" in part:  # A week belongs to the year of its Thursday, and 1 January 1970 was one.
            days = -first.astype("M8[D]").astype(int) % 7 + 7 * (part["W"] - 1)
        else:
            days = part.get("D", part.get("J", 1)) - 1
        period = first.astype("M8[M]") + (part["M"] - 1) if "M" in part else first
        day = period.astype("M8[D]") + days
        valid &= (day.astype(period.dtype) == period) & (day.astype("M8[Y]") == first)
        valid &= (years[0] <= year) & (year <= years[1])
        moments = day - 3 * ("W" in part) + moments
    if (fraction := np.where(valid, numbers, 0) % 1).any():
        unit = 86400e6 if spelling.endswith("D") else 1e6 if spelling.endswith("s") else 0
        moments, valid = moments + np.round(fraction * unit).astype("m8[us]"), valid & ((fraction == 0) | (unit > 0))
    moments[~valid] = "NaT"
    return moments


def check_century(dates: np.ndarray | lazy.Lazy, place: str) -> None:
    """For dates whose years had two digits."""
    first, last = times.ends(dates)
    if last - first > WIDEST_SHORT:
        raise ValueError(f"The years in {place} have two digits, and their century is unclear. Write all four.")


def read_stamps(source: DataSource, named: Collection[str], orders: Sequence[str]) -> list[str]:
    """Turn the numbers that are dates into dates, in the `named` arrays and those named like time, and say so."""
    notes = []
    for label, array in source.arrays.items():
        is_time = label in named or (naming.coordinate(label) == "t" and naming.plain(label) != "T")
        unit = source.units.get(label, "")
        if not is_time or NUMBERS in orders or array.dtype.kind not in "iuf" or label in source.faults:
            continue
        if times.seconds(unit) or " since " in unit:
            continue
        try:
            if spelling := _spelling(source, label, orders):
                source.arrays[label] = _converted(source, label, spelling)
                source.units.pop(label, None)
                if "Y" not in spelling:
                    source.clocks.add(label)
                notes.append(f"{label!r} is read as {spelling}; --dates {NUMBERS} keeps its numbers")
        except ValueError as fault:
            source.faults[label] = str(fault)
    return notes


def _spelling(source: DataSource, label: str, orders: Sequence[str]) -> str | None:
    """How an array's numbers spell dates; None if they are plain numbers."""
    array = source.arrays[label]
    head = lazy.loaded(array, (slice(max(1, PEEK * array.shape[0] // lazy.size(array))),))
    numbers = np.unique(head[np.isfinite(head)]).astype(float)
    if not len(numbers) or not (orders or 1e4 <= numbers[-1] < 10**DIGITS):
        return None
    says_date = naming.is_date(label) or "%Y" in source.units.get(label, "")
    shares = _shares(numbers, orders)
    if chosen := {spelling: share for (order, spelling), share in shares.items() if order in orders and share > 0.5}:
        return max(chosen, key=chosen.__getitem__)
    fitting = {order: spelling for (order, spelling), share in reversed(shares.items()) if share == 1}
    if "ym" in fitting and "week" not in label.lower():
        del fitting["yw"]
    fitting = {order: form for order, form in fitting.items() if _is_likely(numbers, form, says_date)}
    if not fitting:  # Dates with a few slips among them are an error, and not numbers.
        return next((form for (_, form), share in shares.items() if share > 0.5 and _is_plain(form, says_date)), None)
    (spelling, *others), is_whole = fitting.values(), not (numbers % 1).any()
    if not others and not orders and is_whole and (_is_plain(spelling, True) or says_date):
        return spelling
    if not others and _is_plain(spelling, False) and (is_whole or "%f" in source.units.get(label, "")):
        return spelling
    raise ValueError(
        f"{label!r} has {numbers[0]:.15g}, which could be {' or '.join(reversed(fitting.values()))} or a plain "
        f"number. {question([*reversed(fitting), NUMBERS])}"
    )


def _shares(numbers: np.ndarray, orders: Sequence[str]) -> dict[tuple[str, str], float]:
    """For each order and spelling of about as many digits as the rising `numbers`, the share of them that fit it."""
    shares, digits = {}, len(f"{numbers[-1]:.0f}")
    for order, spellings in SPELLINGS.items():
        years = STATED_YEARS if order in orders else YEARS
        for spelling in spellings:
            is_stated_clock = "Y" not in spelling and order in orders
            if is_stated_clock or len(spelling) in (digits, digits + 1):  # A leading zero may have been lost.
                shares[order, spelling] = float(np.mean(~np.isnat(decoded(numbers, spelling, years))))
    return shares


def _is_plain(spelling: str, with_months: bool) -> bool:
    """Whether a spelling starts with the whole year and a month, which numbers hardly do by chance."""
    return spelling.startswith("YYYYMM" if with_months else "YYYYMMDD")


def _is_likely(numbers: np.ndarray, spelling: str, says_date: bool) -> bool:
    """Whether numbers that fit a spelling show any sign of it. Counts of seconds often fit by chance."""
    if _is_plain(spelling, True) or (says_date and "Y" in spelling):
        return True
    steps, elapsed = np.diff(numbers), np.diff(np.sort(decoded(numbers, spelling))) / np.timedelta64(1, "s")
    if "Y" not in spelling:
        return len(spelling) > 4 and len(np.unique(elapsed.round(3))) < len(np.unique(steps.round(3)))
    return len(steps) > 1 and not np.allclose(elapsed / elapsed.sum(), steps / steps.sum(), rtol=1e-3, atol=0)


def _converted(source: DataSource, label: str, spelling: str) -> np.ndarray | lazy.Lazy:
    def checked(numbers: np.ndarray) -> np.ndarray:
        moments = decoded(numbers, spelling, STATED_YEARS)
        if len(unread := numbers[np.isnat(moments) & ~np.isnan(numbers)]):
            raise ValueError(
                f"{label!r} is written as {spelling}, but {unread[0]:.15g} is no such time. Correct it, or pass "
                f"--dates {NUMBERS} for plain numbers (in Python, dates={NUMBERS!r})."
            )
        return moments.astype(dtype)

    array, dtype = source.arrays[label], np.dtype("M8[us]" if "Y" in spelling else "m8[us]")
    on_disk = replace(lazy.mapped(checked, array), dtype=dtype)
    moments = on_disk if source.stays_on_disk(label) else lazy.loaded(on_disk)
    if spelling.count("Y") == 2:
        check_century(moments, repr(label))
    return moments
