"""A second time derivative on the left, and a damping term whose coefficient is known."""

import numpy as np

import pdejet

rng = np.random.default_rng(0)
t, x = rng.uniform(0, 4, 1500), rng.uniform(0, 5, 1500)
u = np.exp(-0.15 * t) * sum(np.cos(k * x - np.sqrt(0.5 * k * k - 0.0225) * t) / abs(k) for k in (1, -2, 3))
data = pdejet.Data({"t": t, "x": x}, {"u": u + rng.normal(0, 0.03, u.size)})
result = pdejet.discover(data, lhs=["u_tt"], library=pdejet.Library(1, 2, extra=["sin(u)"], known={"u_t": -0.3}))
print(result)
