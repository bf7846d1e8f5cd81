"""A constraint gives the coefficients from the Gram matrix. This one forbids negative diffusion."""

import torch

import pdejet

library = pdejet.Library(terms=["u", "u*u_x", "u_xx"])
DIFFUSION = 2  # its column


class Diffusive(pdejet.Constraint):
    def forward(self, gram: torch.Tensor, mask: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        mask = mask.clone()
        mask[:, DIFFUSION] &= pdejet.ops.solve(gram, mask, targets)[0][:, DIFFUSION] > 0
        return pdejet.ops.solve(gram, mask, targets)[0]


data = pdejet.datasets.burgers(1000, noise=0.02)
procedure = pdejet.Paper(steps=3000, first_update=2500)
result = pdejet.discover(data, library=library, constraint=Diffusive(), training=procedure)
print(result, result.history.tail(), sep="\n")
