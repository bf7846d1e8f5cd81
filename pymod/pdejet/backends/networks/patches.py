"""Patches: regions of an experiment that each have a small network, and how they are spread over threads and ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pdejet import ops
from pdejet.backends.networks.support import spread_over
from pdejet.errors.limits import Limits
from pdejet.errors.noise import Noise
from pdejet.problem.columns import Columns, Frame
from pdejet.ranks import ALONE, Ranks
from pdejet.results.surface import Piece
from pdejet.surrogates.flat import Compiled, Network
from pdejet.tuning import TUNING

A = TypeVar("A")
B = TypeVar("B")
CPU = torch.device("cpu")


@dataclass
class Counter:
    steps: int = 0


@dataclass(frozen=True)
class Setup:
    """What all patches of a problem share."""

    columns: Columns
    experiments: int = 1
    seed: int = 0
    device: torch.device = CPU
    ranks: Ranks = ALONE
    # A user's network and its first weights. The prior draws it to those, not to 0, and it is never split.
    surrogate: tuple[Network, Tensor] | None = None
    noise: Noise = None
    # These three are in units of the fields' spreads, and by the number of the field.
    limits: dict[int, Limits] = field(default_factory=dict)
    sigmas: np.ndarray | None = None  # (experiments, fields): the typical one that was given, or else 1
    barred: frozenset[int] = frozenset()  # those whose sigmas are error bars
    hidden: int = 0  # how many of the fields, which come last, were not measured
    widths: np.ndarray | float = 0.0  # of the window that each sample is a mean over
    counter: Counter = field(default_factory=Counter)  # of the solver's steps, which seeds the draws in each

    @property
    def measured(self) -> int:
        return len(self.columns.names.fields) - self.hidden

    def sent(self, tensor: Tensor) -> Tensor:
        """Copy a tensor to the device without blocking, which would wait for all that the device has queued."""
        return tensor.to(self.device, non_blocking=True)


@dataclass(frozen=True, eq=False)
class Region:
    """The samples in one box, in float32 and the units of `frame`, in random order."""

    experiment: int
    frame: Frame
    inputs: np.ndarray  # (samples, axes)
    values: np.ndarray  # (fields, samples), and 0 where not measured
    given: np.ndarray  # like values: 1 / the given sigma, and 0 where not measured
    neighbours: np.ndarray  # (fields, samples, few): near samples of the same field, nearest first
    coarse: np.ndarray  # bool (axes): those on which the whole experiment has few levels

    @property
    def pool(self) -> tuple[np.ndarray, float]:
        """Many evenly spread points among the samples, and the share of the box that they stand for."""
        if "_pool" not in vars(self):  # Before Python 3.12, `cached_property` lets only one thread in at a time.
            axes = self.inputs.shape[1]
            count = TUNING.usual_weights if axes == 1 else TUNING.pool_in_space
            points, filled = spread_over(self.inputs, count, np.random.default_rng(len(self.inputs)))
            vars(self)["_pool"] = points.astype(np.float32), filled
        return vars(self)["_pool"]


class EnforcedPoints(NamedTuple):
    """The points of a region's pool at which the equation is enforced."""

    chosen: np.ndarray
    chances: np.ndarray  # with which each was drawn
    need: np.ndarray  # of every point of the pool, averaged over the draws so far
    draws: int = 1  # how many there have been


@dataclass(frozen=True, eq=False)
class Patch:
    """A region, its network, and that network's part of the problem."""

    region: Region
    network: Network
    inverse_sigma: np.ndarray  # like the values: 1 / the estimated noise
    decay: float  # The prior costs decay · |weights|².
    collocation: EnforcedPoints | None = None


class FittedPatch(NamedTuple):
    """A patch, and how far the solver has got with it."""

    patch: Patch
    weights: np.ndarray
    damping: float


def threaded(function: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """Map a function over threads. It suits work in NumPy and SciPy, which release the interpreter."""
    items = list(items)
    if (workers := min(ops.thread_count(), len(items))) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, items))


def balanced(parts: Sequence[FittedPatch], setup: Setup) -> list[FittedPatch]:
    """This rank's patches, once the ranks with too many have passed some on."""
    ranks = setup.ranks
    counts = np.concatenate(ranks.gather(np.array([len(parts)])))
    fair = np.full(ranks.size, counts.sum() // ranks.size)
    fair[np.argsort(-counts, kind="stable")[: counts.sum() % ranks.size]] += 1
    spare = ranks.collect([[*_packed_piece(item), *_packed_rest(item)] for item in parts[fair[ranks.rank] :]])
    ends = np.cumsum([0, *np.maximum(fair - counts, 0)])
    return [*parts[: fair[ranks.rank]], *(_fitted(a, setup) for a in spare[ends[ranks.rank] : ends[ranks.rank + 1]])]


def pieces(parts: Sequence[FittedPatch], setup: Setup) -> list[list[Piece]]:
    """For each experiment, the networks of all ranks."""
    found: list[list[Piece]] = [[] for _ in range(setup.experiments)]
    for arrays in setup.ranks.collect([_packed_piece(item) for item in parts]):
        experiment, frame, network, weights = _piece(arrays, setup)
        found[experiment].append(Piece.on_cpu(frame, network, torch.from_numpy(weights)))
    return found


def _packed_piece(item: FittedPatch) -> list[np.ndarray]:
    region, network = item.patch.region, item.patch.network
    shape = [network.activation == "sin", *network.widths] if isinstance(network, Compiled) else []
    return [np.array([region.experiment, *shape]), *vars(region.frame).values(), item.weights]


def _piece(arrays: Sequence[np.ndarray], setup: Setup) -> tuple[int, Frame, Network, np.ndarray]:
    experiment, *shape = arrays[0].tolist()
    network = setup.surrogate[0] if setup.surrogate else Compiled(shape[1:], "sin" if shape[0] else "tanh")
    return experiment, Frame(*arrays[1:5]), network, arrays[5]


def _packed_rest(item: FittedPatch) -> list[np.ndarray]:
    patch, region = item.patch, item.patch.region
    samples = region.inputs, region.values, region.given, region.neighbours, region.coarse
    return [
        *samples,
        patch.inverse_sigma,
        np.array([patch.decay, item.damping]),
        *map(np.asarray, patch.collocation or ()),
    ]


def _fitted(arrays: Sequence[np.ndarray], setup: Setup) -> FittedPatch:
    experiment, frame, network, weights = _piece(arrays, setup)
    inverse_sigma, (decay, damping), *drawn = arrays[11:]
    region = Region(experiment, frame, *arrays[6:11])
    collocation = EnforcedPoints(drawn[0], drawn[1], drawn[2], int(drawn[3])) if drawn else None
    return FittedPatch(Patch(region, network, inverse_sigma, float(decay), collocation), weights, float(damping))
