"""Fitted values as rows, with no more digits than their intervals support, and rows as CSV and LaTeX."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from pdejet.expressions.curves import Curve

COLUMNS = ["name", "value", "low", "high", "unit"]
PLACES = (5, 3, 2)  # along each argument, at which a function of one, two or three is listed
# Where a spreadsheet may begin a cell, if a formula's first sign follows. One that splits at semicolons or tabs does
# not see our quotes, since they then stand inside its cells.
FORMULA = re.compile(r'(?:^|(?<=[;\t\n\v\f\r\x85\u2028\u2029]))(?=[\s\0-\x1f"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def rounded(value: float, low: float, high: float) -> list[Decimal]:
    """All three to the second digit of the interval's half width, or of its nearer end's distance if that is far less.

    Where its width is 0 or infinite, to four digits.
    """
    half = (high - low) / 2
    if not (0 < half < math.inf and math.isfinite(value)):
        return [Decimal(f"{number:.4g}") for number in (value, low, high)]
    half = min([half, *(2 * side for side in (value - low, high - value) if side > 0)])
    last = Decimal(f"{max(half, abs(value) * 1e-14):.1e}").adjusted() - 1
    return [
        Decimal(round(Decimal(float(number)).scaleb(-last))).scaleb(last)
        if abs(number - value) < 100 * half
        else Decimal(f"{number:.2g}")
        for number in (value, low, high)
    ]


def digits(number: Decimal) -> str:
    """With its trailing zeros, and an exponent only where it is very large or small."""
    return format(number, "e" if number and not -4 <= number.adjusted() < 6 else "f")


def supported(values: Any, intervals: Any) -> Any:
    """Numbers in dicts and lists, rounded by the intervals that stand in the same places."""
    if intervals is None or callable(values):
        return values
    if isinstance(values, dict):
        return {key: supported(value, intervals.get(key)) for key, value in values.items()}
    return (
        list(map(supported, values, intervals)) if isinstance(values, list) else float(rounded(values, *intervals)[0])
    )


def listed(label: str, value: float | Curve, interval: Any) -> Iterator[tuple[str, float, float, float]]:
    """A name, value, low and high: one for a number, and for a function, one for each of a few even places."""
    if not isinstance(value, Curve):
        yield label, value, interval[0], interval[1]
        return
    arguments = value.basis.arguments
    for place in np.reshape(value.basis.grid(PLACES[len(arguments) - 1]), (len(arguments), -1)).T.tolist():
        at = ", ".join(f"{name} = {position:.6g}" for name, position in zip(arguments, place, strict=True))
        low, high = value.band(*place)
        yield f"{label}({at})", float(value(*place)), float(low), float(high)


def as_csv(header: Sequence[str], lines: Iterable[Sequence[Any]]) -> str:
    """Any part of a text that a spreadsheet could take for a formula gets an apostrophe before it."""

    def cell(content: Any) -> Any:
        if isinstance(content, Decimal):
            return digits(content)
        return FORMULA.sub("'", content) if isinstance(content, str) else content

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(cell, line) for line in (header, *lines))
    return text.getvalue()


def as_markdown(lines: Sequence[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    rows = [["", "Value", "Low (95%)", "High", "Unit"], ["---"] * len(COLUMNS), *lines] if lines else []
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)


def as_tabular(lines: Iterable[Sequence[str]]) -> str:
    """From the cells of each row in math mode: its name, value, low, high and unit."""
    body = [
        rf"${name}$ & ${value}$ & $[{low},\ {high}]$ & {unit and f'${unit}$'} \\"
        for name, value, low, high, unit in lines
    ]
    head = r"Name & Value & 95\% interval & Unit \\"
    return "\n".join([r"\begin{tabular}{lrcl}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])
