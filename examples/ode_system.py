"""Predators and prey, of very different numbers and counted on different days, with a library for each equation."""

import numpy as np
from scipy.integrate import solve_ivp

import pdejet

t, rng = np.linspace(0, 20, 300), np.random.default_rng(0)
solved = solve_ivp(
    lambda _, s: [s[0] * (1 - 0.5 * s[1]), s[1] * (2e-4 * s[0] - 0.8)], (0, 20), [9000, 1], t_eval=t, rtol=1e-9
)
prey, foxes = solved.y * rng.normal(1, 0.03, solved.y.shape)
prey[::2], foxes[1::2] = np.nan, np.nan
libraries = {
    "prey_t": pdejet.Library(degree=2),
    "foxes_t": pdejet.Library(terms=["1", "prey", "prey*foxes"], keep=["foxes"]),
}
result = pdejet.discover(pdejet.Data({"t": t}, {"prey": prey, "foxes": foxes}), library=libraries)
print(result)
