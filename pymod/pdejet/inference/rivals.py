"""Which other equations the data cannot rule out."""

from __future__ import annotations

from pdejet import ops
from pdejet.inference.evidence import Evidence, Outcome
from pdejet.quadratic import squares
from pdejet.tuning import TUNING

IDENTITY = 1e-5  # a relative residual that is rounding


def rivals(outcome: Outcome) -> list[Evidence]:
    """The other equations that the data cannot rule out, best first. One that only adds terms must do better.

    They are compared with the winner before its last training, since they had none. An abandoned refit counts with
    the cost that it had reached.
    """
    winner, prices = outcome.winner, outcome.prices
    # What is counted for errors that have a model raises the price of a term, and blurs no comparison.
    unmodelled = max(outcome.lack_of_fit - TUNING.modelled_lack_of_fit, 0)

    def is_close(other: Evidence) -> bool:
        # What the networks could not enforce is their own shortcoming, and blurs the comparison. Between terms that
        # are all but proportional, it is the only difference.
        forgiven = winner.penalty + min(other.penalty, TUNING.forgiven_penalty * winner.penalty + TUNING.decisive)
        slack = forgiven if are_collinear(winner, other) else (2 * forgiven) ** 0.5
        gap = (
            other.cost + winner.penalty - forgiven - winner.misfit - winner.extra + min(2 * (other.edf - winner.edf), 0)
        )
        gap += prices.charge(other.mask) - prices.charge(winner.mask)
        if (winner.mask & ~other.mask).any() and (other.mask & ~winner.mask).any():
            # Under independent noise, equations that differ only in minor terms weigh their residuals alike.
            share = (
                1 if outcome.lack_of_fit else max(_share(winner, other), _share(other, winner)) / TUNING.most_lacking
            )
            slack += other.blur * min(share, 1)
        return gap < outcome.tie + slack + TUNING.systematic_share * unmodelled

    def only_adds(other: Evidence) -> bool:
        """To its terms, or to others that they are sums of."""
        return not (winner.mask & ~other.mask).any() or (
            other.size > winner.size and are_collinear(winner, other, IDENTITY)
        )

    others = [e for e in outcome.others if is_close(e) and (not only_adds(e) or prices.score(e) < prices.score(winner))]
    return sorted({*others, *outcome.collinear}, key=prices.score)


def _share(one: Evidence, other: Evidence) -> float:
    """How large the terms are that the other lacks, beside all of the one's, in the equation where that is most."""
    if one.gram is None:
        return 1
    part, whole = (squares(one.gram, mix) for mix in (one.coefficients * ~other.mask, one.coefficients))
    return float((part / whole.clamp(min=1e-300)).max().clamp(min=0).sqrt())


def are_collinear(one: Evidence, other: Evidence, within: float = TUNING.minor) -> bool:
    """Whether, on either surface, the other's terms reproduce each term of the one that it lacks."""
    equations, lacking = (one.mask & ~other.mask).nonzero().T.contiguous()
    return any(
        (ops.solve(gram, other.mask[equations], lacking)[1] < within**2 * gram.diagonal()[lacking]).all()
        for gram in (one.gram, other.gram)
        if gram is not None
    )
