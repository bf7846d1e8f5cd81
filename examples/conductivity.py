"""A hydrologist's map of conductivity, from steady heads under a known recharge."""

import numpy as np

import pdejet

x, y = np.meshgrid(np.linspace(0, 1, 50), np.linspace(0, 1, 50), indexing="ij")
conductivity, head = np.exp(x - y / 2), x * (1 - x) + y * (1 - y)
recharge = conductivity * (4 - (1 - 2 * x) + (1 - 2 * y) / 2)
noisy = np.random.default_rng(0).normal(head, 0.002)
data = pdejet.Data({"x": x, "y": y}, {"h": noisy, "f": recharge}, sigma={"f": 0})  # With no time, they are steady.

result = pdejet.fit(data, "d(K(x, y)*h_x, x) + d(K(x, y)*h_y, y) + f = 0")
print(result)
print("K at the centre:", result.parameters["K"](0.5, 0.5), result.parameter_intervals["K"](0.5, 0.5))
result.plot().savefig("conductivity.png")
