import numpy as np
import pytest

from pdejet import Data
from pdejet.backends.weak.filling import filled, holes
from pdejet.backends.weak.spectrum import Modes
from pdejet.data.lattice import lattice_of

T, X = np.meshgrid(np.linspace(0, 1, 120), np.linspace(0, 1, 150), indexing="ij")
NOISE = 0.1


def field(t, x):
    return np.cos(7 * x - 3 * t) + np.cos(5 * t) * np.sin(11 * x)


def errors(t, x, u):
    """Of the filled lattice, or None if it is refused."""
    lattice = lattice_of(Data({"t": t, "x": x}, {"u": u}))
    whole, is_sound = filled(lattice, lattice.values, holes(np.isfinite(lattice.values)), Modes(lattice.axes))
    return whole[0] - field(*np.ix_(*lattice.axes)) if is_sound else None


def assert_white(errors, variance):
    """A filter's guess alone would err less, but in a pattern that follows the field."""
    assert 0.9 * variance < np.mean(errors**2) < 1.5 * variance
    for turned in (errors, errors.T):
        assert abs(np.mean(turned[1:] * turned[:-1])) < 0.05 * variance
    assert np.mean(Modes([np.arange(n) for n in errors.shape])(errors[None])[0, :10, :10] ** 2) < 2 * variance


@pytest.mark.parametrize("share", [0.9, 0.5, 0.25])
def test_missing_values_only_raise_the_white_noise(share):
    rng = np.random.default_rng(0)
    u = np.where(rng.random(T.shape) < share, rng.normal(field(T, X), NOISE), np.nan)
    assert_white(errors(T, X, u), NOISE**2 / share)


def test_scattered_samples_are_moved_to_their_cells_centres():
    rng = np.random.default_rng(0)
    t, x = rng.random((2, 30_000))
    found = errors(t, x, rng.normal(field(t, x), NOISE))
    assert_white(found, NOISE**2 * found.size / t.size)


def test_too_few_samples_for_the_field_are_refused():
    rng = np.random.default_rng(0)
    rough = Modes([T[:, 0], X[0]])(np.pad(rng.normal(size=(1, 60, 75)), [(0, 0), (0, 60), (0, 75)]), inverse=True)[0]
    found = errors(T, X, np.where(rng.random(T.shape) < 0.3, rough, np.nan))
    assert found is None


@pytest.mark.parametrize("share", [1, 0.5])
def test_holes_are_empty_boxes_and_not_chance(share):
    measured = np.random.default_rng(0).random((2, *T.shape)) < share
    measured[1, 40:70, 50:90] = False
    found = holes(measured)
    assert found[1, 40:70, 50:90].all()
    assert not (found & measured).any()
    found[1, 36:74, 46:94] = False
    assert not found.any()
