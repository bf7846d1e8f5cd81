"""Terms can be your own torch functions. Their parameters name fields, derivatives or coordinates."""

import torch

import pdejet

library = pdejet.Library(
    terms=["u", "u_xx"],
    functions={
        "advection": lambda u, u_x: u * u_x,
        "saturated": lambda u, u_x: torch.tanh(4 * u) * u_x,
        "source": lambda x: torch.exp(-(x**2)),
    },
)
result = pdejet.discover(pdejet.datasets.burgers(1500, noise=0.05), library=library)
print(result)
