import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdejet.data import lazy

A = np.arange(120.0).reshape(4, 1, 5, 6)
DISK = lazy.Lazy(A.shape, A.__getitem__, A.dtype)
VIEWS = {
    "range": (lazy.taken(DISK, 2, range(1, 4)), A[:, :, 1:4]),
    "indices": (lazy.taken(DISK, 3, np.array([0, 2, 5])), A[..., [0, 2, 5]]),
    "arranged": (lazy.arranged(DISK, [3, None, 0, 2]), A[:, 0].transpose(2, 0, 1)[:, None]),
    "picked": (lazy.picked(DISK, {0: 2, 3: 1}), A[2, :, :, 1]),
    "flipped": (lazy.flipped(DISK, 2), A[:, :, ::-1]),
    "paged": (lazy.paged((4, 1), (5, 6), A.reshape(4, 5, 6).__getitem__, A.dtype), A),
    "mapped": (lazy.mapped(np.add, DISK, A[:1, :, :, :1]), A + A[:1, :, :, :1]),
    "spread": (lazy.spread(DISK, (4, 3, 5, 6)), A.repeat(3, 1)),
    "joined": (lazy.joined([DISK, A[:, :, :1], -A], 2), np.concatenate([A, A[:, :, :1], -A], 2)),
    "flat": (lazy.flat(DISK), A.ravel()),
}


@pytest.mark.parametrize("name", VIEWS)
@given(st.data())
def test_views_slice_as_numpy_does(name, data):
    view, expected = VIEWS[name]
    index = tuple(data.draw(st.slices(n) | st.integers(-n, n - 1)) for n in expected.shape)
    np.testing.assert_array_equal(view[index], expected[index], strict=True)
