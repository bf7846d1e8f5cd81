"""All that the search and the verdict know of a fit: records of numbers, and the source that gives them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from pdejet.fitting.equation import Quadratic
from pdejet.library.problem import Problem


class Choices(NamedTuple):
    """What the search chooses from, as in `Problem`. All are (equations, columns), but `complexity` (columns)."""

    base: Tensor
    allowed: Tensor
    keep: Tensor
    complexity: Tensor

    @staticmethod
    def of(problem: Problem) -> Choices:
        return Choices(problem.base, problem.allowed, problem.keep, problem.complexity)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a fit under one equation says. Costs are in χ², and coefficients in scaled units."""

    mask: Tensor
    coefficients: Tensor
    misfit: float
    violation: float = 0.0  # what is left of the equation
    edf: float = 0.0  # effective degrees of freedom of the surface
    gram: Tensor | None = None  # mean products of all columns
    # The cost by all allowed coefficients. None if the refit was abandoned; its cost is then a lower bound.
    quadratic: Quadratic | None = None
    blur: float = 0.0  # how far the cost may be off beside that of an equation whose terms are neither more nor fewer
    strained: bool = False  # whether more training could still lower the violation by much
    fit: Any = field(default=None, repr=False)  # the source's own, to go on from

    @property
    def cost(self) -> float:
        return self.misfit + self.violation

    @cached_property
    def size(self) -> int:
        return int(self.mask.sum())


class Source(Protocol):
    """Fits. The outcome of a call depends on its arguments alone."""

    count: int  # of the measured values
    effort: float  # of a refit, where that of one patch of 500 weights is 1
    patience: float  # refits in a row that may fail to halve the pattern that the best leaves
    opening: Evidence  # with all allowed terms

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        """Start from `origin`. It may be abandoned once its cost cannot get below `bound`."""

    def matured(self, evidence: Evidence) -> Evidence:
        """The same equation, with all the training that pays."""

    def pattern(self, evidence: Evidence) -> float:
        """The part of the misfit that is not noise."""


class Leftover(NamedTuple):
    """Of a fit whose errors are not independent noise."""

    explained: float  # the least share of a left-hand side's mean square that its terms account for
    instability: float  # the largest relative standard error of a coefficient, with the differences between parts
    causes: list[str]
    addition: float = 0.0  # the most that one more term would gain, over what chance and the model's error could


@dataclass(frozen=True)
class Estimate:
    """The winner at its best."""

    evidence: Evidence
    covariance: Tensor  # of the active coefficients
    dof: float  # for Student's t
    residuals: Tensor  # of each equation, as a share of its left-hand side
    unenforced: float = 0.0  # the largest of those that the cost all but ignores
    pattern: float = 0.0
    pattern_size: float = 0.0  # its root mean square as a share of the fields' spread; 0 if it is the surface's own
    undefined: dict[int, float] = field(default_factory=dict)  # columns, and the share of the domain where they are
    stalled: bool = False
    is_tested: bool = True  # whether the sensors or frames could have refuted the equation
    leftover: Leftover | None = None


class Prices(NamedTuple):
    """What an equation is charged for its terms."""

    term: float
    complexity: Tensor

    def charge(self, mask: Tensor) -> float:
        return float(mask.sum(0).double() @ (self.term + self.complexity))

    def score(self, evidence: Evidence) -> float:
        return evidence.cost + 2 * evidence.edf + self.charge(evidence.mask)


class Outcome(NamedTuple):
    """Of a search."""

    winner: Evidence
    others: list[Evidence]
    prices: Prices
    pattern: float = 0.0  # the winner's
    unfinished: bool = False  # whether the refits ran out while an untried equation still promised to win
