"""Whether verdicts and intervals hold when laws, sampling and noise are drawn at random.

The aim, over 500 runs or more: at most 1% of claims are wrong, 93 to 98% of intervals cover, and 80% of the runs that
can be explained get a claim. Those are the fits of a right model, and the discoveries whose truth is an equation.
cases.py describes the draw, and claims.py the judge.
"""

from __future__ import annotations

import argparse
import signal
import statistics
import sys
import time
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice, pairwise
from typing import NamedTuple, NoReturn

import numpy as np

import cases
import instruments
import pdejet
from claims import CLAIMS, Case, Misses

SAMPLE_BANDS, NONCENTRALITY_BANDS = (8, 15, 30, 100, 401), (25, 100, 1000, 10_000)  # the lower ends
COLUMNS = "Seed | Kind | Family | Samples | Noise | Fault | λ | Status | Seconds | Truth | Answer | Off | Message"
SHOWN = 110  # characters of a message


class Run(NamedTuple):
    seed: int
    case: Case
    status: str  # pdejet's, or "refused", "abandoned" or "error"
    seconds: float
    answer: str
    misses: Misses
    message: str

    @property
    def is_claim(self) -> bool:
        return self.status in CLAIMS

    @property
    def is_wrong(self) -> bool:
        return self.case.is_wrong(self.status, self.misses)

    def __str__(self) -> str:
        case, off = self.case, ", ".join(f"{name} {miss:+.2f}" for name, miss in self.misses.items())
        cells = [self.seed, case.kind, case.family, case.samples, case.noise, case.fault, f"{case.noncentrality:.3g}"]
        cells += [self.status + (" WRONG" if self.is_wrong else ""), f"{self.seconds:.2f}", case.truth]
        cells += [self.answer or "-", off or "-", " ".join(self.message.split())[:SHOWN].replace("|", "/")]
        return f"| {' | '.join(map(str, cells))} |"


class Abandoned(BaseException):
    """Nothing in a discovery may catch it."""


def abandon(*_: object) -> NoReturn:
    raise Abandoned


def run(seed: int, case: Case, limit: float) -> Run:
    start = time.perf_counter()
    signal.signal(signal.SIGALRM, abandon)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        result = case.call()
    except Abandoned:
        return Run(seed, case, "abandoned", limit, "", {}, "")
    except Exception as error:
        status = "refused" if isinstance(error, ValueError) and "too few" in str(error).lower() else "error"
        return Run(seed, case, status, time.perf_counter() - start, "", {}, repr(error))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    seconds, answer = time.perf_counter() - start, "; ".join(str(result).split("\n\n")[0].splitlines())
    misses, message = case.judge(result) if result.status in CLAIMS else {}, result.message
    if result.status in CLAIMS and not misses and not np.isnan(claimed := case.imitation(result)):
        message = f"The claimed law has λ = {claimed:.3g}. {message}"
    return Run(seed, case, result.status, seconds, answer, misses, message)


def row(name: str, runs: Sequence[Run]) -> str:
    """Coverage is of the intervals of claims with the right terms."""
    claims, explicable = [run for run in runs if run.is_claim], [run for run in runs if run.case.allowed]
    counted = [
        [run.is_wrong for run in claims],
        *([run.is_wrong for run in claims if run.status == status] for status in CLAIMS),
        [abs(miss) <= 1 for run in claims for miss in run.misses.values()],
        [run.is_claim for run in explicable],
        [bool(run.misses) for run in explicable],
    ]
    shares = [f"{np.mean(flags):.1%} of {len(flags)}" if flags else "-" for flags in counted]
    stopped = [sum(run.status == status for run in runs) for status in ("refused", "abandoned", "error")]
    cells = [name, len(runs), *shares, *stopped, f"{statistics.median(run.seconds for run in runs):.2f}"]
    return f"| {' | '.join(map(str, cells))} |"


def table(title: str, columns: str, rows: Iterable[object]) -> None:
    print(f"\n### {title}\n\n| {columns} |", "|---" * (columns.count("|") + 1) + "|", *rows, sep="\n")


def report(runs: Sequence[Run]) -> None:
    def grouped(chosen: Sequence[Run], key: Callable[[Case], object], label: Callable = str) -> list[str]:
        keys = sorted({key(run.case) for run in chosen})
        return [row(label(value), [run for run in chosen if key(run.case) == value]) for value in keys]

    def banded(chosen: Sequence[Run], name: str, ends: Sequence[int]) -> list[str]:
        labels = [f"under {ends[0]}", *(f"{low} to {high - 1}" for low, high in pairwise(ends)), f"{ends[-1]} or more"]
        return grouped(chosen, lambda case: bisect(ends, getattr(case, name)), labels.__getitem__)

    columns = "Group | Runs | Wrong claims | Wrong `found` | Wrong `approximate` | Covered | Explicable with a claim"
    columns += " | With a claim of the right terms | Refused | Abandoned | Errors | Median seconds"
    table("By kind", columns, [row("all", runs), *grouped(runs, lambda case: case.kind)])
    table("By samples in a run", columns, banded(runs, "samples", SAMPLE_BANDS))
    if wrong_models := [run for run in runs if run.case.kind == "wrong"]:
        table("Wrong stated models, by λ", columns, banded(wrong_models, "noncentrality", NONCENTRALITY_BANDS))
    table("By fault", columns, grouped(runs, lambda case: case.fault))
    table("By family", columns, grouped(runs, lambda case: case.family))
    table("Wrong claims", COLUMNS, [run for run in runs if run.is_wrong])
    table("Errors raised", COLUMNS, [run for run in runs if run.status == "error"])


def main(draw: Callable[[int], Case] = cases.drawn) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, nargs="+", help="run these, in place of --first and --runs")
    parser.add_argument("--kind", choices=[*cases.KINDS, "instruments"], help="skip the seeds of other kinds")
    parser.add_argument("--family", help="skip the seeds of other families")
    parser.add_argument("--backend", help="use this one, and for shooting skip the seeds that have no model")
    parser.add_argument("--limit", type=float, default=30, help="seconds after which a run is abandoned")
    options, runs = parser.parse_args(), []
    _ = pdejet.discover, pdejet.fit  # The time limit must not interrupt an import.
    if options.kind == "instruments" and draw is cases.drawn:
        draw = instruments.drawn

    def is_wanted(seed: int) -> bool:
        if not options.kind and not options.family:
            return True
        kind, family = (cases.heading if draw is cases.drawn else draw)(seed)[:2]
        return options.kind in (None, kind) and options.family in (None, family)

    possible = [("instruments", name) for name in instruments.FAMILIES]
    if draw is cases.drawn:
        possible = [(kind, name) for kind in cases.KINDS for name in cases.families(kind)]
    names = sorted({name for kind, name in possible if options.kind in (None, kind)})
    if not names or options.family not in (None, *names):
        parser.error(f"No case has that kind and family. The kind's families are: {', '.join(names) or 'none'}.")
    drawn = ((seed, draw(seed)) for seed in filter(is_wanted, options.seeds or count(options.first)))
    wanted = ((seed, case) for seed, case in drawn if options.backend != "shooting" or "model" in case.options)
    try:
        for seed, case in islice(wanted, None if options.seeds else options.runs):
            named = {"backend": options.backend} if options.backend else {}
            runs.append(run(seed, case._replace(options=case.options | named), options.limit))
            print(runs[-1], file=sys.stderr, flush=True)
    finally:  # Ctrl-C keeps the figures so far.
        if runs:
            report(runs)


if __name__ == "__main__":
    main()
