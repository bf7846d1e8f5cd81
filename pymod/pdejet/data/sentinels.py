"""Numbers that are no measurements: codes for "missing", such as −9999, and isolated wild values.

A `FieldScan` sees one field's batches during the pass that takes its statistics. It looks closely only at a batch that
leaves the range seen so far. Where a number could be real, it stays.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from pdejet.data.neighbourhood import Neighbourhood
from pdejet.ranks import Ranks

TAIL = 0.1  # the share of a batch at each end that may be wild
WILD = 10.0  # widths of a field's bulk, beyond which an isolated value would set the field's scale
GAP = 2.0  # widths of empty range before a usual code; a reading that saturates there leaves no such gap
FAR = 100.0  # times the size of all else, beyond which a number needs less to show that it is no measurement
SMALLEST_CODE = 99.0  # smaller repeated numbers, above all 0, are states of the field
HUGE = 0.99e30  # the fill values of floating-point formats start at 1e30
MOST_CODES = 8  # a batch with more large repeated numbers holds the levels of a converter, or counts
MOST_STEPS, RESOLUTION = 20, 1000  # a field with more levels, at this many to its range, is not a stepped input

_RUNS = [float(digit * n + "." + digit * m) for digit in "789" for n in range(2, 11) for m in range(5)]
_WRITTEN = np.array([999.25, *(run for run in _RUNS if run >= SMALLEST_CODE)])
_WRITTEN = np.concatenate([_WRITTEN, _WRITTEN.astype(np.float32)])
_LIMITS = np.array([2.0**bits - less for bits in (15, 16, 31, 32, 63, 64) for less in (0, 1)])
USUAL = np.concatenate([_WRITTEN, -_WRITTEN, _LIMITS, -_LIMITS])
NEVER_MEASURED = -_WRITTEN[_WRITTEN >= 999]  # No converter ends at these, and nobody sets an input to them.

Measured = Callable[[], tuple[np.ndarray, np.ndarray]]  # gives (count, axes) points, and a field's values there


class Span(NamedTuple):
    low: float = math.inf
    high: float = -math.inf

    @property
    def width(self) -> float:
        return max(self.high - self.low, 0.0)

    def including(self, low: float, high: float) -> Span:
        return Span(min(self.low, float(low)), max(self.high, float(high)))

    def widened(self, widths: float) -> Span:
        return Span(self.low - widths * self.width, self.high + widths * self.width)

    def beyond(self, values: np.ndarray | float) -> np.ndarray:
        """How far outside each value lies; 0 or less within."""
        return np.maximum(self.low - values, values - self.high)


@dataclass(frozen=True)
class Screen:
    """What to drop from one field: the `codes`, and whatever is outside `limits`."""

    codes: tuple[float, ...]
    limits: Span | None

    def drops(self, values: np.ndarray) -> np.ndarray:
        found = [values == np.float64(code) for code in self.codes]  # A plain float would take the values' dtype.
        if self.limits:
            found += [values < np.float64(self.limits.low), values > np.float64(self.limits.high)]
        return reduce(np.logical_or, found)

    def __str__(self) -> str:
        wild = [] if self.limits is None else [f"isolated, outside {self.limits.low:.3g} to {self.limits.high:.3g}"]
        return " or ".join([*(f"{code:.10g}" for code in self.codes), *wild])


class FieldScan:
    """What one field's batches have shown so far.

    suspects: the numbers that may be codes, and for each whether it comes in groups.
    bulk: the range of most other values, with the peaks. seen: of all that are not wild. whole: of all.
    """

    def __init__(self) -> None:
        self.suspects: dict[float, bool] = {}
        self.bulk = self.seen = self.whole = Span()
        self._witness: Measured = lambda: (np.empty((0, 1)), np.empty(0))  # the batch that varies most
        self._widest = -math.inf  # and its range

    def add(self, values: np.ndarray, span: Span, measured: Measured) -> None:
        """A batch of any shape, NaN where not measured, and its range. Its points are asked for only if in doubt."""
        if span.low > span.high:
            return
        ends = np.array(span)
        if not all(known.beyond(ends).max() <= 0 for known in (self.bulk.widened(WILD), self.seen.widened(GAP))):
            is_plain = np.abs(ends).max() < SMALLEST_CODE or not len(_suspects(values))
            if not (is_plain and (bulk := _with_middle(self.bulk, values)).widened(WILD).beyond(ends).max() <= 0):
                self._examine(*measured())
                return
            self.bulk = bulk
            self._consider(measured, span.width)
        self.seen, self.whole = self.seen.including(*span), self.whole.including(*span)

    def _consider(self, witness: Measured, width: float) -> None:
        if width > self._widest:
            self._witness, self._widest = witness, width

    def _examine(self, points: np.ndarray, values: np.ndarray) -> None:
        around, suspects = Neighbourhood(points), _suspects(values)
        other = ~np.isin(values, suspects)
        rest = values[other]
        self.whole = self.whole.including(rest.min(initial=math.inf), rest.max(initial=-math.inf))
        if _tail(len(rest)):
            self.bulk = _with_peaks(_with_middle(self.bulk, rest), values, other, around)
        limits = self.bulk.widened(WILD)
        for suspect in suspects.tolist():
            self.suspects.setdefault(suspect, False)
            if not self.suspects[suspect] and limits.beyond(suspect) > 0:
                at = values == suspect
                self.suspects[suspect] = bool(at.mean() > TAIL or len(around.touching(at, at)))
        if (tame := other & (limits.beyond(values) <= 0)).any():
            kept = values[tame]
            self.seen = self.seen.including(kept.min(), kept.max())
            self._consider(lambda: (points[tame], kept), np.ptp(kept))

    def screen(self, ranks: Ranks) -> Screen | None:
        """What to drop, if anything, from the scans of all ranks."""
        spans = np.array(ranks.gather(np.array([self.bulk, self.seen, self.whole])))
        bulk, seen, whole = (Span(float(ends[:, 0].min()), float(ends[:, 1].max())) for ends in spans.swapaxes(0, 1))
        found = np.concatenate(ranks.gather(np.array(list(self.suspects.items()), dtype=float).reshape(-1, 2)))
        if whole == seen and (seen.beyond(found[:, 0]) <= 0).all():
            return None
        points, values = self._witness()
        traits = [Neighbourhood(points).are_alike(values), _is_continuous(values)]
        varies, continuous = (ranks.add(np.array(traits, dtype=float)) > 0).tolist()
        codes = []
        for suspect in sorted(set(found[:, 0].tolist()), key=lambda number: (seen.beyond(number), abs(number))):
            if _is_code(suspect, seen, varies, continuous):
                codes.append(suspect)
                continue
            whole = whole.including(suspect, suspect)
            if found[found[:, 0] == suspect, 1].any():  # A state of the field, such as "on".
                varies |= bool(0 < seen.beyond(suspect) < math.inf)
                bulk, seen = bulk.including(suspect, suspect), seen.including(suspect, suspect)
        # On a constant, even one sample that stands out is the signal: a pulse, or a count.
        limits = bulk.widened(WILD)
        wild = varies and bulk.width > 0 and limits.including(*whole) != limits
        return Screen(tuple(sorted(codes)), limits if wild else None) if codes or wild else None


def _tail(count: int) -> int:
    """How many of so many values may be wild at each end; 0 if that would leave none."""
    return tail if count > 2 * (tail := math.ceil(TAIL * count)) else 0


def _with_middle(bulk: Span, values: np.ndarray) -> Span:
    """Widen `bulk` to all measured values but the tails."""
    values = values[~missing] if (missing := np.isnan(values)).any() else values.flatten("K")
    if not (tail := _tail(len(values))):
        return bulk
    values.partition(tail)  # Two selections of one rank each take a fraction of the time of one of both, or of a sort.
    low, rest = values[tail], values[tail:]
    rest.partition(len(rest) - 1 - tail)
    return bulk.including(low, rest[-1 - tail])


def _suspects(values: np.ndarray) -> np.ndarray:
    """The usual codes among the values, and the large numbers that repeat if those are few."""
    large = values[(values >= SMALLEST_CODE) | (values <= -SMALLEST_CODE)]
    if not len(large):
        return large
    large.sort()
    usual = USUAL[large.take(np.searchsorted(large, USUAL), mode="clip") == USUAL]
    repeats = np.r_[False, large[1:] == large[:-1]]
    odd = (np.r_[repeats[1:], False] | (large >= HUGE) | (large <= -HUGE)) & ~repeats  # the first of each
    return np.union1d(usual, large[odd] if np.count_nonzero(odd) <= MOST_CODES else [])


def _with_peaks(bulk: Span, values: np.ndarray, other: np.ndarray, around: Neighbourhood) -> Span:
    """Widen `bulk` up the flanks of peaks: while what is far outside lies together, or beside a suspect plateau."""
    flanks, base = None, bulk.width
    while (wild := other & ((beyond := bulk.beyond(values)) > WILD * bulk.width)).any():
        far = other & (beyond > bulk.width)
        together = around.touching(far, far if flanks is None else flanks)
        if bulk.width <= WILD * base and not len(around.touching(wild, wild)):
            together = together[beyond[together] <= FAR * bulk.width]  # A mere hill vouches for no more.
        if not (len(together) or len(together := around.touching(far, ~other, most=True))):
            break
        # The first quartile, since the farthest may be glitches that lie together by chance.
        step = values[together[np.argsort(beyond[together])[len(together) // 4]]]
        bulk = bulk.including(step, step)
        if flanks is None or far.sum() > 2 * around.size:  # They must remain enough to surround the summit.
            flanks = far
    return bulk


def _is_continuous(values: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.histogram(values - values[:1], RESOLUTION)[0]) > MOST_STEPS)


def _is_code(number: float, rest: Span, varies: bool, continuous: bool) -> bool:
    """The less a number looks like a code, the more the `rest` must look like a field that it interrupts."""
    gap, usual = float(rest.beyond(number)), number in USUAL
    if number in NEVER_MEASURED or (usual and varies and continuous):
        return gap > GAP * rest.width
    is_far = gap > FAR * max(abs(rest.low), abs(rest.high))
    return is_far and (abs(number) >= HUGE or (varies and (usual or continuous)))
