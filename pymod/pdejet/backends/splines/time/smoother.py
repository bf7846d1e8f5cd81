"""The states and coefficients that best fit the samples and the equations, by Gauss-Newton steps.

    cost = Σ_states |û − samples|² / noise + Σ_equations |integrals of mix · columns|² / process noise + shrinkage

Process noise stands for what the equation lacks: white noise on its right-hand side. Both levels of noise are estimated
by restricted maximum likelihood. Without process noise, this fits the equation's solution from a free start.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.splines.records import Record
from pdejet.backends.splines.time.system import LinearEquations, System
from pdejet.backends.splines.weights import bar_level
from pdejet.errors.variance import STUDENT
from pdejet.integration.elements import located
from pdejet.quadratic import FREE, Free, Quadratic
from pdejet.tuning import TUNING

STIFFEST = 1e10  # an equation's curvature over the samples': float64 then keeps six digits of theirs
PENALTY_MARGIN = 1.2  # on the multipliers: with anything above 1, a step that meets the equations lowers the merit
RIDGE = 1e-8  # holds still the unknowns that nothing depends on
NOTHING = torch.zeros(0, dtype=torch.float64)


@dataclass(frozen=True, eq=False)
class SplineFit:
    unknowns: Tensor
    coefficients: Tensor
    noise: Tensor  # (states): the variance of a sample of weight 1
    process_noise: Tensor  # (equations)
    has_process_noise: bool = True  # If not, the process noise is at most what the inputs' noise accounts for.
    score: float = math.inf  # −2 log likelihood, with a charge for the states' degrees of freedom
    freedom: float = 0.0  # the degrees of freedom of the process noise
    is_settled: bool = False
    edfs: Tensor = NOTHING  # (states): the degrees of freedom that each one's samples have given to the fit


class Solved(NamedTuple):
    """The linearised problem, with the states solved for in terms of the free coefficients.

    The last dimension has the residual first, and then what each free coefficient takes from it.
    """

    steps: Tensor  # (unknowns, 1 + free)
    samples: Tensor  # (states, pieces, terms, 1 + free)
    equations: Tensor  # (equations, pieces, n, 1 + free)
    grams: Tensor  # of each state's rows, and then of each equation's
    leverages: Tensor  # summed over the same
    quadratic: Quadratic
    sizes: Tensor  # as `Smoother.sizes`


class Point(NamedTuple):
    """What the merit needs to know of one value of the states and coefficients."""

    misfits: Tensor  # (states)
    residuals: Tensor  # (equations, pieces): the length of each one's integrals
    prior: float


class Merit(NamedTuple):
    """The cost, but with Powell's exact penalty on the residuals where the equations hold tightly.

    The cost itself would forbid any step along a curved set of solutions. All but `noise` are (equations, pieces).
    """

    noise: Tensor
    variances: Tensor
    multipliers: Tensor  # half of Lagrange's: what a residual would gain in misfit, to first order
    sizes: Tensor  # as `Smoother.sizes`

    def __call__(self, point: Point) -> float:
        squares = point.residuals.square()
        exact = 2 * PENALTY_MARGIN * self.multipliers * point.residuals + squares / self.sizes
        return float((point.misfits / self.noise).sum() + (squares / self.variances).minimum(exact).sum()) + point.prior


class SmootherStep(NamedTuple):
    after: SplineFit
    length: float
    merit: Merit
    expected: float  # of the merit after the step


class Smoother:
    """`shrinkage` is shaped like `base`. `correlated_noise` (states) is the least variance of correlated errors."""

    def __init__(
        self,
        system: System,
        base: Tensor,
        shrinkage: Tensor | None = None,
        subspace: Free = FREE,
        correlated_noise: Tensor | None = None,
    ) -> None:
        self.system, self.base, self.subspace = system, base, subspace
        self.shrinkage = torch.zeros_like(base) if shrinkage is None else shrinkage
        self.correlated_noise = base.new_zeros(len(system.measured)) if correlated_noise is None else correlated_noise
        mesh, records = system.mesh, [system.records.fields[f] for f in system.measured.values()]
        reduced = [record.reduced(mesh.knots, mesh.element.terms) for record in records]
        roots = np.array([misfit.roots for misfit in reduced])
        self.rows = torch.from_numpy(roots @ mesh.element.shapes[list(system.measured), None]) * mesh.scales[:, None]
        self.targets = torch.from_numpy(np.array([misfit.targets for misfit in reduced]))
        self.rest = torch.from_numpy(np.array([misfit.errors @ misfit.errors for misfit in reduced]))
        self.counts = torch.tensor([len(record.clock) - record.unseen for record in records], dtype=torch.float64)
        self.information = torch.from_numpy(np.square(roots[..., 0]).sum(2))  # (states, pieces), at noise 1
        self.even_information = torch.from_numpy(np.array([_evened(record, mesh.knots) for record in records]))
        # Where the readings' noise grows with the signal, so does the process noise.
        self.profile = torch.ones(len(base), mesh.count, dtype=torch.float64)
        runs = system.experiments[:, 0]
        for state, logs in zip(system.measured, self.even_information.log().numpy(), strict=True):
            self.profile[state] = torch.from_numpy(np.exp((np.bincount(runs, logs) / np.bincount(runs))[runs] - logs))
        self.lightest = torch.tensor([_lightest(record) for record in records], dtype=torch.float64)
        self.bar_levels = torch.tensor(list(map(bar_level, records)), dtype=torch.float64)
        rows = ((len(records), mesh.element.terms), (len(base), mesh.element.tests.shape[1]))
        self.firsts = torch.cat([mesh.firsts.repeat_interleave(each).repeat(groups) for groups, each in rows])
        self.tests = float(system.live.sum()) * mesh.element.tests.shape[1]

    def linearised(self, fit: SplineFit, free: Tensor) -> LinearEquations:
        used = (free | (self.base != 0)).any(0)
        columns = self.system.columns.subset(tuple(used.nonzero()[:, 0].tolist()))
        linear = self.system.linearised(fit.unknowns, columns, (mix := (self.base - fit.coefficients)[:, used]))
        equation, column = free[:, used].nonzero().T
        sides = mix.new_zeros(len(mix), *linear.integrals.shape[1:], 1 + len(column))
        sides[..., 0] = torch.tensordot(mix, linear.integrals, 1)
        sides[equation, :, :, 1 + torch.arange(len(column))] = linear.integrals[column]
        return linear._replace(integrals=sides)

    def sizes(self, linear: LinearEquations, noise: Tensor) -> Tensor:
        """(equations, pieces): the process noise at which an equation holds the states as firmly as the samples do."""
        squares = (linear.jacobian / self.system.mesh.scales[:, None]).square().sum(3).amax(2)
        return squares / (self.even_information / noise[:, None]).amax(0) + 1e-300

    def _variances(self, fit: SplineFit, sizes: Tensor) -> Tensor:
        """The variances of the equations' residuals, as (equations, pieces)."""
        return fit.process_noise[:, None] * (self.profile if fit.has_process_noise else 1) + sizes / STIFFEST

    def solved(self, linear: LinearEquations, fit: SplineFit) -> Solved:
        mesh, by_noise = self.system.mesh, fit.noise.rsqrt()[:, None, None, None]
        sizes, errors = self.sizes(linear, fit.noise), self._errors(fit.unknowns)
        by_process_noise = self._variances(fit, sizes).rsqrt()[..., None, None]
        sides = (
            torch.nn.functional.pad(errors * by_noise, (0, linear.integrals.shape[3] - 1)),
            linear.integrals * by_process_noise,
        )
        rows = [(self.rows * by_noise).flatten(0, 2), (linear.jacobian * by_process_noise).flatten(0, 2)]
        # Where delays reach back, each row ends with its own piece, and the first unknowns are a margin.
        if back := 0 if linear.earlier is None else linear.earlier.shape[3] - mesh.element.width:
            rows = [torch.nn.functional.pad(block, (back, 0)) for block in rows]
        if linear.earlier is not None:
            rows[1] += (linear.earlier * by_process_noise).flatten(0, 2)
        both = torch.cat([block.flatten(0, 2) for block in sides])
        steps, left, leverages = ops.solve_banded(torch.cat(rows), self.firsts, both, back + mesh.size, RIDGE)
        split = [block[..., 0].numel() for block in sides]
        samples, equations = (block.view(like.shape) for block, like in zip(left.split(split), sides, strict=True))
        grams = torch.from_numpy(
            np.concatenate([_grams(block.flatten(1, 2).numpy()) for block in (samples, equations)])
        )
        sums = [block.view(len(like), -1).sum(1) for block, like in zip(leverages.split(split), sides, strict=True)]
        gram = grams.sum(0)
        quadratic = Quadratic(gram[1:, 1:], gram[0, 1:])
        return Solved(steps[back:], samples, equations, grams, torch.cat(sums), quadratic, sizes)

    def shrunk(self, quadratic: Quadratic, fit: SplineFit, free: Tensor) -> Quadratic:
        """The quadratic with the prior on the `free` coefficients added."""
        now = fit.coefficients[free]
        precision = self.shrinkage[free] / (1 + self.shrinkage[free] * now.square() / STUDENT)
        return Quadratic(quadratic.hessian + precision.diag(), quadratic.descent - precision * now)

    def fitted(self, fit: SplineFit, mask: Tensor, bound: float = math.inf) -> SplineFit:
        """Step until the score settles, or cannot get below `bound`.

        The score of a step is what its linearisation predicts. A fit that has not settled is charged what its last
        step still promised, so that it never looks better than a solution of its equations is.
        """
        linear, last_score = self.linearised(fit, mask), math.inf
        visited, scores = [self._point(fit, linear)], []
        for done in range(TUNING.most_steps):
            ceiling = linear.scatter + (math.inf if fit.has_process_noise else 0)
            fit = replace(fit, process_noise=fit.process_noise.minimum(ceiling))
            for _ in range(TUNING.few_rounds):  # Too little process noise would drag the states off the samples.
                step = self._step(linear, fit, mask)
                after = replace(step.after, process_noise=step.after.process_noise.minimum(ceiling))
                if not (after.process_noise > TUNING.backoff * fit.process_noise).any():
                    break
                fit = replace(fit, process_noise=after.process_noise, noise=after.noise)
            merits = [step.merit(point) for point in visited]
            promised, change = max(merits[-1] - step.expected, 0), abs(last_score - after.score)
            if not math.isfinite(after.score + promised):
                return replace(fit, score=math.inf, is_settled=False, edfs=0 * self.counts)
            tolerance = TUNING.fine_gain + TUNING.settled_share * after.freedom
            is_level = max(change, promised / TUNING.hope) < tolerance and step.length < TUNING.settled_share
            # At a term that jumps, as dry friction does, steps that no sample could see go to and fro for ever.
            if is_level or (fit.has_process_noise and after.score > last_score and step.length < TUNING.series_floor):
                return replace(after, is_settled=True)
            unsettled, last_score = replace(fit, score=after.score + promised, is_settled=False), after.score
            if done and after.score - TUNING.hope * change > bound:
                return replace(after, is_settled=False)
            scores.append(unsettled.score)
            if done - np.argmin(scores) > 2 * TUNING.few_rounds:  # The steps go round in circles.
                break
            # The merit may rise for one step, as it does along a curved valley. The first step is taken on trust,
            # since the start need not obey the parameterisation.
            share = 1 / max(step.length, 1)  # A linearisation says nothing beyond the size of a state.
            for _ in range(TUNING.few_rounds):
                trial = replace(
                    after,
                    unknowns=fit.unknowns.lerp(after.unknowns, share),
                    coefficients=fit.coefficients.lerp(after.coefficients, share),
                )
                point = self._point(trial, linear := self.linearised(trial, mask))
                if not done or step.merit(point) < max(merits) + tolerance:
                    break
                share /= TUNING.backoff
            else:
                break
            fit, visited = trial, [visited[-1], point]
        return replace(unsettled, freedom=after.freedom, edfs=after.edfs)

    def _length(self, step: Tensor, fit: SplineFit) -> float:
        """The largest change of a state, over its spread or, if it is hidden, its size."""
        mesh, live = self.system.mesh, self.system.live
        moved, sizes = ((mesh.jets(unknowns)[:, 0] * live).abs().amax((1, 2)) for unknowns in (step, fit.unknowns))
        return float((moved / sizes.clamp(min=1).where(self.system.is_hidden, 1)).max())

    def _errors(self, unknowns: Tensor) -> Tensor:
        return self.rows @ self.system.mesh.local(unknowns)[..., None] - self.targets[..., None]

    def _prior(self, coefficients: Tensor) -> float:
        shrunk = (self.shrinkage * coefficients.square() / STUDENT).log1p().sum()
        return STUDENT * float(shrunk)

    def _point(self, fit: SplineFit, linear: LinearEquations) -> Point:
        misfits = self._errors(fit.unknowns).square().sum((1, 2, 3))
        prior = self._prior(fit.coefficients) + self.subspace.cost(fit.coefficients, is_damped=True)
        return Point(misfits, linear.integrals[..., 0].norm(dim=2), prior)

    def _step(self, linear: LinearEquations, fit: SplineFit, mask: Tensor) -> SmootherStep:
        """The whole Gauss-Newton step, and the levels of noise that it suggests."""
        solved, states = self.solved(linear, fit), len(self.rows)
        quadratic = Quadratic(*(array.nan_to_num(0.0, 0.0, 0.0) for array in self.shrunk(solved.quadratic, fit, mask)))
        inverse = self.subspace.inverse(quadratic.hessian, mask)
        change = (
            inverse @ quadratic.descent
            if self.subspace is FREE
            else self.subspace.step(quadratic, fit.coefficients, mask)
        )
        mix = torch.cat([change.new_ones(1), -change])
        step, squares = solved.steps @ mix, solved.grams @ mix @ mix
        leverages = solved.leverages + (solved.grams[:, 1:, 1:] * inverse).sum((1, 2))
        coefficients = fit.coefficients + torch.zeros_like(fit.coefficients).masked_scatter(mask, change)

        misfits, spare = squares[:states] * fit.noise + self.rest, (self.counts - leverages[:states]).clamp(min=1)
        noise = (misfits / spare).maximum(self.correlated_noise + (TUNING.series_floor * self.lightest).square())
        # A fit that all but passes through the samples cannot measure their noise, and would shrink it without end.
        noise = noise.where(spare > TUNING.fewest_spare - 1 / 2, noise.maximum(fit.noise))
        edf, by_terms = solved.leverages[:states], (leverages - solved.leverages)[:states]
        # Akaike's charge for the states, and for the terms what it adds to their price where the samples are few.
        charges = 2 * (edf + by_terms) * self.counts / spare - 2 * by_terms
        if self.system.records.noise == "given":
            noise, charges = self.bar_levels, 2 * edf
        freedom = (self.tests - leverages[states:]).clamp(min=TUNING.negligible)
        ratio = (squares[states:] / freedom).clamp(min=TUNING.least_share)
        prior = self._prior(coefficients)
        score = (self.counts * noise.log() + charges + misfits / noise).sum() + squares[states:].sum() + prior
        process_noise = fit.process_noise * ratio * ratio.clamp(max=1)
        after = SplineFit(
            fit.unknowns - step,
            coefficients,
            noise,
            process_noise,
            fit.has_process_noise,
            float(score),
            float(freedom.sum()),
        )
        after = replace(after, edfs=leverages[:states])

        variances = self._variances(fit, solved.sizes)
        multipliers = (solved.equations @ mix).norm(dim=2) / variances.sqrt()
        merit = Merit(fit.noise, variances, multipliers, solved.sizes)
        expected = float(squares.sum()) + prior + self.subspace.cost(coefficients, is_damped=True)
        return SmootherStep(after, self._length(step, fit), merit, expected)


def _grams(matrices: np.ndarray) -> np.ndarray:
    """NumPy sees that the products are symmetric, and computes half of each."""
    return matrices.swapaxes(1, 2) @ matrices


def _evened(record: Record, knots: np.ndarray) -> np.ndarray:
    """The information in each piece if all had the same number of samples, each of the weight that is usual there."""
    seen = record.weights >= np.partition(record.weights, record.unseen)[record.unseen]
    piece, count = located(knots, record.clock[seen])[0], len(knots) - 1
    filled, samples = np.flatnonzero(sizes := np.bincount(piece, minlength=count)), len(piece)
    squares = np.bincount(piece, record.weights[seen] ** 2, count)[filled] / sizes[filled]
    return np.exp(np.interp(np.arange(count), filled, np.log(squares))) * samples / count


def _lightest(record: Record) -> float:
    """The weight of the noisiest readings but for outliers, and at most 1."""
    return min(float(np.quantile(record.weights, record.unseen / len(record.weights) * 0.9 + 0.1)), 1.0)
