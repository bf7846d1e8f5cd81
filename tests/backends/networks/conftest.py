from dataclasses import replace

import pytest
import torch

from pdejet import Library, datasets
from pdejet.backends.networks.collocation import collocated
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.patches import Setup
from pdejet.backends.networks.solver import Solver
from pdejet.backends.networks.splitting import halves
from pdejet.backends.networks.survey import Survey
from pdejet.inference.equation import Equation
from pdejet.problem.problem import Problem
from pdejet.tuning import TUNING


@pytest.fixture(scope="package")
def made():
    """Gives a problem, and a state of 2^splits tiny networks under the equation with these terms."""

    def make(splits, terms=("u*u_x", "u_xx", "sin(u)"), count=1000):
        data = datasets.burgers(count, 0.05)
        problem = Problem([data], Library(1, 2, ["sin(u)", "sqrt(x)"]))
        setup = Setup(problem.columns)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "pdejet.backends.networks.survey.TUNING", replace(TUNING, shared_width=3, depth=2, most_parts=1)
            )
            parts = [item.part for item in Survey(setup, Solver()).cover({0: data.sample()})]
        for _ in range(splits):
            parts = [half for part in parts for half in halves(part)]
        mask = torch.tensor([[term in terms for term in problem.terms]])
        equation = Equation(problem.base, mask, torch.tensor([300.0]).double(), 0.01 * torch.ones_like(problem.base))
        return problem, collocated(State.of(parts, setup)).under(equation)

    return make
