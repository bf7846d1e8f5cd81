import numpy as np
import pytest
import torch
from torch import nn

from pdejet import MLP, Data, Library, Model, Paper, Result, datasets, discover, ops
from pdejet.surrogates.batch import Batch, Fused, Points
from pdejet.surrogates.derivatives import compiled_form
from pdejet.surrogates.flat import Autograd, Compiled, flatten


class Wrapped(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, points):
        return self.inner(points)


def sequential(activation=nn.Tanh, inputs=2, outputs=1):
    return nn.Sequential(
        nn.Linear(inputs, 7), activation(), nn.Linear(7, 6, bias=False), activation(), nn.Linear(6, outputs)
    )


def test_both_paths_give_the_same_loss_and_gradient():
    network = sequential().double()
    models = [Model(datasets.burgers(200), module, Library(1, 3)) for module in (network, Wrapped(network))]
    assert [model.path for model in models] == ["compiled", "autograd"]
    losses = [model.loss() for model in models]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(network.parameters())) for loss in losses))


def test_a_hook_keeps_a_sequential_off_the_compiled_path():
    network = sequential()
    network[0].register_forward_hook(lambda _, __, out: 2 * out)
    assert Model(datasets.burgers(200), network).path == "autograd"


def test_both_paths_give_the_same_jacobian():
    network = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
    (compiled, weights), orders = flatten(network), ops.closure([(1, 0, 0), (0, 2, 1)])
    case = torch.randn(9, 3), weights, orders, torch.randn(2, len(orders), 9)
    torch.testing.assert_close(Autograd(network).jacobian(*case), compiled.jacobian(*case))
    torch.testing.assert_close(Autograd(network).backward(*case), compiled.backward(*case))


@pytest.mark.parametrize(("activation", "cause"), [(nn.ReLU, "order 2 vanish"), (nn.Dropout, "random")])
def test_unfit_networks_are_refused(activation, cause):
    with pytest.raises(ValueError, match=cause):
        Model(datasets.burgers(200), sequential(activation), Library(1, 2))


def doubled():
    network = MLP([6])
    network.register_forward_hook(lambda _, __, out: 2 * out)
    return network


def decay(**options):
    t = np.linspace(0, 2, 60)
    return discover(Data({"t": t}, {"u": np.exp(-t)}), library=Library(terms=["u"]), **options)


def test_a_hook_on_a_built_in_network_is_applied():
    part = Model(datasets.burgers(50), doubled(), Library(1, 1)).parts[0]
    torch.testing.assert_close(part.rows((0, 1))[0], part.surrogate(part.points)[:, 0] + part.offset[0].float())


@pytest.mark.parametrize("training", [None, Paper(steps=30)], ids=["search", "paper"])
def test_frozen_layers_and_absent_biases_stay(training):
    network = sequential(inputs=1)
    network[0].requires_grad_(False)
    result = decay(surrogate=network, training=training)
    moved = result.surfaces[0].pieces[0].weights != compiled_form(network)[0]
    assert moved.tolist() == [False] * 14 + [True] * 42 + [False] * 6 + [True] * 7
    assert result.path == "compiled"


def test_frozen_absent_and_tied_weights_have_the_same_jacobian_on_both_paths():
    tied = nn.Linear(2, 2, bias=False)
    network = nn.Sequential(tied, nn.Tanh(), nn.Linear(2, 2), nn.Tanh(), tied)
    network[2].weight.requires_grad_(False)
    (compiled, weights), orders = flatten(network), ops.closure([(1, 0), (0, 2)])
    assert len(weights) == 6
    case = torch.randn(9, 2), weights + 0.1, orders, torch.randn(2, len(orders), 9)
    torch.testing.assert_close(Autograd(network).jacobian(*case), compiled.jacobian(*case))
    torch.testing.assert_close(Autograd(network).backward(*case), compiled.backward(*case))


@pytest.mark.parametrize("bias", [True, False])
def test_a_float64_curvature_has_float64_digits_off_the_fused_path(bias):
    module = nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 1, bias))
    (network, weights), whole = flatten(module), compiled_form(module)[0].detach()
    points = Points(torch.randn(9, 2), [0, 9], ops.closure([(1, 0), (0, 2)]))
    rest = torch.randn(1, 1, len(points.orders), 9), torch.randn(2, 9, dtype=torch.float64), None, None
    lower, coupling = Fused([Compiled([2, 5, 1], "tanh")]).curvature(points, whole[None], *rest)
    wanted = lower[:, : len(weights), : len(weights)], coupling[..., : len(weights)]
    torch.testing.assert_close(Batch([network], 1).curvature(points, weights[None], *rest), wanted, rtol=0, atol=1e-12)


@pytest.mark.parametrize("training", [None, Paper()], ids=["search", "paper"])
def test_a_wholly_frozen_network_is_refused(training):
    with pytest.raises(ValueError, match="no parameters to train"):
        decay(surrogate=MLP([4]).requires_grad_(False), training=training)


def test_hooked_and_frozen_modules_are_saved_and_passed_again(tmp_path):
    frozen = sequential(nn.SiLU, inputs=1)
    frozen[0].requires_grad_(False)
    for network, fresh in ((doubled(), doubled()), (frozen, sequential(nn.SiLU, inputs=1))):
        result = decay(surrogate=network)
        assert (result.path, result.coefficients) == ("autograd", {"u_t": {"u": pytest.approx(-1, rel=0.01)}})
        result.save(tmp_path / "fit.pdejet", overwrite=True)
        again = Result.load(tmp_path / "fit.pdejet", surrogate=fresh)
        assert again.predict({"t": 1})["u"] == result.predict({"t": 1})["u"]
