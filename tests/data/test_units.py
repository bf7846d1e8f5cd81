import pytest

from pdejet import Data
from pdejet.data.units import same_unit
from pdejet.problem.problem import experiments

SPELLINGS = [
    ["s", "sec", "seconds", "Secs"],
    ["S"],
    ["ms", "msec", "Milliseconds"],
    ["m s"],
    ["min", "minutes"],
    ["d", "day", "days"],
    ["mm", "millimetres"],
    ["Mm"],
    ["um", "µm", "μm", "microns", "micrometer"],
    ["m/s", "m s-1", "metres per second", "m*s^-1", "m·s⁻¹"],
    ["1/s", "s-1"],
    ["°C", "degC", "degrees_Celsius", "deg C", "℃"],
    ["K", "kelvin"],
    ["1e3 cells"],
    ["1e6 cells"],
]


@pytest.mark.parametrize("group", SPELLINGS, ids=lambda group: group[0])
def test_spellings_of_one_unit_are_equal_and_no_others(group):
    assert [unit for others in SPELLINGS for unit in others if same_unit(unit, group[0])] == group


def test_experiments_must_agree_on_the_units_that_they_state():
    def runs(*units):
        return [Data({"t": [0, 1]}, {"u": [2, 3]}, units={"t": unit}) for unit in units]

    assert len(experiments(runs("s", "", "seconds"))) == 3
    with pytest.raises(ValueError, match=r"'t' is in days in experiment 4, but in s in experiment 2.*Convert"):
        experiments(runs("", "s", "", "days"))
