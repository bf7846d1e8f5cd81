"""Models whose work would run away are refused before any fit, and the largest usual ones are not."""

import numpy as np
import pytest

from pdejet import Data, fit
from pdejet.expressions.tree import Coordinate, Sum, alone, factors_in, length
from pdejet.problem.stated import Stated

T, X = np.linspace(0, 1, 20)[:, None], np.linspace(0, 3, 20)
DATA = Data({"t": T, "x": X}, {"u": 2 + np.exp(-T) * np.sin(X)})


def added(term, count):
    return " + ".join(term.format(k) for k in range(count))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("((d((f(u))^k, x))^k)^2", "nests f, k too deeply"),
        (added("f{}(u)", 40), "40 unknown functions; the limit is 12"),
        (added("exp(f{}(x, t))", 12), "Too many unknowns stand inside"),
    ],
)
def test_runaway_models_are_refused(right, message):
    with pytest.raises(ValueError, match=message):
        fit(DATA, f"u_t = {right}")


@pytest.mark.parametrize("right", ["d(exp(f(u))*u_x, x)", "d(f(u)^k, x)", added("f{0}(x)*u^{0}", 12)])
def test_large_usual_models_are_taken(right):
    assert Stated([DATA], [f"u_t = {right}"], [DATA.statistics], (), {}, {}).lhs == ["u_t"]


def test_a_repeated_sum_is_walked_once():
    factor = Coordinate("x")
    for _ in range(60):
        factor = Sum(((alone(factor), 1), (alone(factor, 2), 1)))
    assert len(list(factors_in(((alone(factor), 1),)))) == 61
    assert length(((alone(factor), 1),)) == 2**61 - 1
