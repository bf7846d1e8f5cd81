"""The main job: from measurements to an equation."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pdejet import ops
from pdejet.checkpoint import Checkpoint, of_rank
from pdejet.constraints import Constraint, checked_constraint
from pdejet.data.container import Data
from pdejet.discovery.constants import constant_fields, without
from pdejet.discovery.growth import Growth
from pdejet.discovery.job import Job
from pdejet.estimators.selection import THRESHOLD, Selection
from pdejet.model import Model
from pdejet.problem.library import Library
from pdejet.problem.problem import Libraries, Problem
from pdejet.results.result import Result
from pdejet.surrogates.derivatives import prepare
from pdejet.surrogates.flat import Autograd, flatten, require_trainable
from pdejet.training.paper import Paper


@torch.inference_mode(False)
@ops.sharing_cores()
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
    checkpoint: str | PathLike[str] | None = None,
    keep_checkpoint: bool = False,
) -> Result:
    """Find the differential equation behind the data.

    data: one `Data`, or a list of experiments that share the equation.
    library: the candidate terms: one `Library`, or a dict of them by left-hand side. The default is polynomial, and
        grows by other kinds of term where that falls short.
    lhs: the left-hand sides. The default is the time derivative of every field; a field with none is an input.
    surrogate: a network to train a copy of for each experiment, in place of those that the search chooses.
    constraint: sets the winner's coefficients in place of least squares; under `training`, at every step.
    estimator: a regressor that chooses the terms in place of the search. It sees columns and target at unit RMS, and a
        term is active if its `coef_` is at least `threshold` in size.
    training: `Paper()` trains by gradient steps, as in the paper. A `constraint` with parameters implies it.
    samples: use at most this many samples of each experiment, drawn at random.
    seed: the same seed and thread count give the same result.
    progress: show a bar on standard error. By default, only on a terminal; elsewhere a long run writes a line now
        and then. False shows nothing.
    checkpoint: a file that keeps the work done. The same call goes on from it, and removes it at the end.
    keep_checkpoint: leave that file, to remove it yourself once the result is safe.

    Grids and dense samples are first tried in the weak form, and the networks take over unless its answer stands;
    `Result.path` says which answered. A `surrogate`, `constraint`, `estimator` or `training`, or `samples` that leave
    some out, always get the networks.

    Whatever chooses the terms and their values, the status, the intervals and the alternatives come from the search.
    Once the networks have an equation, Ctrl-C raises `Interrupted`, which holds the best result so far.
    """
    job = Job(data, samples, seed, device, progress)
    constants = constant_fields(job.data, job.summaries, repr((library, lhs))) if surrogate is None else []
    job.data = listed = [without(item, constants) for item in job.data] if constants else job.data
    device, summaries = job.device, job.summaries
    problem = Problem(listed, library, lhs, summaries=summaries)
    selection = None if estimator is None else Selection(estimator, threshold)
    if surrogate is not None:
        surrogate = deepcopy(surrogate)
        prepare(surrogate, len(problem.names.axes), len(problem.names.fields), problem.columns.orders, int(seed))
    built = deepcopy(checked_constraint(constraint))
    with torch.random.fork_rng(devices=[]):
        built.build(*problem.allowed.shape)
    if surrogate is not None:
        require_trainable(surrogate, built)
    if training is None and list(built.parameters()):
        training = Paper()
    if not isinstance(training, Paper | None):
        raise TypeError(f"training must be pdejet.Paper(...), or None for the default search, not {training!r}.")
    modules = {"surrogate": surrogate, "constraint": constraint, "estimator": estimator, "training": training}
    if problem.form and any(module is not None for module in (constraint, estimator, training)):
        raise ValueError("unknowns and varying need the default search. Leave out constraint, estimator and training.")
    settings = job.settings(problem, modules) | {"threshold": float(threshold)}
    path, journal = None if checkpoint is None else Path(checkpoint), None
    if path is not None and training is None:
        path = of_rank(path, job.ranks.rank)
        journal = Checkpoint(path, (settings, estimator, constraint, summaries))
    own = None if surrogate is None or training else flatten(surrogate.to(device))
    pipeline = job.pipeline(problem, settings, journal, own)
    needs_autograd = surrogate is not None and isinstance(flatten(surrogate)[0], Autograd)
    with pipeline.watch.progress, ops.torch_threads(needs_autograd):
        if all(module is None for module in modules.values()):
            result = (Growth(pipeline, summaries, lhs is None) if library in (None, Library()) else pipeline).discover()
        elif training is None:
            choose = None if selection is None else partial(selection, problem)
            result = pipeline.search(choose, partial(pipeline.constrained, built))
        else:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(job.seed)
                model = Model(
                    listed,
                    surrogate,
                    library,
                    deepcopy(constraint),
                    lhs=lhs,
                    scale=training.scale,
                    samples=samples,
                    seed=job.seed,
                    device=device,
                )
                result = pipeline.descend(model, training, estimator, threshold, path)
    if constants:
        result.message += f" Left out as constant: {', '.join(constants)}."
    result = job.finished(result, surrogate)
    if path is not None and not keep_checkpoint:
        path.unlink(missing_ok=True)
    return result
