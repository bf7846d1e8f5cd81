import numpy as np
import pytest

from pdejet import Data, discover
from pdejet.discovery.constants import constant_fields

T = np.linspace(0, 5, 300)
NOISE = np.random.default_rng(0).normal(0, 0.01, (2, len(T)))
DECAY = 2 * np.exp(-T) + NOISE[0]


def constants(*rooms, named=""):
    data = [Data({"t": T}, {"u": DECAY, "room": room + 0 * T}) for room in rooms]
    return constant_fields(data, [run.statistics for run in data], named)


@pytest.mark.parametrize("room", [0, 20, 20 + NOISE[1]], ids=["zero", "exact", "noisy"])
def test_a_constant_field_changes_nothing(room):
    alone, beside = (discover(Data({"t": T}, {"u": DECAY} | more)) for more in ({}, {"room": room + 0 * T}))
    assert (beside.coefficients, beside.status) == (alone.coefficients, "found")
    assert beside.message.endswith("Left out as constant: room.")


def test_a_field_stays_if_it_drifts_differs_between_experiments_or_is_named():
    assert constants(20 + NOISE[1]) == constants(20, named="['bedroom', 'room2']") == ["room"]
    assert constants(20 + NOISE[1] + 0.02 * T) == constants(20, 20.1) == []
    assert constants(20, named="['room*u']") == constants(20, named="['room_t']") == []


def test_not_all_fields_are_left_out():
    data = Data({"t": T}, {"a": 1 + 0 * T, "b": 2 + 0 * T})
    assert constant_fields([data], [data.statistics], "") == []
