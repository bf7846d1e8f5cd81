import pytest
import torch

from pdejet import ops


def banded(rows, columns, reach, dtype=torch.float64):
    apart = torch.arange(rows)[:, None] * columns / rows - torch.arange(columns)
    return torch.randn(rows, columns, dtype=dtype) * (apart.abs() < reach)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (0, 3, 4), (3, 0, 4), (3, 4, 0), (25, 7, 49), (130, 600, 301)])
@pytest.mark.parametrize("reach", [4, 1000])
def test_any_layout_gives_torchs_product(isa, dtype, sizes, reach):
    rows, inner, columns = sizes
    left, right = banded(rows, inner, reach, dtype), banded(inner, columns, 20 * reach, dtype)
    layouts = [lambda m: m, lambda m: m.T.contiguous().T, lambda m: torch.stack([m, m], 2)[:, :, 0]]
    for of_left in layouts:
        for of_right in layouts:
            got = ops.product(of_left(left), of_right(right)).double()
            torch.testing.assert_close(got, left.double() @ right.double(), rtol=0, atol=1000 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("is_added", [False, True])
def test_a_stack_goes_into_its_part_of_a_larger_array(isa, is_added):
    left, right = banded(90, 300, 5), torch.stack([banded(300, 170, 9) for _ in range(3)])
    whole = torch.ones(3, 90, 200, dtype=torch.float64)
    ops.product(left, right, whole[:, :, 11:181], is_added=is_added)
    torch.testing.assert_close(whole[:, :, 11:181], left @ right + is_added)
    assert (whole[:, :, :11] == 1).all()
    assert (whole[:, :, 181:] == 1).all()


def test_a_nan_reaches_the_entries_that_it_is_part_of(isa):
    left, right = banded(60, 60, 3), torch.ones(60, 5, dtype=torch.float64)
    right[30] = torch.nan
    assert ops.product(left, right)[left[:, 30] != 0].isnan().all()


def test_bits_do_not_depend_on_the_thread_count(isa, threads):
    left, right = banded(500, 700, 200), banded(700, 400, 1000)
    threads(1)
    alone = ops.product(left, right)
    threads(3)
    assert torch.equal(ops.product(left, right), alone)


def test_gradients():
    factors = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(3, 4), (2, 4, 5)]]
    assert torch.autograd.gradcheck(ops.product, factors)


def test_arrays_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="not those of a matrix product"):
        ops.product(torch.ones(2, 3), torch.ones(2, 3))
    with pytest.raises(TypeError, match="one float type"):
        ops.product(torch.ones(2, 3), torch.ones(3, 2).double())
    with pytest.raises(ValueError, match="dense rows"):
        ops.product(torch.ones(2, 3), torch.ones(3, 2), torch.ones(2, 2).T)
