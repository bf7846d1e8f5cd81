"""All that the search and the verdict know of a fit: records of numbers, and the source that gives them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from pdejet.problem.probes import Probes
from pdejet.problem.problem import Problem
from pdejet.quadratic import FREE, Free, Quadratic, squares
from pdejet.tuning import TUNING


class Choices(NamedTuple):
    """What the search chooses from, as in `Problem`. All are (equations, columns), but `complexity` (columns)."""

    base: Tensor
    allowed: Tensor
    keep: Tensor
    complexity: Tensor
    subspace: Free = FREE
    shares: Tensor | None = None  # (columns): of a term's price, where not all pay the whole
    parents: Tensor | None = None  # (columns): the one that each tangent goes with, and for the others their own
    mirrored: Callable[[Tensor], list[Tensor]] | None = None  # as `Problem.mirrored`, where there is space
    is_spatial: Tensor | None = None  # (columns): whether each holds a derivative in space
    is_slope: Tensor | None = None  # (columns): whether each is just a first one

    @staticmethod
    def of(problem: Problem) -> Choices:
        tables = problem.base, problem.allowed, problem.keep, problem.complexity
        mirrored = problem.mirrored if len(problem.names.axes) > 1 else None
        return Choices(*tables, problem.subspace, problem.shares, None, mirrored, problem.is_spatial, problem.is_slope)

    @property
    def offered(self) -> Tensor:
        """(columns): whether some equation has it, or may."""
        return (self.allowed | (self.base != 0)).any(0)

    def unexplained(self, gram: Tensor, coefficients: Tensor) -> Tensor:
        """For each equation, the share of its left-hand side's mean square that these coefficients leave."""
        left, whole = (squares(gram, mix) for mix in (self.base - coefficients, self.base))
        return (left / whole.clamp(min=1e-300)).clamp(min=0)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a fit under one equation says. Costs are in χ², and coefficients in scaled units."""

    mask: Tensor
    coefficients: Tensor
    misfit: float
    penalty: float = 0.0  # on what is left of the equation
    edf: float = 0.0  # effective degrees of freedom of the surface
    gram: Tensor | None = None  # mean products of all columns
    # The cost by all allowed coefficients. None if the refit was abandoned; its cost is then a lower bound.
    quadratic: Quadratic | None = None
    blur: float = 0.0  # how far the cost may be off beside that of an equation whose terms are neither more nor fewer
    is_undertrained: bool = False  # whether more training could still lower the penalty by much
    lacks_fit: bool = False  # whether it is known to leave more than noise, so that other starts are worth trying
    fit: Any = field(default=None, repr=False)  # the source's own, to go on from
    solution: Any = field(default=None, repr=False)  # a `Solution`, if there are unknowns ...
    extra: float = 0.0  # ... and what they add to the cost
    is_settled: bool = True  # whether they are at their best

    @property
    def cost(self) -> float:
        return self.misfit + self.penalty + self.extra

    @cached_property
    def size(self) -> int:
        return int(self.mask.sum())

    def checked(self) -> Evidence:
        """As an abandoned refit that can never win, if it has diverged."""
        numbers = (self.coefficients, *(self.quadratic or ()))
        if math.isfinite(self.cost) and all(array.isfinite().all() for array in numbers):
            return self
        return replace(self, misfit=math.inf, penalty=0.0, extra=0.0, quadratic=None)


class Source(Protocol):
    """Fits. The outcome of a call depends on its arguments alone."""

    @property
    def count(self) -> int:
        """Of the measured values."""

    @property
    def most_probes(self) -> int:
        """That it can afford."""

    @property
    def patience(self) -> float:
        """Refits in a row that may fail to halve the lack of fit that the best leaves."""

    @property
    def full_fit(self) -> Evidence:
        """With all allowed terms."""

    @property
    def effort(self) -> float:
        """Of a refit, where that of one patch of 500 weights is 1."""

    def under(self, problem: Problem) -> Source:
        """With that problem's columns, subspace and allowed terms. Its fits can go on from these."""

    def estimate(self, winner: Evidence) -> Estimate: ...

    def refit(self, origin: Evidence, mask: Tensor, bound: float = math.inf) -> Evidence:
        """Start from `origin`. It may be abandoned once its cost cannot get below `bound`."""

    def matured(self, evidence: Evidence) -> Evidence:
        """The same equation, with all the training that pays."""

    def lack_of_fit(self, evidence: Evidence) -> float:
        """The part of the misfit that is not noise."""

    def scores(self, evidence: Evidence, probes: Probes) -> tuple[Quadratic, Tensor]:
        """The cost near a fit by the free coefficients of the probes, and the mean products of their columns."""


class Discrepancy(NamedTuple):
    """Of a fit whose errors are not independent noise."""

    explained: float  # the least share of a left-hand side's mean square that its terms account for
    instability: float  # the largest relative standard error of a coefficient, with the differences between parts
    causes: list[str]
    addition: float = 0.0  # the most that one more term would gain, over what chance and the model's error could
    unfollowed: float = 0.0  # the largest share of a field's variance that the nearest solution leaves, beyond noise
    freedom: float = math.inf  # the degrees of freedom of the process noise, if there is any and they are known


class Nearest(NamedTuple):
    """The solution of the equation that is nearest to the data, with all its errors taken for independent noise."""

    fit: Evidence
    excess: float  # the χ² of those errors that neighbours share


class Fitted(NamedTuple):
    """The unknowns that the winner uses, in the data's units."""

    names: list[str]
    values: np.ndarray
    covariance: np.ndarray
    uncertainty: float  # the largest standard error, relative to the value or to one that would matter
    loose: list[str]  # those that the data cannot fix
    at_bound: list[str]
    second: dict[str, float]  # those that differ in another solution that is as good


@dataclass(frozen=True)
class Estimate:
    """The winner at its best."""

    evidence: Evidence
    covariance: Tensor  # of the active coefficients
    dof: float  # for Student's t
    residuals: Tensor  # of each equation, as a share of its left-hand side
    unenforced: float = 0.0  # the largest of those that the cost all but ignores
    lack_of_fit: float = 0.0
    lack_of_fit_size: float = 0.0  # its root mean square as a share of the fields' spread; 0 if it is the surface's own
    undefined: dict[int, float] = field(default_factory=dict)  # columns, and the share of the domain where they are
    stalled: bool = False
    is_tested: bool = True  # whether the sensors or frames could have refuted the equation
    discrepancy: Discrepancy | None = None
    is_alike: bool = False  # whether neighbours' errors are very alike, among too few samples to be sure of it
    nearest: Nearest | None = None
    unknowns: Fitted | None = None
    blind_spot: float = 0.0  # the share of a left-hand side that a further term could have, and go unseen
    remark: str = ""  # for the message
    spare: float = math.inf  # the degrees of freedom of the noise's level; infinite if they are many or it is known

    @property
    def uncertainty(self) -> float:
        """The largest relative standard error."""
        if self.unknowns:
            return self.unknowns.uncertainty
        return max(
            (self.covariance.diagonal().sqrt() / self.evidence.coefficients[self.evidence.mask].abs()).tolist(),
            default=0,
        )


class Prices(NamedTuple):
    """What an equation is charged for its terms."""

    term: float
    complexity: Tensor
    shares: Tensor | None = None

    def charge(self, mask: Tensor) -> float:
        return float(mask.sum(0).double() @ (self.term * (1 if self.shares is None else self.shares) + self.complexity))

    def score(self, evidence: Evidence) -> float:
        return evidence.cost + 2 * evidence.edf + self.charge(evidence.mask)


class Outcome(NamedTuple):
    """Of a search."""

    winner: Evidence
    others: list[Evidence]
    prices: Prices
    lack_of_fit: float = 0.0  # the winner's
    unfinished: bool = False  # whether the refits ran out while an untried equation still promised to win
    collinear: tuple[Evidence, ...] = ()  # longer equations that fit as well, since the data obey an identity
    allowance: float = 0.0  # the gain of a term that may be only the back end's own error
    tie: float = TUNING.tie  # the gap within which another equation is a rival
