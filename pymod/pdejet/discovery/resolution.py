"""Unknown functions get as many modes as the data support: few at first, and more while those are in use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from pdejet.backends.weak import backend as weak
from pdejet.discovery.plan import Plan
from pdejet.expressions.curves import Curve, singly
from pdejet.inference.report import Attempt
from pdejet.inference.task import Task
from pdejet.inference.verdict import Reason
from pdejet.problem.stated import Stated
from pdejet.tuning import TUNING


def resolved(plan: Plan, refined: Callable[[int], Stated]) -> Attempt:
    """`refined` gives the plan's problem after so many refinements."""

    def answer(task: Task, label: str) -> Attempt:
        return plan.integrated(task, label) or plan.finished(task, None, label)

    task = plan.task
    attempt = answer(task, "")
    for refinements in count(1):
        coarse = dict(_curves(attempt))
        is_full = any(_detail(curve, curve.basis.highest / TUNING.finer) > TUNING.decisive for curve in coarse.values())
        if not (coarse and (is_full or attempt.reason is not Reason.SOUND)):
            break
        try:
            problem = refined(refinements)
            if problem.parameters and len(problem.parameters.names) > TUNING.usual_weights:
                break
            plan.best, finer_task = attempt, replace(task, problem=problem)
            finer = answer(finer_task, ", with finer functions")
        except (ValueError, FloatingPointError) as error:  # The user did not ask for them, and must lose nothing.
            task.budget.note("finer functions", str(error))
            break
        if all(_detail(curve, coarse[name].basis.highest) <= TUNING.decisive for name, curve in _curves(finer)):
            break
        task, attempt = finer_task, finer
    return plan.finished(task, attempt) if attempt.result.path == weak.NAME else attempt


def _curves(attempt: Attempt) -> Iterator[tuple[str, Curve]]:
    return ((name, value) for name, value in singly(attempt.result.parameters) if isinstance(value, Curve))


def _detail(curve: Curve, half_waves: float) -> float:
    """The χ² against a function that has no faster modes. A curve's root holds two standard errors."""
    is_fast = np.linalg.norm(curve.basis.modes, axis=1) > half_waves
    return 4 * float(np.square(np.linalg.lstsq(curve.root[is_fast], curve.weights[is_fast])[0]).sum())
