"""Diffusion with a mixed derivative, measured in a ring. NaN marks the points that were not measured."""

import numpy as np

import pdejet

t, x, y = np.meshgrid(np.linspace(0, 1, 8), *[np.linspace(-3, 3, 24)] * 2, indexing="ij", sparse=True)
a, b, c = 0.8 + 0.8 * t, 0.3 * t, 0.8 + 0.4 * t  # The covariance of a spreading blob.
u = np.exp(-(c * (x - 1) ** 2 - 2 * b * (x - 1) * y + a * y**2) / (2 * (a * c - b * b))) / np.sqrt(a * c - b * b)
u = np.where(np.abs(np.hypot(x, y) - 1.8) < 1.2, u + np.random.default_rng(0).normal(0, 0.003, u.shape), np.nan)
result = pdejet.discover(pdejet.Data({"t": t, "x": x, "y": y}, {"u": u}), library=pdejet.Library(degree=0, order=2))
print(result)
