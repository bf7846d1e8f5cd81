import numpy as np

from pdejet.backends.networks.support import spread_over


def spread(points):
    return spread_over(points, 4096, np.random.default_rng(0))


def test_points_avoid_a_hole_and_fill_the_rest():
    points = np.random.default_rng(1).uniform(-1, 1, (3000, 2))
    points, filled = spread(points[np.hypot(*points.T) > 0.5])
    assert np.hypot(*points.T).min() > 0.4
    assert 0.78 < filled < 0.86


def test_points_fill_the_time_between_frames_but_not_a_gap_in_space():
    x = np.linspace(-1, 1, 101)
    points, _ = spread(np.stack(np.meshgrid([-1, -0.8, 0, 1], x[np.abs(x) > 0.3]), -1).reshape(-1, 2))
    assert np.histogram(points[:, 0], 10)[0].min() > 250
    assert np.abs(points[:, 1]).min() > 0.25


def test_a_standing_hole_is_drawn_from_the_samples_of_all_times():
    points = np.random.default_rng(1).uniform(-1, 1, (4000, 3))
    points, filled = spread(points[np.hypot(*points.T[1:]) > 0.3])
    assert np.hypot(*points.T[1:]).min() > 0.25
    assert filled > 0.9
