"""What follows a search as it runs: its progress and its history."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.networks.objective import State
from pdejet.problem.problem import Problem
from pdejet.progress import Progress


class Watch:
    """Sees the state after every step."""

    def __init__(self, problem: Problem, progress: Progress) -> None:
        self.problem, self.progress = problem, progress
        self._steps: list[tuple[float, float, Tensor, Tensor]] = []

    def __call__(self, state: State) -> None:
        self.progress.step()
        if equation := state.objective.equation:
            count = state.objective.samples
            self._steps.append((state.misfit / count, state.violation / count, state.coefficients, equation.mask))

    def records(self) -> dict[str, np.ndarray]:
        """The steps under an equation. Their losses are χ² a sample."""
        if not self._steps:
            return {}
        misfits, violations, coefficients, masks = zip(*self._steps, strict=True)
        losses = {"data_loss": np.array(misfits), "equation_loss": np.array(violations)}
        terms = self.problem.record(torch.stack(coefficients), torch.stack(masks))
        return {"step": np.arange(len(masks)) + 1, **losses, **terms}
