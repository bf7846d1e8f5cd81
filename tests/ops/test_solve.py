import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pdejet import ops
from pdejet.ops import reference


def regress_last(columns, ridge=0.0):
    size = len(columns)
    coefficients, minima = ops.solve(
        columns @ columns.T, torch.arange(size)[None] < size - 1, torch.tensor([size - 1]), ridge
    )
    return coefficients[0], minima[0]


@given(size=st.integers(1, 70), problems=st.integers(0, 80), ridge=st.sampled_from([0.0, 1e-3, 2.0]))
def test_matches_the_twin(isa, size, problems, ridge):
    columns = torch.randn(size, 200, dtype=torch.float64)
    case = columns @ columns.T, torch.rand(problems, size) < 0.6, torch.randint(size, (problems,)), ridge
    torch.testing.assert_close(ops.solve(*case), reference.solve(*case))


def test_wild_scales_are_solved_exactly(isa):
    scales = 10.0 ** torch.tensor([-120, -9, 0, 14, 130], dtype=torch.float64)
    columns = torch.randn(5, 50, dtype=torch.float64) * scales[:, None]
    coefficients, _ = regress_last(torch.cat([columns, (3 / scales @ columns)[None]]))
    torch.testing.assert_close(coefficients[:5] * scales, torch.full_like(scales, 3))


def test_zero_and_dependent_columns_are_dropped(isa):
    a, b, noise = torch.randn(3, 50, dtype=torch.float64)
    columns = torch.stack([a, 0 * a, -2 * a, b, a + b, 2 * a - b + 0.1 * noise])
    coefficients, minimum = regress_last(columns)
    want, least = regress_last(columns[[0, 3, 5]])
    assert coefficients.count_nonzero() == 2
    torch.testing.assert_close(coefficients @ columns, want[0] * a + want[1] * b)
    torch.testing.assert_close(minimum, least)


def test_nan_is_passed_on_only_where_it_is_used():
    gram = torch.eye(3)
    gram[0, 0] = torch.nan
    coefficients, minima = ops.solve(gram, torch.eye(3, dtype=torch.bool)[:2], torch.tensor([2, 2]))
    assert minima.isnan().tolist() == coefficients.isnan().any(1).tolist() == [True, False]


def test_residual_gradient_with_fixed_coefficients_is_exact(isa):
    factors, mask, target = ops.factor_table([[0], [0, 1], [1, 1], [2]]), torch.arange(4)[None] < 3, torch.tensor([3])

    def least_residual(rows):
        coefficients, _ = ops.solve(ops.gram(rows.detach(), factors), mask, target)
        return ops.combine(rows, factors, (~mask).double() - coefficients).square().sum()

    assert torch.autograd.gradcheck(least_residual, torch.randn(3, 12, dtype=torch.float64, requires_grad=True))


def test_opcheck():
    case = torch.eye(3), torch.ones(2, 3, dtype=torch.bool), torch.tensor([0, 2]), 0.1
    assert set(torch.library.opcheck(torch.ops.pdejet.solve, case).values()) == {"SUCCESS"}


def test_bad_arguments_and_gradients_raise():
    gram, masks = torch.eye(3), torch.ones(1, 3, dtype=torch.bool)
    for arguments, cause in (
        ((gram, masks, torch.tensor([3])), "targets holds 3"),
        ((gram[:2], masks, torch.tensor([0])), "shape"),
        ((gram, masks.float(), torch.tensor([0])), "dtype"),
        ((gram, masks, torch.tensor([0]), -1.0), "ridge"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            ops.solve(*arguments)
    with pytest.raises(NotImplementedError, match="no gradient"):
        ops.solve(gram.requires_grad_(), masks, torch.tensor([0]))[0].sum().backward()
