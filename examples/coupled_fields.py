"""A complex field is two coupled real ones: here a wave packet under u_t = 0.5i u_xx."""

import numpy as np

import pdejet

rng = np.random.default_rng(0)
t, x = rng.uniform(0, 1.5, 1500), rng.uniform(-3, 4, 1500)
u = np.exp((-(x**2) / 2 + 1j * (x - t / 2)) / (1 + 1j * t)) / np.sqrt(1 + 1j * t)
u += 0.02 * (rng.standard_normal(u.size) + 1j * rng.standard_normal(u.size))
result = pdejet.discover(pdejet.Data({"t": t, "x": x}, {"u": u}), library=pdejet.Library(degree=1, order=2))
print(result)
