"""The terms, and the knots and the errors that they call for, are chosen in turn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from pdejet.inference.evidence import Evidence, Outcome
from pdejet.inference.search import Search
from pdejet.inference.solve import Solve
from pdejet.problem.problem import Problem
from pdejet.tuning import TUNING


class Calibrated(NamedTuple):
    """A solve under the knots and the errors that a fit calls for, and that fit, moved there."""

    solve: Solve
    winner: Evidence
    has_changed: bool  # by so much that other equations need another look


class Alternated(NamedTuple):
    """The last search and its outcome; and the solve that has the winner under its own errors, and that fit."""

    search: Solve
    outcome: Outcome
    last: Solve
    winner: Evidence


def _contenders(outcome: Outcome) -> list[Tensor]:
    """The terms of the few best other equations, if they are close and do not only add to the winner's."""
    prices, winner = outcome.prices, outcome.winner
    limit = prices.score(winner) + TUNING.contention * prices.term
    close = [other for other in outcome.others if prices.score(other) < limit and (winner.mask & ~other.mask).any()]
    return [other.mask for other in sorted(close, key=prices.score)[: TUNING.most_starts]]


def alternated(
    problem: Problem, search: Solve, outcome: Outcome, calibrated: Callable[[Any, Evidence], Calibrated]
) -> Alternated:
    """Go on from a first search until the knots and the errors stay. `calibrated` takes a source and its fit."""
    for left in reversed(range(TUNING.few_rounds + 1)):
        last, winner, has_changed = calibrated(search.source_at(outcome.winner), outcome.winner)
        if not (has_changed and left):
            break
        if isinstance(last, Search):  # The new fit's forecasts may overlook them.
            last.hints += _contenders(outcome)
        search, outcome = last, last.run(winner)
        if left == 1 and not outcome.winner.mask.equal(winner.mask):
            outcome = outcome._replace(unfinished=True)
    if problem.is_stated or (winner.mask & ~problem.is_shown).any():  # The calibration held the unknowns still.
        winner = last.source.refit(replace(winner, quadratic=None), winner.mask)
    return Alternated(search, outcome, last, winner)
