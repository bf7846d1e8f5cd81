"""A line of sensors that each have an offset, and whose noise was smoothed in time."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

import pdejet

rng = np.random.default_rng(0)
t, x = np.linspace(0.5, 5, 200), np.linspace(-3, 4, 100)
u = pdejet.datasets.burgers_solution(t[:, None], x)
offsets = rng.normal(0, 0.01, len(x))
noise = gaussian_filter1d(rng.normal(0, 0.02, u.shape), 2, axis=0)
result = pdejet.discover(pdejet.Data({"t": t[:, None], "x": x}, {"u": u + offsets + noise}))
print(result)
