import numpy as np
import pytest

from pdejet.backends.weak.spectrum import Modes, Spectrum

EVEN = np.linspace(0, 1, 96), np.linspace(-2, 3, 128)
UNEVEN = EVEN[0], np.sinh(np.linspace(-1, 1.5, 128))


def noise(*sizes):
    return np.reshape(sizes, (-1, 1, 1)) * np.random.default_rng(0).standard_normal((len(sizes), 96, 128))


def cosines(*modes):
    return np.outer(*(np.cos(np.pi * k * (np.arange(len(x)) + 0.5) / len(x)) for k, x in zip(modes, EVEN, strict=True)))


@pytest.mark.parametrize("axes", [EVEN, UNEVEN], ids=["even", "uneven"])
def test_modes_are_orthonormal_and_slowest_first(axes):
    modes, white = Modes(axes), noise(1, 2)
    assert np.linalg.norm(modes(white)) == pytest.approx(np.linalg.norm(white))
    np.testing.assert_allclose(modes(modes(white), inverse=True), white, atol=1e-10)
    power = modes(np.exp(-20 * (axes[0][:, None] - 0.5) ** 2 - 8 * (axes[1] - 0.5) ** 2)[None]) ** 2
    assert power[0, :16, :32].sum() > 0.9999 * power.sum()


def test_each_fields_noise_is_measured_beside_a_jump():
    jump = (EVEN[1] > 0.3 + EVEN[0][:, None]) * 1.0
    spectrum = Spectrum.of(Modes(EVEN)(jump + noise(0.2, 0.5)))
    assert spectrum.variances == pytest.approx([0.04, 0.25], rel=0.08)


@pytest.mark.parametrize("size", [0, 0.1])
def test_counts_reach_the_fastest_mode_along_each_axis(size):
    spectrum = Spectrum.of(Modes(EVEN)(5 + cosines(3, 20) + 2 * cosines(7, 4) + noise(size)))
    assert spectrum.visible.tolist() == spectrum.strong.tolist() == [8, 21]
    assert spectrum.typical == pytest.approx(np.sqrt([(9 + 4 * 49) / 5, (400 + 4 * 16) / 5]), rel=0.02)


def test_a_faint_mode_is_visible_but_not_strong():
    spectrum = Spectrum.of(Modes(EVEN)(cosines(3, 4) + 0.1 * cosines(3, 12) + noise(0.5)))
    assert spectrum.strong[1] == 5
    assert 13 <= spectrum.visible[1] < 20


def test_noise_alone_has_no_strong_modes():
    assert Spectrum.of(Modes(EVEN)(noise(1))).strong.tolist() == [2, 2]
