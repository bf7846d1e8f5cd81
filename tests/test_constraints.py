import pytest
import torch
from sklearn import linear_model

import pdejet
from pdejet import Library, Model, datasets, ops


def model_with(constraint, **library):
    model = Model(datasets.burgers(60, 0.1), pdejet.MLP([5]).double(), Library(1, 2, **library), constraint)
    model.parts[0].surrogate.weights.data *= 3
    return model


@pytest.mark.parametrize("library", [{}, {"known": {"u_xx": 0.1}}])
@pytest.mark.parametrize(
    "constraint", [pdejet.LeastSquares(), pdejet.Ridge(0.1), pdejet.Lasso(0.05), pdejet.GradientDescent()]
)
def test_gradient_is_that_of_the_loss(constraint, library):
    model = model_with(constraint, **library).double()
    assert torch.autograd.gradcheck(lambda *_: model.loss(), tuple(model.parameters()), atol=1e-5)
    torch.testing.assert_close(sum(model.losses()), model.loss())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pdejet.Ridge(0.1), linear_model.Ridge(0.1 * 60)),
        (pdejet.Lasso(0.05), linear_model.Lasso(0.05, tol=1e-12, max_iter=10**5)),
    ],
)
def test_penalised_coefficients_match_scikit_learn(ours, theirs):
    model = model_with(ours).requires_grad_(False)
    columns = ops.terms(model.rows()[0], model.problem.columns.factors)
    sizes = columns.square().mean(1).sqrt()
    unit = (columns / sizes[:, None]).numpy()
    want = theirs.set_params(fit_intercept=False).fit(unit[:-1].T, unit[-1]).coef_
    got = model.solve(model.gram(model.rows()))[0][0] * sizes / sizes[-1]
    assert got[:-1].tolist() == pytest.approx(want.tolist(), abs=1e-6)
