"""The search by the weak form, and whether its answer stands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet.data.lattice import Lattice
from pdejet.discovery.evidence import Choices
from pdejet.discovery.report import report
from pdejet.discovery.search import Search
from pdejet.discovery.verdict import rivals
from pdejet.discovery.weak import WeakForm
from pdejet.library.problem import Problem
from pdejet.results.result import Result
from pdejet.tuning import TUNING
from pdejet.weak.integrands import Integrands
from pdejet.weak.tiling import Needs, windows


class Attempt(NamedTuple):
    result: Result | None  # if it stands
    terms: Tensor  # its terms; or else those that the networks must still choose from


def attempt(problem: Problem, lattices: Sequence[Lattice], device: torch.device) -> Attempt:
    """The answer stands if it is `found` and sharp. If it leaves only noise but is not, its close rivals are kept."""
    columns, failed = problem.columns, Attempt(None, problem.allowed)
    if any(own.count < TUNING.fewest_scattered and np.isfinite(own.values).mean() < TUNING.sparse for own in lattices):
        return failed
    needs = Needs(columns.scale, np.max(columns.orders, axis=0).tolist(), len(problem.lhs), device)
    tiled = [windows(lattice, needs, max(TUNING.most_windows // len(lattices), 1)) for lattice in lattices]
    if not all(tiled):
        return failed
    every, choices = [window for own in tiled for window in own], Choices.of(problem)
    try:
        source = WeakForm(choices, every, Integrands(columns, device), sum(lattice.count for lattice in lattices))
        search = Search(source, choices)
        outcome = search.run()
        estimate = source.estimate(outcome.winner)
    except FloatingPointError:
        return failed
    values, mask = estimate.evidence.coefficients, outcome.winner.mask
    result = report(problem, search, outcome, estimate, values)
    errors = estimate.covariance.diagonal().sqrt() / values[mask].abs()
    if result.status == "found" and (errors < TUNING.sharp).all():
        noise = np.mean([window.sample_noise for window in every], axis=0) ** 0.5
        result.misfit, result.path = dict(zip(problem.names.fields, noise.tolist(), strict=True)), "weak"
        return Attempt(result, mask)
    if result.status == "unexplained" or estimate.stalled or not (errors < TUNING.seeding).all():
        return failed
    near = [m for change, m in search.proposals(outcome.winner) if m.sum() <= mask.sum() + 1 and change < 0]
    return Attempt(None, torch.stack([mask, *near, *(other.mask for other in rivals(outcome))]).any(0))
