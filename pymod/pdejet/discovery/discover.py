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
from pdejet.backends.networks.backend import Modules, constrained
from pdejet.checkpoint import Checkpoint, of_rank
from pdejet.constraints import Constraint, checked_constraint
from pdejet.data.container import Data
from pdejet.discovery.constants import constant_fields, without
from pdejet.discovery.descent import descended
from pdejet.discovery.growth import Growth
from pdejet.discovery.job import Job
from pdejet.errors.noise import Noise
from pdejet.estimators.selection import THRESHOLD, Selection
from pdejet.inference.report import Attempt
from pdejet.inference.verdict import remark
from pdejet.model import Model
from pdejet.problem.library import Library
from pdejet.problem.problem import Libraries, Problem
from pdejet.problem.terms import Names, require_whole_laplacian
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
    noise: Noise = None,
    time_limit: float | None = None,
    backend: str | None = None,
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
        grows by other kinds of term where that falls short. Any `Library` with an argument does not grow.
    lhs: the left-hand sides. The default is the time derivative of every field; a field with none is an input.
    surrogate: a network to train a copy of for each experiment, in place of those that the search chooses.
    constraint: sets the winner's coefficients in place of least squares; under `training`, at every step.
    estimator: a regressor that chooses the terms in place of the search. It sees columns and target at unit RMS, and a
        term is active if its `coef_` is at least `threshold` in size.
    training: `Paper()` trains by gradient steps, as in the paper. A `constraint` with parameters implies it.
    noise: None chooses the model of the errors from the data, and takes a `sigma` as an error bar. "given" takes
        `sigma` as it stands, "even" one unknown level for each field, and "log" the same for the logarithms.
    time_limit: in seconds; after it, the best answer so far is returned as no claim. By default the work is bounded.
    backend: "weak", "splines" or "networks", to use that one alone.
    samples: use at most this many samples of each experiment, drawn at random.
    seed: the same seed gives the same terms and status, on any number of threads.
    device: "cpu", "cuda" or "cuda:N", for the networks and the weak form. The splines always run on the CPU.
    progress: show a bar on standard error. By default, only on a terminal; elsewhere a long run writes a line now
        and then. False shows nothing.
    checkpoint: a file that keeps the work done. The same call goes on from it, and removes it at the end. Only the
        networks write to it. A damaged one resumes from its last sound entry, and one from other data or settings
        starts afresh.
    keep_checkpoint: leave that file, to remove it yourself once the result is safe.

    Grids and dense samples are first tried in the weak form. Unless its answer stands, splines take over in up to one
    space dimension, and networks in more; `Result.path` says which answered. A `surrogate`, `constraint`, `estimator`
    or `training` always gets the networks.

    Whatever chooses the terms and their values, the status, the intervals and the alternatives come from the search.
    Once there is an equation, Ctrl-C raises `Interrupted`, which holds the best result so far.
    """
    job = Job(data, noise, time_limit, samples, seed, device, progress, backend)
    constants = constant_fields(job.data, job.summaries, repr((library, lhs))) if surrogate is None else []
    job.data = listed = [without(item, constants) for item in job.data] if constants else job.data
    device, summaries = job.device, job.summaries
    require_whole_laplacian(Names.of(listed[0]), repr((library, lhs)))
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
    if problem.parameters and any(module is not None for module in (constraint, estimator, training)):
        raise ValueError("unknowns and varying need the default search. Leave out constraint, estimator and training.")
    settings = job.settings(problem, modules) | {"threshold": float(threshold)}
    path, journal = None if checkpoint is None else Path(checkpoint), None
    if path is not None and training is None:
        path = of_rank(path, job.ranks.rank)
        journal = Checkpoint(path, (settings, estimator, constraint, summaries))
    chosen = None
    if any(module is not None for module in modules.values()):
        network = None if surrogate is None or training else flatten(surrogate.to(device))
        choose = None if selection is None else partial(selection, problem)
        chosen = Modules(network, choose, partial(constrained, problem, built))
    plan = job.plan(problem, journal, chosen)

    def trained(procedure: Paper) -> Attempt:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(job.seed)
            is_vast = samples is None and max(problem.counts) > procedure.most_samples
            held = procedure.most_samples if is_vast else samples
            options: dict[str, Any] = {"lhs": lhs, "scale": procedure.scale, "samples": held, "seed": job.seed}
            model = Model(listed, surrogate, library, deepcopy(constraint), device=device, **options)
            return descended(plan, model, procedure, estimator, threshold, path)

    def answer() -> Attempt:
        if training:
            attempt = trained(training)
        elif chosen is None and library in (None, Library()):
            attempt = Growth(plan, summaries, lhs is None).discover()
        else:
            attempt = plan.answer()
        return attempt.adding([remark(f"Left out as constant: {', '.join(constants)}.")] if constants else [])

    with ops.torch_threads(surrogate is not None and isinstance(flatten(surrogate)[0], Autograd)):
        result = job.result(plan, answer, settings, surrogate)
    if path is not None and not keep_checkpoint and plan.is_finished:
        path.unlink(missing_ok=True)
    return result
