import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pdejet import ops
from pdejet.ops import reference


def definite(count, size, dtype=torch.float64):
    roots = torch.randn(count, size, 2 * size, dtype=dtype)
    return roots @ roots.mT / size


@given(
    count=st.sampled_from([0, 1, 3]),
    size=st.sampled_from([1, 7, 24, 48, 49, 130]),
    rows=st.sampled_from([0, 1, 17, 50]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_values_match_the_twins_and_a_dense_solve(isa, count, size, rows, dtype):
    matrices, other = definite(count, size, dtype), definite(count, size, dtype)
    diagonals, sides = torch.rand(count, size, dtype=dtype) + 0.5, torch.randn(count, rows, size, dtype=dtype)
    whole, tolerance = matrices + diagonals.diag_embed(), 200 * torch.finfo(dtype).eps
    for kind in (ops, reference):
        factors = kind.cholesky(matrices.tril(), diagonals)
        torch.testing.assert_close(factors, torch.linalg.cholesky(whole), rtol=0, atol=tolerance)
        solved = kind.substitute(factors, kind.substitute(factors, sides), True)
        torch.testing.assert_close(solved @ whole, sides, rtol=0, atol=tolerance)
        traces = (whole.double().inverse() * other).sum((1, 2))
        torch.testing.assert_close(kind.inverse_trace(factors, other.tril()), traces, rtol=tolerance, atol=0)


@pytest.mark.parametrize("kind", [ops, reference])
@pytest.mark.parametrize("fault", [-1.0, 0.0, torch.nan, torch.inf])
def test_a_matrix_that_is_not_definite_gives_nan_and_harms_no_other(kind, fault):
    matrices = torch.eye(60).repeat(2, 1, 1)
    matrices[0, 3, 3] = fault
    factors = kind.cholesky(matrices, torch.zeros(2, 60))
    assert factors[0, -1, -1].isnan()
    assert factors[1].equal(torch.eye(60))


def test_opcheck():
    matrices = definite(2, 5)
    for name, arguments in {
        "cholesky": (matrices, torch.ones(2, 5).double()),
        "substitute": (matrices, torch.ones(2, 3, 5).double(), True),
        "inverse_trace": (matrices, matrices.clone()),
    }.items():
        assert set(torch.library.opcheck(getattr(torch.ops.pdejet, name), arguments).values()) == {"SUCCESS"}


def test_wrong_shapes_raise():
    with pytest.raises(ValueError, match=r"must have shape \(any, 4, 4\)"):
        ops.cholesky(torch.ones(1, 3, 4), torch.ones(1, 3))
    with pytest.raises(ValueError, match="sides"):
        ops.substitute(torch.ones(1, 3, 3), torch.ones(2, 1, 3))
