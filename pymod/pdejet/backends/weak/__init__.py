"""The weak form on a lattice: generalised least squares on integrals against test functions.

A grid stays as it is, a table goes on its levels, and scattered samples go into even cells. Empty cells are filled, and
the lattice is cut into windows at its gaps and wherever one would be too costly. An axis needs 13 levels or more.

Each term is written as derivatives of fluxes, and those derivatives move onto the test functions. On a whole grid, a
flux with no derivative is taken of the samples themselves, so it holds across a shock. Any other comes from a spline of
the field. The bias that noise puts into a nonlinear flux is subtracted, exactly so for up to three factors.

The χ² is compared with its degrees of freedom, for all residuals and for the slowest modes alone, where noise would
hide missing physics. Noise-free data get only the first test, since the second would find a numerical scheme's errors.

Process noise in proportion to the field is the equation's own error. The weighted fit then trusts the fine scales,
which shrinks or hides a diffusion. So the best solution of the equation decides whether one more term is reported, and
gives the values where they are too loose for a claim.
"""
