"""Stated equations as tapes and tables for the compiled integrator. A fit and a simulation both use them."""
