"""The weak form on a lattice: generalised least squares on integrals against test functions."""
