import numpy as np
import pytest

from pdejet.problem.terms import Names
from pdejet.results.coverage import require_covered


def test_predict_refuses_places_outside_the_data(result):
    assert np.isfinite(result.predict({"t": 5.1, "x": -3.1})["u"])
    assert result.predict({"t": [], "x": []})["u"].shape == (0,)
    with pytest.raises(ValueError, match=r"t = 8 is outside the data, which span 0.5 to 5, .*simulate"):
        result.predict({"t": [1, 8], "x": 0})
    assert np.isfinite(result.predict({"t": 8, "x": 0}, extrapolate=True)["u"])


def check(points, samples):
    box = np.array([samples.min(0), samples.max(0)])
    require_covered(np.array(points, dtype=float), box, samples, Names(tuple("txy"[: samples.shape[1]]), ("u",)))


def test_a_hole_is_refused():
    samples = np.random.default_rng(0).uniform(-1, 1, (5000, 3))
    samples = samples[np.hypot(*samples[:, 1:].T) > 0.4]
    check([[0, 0.38, 0], [0, 1, 1]], samples)
    with pytest.raises(ValueError, match=r"x = 0, y = 0.1 is in a hole.*simulate"):
        check([[0, 0, 0.1]], samples)


@pytest.mark.parametrize(("count", "axes"), [(40, 2), (100, 3), (1000, 3), (20000, 3)])
def test_the_space_between_samples_is_no_hole(count, axes):
    rng = np.random.default_rng(0)
    samples = rng.uniform(0, 1, (count, axes))
    check(rng.uniform(samples.min(0), samples.max(0), (5000, axes)), samples)
    sensors = np.c_[rng.uniform(0, 1, count), rng.choice([0, 0.01, 0.02, 1], count)]
    check([[0.5, 0.5]], sensors)
