"""B-splines that solve the equation: in time alone, or in time and one space dimension."""
