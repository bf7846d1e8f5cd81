"""How far the reported equation can be trusted: a pure function of the evidence."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

import torch
from torch import Tensor

from pdejet import ops
from pdejet.inference.evidence import Estimate, Evidence, Outcome
from pdejet.quadratic import definite
from pdejet.results.answer import Status
from pdejet.tuning import TUNING

IDENTITY = 1e-5  # a relative residual that is rounding


class Reason(Enum):
    UNDEFINED = auto()  # An active term is not finite on part of the surface.
    UNTESTED = auto()  # The sensors or frames are too few or too far apart.
    PATTERN = auto()
    UNENFORCED = auto()
    STILL = auto()  # Nothing changes.
    RIVALS = auto()
    INSEPARABLE = auto()  # The data cannot fix some unknowns.
    SECOND = auto()  # Quite other values of the unknowns fit as well.
    OTHER_VALUES = auto()
    UNFINISHED = auto()
    STALLED = auto()
    MINOR = auto()  # The equation accounts for too little of the change.
    UNSTABLE = auto()
    DOUBTFUL = auto()  # One more term gains too much for chance, and too little to be sure of.
    ROUGH = auto()
    SOUND = auto()


class Verdict(NamedTuple):
    status: Status
    reason: Reason


def judge(outcome: Outcome, estimate: Estimate, reported: Tensor, is_empty_still: bool = True) -> Verdict:
    """`reported` are the coefficients that the user gets. `is_empty_still`: whether no terms means no change."""
    mask = estimate.evidence.mask
    off = (reported - estimate.evidence.coefficients)[mask]
    distance = float(off @ torch.linalg.solve(definite(estimate.covariance), off))
    explained, instability, _, addition = estimate.leftover or (1, 0, (), 0)
    checks: list[tuple[bool, Status, Reason]] = [
        (bool(undefined_terms(estimate)), "unexplained", Reason.UNDEFINED),
        (not estimate.is_tested, "ambiguous", Reason.UNTESTED),
        (estimate.pattern_size > 0, "unexplained", Reason.PATTERN),
        (not estimate.unenforced <= TUNING.unenforced, "unexplained", Reason.UNENFORCED),
        (is_empty_still and not mask.any() and not estimate.leftover, "unexplained", Reason.STILL),
        (not explained >= TUNING.explained, "unexplained", Reason.MINOR),
        (bool(rivals(outcome)), "ambiguous", Reason.RIVALS),
        (bool(estimate.unknowns and estimate.unknowns.loose), "ambiguous", Reason.INSEPARABLE),
        (bool(estimate.unknowns and estimate.unknowns.second), "ambiguous", Reason.SECOND),
        (not distance <= TUNING.other_values + len(off), "ambiguous", Reason.OTHER_VALUES),
        (outcome.unfinished, "ambiguous", Reason.UNFINISHED),
        (estimate.stalled, "ambiguous", Reason.STALLED),
        (not instability <= TUNING.unstable, "ambiguous", Reason.UNSTABLE),
        (not addition <= 1, "ambiguous", Reason.DOUBTFUL),
        (estimate.leftover is not None, "approximate", Reason.ROUGH),
    ]
    return next((Verdict(status, reason) for fails, status, reason in checks if fails), Verdict("found", Reason.SOUND))


def undefined_terms(estimate: Estimate) -> list[int]:
    """The active columns that are undefined on more than the rim of the surface."""
    active = estimate.evidence.mask.any(0)
    return [column for column, share in estimate.undefined.items() if active[column] and share > TUNING.undefined]


def rivals(outcome: Outcome) -> list[Evidence]:
    """The other equations that the data cannot rule out, best first. One that only adds terms must do better.

    They are compared with the winner before its last training, since they had none. An abandoned refit counts with
    the cost that it had reached.
    """
    winner, prices = outcome.winner, outcome.prices

    def is_close(other: Evidence) -> bool:
        # What the networks could not enforce is their own shortcoming, and blurs the comparison. Between terms that
        # are all but proportional, it is the only difference.
        own = winner.violation
        strain = own + min(other.violation, TUNING.strain_cap * own + TUNING.strain_floor)
        slack = strain if are_twins(winner, other) else TUNING.strain_noise * strain**0.5
        gap = other.cost + own - strain - winner.misfit - winner.extra + min(2 * (other.edf - winner.edf), 0)
        gap += prices.charge(other.mask) - prices.charge(winner.mask)
        slack += other.blur * bool((winner.mask & ~other.mask).any() and (other.mask & ~winner.mask).any())
        return gap < TUNING.tie + slack + TUNING.pattern_blur * outcome.pattern

    def only_adds(other: Evidence) -> bool:
        """To its terms, or to others that they are sums of."""
        return not (winner.mask & ~other.mask).any() or (
            other.size > winner.size and are_twins(winner, other, IDENTITY)
        )

    others = [e for e in outcome.others if is_close(e) and (not only_adds(e) or prices.score(e) < prices.score(winner))]
    return sorted(others, key=prices.score)


def are_twins(one: Evidence, other: Evidence, within: float = TUNING.twin) -> bool:
    """Whether, on either surface, the other's terms reproduce each term of the one that it lacks."""
    equations, lacking = (one.mask & ~other.mask).nonzero().T.contiguous()
    return any(
        (ops.solve(gram, other.mask[equations], lacking)[1] < within**2 * gram.diagonal()[lacking]).all()
        for gram in (one.gram, other.gram)
        if gram is not None
    )
