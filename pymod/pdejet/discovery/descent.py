"""The paper's procedure as a stage: gradient steps give the terms and values, and the search judges them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from pdejet.backends.networks.backend import Modules, path_of
from pdejet.discovery.plan import Plan
from pdejet.inference.report import Attempt
from pdejet.inference.task import Task
from pdejet.model import Model
from pdejet.results.result import Result
from pdejet.results.surface import Piece
from pdejet.surrogates.flat import flatten
from pdejet.training.paper import Paper


def descended(
    plan: Plan, model: Model, procedure: Paper, estimator: Any, threshold: float, checkpoint: Path | None
) -> Attempt:
    task = plan.task
    _ = task.readings.drawn  # Too few samples are refused before the training.

    def unjudged() -> Attempt:
        result = Result(model.coefficients, {}, "ambiguous", "", task.problem.names)
        return _with_networks(task, Attempt(result, (), task.problem), model)

    task.drafts.append(unjudged)
    task.budget.progress.begin("Training")
    counted = replace(procedure, callbacks=[*procedure.callbacks, lambda *_: task.budget.spend()])
    train = partial(counted.fit, model, estimator, threshold, checkpoint)
    history = task.budget.stage("training", train, lambda _: "The search judges its terms.").reset_index()
    with torch.no_grad():
        values = model.scaled_coefficients().cpu() * model.problem.to_raw / task.problem.to_raw
        modules = Modules(None, lambda _: model.mask.cpu(), lambda _: values)
        attempt = plan.answer(replace(task, modules=modules, drafts=[]))
        attempt.result.records = {name: column.to_numpy() for name, column in history.items()}
        return replace(attempt, result=_with_networks(task, attempt, model).result)


def _with_networks(task: Task, attempt: Attempt, model: Model) -> Attempt:
    pieces = [[Piece.on_cpu(part.frame, *flatten(part.surrogate))] for part in model.parts]
    return task.completed(attempt, pieces, path_of(pieces))
