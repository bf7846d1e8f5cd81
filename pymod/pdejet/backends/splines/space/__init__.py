"""Time and one space dimension. A tensor product of B-splines solves the equation, from a free start and free edges."""
