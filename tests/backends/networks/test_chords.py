from dataclasses import replace

import numpy as np
import pytest
import torch

from pdejet import Data, Library, discover
from pdejet.backends.networks import chords, laplace
from pdejet.backends.networks.blocks import Terms
from pdejet.backends.networks.normal import Elimination, Linearisation
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.solver import Solver
from pdejet.ops import chords as core

POLYNOMIAL = ("u*u_x", "u_xx", "sqrt(x)")


def with_coarse_axis(state):
    parts = state.parts()
    regions = [replace(part.patch.region, coarse=np.array([False, True])) for part in parts]
    parts = [part._replace(patch=replace(part.patch, region=r)) for part, r in zip(parts, regions, strict=True)]
    return State.of(parts, state.objective.setup, state.objective.equation)


@pytest.mark.parametrize("change", [State.unconstrained, lambda state: state, with_coarse_axis])
@pytest.mark.parametrize("splits", [0, 2])
def test_the_core_follows_the_chords_as_its_twin_does(made, splits, change, monkeypatch):
    state = change(made(splits, POLYNOMIAL)[1])
    normal, enough = Elimination(Linearisation(state), 1e-3), torch.zeros_like(state.damping)
    straight = state.weights - normal.steps(normal.whitened[:, :1])[:, 0]
    wanted, wanted_costs = chords._in_torch(normal, straight, state.mix, enough)
    monkeypatch.delattr(chords, "_in_torch")
    found, costs = chords.corrected(normal, straight, state.mix, enough)
    assert costs == pytest.approx(wanted_costs, rel=1e-3)
    assert (found - wanted).norm() < 0.1 * (straight - wanted).norm()
    unmoved, first = chords.corrected(normal, straight, state.mix, enough + torch.inf)
    assert unmoved.equal(straight)
    assert first.sum() > costs.sum()


def test_polynomial_terms_have_the_residuals_and_slopes_of_any_others(made, monkeypatch):
    state = made(1, POLYNOMIAL)[1]
    terms, values = state.objective.terms, state.values
    assert terms.is_polynomial
    assert not made(0)[1].objective.terms.is_polynomial
    torch.testing.assert_close(terms.residuals_at(state.objective.batch, state.weights, state.mix), state.residuals)
    slopes = terms.slopes(values.jets, values.rows, state.mix)
    monkeypatch.setattr(Terms, "is_polynomial", False)
    torch.testing.assert_close(slopes, terms.slopes(values.jets, values.rows, state.mix))


def test_the_core_refuses_a_block_that_it_would_misread(made):
    state = made(1, POLYNOMIAL)[1]
    objective = state.objective
    block = objective.terms.block(objective.batch.patches(objective.quadrature.points, state.weights), state.mix)
    for wrong, cause in [
        (block._replace(conversions=block.conversions[:1]), "conversions has shape"),
        (block._replace(constants=block.constants[:0]), "factors holds"),
    ]:
        with pytest.raises(ValueError, match=cause):
            core.residuals(wrong)
    with pytest.raises(ValueError, match="each with slopes"):
        core.followed([block], (None, None), None, None, state.weights, None, 1, 0)


def test_the_exact_release_is_the_gain_of_a_regression_on_the_jacobian(made):
    state = Solver().minimise(made(0, count=4000)[1], 5).state
    objective, samples = state.objective, state.objective.measurements
    jacobian = objective.batch.networks[0].jacobian(
        samples.points.inputs, state.weights[0], samples.points.orders, samples.inverse_sigma[None]
    )
    jacobian, errors = jacobian.double(), state.values.errors[0].double()
    pull, hessian = jacobian @ errors, jacobian @ jacobian.T
    damped = (
        hessian + (objective.prior.decay[0] + 1e-6 * (hessian.diagonal().mean() * hessian.diagonal()).sqrt()).diag()
    )
    gain, edf = pull @ torch.linalg.solve(damped, pull), torch.linalg.solve(damped, hessian).trace()
    variance = max((state.misfit - gain) / (4000 - edf), 1)
    assert laplace.released(state, is_exact=True) == pytest.approx((float(gain / variance), float(edf)), rel=0.01)


def test_the_search_gives_the_same_bits_on_any_number_of_threads():
    rng, before, found = np.random.default_rng(0), torch.get_num_threads(), []
    t, x, y = rng.uniform(-1, 1, (3, 3000))
    u = np.sin(2 * x - t) * np.exp(-(y**2)) + np.cos(x + y - t / 2) + rng.normal(0, 0.02, t.size)
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            result = discover(Data({"t": t, "x": x, "y": y}, {"u": u}), library=Library(0, 1), backend="networks")
            found.append((result.status, result.coefficients, result.intervals))
    finally:
        torch.set_num_threads(before)
    assert found[0] == found[1]
    assert found[0][1] == {"u_t": {"u_x": pytest.approx(-0.5, rel=0.01)}}
