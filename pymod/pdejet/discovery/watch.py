"""What follows a search as it runs: the progress bar, the history and the journal."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from pdejet.library.problem import Problem
from pdejet.training.gauss_newton import GaussNewton
from pdejet.training.journal import Journal


class Watch:
    """A callback for every step. `progress` is as for `discover`."""

    def __init__(self, problem: Problem, progress: bool | None = False, journal: Path | None = None) -> None:
        self.problem, self.journal = problem, None if journal is None else Journal(journal)
        self.bar = tqdm(desc="Training", unit=" steps", disable=None if progress is None else not progress, leave=False)
        self.rows: list[dict[str, float | bool]] = []

    def __call__(self, fit: Any, done: int) -> None:
        self.bar.update()
        if isinstance(fit, GaussNewton) and fit.equation is not None:
            count = sum(state.errors.numel() for state in fit.states)
            losses = {"data_loss": fit.misfit / count, "equation_loss": fit.violation / count}
            self.rows.append(
                {"step": len(self.rows) + 1, **losses, **self.problem.record(fit.coefficients, fit.equation.mask)}
            )

    def records(self) -> dict[str, np.ndarray]:
        """The steps under an equation. Their losses are χ² a sample."""
        return {name: np.array([row[name] for row in self.rows]) for name in (self.rows[0] if self.rows else ())}
