"""What the checks have found, and the one function that turns that into a status."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from pdejet.results.answer import Status


class Reason(Enum):
    """The gravest comes first. Each group ends at the member that `STATUSES` names."""

    NO_SIGNAL = auto()
    UNDEFINED = auto()  # An active term is not finite on part of the surface.
    UNFINISHED = auto()  # The work was cut short, so no check can be trusted.
    UNTESTED = auto()  # The sensors or frames are too few or too far apart.
    LACKING = auto()  # One more term would clearly fit better.
    LACK_OF_FIT = auto()
    OUTSIDE_BARS = auto()
    UNENFORCED = auto()
    STILL = auto()  # Nothing changes.
    MINOR = auto()  # The equation accounts for too little of the change.
    UNFOLLOWED = auto()  # No solution of it follows the data.
    RIVALS = auto()
    OUTSIDE_RIVAL = auto()  # One with a term that the library lacks.
    INSEPARABLE = auto()  # The data cannot fix some unknowns.
    SECOND = auto()  # Quite other values of the unknowns fit as well.
    OTHER_VALUES = auto()
    UNEXPLORED = auto()  # The refits ran out.
    STALLED = auto()
    UNSTABLE = auto()
    DOUBTFUL = auto()  # One more term gains too much for chance, and too little to be sure of.
    DISCREPANCY = auto()  # The errors are not independent noise, and are allowed for.
    SOUND = auto()
    REMARK = auto()  # It only adds to the message.

    @property
    def status(self) -> Status:
        if self in (Reason.UNFINISHED, Reason.UNTESTED):
            return "ambiguous"
        return next(status for last, status in STATUSES if self.value <= last.value)


STATUSES: tuple[tuple[Reason, Status], ...] = (
    (Reason.UNFOLLOWED, "unexplained"),
    (Reason.DOUBTFUL, "ambiguous"),
    (Reason.DISCREPANCY, "approximate"),
    (Reason.REMARK, "found"),
)


class Finding(NamedTuple):
    reason: Reason
    message: str


def remark(message: str) -> Finding:
    return Finding(Reason.REMARK, message)


def verdict(findings: Iterable[Finding]) -> Finding:
    """The gravest finding, with the remarks after its message. To add a finding can never make a claim."""
    gravest, *others = sorted(findings, key=lambda finding: finding.reason.value)
    remarks = (finding.message for finding in others if finding.reason is Reason.REMARK)
    return gravest._replace(message=" ".join([gravest.message, *remarks]))
