"""Which random effects the readings have, how large they are, and what to call them.

A false term can absorb an instrument's errors, and an instrument's errors can hide a true term. So the terms and the
sizes are chosen together, in the problem linearised at a fit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pdejet.backends.splines.space.effects import DRIFT, FASTER, GAIN, KINDS, OF_SENSORS, PROCESS, Loadings
from pdejet.errors.effects import Effects, Posterior
from pdejet.inference.evidence import Choices
from pdejet.inference.proposals import propose
from pdejet.problem.columns import Columns
from pdejet.quadratic import Quadratic, Subspace
from pdejet.tuning import TUNING

NAMES = "an offset for each frame", "an offset for each position", "a gain for each frame", "a gain for each position"
SHARED, FORCE = "noise that neighbours share", "process noise (a force that the equation lacks)"


@dataclass(frozen=True)
class Instrument:
    """levels (fields): of the noise, beside the variance of a reading. Errors that are correlated over less than the
    fastest drift act as so much more independent noise.
    mask: the terms that go best with these errors.
    addition: the most that one term would gain on the fitted ones, with the errors estimated anew.
    """

    effects: Effects
    basis: np.ndarray
    best: Posterior
    levels: np.ndarray
    places: np.ndarray
    mask: Tensor
    addition: float

    @property
    def sizes(self) -> np.ndarray:
        """A few sensors can hide their offsets and gains in the fit, so any errors are allowed some of those."""
        kinds = np.arange(self.effects.count) % KINDS
        return np.maximum(self.best.sizes, TUNING.least_calibration * np.isin(kinds, OF_SENSORS))

    @property
    def has_process_noise(self) -> bool:
        return bool(self.sizes[np.arange(self.effects.count) % KINDS >= PROCESS].any())

    def causes(self, columns: Columns) -> list[str]:
        """The kinds of error that there is evidence of, the strongest first."""
        kinds, found = np.arange(self.effects.count) % KINDS, []
        kinds = kinds.clip(max=DRIFT) + (kinds >= PROCESS)
        deviance = self.effects.posterior(self.basis, self.best.sizes).deviance
        for kind, name in enumerate([*NAMES, SHARED, FORCE]):
            if not self.best.sizes[kinds == kind].any():
                continue
            loss = self.effects.likeliest(self.basis, self.best.sizes * (kinds != kind)).deviance - deviance
            if loss > TUNING.tie:
                found.append((loss, name + (self._standing_out(kind, columns) if "position" in name else "")))
        names = [name for _, name in sorted(found, reverse=True)]
        return names if SHARED in names or (names and self.levels.max() == 1) else [*names, SHARED]

    def _standing_out(self, kind: int, columns: Columns) -> str:
        """A remark on the one sensor that is off, if any. With a size for each, sound sensors get none."""
        kinds, count = np.concatenate(self.effects.kinds), self.effects.count
        at = np.flatnonzero(kinds % KINDS == kind)
        if len(at) < TUNING.neighbours:
            return ""
        apart = kinds.copy()
        apart[at] = count + np.arange(len(at))
        cuts = np.cumsum([len(part) for part in self.effects.kinds])[:-1]
        effects = Effects(self.effects.grams, np.split(apart, cuts), count + len(at))
        found = effects.likeliest(self.basis, np.concatenate([self.best.sizes, self.best.sizes[kinds[at]]]))
        *_, second, first = np.argsort(sizes := found.sizes[count:])
        if not sizes[first] > max(TUNING.standing_out * sizes[second], TUNING.least_calibration):
            return ""
        value, field, names, scale = (
            found.amplitudes[at[first]],
            kinds[at[first]] // KINDS,
            columns.names,
            columns.scale,
        )
        place = self.places[at[first]] * scale.half[1] + scale.centre[1]
        size = f"{abs(value) * scale.spread[field]:.2g}" if kind < GAIN else f"{abs(value):.0%}"
        of = f" of {names.fields[field]}" if len(names.fields) > 1 else ""
        return f" (the sensor{of} at {names.axes[1]} = {place:.4g} reads {size} {'high' if value > 0 else 'low'})"


def noise_levels(grams: Sequence[np.ndarray], loadings: Sequence[Loadings], fields: int) -> np.ndarray:
    """For each field, the errors' power along the faster drifts over independent noise's; 1 if it may be chance."""
    sums = np.zeros((3, fields * KINDS))
    for gram, part in zip(grams, loadings, strict=True):
        shown, due = np.square(gram[0, -len(part.kinds) :]), gram.diagonal()[-len(part.kinds) :]
        weights = (part.kinds % KINDS == FASTER) / part.square.diagonal().clip(1e-300)
        sums += [
            np.bincount(part.kinds, row, sums.shape[1])
            for row in (shown * weights, due * weights, (due * weights) ** 2)
        ]
    shown, due, squares = sums[:, FASTER::KINDS]
    return np.where(shown > due + TUNING.chance * np.sqrt(2 * squares), shown / due.clip(1e-300), 1)


def _likeliest(effects: Effects, basis: np.ndarray, start: np.ndarray, price: float) -> Posterior:
    """Process noise can imitate any term, so it pays a term's price, which its deviance then holds."""
    forced, is_instrument = effects.likeliest(basis, start), np.arange(effects.count) % KINDS < PROCESS
    if not forced.sizes[~is_instrument].any():
        return forced
    forced, plain = (
        forced._replace(deviance=forced.deviance + price),
        effects.posterior(basis, forced.sizes * is_instrument),
    )
    if plain.deviance > forced.deviance:
        plain = effects.likeliest(basis, start * is_instrument)
    return min(plain, forced, key=lambda posterior: posterior.deviance)


def chosen(
    grams: Sequence[np.ndarray],
    loadings: Sequence[Loadings],
    levels: np.ndarray,
    choices: Choices,
    coefficients: Tensor,
    mask: Tensor,
    price: float | None,
) -> tuple[Instrument, bool]:
    """The likeliest errors; and whether they clearly beat independent noise, which no other terms make the better.

    grams: by the allowed coefficients, and then by the amplitudes.
    price: that of a term, or None if the terms in the mask must stay.
    """
    allowed, count = choices.allowed, len(levels) * KINDS
    if price is not None:  # From no terms at all, so that any may be left out.
        grams, now = [gram.copy() for gram in grams], coefficients[allowed].numpy()
        for gram in grams:
            gram[0] += now @ gram[1 : 1 + len(now)]
            gram[:, 0] += gram[:, 1 : 1 + len(now)] @ now
    effects = Effects(grams, [part.kinds for part in loadings], count)
    start = (TUNING.most_lacking * TUNING.least_calibration) ** 0.5 * (np.arange(count) % KINDS != FASTER)

    def basis(terms: Tensor) -> np.ndarray:
        if isinstance(choices.subspace, Subspace):
            return choices.subspace.basis[allowed].numpy()
        return np.eye(int(allowed.sum()))[:, terms[allowed].numpy()]

    def charged(posterior: Posterior, terms: Tensor) -> float:
        return posterior.deviance + float(terms.sum(0).double() @ ((price or 0) + choices.complexity))

    tried: dict[bytes, tuple[Posterior, Tensor]] = {}

    def likeliest(terms: Tensor) -> Posterior:
        if (key := terms.numpy().tobytes()) not in tried:
            tried[key] = _likeliest(effects, basis(terms), start, price or TUNING.tie), terms
        return tried[key][0]

    fitted, addition = likeliest(mask), 0.0
    for posterior in () if price is None else (fitted, effects.posterior(basis(mask), start)):
        quadratic = Quadratic(torch.from_numpy(posterior.gram[1:, 1:]), torch.from_numpy(posterior.gram[0, 1:]))
        proposed = propose(choices, mask, 0 * coefficients, quadratic)
        proposed.sort(key=lambda item: item[0] + charged(posterior, item[1]))
        longer = [terms for _, terms in proposed if (terms >= mask).all() and terms.sum() == mask.sum() + 1]
        addition = max([addition, *(fitted.deviance - likeliest(terms).deviance for terms in longer[:1])])
        for _, terms in proposed[: TUNING.most_starts]:
            likeliest(terms)
    best, terms = min(tried.values(), key=lambda item: charged(*item))
    plain = min(charged(effects.posterior(basis(other), 0 * start), other) for _, other in tried.values())
    gain = effects.posterior(basis(terms), 0 * start).deviance - best.deviance
    places = np.concatenate([part.places for part in loadings])
    is_better = gain > TUNING.decisive and plain + TUNING.tie > charged(best, terms)
    return Instrument(effects, basis(terms), best, levels, places, terms, addition), is_better
