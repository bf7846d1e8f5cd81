import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad

from pdejet import ops
from pdejet.ops import reference

TOLERANCE = {torch.float32: 2e-4, torch.float64: 1e-11}
UNROLLED = [[(0, 0)], [(1,)], [(2,)], *([(1, 0), (0, n)] for n in (1, 2, 3, 4)), [(2, 0), (0, 2)]]
UNROLLED += [[(t, 0, 0), *((0, x, n - x) for x in range(n + 1))] for t, n in ((1, 2), (2, 2), (1, 4))]
UNROLLED.append([(1, 0, 0, 0), *((0, x, y, 2 - x - y) for x in range(3) for y in range(3 - x))])


def network(count, hidden, outputs, activation, wanted, dtype=torch.float64):
    widths = [len(wanted[0]), *hidden, outputs]
    points = 2 * torch.rand(count, widths[0], dtype=dtype) - 1
    weights = torch.randn(ops.weight_count(widths), dtype=dtype) / max(widths) ** 0.5
    return points, weights, widths, activation, ops.closure(wanted)


@st.composite
def networks(draw, counts=(0, 1, 3, 15, 16, 17, 65, 257), widest=37):
    axes = draw(st.integers(1, 4))
    index = st.tuples(*[st.integers(0, 3)] * axes).filter(lambda order: sum(order) <= 4)
    return network(
        draw(st.sampled_from(counts)),
        draw(st.lists(st.integers(1, widest), max_size=4)),
        draw(st.integers(1, 3)),
        draw(st.sampled_from(["tanh", "sin"])),
        draw(st.lists(index, min_size=1, max_size=3)),
        draw(st.sampled_from(list(TOLERANCE))),
    )


def assert_near(got, want, dtype):
    size = float(want.abs().max()) if want.numel() else 0
    torch.testing.assert_close(got.double(), want, rtol=0, atol=TOLERANCE[dtype] * (size + 1e-3))


def assert_matches_twin(points, weights, *rest):
    exact = weights.double().requires_grad_()
    want = reference.jets(points.double(), exact, *rest)
    got = ops.jets(points, weights.requires_grad_(), *rest)
    assert_near(got.detach(), want.detach(), weights.dtype)
    cotangent = torch.randn_like(got)
    (gradient,) = torch.autograd.grad(got, weights, cotangent)
    assert_near(gradient, torch.autograd.grad(want, exact, cotangent.double())[0], weights.dtype)


@given(case=networks())
def test_values_and_gradients_match_autograd(isa, case):
    assert_matches_twin(*case)


@pytest.mark.parametrize("activation", ["tanh", "sin"])
@pytest.mark.parametrize("wanted", [*UNROLLED, [(1, 0), (0, 6)], [(2, 2)]], ids=str)
def test_unrolled_sets_and_high_orders(isa, activation, wanted):
    for dtype in TOLERANCE:
        assert_matches_twin(*network(70, [7, 11], 2, activation, wanted, dtype))


@pytest.mark.parametrize("activation", ["tanh", "sin"])
def test_recorded_activations_give_the_recomputed_gradient(isa, activation):
    """Two graphs are alive at once, and each is pulled back twice, after the kernels' build has changed."""
    cases = [network(count, [9, 7], 1, activation, [(1, 0), (0, 3)]) for count in (50, 300, 40, 20)]
    for pair in (cases[:2], cases[2:]):
        ops.use_isa(isa)
        outputs = [ops.jets(points, weights.requires_grad_(), *rest) for points, weights, *rest in pair]
        ops.use_isa("baseline")
        for (points, weights, *rest), out in [*zip(pair, outputs, strict=True)] * 2:
            cotangent = torch.randn_like(out)
            (got,) = torch.autograd.grad(out, weights, cotangent, retain_graph=True)
            torch.testing.assert_close(got, ops.jets_backward(points, weights.detach(), *rest, cotangent))


def test_sums_over_many_points_keep_their_digits(isa):
    assert_matches_twin(*network(140_001, [3], 1, "tanh", [(1, 0), (0, 1)], torch.float32))


@given(case=networks(counts=(1, 5, 19), widest=6))
def test_jacobian_matches_autograd(isa, case):
    points, weights, *rest = case
    cotangent = torch.randn_like(ops.jets(*case))
    want = reference.jets_jacobian(points.double(), weights.double(), *rest, cotangent.double())
    assert_near(ops.jets_jacobian(*case, cotangent), want, weights.dtype)


@pytest.mark.parametrize("count", [0, 1001])
def test_jacobian_sums_to_the_gradient(isa, count):
    case = network(count, [13, 9], 2, "sin", [(1, 0), (0, 3)])
    cotangent = torch.randn_like(ops.jets(*case))
    torch.testing.assert_close(ops.jets_jacobian(*case, cotangent).sum(1), ops.jets_backward(*case, cotangent))


@pytest.mark.parametrize("dtype", list(TOLERANCE))
@pytest.mark.parametrize("activation", ["tanh", "sin"])
def test_activations_are_accurate_over_their_range(isa, activation, dtype):
    x = torch.cat([torch.linspace(-900, 900, 20001), torch.linspace(-9, 9, 20001), torch.logspace(-30, 0, 99)]).to(
        dtype
    )
    got = ops.jets(x[:, None], torch.tensor([1, 0, 1, 0], dtype=dtype), [1, 1, 1], activation, [(0,)])[0, 0]
    want, eps = getattr(torch, activation)(x.double()), torch.finfo(dtype).eps
    assert ((got - want).abs() <= 4 * eps * x.abs().clamp(max=1)).all()


def test_nan_stays_at_its_point(isa):
    points, *rest = network(20, [5], 1, "tanh", [(1, 1)])
    points[7, 0] = torch.nan
    assert ops.jets(points, *rest).isnan().any(1)[0].nonzero().tolist() == [[7]]


@pytest.mark.parametrize("activation", ["tanh", "sin"])
def test_gradcheck(isa, activation):
    points, weights, *rest = network(9, [4, 3], 2, activation, [(2, 1), (0, 3)])
    assert torch.autograd.gradcheck(lambda w: ops.jets(points, w, *rest), weights.requires_grad_())


def test_opcheck():
    points, weights, widths, activation, orders = network(9, [4], 2, "tanh", [(1, 2)])
    rest = widths, activation, [n for order in orders for n in order]
    cotangent = torch.randn(2, len(orders), 9, dtype=torch.float64)
    for op in (torch.ops.pdejet.jets_backward, torch.ops.pdejet.jets_jacobian):
        assert set(torch.library.opcheck(op, (points, weights, *rest, cotangent)).values()) == {"SUCCESS"}
    assert set(torch.library.opcheck(torch.ops.pdejet.jets, (points, weights.requires_grad_(), *rest)).values()) == {
        "SUCCESS"
    }


@pytest.mark.parametrize("count", [1, 2, 5])
def test_same_thread_count_gives_same_bits(isa, threads, count):
    case = network(3000, [20, 20], 1, "tanh", [(1, 0), (0, 3)], torch.float32)
    cotangent = torch.randn_like(ops.jets(*case))
    want = ops.jets_backward(*case, cotangent)
    threads(count)
    first, second = (ops.jets_backward(*case, cotangent) for _ in range(2))
    assert first.equal(second)
    assert_near(first, want.double(), torch.float32)


@pytest.mark.parametrize(
    ("place", "change", "cause"),
    [
        (0, lambda x: x.half(), "dtype"),
        (0, lambda x: x.T.contiguous().T, "dense"),
        (0, lambda x: x[:, :1].contiguous(), "shape"),
        (1, lambda w: w.float(), "dtype"),
        (1, lambda w: w[:-1], "shape"),
        (1, lambda w: w[:1].expand(len(w)), "dense"),
        (2, lambda _: [2, 0, 1], "positive"),
        (3, lambda _: "relu", "activation"),
        (4, lambda _: [(0, 0), (0, 2)], "closure"),
        (4, lambda _: [(0, 0), (0, 0)], "closure"),
        (4, lambda _: [(0, 0), (0, -1)], "order"),
        (4, lambda _: [(0,), (1,)], "entries"),
        (4, lambda _: [], "multi-indices"),
        (4, lambda _: ops.closure([(12, 12)]), "fewer derivatives"),
        (4, lambda _: ops.closure([(10, 10)]), "limit"),
    ],
)
def test_bad_arguments_raise(place, change, cause):
    case = list(network(5, [3], 1, "tanh", [(1, 1)]))
    case[place] = change(case[place])
    with pytest.raises((TypeError, ValueError), match=cause):
        ops.jets(*case)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_gradients_that_the_op_cannot_give_raise():
    points, weights, *rest = network(5, [3], 1, "tanh", [(1, 1)])
    with pytest.raises(NotImplementedError, match="by the points"):
        ops.jets(points.clone().requires_grad_(), weights, *rest).sum().backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError):
        ops.jets(points, forward_ad.make_dual(weights, torch.ones_like(weights)), *rest)
    (gradient,) = torch.autograd.grad(
        ops.jets(points, weights.requires_grad_(), *rest).sum(), weights, create_graph=True
    )
    with pytest.raises(NotImplementedError, match="first-order"):
        gradient.sum().backward()


def test_unknown_isa_lists_the_choices():
    with pytest.raises(ValueError, match="baseline"):
        ops.use_isa("mmx")
