import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
import pytest

from pdejet import Data
from pdejet.data import coarsening, container, lattice, lazy
from pdejet.data.lattice import lattice_of
from pdejet.ranks import Ranks

T, X = np.linspace(0, 2, 41), np.linspace(-1, 1.3, 60) ** 3 + np.linspace(0, 1, 60)
TT, XX = np.meshgrid(T, X, indexing="ij")
CHANCE = np.random.default_rng(0).random((3, *TT.shape))
U, SIGMA = np.sin(3 * XX - TT) + 0.1 * CHANCE[0], 0.5 + CHANCE[1]
HOLED = np.where(CHANCE[2] < 0.2, np.nan, U)
SHUFFLE = np.random.default_rng(1).permutation(U.size)


def grid(u=U, **options):
    return Data({"t": T[:, None], "x": X}, {"u": u}, **options)


def table(rows, u=U, t=TT, x=XX):
    return Data({"t": t.ravel()[rows], "x": x.ravel()[rows]}, {"u": u.ravel()[rows]})


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-11)


def assert_is_grid(found, u=U, axes=(T, X), weights=None):
    for along, wanted, blur in zip(found.axes, axes, found.blur, strict=True):
        np.testing.assert_allclose(along, wanted, atol=1e-6)
        assert not blur.any()
    close(found.values[0], u)
    assert found.values.flags.c_contiguous
    assert found.offsets is None
    assert found.weights is None if weights is None else np.allclose(found.weights[0], weights)


def assert_sums(found, cells, points, values, weights):
    """Against sums over samples one by one. cells, points: (axes, count). values, weights: (fields, count)."""
    inside = (cells < np.array(found.shape)[:, None]).all(0)
    cells, points, values = cells[:, inside], points[:, inside], values[:, inside]
    weights = np.where(np.isnan(values), 0, np.broadcast_to(weights, (len(values), len(inside)))[:, inside])
    gaps = points - [along[cell] for along, cell in zip(found.axes, cells, strict=True)]
    sums, totals, moments = (np.zeros((len(rows), *found.shape)) for rows in (values, values, points))
    for cell, gap, value, weight in zip(cells.T, gaps.T, np.nan_to_num(values).T, weights.T, strict=True):
        sums[:, *cell] += weight * value
        totals[:, *cell] += weight
        moments[:, *cell] += weight.sum() * gap
    close(found.values, sums / np.where(totals > 0, totals, np.nan))
    close(totals / totals.max(), 1 if found.weights is None else found.weights / found.weights.max())
    close(0 if found.offsets is None else found.offsets, moments / np.maximum(totals.sum(0), 1e-300))
    for blur, cell, gap in zip(found.blur, cells, gaps, strict=True):
        mass = np.bincount(cell, weights.sum(0), len(blur))
        close(blur * mass, np.bincount(cell, weights.sum(0) * gap**2, len(blur)))


def assert_binned(found, u, weights=1.0):
    factors = np.array([41, 60]) // found.shape
    for along, levels, factor in zip(found.axes, (T, X), factors, strict=True):
        close(along, levels[: len(along) * factor].reshape(-1, factor).mean(1))
    cells = np.indices(U.shape).reshape(2, -1) // factors[:, None]
    assert_sums(found, cells, np.stack([TT, XX]).reshape(2, -1), u.reshape(1, -1), np.ravel(weights))


@pytest.fixture
def tiny(monkeypatch):
    """Limits at which the data here are large."""
    monkeypatch.setattr(coarsening, "MOST_CELLS", 300)
    for module in (container, lattice):
        monkeypatch.setattr(module, "BATCH", 170)


@pytest.mark.parametrize("order", list(permutations(range(4)))[::5])
@pytest.mark.parametrize("expand", [False, True], ids=["broadcast", "meshgrid"])
def test_a_grid_in_any_order(order, expand):
    axes = T[:7], X[:6], np.arange(5.0)
    t, x, y = np.ix_(axes[0][[3, 0, 6, 2, 1, 5, 4]], axes[1][::-1], axes[2])
    arrays = (t, x, y, t + 2 * x * y)
    t, x, y, u = (a[..., None].transpose(order) for a in (np.broadcast_arrays(*arrays) if expand else arrays))
    found = lattice_of(Data({"y": y, "t": t, "x": x}, {"u": u, "v": t}))
    t, x, y = np.ix_(*axes)
    assert_is_grid(found, t + 2 * x * y, axes)
    close(found.values[1], t + 0 * x * y)
    assert found.count == 2 * 210


def test_a_mesh_that_strays_inside_is_no_grid():
    x = XX.copy()
    x[5, 7] += 1e-3
    found = lattice_of(Data({"t": TT, "x": x}, {"u": U}))
    assert found.shape == (41, 61)
    assert (found.axes[1][8], found.values[0, 5, 8]) == (x[5, 7], U[5, 7])


@pytest.mark.parametrize("as_rows", [False, True])
def test_gaps_sentinels_and_masks_are_empty_and_empty_levels_go(as_rows):
    u = np.ma.masked_array(np.where(X[9] == XX, -9999, HOLED), (T[3] == TT) | (T[40] == TT))
    found = lattice_of(table(SHUFFLE, u) if as_rows else grid(u))
    wanted = np.delete(np.delete(HOLED, [3, 40], 0), 9, 1)
    assert_is_grid(found, wanted, (np.delete(T, [3, 40]), np.delete(X, 9)), ~np.isnan(wanted))
    assert found.count == np.isfinite(wanted).sum()


def test_a_level_without_a_coordinate_may_hold_nothing():
    data = Data({"t": np.r_[np.nan, T[1:]][:, None], "x": X}, {"u": np.where(TT > 0, U, np.nan)})
    assert_is_grid(lattice_of(data), U[1:], (T[1:], X))


@pytest.mark.parametrize("scale", [1, 1e-200])
def test_weights_are_relative(scale):
    assert_is_grid(lattice_of(grid(sigma={"u": scale * SIGMA})), weights=(np.median(SIGMA) / SIGMA) ** 2)
    assert_is_grid(lattice_of(grid(sigma={"u": scale})))


def test_repeats_are_averaged_and_copies_count_once():
    assert_is_grid(lattice_of(table(np.r_[SHUFFLE, SHUFFLE[:500]])))
    t, twice = np.r_[T, T[5]][:, None], 1 + (T[5] == TT)
    assert_is_grid(lattice_of(Data({"t": t, "x": X}, {"u": np.vstack([U, U[5]])})))
    found = lattice_of(Data({"t": t, "x": X}, {"u": np.vstack([U, U[5] + 2])}))
    assert_is_grid(found, U + twice - 1, weights=twice)
    assert found.count == U.size + 60


def test_rounding_to_float32_makes_no_new_levels():
    t, x = (np.where(CHANCE[0] < 0.5, along.astype(np.float32), along) for along in (TT, XX))
    assert_is_grid(lattice_of(table(SHUFFLE, t=t, x=x)))
    found = lattice_of(Data({"t": T.astype(np.float32)[:, None], "x": X}, {"u": U}))
    close(found.axes[0], T)


@pytest.mark.parametrize("t", [1.7e9 + T, np.geomspace(1e-12, 1, 41), 1.7e9 + 86400 * (T // 0.5) + 600 * T])
def test_close_levels_that_are_real_stay_apart(t):
    np.testing.assert_array_equal(lattice_of(table(SHUFFLE, t=t[:, None] + 0 * X)).axes[0], t)


def test_a_tenth_of_a_lattice_stays_on_it():
    rows = SHUFFLE[: U.size // 10]
    found, there = lattice_of(table(rows)), np.isin(np.arange(U.size), rows).reshape(U.shape)
    at = np.ix_(there.any(1), there.any(0))
    assert_is_grid(found, np.where(there, U, np.nan)[at], (T[at[0].ravel()], X[at[1].ravel()]), there[at])


def scattered_lattice(points, sigma=None):
    values = np.stack([np.sin(points.sum(0)), np.where(CHANCE.ravel()[: points.shape[1]] < 0.3, np.nan, points[0])])
    data = Data(dict(zip("txy", points, strict=False)), dict(zip("uv", values, strict=True)), sigma)
    found = lattice_of(data)
    cells = np.array([np.abs(p[:, None] - along).argmin(1) for p, along in zip(points, found.axes, strict=True)])
    u = (np.median(sigma["u"]) / sigma["u"]) ** 2 if sigma else np.ones(points.shape[1])
    assert_sums(found, cells, points, values, np.stack([u, np.ones_like(u)]))
    assert found.count == np.isfinite(values).sum()
    return found


def test_scattered_samples_are_cut_into_even_cells():
    found = scattered_lattice(CHANCE[:2].reshape(2, -1), {"u": 0.5 + CHANCE[2].ravel()})
    assert found.shape == (86, 86)
    assert np.ptp(np.diff(found.axes[1])) < 1e-12


def test_axes_with_few_levels_keep_them():
    found = scattered_lattice(np.stack([(TT.ravel() // 0.25) ** 2, CHANCE[0].ravel()]))
    assert found.shape == (9, 3 * U.size // 9)
    assert not found.offsets[0].any()


def test_a_curvilinear_grid_keeps_its_times():
    t, r, angle = np.meshgrid(T, np.linspace(1, 2, 6), np.linspace(0.1, 1.2, 8), indexing="ij")
    found = scattered_lattice(np.stack([t, r * np.cos(angle), r * np.sin(angle)]).reshape(3, -1))
    assert found.shape == (41, 12, 12)


def test_time_alone_is_its_own_axis():
    t = CHANCE[0].ravel()
    assert_is_grid(lattice_of(Data({"t": t}, {"u": t**2})), np.sort(t) ** 2, [np.sort(t)])


@pytest.mark.parametrize(("u", "sigma"), [(U, None), (HOLED, None), (HOLED, SIGMA)], ids=["full", "holed", "sigma"])
@pytest.mark.parametrize("steps", [[(1, 4)], [(3, 7)], [(2, 3), (2, 2)]])
def test_binned(u, sigma, steps):
    found = lattice_of(grid(u, sigma=None if sigma is None else {"u": sigma}))
    for factors in steps:
        found = found.binned(factors)
    assert_binned(found, u, 1.0 if sigma is None else sigma**-2)
    assert (found.weights is None) == (found.offsets is None) == (u is U)
    kept = np.prod(steps, 0) * found.shape
    assert found.count == np.isfinite(u[: kept[0], : kept[1]]).sum()


def test_a_window_and_its_samples():
    window = lattice_of(grid(HOLED))[3:30:2, 10:]
    assert_is_grid(window, HOLED[3:30:2, 10:], (T[3:30:2], X[10:]), np.isfinite(HOLED[3:30:2, 10:]))
    assert len(window.samples(10**6, 0)) == window.count == np.isfinite(HOLED[3:30:2, 10:]).sum()
    linear = np.where(np.isnan(HOLED), np.nan, 2 * TT - XX)
    coarse = lattice_of(grid(linear)).binned([2, 3])
    samples = coarse.samples(50, 1)
    assert len(np.unique(samples.points, axis=0)) == 50
    close(samples.values[:, 0], samples.points @ [2, -1])
    cells = [np.abs(p[:, None] - along).argmin(1) for p, along in zip(samples.points.T, coarse.axes, strict=True)]
    close(samples.sigma[:, 0] ** -2, coarse.weights[0, *cells])


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda found: found[:], "2 rising slices"),
        (lambda found: found[::-1, :], "2 rising slices"),
        (lambda found: found[5:5, :], "holds none"),
        (lambda found: found.binned([2]), "factors"),
        (lambda found: found.binned([42, 1]), "factors"),
        (lambda found: found.binned([1.5, 1]), "factors"),
        (lambda found: found.samples(0, 0), "at least 1"),
        (lambda _: lattice_of(table(SHUFFLE, x=1e300 * XX)), "'x' spans"),
    ],
)
def test_bad_arguments_are_named(use, cause):
    with pytest.raises(ValueError, match=cause):
        use(lattice_of(grid()))


LARGE = {
    "grid": lambda u, s: grid(u, sigma=s and {"u": SIGMA}),
    "turned": lambda u, s: Data({"t": T[::-1], "x": X[:, None]}, {"u": u[::-1].T}, s and {"u": SIGMA[::-1].T}),
    "mesh": lambda u, s: Data({"t": TT, "x": XX}, {"u": u}, s and {"u": SIGMA}),
    "rows": lambda u, s: Data(table(SHUFFLE).coords, table(SHUFFLE, u).fields, s and {"u": SIGMA.ravel()[SHUFFLE]}),
}


@dataclass(frozen=True)
class Threads(Ranks):
    """Ranks that are threads of this process."""

    shared: tuple = field(default=(), compare=False)

    def add(self, array):
        barrier, posted = self.shared
        posted[self.rank] = array
        barrier.wait()
        total = sum(posted)
        barrier.wait()
        return total


@pytest.mark.usefixtures("tiny")
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("form", LARGE)
@pytest.mark.parametrize(("u", "sigma"), [(U, None), (np.where(TT > 1, HOLED, U), None), (HOLED, True)])
def test_large_data_are_binned_on_the_fly(form, u, sigma, size):
    shared, coded = (threading.Barrier(size, timeout=10), [None] * size), np.nan_to_num(u, nan=-9999)
    with ThreadPoolExecutor(size) as pool:
        ranks = [Threads(rank, size, shared=shared) for rank in range(size)]
        first, *others = pool.map(lambda member: lattice_of(LARGE[form](coded, sigma), member), ranks)
    assert 150 < np.prod(first.shape) <= 300
    assert_binned(first, u, SIGMA**-2 if sigma else 1.0)
    assert (first.weights is None) == (first.offsets is None) == (u is U)
    for other in others:
        np.testing.assert_equal(vars(other), vars(first))


@pytest.mark.usefixtures("tiny")
def test_a_large_mesh_that_is_no_grid_and_large_scattered_data_are_cut():
    x = XX + 0.01 * CHANCE[0] * (TT > 0) * (X[0] < XX)
    for data in (Data({"t": TT, "x": x}, {"u": 2 * TT - x}), table(SHUFFLE, 2 * CHANCE[0] - x, CHANCE[0], x)):
        found = lattice_of(data)
        samples = found.samples(1000, 0)
        assert 100 < len(samples) <= np.prod(found.shape) <= 300
        close(samples.values[:, 0], samples.points @ [2, -1])


@pytest.mark.parametrize("as_rows", [False, True])
@pytest.mark.parametrize("smooth", [0, 1])
def test_the_smoothest_axis_is_binned_most_but_keeps_some_cells(monkeypatch, smooth, as_rows):
    monkeypatch.setattr(coarsening, "MOST_CELLS", 40_000)
    monkeypatch.setattr(coarsening, "ENOUGH", 100)
    t, x = np.ix_(np.arange(800.0), np.arange(800.0))
    u = np.sin(0.3 * (x, t)[smooth] + 0.001 * (t, x)[smooth]) + np.random.default_rng(0).normal(0, 0.5, (800, 800))
    t, x, u = (np.broadcast_to(a, u.shape).ravel() if as_rows else a for a in (t, x, u))
    shape = lattice_of(Data({"t": t, "x": x}, {"u": u})).shape
    assert (shape[smooth], shape[1 - smooth]) == (100, 400)


@pytest.mark.parametrize(("code", "passes"), [(np.nan, 1), (-9999, 2)])
def test_a_large_grid_is_read_once(monkeypatch, code, passes):
    monkeypatch.setattr(coarsening, "MOST_CELLS", 20_000)
    t, x, read = np.arange(600.0)[:, None], np.arange(900.0), []
    u = np.where(t == 300, code, np.sin(0.01 * (x - t))).astype(np.float32)
    data = Data({"t": t, "x": x}, {"u": lazy.Lazy(u.shape, lambda at: read.append(u[at].size) or u[at], u.dtype)})
    assert data.count == u.size - 900
    assert lattice_of(data) is lattice_of(data)
    assert passes * u.size < sum(read) <= 1.03 * passes * u.size


@pytest.mark.usefixtures("tiny")
def test_blocks_follow_the_layout_on_disk(tmp_path):
    np.save(tmp_path / "u.npy", np.asfortranarray(U))
    with pytest.importorskip("h5py").File(tmp_path / "u.h5", "w") as file:
        stored = np.load(tmp_path / "u.npy", mmap_mode="r"), file.create_dataset("u", data=U, chunks=(8, 10))
        for u, first in zip(stored, (np.s_[0:41, 0:4], np.s_[0:8, 0:20]), strict=True):
            assert next(grid(u).reader.indices(170, Ranks())) == first
            assert_binned(lattice_of(grid(u)), U)
