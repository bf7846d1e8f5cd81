import numpy as np
import pytest
import torch

from pdejet import Data, Library, Result, discover


def test_each_equation_has_its_own_function_of_a_name(tmp_path):
    t = np.linspace(0, 3, 200)
    data = Data({"t": t}, {"a": 1 / (0.5 + 2 * t), "b": np.log(1 + 3 * t)})
    functions = {"a_t": lambda a: a * a, "b_t": lambda b: torch.exp(-b)}
    result = discover(data, library={side: Library(terms=[], functions={"f": f}) for side, f in functions.items()})
    assert result.coefficients == {"a_t": {"f": pytest.approx(-2, rel=0.01)}, "b_t": {"f": pytest.approx(3, rel=0.01)}}
    with pytest.raises(ValueError, match="'f' differs between the equations"):
        result.predict({"t": t}, ["f"])
    result.save(tmp_path / "fit.pdejet")
    again = Result.load(tmp_path / "fit.pdejet", functions={f"{side}/f": f for side, f in functions.items()})
    for simulated in (result.simulate(t), again.simulate(t)):
        for name, values in data.fields.items():
            np.testing.assert_allclose(simulated.fields[name], values, atol=0.01)
