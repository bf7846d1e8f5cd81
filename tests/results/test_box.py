from dataclasses import replace

import numpy as np
import pytest

from pdejet import MLP, Data, Library, Paper, Result, discover
from pdejet.inference import task


def test_an_unscaled_network_is_simulated_over_the_box_of_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr(task, "KEPT_SAMPLES", 10)
    t = np.linspace(2, 5, 100)
    procedure, library = Paper(steps=20, scale=False), Library(terms=["u"])
    result = discover(Data({"t": t}, {"u": np.exp(-t)}), library=library, surrogate=MLP([5]), training=procedure)
    result.save(tmp_path / "fit.pdejet")
    for found in (result, Result.load(tmp_path / "fit.pdejet")):
        simulated = found.simulate()
        assert simulated.coords["t"][[0, -1]] == pytest.approx([2, 5])
        assert simulated.fields["u"][0] == pytest.approx(found.predict({"t": 2})["u"])
    bare = replace(result.surfaces[0], extent=None)
    np.testing.assert_array_equal(bare.box[:, 0], [bare.samples.points.min(), bare.samples.points.max()])
