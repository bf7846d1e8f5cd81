"""What follows a search as it runs: its budget and its history."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.networks.enforcing import effort
from pdejet.backends.networks.objective import State
from pdejet.inference.budget import Budget
from pdejet.problem.problem import Problem


class Watch:
    """Sees the state after every step."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.budget = problem, budget
        self._steps: list[tuple[float, float, Tensor, Tensor]] = []

    def __call__(self, state: State) -> None:
        # The survey's steps are bounded by its rounds, and differ between ranks.
        self.budget.spend(effort(state) if state.objective.equation else 0)
        if equation := state.objective.equation:
            count = state.objective.samples
            self._steps.append((state.misfit / count, state.penalty / count, state.coefficients, equation.mask))

    def records(self) -> dict[str, np.ndarray]:
        """The steps under an equation. Their losses are χ² a sample."""
        if not self._steps:
            return {}
        misfits, penalties, coefficients, masks = zip(*self._steps, strict=True)
        losses = {"data_loss": np.array(misfits), "equation_loss": np.array(penalties)}
        terms = self.problem.record(torch.stack(coefficients), torch.stack(masks))
        return {"step": np.arange(len(masks)) + 1, **losses, **terms}
