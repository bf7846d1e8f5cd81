"""The default library's growth: other kinds of term, and a second time derivative, where polynomials fall short."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

import torch

from pdejet.backends.splines import backend as splines
from pdejet.data.samples import Statistics
from pdejet.discovery.plan import Plan, terms_of
from pdejet.expressions.tree import Derivative
from pdejet.inference.checks import is_evident
from pdejet.inference.report import Attempt
from pdejet.inference.task import Task
from pdejet.inference.verdict import Reason, remark
from pdejet.problem.families import Families
from pdejet.problem.library import Library
from pdejet.problem.problem import Problem
from pdejet.tuning import TUNING

SECOND_ORDER = "a second time derivative"


@dataclass
class Growth:
    """`may_change_sides`: whether the left-hand sides were left to the default too."""

    plan: Plan
    summaries: Sequence[Mapping[str, Statistics]]
    may_change_sides: bool
    tried: dict[str, None] = field(default_factory=dict)

    def discover(self) -> Attempt:
        """A lattice that the polynomials leave a gross lack of fit in gets the wider libraries first."""
        task = self._with_products(self.plan.task)
        task.problem.is_open = True
        plain = self._answer(task, "")
        # An oscillation with few samples a cycle looks like noise to any equation of the first order.
        may_raise = self.may_change_sides and plain.reason.status == "unexplained" and bool(task.problem.names.time)
        if not (_wanting(plain) or (may_raise and task.problem.orders)):
            return plain
        self.plan.best = plain
        # A library that does not remove much of the lack of fit is not worth another model of the errors.
        task = replace(task, most_lack_of_fit=TUNING.confirming * plain.lack_of_fit or task.most_lack_of_fit)
        steps: list[Callable[[], Attempt | None]] = [partial(self._widened, task, plain)] if _wanting(plain) else []
        if may_raise:
            # One field cannot oscillate at the first order. Of several, a second order could be a law's derivative.
            is_unfollowed = len(task.problem.orders or ()) == 1 and _left_in_all(plain) > TUNING.most_lacking
            raised = cache(partial(self._raised, task, plain))
            steps.insert(0 if is_unfollowed or _is_hopeless(plain) else 1, partial(self._second_order, raised, plain))
            if len(task.problem.names.axes) > 1 and len(task.problem.lhs) == 1:  # It costs far less than wider terms.
                steps.insert(0, lambda: raised()[1] if raised()[1].reason is Reason.SOUND else None)
        better = []
        for attempt in filter(None, map(self._tried, steps)):
            if attempt.reason.status != "unexplained":
                better.append(attempt)
                if attempt.reason is Reason.SOUND or _left(attempt) < TUNING.slight:
                    break
            elif _is_far_better(attempt, plain):
                better.append(attempt)
        best = min(better, key=_rank, default=plain)
        best = self.plan.finished(self.plan.task, best)
        return best.adding([remark(f"The search also tried {', '.join(self.tried)}.")] if self.tried else [])

    def _with_products(self, task: Task) -> Task:
        """Many fields in time alone get products too, since the splines screen those."""
        problem = task.problem
        if not problem.orders or problem.complexity.any() or self.plan.backend not in (None, splines.NAME):
            return task
        with suppress(ValueError):  # They would be too many.
            problem = Problem(task.readings.data, Library(degree=2), problem.lhs, summaries=self.summaries)
        return replace(task, problem=problem)

    def _tried(self, step: Callable[[], Attempt | None]) -> Attempt | None:
        """A library that the user did not ask for may be too large, or undefined on the fit, and must lose nothing.

        The findings that called for it still stand then.
        """
        before = dict(self.tried)
        try:
            return step()
        except (ValueError, FloatingPointError) as error:
            self.plan.task.budget.note("growth", str(error))
            self.tried = before
            return None

    def _answer(self, task: Task, label: str) -> Attempt:
        """No library that leaves the weak form a gross lack of fit is handed on: the others would find it too."""
        integrated = self.plan.integrated(task, label)
        is_gross = integrated and integrated.lack_of_fit > min(1, task.most_lack_of_fit)
        if integrated and is_gross and len(task.problem.names.axes) > 1:
            return replace(integrated, library=task.problem.library)
        return replace(self.plan.finished(task, integrated, label), library=task.problem.library)

    def _raised(self, task: Task, plain: Attempt) -> tuple[Task, Attempt]:
        problem, self.tried[SECOND_ORDER] = task.problem, None
        names, slow = problem.names, _wanting(plain) or problem.lhs
        sides = [
            names.spell_factor(Derivative(names.fields[f], names.axes[:1] * (2 if side in slow else 1)))
            for side, f in zip(problem.lhs, problem.lhs_fields, strict=True)
        ]
        task = replace(task, problem=Problem(task.readings.data, None, sides, summaries=self.summaries))
        task.problem.is_open = True
        return task, self._answer(task, f", with {SECOND_ORDER}")

    def _second_order(self, raised: Callable[[], tuple[Task, Attempt]], plain: Attempt) -> Attempt | None:
        task, attempt = raised()
        if _is_dear(attempt) and _left(attempt) > max(_left(plain), TUNING.most_lacking):
            return None
        attempt = (self._tried(partial(self._widened, task, attempt)) or attempt) if _wanting(attempt) else attempt
        # A second-order equation has more solutions, so a long one fits much.
        is_long = max(map(len, terms_of(attempt).values())) + len(attempt.result.parameters) >= TUNING.many_terms
        is_idle = not (_wanting(plain) or attempt.reason.status in ("found", "approximate"))
        is_empty = not any(terms_of(attempt).values())
        return None if is_idle or is_empty or (is_long and attempt.reason.status == "ambiguous") else attempt

    def _widened(self, task: Task, before: Attempt) -> Attempt | None:
        """The wider search has the last word, unless it does worse. Each of its own terms pays for its width."""
        if (_is_hopeless(before) and len(task.problem.names.axes) > 1) or _is_beyond_shapes(before):
            return None
        families, sides = Families.of(task.problem), task.problem.lhs
        self.tried |= dict.fromkeys(terms := families.terms())
        candidates = [candidate for family in terms.values() for candidate in family]
        wide, wanting = Library(extra=[item.text for item in candidates], unknowns=list(families.starts)), sides
        if len(task.problem.names.axes) == 1:  # Those that leave most come first.
            room = max(TUNING.widest // (len(wide.extra) + len(wide.unknowns)), 1)
            wanting = sorted(_wanting(before), key=lambda side: -before.result.residual[side])[:room]
        libraries = {side: wide if side in wanting else Library() for side in sides}
        libraries = {
            side: replace(item, extra=[*item.extra, *terms_of(before)[side]]) for side, item in libraries.items()
        }
        problem = Problem(task.readings.data, libraries, sides, summaries=self.summaries, starts=families.starts)
        charges = {problem.names.parse(item.text): item.charge for item in candidates}
        for k, term in enumerate(problem.columns.terms):
            if term in charges and term not in task.problem.columns.terms:
                problem.complexity[k] = charges[term]
        problem.is_open = True
        if before.stands:
            problem.seed = torch.tensor([[term in terms_of(before)[side] for term in problem.terms] for side in sides])
        attempt = self._answer(replace(task, problem=problem), ", with wider terms")
        is_worse = attempt.reason.status == "unexplained" and before.reason.status != "unexplained"
        return before if is_worse or (before.stands and terms_of(attempt) == terms_of(before)) else attempt


def _is_hopeless(attempt: Attempt) -> bool:
    """Whether every equation leaves so much of the change that no further term is likely to mend it."""
    return min(attempt.result.residual.values(), default=1) > TUNING.hopeless


def _is_dear(attempt: Attempt) -> bool:
    """Whether the wider search may take minutes, as it does beyond one space dimension."""
    return len(attempt.result.names.axes) > 2


def _is_beyond_shapes(attempt: Attempt) -> bool:
    """Whether the wider search is dear, and also unlikely to help.

    Polynomials come close to most of its shapes. Where they do not, some term of the challenge takes most of the rest.
    """
    left, addition = _left(attempt), attempt.challenge.addition
    if not _is_dear(attempt) or addition is None or left <= TUNING.most_lacking:
        return False
    return addition.share**2 < TUNING.confirming * attempt.result.residual[addition.side] ** 2


def _rank(attempt: Attempt) -> tuple[bool, bool, float]:
    return attempt.reason.status == "unexplained", attempt.reason is not Reason.SOUND, _left(attempt)


def _is_far_better(attempt: Attempt, plain: Attempt) -> bool:
    """Whether it leaves far less than a plain equation that does not explain the data either."""
    is_comparable = plain.stands and attempt.stands and plain.reason.status == "unexplained"
    return is_comparable and _left_in_all(attempt) < TUNING.confirming * _left_in_all(plain)


def _left_in_all(attempt: Attempt) -> float:
    """The shares of the change and of the variance that it leaves, together."""
    return _left(attempt) + max(attempt.result.misfit.values()) ** 2


def _left(attempt: Attempt) -> float:
    return max(attempt.result.residual.values())


def _wanting(attempt: Attempt) -> list[str]:
    """The equations that other terms could mend: those that leave a lack of fit or process noise, or that the challenge
    finds a better term for. Where the search is cheap, also those that have rivals."""
    result, reasons = attempt.result, {finding.reason for finding in attempt.findings}
    sides, is_ode = list(result.coefficients), len(result.names.axes) == 1
    left = [side for side, share in result.residual.items() if share > TUNING.slight]
    if reasons & {Reason.NO_SIGNAL, Reason.UNTESTED} or attempt.reason is Reason.STILL:
        return []
    addition, replacement = attempt.challenge
    named = [addition.side] if addition and reasons & {Reason.LACKING, Reason.DOUBTFUL} else []
    named += [replacement.side] if replacement and replacement.gap < 0 else []
    rival = result.alternatives[0].coefficients if Reason.RIVALS in reasons and result.alternatives else None
    contested = [side for side in sides if rival and set(rival[side]) != set(result.coefficients[side])]
    is_short = {
        "unexplained": True,
        "approximate": is_ode or bool(left and addition and is_evident(addition, sum(attempt.problem.counts))),
        "ambiguous": (is_ode and attempt.reason is not Reason.OUTSIDE_RIVAL)
        or (bool(left) and result.path == "weak" and len(result.names.axes) == 2),
    }.get(attempt.reason.status)
    wanting = (left + contested + named or sides) if is_short else named
    return [side for side in sides if side in wanting]
