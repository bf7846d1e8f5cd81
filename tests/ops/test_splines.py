import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pdejet import ops
from pdejet.ops import reference, splines

ORDERS = [(0, 0), (1, 0), (0, 1), (0, 2), (1, 1), (0, 4)]


def drawn(pieces, degrees, fields, count, equations=2):
    rng = np.random.default_rng(0)
    knots = [np.pad(np.cumsum(rng.uniform(0.5, 1.5, n + 1)), p, "edge") for n, p in zip(pieces, degrees, strict=True)]
    points = np.column_stack([rng.uniform(along[0] - 0.1, along[-1] + 0.1, count) for along in knots])
    points[:2] = np.array([[along[0], along[-1]] for along in knots]).T[:count]
    bases = [splines.basis(*arguments, 4) for arguments in zip(knots, degrees, points.T, strict=True)]
    shape = (*np.add(pieces, degrees), fields)
    tiling = splines.Tiling(np.prod(shape), shape[1] * fields, degrees[0] + 1, (degrees[1] + 1) * fields)
    slopes = rng.normal(size=(equations, fields, len(ORDERS), count))
    designs = np.array([reference.spline_design(knots, degrees, points, order) for order in ORDERS])
    return bases, shape, splines.Tiles.of(tiling, *bases, ORDERS, slopes), slopes, designs


MESHES = {
    "pieces": st.sampled_from([(1, 1), (2, 9), (7, 2), (5, 30)]),
    "degrees": st.sampled_from([(1, 2), (3, 7), (5, 4)]),
    "fields": st.sampled_from([1, 2, 3]),
}


@given(count=st.sampled_from([1, 40, 2500]), **MESHES)
def test_jets_and_rows_match_scipy(isa, pieces, degrees, fields, count):
    bases, shape, tiles, slopes, designs = drawn(pieces, degrees, fields, count)
    coefficients = np.random.default_rng(1).normal(size=shape)
    jets = (designs @ coefficients.reshape(-1, fields)).transpose(2, 0, 1)
    assert_allclose(splines.jets(*bases, ORDERS, coefficients), jets, atol=1e-9)
    sums = np.einsum("efcp,fcp->pe", slopes, jets).ravel()
    assert_allclose(reference.dense_tiles(*tiles) @ coefficients.ravel(), sums, atol=1e-8)


@given(sides=st.sampled_from([0, 1, 9, 70]), **MESHES)
def test_products_and_solutions_match_the_dense_ones(isa, pieces, degrees, fields, sides):
    tiles, rng = drawn(pieces, degrees, fields, 300)[2], np.random.default_rng(1)
    tiles = tiles._replace(rows=rng.normal(size=tiles.rows.shape))
    matrix, tiling, stencil = reference.dense_tiles(*tiles), tiles.tiling, tiles.square()
    right, left = (rng.normal(size=(size, sides)) for size in matrix.shape[::-1])
    assert_allclose(tiles.times(right), matrix @ right, atol=1e-10)
    assert_allclose(tiles.times(left, transposed=True), matrix.T @ left, atol=1e-10)
    stencil[:, 0, tiling.width - 1] += 1
    normal, band = matrix.T @ matrix + np.eye(tiling.size), splines.Band.of(tiling, stencil)
    assert_allclose(splines.stencil_times(tiling, stencil, right), normal @ right, atol=1e-8)
    assert_allclose(band.solve(right), np.linalg.solve(normal, right), atol=1e-9)
    assert band.log_determinant == pytest.approx(np.linalg.slogdet(normal)[1])


def test_the_bits_do_not_depend_on_the_threads():
    def solved(threads):
        torch.set_num_threads(threads)
        with ops.sharing_cores():
            tiles = drawn((20, 40), (3, 5), 2, 5000)[2]
            stencil = tiles.square()
            stencil[:, 0, tiles.tiling.width - 1] += 1
            return splines.Band.of(tiles.tiling, stencil).solve(tiles.times(np.ones((10_000, 30)), transposed=True))

    before = torch.get_num_threads()
    try:
        assert np.array_equal(solved(1), solved(4))
    finally:
        torch.set_num_threads(before)


def test_a_matrix_that_is_not_positive_gives_nan():
    tiles = drawn((3, 30), (3, 3), 1, 50)[2]
    assert np.isnan(splines.Band.of(tiles.tiling, -tiles.square()).log_determinant)


def test_arrays_that_do_not_fit_are_refused():
    bases, shape, tiles, *_ = drawn((3, 4), (3, 3), 1, 5)
    with pytest.raises(ValueError, match="firsts holds 40"):
        tiles._replace(firsts=np.full(10, 40)).square()
    with pytest.raises(ValueError, match=r"sides must have shape \(42, any\)"):
        tiles.times(np.ones((41, 1)))
    with pytest.raises(ValueError, match="orders holds 5"):
        splines.jets(*bases, [(0, 5)], np.ones(shape))
    with pytest.raises(ValueError, match="fit into a mesh"):
        splines.Tiling(10, 5, 4, 4)
