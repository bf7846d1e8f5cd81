"""Pass refitted candidates between ranks that hold the same patches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pdejet.discovery.candidate import Candidate
from pdejet.team import Team


def exchanged(own: Candidate | None, started: Sequence[tuple[Candidate, Tensor]], team: Team) -> list[Candidate]:
    """The candidate of each rank that had one. `started` gives the origin and the mask of each."""
    if team.size == 1:
        return [] if own is None else [own]
    parts = [] if own is None else [part.detach().cpu().double().flatten().numpy() for part in _parts(own)]
    sizes, contents = (
        team.gather(np.array(list(map(len, parts)), int)),
        team.gather(np.concatenate([np.empty(0), *parts])),
    )
    return [
        _rebuilt(origin, mask, torch.from_numpy(content).split(size.tolist()))
        for (origin, mask), size, content in zip(started, sizes, contents, strict=False)
    ]


def _parts(candidate: Candidate) -> list[Tensor]:
    fit = candidate.fit
    assert fit.equation is not None
    parts = [torch.tensor([candidate.freedom, *fit.damping], dtype=torch.float64), fit.equation.stiffness]
    for state in fit.states:
        parts += [state.weights, *state.patch.collocation]
    return [*parts, *(candidate.quadratic or ())]


def _rebuilt(origin: Candidate, mask: Tensor, parts: Sequence[Tensor]) -> Candidate:
    numbers, stiffness, *rest = parts
    fit, taken = origin.fit.fork(), iter(rest)
    assert fit.equation is not None
    freedom, *fit.damping = numbers.tolist()
    fit.states = []
    for state in origin.fit.states:
        weights, nodes, shares = (next(taken).to(like) for like in (state.weights, *state.patch.collocation))
        fit.states.append(replace(state.patch, nodes=nodes.view(len(shares), -1), shares=shares).at(weights))
    fit.constrain(replace(fit.equation, mask=mask, stiffness=stiffness))
    quadratic = [
        (hessian.view(len(descent), len(descent)), descent) for hessian, descent in zip(taken, taken, strict=True)
    ]
    return Candidate(origin.problem, fit, freedom, quadratic[0] if quadratic else None)
