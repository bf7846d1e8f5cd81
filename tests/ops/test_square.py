import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pdejet import ops
from pdejet.ops import reference


@given(
    rows=st.sampled_from([0, 1, 5, 47, 48, 49, 130]),
    columns=st.sampled_from([0, 1, 17, 512, 1100]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_values_match_the_twin(isa, rows, columns, dtype):
    matrix = torch.randn(rows, columns, dtype=dtype)
    want, tolerance = reference.lower_square(matrix.double()), 20 * columns * torch.finfo(dtype).eps
    torch.testing.assert_close(ops.lower_square(matrix).double(), want, rtol=0, atol=tolerance)


def test_bits_do_not_depend_on_the_thread_count(isa, threads):
    matrix = torch.randn(200, 700)
    threads(1)
    alone = ops.lower_square(matrix)
    threads(3)
    assert ops.lower_square(matrix).equal(alone)


def test_opcheck():
    assert set(torch.library.opcheck(torch.ops.pdejet.lower_square, (torch.randn(4, 9),)).values()) == {"SUCCESS"}


def test_a_strided_matrix_and_a_gradient_raise():
    with pytest.raises(ValueError, match="dense"):
        ops.lower_square(torch.randn(4, 9).T)
    with pytest.raises(NotImplementedError, match="no gradient"):
        ops.lower_square(torch.randn(4, 9, requires_grad=True)).sum().backward()
