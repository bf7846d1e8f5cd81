"""A hydrologist's pumping test: an aquifer's transmissivity and storativity, from the drawdown at one piezometer."""

import numpy as np
from scipy.special import exp1

import pdejet

days = np.geomspace(1e-4, 1, 40)
drawdown = 800 / (4 * np.pi * 450) * exp1(30**2 * 2e-4 / (4 * 450 * days))  # Theis's solution
drawdown += np.random.default_rng(1).normal(0, 0.005, len(days))
data = pdejet.Data({"t": days, "r": 30 + 0 * days}, {"s": drawdown}, units={"t": "d", "r": "m", "s": "m"})

model = """
    S*s_t = T*(s_rr + s_r/r)
    s = 0 at t = 0
    2*pi*r*T*s_r = -Q at r = 0.1  # the well
    s = 0 at r = inf
"""
result = pdejet.fit(data, model, given={"Q": 800})
print(result)
print("Drawdown at 100 m after a week:", result.predict({"t": 7, "r": 100}, extrapolate=True)["s"])
result.plot().savefig("pumping_test.png")
