"""A term can be any expression. Here a population spreads faster where it is dense, and grows to a known capacity."""

import numpy as np
from scipy.integrate import solve_ivp

import pdejet

t, x = np.linspace(0, 3, 40), np.linspace(0, 2 * np.pi, 64, endpoint=False)


def rate(_, u):
    spreading = np.fft.irfft(-(np.arange(33) ** 2) * np.fft.rfft(u**2))
    return 1e-4 * spreading + 0.8 * u * (1 - u / 1700)


u = solve_ivp(rate, (0, 3), 600 + 300 * np.sin(x) + 200 * np.cos(2 * x), t_eval=t, rtol=1e-8).y.T
data = pdejet.Data({"t": t[:, None], "x": x}, {"u": u + np.random.default_rng(0).normal(0, 5, u.shape)})
library = pdejet.Library(terms=["lap(u)", "lap(u^2)", "d(u^2, x)", "u*(1 - u/1700)", "u/(1 + u/500)"])
result = pdejet.discover(data, library=library)
print(result)
