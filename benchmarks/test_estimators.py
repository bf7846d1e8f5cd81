"""A mask update by each estimator, against the 50 steps between updates."""

import time

import pytest
import torch

import pdejet
from pdejet import datasets, estimators, training


@pytest.fixture(scope="module", params=[1000, 100_000])
def trained(request):
    """A descent on a fitted surface, and the seconds that 50 of its steps take."""
    torch.manual_seed(0)
    small = pdejet.Model(datasets.burgers(1000, 0.1), library=pdejet.Library(2, 3))
    pdejet.Paper(steps=1000).fit(small)
    model = pdejet.Model(datasets.burgers(request.param, 0.1), small.parts[0].surrogate, pdejet.Library(2, 3))
    descent = training.Descent(model, torch.optim.Adam(model.parameters(), 1e-5, fused=True))
    start = time.perf_counter()
    training.train(descent, 50)
    return request.param, descent, time.perf_counter() - start


@pytest.mark.parametrize("name", estimators.__all__)
def test_mask_update(trained, name, timed, figures):
    samples, descent, steps = trained
    updates = training.MaskUpdates(getattr(estimators, name)())
    figures[f"mask update / 50 steps, {samples} samples"][name] = (
        f"{timed(lambda: updates.update(descent)) / steps:.2f}"
    )
