"""A dot in a file's name: a decimal point, or the start of a counter."""

import numpy as np
import pytest

from pdejet import load


def places(folder, names, **options):
    """The x of each file, in the order of `names`."""
    for i, name in enumerate(names):
        (folder / f"{name}.csv").write_text("t,u\n" + "".join(f"{t},{i + t / 10}\n" for t in range(4)))
    samples = load(folder, stack="x", **options).sample()
    return samples.points[np.argsort(samples.values[:, 0])[::4], 1]


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        ("run1.{:04}", [7, 8, 9]),
        ("run0.{:04}", [0, 1, 2]),
        ("run1.{:04}", [0, 100, 200]),
        ("cam_2.{:03}_raw", [99, 100, 101]),
        ("dye3.{:05}", [10, 20, 30]),
        ("20240105.{:04}", [1, 2, 3]),
        ("shot1.{}", range(1, 13)),
        ("frame.{:04}", [7, 8, 9]),
        ("x{:.2f}", [0.05, 0.1, 0.15]),
        ("x{:.1f}", [1.1, 1.2, 1.3]),
        ("x{:.4f}", [0.0001, 0.0002, 0.0003]),
        ("x_{:.1f}", [-0.3, -0.2, -0.1]),
        ("probe_{}", [0.25, 0.5, 0.75]),
        ("probe{}", [0.5, 1.0, 1.5]),
        ("probe_{}mm", [1.1, 1.2, 1.3]),
        ("d={}", [2.25, 2.5, 2.75]),
        ("{}", [0.01, 0.02, 0.03]),
    ],
)
def test_numbers_in_names(tmp_path, pattern, numbers):
    np.testing.assert_allclose(places(tmp_path, map(pattern.format, numbers)), numbers)


@pytest.mark.parametrize(("word", "whole", "width"), [("run", 1, 1), ("run", 1, 2), ("cam", 0, 4), ("x", 1, 4)])
def test_a_dot_that_could_be_either_is_asked_about(tmp_path, word, whole, width):
    numbers = [f"{whole}.{i:0{width}}" for i in (1, 2, 3)]
    names = [word + number for number in numbers]
    with pytest.raises(ValueError, match=r"could be decimals or count the files.*x=names.*--step x"):
        places(tmp_path, names)
    np.testing.assert_allclose(places(tmp_path, names, coords={"x": "names"}), np.array(numbers, float))
    np.testing.assert_allclose(places(tmp_path, names, steps={"x": 2}), [0, 2, 4])


def test_a_gap_in_a_counter_is_asked_about(tmp_path):
    with pytest.raises(ValueError, match="no evenly spaced numbers"):
        places(tmp_path, ["run1.0007", "run1.0008", "run1.0010"])
