from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from pdejet import Data, Library, discover, ops
from pdejet.backends.networks import solver
from pdejet.backends.networks.collocation import redrawn
from pdejet.backends.networks.objective import State
from pdejet.backends.networks.solver import Solver, Stop, step
from pdejet.backends.networks.splitting import halves
from pdejet.surrogates.batch import Batch


def test_steps_lower_the_cost_and_leave_the_start_as_it_was(made):
    start, seen = made(1)[1], []
    before = start.weights.clone(), start.damping.clone(), start.cost
    solution = Solver(lambda state: seen.append(state.cost)).minimise(start, 5)
    assert solution.stop is Stop.STEPS
    assert [start.cost, *seen] == sorted({start.cost, *seen}, reverse=True)
    assert start.weights.equal(before[0])
    assert start.damping.equal(before[1])
    assert Solver().minimise(start, 5).state.cost == solution.state.cost < before[2]


def test_a_small_gain_is_convergence_but_a_stall_is_not(made, monkeypatch):
    start = made(0)[1]
    assert Solver().minimise(start, 200, lambda _: 0.5).stop is Stop.CONVERGED
    monkeypatch.setattr(solver, "_move", lambda normal, *_: (normal.linear.state.weights + 1, normal.damping))
    stalled = Solver().minimise(start, 200, lambda _: 1e-3)
    assert (stalled.stop, stalled.state.cost) == (Stop.STALLED, start.cost)


def test_a_launch_for_each_patch_takes_the_same_step_as_one_for_all(made):
    fused = made(2)[1]
    looped = replace(fused, objective=replace(fused.objective, batch=Batch(fused.objective.batch.networks, 1)))
    assert step(looped).gain == pytest.approx(step(fused).gain, rel=1e-2)


class OnDevice(torch.Tensor):
    """Stands in for a GPU's tensor: all that is computed from one is one, until it is brought to the host."""


class Waits(TorchFunctionMode):
    """Counts the calls that a GPU would have to finish its queue for."""

    READS = (
        "cpu",
        "item",
        "tolist",
        "numpy",
        "nonzero",
        "masked_select",
        "__bool__",
        "__float__",
        "__int__",
        "__index__",
    )
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        indices = args[1] if name in ("__getitem__", "__setitem__") else ()
        masks = [i for i in (indices if isinstance(indices, tuple) else [indices]) if isinstance(i, OnDevice)]
        reads = name in self.READS and isinstance(args[0], OnDevice)
        self.count += reads or any(mask.dtype == torch.bool for mask in masks)
        out = function(*args, **kwargs or {})
        return out.as_subclass(torch.Tensor) if reads and name == "cpu" else out


@pytest.mark.parametrize("splits", [0, 3])
def test_a_step_waits_for_the_device_at_most_five_times(made, monkeypatch, splits):
    state = made(splits, count=3000)[1]
    monkeypatch.setattr(ops._backend, "Tensor", OnDevice)
    objective = replace(state.objective, batch=Batch(state.objective.batch.networks, 1))
    with Waits():
        state = objective.at(objective.values(state.weights.as_subclass(OnDevice)), state.damping.as_subclass(OnDevice))
    assert objective.count == 2**splits
    for _ in range(4):
        with Waits() as waits:
            state = step(state).state
        assert 3 <= waits.count <= 5


def test_an_undefined_term_is_named_and_harms_nothing_while_inactive(made):
    problem, state = made(0)
    last = Solver().minimise(state, 3).last
    state = redrawn(last.state, last.normal())
    shares = dict(zip(problem.terms, state.undefined().tolist(), strict=True))
    assert shares.pop("sqrt(x)") == pytest.approx(3 / 7, abs=0.1)
    assert not any(shares.values())
    # The adapted damping lies at the edge of what works, where rounding decides. A short step always descends.
    assert step(replace(state, damping=torch.ones_like(state.damping))).gain > 0
    assert state.whole_gram.isfinite().all()


def test_halves_keep_the_function_and_every_sample(made):
    state = made(0)[1]
    split = State.of(halves(state.parts()[0]), state.objective.setup)
    assert split.values.errors.shape == (1, 1000)
    assert (split.objective.count, split.misfit) == (2, pytest.approx(state.misfit, rel=1e-3))
    for region in (patch.region for patch in split.objective.patches):
        assert np.linalg.norm(region.inputs[region.neighbours[0, :, 0]] - region.inputs, axis=1).mean() < 0.1


@pytest.mark.parametrize("seed", [0, 3])
def test_a_field_too_rich_for_one_network_is_split(seed):
    rng = np.random.default_rng(seed)
    t, x = rng.uniform(0, [[3], [150]], (2, 6000))
    u = sum(np.sin(k * (x - 0.7 * t) + k * k) for k in (0.9, 1.3, 2.1)) + rng.normal(0, 0.03, t.size)
    result = discover(Data({"t": t, "x": x}, {"u": u}), library=Library(0, 2), backend="networks")
    assert len(result.surfaces[0].pieces) > 1
    assert (result.status, result.coefficients) == ("found", {"u_t": {"u_x": pytest.approx(-0.7, rel=0.005)}})
