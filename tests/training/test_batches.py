import pytest
import torch

import pdejet
from pdejet import Library, Model, Paper, datasets, estimators, training
from pdejet.training import checkpoint, paper

LIBRARY = Library(terms=["u", "u_x", "u*u_x", "u_xx"])


def small_model(count=1000, constraint=None):
    return Model(datasets.burgers(count, 0.05), pdejet.MLP([12, 12]), LIBRARY, constraint, seed=0)


def still(model, batch_size, test_size=0.2):
    return training.Descent(model, torch.optim.SGD(model.parameters(), 0), test_size, batch_size)


@pytest.mark.parametrize("constraint", [None, pdejet.Ridge(0.1)])
def test_a_round_of_batches_pools_the_whole_gram_matrix_and_gives_the_whole_gradient(constraint):
    model = small_model(constraint=constraint)
    descent = still(model, 100)
    training.train(descent, 8)
    gram = model.gram(model.rows((0, 0.8))).detach()
    torch.testing.assert_close(descent.batches.mean, gram)
    whole = torch.autograd.grad(model.loss((0, 0.8)), list(model.parameters()))
    shares = [(k / 10, (k + 1) / 10) for k in range(8)]
    mean = sum(model.loss(share, lambda batch: gram + batch - batch.detach()) for share in shares) / 8
    torch.testing.assert_close(torch.autograd.grad(mean, list(model.parameters())), whole, atol=1e-5, rtol=1e-3)


def test_fewer_samples_than_terms_leave_a_residual_since_batches_are_pooled():
    model = small_model()
    training.train(descent := still(model, 2), 50)
    share = descent.batches.current
    assert model.losses(share).equation < 1e-8
    assert model.loss(share, descent.batches.pooled) > model.loss(share) + 1e-6


def test_the_estimator_sees_several_batches_but_not_all_of_large_data():
    seen = []

    class Counting(estimators.STLSQ):
        def fit(self, X, y):
            seen.append(len(y))
            return super().fit(X, y)

    Paper(steps=1).fit(small_model(100_000), Counting())
    Paper(steps=1).fit(small_model(25_000), Counting())
    Paper(steps=1, batch_size=10).fit(small_model(), Counting())
    assert seen == [4 * 2048, 20_000, 800]


def test_batches_find_the_equation_and_settle():
    model = Model(datasets.burgers(40_000, 0.1), pdejet.MLP([20] * 3), LIBRARY, seed=0)
    history = Paper(batch_size=256, optimizer=lambda p: torch.optim.Adam(p, 1e-2)).fit(model, estimators.STLSQ())
    assert history.index[-1] < 15_000
    assert model.coefficients["u_t"] == pytest.approx(datasets.EQUATIONS["burgers"]["u_t"], rel=0.05)


def test_the_rate_is_halved_at_each_plateau():
    descent = training.Descent(model := small_model(), torch.optim.SGD(model.parameters(), 1e-30), 0.2, 100)
    training.train(descent, 200, [training.Annealing(patience=50)])
    assert descent.optimizer.param_groups[0]["lr"] == 1e-30 / 4


def test_a_resumed_run_goes_on_with_the_same_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    options, steps = {"batch_size": 70, "first_update": 25}, []
    wanted = Paper(steps=100, **options).fit(small_model(), estimators.STLSQ())
    Paper(steps=60, **options).fit(small_model(), estimators.STLSQ(), checkpoint=tmp_path / "state")
    resumed = Paper(steps=100, callbacks=[lambda _, step: steps.append(step)], **options)
    assert resumed.fit(small_model(), estimators.STLSQ(), checkpoint=tmp_path / "state").equals(wanted)
    assert steps[0] == 52


def test_discover_holds_only_as_many_samples_as_the_training_can_use(monkeypatch):
    monkeypatch.setattr(paper, "MOST_BATCHES", 1)
    held = []
    procedure = Paper(steps=1, callbacks=[lambda descent, _: held.append(descent.model.count)])
    pdejet.discover(datasets.burgers(5000, 0.5), library=Library(terms=["u_x"]), training=procedure)
    assert held == [2048]


@pytest.mark.parametrize("size", [0, -5, 0.1, float("nan")])
def test_a_batch_needs_a_sample(size):
    with pytest.raises(ValueError, match="batch_size must be None or at least 1"):
        Paper(batch_size=size).fit(small_model())
