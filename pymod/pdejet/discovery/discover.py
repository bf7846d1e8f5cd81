"""The main job: from measurements to an equation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from tqdm.auto import tqdm

from pdejet import ops
from pdejet.data.container import Data, Samples
from pdejet.discovery.report import report, without_signal
from pdejet.discovery.search import Search
from pdejet.discovery.survey import Survey
from pdejet.discovery.trials import Trials
from pdejet.discovery.verdict import silent_fields
from pdejet.library.problem import Libraries, Problem, experiments
from pdejet.results.result import Result

SEARCH_SAMPLES = 100_000


def discover(
    data: Data | Sequence[Data],
    *,
    library: Libraries = None,
    lhs: Sequence[str] | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: bool | None = None,
) -> Result:
    """Find the differential equation behind the data.

    data: one `Data`, or a list of experiments that share the equation.
    library: the candidate terms: one `Library`, or a dict of them by left-hand side.
    lhs: the left-hand sides. The default is the time derivative of every field; a field with none is an input.
    samples: use at most this many samples of each experiment, drawn at random.
    seed: the same seed and thread count give the same result.
    progress: show a bar on standard error. By default, only on a terminal.
    """
    listed = experiments(data)
    problem = Problem(listed, library, lhs)
    drawn = _draw(listed, samples, seed)
    disable = None if progress is None else not progress
    with torch.no_grad(), tqdm(desc="Fitting the data", unit=" steps", disable=disable, leave=False) as bar:

        def tick(*_: object) -> None:
            bar.update()

        survey = Survey(problem.columns, seed, ops.checked_device(device), tick)
        surveyed = [patch for numbered in enumerate(drawn) for patch in survey.cover(*numbered)]
        silent = [f for f in silent_fields(surveyed) if f in problem.lhs_fields]
        if set(silent) == set(problem.lhs_fields):
            return without_signal(problem, silent)
        bar.set_description("Trying equations")
        search = Search(Trials(problem, surveyed, seed, tick))
        winner = search.run()
        bar.set_description("Polishing")
        return report(search, winner, silent)


def _draw(listed: Sequence[Data], count: int | None, seed: int) -> list[Samples]:
    """The samples that the search uses, with each field's sigma relative to its typical value."""
    for name, value, least in (("samples", 1 if count is None else count, 1), ("seed", seed, 0)):
        if not (isinstance(value, int | np.integer) and value >= least):
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    drawn = [item.sample(min(count or SEARCH_SAMPLES, SEARCH_SAMPLES), seed) for item in listed]
    for number, (item, part) in enumerate(zip(listed, drawn, strict=True), 1):
        where = f" in experiment {number}" if len(listed) > 1 else ""
        fewest = 10 * len(item.coords) ** 2
        for name, values in zip(item.fields, part.values.T, strict=True):
            if (have := np.count_nonzero(~np.isnan(values))) < fewest:
                raise ValueError(
                    f"Too few samples: {name!r} has {have}{where}, and {len(item.coords)} coordinates need at least "
                    f"{fewest}. Measure more points."
                )
        for name, along in zip(item.coords, part.points.T, strict=True):
            if (have := len(np.unique(along))) < 3:
                raise ValueError(f"Too few samples: {name!r} takes {have} values{where}, and at least 3 are needed.")
        if set(item.sigma) != set(listed[0].sigma):
            raise ValueError(
                f"sigma is given for {list(item.sigma)}{where}, but for {list(listed[0].sigma)} in the first."
            )
    joined = Samples.joined(drawn)
    if joined.sigma is None:
        return drawn
    typical = np.nanmedian(np.where(np.isnan(joined.values), np.nan, joined.sigma), axis=0)
    return [replace(part, sigma=part.sigma / typical) for part in drawn]
