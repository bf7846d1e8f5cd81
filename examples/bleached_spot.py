"""A biophysicist's recovery after photobleaching. The molecules diffuse or are bound, and the camera sees both."""

import numpy as np
from scipy.linalg import expm
from scipy.special import j0

import pdejet

t, r, waves = np.geomspace(0.02, 10, 30), np.linspace(0.1, 3, 12), np.arange(0.005, 9, 0.01)
rates = np.array([[[-1.5 * k**2 - 0.8, 0.4], [0.8, -0.4]] for k in waves])
left = (expm(t[:, None, None, None] * rates) @ [1 / 3, 2 / 3]).sum(-1)  # of each wave of the spot
seen = 1 - 0.7 * (left * np.exp(-(waves**2) / 4) * waves / 2 * 0.01) @ j0(np.outer(waves, r))
data = pdejet.Data({"t": t[:, None], "r": r}, {"y": seen + np.random.default_rng(1).normal(0, 0.003, seen.shape)})

model = """
    free_t = D*d(r*free_r, r)/r - on*free + off*bound
    bound_t = on*free - off*bound
    spot = 1 - depth*exp(-r^2)
    free = spot*off/(on + off), bound = spot*on/(on + off) at t = 0
    free_r = 0 at r = 0, inf
    y = free + bound
"""
result = pdejet.fit(data, model)
print(result)
print("Bound share:", result.predict("on/(on + off)"))
result.plot().savefig("bleached_spot.png")
