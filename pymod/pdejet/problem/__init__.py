"""What is asked: the domain, the terms that an equation may have, its unknowns, and the samples to fit."""
