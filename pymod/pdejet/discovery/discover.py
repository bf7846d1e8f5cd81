"""The main job: from measurements to an equation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from pdejet import ops
from pdejet.constraints import Constraint, LeastSquares
from pdejet.data.container import Data, Samples
from pdejet.discovery.candidate import Candidate
from pdejet.discovery.drawing import draw
from pdejet.discovery.report import recentred, report, without_signal
from pdejet.discovery.search import Search
from pdejet.discovery.survey import Survey
from pdejet.discovery.trials import Trials
from pdejet.discovery.verdict import silent_fields
from pdejet.estimators.selection import THRESHOLD, Selection
from pdejet.library.problem import Libraries, Problem, experiments
from pdejet.model import Model
from pdejet.results.result import Result
from pdejet.surrogates.derivatives import is_compiled, prepare
from pdejet.training.paper import Paper


def discover(
    data: Data | Sequence[Data],
    *,
    library: Libraries = None,
    lhs: Sequence[str] | None = None,
    surrogate: nn.Module | None = None,
    constraint: Constraint | None = None,
    estimator: Any = None,
    threshold: float = THRESHOLD,
    training: Paper | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: bool | None = None,
) -> Result:
    """Find the differential equation behind the data.

    data: one `Data`, or a list of experiments that share the equation.
    library: the candidate terms: one `Library`, or a dict of them by left-hand side.
    lhs: the left-hand sides. The default is the time derivative of every field; a field with none is an input.
    surrogate: a network to train a copy of for each experiment, in place of those that the search chooses.
    estimator: a regressor that chooses the terms in place of the search. It sees columns and target at unit RMS, and a
        term is active if its `coef_` is at least `threshold` in size.
    training: `Paper()` trains by gradient steps, as in the paper. A `constraint` other than least squares implies it.
    samples: use at most this many samples of each experiment, drawn at random.
    seed: the same seed and thread count give the same result.
    progress: show a bar on standard error. By default, only on a terminal.

    Whatever chooses the terms, the status, the intervals and the alternatives come from the search.
    """
    listed, device = experiments(data), ops.checked_device(device)
    problem = Problem(listed, library, lhs)
    drawn = draw(listed, samples, seed)
    selection = None if estimator is None else Selection(estimator, threshold)
    if surrogate is not None:
        surrogate = deepcopy(surrogate)
        prepare(surrogate, len(problem.names.axes), len(problem.names.fields), problem.columns.orders, seed)
    if training is None and constraint is not None and type(constraint) is not LeastSquares:
        training = Paper()
    with tqdm(desc="Training", unit=" steps", disable=None if progress is None else not progress, leave=False) as bar:
        if training is None:
            choose = None if selection is None else lambda candidate: selection(problem, candidate.rows())
            result = _search(problem, drawn, surrogate, choose, seed, device, bar)
            return replace(result, path="compiled" if surrogate is None or is_compiled(surrogate) else "autograd")
        if not isinstance(training, Paper):
            raise TypeError(f"training must be pdejet.Paper(...), or None for the default search, not {training!r}.")
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            options = {"lhs": lhs, "scale": training.scale, "device": device, "samples": samples}
            model = Model(listed, surrogate, library, deepcopy(constraint), **options)  # type: ignore[arg-type]
            watched = replace(training, callbacks=[*training.callbacks, _ticker(bar)])
            history = watched.fit(model, estimator, threshold)
        result = _search(problem, drawn, None, lambda _: model.mask.cpu(), seed, device, bar)
        return replace(recentred(result, model.coefficients), path=model.path, history=history)


@torch.no_grad()
def _search(
    problem: Problem,
    drawn: Sequence[Samples],
    surrogate: nn.Module | None,
    choose: Callable[[Candidate], Tensor] | None,
    seed: int,
    device: torch.device,
    bar: tqdm,
) -> Result:
    bar.set_description("Fitting the data")
    survey = Survey(problem.columns, seed, device, _ticker(bar))
    network = None if surrogate is None else surrogate.to(device)
    surveyed = [patch for number, part in enumerate(drawn) for patch in survey.cover(number, part, network)]
    silent = [f for f in silent_fields(surveyed) if f in problem.lhs_fields]
    if set(silent) == set(problem.lhs_fields):
        return without_signal(problem, silent)
    bar.set_description("Trying equations")
    search = Search(Trials(problem, surveyed, seed, _ticker(bar)))
    winner = search.run(choose)
    bar.set_description("Polishing")
    return report(search, winner, silent)


def _ticker(bar: tqdm) -> Callable[..., None]:
    def tick(*_: object) -> None:
        bar.update()  # Its return value must not reach the loop, which would stop on True.

    return tick
