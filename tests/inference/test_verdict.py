from dataclasses import replace

import pytest
import torch

from pdejet import Data, Library
from pdejet.inference.checks import checked
from pdejet.inference.evidence import Discrepancy, Estimate, Evidence, Outcome, Prices
from pdejet.inference.verdict import Finding, Reason, remark
from pdejet.inference.verdict import verdict as gravest
from pdejet.problem.problem import Problem
from pdejet.quadratic import Quadratic

PROBLEM = Problem([Data({"t": [0, 1, 2]}, {"u": [1, 2, 4]})], Library(2, 0))
PRICES = Prices(10.0, torch.zeros(4).double())


def evidence(terms, misfit, abandoned=False, **more):
    mask, quadratic = torch.tensor([[k in terms for k in range(4)]]), Quadratic(torch.eye(4), torch.zeros(4))
    return Evidence(mask, mask.double(), misfit, quadratic=None if abandoned else quadratic, **more)


def verdict(others=(), off=0.0, unfinished=False, terms=(0, 1), **changes):
    winner = evidence(terms, 1000)
    estimate = Estimate(winner, 1e-4 * torch.eye(len(terms)).double(), 900, torch.tensor([0.005]))
    outcome = Outcome(winner, list(others), PRICES, unfinished=unfinished)
    reason = gravest(checked(PROBLEM, outcome, replace(estimate, **changes), winner.coefficients + off)).reason
    return reason.status, reason


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"others": [evidence([0, 2], 1007), evidence([0], 1017), evidence([0, 2], 1007, abandoned=True)]},
        {"others": [evidence([0, 1, 2], 991)]},  # It only adds a term, and does not pay for it.
        {"off": 0.03},
        {"undefined": {2: 0.5, 1: 0.001}},
    ],
)
def test_found(case):
    assert verdict(**case) == ("found", Reason.SOUND)


@pytest.mark.parametrize("discrepancy", [Discrepancy(1.0, 0.0, []), Discrepancy(0.95, 0.1, ["flicker"])])
def test_approximate(discrepancy):
    assert verdict(discrepancy=discrepancy) == ("approximate", Reason.DISCREPANCY)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ({"others": [evidence([0, 2], 1005)]}, Reason.RIVALS),
        ({"others": [evidence([0], 1015)]}, Reason.RIVALS),
        ({"others": [evidence([0, 1, 2], 989)]}, Reason.RIVALS),
        ({"others": [evidence([0, 2], 1005, abandoned=True)]}, Reason.RIVALS),
        ({"others": [evidence([0, 2], 1000, penalty=15.0)]}, Reason.RIVALS),
        ({"off": 0.05}, Reason.OTHER_VALUES),
        ({"off": torch.nan}, Reason.OTHER_VALUES),
        ({"unfinished": True}, Reason.UNEXPLORED),
        ({"stalled": True}, Reason.STALLED),
        ({"is_tested": False}, Reason.UNTESTED),
        ({"discrepancy": Discrepancy(0.99, 0.01, [], addition=1.5)}, Reason.DOUBTFUL),
        ({"discrepancy": Discrepancy(0.99, 0.4, [])}, Reason.UNSTABLE),
        ({"discrepancy": Discrepancy(0.99, torch.nan, [])}, Reason.UNSTABLE),
        ({"discrepancy": Discrepancy(0.99, 0.01, []), "others": [evidence([0, 2], 1005)]}, Reason.RIVALS),
    ],
)
def test_ambiguous(case, reason):
    assert verdict(**case) == ("ambiguous", reason)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ({"lack_of_fit_size": 0.01, "others": [evidence([0, 2], 1005)]}, Reason.LACK_OF_FIT),
        ({"unenforced": 0.2}, Reason.UNENFORCED),
        ({"unenforced": torch.nan}, Reason.UNENFORCED),
        ({"terms": ()}, Reason.STILL),
        ({"undefined": {1: 0.2}}, Reason.UNDEFINED),
        ({"discrepancy": Discrepancy(0.7, 0.4, []), "others": [evidence([0, 2], 1005)]}, Reason.MINOR),
        ({"discrepancy": Discrepancy(0.99, 0.01, [], unfollowed=0.8)}, Reason.UNFOLLOWED),
        ({"discrepancy": Discrepancy(0.99, 0.01, [], freedom=4)}, Reason.LACK_OF_FIT),
        ({"discrepancy": Discrepancy(torch.nan, 0.01, [])}, Reason.MINOR),
    ],
)
def test_unexplained(case, reason):
    assert verdict(**case) == ("unexplained", reason)


@pytest.mark.parametrize("added", list(Reason))
def test_a_further_finding_never_makes_a_claim(added):
    for reason in Reason:
        if reason.status not in ("found", "approximate"):
            assert gravest([Finding(reason, ""), Finding(added, "")]).reason.status in ("ambiguous", "unexplained")


def test_the_message_is_the_gravest_finding_and_then_the_remarks():
    findings = [remark("Two."), Finding(Reason.SOUND, "Fine."), Finding(Reason.RIVALS, "One."), remark("Three.")]
    assert gravest(findings) == (Reason.RIVALS, "One. Two. Three.")
