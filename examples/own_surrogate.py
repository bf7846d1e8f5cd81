"""Any torch module from (points, coordinates) to (points, fields) can be the surrogate."""

from torch import nn

import pdejet

network = nn.Sequential(
    nn.Linear(2, 12), nn.SiLU(), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 1)
)
data = pdejet.datasets.burgers(1000, noise=0.05)
result = pdejet.discover(data, surrogate=network, library=pdejet.Library(1, 2))
print(result, f"Derivatives came from the {result.path} path.", sep="\n")
