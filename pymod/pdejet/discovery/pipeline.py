"""One discovery from its checked inputs: prepare, search, judge; by the weak form, networks or gradient steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.networks.condensing import condense
from pdejet.backends.networks.patches import Setup, pieces
from pdejet.backends.networks.solver import Solver
from pdejet.backends.networks.source import Networks
from pdejet.backends.networks.survey import Survey, Surveyed, silent_fields
from pdejet.backends.networks.watch import Watch
from pdejet.backends.splines import traces
from pdejet.backends.splines.backend import orders_of, searched
from pdejet.backends.splines.records import Records
from pdejet.backends.weak.backend import Attempt, attempt
from pdejet.backends.weak.standins import doubted, suspected
from pdejet.constraints import Constraint, LeastSquares
from pdejet.data.container import Data
from pdejet.data.lattice import Lattice, lattice_of
from pdejet.data.samples import Samples
from pdejet.inference.evidence import Evidence
from pdejet.inference.report import no_signal, report, so_far, without_signal
from pdejet.inference.unknowns.shaped import search_of
from pdejet.model import Model
from pdejet.problem import drawing
from pdejet.problem.columns import raw_columns
from pdejet.problem.problem import Problem
from pdejet.ranks import ALONE
from pdejet.results.result import Interrupted, Result
from pdejet.results.surface import Deferred, Piece, Surface, Traces
from pdejet.surrogates.flat import Compiled, flatten
from pdejet.training.paper import Paper
from pdejet.tuning import TUNING

KEPT_SAMPLES = 20_000  # of each experiment, in the result
KEPT_FRAMES, FRAME_CELLS = 5, 25_000  # of a film besides those, for its picture; and their cells in all
LARGE_LATTICE = 500_000  # values: the products of fewer are over before a sleeping thread has woken
PATHS = {Compiled: "compiled", Traces: "spline"}


@dataclass
class Pipeline:
    problem: Problem
    data: Sequence[Data]
    most: int | None  # samples to use of each experiment
    setup: Setup
    solver: Solver
    watch: Watch
    settings: dict[str, Any]
    read: dict[str, Any] = field(default_factory=dict)  # what has been taken from the data, for any problem
    most_pattern: float = math.inf  # beyond which the weak form tries no rougher errors
    is_tested: bool = True  # whether the sampling could have refuted the networks' last answer

    def on(self, problem: Problem) -> Pipeline:
        """The same for another problem, which is worth rougher errors only if it removes much of this one's pattern."""
        watch, most = Watch(problem, self.watch.progress), TUNING.pattern_left * self._attempt.pattern or math.inf
        setup, solver = replace(self.setup, columns=problem.columns), replace(self.solver, watch=watch)
        return replace(
            self,
            problem=problem,
            setup=setup,
            solver=solver,
            watch=watch,
            settings=self.settings | {"library": problem.library},
            most_pattern=most,
        )

    @property
    def drawn(self) -> list[Samples]:
        """The samples that the networks start from."""
        if "drawn" not in self.read:
            self.watch.progress.begin("Reading the data")
            self.read["drawn"] = drawing.draw(self.data, self.most, self.setup.seed, self.setup.ranks)
        return self.read["drawn"]

    @property
    def lattices(self) -> list[Lattice]:
        if "lattices" not in self.read:
            self.watch.progress.begin("Integrating the data")
            self.read["lattices"] = [lattice_of(item, self.setup.ranks) for item in self.data]
        return self.read["lattices"]

    @property
    def _is_whole(self) -> bool:
        return max(self.problem.counts) <= (self.most or math.inf)

    @property
    def _needs_splines(self) -> bool:
        return bool(self.problem.columns.delays) or len(self.data[0].fields) < len(self.problem.names.fields)

    @cached_property
    @torch.no_grad()
    def _attempt(self) -> Attempt:
        """By the weak form, if the data suit it. All ranks agree on it."""
        problem, ranks = self.problem, self.setup.ranks
        fewest = TUNING.longest_series if orders_of(problem) else TUNING.fewest_values
        if self._needs_splines or not self._is_whole or sum(problem.counts) * len(problem.names.fields) < fewest:
            return Attempt(None, problem)
        with ops.torch_threads(sum(lattice.values.size for lattice in self.lattices) > LARGE_LATTICE):
            own = attempt(problem, self.lattices, self.setup.device, self.most_pattern)
        results, pattern = ranks.add(np.array([own.result is not None, own.pattern])) / ranks.size
        if results == 1:
            return own._replace(pattern=pattern)
        return Attempt(None, problem.narrowed(ranks.first((problem if own.result else own.problem).allowed)), pattern)

    @property
    def has_pattern(self) -> bool:
        """Whether the weak form gives no answer in space, since no equation of the library comes near."""
        result, _, pattern = self._attempt
        return not result and pattern > min(1, self.most_pattern) and len(self.problem.names.axes) > 1

    @torch.no_grad()
    def discover(self) -> Result:
        """By the weak form if it is tried and its answer stands. Otherwise records in time alone get splines, and other
        data the networks, among the terms that the weak form leaves."""
        (result, left, _), orders = self._attempt, orders_of(self.problem)
        if result:
            drawn = [lattice.samples(KEPT_SAMPLES, self.setup.seed) for lattice in self.lattices]
            kept = list(map(_with_frames, drawn, self.lattices))
            surfaces = Deferred(
                [Surface((), *own) for own in zip(kept, left.frames, strict=True)],
                partial(_surfaces, left, drawn, kept, self.setup),
            )
            return replace(result, surfaces=surfaces, functions=left.columns.functions, settings=self.settings)
        if self._needs_splines or (orders and self._is_whole):
            return self._by_splines(orders)
        return self.search(None, lambda evidence: evidence.coefficients, left)

    def _by_splines(self, orders: dict[int, int] | None) -> Result:
        _ = self.drawn  # Too few samples are refused first.
        if orders is None:
            raise ValueError(
                "With delays or hidden fields, each equation must hold the highest derivative of a field of its own. "
                "Give each field one equation."
            )
        records = Records.of(
            self.lattices,
            self.problem.columns.scale,
            [all(name in own.exact for own in self.data) for name in self.data[0].fields],
        )
        self.watch.progress.begin("Trying equations")
        source, search, outcome, estimate = searched(self.problem, records, orders, self.watch.progress.step)
        result = report(self.problem, search, outcome, estimate, estimate.evidence.coefficients)
        result = self._completed(result, traces.pieces(source.system, estimate.evidence.fit.unknowns))
        # A fit that leaves nearly all of a field has gained no more than chance would give it.
        shares, counts = list(result.misfit.values()), [len(own.clock) for own in records.fields]
        silent = [
            f
            for f in source.system.measured.values()
            if counts[f] * (1 - shares[f] ** 2) < TUNING.doubtful * shares[f] ** 2
        ]
        return (
            replace(result, status="unexplained", message=no_signal(self.problem, silent), residual={})
            if silent and not (estimate.unknowns and estimate.unknowns.at_bound)
            else result
        )

    @torch.no_grad()
    def search(
        self,
        choose: Callable[[list[Tensor]], Tensor] | None,
        values: Callable[[Evidence], Tensor],
        narrowed: Problem | None = None,
    ) -> Result:
        """`choose` picks the terms from the library's rows, and `values` gives the winner's coefficients."""
        problem = narrowed or self.problem
        surveyed = self._survey()
        silent = [
            f for f in silent_fields(surveyed, len(problem.names.fields), self.setup.ranks) if f in problem.lhs_fields
        ]
        if set(silent) == set(problem.lhs_fields):
            return self._completed(without_signal(problem, silent), pieces([s.part for s in surveyed], self.setup))
        self.watch.progress.begin("Trying equations")
        source = Networks.of(problem, self.setup, self.solver, surveyed)
        search = search_of(source.problem, source)
        try:
            outcome = search.run(choose and (lambda evidence: choose(source.rows(evidence))))
            self.watch.progress.begin("Polishing")
            estimate = search.source.estimate(outcome.winner)
        except KeyboardInterrupt:
            if not search.tried:
                raise
            unfinished = so_far(problem, search, search.sketch(search.best))
            raise Interrupted(self._completed(unfinished, search.best.fit.pieces)) from None
        result, self.is_tested = (
            report(problem, search, outcome, estimate, values(estimate.evidence)),
            estimate.is_tested,
        )
        result = doubted(result, suspected(problem, outcome.winner.mask))
        if silent:
            result = replace(result, status="unexplained", message=no_signal(problem, silent))
        return self._completed(result, estimate.evidence.fit.pieces)

    def constrained(self, constraint: Constraint, evidence: Evidence) -> Tensor:
        """The coefficients that a user's constraint gives on the fitted surface."""
        if type(constraint) is LeastSquares or evidence.gram is None:
            return evidence.coefficients
        base = self.problem.base if self.problem.known.any() else None
        return constraint.apply_to(evidence.gram / evidence.fit.volume, evidence.mask, self.problem.targets, base)[0]

    def descend(
        self, model: Model, procedure: Paper, estimator: Any, threshold: float, checkpoint: Path | None
    ) -> Result:
        """Train by gradient steps, and let the search judge the terms and values that they give."""
        _ = self.drawn  # Too few samples are refused before the training.
        self.watch.progress.begin("Training")
        try:
            counted = replace(procedure, callbacks=[*procedure.callbacks, lambda *_: self.watch.progress.step()])
            history = counted.fit(model, estimator, threshold, checkpoint).reset_index()
            values = model.scaled_coefficients().cpu() * model.problem.to_raw / self.problem.to_raw
            judged = self.search(lambda _: model.mask.cpu(), lambda _: values)
        except KeyboardInterrupt:
            message = "The training was interrupted, and these are its terms so far. Run it again for a verdict."
            unjudged = Result(model.coefficients, {}, "ambiguous", message, self.problem.names)
            raise Interrupted(self._completed(unjudged, _pieces(model))) from None
        records = {name: column.to_numpy() for name, column in history.items()}
        return replace(self._completed(judged, _pieces(model)), records=records)

    def _survey(self) -> list[Surveyed]:
        """An experiment with more samples than were drawn is condensed on its first fit, and then fitted again."""
        problem, survey, condensed = self.problem, Survey(self.setup, self.solver), {}
        experiments = dict(enumerate(self.drawn))
        self.watch.progress.begin("Fitting the data")
        surveyed = survey.cover(experiments)
        for number, own in enumerate(pieces([item.part for item in surveyed], self.setup)):
            count = problem.counts[number]
            if (wanted := min(self.most or count, count)) > drawing.SEARCH_SAMPLES:
                first, frame = Surface(own, self.drawn[number]), problem.frames[number]
                condensed[number] = condense(self.data[number], wanted / count, first, frame, self.setup)
        kept = [item for item in surveyed if item.part.patch.region.experiment not in condensed]
        return kept + survey.cover(condensed) if condensed else kept

    def _completed(self, result: Result, networks: Sequence[Sequence[Piece]]) -> Result:
        surfaces = list(map(Surface, networks, [part[:KEPT_SAMPLES] for part in self.drawn], self.problem.frames))
        measured = list(self.data[0].fields)
        fields = raw_columns(measured, self.problem.names, {})
        errors = np.concatenate([s.samples.values - s.evaluate(s.samples.points, fields).T for s in surfaces])
        misfit = np.sqrt(np.nanmean((errors / self.problem.scale.spread[: len(measured)]) ** 2, axis=0))
        return replace(
            result,
            surfaces=surfaces,
            misfit=dict(zip(measured, misfit.tolist(), strict=True)),
            path=PATHS.get(type(networks[0][0].network), "autograd"),
            functions=self.problem.columns.functions,
            settings=self.settings,
            records=self.watch.records(),
            units=self.data[0].units,
        )


@torch.inference_mode(False)
@ops.sharing_cores()
@torch.no_grad()
def _surfaces(problem: Problem, drawn: list[Samples], kept: list[Samples], setup: Setup) -> list[Surface]:
    """Networks under the problem's terms, fitted by this rank alone."""
    setup, solver = replace(setup, ranks=ALONE), Solver()
    source = Networks.of(problem, setup, solver, Survey(setup, solver).cover(dict(enumerate(drawn))))
    return list(map(Surface, source.opening.fit.pieces, kept, problem.frames))


def _with_frames(drawn: Samples, lattice: Lattice) -> Samples:
    if len(lattice.axes) < 3 or len(drawn) < KEPT_SAMPLES:
        return drawn
    parts = [drawn, *lattice.frames(KEPT_FRAMES, FRAME_CELLS)]
    return Samples.joined([replace(part, sigma=None) for part in parts]).without_copies()


def _pieces(model: Model) -> list[list[Piece]]:
    return [[Piece.on_cpu(part.frame, *flatten(part.surrogate))] for part in model.parts]
