"""Fit the data with no equation, and so choose the networks.

Two small networks race on a whole experiment: tanh, which suits fronts, and sine. Where the winner's errors are not yet
noise, the region is split in two and each half gets its own. A step costs the cube of a network's weights, so they stay
small, and their number grows with what the data contain.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch

from pdejet.backends.networks import noise
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import FittedPatch, Patch, Region, Setup, balanced, threaded
from pdejet.backends.networks.roughness import coarse_axes
from pdejet.backends.networks.solver import Solver
from pdejet.backends.networks.splitting import halves
from pdejet.data.samples import Samples, Statistics
from pdejet.problem.problem import frame_of
from pdejet.ranks import ALONE, Ranks
from pdejet.surrogates.flat import Compiled, Network
from pdejet.tuning import TUNING

FIRST_DECAY = TUNING.first_gain**-2  # Its estimate stays near that, since it is poor while a fit is young.


@dataclass(frozen=True)
class Surveyed:
    """A fitted patch, and what its errors say."""

    part: FittedPatch
    edf: float
    score: float  # −2 log likelihood, with a charge for each degree of freedom
    explained: np.ndarray  # for each measured field, how much less its misfit is than a constant's
    has_missed: bool  # whether the errors show a lack of fit that is worth more networks
    is_full: bool  # whether much of the network is in use
    drift: float  # the misfit that neighbours share, if it may be the sensors' own; or else −inf

    @property
    def is_lost(self) -> bool:
        """Whether it leaves more than it explains. The prior has then flattened it, so it is no start for a half."""
        return self.has_missed and self.explained.sum() < np.count_nonzero(self.part.patch.inverse_sigma)

    @property
    def is_silent(self) -> bool:
        return bool(silent_fields([self], len(self.explained)))

    @property
    def is_hard(self) -> bool:
        return self.has_missed or self.is_full or self.is_silent


def silent_fields(patches: Sequence[Surveyed], fields: int, ranks: Ranks = ALONE) -> list[int]:
    """The fields that the networks fit no better than one constant for each experiment does, beyond chance."""
    edf, *explained = ranks.add(sum((np.array([item.edf, *item.explained]) for item in patches), np.zeros(1 + fields)))
    return [f for f, gain in enumerate(explained) if gain < TUNING.edf_charge * edf / fields + TUNING.decisive]


@dataclass(frozen=True)
class Survey:
    setup: Setup
    solver: Solver

    def cover(self, experiments: Mapping[int, Samples]) -> list[Surveyed]:
        """This rank's share of the patches that cover these experiments. A user's surrogate gets one each."""
        ranks = self.setup.ranks
        regions = [self._region(*item) for item in list(experiments.items())[ranks.rank :: ranks.size]]
        if self.setup.surrogate:
            starts = [_started(region, self.setup.surrogate[0], self.setup.surrogate[1].cpu()) for region in regions]
            quick = self._fit(starts, most_moved=TUNING.most_moved // 2)
            hard = [start for start, fit in zip(starts, quick, strict=True) if fit.is_hard]
            return [fit for fit in quick if not fit.is_hard] + self._fit(hard, TUNING.rounds * TUNING.alternations)
        level, done = self._raced(regions), []
        for _ in range(int(math.log2(TUNING.most_parts))):
            split = threaded(lambda fit: halves(fit.part) if fit.has_missed else [], level)
            done += [fit for fit, parts in zip(level, split, strict=True) if not parts]
            wholes = [fit for fit, parts in zip(level, split, strict=True) if parts]
            level = self._fit(
                balanced([p._replace(damping=TUNING.first_damping) for ps in split for p in ps], self.setup)
            )
            level = self._retried(level, lambda i, fit: self._random_starts(fit.part.patch.region)[1])
            # A lack of fit that twice the networks hardly lessen is correlated noise.
            due = sum(fit.score - TUNING.split_gain * fit.drift for fit in wholes)
            if ranks.add(np.array([sum(fit.score for fit in level) - due], float))[0] > 0:
                return done + wholes
        return done + level

    def _raced(self, regions: Sequence[Region]) -> list[Surveyed]:
        """The network that leads after a few rounds seldom falls behind later, so it alone goes on."""
        early = self._fit([start for region in regions for start in self._random_starts(region)], TUNING.alternations)
        pairs = [sorted(early[i : i + 2], key=lambda item: item.score) for i in range(0, len(early), 2)]
        return self._retried(self._fit([leader.part for leader, _ in pairs]), lambda i, _: pairs[i][1].part)

    def _retried(self, fits: Sequence[Surveyed], other: Callable[[int, Surveyed], FittedPatch]) -> list[Surveyed]:
        """Those that have learned too little get another start, if that does better."""
        found, lost = list(fits), [i for i, fit in enumerate(fits) if fit.is_lost or fit.is_silent]
        for i, again in zip(lost, self._fit([other(i, fits[i]) for i in lost]), strict=True):
            found[i] = min(fits[i], again, key=lambda item: item.score)
        return found

    def _random_starts(self, region: Region) -> list[FittedPatch]:
        """A tanh network and a sine network. One step can move all their weights. They start near the mean."""
        generator = torch.Generator().manual_seed(self.setup.seed + (region.experiment << 16))
        axes, fields = region.inputs.shape[1], len(region.values)
        width = min(TUNING.shared_width + fields, math.isqrt(TUNING.most_moved // TUNING.depth))
        widths, starts = [axes, *[width] * TUNING.depth, fields], []
        for activation in ("tanh", "sin"):
            parts = []
            for layer, (inputs, outputs) in enumerate(pairwise(widths)):
                gain = {0: TUNING.first_gain, TUNING.depth: TUNING.first_noise}.get(layer, 1.0)
                parts.append(torch.randn(inputs * outputs, generator=generator) * gain / math.sqrt(inputs))
                parts.append(torch.zeros(outputs) if layer else torch.randn(outputs, generator=generator))
            starts.append(_started(region, Compiled(widths, activation), torch.cat(parts).float()))
        return starts

    def _fit(
        self, starts: Sequence[FittedPatch], most: int | None = None, most_moved: int | None = None
    ) -> list[Surveyed]:
        """Train in rounds, between which the noise and the prior are estimated anew, until it no longer pays.

        The patches have nothing in common, so each rank fits its own alone, and each leaves the batch when it is done.
        """
        setup, going = replace(self.setup, ranks=ALONE), dict(enumerate(starts))
        rounds: list[list[Surveyed]] = [[] for _ in starts]
        state = None
        for _ in range(most or TUNING.rounds):
            if not going:
                break
            if state is None or len(state.weights) > len(going):
                state = State.of(list(going.values()), setup, most_moved=most_moved)
            last = self.solver.minimise(state, TUNING.alternations).last
            edfs = last.normal().edfs.tolist()
            state = State.of(_reestimated(last.state, edfs), setup, most_moved=most_moved)
            for i, fit in zip(list(going), _surveyed(state, edfs), strict=True):
                rounds[i].append(fit)
                going[i] = fit.part
                if _is_done(rounds[i]):
                    del going[i]
        return [min(fits, key=lambda item: item.score) for fits in rounds]

    def _region(self, experiment: int, samples: Samples) -> Region:
        frame = frame_of([*map(Statistics.of, samples.points.T)], [*map(Statistics.of, samples.values.T)])
        scale, measured = self.setup.columns.scale, len(frame.shift)
        spread = np.maximum(np.r_[frame.spread, scale.spread[measured:]], TUNING.least_share * scale.spread)
        frame = replace(frame, shift=np.r_[frame.shift, scale.shift[measured:]], spread=spread)
        hidden = (0, 0), (0, len(spread) - measured)
        given = np.ascontiguousarray(np.pad(samples.relative().inverse_sigma, hidden).T, np.float32)
        values = frame.outputs(np.pad(samples.values, hidden, constant_values=np.nan)).nan_to_num().numpy()
        inputs = frame.inputs(samples.points).numpy()
        return Region(
            experiment, frame, inputs, values, given, noise.neighbours(inputs, given > 0), coarse_axes(inputs)
        )


def _started(region: Region, network: Network, weights: torch.Tensor) -> FittedPatch:
    inverse_sigma = np.minimum(region.given, 1 / TUNING.first_noise) / TUNING.first_noise
    return FittedPatch(Patch(region, network, inverse_sigma, FIRST_DECAY), weights.numpy(), TUNING.first_damping)


def _reestimated(state: State, edfs: list[float]) -> list[FittedPatch]:
    """The patches with the noise and the prior that the fit suggests (MacKay's evidence framework)."""
    costs, parts = state.objective.prior.costs(state.weights).tolist(), []
    for part, inverse_sigma, edf, cost in zip(state.parts(), noise.apart(state, edfs), edfs, costs, strict=True):
        decay = float(
            np.clip(edf / (cost / part.patch.decay + 1e-9), FIRST_DECAY / TUNING.backoff, FIRST_DECAY * TUNING.backoff)
        )
        parts.append(part._replace(patch=replace(part.patch, inverse_sigma=inverse_sigma, decay=decay)))
    return parts


def _surveyed(state: State, edfs: list[float]) -> list[Surveyed]:
    (correlation, pairs), squares = noise.correlations(state), state.values.errors.square().cpu().numpy()
    lacks_fit = correlation > TUNING.slight + TUNING.chance / np.sqrt(pairs)
    missed, found = lacks_fit & (correlation * noise.mean_squares(state) > TUNING.visible**2), []
    for part, run, edf, has_missed, shared in zip(
        state.parts(), state.objective.measurements.points.runs, edfs, missed, correlation, strict=True
    ):
        inverse_sigma, misfits = part.patch.inverse_sigma, squares[:, run].sum(1, dtype=float)
        logs = np.log(inverse_sigma[inverse_sigma > 0])
        score = misfits.sum() - 2 * logs.sum(dtype=float) + TUNING.edf_charge * edf / max(1 - edf / len(logs), 0.01)
        explained = np.square(part.patch.region.values * inverse_sigma).sum(1, dtype=float) - misfits
        explained, misfits = (sums[: state.objective.setup.measured] for sums in (explained, misfits))
        may_drift = part.patch.region.coarse.any() and (misfits < TUNING.most_lacking * explained).all()
        drift, is_full = shared * misfits.sum() if may_drift else -math.inf, edf > TUNING.easy * state.moved_count
        found.append(Surveyed(part, edf, score, explained, bool(has_missed), is_full, drift))
    return found


def _is_done(rounds: Sequence[Surveyed]) -> bool:
    """Whether two rounds have left only noise. One that has learned nothing yet may be on a plateau, so it goes on."""
    last, fields = rounds[-1], len(rounds[-1].explained)
    is_clean = len(rounds) > 1 and not (last.has_missed or rounds[-2].has_missed)
    return is_clean and len(silent_fields([last], fields)) < fields
