"""Records in time alone. Splines carry the fields, so all normal equations are banded."""
