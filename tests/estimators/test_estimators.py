import numpy as np
import pytest
import torch
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from pdejet import Library, datasets, estimators
from pdejet.estimators.selection import Selection
from pdejet.ops.subsets import best_subsets
from pdejet.problem.problem import Problem

OURS = [getattr(estimators, name)() for name in estimators.__all__]
TRUE = np.array([0, 1.0, 0, 0, -0.7, 0, 0, 0])


@parametrize_with_checks(OURS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def regression(noise=0.01):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 8)) + 0.5 * rng.standard_normal((400, 1))
    return X, X @ TRUE + noise * rng.standard_normal(400)


@pytest.mark.parametrize("estimator", OURS, ids=str)
def test_exact_recovery(estimator):
    coefficients = estimator.fit(*regression()).coef_
    np.testing.assert_array_equal(coefficients != 0, TRUE != 0)
    np.testing.assert_allclose(coefficients, TRUE, atol=0.01)


def test_inclusion_probabilities_grade_the_terms():
    X, y = regression(0.5)
    chances = estimators.Bagging(n_estimators=40).fit(X, y + 0.1 * X[:, 0]).inclusion_probabilities_
    assert chances[1] == chances[4] == 1
    assert 0.05 < chances[0] < 0.95


def test_beam_finds_a_pair_that_is_useless_alone():
    X, _ = regression()
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    columns = np.column_stack([X, X[:, 1] - X[:, 0]])
    assert np.flatnonzero(best_subsets(columns.T @ columns, TRUE > 9, 4, beam=2)[2][0][1]).tolist() == [0, 1]


def test_negative_parameter_is_named():
    with pytest.raises(ValueError, match="threshold of STLSQ"):
        estimators.STLSQ(-1).fit(*regression())


def selected(estimator, **options):
    """The terms chosen where u_t = 0.5 + u_x − 2 u·u_xx, in rows of wildly different sizes."""
    problem = Problem([datasets.burgers()], Library(1, 2, **options))
    u, u_x, u_xx = torch.randn(3, 500, dtype=torch.float64)
    rows = torch.stack([u, 1e3 * u_x, 0.5 + u_x - 2 * u * u_xx, 1e-4 * u_xx])
    return [
        term for term, active in zip(problem.terms, Selection(estimator)(problem, [rows])[0], strict=True) if active
    ]


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LassoCV(),
        linear_model.Ridge(),
        linear_model.ARDRegression(),
        linear_model.Lasso(0.01, fit_intercept=False),
    ],
    ids=str,
)
def test_scikit_learn_regressors_plug_in_unchanged(estimator):
    before = dict(vars(estimator))
    assert selected(estimator) == ["1", "u_x", "u*u_xx"]
    assert vars(estimator) == before


@pytest.mark.parametrize("name", ["STLSQ", "SR3", "SSR", "FROLS"])
def test_pysindy_optimizers_plug_in_unchanged(name):
    optimizer = getattr(pytest.importorskip("pysindy"), name)()
    assert selected(optimizer) == ["1", "u_x", "u*u_xx"]
    assert not hasattr(optimizer, "coef_")


def test_estimator_sees_unit_columns_and_kept_terms_stay():
    class Spy:
        def fit(self, X, y):
            np.testing.assert_allclose([*np.mean(X**2, axis=0), np.mean(y**2)], 1)
            self.coef_ = [0, 0.049, 0.051, 0, 0, 0]

    assert selected(Spy(), keep=["u_xx"]) == ["u_x", "u_xx"]


def test_estimator_without_coefficients_is_refused():
    from sklearn.tree import DecisionTreeRegressor

    with pytest.raises(ValueError, match="must have a coef_"):
        selected(DecisionTreeRegressor())


@pytest.mark.parametrize("wrapper", [estimators.Bagging, estimators.TwoClusters])
def test_the_inner_intercept_counts_towards_the_constant_column(wrapper):
    X, y = regression()
    found = wrapper(linear_model.Lasso(0.01)).fit(np.column_stack([X, np.full(len(X), 2)]), y + 1.6)
    np.testing.assert_allclose(found.coef_, [*TRUE, 0.8], atol=0.02)
