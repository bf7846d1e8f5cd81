"""The default library's growth: other kinds of term, and a second time derivative, where polynomials fall short."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import compress
from operator import add

import torch

from pdejet.data.samples import Statistics
from pdejet.discovery.pipeline import Pipeline
from pdejet.expressions.tree import Derivative, unknowns_in
from pdejet.problem.families import Families
from pdejet.problem.library import Library
from pdejet.problem.problem import Problem
from pdejet.problem.terms import Equations
from pdejet.results.result import Result
from pdejet.tuning import TUNING


@dataclass
class Growth:
    """`may_change_sides`: whether the left-hand sides were left to the default too."""

    pipeline: Pipeline
    summaries: Sequence[Mapping[str, Statistics]]
    may_change_sides: bool
    tried: dict[str, None] = field(default_factory=dict)

    def discover(self) -> Result:
        """A lattice that the polynomials leave a pattern in gets the wider libraries before it gets the networks."""
        problem = self.pipeline.problem
        plain = self._run(self.pipeline)
        if plain and not (self.pipeline.is_tested and _wanting(plain)):
            return plain
        steps = [partial(self._widened, list(problem.lhs), [], plain)]
        if self.may_change_sides and (plain is None or plain.status == "unexplained"):
            is_hopeless = (
                plain
                and len(problem.lhs) == len(problem.names.axes) == 1
                and max(plain.residual.values()) > TUNING.hopeless
            )
            steps.insert(0 if is_hopeless else 1, partial(self._second_order, plain))
        results = []
        for result in filter(None, map(self._tried, steps)):
            results += [result] * (result.status != "unexplained")
            if result.status == "found" or (results and max(result.residual.values()) < TUNING.lacking_share):
                break
        best = (
            min(results, key=lambda own: (own.status != "found", max(own.residual.values())), default=plain)
            or self.pipeline.discover()
        )
        return replace(
            best, message=best.message + f" The search also tried {', '.join(self.tried)}." * bool(self.tried)
        )

    def _tried(self, step: Callable[[], Result | None]) -> Result | None:
        """A library that the user did not ask for may be too large, or undefined on the fit, and must lose nothing."""
        before = dict(self.tried)
        try:
            return step()
        except (ValueError, FloatingPointError):
            self.tried = before
            return None

    def _run(self, pipeline: Pipeline) -> Result | None:
        """The networks get no library that the weak form finds a pattern with, since they would find it too."""
        return None if pipeline.has_pattern else pipeline.discover()

    def _second_order(self, plain: Result | None) -> Result | None:
        problem, self.tried["a second time derivative"] = self.pipeline.problem, None
        names, slow = problem.names, _wanting(plain) if plain else problem.lhs
        sides = [
            names.spell_factor(Derivative(names.fields[f], names.axes[:1] * (1 + (side in slow))))
            for side, f in zip(problem.lhs, problem.lhs_fields, strict=True)
        ]
        raised = Problem(self.pipeline.data, Library(extra=slow), sides, summaries=self.summaries)
        result = self._run(self.pipeline.on(raised))
        result = result if result and not _wanting(result) else self._widened(sides, slow, result)
        # A second-order equation has more solutions, so a long one fits much.
        is_loose = result and result.status == "ambiguous" and any(_is_long(result, side) for side in sides)
        return None if is_loose else result

    def _widened(self, sides: list[str], extra: list[str], before: Result | None) -> Result | None:
        """The wider search has the last word, unless it does worse. Each of its own terms pays for its width."""
        names, data, small = self.pipeline.problem.names, self.pipeline.data, Library(extra=extra)
        whole = {name: reduce(add, (own[name] for own in self.summaries)) for name in names.fields}
        families = Families(names, {name: own for name, own in whole.items() if own.std})
        self.tried |= dict.fromkeys(terms := families.terms())
        wide = Library(
            extra=[*extra, *(term for own in terms.values() for term in own)], unknowns=list(families.starts)
        )
        wanting = sides
        if before and len(names.axes) == 1:  # Those that leave most come first.
            room = max(TUNING.widest // (len(wide.extra) + len(wide.unknowns)), 1)
            wanting = sorted(_wanting(before), key=lambda side: -before.residual[side])[:room]
        libraries = {side: wide if side in wanting else small for side in sides}
        problem = Problem(data, libraries, sides, summaries=self.summaries, starts=families.starts)
        plain = set(small.expand(problem.names))
        is_wide = torch.tensor([term not in plain for term in problem.columns.terms]) & problem.is_shown
        problem.complexity = problem.complexity.where(~is_wide, problem.complexity.clamp(max=1) + TUNING.wide_charge)
        if before:
            problem.seed = torch.tensor(
                [[term in before.coefficients[side] for term in problem.terms] for side in sides]
            )
        result = self._run(self.pipeline.on(problem))
        if before and (result is None or (result.status == "unexplained" and before.status != "unexplained")):
            return before
        if before and result and _terms(before) == _terms(result):
            return before  # Some shape always comes close to a polynomial, so one must beat it to count.
        return result and _doubted(result, set(compress(problem.terms, is_wide.tolist())))


def _terms(result: Result) -> list[set[str]]:
    return list(map(set, result.coefficients.values()))


def _wanting(result: Result) -> list[str]:
    """The equations that leave a pattern or a push, or that look like a power series. Where the search is cheap, also
    those that have rivals."""
    sides, is_ode = list(result.coefficients), len(result.names.axes) == 1
    left = [side for side, share in result.residual.items() if share > TUNING.lacking_share]
    if not result.residual or not (left or any(result.coefficients.values())):  # There is no signal, or no change.
        return []
    rival = result.alternatives[0].coefficients if result.status == "ambiguous" and result.alternatives else None
    contested = [side for side in sides if rival and set(rival[side]) != set(result.coefficients[side])]
    is_short = {
        "unexplained": True,
        "approximate": is_ode or bool(left),
        "ambiguous": is_ode or (bool(left) and result.path == "weak" and len(result.names.axes) == 2),
    }.get(result.status)
    wanting = (left + contested or sides) if is_short else []
    return [side for side in sides if side in wanting or _is_long(result, side)]


def _is_long(result: Result, side: str) -> bool:
    """Whether it has so many terms, or such high powers, as a series for some other function would have."""
    degrees = [sum(power for _, power in result.names.parse(term)) for term in result.coefficients[side]]
    if len(result.names.axes) == 1:
        return len(degrees) >= TUNING.many_terms - 1 or max(degrees, default=0) >= 3
    return len(degrees) >= TUNING.many_terms or sum(degree >= 3 for degree in degrees) > len(result.names.fields)


def _doubted(result: Result, wide: set[str]) -> Result:
    """So many shapes can imitate one that none of them is. A claim for one needs a short equation and a clear lead."""

    def chosen(equations: Equations) -> set[tuple[str, str]]:
        return {(side, term) for side, terms in equations.items() for term in terms if term in wide}

    def size(equations: Equations) -> int:
        return sum(1 + len(unknowns_in(result.names.parse(term))) for terms in equations.values() for term in terms)

    own, rivals = chosen(result.coefficients), [other for other in result.alternatives if other.gap < TUNING.wide_tie]
    close = [
        e
        for e in rivals
        if own - chosen(e.coefficients) and (len(own) > 1 or size(e.coefficients) <= size(result.coefficients))
    ]
    counts = Counter(side for side, _ in own)  # A wide term counts twice.
    is_long = any(
        len(result.coefficients[side]) + count > TUNING.many_terms + len(result.names.axes)
        for side, count in counts.items()
    )
    if result.status not in ("found", "approximate") or not (is_long or close):
        return result
    cause = f"{close[0]} fits nearly as well" if close else "it takes many terms"
    message = f"This equation fits, but {cause}, so its terms may only imitate the true ones. Fit a form that you know."
    return replace(result, status="ambiguous", message=message)
