"""One least-squares problem over patches and shared coefficients. Nothing here chooses terms."""
