"""The search on records in time alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pdejet.backends.splines.records import Records
from pdejet.backends.splines.source import Series
from pdejet.inference.evidence import Estimate, Outcome
from pdejet.inference.search import Search
from pdejet.inference.unknowns.shaped import search_of
from pdejet.inference.unknowns.starts import started
from pdejet.problem.problem import Problem
from pdejet.problem.terms import Derivative, leaves
from pdejet.tuning import TUNING


def orders_of(problem: Problem) -> dict[int, int] | None:
    """By field, the order of each equation. None unless time is the only axis, and each gives the highest derivative of
    a field of its own."""

    def order(columns: Sequence[int], field: int) -> int:
        found = (leaf for k in columns for leaf in leaves(problem.columns.terms[k]) if isinstance(leaf, Derivative))
        return max((len(leaf.axes) for leaf in found if leaf.field == problem.names.fields[field]), default=0)

    orders = {f: order([k], f) for f, k in zip(problem.lhs_fields, problem.targets.tolist(), strict=True)}
    is_explicit = all(order(range(len(problem.terms)), f) == k for f, k in orders.items())
    return orders if len(problem.names.axes) == 1 and len(orders) == len(problem.lhs) and is_explicit else None


def searched(
    problem: Problem, records: Records, orders: dict[int, int], tick: Callable[[], None]
) -> tuple[Series, Search, Outcome, Estimate]:
    """The errors and the terms are estimated in turn, until one of them stays."""
    source = Series(problem, records, orders, tick)
    problem = started(problem, source.products)
    terms = problem.allowed if problem.seed is None else problem.seed
    source = source.under(problem.at(problem.solution, terms) if problem.solution else problem)
    search = search_of(problem, source if problem.is_stated else source.opened(terms), prunes=True)
    outcome = search.run(start=search.source.opening if problem.is_stated or problem.seed is not None else None)
    for _ in range(TUNING.calibrations):
        source, has_changed = search.source_at(outcome.winner).calibrated(outcome.winner)
        last, winner = search_of(problem, source, prunes=True), source.opening
        if not has_changed:
            has_unknowns = problem.is_stated or (winner.mask & ~problem.is_shown).any()
            winner = last.source.refit(replace(winner, quadratic=None), winner.mask) if has_unknowns else winner
            break
        search, outcome = last, last.run(start=winner)
        before, winner = winner, outcome.winner
        if winner.mask.equal(before.mask) and winner.fit.is_pushed == before.fit.is_pushed:
            break
    else:
        outcome = outcome._replace(unfinished=not winner.mask.equal(before.mask))
    estimate, source = last.source.estimate(winner), last.source_at(winner)
    if estimate.leftover:  # The refits know better than the linearisation what one more term would gain.
        winner = outcome.winner
        longer = [e for e in outcome.others if e.size == winner.size + 1 and (e.mask >= winner.mask).all()]
        chance = max(TUNING.doubtful, TUNING.variance_error * winner.fit.freedom)
        gain = max((winner.cost - other.cost for other in longer), default=0)
        estimate = replace(estimate, leftover=estimate.leftover._replace(addition=gain / chance))
    return source, search, outcome, estimate
