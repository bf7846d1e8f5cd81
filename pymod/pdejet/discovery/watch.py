"""What follows a search as it runs: its progress, the history and the journal."""

from __future__ import annotations

from typing import Any

import numpy as np

from pdejet.checkpoint import Checkpoint
from pdejet.library.problem import Problem
from pdejet.progress import Progress
from pdejet.training.gauss_newton import GaussNewton


class Watch:
    """A callback for every step. `progress` is as for `discover`."""

    def __init__(self, problem: Problem, progress: bool | None = False, journal: Checkpoint | None = None) -> None:
        self.problem, self.journal, self.progress = problem, journal, Progress("Training", progress)
        self.rows: list[dict[str, float | bool]] = []

    def __call__(self, fit: Any, done: int) -> None:
        self.progress.step()
        if isinstance(fit, GaussNewton) and fit.equation is not None:
            count = sum(state.errors.numel() for state in fit.states)
            losses = {"data_loss": fit.misfit / count, "equation_loss": fit.violation / count}
            self.rows.append(
                {"step": len(self.rows) + 1, **losses, **self.problem.record(fit.coefficients, fit.equation.mask)}
            )

    def records(self) -> dict[str, np.ndarray]:
        """The steps under an equation. Their losses are χ² a sample."""
        return {name: np.array([row[name] for row in self.rows]) for name in (self.rows[0] if self.rows else ())}
