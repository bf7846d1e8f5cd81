"""What `discover` and `fit` share: the checked data and settings, the plan, and the one place that sets a status."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import nn

from pdejet import __version__, ops
from pdejet.checkpoint import Checkpoint
from pdejet.data.container import Data
from pdejet.data.samples import check_draw
from pdejet.discovery.plan import BACKENDS, Plan
from pdejet.discovery.recovery import with_hidden
from pdejet.errors.noise import Noise, checked, require_suited
from pdejet.inference.budget import Budget
from pdejet.inference.report import Attempt
from pdejet.inference.task import Feature, Readings, Task
from pdejet.problem.drawing import SEARCH_SAMPLES
from pdejet.problem.problem import Problem, experiments
from pdejet.progress import Progress
from pdejet.ranks import Ranks
from pdejet.results.result import Interrupted, Result
from pdejet.results.storage import shared
from pdejet.results.surface import Deferred
from pdejet.tuning import TUNING


class Job:
    def __init__(
        self,
        data: Data | Sequence[Data],
        noise: Noise,
        time_limit: float | None,
        samples: int | None,
        seed: int,
        device: Any,
        progress: bool | None,
        backend: str | None = None,
        is_lenient: bool = False,
    ) -> None:
        self.data, self.noise, self.device = experiments(data), checked(noise), ops.checked_device(device)
        check_draw(samples, seed)
        if backend not in (None, *(names := [known.NAME for known in BACKENDS])):
            raise ValueError(f"backend must be None or one of {', '.join(map(repr, names))}, not {backend!r}.")
        self.backend = backend
        if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
            raise ValueError(f"time_limit must be a number of seconds above 0, or None, not {time_limit!r}.")
        self.deadline = None if time_limit is None else time.monotonic() + time_limit
        self.samples, self.seed, self.ranks = samples and int(samples), int(seed), Ranks.join(self.device)
        if time_limit not in (None, math.inf) and self.ranks.size > 1:
            raise ValueError("Ranks must stop at the same step, so time_limit can only be None or inf with several.")
        self.progress = False if self.ranks.rank else progress
        with Progress("Reading the data", self.progress, counted=False):
            self.summaries = [item.summary(self.ranks, is_lenient) for item in self.data]

    def settings(self, problem: Problem, modules: Mapping[str, Any]) -> dict[str, Any]:
        hidden = [name for name in problem.names.fields if name not in self.data[0].fields]
        runs = [item.name or "" for item in self.data]
        return {
            **({} if problem.is_stated else {"library": problem.library}),
            **({"hidden": hidden} if hidden else {}),
            **({"runs": runs} if any(runs) else {}),
            **({"noise": self.noise} if self.noise else {}),
            **({"backend": self.backend} if self.backend else {}),
            **{name: type(module).__name__ for name, module in modules.items() if module is not None},
            **{"samples": self.samples, "seed": self.seed, "device": str(self.device)},
            "dropped": dict(sum((Counter(item.dropped) for item in self.data), Counter())),
            "ranks": self.ranks.size,
            "threads": ops.thread_count(),
            "versions": {"pdejet": __version__, "torch": str(torch.__version__), "numpy": np.__version__},
        }

    def plan(self, problem: Problem, journal: Checkpoint | None = None, modules: Any = None) -> Plan:
        """A time limit takes the place of the bound on the work, which grows with the samples that are held."""
        states = {problem.names.fields[f] for f in problem.lhs_fields} & problem.ranges.keys()
        require_suited(self.noise, self.data, {name: problem.ranges[name][0] for name in sorted(states)})
        held = len(problem.names.fields) * sum(min(count, SEARCH_SAMPLES) for count in problem.counts)
        work = math.inf if self.deadline else TUNING.least_bound + held
        budget = Budget(Progress("Training", self.progress), work, self.deadline or math.inf)
        readings = Readings(self.data, self.samples, self.seed, self.ranks, budget)
        return Plan(Task(problem, readings, self.noise, self.device, budget, journal, modules), self.backend)

    def result(
        self, plan: Plan, work: Callable[[], Attempt], settings: dict[str, Any], surrogate: nn.Module | None = None
    ) -> Result:
        """The same on every rank. Each has a weak form's answer whole, and sending it would fit its surfaces."""
        with plan.task.budget.progress:
            attempt, is_interrupted = plan.concluded(work)
        result = attempt.judged()
        result.settings = settings | ({"library": attempt.library} if attempt.library else {})
        result.functions, result.stages = plan.task.problem.columns.functions, plan.task.budget.stages
        result.units = {name: unit for item in reversed(self.data) for name, unit in item.units.items()}
        if result.misfit and not result.statistics:
            problem = plan.task.problem
            spreads = dict(zip(problem.names.fields, problem.scale.spread.tolist(), strict=True))
            count = sum(problem.statistics[name].count for name in result.misfit)
            result.statistics = {"samples": count, "rms": {f: share * spreads[f] for f, share in result.misfit.items()}}
        if result.misfit and Feature.PRESSURE in plan.task.features:
            bare = result.surfaces.bare if isinstance(result.surfaces, Deferred) else list(result.surfaces)
            result.surfaces = Deferred(bare, partial(with_hidden, result, result.surfaces))
        if is_interrupted:
            raise Interrupted(result) from None
        return result if result.path == "weak" else shared(result, self.ranks, surrogate)
