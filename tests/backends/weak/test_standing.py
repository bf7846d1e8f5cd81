"""When the weak form's answer stands, when it is a claim, and what is left to the networks."""

import numpy as np
import pytest
import torch
from scipy.optimize import least_squares

from pdejet import Data, Library
from pdejet.backends.weak import backend
from pdejet.datasets import spectra
from pdejet.discovery.job import Job
from pdejet.problem.problem import Problem

T, X = np.linspace(0, 3, 90)[:, None], np.linspace(0, 2 * np.pi, 64, endpoint=False)
TRUTH, K = {"u_x": -0.8, "u_xx": 0.1}, np.arange(33)


def waves(decay=0.0):
    return sum(np.exp((-0.8j * k - 0.1 * k * k - decay) * T + 1j * k * (X + k)).real for k in (1, 2, 3))


def noisy(u, share):
    return np.random.default_rng(0).normal(u, share * u.std())


def tried(u, library=None):
    """The result if it stands, and the terms that are left."""
    job = Job(Data({"t": T, "x": X}, {"u": u}), None, None, None, 0, "cpu", False)
    problem = Problem(job.data, library or Library(1, 2))
    with torch.no_grad():
        attempt = backend.fit(job.plan(problem).task)
    terms = {problem.terms[k] for k in attempt.problem.allowed[0].nonzero()[:, 0]}
    return attempt.judged() if attempt.stands else None, terms


def assert_claims(result, status, tolerance):
    assert result.status == status, result.message
    assert result.coefficients["u_t"] == pytest.approx(TRUTH, rel=tolerance)


def test_a_sharp_answer_stands():
    assert_claims(tried(noisy(waves(), 0.05))[0], "found", 0.01)


def test_one_that_is_not_sharp_narrows_the_choice_of_the_networks():
    result, terms = tried(noisy(waves(), 1.0), Library(2, 2))
    assert result is None
    assert TRUTH.keys() <= terms
    assert len(terms) < 9


def test_mere_noise_leaves_the_networks_the_whole_library():
    result, terms = tried(np.random.default_rng(0).normal(0 * waves()) + 0.05 * np.sin(X), Library(1, 1))
    assert (result, terms) == (None, {"1", "u", "u_x", "u*u_x"})


def test_a_pattern_in_a_lattice_that_is_far_from_whole_goes_to_the_networks():
    rng = np.random.default_rng(1)
    u = noisy(waves(), 0.01) + rng.normal(0, 0.1, len(X))
    assert_claims(tried(u)[0], "approximate", 0.03)
    assert tried(np.where(rng.random(u.shape) < 0.55, u, np.nan))[0] is None


def test_noise_free_data_may_have_the_tiny_error_of_a_scheme_but_may_not_lack_a_term():
    library = Library(terms=list(TRUTH))
    assert_claims(tried(waves(2e-4), library)[0], "found", 1e-3)
    lacking = tried(waves(0.01), library)[0]
    assert lacking.status == "unexplained"
    assert "a term such as u in u_t" in lacking.message


@pytest.mark.parametrize("share", [0.01, 0.08])
@pytest.mark.parametrize(("offsets", "status"), [(0, "found"), (0.03, "approximate")])
def test_saturation_buys_no_term_with_or_without_another_fault(share, offsets, status):
    u = noisy(waves(), 0.004) + np.random.default_rng(1).normal(0, offsets, len(X))
    assert_claims(tried(u.clip(None, np.quantile(u, 1 - share)), Library(2, 2))[0], status, 0.02)


def test_powers_that_stand_in_for_a_term_outside_the_library_are_no_claim():
    start = np.fft.rfft(0.6 + 0.12 * np.sin(X) + 0.1 * np.cos(2 * X + 1) + 0.06 * np.sin(4 * X))
    u = noisy(
        np.fft.irfft(spectra(1 - 0.03 * K**2, lambda v: -np.fft.rfft(np.fft.irfft(v) ** 2), start, T[:, 0], 4)), 0.012
    )
    terms = ["u", "u^2", "u*u_xx", "u^2*u_xx"]
    result, chosen = tried(u, Library(terms=terms))
    assert (result.status, chosen) == ("ambiguous", set(terms))
    assert "stand in for u_xx, which the library lacks" in result.message
    assert tried(u, Library(terms=terms, keep=terms))[0].status == "found"
    result, chosen = tried(u, Library(terms=[*terms, "u_xx"]))
    assert (result.status, chosen) == ("found", {"u", "u^2", "u_xx"})


def pulse(speed, rate, size=1.0, start=0.2):
    width = start + 4 * rate * T
    return size * np.exp(-((X - 1.5 - speed * T) ** 2) / width) * np.sqrt(start / width)


def test_a_mixture_that_no_one_equation_holds_for_gets_the_values_of_the_best_solution():
    u = noisy(pulse(0.9, 0.01) + pulse(0.6, 0.01), 0.02)
    speed, rate, *_ = least_squares(lambda values: (pulse(*values) - u).ravel(), [0.7, 0.05, 2, 0.2]).x
    result = tried(u, Library(terms=["1", "u", "u_x", "u_xx"]))[0]
    assert result.status == "ambiguous"
    assert result.message.endswith("The values are those of the equation's best solution.")
    assert result.coefficients["u_t"] == pytest.approx({"u_x": -speed, "u_xx": rate}, rel=0.1)


def test_a_term_that_a_push_hides_but_large_scales_show_is_in_the_best_guess_but_no_claim():
    result, terms = tried(noisy(pulse(0.9, 0.005) + pulse(0.5, 0.01), 0.15), Library(terms=["u_x", "u_xx"]))
    assert (result.status, terms) == ("ambiguous", {"u_x", "u_xx"})
    assert result.alternatives[0].coefficients["u_t"].keys() == {"u_x"}
    assert result.alternatives[0].gap == 0
