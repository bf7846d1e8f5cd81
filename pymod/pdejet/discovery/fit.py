"""The other job: from measurements and an equation to its unknowns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from pdejet import ops
from pdejet.data.container import Data
from pdejet.discovery.job import Job
from pdejet.discovery.models import plain_equations
from pdejet.discovery.resolution import resolved
from pdejet.errors.noise import Noise
from pdejet.problem.library import Library
from pdejet.problem.posed import Posed, checked_given
from pdejet.problem.problem import experiments
from pdejet.problem.stated import Stated
from pdejet.problem.terms import Names, require_whole_laplacian
from pdejet.results.answer import Alternative
from pdejet.results.result import Result


@torch.inference_mode(False)
@ops.sharing_cores()
def fit(
    data: Data | Sequence[Data],
    model: str | Sequence[str] | Alternative,
    *,
    given: Mapping[str, Any] | None = None,
    hidden: Sequence[str] = (),
    library: Library | None = None,
    each: Sequence[str] = (),
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    guess: Mapping[str, Any] | None = None,
    noise: Noise = None,
    time_limit: float | None = None,
    backend: str | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: bool | None = None,
) -> Result:
    """Fit the unknowns of a given equation, and say whether it holds.

    model: an equation such as "u_t = D*lap(u) + r*u*(1 - u/K)", or several statements: as lines, as a list, or
        between semicolons. Besides equations, those are conditions ("c = 0 at t = 0", "c_x = 0 at x = inf", "periodic
        in x"), jumps ("A += dose at t = 0, 12"), and observations or named expressions ("y = f + b"). Every name that
        the data lack is an unknown number, or with arguments, as in D(x), an unknown smooth function. A field with an
        equation and no data is hidden, and one with data and no equation is an input. Or one of a result's
        `alternatives`, whose coefficients become the unknowns c1, c2 and so on.
    given: values of names. Each is a number, or a list by experiment of numbers and names of unknowns.
    hidden: the fields that were not measured and have no equation of their own, such as a pressure.
    library: the terms that an equation which ends with "+ ..." may gain.
    each: the unknowns that have a value of their own in each experiment.
    bounds: (low, high) for any unknown number, with None for an open end.
    guess: a value to try first, for any unknown; or the rough size of a hidden field. None is needed.

    The rest is as for `discover`, except that there is no checkpoint, and that `backend` may also be "shooting". The
    values are in `Result.parameters`.

    The time of a start may be an unknown. A jump at the start follows the conditions there. Without its ends, a ring is
    one step longer than the samples' range, unless their two ends read the same. In a stated problem, a `step` of a
    field is smoothed, and a far edge lies at least 300 times the samples' span away.
    """
    if isinstance(model, Alternative):
        first = experiments(data)[0]
        guess, model = {**model.parameters, **(guess or {})}, model.model([*first.coords, *first.fields])
    texts = [model] if isinstance(model, str) else model
    if not isinstance(texts, Sequence) or not texts:
        raise TypeError(f"model must be an equation such as 'u_t = D*u_xx', or a list of them, not {model!r}.")
    for name, option in (("given", given), ("bounds", bounds), ("guess", guess)):
        if not isinstance(option, Mapping | None):
            raise TypeError(f"{name} must be a dict by the unknowns' names, not {option!r}.")
    each, hidden = (
        _listed("each", each, "the unknowns' names, such as ['k']"),
        _listed("hidden", hidden, "names, such as ['p']"),
    )
    if not isinstance(library, Library | None):
        raise TypeError(f"library must be a pdejet.Library, not {library!r}.")
    runs = experiments(data)
    values, names = checked_given(given or {}, len(runs)), Names.of(runs[0])
    if taken := [name for name in hidden if name in (*names.axes, *names.fields) or not name.isidentifier()]:
        raise ValueError(f"hidden names {taken[0]!r}, which is in the data or is no plain name. Leave it out.")
    require_whole_laplacian(names, repr(texts))
    names = names.bare([*names.fields, *hidden])
    is_shot = backend == "shooting" and len(names.space) < 2
    equations = None if is_shot else plain_equations(texts, names, values)
    job = Job(runs, noise, time_limit, samples, seed, device, progress, backend, is_lenient=equations is None)
    options = job.summaries, each, bounds or {}, guess or {}

    def refined(refinements: int) -> Stated:
        if equations is None:
            return Posed(runs, texts, *options, values, library, hidden, refinements)
        return Stated(runs, equations, *options, hidden, refinements)

    problem = refined(0)
    if library and not (isinstance(problem, Posed) and any(item.is_open for item in problem.formulation.statements)):
        raise ValueError(
            "A library is searched only for an equation that ends with '+ ...'. Add that, or leave it out."
        )
    plan = job.plan(problem)
    return job.result(plan, partial(resolved, plan, refined), job.settings(problem, {}))


def _listed(option: str, names: Sequence[str], wanted: str) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, Collection) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{option} must be a list of {wanted}, not {names!r}.")
    return list(dict.fromkeys(listed))
