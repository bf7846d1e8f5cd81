"""Fit the data with no equation, and so choose the networks.

One small network is tried on a whole experiment: tanh, which suits fronts, and if that is hard, sine. Where its errors
are not yet noise, the region is cut in two and each half gets its own. Small networks make Gauss-Newton steps cheap,
and their number grows with what the data contain.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pdejet.data.samples import Samples, Statistics
from pdejet.discovery import noise
from pdejet.discovery.cutting import halves
from pdejet.discovery.watch import Watch
from pdejet.library.columns import Columns
from pdejet.library.problem import frame_of
from pdejet.surrogates.flat import Compiled, Network, flatten
from pdejet.training.gauss_newton import GaussNewton
from pdejet.training.loop import train
from pdejet.training.patch import MOST_MOVED, Patch, State

ROUNDS, ROUND_STEPS = 8, 3
EASY = 0.18  # the share of a network's moved weights in use, below which no stronger fit is tried
DEEPEST = 6  # cuts
DECAY_RANGE = (0.05, 2.0)


@dataclass
class Surveyed:
    """A fitted patch, and how many parameters its samples determine."""

    state: State
    freedom: float

    @property
    def score(self) -> float:
        """−2 log likelihood, with a charge for each parameter determined."""
        precision = self.state.patch.precision
        precision = precision[precision > 0].double()
        charge = 3 * self.freedom / max(1 - self.freedom / len(precision), 0.01)
        return self.state.misfit - 2 * float(precision.log().sum()) + charge

    @property
    def has_missed(self) -> bool:
        """Whether the errors hold a pattern that is worth more networks."""
        alike, pairs = noise.correlation(self.state)
        return alike > 0.02 + 4 / math.sqrt(pairs) and alike * noise.mean_square(self.state) > (3 * noise.FLOOR) ** 2

    @property
    def is_hard(self) -> bool:
        return self.has_missed or bool(silent_fields([self])) or self.freedom > EASY * self.state.moved_count


def silent_fields(surveyed: Sequence[Surveyed]) -> list[int]:
    """The fields that the networks fit no better than one constant for each experiment does, beyond chance."""
    states = [item.state for item in surveyed]
    gains = [((s.patch.values * s.patch.precision).square() - s.errors.square()).sum(1) for s in states]
    explained = torch.stack(gains).sum(0)
    chance = 2.5 * sum(item.freedom for item in surveyed) / len(explained) + 10
    return [f for f, gain in enumerate(explained.tolist()) if gain < chance]


class Survey:
    def __init__(self, columns: Columns, seed: int, device: torch.device, watch: Watch) -> None:
        self.columns, self.device, self.watch = columns, device, watch
        self.generator = torch.Generator().manual_seed(seed)

    def cover(self, experiment: int, samples: Samples, surrogate: nn.Module | None = None) -> list[Surveyed]:
        """Patches that cover one experiment. With a built `surrogate`, a single one that starts from its weights."""
        if surrogate is not None:
            network, weights = flatten(surrogate)
            patch = replace(self._patch(experiment, samples, network), anchor=weights)
            fit = self._fit(replace(patch, most_moved=MOST_MOVED // 2).at(weights))
            return [self._fit(patch.at(weights), 3 * ROUNDS) if fit.is_hard else fit]
        axes, fields = samples.points.shape[1], samples.values.shape[1]
        widths = [axes, *[12 + 3 * max(axes - 2, 0) + 2 * min(fields - 1, 4) - 2 * (axes == 1)] * 4, fields]
        patch = self._patch(experiment, samples, Compiled(widths, "tanh"))
        fit = self._fit(patch.at(self._first_weights(widths)))
        if fit.is_hard:
            waves = replace(patch, network=Compiled(widths, "sin")).at(self._first_weights(widths))
            fit = min(fit, self._fit(waves), key=lambda item: item.score)
        return self._refine(fit, 0)

    def _refine(self, fit: Surveyed, depth: int) -> list[Surveyed]:
        parts = halves(fit.state) if depth < DEEPEST and fit.has_missed else []
        return [leaf for part in parts for leaf in self._refine(self._fit(part), depth + 1)] or [fit]

    def _first_weights(self, widths: list[int]) -> Tensor:
        parts = []
        for layer, (inputs, outputs) in enumerate(pairwise(widths)):
            gain = 2.0 if layer == 0 else 0.3 if layer == len(widths) - 2 else 1.0
            parts.append(torch.randn(inputs * outputs, generator=self.generator) * gain / math.sqrt(inputs))
            parts.append(torch.randn(outputs, generator=self.generator) * (0.1 if layer else 1.0))
        return torch.cat(parts).to(self.device, torch.float32)

    def _fit(self, state: State, most: int = ROUNDS) -> Surveyed:
        """Train in rounds, between which the noise and the prior are estimated anew, until it no longer pays.

        A fit that has learned nothing yet may be on a plateau, so it goes on.
        """
        fit = GaussNewton([state], journal=self.watch.journal)
        rounds: list[Surveyed] = []
        for _ in range(most):
            train(fit, ROUND_STEPS, [self.watch])
            freedom, weights = fit.blocks[0].freedom(), fit.states[0].weights
            decay = float(np.clip(freedom / (float(state.patch.stray(weights).square().sum()) + 1e-9), *DECAY_RANGE))
            fit.repatch([replace(noise.reweighted(fit.states, freedom)[0], decay=decay)])
            rounds.append(Surveyed(fit.states[0], freedom))
            stalled = len(rounds) >= 3 and rounds[-1].score > rounds[-2].score - 5
            if stalled and not rounds[-1].has_missed and len(silent_fields(rounds[-1:])) < len(state.errors):
                break
        return min(rounds, key=lambda item: item.score)

    def _patch(self, experiment: int, samples: Samples, network: Network) -> Patch:
        frame = frame_of([*map(Statistics.of, samples.points.T)], [*map(Statistics.of, samples.values.T)])
        frame = replace(frame, spread=np.maximum(frame.spread, 0.1 * self.columns.scale.spread))
        trust = np.where(np.isnan(samples.values), 0.0, 1.0 if samples.sigma is None else 1 / samples.sigma)
        given = torch.from_numpy(trust.T).float().contiguous().to(self.device)
        inputs = frame.inputs(samples.points).to(self.device)
        return Patch(
            experiment=experiment,
            frame=frame,
            network=network,
            columns=self.columns,
            inputs=inputs,
            neighbours=noise.neighbours(inputs, given),
            values=frame.outputs(samples.values).nan_to_num().to(self.device),
            trust=given,
            precision=3 * given.clamp(max=3),
            decay=0.3,
        )
