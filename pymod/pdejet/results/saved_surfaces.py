"""The networks, splines and samples in a .pdejet file: the part of it that needs torch."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import nn

from pdejet.data.samples import Samples
from pdejet.problem.columns import Frame
from pdejet.results.surface import Piece, Saved, Splines, Surface, Traces
from pdejet.surrogates.flat import Autograd, Compiled
from pdejet.surrogates.networks import Perceptron

Arrays = dict[str, np.ndarray]


def described(surfaces: Sequence[Surface], arrays: Arrays) -> dict[str, Any]:
    """Their entries in the file's description. Their arrays are added to `arrays`."""
    pieces = []
    for e, surface in enumerate(surfaces):
        arrays |= {f"{e}/points": surface.samples.points, f"{e}/values": surface.samples.values}
        arrays |= {} if surface.samples.sigma is None else {f"{e}/sigma": surface.samples.sigma}
        pieces.append([_describe(piece, f"{e}/{p}", arrays) for p, piece in enumerate(surface.pieces)])
    return {
        "surfaces": pieces,
        "extents": [surface.extent and _listed(surface.extent) for surface in surfaces],
        "hidden": [s.hidden and _describe(s.hidden, f"{e}/hidden", arrays) for e, s in enumerate(surfaces)],
    }


def restored(description: dict[str, Any], arrays: Arrays) -> list[Surface]:
    lists = (description.get(name, ()) for name in ("surfaces", "extents", "hidden"))
    return [
        Surface(
            [_piece(entry, f"{e}/{p}", arrays) for p, entry in enumerate(entries)],
            Samples(arrays[f"{e}/points"], arrays[f"{e}/values"], arrays.get(f"{e}/sigma")),
            extent and _frame(extent),
            hidden and _piece(hidden, f"{e}/hidden", arrays),
        )
        for e, (entries, extent, hidden) in enumerate(zip_longest(*lists))
    ]


def with_module(surfaces: Sequence[Surface], surrogate: nn.Module) -> list[Surface]:
    """With the saved weights in copies of the user's module."""
    return [replace(surface, pieces=[_revived(piece, surrogate) for piece in surface.pieces]) for surface in surfaces]


def _listed(frame: Frame) -> dict[str, list[float]]:
    return {name: values.tolist() for name, values in asdict(frame).items()}


def _frame(listed: dict[str, list[float]]) -> Frame:
    return Frame(**{name: np.array(values) for name, values in listed.items()})


def _describe(piece: Piece, key: str, arrays: Arrays) -> dict[str, Any]:
    arrays[f"{key}/weights"] = piece.weights.numpy()
    frame = _listed(piece.frame)
    if isinstance(piece.network, Compiled):
        return {"frame": frame, **asdict(piece.network)}
    if isinstance(piece.network, Traces):
        for f, curve in enumerate(piece.network.curves):
            arrays |= {f"{key}/knots/{f}": curve.x, f"{key}/polynomials/{f}": curve.c}
        return {"frame": frame, "traces": len(piece.network.curves)}
    if isinstance(piece.network, Splines):
        arrays |= {f"{key}/knots/{axis}": knots for axis, knots in enumerate(piece.network.knots)}
        return {"frame": frame, "degrees": list(piece.network.degrees)}
    network: Any = piece.network
    if isinstance(network, Autograd):
        network = Saved(type(network.module).__name__, network.module.state_dict(), list(network.shapes))
    name, state, trained = network
    arrays |= {f"{key}/state/{entry}": tensor.numpy() for entry, tensor in state.items()}
    return {"frame": frame, "module": name, "state": list(state), "trained": trained}


def _piece(entry: dict[str, Any], key: str, arrays: Arrays) -> Piece:
    frame = _frame(entry["frame"])
    weights = torch.from_numpy(arrays[f"{key}/weights"])
    if "traces" in entry:
        from scipy.interpolate import PPoly

        curves = [PPoly(arrays[f"{key}/polynomials/{f}"], arrays[f"{key}/knots/{f}"]) for f in range(entry["traces"])]
        return Piece(frame, Traces(curves), weights)
    if "degrees" in entry:
        knots = [arrays[f"{key}/knots/{axis}"] for axis in range(len(entry["degrees"]))]
        return Piece(frame, Splines(knots, entry["degrees"]), weights)
    if "module" not in entry:
        return Piece(frame, Compiled(entry["widths"], entry["activation"]), weights)
    state = {name: torch.from_numpy(arrays[f"{key}/state/{name}"]) for name in entry["state"]}
    return Piece(frame, Saved(entry["module"], state, entry.get("trained")), weights)


def _revived(piece: Piece, surrogate: nn.Module) -> Piece:
    if not isinstance(piece.network, Saved):
        return piece
    module, trained = deepcopy(surrogate).cpu(), piece.network.trained
    if isinstance(module, Perceptron) and not module.widths:
        module.build(len(piece.frame.centre), len(piece.frame.shift), torch.Generator())
    for name, parameter in module.named_parameters():
        parameter.requires_grad_(parameter.requires_grad if trained is None else name in trained)
    try:
        module.load_state_dict(piece.network.state)
    except RuntimeError as error:
        raise ValueError(f"surrogate must be built like the saved {piece.network.name}: {error}") from error
    return Piece(piece.frame, Autograd(module), piece.weights)
