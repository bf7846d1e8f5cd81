"""The trail, the budget, and the best answer so far."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import pdejet
from pdejet import Data, Library, Result
from pdejet.discovery import job
from pdejet.discovery.plan import support_table
from pdejet.inference import report
from pdejet.inference.budget import Budget
from pdejet.tuning import TUNING

TIMES = np.linspace(0, 8, 200)
RECORD = Data({"t": TIMES}, {"u": np.random.default_rng(0).normal(1 / (1 + 19 * np.exp(-TIMES)), 0.01)})
SCATTERED, BURGERS = pdejet.datasets.burgers(600, noise=0.05), {"u*u_x", "u_xx"}
ROUTES = {
    "time": ("spline", {"u", "u^2"}, partial(pdejet.discover, RECORD, library=Library(3))),
    "space": ("spline", BURGERS, partial(pdejet.discover, SCATTERED, library=Library(1, 2))),
    "weak": ("weak", BURGERS, partial(pdejet.discover, pdejet.datasets.burgers(noise=0.05), library=Library(2, 2))),
    "networks": ("compiled", BURGERS, partial(pdejet.discover, SCATTERED, library=Library(1, 2), backend="networks")),
}


def interrupt(*_):
    raise KeyboardInterrupt


def test_the_trail_says_why_each_stage_was_left_and_is_saved(tmp_path):
    result = pdejet.fit(RECORD, "u_t = r*u*(1 - u/K)")
    assert list(result.trail.stage) == ["weak", "splines"]
    assert list(result.trail.outcome) == ["Splines do better on a record of this length.", f"found: {result.message}"]
    assert result.trail.seconds.iloc[1] > 0
    result.save(tmp_path / "fit.pdejet")
    loaded = Result.load(tmp_path / "fit.pdejet")
    assert loaded.trail.equals(result.trail)
    assert loaded.log_likelihood == result.log_likelihood > 0


@pytest.mark.parametrize("route", ROUTES)
def test_ctrl_c_gives_the_best_so_far_on_every_route(route, monkeypatch):
    path, terms, discover = ROUTES[route]
    monkeypatch.setattr(report, "challenged", interrupt)
    with pytest.raises(pdejet.Interrupted) as caught:
        discover()
    result = caught.value.result
    assert (result.status, result.path, set(result.coefficients["u_t"])) == ("ambiguous", path, terms)
    assert result.trail.outcome.iloc[-1] == "Interrupted."


def test_ctrl_c_keeps_the_unknowns_of_a_fit(monkeypatch):
    monkeypatch.setattr(report, "challenged", interrupt)
    with pytest.raises(pdejet.Interrupted) as caught:
        pdejet.fit(RECORD, "u_t = r*u*(1 - u/K)")
    assert caught.value.result.parameters == pytest.approx({"r": 1, "K": 1}, rel=0.02)


@pytest.mark.parametrize("route", ROUTES)
def test_a_time_limit_at_any_step_gives_no_claim(route, monkeypatch):
    discover = ROUTES[route][2]
    spend, steps, last = Budget.spend, [], [np.inf]

    def late(budget, work=0):
        steps.append(work)
        budget.deadline = 0 if len(steps) >= last[0] else budget.deadline
        spend(budget, work)

    monkeypatch.setattr(Budget, "spend", late)
    assert discover(time_limit=1000).status == "found"
    for last[0] in (len(steps), len(steps) // 2, 1):
        steps.clear()
        result = discover(time_limit=1000)
        assert (result.status, "time limit was reached" in str(result)) == ("ambiguous", True)
    assert result.coefficients == {"u_t": {}}


def test_a_limit_that_comes_before_any_fit_gives_a_result_that_can_be_saved(tmp_path):
    result = pdejet.fit(RECORD, "u_t = r*u*(1 - u/K)", time_limit=1e-9)
    assert (result.status, "before any equation was fitted" in result.message) == ("ambiguous", True)
    result.save(tmp_path / "fit.pdejet")
    assert Result.load(tmp_path / "fit.pdejet").message == result.message


def test_the_bound_on_the_work_gives_one_answer_to_a_seed(monkeypatch):
    monkeypatch.setattr(job, "TUNING", replace(TUNING, least_bound=-590))
    first, second = (ROUTES["networks"][2]() for _ in range(2))
    assert first == second
    assert (first.status, first.message.startswith("The work reached its bound")) == ("ambiguous", True)


@pytest.mark.parametrize("limit", [0, -1, "5", np.nan])
def test_a_time_limit_must_be_seconds(limit):
    with pytest.raises(ValueError, match="time_limit must be a number of seconds"):
        pdejet.discover(RECORD, time_limit=limit)


@pytest.mark.parametrize(("backend", "path"), [("weak", "weak"), ("splines", "spline"), ("networks", "compiled")])
def test_a_back_end_can_be_asked_for_by_name(backend, path):
    result = pdejet.fit(pdejet.datasets.burgers(noise=0.05), "u_t = a*u*u_x + nu*u_xx", backend=backend)
    assert (result.path, list(result.trail.stage), result.settings["backend"]) == (path, [backend], backend)
    assert result.parameters == pytest.approx({"a": -1, "nu": 0.1}, rel=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"backend": "spline"},
            "backend must be None or one of 'weak', 'splines', 'networks', 'shooting', not 'spline'",
        ),
        ({"backend": "splines", "constraint": pdejet.Ridge()}, "cannot take this. Modules act on networks"),
        ({"backend": "weak"}, "too few and too scattered for integrals"),
    ],
)
def test_a_named_back_end_that_cannot_serve_says_why(options, words):
    with pytest.raises(ValueError, match=words):
        pdejet.discover(SCATTERED, **options)


def test_the_manual_has_the_table_of_what_each_back_end_supports():
    assert support_table() in (Path(__file__).parents[2] / "docs" / "verdict.md").read_text(encoding="utf-8")
