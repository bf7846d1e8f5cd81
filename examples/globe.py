"""A tracer on the Earth. Latitude and longitude make the data spherical, so `lap` has the metric of a globe."""

import numpy as np
from scipy.special import lpmv

import pdejet

t, lat, lon = np.meshgrid(np.linspace(0, 20, 30), np.linspace(-80, 80, 41), np.arange(0, 360, 6), indexing="ij")
c = np.random.default_rng(0).normal(0, 0.02, t.shape)
for n, m in ((1, 1), (3, 2), (4, 0), (5, 3)):  # spherical harmonics, which fade as they drift west
    shape = lpmv(m, n, np.sin(np.radians(lat)))
    c += shape / abs(shape).max() * np.cos(m * np.radians(lon + 5 * t)) * np.exp(-1e5 * n * (n + 1) * t / 6371**2)

result = pdejet.discover(pdejet.Data({"t": t, "lat": lat, "lon": lon}, {"c": c}, units={"t": "d"}))
print(result)
result.plot().savefig("globe.png")
