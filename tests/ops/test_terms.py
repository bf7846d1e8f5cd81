import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pdejet import ops
from pdejet.ops import reference

FACTORS = ops.factor_table([[], [0], [0, 0, 1], [2, 1]])


@st.composite
def libraries(draw):
    rows = draw(st.integers(1, 9))
    products = draw(st.lists(st.lists(st.integers(0, rows - 1), max_size=4), max_size=40))
    count, dtype = draw(st.sampled_from([0, 1, 7, 16, 33, 2100])), draw(st.sampled_from([torch.float32, torch.float64]))
    mix = torch.randn(draw(st.integers(0, 3)), len(products), dtype=dtype)
    return 2 * torch.rand(rows, count, dtype=dtype) - 1, ops.factor_table(products), mix * (mix > -0.5)


@given(case=libraries())
def test_values_and_gradients_match_the_twins(isa, case):
    rows, factors, mix = case
    tolerance = {"rtol": 1e-4, "atol": 1e-3} if rows.dtype == torch.float32 else {"rtol": 1e-10, "atol": 1e-10}
    torch.testing.assert_close(ops.terms(rows, factors), reference.terms(rows, factors))
    torch.testing.assert_close(ops.gram(rows, factors), reference.gram(rows, factors), rtol=1e-12, atol=1e-12)
    inputs = rows.requires_grad_(), mix.requires_grad_()
    got, want = ops.combine(rows, factors, mix), reference.combine(rows, factors, mix)
    torch.testing.assert_close(got, want, **tolerance)
    cotangent = torch.randn_like(got)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, cotangent) for out in (got, want)), **tolerance)


def test_gradcheck(isa):
    rows, mix = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((3, 11), (2, 4)))
    assert torch.autograd.gradcheck(lambda r, m: ops.combine(r, FACTORS, m), (rows, mix))
    assert torch.autograd.gradcheck(lambda r: ops.gram(r, FACTORS), rows)


def test_opcheck():
    rows, mix = torch.randn(3, 11, requires_grad=True), torch.randn(2, 4, requires_grad=True)
    for op, arguments in (
        (torch.ops.pdejet.combine, (rows, FACTORS, mix)),
        (torch.ops.pdejet.gram, (rows, FACTORS)),
        (torch.ops.pdejet.combine_backward, (rows.detach(), FACTORS, mix.detach(), torch.randn(2, 11))),
    ):
        assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_gram_repeats_its_bits(isa, threads):
    threads(3)
    rows = torch.randn(3, 20_000)
    assert ops.gram(rows, FACTORS).equal(ops.gram(rows, FACTORS))


@pytest.mark.parametrize(
    ("rows", "factors", "mix", "cause"),
    [
        (torch.ones(2, 5), FACTORS, torch.ones(1, 4), "factors holds 2"),
        (torch.ones(3, 5), FACTORS - 1, torch.ones(1, 4), "factors holds -2"),
        (torch.ones(3, 5), FACTORS.long(), torch.ones(1, 4), "dtype"),
        (torch.ones(5, 3).T, FACTORS, torch.ones(1, 4), "dense"),
        (torch.ones(3, 5), FACTORS, torch.ones(1, 3), "shape"),
        (torch.ones(3, 5), FACTORS, torch.ones(1, 4).double(), "dtype"),
    ],
)
def test_bad_arguments_raise(rows, factors, mix, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ops.combine(rows, factors, mix)
