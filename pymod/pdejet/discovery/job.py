"""One discovery from its checked inputs: by the default search, or by gradient steps that the search then judges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pdejet.constraints import Constraint, LeastSquares
from pdejet.data.container import Data
from pdejet.data.samples import Samples
from pdejet.discovery import drawing
from pdejet.discovery.candidate import Candidate
from pdejet.discovery.condensing import condense
from pdejet.discovery.report import recentred, report, so_far, without_signal
from pdejet.discovery.search import Search
from pdejet.discovery.survey import Survey, Surveyed, silent_fields
from pdejet.discovery.trials import Trials
from pdejet.discovery.watch import Watch
from pdejet.library.columns import raw_columns
from pdejet.library.problem import Problem
from pdejet.model import Model
from pdejet.results.result import Interrupted, Result
from pdejet.results.surface import Piece, Surface
from pdejet.surrogates.flat import Compiled, flatten
from pdejet.team import Team
from pdejet.training.paper import Paper
from pdejet.training.patch import State

KEPT_SAMPLES = 20_000  # of each experiment, in the result


@dataclass
class Job:
    problem: Problem
    data: Sequence[Data]
    drawn: list[Samples]
    most: int | None  # samples to use of each experiment
    seed: int
    device: torch.device
    team: Team
    watch: Watch
    settings: dict[str, Any]

    def _survey(self, surrogate: nn.Module | None) -> list[Surveyed]:
        survey = Survey(self.problem.columns, self.seed, self.device, self.watch)
        surveyed = []
        for number, (part, count) in enumerate(zip(self.drawn, self.problem.counts, strict=True)):
            cover = survey.cover(number, drawing.with_relative_sigma(part), surrogate)
            if (wanted := min(self.most or count, count)) > drawing.SEARCH_SAMPLES:
                first = Surface([_piece(item.state) for item in cover], part)
                frame, names = self.problem.frames[number], self.problem.names
                part = condense(self.data[number], wanted / count, first, frame, names, self.seed, self.team)
                cover = survey.cover(number, drawing.with_relative_sigma(part), surrogate)
            surveyed += cover
        return surveyed

    @torch.no_grad()
    def search(
        self, surrogate: nn.Module | None, choose: Callable[[Candidate], Tensor] | None, constraint: Constraint
    ) -> Result:
        self.watch.progress.begin("Fitting the data")
        surveyed = self._survey(None if surrogate is None else surrogate.to(self.device))
        silent = [f for f in silent_fields(surveyed) if f in self.problem.lhs_fields]
        if set(silent) == set(self.problem.lhs_fields):
            return self._completed(without_signal(self.problem, silent), [item.state for item in surveyed])
        self.watch.progress.begin("Trying equations")
        search = Search(Trials(self.problem, surveyed, self.seed, self.watch), self.team)
        try:
            winner = search.run(choose)
            self.watch.progress.begin("Polishing")
            return self._completed(*report(search, winner, silent, constraint))
        except KeyboardInterrupt:
            if not search.tried:
                raise
            raise Interrupted(self._completed(*so_far(search))) from None

    def descend(
        self, model: Model, procedure: Paper, estimator: Any, threshold: float, checkpoint: Path | None
    ) -> Result:
        try:
            watched = replace(procedure, callbacks=[*procedure.callbacks, self.watch])
            history = watched.fit(model, estimator, threshold, checkpoint).reset_index()
            judged = self.search(None, lambda _: model.mask.cpu(), LeastSquares())
        except KeyboardInterrupt:
            message = "The training was interrupted, and these are its terms so far. Run it again for a verdict."
            unjudged = Result(model.coefficients, {}, "ambiguous", message, self.problem.names)
            raise Interrupted(self._with_model(unjudged, model)) from None
        result = self._with_model(recentred(judged, model.coefficients), model)
        return replace(result, records={name: column.to_numpy() for name, column in history.items()})

    def _with_model(self, result: Result, model: Model) -> Result:
        return self._with_pieces(result, [[Piece.on_cpu(part.frame, *flatten(part.surrogate))] for part in model.parts])

    def _completed(self, result: Result, states: Sequence[State]) -> Result:
        pieces: list[list[Piece]] = [[] for _ in self.drawn]
        for state in states:
            pieces[state.patch.experiment].append(_piece(state))
        return replace(self._with_pieces(result, pieces), records=self.watch.records())

    def _with_pieces(self, result: Result, pieces: Sequence[Sequence[Piece]]) -> Result:
        surfaces = list(map(Surface, pieces, [part[:KEPT_SAMPLES] for part in self.drawn], self.problem.frames))
        names, fields = self.problem.names, raw_columns(self.problem.names.fields, self.problem.names, {})
        errors = np.concatenate([s.samples.values - s.evaluate(s.samples.points, fields).T for s in surfaces])
        misfit = np.sqrt(np.nanmean((errors / self.problem.columns.scale.spread) ** 2, axis=0))
        return replace(
            result,
            surfaces=surfaces,
            misfit=dict(zip(names.fields, misfit.tolist(), strict=True)),
            path="compiled" if isinstance(pieces[0][0].network, Compiled) else "autograd",
            functions=self.problem.columns.functions,
            settings=self.settings,
        )


def _piece(state: State) -> Piece:
    return Piece.on_cpu(state.patch.frame, state.patch.network, state.weights)
