"""A measured source f has no equation of its own, since `lhs` leaves it out. The sensors move."""

import numpy as np

import pdejet

rng = np.random.default_rng(0)
t = np.linspace(0, 3, 120)[:, None]
x = np.linspace(-2, 2, 14) + 0.3 * np.sin(3 * t + np.arange(14))
u = np.sin(2 * x - t) + 0.5 * np.cos(x + 2 * t)
u_t, u_x = -np.cos(2 * x - t) - np.sin(x + 2 * t), 2 * np.cos(2 * x - t) - 0.5 * np.sin(x + 2 * t)
fields = {"u": u, "f": (u_t + 0.7 * x * u_x) / 2}
data = pdejet.Data({"t": t, "x": x}, {name: values + rng.normal(0, 0.02, u.shape) for name, values in fields.items()})
result = pdejet.discover(data, lhs=["u_t"], library=pdejet.Library(terms=["u", "u_x", "x*u_x", "u_xx", "f", "f*u"]))
print(result)
