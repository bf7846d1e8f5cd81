"""One decaying sine cannot tell u from u_xx. Two of different wavelengths can, from five frames each."""

import numpy as np

import pdejet

rng, runs = np.random.default_rng(0), []
for k, duration, length in ((1, 4, 6), (3, 0.5, 2)):
    t, x = np.linspace(0, duration, 5)[:, None], np.linspace(0, length, 80)
    runs.append(
        pdejet.Data({"t": t, "x": x}, {"u": np.exp(-0.2 * k * k * t) * np.sin(k * x) + rng.normal(0, 0.01, (5, 80))})
    )
result = pdejet.discover(runs, library=pdejet.Library(degree=1, order=2))
print(result)
