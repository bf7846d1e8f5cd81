import pytest
import torch

from pdejet import Library, datasets
from pdejet.discovery.cutting import halves
from pdejet.discovery.survey import Survey
from pdejet.discovery.trials import Trials
from pdejet.discovery.watch import Watch
from pdejet.library.problem import Problem
from pdejet.training.gauss_newton import Equation
from pdejet.training.loop import train
from pdejet.training.patch import Tangent


@pytest.fixture(scope="module")
def fit():
    data = datasets.burgers(600, 0.05)
    problem = Problem([data], Library(1, 2, ["sin(u)"]))
    surveyed = Survey(problem.columns, 0, torch.device("cpu"), Watch(problem)).cover(0, data.sample())
    fit = Trials(problem, surveyed, 0, Watch(problem)).free
    fit.constrain(Equation(problem.base, problem.allowed, torch.tensor([1e3]).double(), 0 * problem.base))
    return fit


def test_pull_is_half_the_gradient_of_the_cost(fit):
    (state,) = fit.states
    patch, weights = state.patch, state.weights.clone().requires_grad_()
    errors = (patch.predict(weights) - patch.values) * patch.precision
    cost = errors.square().sum() + patch.decay * weights @ weights + patch.residuals(weights, fit.mix).square().sum()
    (gradient,) = torch.autograd.grad(cost, weights)
    assert cost.item() == pytest.approx(fit.cost, rel=1e-4)
    assert (2 * Tangent(state, fit.mix).pull(state, fit.mix) - gradient).norm() < 1e-3 * gradient.norm()


def test_steps_never_raise_the_cost_and_leave_the_original(fit):
    costs, moved = [fit.cost], fit.fork()
    assert train(moved, 20, [lambda f, done: costs.append(f.cost), lambda f, done: done == 5]) == 5
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[0] == fit.cost


def test_halves_keep_the_function_and_every_sample(fit):
    (state,) = fit.states
    parts = halves(state)
    assert sum(len(part.patch.inputs) for part in parts) == 600
    assert sum(part.misfit for part in parts) == pytest.approx(state.misfit, rel=1e-3)
