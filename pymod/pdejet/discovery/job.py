"""What `discover` and `fit` share: the checked data, the process group, and the record of the settings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from pdejet import __version__, ops
from pdejet.backends.networks.patches import Setup
from pdejet.backends.networks.solver import Solver
from pdejet.backends.networks.watch import Watch
from pdejet.checkpoint import Checkpoint
from pdejet.data.container import Data
from pdejet.data.samples import check_draw
from pdejet.discovery.pipeline import Pipeline
from pdejet.problem.problem import Problem, experiments
from pdejet.progress import Progress
from pdejet.ranks import Ranks
from pdejet.results.result import Result
from pdejet.results.storage import shared


class Job:
    def __init__(
        self, data: Data | Sequence[Data], samples: int | None, seed: int, device: Any, progress: bool | None
    ) -> None:
        self.data, self.device = experiments(data), ops.checked_device(device)
        check_draw(samples, seed)
        self.samples, self.seed, self.ranks = samples and int(samples), int(seed), Ranks.join(self.device)
        self.progress = False if self.ranks.rank else progress
        with Progress("Reading the data", self.progress, counted=False):
            self.summaries = [item.summary(self.ranks) for item in self.data]

    def settings(self, problem: Problem, modules: Mapping[str, Any]) -> dict[str, Any]:
        hidden = [name for name in problem.names.fields if name not in self.data[0].fields]
        return {
            **({} if problem.is_stated else {"library": problem.library}),
            **({"hidden": hidden} if hidden else {}),
            **{name: type(module).__name__ for name, module in modules.items() if module is not None},
            **{"samples": self.samples, "seed": self.seed, "device": str(self.device)},
            "dropped": dict(sum((Counter(item.dropped) for item in self.data), Counter())),
            "ranks": self.ranks.size,
            "threads": ops.thread_count(),
            "versions": {"pdejet": __version__, "torch": str(torch.__version__), "numpy": np.__version__},
        }

    def pipeline(
        self, problem: Problem, settings: dict[str, Any], journal: Checkpoint | None = None, surrogate: Any = None
    ) -> Pipeline:
        watch = Watch(problem, Progress("Training", self.progress))
        setup = Setup(problem.columns, len(self.data), self.seed, self.device, self.ranks, surrogate)
        return Pipeline(problem, self.data, self.samples, setup, Solver(watch, journal), watch, settings)

    def finished(self, result: Result, surrogate: nn.Module | None = None) -> Result:
        """The same on every rank. Each has a weak form's answer whole, and sending it would fit its surfaces."""
        result.units = {name: unit for item in reversed(self.data) for name, unit in item.units.items()}
        return result if result.path == "weak" else shared(result, self.ranks, surrogate)
