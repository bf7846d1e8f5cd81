import pytest
import torch
from torch import nn

from pdejet import Library, Model, datasets, ops
from pdejet.surrogates.flat import Autograd, flatten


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
